"""Each view centred, scaled and expressed in its principal axes.

There a view's own Gram matrix is diagonal, so whitening and every ridge regression are divisions, and
directions in which no training item varies are gone.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from crossbits.hashing.common.blocks import BLOCK_ROWS, Blocks
from crossbits.hashing.common.hash_functions import ROW_LENGTH, column_factors, row_lengths, whitening_gains
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_finite, check_memory, check_squares, check_view

_HEAD_ROWS = 255
# Below this many multiplications, double precision costs too little to give up.
_SINGLE_PRECISION_FROM = 2e10
MOST_AXES = 16_000


def gram_matrix(blocks: Blocks) -> tuple[Matrix, Matrix, float]:
    """Return the stacked features' mean, their centred Gram matrix, and its relative rounding error."""
    head = np.hstack(blocks.take(slice(_HEAD_ROWS)))
    # Sums are taken about a typical value, so a large offset costs no digits and a constant gives exactly 0.
    origin = np.sort(head, axis=0)[len(head) // 2].astype(_precision(blocks, head))
    sums = blocks.total(partial(_block_sums, origin))
    if not np.isfinite(sums).all():
        check_squares(sums, _largest_value(blocks))
    offset = sums[-1, :-1] / blocks.n_items
    gram = sums[:-1, :-1] - np.outer(blocks.n_items * offset, offset)
    return origin + offset, gram, float(np.finfo(origin.dtype).eps)


def _block_sums(origin: Matrix, block: list[Matrix]) -> Matrix:
    """Return Z'Z for Z = [rows - origin, 1], whose last row holds the column sums."""
    shifted = np.empty((len(block[0]), len(origin) + 1), origin.dtype)
    shifted[:, -1] = 1
    start = 0
    with np.errstate(invalid="ignore", over="ignore"):
        for rows in block:
            columns = slice(start, start + rows.shape[1])
            np.subtract(rows, origin[columns], out=shifted[:, columns])
            start = columns.stop
        return shifted.T @ shifted


def _precision(blocks: Blocks, head: Matrix) -> type[np.floating]:
    """Multiply large single-precision input as it is, twice as fast, unless its squares leave that range."""
    if head.dtype != np.float32 or blocks.n_items * head.shape[1] ** 2 < _SINGLE_PRECISION_FROM:
        return np.float64
    sizes = np.abs(head).max(axis=0)
    return np.float32 if ((sizes == 0) | ((sizes > 1e-12) & (sizes < 1e12))).all() else np.float64


def _largest_value(blocks: Blocks) -> float:
    """Return the largest magnitude, or name the first row that is not finite."""
    largest = 0.0
    for number, block in enumerate(blocks):
        for view, rows in enumerate(block):
            check_finite(rows, view, number * BLOCK_ROWS)
            largest = max(largest, float(np.abs(rows).max()))
    return largest


@dataclass(frozen=True)
class PrincipalAxes:
    """One view's map from features to coordinates Z, for which Z'Z = diag(eigenvalues)."""

    mean: Matrix  # (n_features,)
    factors: Matrix  # (n_features,), the scaling
    directions: Matrix  # (n_features, rank), orthonormal
    gains: Matrix  # (rank,), the whitening
    eigenvalues: Matrix  # (rank,)
    variance: float  # a row's mean squared length

    def coordinates(self, features: Matrix) -> Matrix:
        """Return Z, (n, rank)."""
        return ((features - self.mean) * self.factors) @ self.directions * self.gains

    def preprocess(self, features: Matrix) -> Matrix:
        """Return the scaled and whitened features in their own columns, (n, n_features)."""
        scaled = (features - self.mean) * self.factors
        return scaled + (scaled @ self.directions * (self.gains - 1)) @ self.directions.T

    def on_features(self, weights: Matrix) -> Matrix:
        """Return the weights on centred features that equal `weights`, (rank, k), on the coordinates."""
        return self.factors[:, None] * (self.directions @ (self.gains[:, None] * weights))

    def regress(self, correlations: Matrix, ridge: float) -> Matrix:
        """Return ridge regression weights on the coordinates, given Z'V.

        The penalty is `ridge` times the view's variance, on the weights before whitening. It thus grows
        with the number of features an item and fades as items are added.
        """
        penalty = ridge * self.variance * self.gains**2
        return correlations / (self.eigenvalues + penalty)[:, None]


@dataclass(frozen=True)
class JointPCA:
    """All that the linear methods need to know of the training items."""

    n_items: int
    axes: list[PrincipalAxes]
    cross: dict[tuple[int, int], Matrix]  # Z_s' Z_t for views s < t

    def gram_times(self, weights: list[Matrix]) -> list[Matrix]:
        """Return each view's Z'V, for V the sum over views of Z @ weights."""
        return [self.correlation(view, weights) for view in range(len(self.axes))]

    def correlation(self, view: int, weights: list[Matrix]) -> Matrix:
        """Return one view's part of `gram_times`."""
        product = self.axes[view].eigenvalues[:, None] * weights[view]
        for (first, second), cross in self.cross.items():
            if view in (first, second):
                product += cross @ weights[second] if view == first else cross.T @ weights[first]
        return product


def fit_pca(blocks: Blocks, scaling: str, whiten: float = 0.0, row_length: float = ROW_LENGTH) -> JointPCA:
    """Return the views' pca, reading each row once."""
    n_axes = sum(min(width, blocks.n_items) for width in blocks.widths)
    if n_axes > MOST_AXES:
        raise ValueError(
            f"With {blocks.n_items:,} items the views may have {MOST_AXES:,} features together, got "
            f"{sum(blocks.widths):,}; reduce them first, for instance with TruncatedSVD."
        )
    remedy = "reduce the features first, for instance with TruncatedSVD"
    check_memory(f"Finding {n_axes:,} principal axes", 16 * n_axes**2, remedy)
    lengths = row_lengths(blocks.widths, blocks.n_items, scaling, row_length)
    is_wide = max(blocks.widths) > blocks.n_items
    return (_from_rows if is_wide else _from_gram)(blocks, scaling, lengths, whiten)


def _from_gram(blocks: Blocks, scaling: str, lengths: Matrix, whiten: float) -> JointPCA:
    mean, gram, rounding = gram_matrix(blocks)
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *blocks.widths]))]
    axes = []
    for span, length in zip(spans, lengths, strict=True):
        factors = column_factors(np.diag(gram)[span] / blocks.n_items, scaling, length)
        eigenvalues, directions = _eigenpairs(factors[:, None] * gram[span, span] * factors, rounding)
        axes.append(_whitened(mean[span], factors, directions, eigenvalues, whiten, blocks.n_items))
    maps = [view.factors[:, None] * view.directions * view.gains for view in axes]
    pairs = combinations(range(len(axes)), 2)
    return JointPCA(
        blocks.n_items, axes, {(s, t): maps[s].T @ gram[spans[s], spans[t]] @ maps[t] for s, t in pairs}
    )


def _from_rows(blocks: Blocks, scaling: str, lengths: Matrix, whiten: float) -> JointPCA:
    """Where features outnumber items, the rows are smaller than X'X, and XX' has the same eigenvalues."""
    axes, coordinates = [], []
    rounding = float(np.finfo(np.float64).eps)
    for view, features in enumerate(blocks.whole()):
        rows = check_view(features, view)
        mean = rows[0] + (rows - rows[0]).mean(axis=0)
        with np.errstate(over="ignore"):
            variances = np.mean((rows - mean) ** 2, axis=0)
        check_squares(variances, np.abs(rows).max())
        factors = column_factors(variances, scaling, lengths[view])
        scaled = (rows - mean) * factors
        if scaled.shape[1] > len(scaled):
            eigenvalues, loadings = _eigenpairs(scaled @ scaled.T, rounding)
            directions = scaled.T @ loadings / np.sqrt(eigenvalues)
        else:
            eigenvalues, directions = _eigenpairs(scaled.T @ scaled, rounding)
        axes.append(_whitened(mean, factors, directions, eigenvalues, whiten, blocks.n_items))
        coordinates.append(axes[-1].coordinates(rows))
    pairs = combinations(range(len(axes)), 2)
    return JointPCA(blocks.n_items, axes, {(s, t): coordinates[s].T @ coordinates[t] for s, t in pairs})


def _eigenpairs(gram: Matrix, rounding: float) -> tuple[Matrix, Matrix]:
    values, vectors = np.linalg.eigh(gram)
    real = values > max(4 * rounding, 1e-13) * max(values[-1], 0)
    return values[real], np.ascontiguousarray(vectors[:, real])


def _whitened(
    mean: Matrix, factors: Matrix, directions: Matrix, eigenvalues: Matrix, whiten: float, n_items: int
) -> PrincipalAxes:
    gains = whitening_gains(eigenvalues, n_items, whiten)
    return PrincipalAxes(
        mean, factors, directions, gains, eigenvalues * gains**2, eigenvalues.sum() / n_items
    )
