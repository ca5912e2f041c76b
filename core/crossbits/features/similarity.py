"""How alike a query and some stored items are. Each encoder chooses the way that suits its features."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from crossbits.features.common_space import CommonSpace
from crossbits.utils.arrays import Matrix, unit_rows

PICTURES, TEXTS = 0, 1  # the views, in the order that models are given them
# Beside its caption's 1. Only the picture knows which of "red, yellow or green" this apple is.
_PICTURES_SAY = 0.3


class Candidates(NamedTuple):
    """Some items that all have the same views, and what their collection knows."""

    rows: Mapping[int, Matrix]  # their features, by view
    side: int  # whether they are to be shown as pictures or as texts
    means: Sequence[Matrix]  # of each view's features
    project: Callable[[Matrix, int], Matrix]  # the hashing model's


def in_separate_spaces(view: int, query: Matrix, items: Candidates, common: CommonSpace | None) -> Matrix:
    """Return cosines within the query's view or, across views, in a `common` space or else the model's."""

    def across() -> Matrix:
        return _projected_cosines(common.project if common else items.project, view, query, 1 - view, items)

    if view not in items.rows:
        return across()
    within = _cosines(items.rows[view] - items.means[view], query - items.means[view])
    if 1 - view not in items.rows:
        return within
    if view == PICTURES and items.side == TEXTS:
        # Look-alike pictures predict a text worse than the model does, unless they are near copies.
        return within.clip(0) ** 4 + across()
    if view == TEXTS and common:
        return (within + _PICTURES_SAY * across()) / (1 + _PICTURES_SAY)
    return within


def in_a_shared_space(view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
    """Return the plain cosines. For typed words, move them towards the model's as far as the two agree.

    An encoder misreads single pictures: a red bowl of rice passes for a red fruit. The model keeps only the
    directions that the collection's pictures and texts share, where such a picture lies with its own kind.
    A model that has learned little agrees little, and so has no say.
    """
    own = items.rows[items.side] @ query
    if not is_typed:
        return own
    models = _projected_cosines(items.project, view, query, items.side, items)
    if not (own.std() and models.std()):
        return own
    say = max(np.corrcoef(own, models)[0, 1], 0) ** 2
    rescaled = own.mean() + (models - models.mean()) * own.std() / models.std()
    return (own + say * rescaled) / (1 + say)


def _projected_cosines(
    project: Callable[[Matrix, int], Matrix], view: int, query: Matrix, stored: int, items: Candidates
) -> Matrix:
    return _cosines(project(items.rows[stored], stored), project(query[None], view)[0])


def _cosines(rows: Matrix, query: Matrix) -> Matrix:
    return rows @ unit_rows(query) / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-30)
