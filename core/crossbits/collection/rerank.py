"""Order a Hamming shortlist by real-valued features."""

import numpy as np

from crossbits.collection.items import PICTURES, TEXTS, Contents
from crossbits.utils.arrays import Matrix, unit_rows


def rerank(
    contents: Contents, parts: list[tuple[int, Matrix, float]], side: int, ids: np.ndarray
) -> np.ndarray:
    """Return the new order of `ids`, given the query's (view, features, weight) parts.

    Cosines within one view run far higher than those across views, so they are never set against each
    other: each part's are standardised, and items with different views only trade places among themselves.
    """
    holdings = contents.holdings
    has = holdings.described[:, ids].copy()
    if holdings.encoder.shared_space:
        has[1 - side] = False  # a caption must give its picture no advantage
    order = np.arange(len(ids))
    kinds = has[0] + 2 * has[1]
    for kind in np.unique(kinds[kinds > 0]):
        places = np.flatnonzero(kinds == kind)
        scores = np.zeros(len(places))
        for view, features, weight in parts:
            stored = view if has[view, places[0]] else 1 - view
            cosines = _cosines(contents, view, features, stored, ids[places])
            if (view, stored, side) == (PICTURES, PICTURES, TEXTS) and has[TEXTS, places[0]]:
                # Look-alike pictures predict a text worse than the model does, unless they are near copies.
                cosines = cosines.clip(0) ** 4 + _cosines(contents, view, features, TEXTS, ids[places])
            scores += weight * cosines / (cosines.std() or 1)
        order[places] = places[np.argsort(-scores, kind="stable")]
    return order


def _cosines(contents: Contents, view: int, features: Matrix, stored: int, ids: np.ndarray) -> Matrix:
    holdings = contents.holdings
    rows = holdings.features(stored, ids)
    if holdings.encoder.shared_space:
        return rows @ features
    if view == stored:
        return unit_rows(rows - holdings.means[view]) @ unit_rows(features - holdings.means[view])
    project = contents.model.project
    return unit_rows(project(rows, stored)) @ unit_rows(project(features[None], view))[0]
