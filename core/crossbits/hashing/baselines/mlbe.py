"""Multimodal Latent Binary Embedding (Zhen and Yeung, KDD 2012).

A generative model: each view's similarities S are Gaussian around U W U', for +-1 codes U and a symmetric W,
and an observed cross-view pair is alike (c = +1) or not (c = -1) by a logistic function of its codes. With V
the second view's codes, the most probable codes minimise

    graph_weight (the mean of (Sx - U Wx U')^2 + the same for Sy) + the mean of log(1 + exp(-c w u_i v_j'))

plus weak priors on Wx, Wy and w. A new item's code is the sign of the u for which U W u' best fits its
similarities to the training items.

A reconstruction: only the outline was checked against the paper. S is SCMFH's kernel, centred and scaled.
A bit is updated for many items at once, a new item's bits are not refined by flipping, and similar and
dissimilar pairs are drawn in like numbers.

>>> MLBE(n_bits=8, random_state=0).fit([images, texts], labels).encode(new_texts, view=1)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.optimize

from crossbits.hashing.base import BuiltInHasher, Callback, Count, NonNegative, Positive, Views
from crossbits.hashing.baselines.kernels import KernelFeatures
from crossbits.hashing.baselines.sampling import Pairs, labelled_items, observe_pairs, sample_items
from crossbits.hashing.common.algebra import signs, squares
from crossbits.utils.arrays import Matrix

_PRIOR = 1.0  # on W and on w, in units of one observation


@dataclass(eq=False, repr=False, kw_only=True)
class MLBE(BuiltInHasher):
    """Binary latent factors that explain two views' own similarities and some labelled pairs.

    The kernel is exp(-d / (kernel_width * mean d)), for d a squared distance. Training uses a random
    `max_items` of the labelled items, each in about `pairs_per_item` similar pairs and as many dissimilar
    ones. A new item is compared with all of those. `ridge` is the penalty in its least squares, in units of
    the mean variance.
    """

    reconstructed = True
    training_seconds = 8.0
    summary = "Baseline: binary factors that explain similarities within and across views. Needs labels."
    needs_labels = True
    _most_bits = 1_024  # each bit's update works on a matrix of bits by bits
    _only_two_views = True

    graph_weight: NonNegative = 0.1
    pairs_per_item: Count = 30
    kernel_width: Positive = 0.1
    ridge: NonNegative = 0.01
    max_items: int = 1_000
    max_iter: Count = 50

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        views, members = labelled_items(views, labels)
        chosen = sample_items("MLBE", len(members), self.max_items, rng)
        pairs = observe_pairs(members[chosen], self.pairs_per_item, rng)
        kernels = [KernelFeatures(rows[chosen], len(chosen), self.kernel_width, rng) for rows in views]
        mixture = rng.standard_normal((len(chosen), self.n_bits))
        start = signs(sum(kernel.values for kernel in kernels) @ mixture)
        factors = [ViewFactors(kernel, start.copy(), self.graph_weight) for kernel in kernels]
        links = Links(pairs, factors[0].codes, factors[1].codes)

        for _ in range(self.max_iter):
            flips = 0
            for view, own in enumerate(factors):
                for bit in range(self.n_bits):
                    flipped = own.flip(bit, links.flip_costs(view, bit))
                    links.note_flips(view, bit, flipped)
                    flips += len(flipped)
                own.fit_mixing()
            self._report_step(links.fit_slope() + sum(own.loss() for own in factors), callback)
            if not flips:
                break
        parts = zip(kernels, factors, strict=True)
        self.hash_functions_ = [kernel.hash_function(own.decoder(self.ridge)) for kernel, own in parts]
        return self


class ViewFactors:
    """One view's codes U and mixing matrix W, and their share of the objective."""

    def __init__(self, kernel: KernelFeatures, codes: Matrix, weight: float) -> None:
        self.similarities = kernel.values - kernel.values.mean(axis=1, keepdims=True)
        self.similarities /= self.similarities.std() or 1
        self.codes = codes
        self._weight = weight / self.similarities.size
        self.fit_mixing()

    def fit_mixing(self) -> None:
        """Set W to its optimum, which is entrywise in the eigenvectors of U'U."""
        values, vectors = np.linalg.eigh(self.codes.T @ self.codes)
        turned = self.codes @ vectors
        entries = turned.T @ self.similarities @ turned / (np.outer(values, values) + _PRIOR)
        self.mixing = vectors @ entries @ vectors.T

    def loss(self) -> float:
        """Return the weighted misfit of S, with W's prior."""
        residuals = self.similarities - self.codes @ self.mixing @ self.codes.T
        return self._weight * (squares(residuals) + _PRIOR * squares(self.mixing))

    def flip(self, bit: int, other_costs: Matrix) -> Any:
        """Flip one bit of the items that gain by it, given what else each flip costs; return those items."""
        column, own = self.codes[:, bit].copy(), self.mixing[bit, bit]
        explained = self.codes @ self.mixing
        partner = explained[:, bit]

        def residual_times(vector: Matrix) -> Matrix:
            return self.similarities @ vector - explained @ (vector @ self.codes)

        # A step d in the column changes UWU' by d m' + m d', for m = UW[:, bit] + own d / 2.
        pull = residual_times(partner)
        diagonal = np.diag(self.similarities) - np.sum(explained * self.codes, axis=1)
        steps = -2 * column
        alone = -4 * steps * pull - 8 * own * diagonal + 8 * (partner @ partner)
        alone += 8 * (2 * own * steps * partner + 2 * own**2 + partner**2)
        changes = self._weight * alone + other_costs
        items = np.argsort(changes)[: np.count_nonzero(changes < -1e-12)]
        # Flips interact, so the best half is tried until together they gain.
        while len(items):
            step = np.zeros(len(column))
            step[items] = d = steps[items]
            middle = partner + own * step / 2
            block = self.similarities[np.ix_(items, items)] - explained[items] @ self.codes[items].T
            change = 2 * ((d @ d) * (middle @ middle) + (step @ middle) ** 2)
            change -= 4 * step @ pull + 2 * own * d @ block @ d
            if self._weight * change + other_costs[items].sum() < 0:
                break
            items = items[: len(items) // 2]
        self.codes[items, bit] *= -1
        return items

    def decoder(self, ridge: float) -> Matrix:
        """Return the map from an item's kernel values to the real u for which U W u' fits them best."""
        design = self.codes @ self.mixing
        design -= design.mean(axis=0)
        gram = design.T @ design
        gram += (ridge + 1e-9) * (np.trace(gram) / len(gram) or 1) * np.eye(len(gram))
        weights = np.linalg.solve(gram, design.T).T
        return weights / ((self.similarities @ weights).std() or 1)


class Links:
    """The observed pairs' share of the objective. It shares the two views' codes with their `ViewFactors`."""

    def __init__(self, pairs: Pairs, first: Matrix, second: Matrix) -> None:
        self._pairs, self._codes = pairs, (first, second)
        self._ends = pairs.rows, pairs.columns
        self._margins: Any = sum(self._votes(bit) for bit in range(first.shape[1]))  # c u_i v_j'
        self.slope = 4 / first.shape[1]

    def _votes(self, bit: int) -> Matrix:
        rows, columns, alike = self._pairs
        return alike * self._codes[0][:, bit][rows] * self._codes[1][:, bit][columns]

    def flip_costs(self, view: int, bit: int) -> Matrix:
        """Return what flipping one bit of each item would add to the loss."""
        # Margins are whole numbers, so a table saves nearly all the logarithms.
        n_items, n_bits = self._codes[view].shape
        losses = np.logaddexp(0, -self.slope * np.arange(-n_bits, n_bits + 1))
        before = (self._margins + n_bits).astype(np.intp)
        after = before - 2 * self._votes(bit).astype(np.intp)
        return np.bincount(self._ends[view], losses[after] - losses[before], n_items) / len(before)

    def note_flips(self, view: int, bit: int, items: Any) -> None:
        """Bring the margins up to date after that bit of those items was flipped."""
        flipped = np.zeros(len(self._codes[view]))
        flipped[items] = 2
        self._margins += flipped[self._ends[view]] * self._votes(bit)

    def fit_slope(self) -> float:
        """Set w to its optimum, and return the loss."""
        margins, counts = np.unique(self._margins, return_counts=True)

        def loss(slope: float) -> float:
            return (counts @ np.logaddexp(0, -slope * margins) + _PRIOR * slope**2 / 2) / counts.sum()

        best = scipy.optimize.minimize_scalar(loss, bounds=(0, 20), method="bounded").x
        self.slope = min(best, self.slope, key=loss)
        return float(loss(self.slope))
