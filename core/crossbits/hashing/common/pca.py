"""Each view centred, scaled and expressed in its principal axes.

There a view's own Gram matrix is diagonal, so whitening and every ridge regression are divisions, and
directions in which no training item varies are gone. The scaling matters: a view's scale acts as its weight
in the objective, and sets how strong gamma is.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from crossbits.hashing.common.blocks import BLOCK_ROWS, Blocks, consecutive_slices
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_finite, check_memory, check_squares, check_view

SCALINGS = ("auto", "views", "columns", "none")
# docs/measurements/tuning.md compares the first three with other values.
ROW_LENGTH = 0.15
_WIDEST_COLUMN = 3.0  # times the median column's spread
_NARROW_VIEW_POWER = 1 / 3
_LEAST_SUM_OF_SQUARES = 40.0
_WHITENING_RIDGE = 4.0
_MOST_SPREAD_RATIO = 30
_HEAD_ROWS = 255
# Below this many multiplications, double precision costs too little to give up.
_SINGLE_PRECISION_FROM = 2e10
MOST_AXES = 16_000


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

    def correlation(self, view: int, weights: list[Matrix]) -> Matrix:
        """Return one view's Z'V, for V the sum over views of Z @ weights."""
        product = self.axes[view].eigenvalues[:, None] * weights[view]
        for (first, second), cross in self.cross.items():
            if view in (first, second):
                product += cross @ weights[second] if view == first else cross.T @ weights[first]
        return product


def fit_pca(blocks: Blocks, scaling: str, whiten: float = 0.0, row_length: float = ROW_LENGTH) -> JointPCA:
    """Return the views' principal axes and their cross-products, reading each row once."""
    n_axes = sum(min(width, blocks.n_items) for width in blocks.widths)
    if n_axes > MOST_AXES:
        raise ValueError(
            f"With {blocks.n_items:,} items the views may have {MOST_AXES:,} features together, got "
            f"{sum(blocks.widths):,}; reduce them first, for instance with TruncatedSVD."
        )
    remedy = "reduce the features first, for instance with TruncatedSVD"
    check_memory(f"Finding {n_axes:,} principal axes", 16 * n_axes**2, remedy)
    lengths = _row_lengths(blocks.widths, blocks.n_items, scaling, row_length)
    is_wide = max(blocks.widths) > blocks.n_items
    return (_from_rows if is_wide else _from_gram)(blocks, scaling, lengths, whiten)


def _from_gram(blocks: Blocks, scaling: str, lengths: Matrix, whiten: float) -> JointPCA:
    mean, gram, rounding = gram_matrix(blocks)
    spans = consecutive_slices(blocks.widths)
    axes = []
    for span, length in zip(spans, lengths, strict=True):
        factors = column_factors(np.diag(gram)[span] / blocks.n_items, scaling, length)
        eigenvalues, directions = _eigenpairs(factors[:, None] * gram[span, span] * factors, rounding)
        axes.append(_whitened(mean[span], factors, directions, eigenvalues, whiten, blocks.n_items))
    maps = [view.factors[:, None] * view.directions * view.gains for view in axes]
    pairs = combinations(range(len(axes)), 2)
    cross: dict = {(s, t): maps[s].T @ gram[spans[s], spans[t]] @ maps[t] for s, t in pairs}
    return JointPCA(blocks.n_items, axes, cross)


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
    """Return a view's axes with their variances evened out by `whiten`. The view keeps its total variance."""
    gains, total = np.ones(len(eigenvalues)), eigenvalues.sum()
    if whiten and len(eigenvalues):
        gains = (eigenvalues / total + _WHITENING_RIDGE / n_items) ** (-whiten / 2)
        gains *= np.sqrt(total / (eigenvalues @ gains**2))
    return PrincipalAxes(mean, factors, directions, gains, eigenvalues * gains**2, total / n_items)


def scaling_for(*variances: Matrix) -> str:
    """Return "columns" if any view's spreads are so far apart that its units must differ, else "auto"."""
    quartiles = [np.sqrt(np.quantile(view[view > 0], [0.25, 0.75])) for view in variances if view.any()]
    return "columns" if any(high > _MOST_SPREAD_RATIO * low for low, high in quartiles) else "auto"


def column_factors(variances: Matrix, scaling: str, length: float = 1.0) -> Matrix:
    """Return what each centred column is multiplied by, for rows of root mean square `length`."""
    varies = variances > 0
    if scaling == "none" or not varies.any():
        return np.ones(len(variances))
    spreads = np.sqrt(variances[varies])
    factors = np.zeros(len(variances))
    if scaling == "columns":
        factors[varies] = 1 / spreads
    elif scaling == "auto":
        factors[varies] = 1 / np.maximum(spreads, _WIDEST_COLUMN * np.median(spreads))
    else:
        factors[varies] = 1 / spreads.max()
    return factors * length / np.linalg.norm(factors[varies] * spreads)


def _row_lengths(widths: list[int], n_items: int, scaling: str, typical: float) -> Matrix:
    """Return the root mean square length that each view's rows are scaled to."""
    if scaling != "auto":
        return np.ones(len(widths))
    # A narrow view is usually the more distilled one, as topics are beside a bag of visual words.
    relative_lengths = np.array(widths, dtype=np.float64) ** -_NARROW_VIEW_POWER
    # Few items get longer rows, or the paper's gamma would shrink most of V away.
    length = max(typical, np.sqrt(_LEAST_SUM_OF_SQUARES / n_items))
    return length * relative_lengths / np.exp(np.log(relative_lengths).mean())


def gram_matrix(blocks: Blocks) -> tuple[Matrix, Matrix, float]:
    """Return the stacked features' mean, their centred Gram matrix, and its relative rounding error."""
    head = np.hstack(blocks.take(slice(_HEAD_ROWS)))
    # Sums are taken about the median, so a large offset costs no digits and a constant gives exactly 0.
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
    spans = consecutive_slices([rows.shape[1] for rows in block])
    with np.errstate(invalid="ignore", over="ignore"):
        for rows, columns in zip(block, spans, strict=True):
            np.subtract(rows, origin[columns], out=shifted[:, columns])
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
