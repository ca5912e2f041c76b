"""Order a Hamming shortlist by real-valued features."""

import numpy as np

from crossbits.collection.items import PICTURES, TEXTS, HashedCorpus
from crossbits.utils.arrays import Matrix, unit_rows


def rerank(
    hashed: HashedCorpus, parts: list[tuple[int, Matrix, float]], side: int, ids: np.ndarray
) -> np.ndarray:
    """Return the new order of `ids`, given the query's (view, features, weight) parts.

    Cosines within one view run far higher than those across views, and so would favour any item that has
    the query's view. The shortlist is therefore split by which views its items have, and each kind is sorted
    within the ranks that it already holds. Each part's cosines are scaled to unit spread, then summed.
    """
    corpus = hashed.corpus
    has = corpus.described[:, ids].copy()
    if corpus.encoder.shared_space:
        has[1 - side] = False  # a caption must give its picture no advantage
    order = np.arange(len(ids))
    kinds = has[0] + 2 * has[1]
    for kind in np.unique(kinds[kinds > 0]):
        places = np.flatnonzero(kinds == kind)
        scores = np.zeros(len(places))
        for view, features, weight in parts:
            stored = view if has[view, places[0]] else 1 - view
            cosines = _cosines(hashed, view, features, stored, ids[places])
            if (view, stored, side) == (PICTURES, PICTURES, TEXTS) and has[TEXTS, places[0]]:
                # Look-alike pictures predict a text worse than the model does, unless they are near copies.
                cosines = cosines.clip(0) ** 4 + _cosines(hashed, view, features, TEXTS, ids[places])
            scores += weight * cosines / (cosines.std() or 1)
        order[places] = places[np.argsort(-scores, kind="stable")]
    return order


def _cosines(hashed: HashedCorpus, view: int, features: Matrix, stored: int, ids: np.ndarray) -> Matrix:
    corpus = hashed.corpus
    rows = corpus.features(stored, ids)
    if corpus.encoder.shared_space:
        return rows @ features
    if view == stored:
        return unit_rows(rows - corpus.means[view]) @ unit_rows(features - corpus.means[view])
    project = hashed.model.project
    return unit_rows(project(rows, stored)) @ unit_rows(project(features[None], view))[0]
