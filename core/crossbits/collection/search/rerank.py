"""Order a shortlist by real-valued features."""

import numpy as np

from crossbits.collection.model.items import PICTURES, TEXTS, HashedCorpus
from crossbits.collection.search.query import Part
from crossbits.utils.arrays import Matrix, unit_rows

# Beside its caption's 1. Only the picture knows which of "red, yellow or green" this apple is.
_PICTURES_SAY = 0.3
# The nearest, so that a longer shortlist does not shift the balance between a query's parts.
_SPREAD_FROM = 100


def rerank(
    hashed: HashedCorpus,
    parts: list[Part],
    side: int,
    ids: np.ndarray,
    *,
    is_typed: bool = False,
) -> tuple[np.ndarray, Matrix]:
    """Return the new order of `ids` and each rank's score, given the query's parts.

    Cosines within one view run far higher than those across views, and so would favour any item that has
    the query's view. The shortlist is therefore split by which views its items have, and each kind is sorted
    within the ranks that it already holds. Each part's cosines are scaled to unit spread, then summed.

    Scores are those of the commonest kind, so that they fall with the rank. An item of another kind takes a
    value between its neighbours'.
    """
    corpus = hashed.corpus
    has = corpus.described[:, ids].copy()
    if corpus.encoder.shared_space:
        has[1 - side] = False  # a caption must give its picture no advantage
    order = np.arange(len(ids))
    scored: tuple[np.ndarray, np.ndarray] = (np.zeros(0), np.zeros(0))
    kinds = has[0] + 2 * has[1]
    for kind in np.unique(kinds[kinds > 0]):
        places = np.flatnonzero(kinds == kind)
        scores, total_weight = np.zeros(len(places)), 0.0
        for view, features, weight in parts:
            stored = view if has[view, places[0]] else 1 - view
            rows = corpus.features(stored, ids[places])
            cosines = _cosines(hashed, view, features, stored, rows)
            if (view, stored, side) == (PICTURES, PICTURES, TEXTS) and has[TEXTS, places[0]]:
                # Look-alike pictures predict a text worse than the model does, unless they are near copies.
                texts = corpus.features(TEXTS, ids[places])
                cosines = cosines.clip(0) ** 4 + _cosines(hashed, view, features, TEXTS, texts)
            if (view, stored) == (TEXTS, TEXTS) and has[PICTURES, places[0]] and corpus.encoder.common_space:
                pictures = corpus.features(PICTURES, ids[places])
                pictured = _cosines(hashed, view, features, PICTURES, pictures)
                cosines = (cosines + _PICTURES_SAY * pictured) / (1 + _PICTURES_SAY)
            if is_typed and corpus.encoder.shared_space:
                cosines = _with_second_opinion(cosines, _model_cosines(hashed, view, features, stored, rows))
            scores += weight * cosines / (spread := cosines[:_SPREAD_FROM].std() or 1)
            total_weight += abs(weight) / spread
        best_first = np.argsort(-scores, kind="stable")
        order[places] = places[best_first]
        if len(places) > len(scored[0]):
            scored = (places, scores[best_first] / total_weight)
    return order, np.interp(np.arange(len(ids)), *scored) if len(scored[0]) else np.zeros(len(ids))


def _cosines(hashed: HashedCorpus, view: int, features: Matrix, stored: int, rows: Matrix) -> Matrix:
    corpus = hashed.corpus
    if corpus.encoder.shared_space:
        return rows @ features
    if view == stored:
        return unit_rows(rows - corpus.means[view]) @ unit_rows(features - corpus.means[view])
    if space := corpus.encoder.common_space:
        return unit_rows(space.project(rows, stored)) @ unit_rows(space.project(features, view))
    return _model_cosines(hashed, view, features, stored, rows)


def _model_cosines(hashed: HashedCorpus, view: int, features: Matrix, stored: int, rows: Matrix) -> Matrix:
    project = hashed.model.project
    return unit_rows(project(rows, stored)) @ unit_rows(project(features[None], view))[0]


def _with_second_opinion(own: Matrix, models: Matrix) -> Matrix:
    """Return the encoder's cosines, moved towards the model's as far as the two agree on the whole.

    An encoder misreads single pictures: a red bowl of rice passes for a red fruit. The model keeps only the
    directions that the collection's pictures and texts share, where such a picture lies with its own kind.
    A model that has learned little agrees little, and so has no say.
    """
    if not (own.std() and models.std()):
        return own
    say = max(np.corrcoef(own, models)[0, 1], 0) ** 2
    rescaled = own.mean() + (models - models.mean()) * own.std() / models.std()
    return (own + say * rescaled) / (1 + say)
