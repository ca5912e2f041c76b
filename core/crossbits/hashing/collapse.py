"""The check that follows every fit: a model that gives all items one code must not pass for a trained one."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.common.blocks import Blocks
from crossbits.hashing.common.views import open_view
from crossbits.utils.arrays import Codes, Matrix

_SAMPLED_ROWS, _FIRST_ROWS = 256, 24
# In units of a feature's usual spread. CMSSH, the most sensitive method, starts to suffer about here.
_FAR = 50


class CollapseError(ValueError):
    """A fit that gave useless codes. `template` has places for the view and the row that caused it."""

    def __init__(self, template: str, view: int | str, row: int | None = None) -> None:
        super().__init__(template, view, row)
        self.template, self.view, self.row = template, view, row

    def __str__(self) -> str:
        return self.template.format(view=self.view, row=self.row)

    def renamed(self, view_names: Sequence[str], rows: NDArray[np.intp]) -> "CollapseError":
        """Return the error in the terms of a caller who trained on `rows` of its own data."""
        row = None if self.row is None else int(rows[self.row])
        return CollapseError(self.template, f"{self.view} ({view_names[int(self.view)]})", row)


def constant_view(view: int) -> CollapseError:
    """Return the error for a view that never varies."""
    return CollapseError(
        "Every item is the same in view {view}: its rows are identical, and a constant view gives one code "
        "for all. Training needs at least 2 items that differ in each view.",
        view,
    )


def check_collapse(views: Sequence[Any], encode: Callable[[Matrix, int], Codes]) -> None:
    """Refuse a fit on a constant view or on a row far from all others, and any that gave one code.

    Each view is read once, a block at a time, and a sample of it is encoded.
    """
    collapsed = []
    for view, features in enumerate(views):
        blocks = open_view(features, view)
        sample = _distinct_sample(blocks)
        row, far_share = _farthest_row(blocks, sample)
        if len(sample) == 1 and not far_share:
            raise constant_view(view)
        same_share = _same_share(encode(sample[:_FIRST_ROWS], view))
        if same_share > 0.9:  # only then is the whole sample worth encoding
            same_share = _same_share(encode(sample, view))
        # Such a row moves the mean past all the others. It spoils codes well before it makes them equal.
        if far_share > 0.5 or (far_share and same_share > 0.95):
            raise CollapseError(
                "In view {view}, row {row} (from 0) lies far from all the others, as a stand-in for missing "
                "values such as -9999 does. It spoils the codes; remove or fill that row and any like it.",
                view,
                row,
            )
        if same_share == 1:
            collapsed.append(view)
    if collapsed:  # last, since one view's fault can collapse another's codes
        raise CollapseError(
            "Training collapsed: every item gets the same code in view {view}. Use more bits, or "
            "parameters nearer their defaults.",
            collapsed[0],
        )


def _same_share(codes: Codes) -> float:
    return max(Counter(map(bytes, codes)).values()) / len(codes)


def _distinct_sample(blocks: Blocks) -> Matrix:
    rng = np.random.default_rng(0)
    (rows,) = blocks.take(
        np.sort(rng.choice(blocks.n_items, min(blocks.n_items, _SAMPLED_ROWS), replace=False))
    )
    return np.array(list({row.tobytes(): row for row in rows + 0.0}.values()), dtype=np.float64)


def _farthest_row(blocks: Blocks, sample: Matrix) -> tuple[int, float]:
    """Return the first of the rows with most features far outside the sample's, and the share that are."""
    centre = np.sort(sample, axis=0)[len(sample) // 2]  # sorting is quicker than numpy's quantiles
    deviations = np.abs(sample - centre)
    spread = np.sort(deviations, axis=0)[9 * (len(sample) - 1) // 10]
    if deviations.any() and not spread.all():  # a feature that is mostly 0 borrows the others' spread
        spread[spread == 0] = np.quantile(deviations[deviations > 0], 0.5, method="lower")
    # Among more items, a row must lie further out to outweigh them.
    reach = spread * max(_FAR, 2 * np.sqrt(blocks.n_items))
    counts, rows, sizes = blocks.stack(partial(_farthest_in_block, centre - reach, centre + reach)).T
    block = counts.argmax()
    return int(sizes[:block].sum() + rows[block]), counts[block] / len(centre)


def _farthest_in_block(low: Matrix, high: Matrix, block: list[Matrix]) -> NDArray[np.intp]:
    counts = np.count_nonzero((block[0] < low) | (block[0] > high), axis=1)
    return np.array([[counts.max(), counts.argmax(), len(counts)]])
