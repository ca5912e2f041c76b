"""Kernel collective matrix factorization hashing, this project's supervised extension of UCMFH.

An item's code is the sign of its classes' codewords plus `detail` times the part of its UCMFH latent
vector that the classes do not explain. So classes are far apart, and the items of one class can still differ.

With detail, a kernel regression learns the codes themselves. With none, it learns each view's class
probabilities, from labels that the latent vectors have softened, and `RankingHash` turns those into a code.

>>> model = KCMFH(n_bits=64, random_state=0).fit([images, texts], labels)
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from crossbits.hashing.base import Callback, NonNegative, Positive, Views
from crossbits.hashing.cmfh.base import CMFHBase, choose_landmarks
from crossbits.hashing.cmfh.gram_updates import random_start
from crossbits.hashing.common.algebra import signs
from crossbits.hashing.common.blocks import open_views
from crossbits.hashing.common.hash_functions import SphericalKernelHash, fit_spherical_hash
from crossbits.hashing.common.labels import training_labels
from crossbits.utils.arrays import Matrix, pack_signs
from crossbits.utils.jit import compiled
from crossbits.utils.serialise import storable

MOST_RANKED = 32  # classes; trying one flip compares every two of them
# docs/measurements/tuning.md compares these four with other values.
_SOFTENING = 0.4  # the share of a ranking hash function's target that comes from V, and not from the label
_SHARPNESS = 20.0
_REACH = 4.0
_CALIBRATION = 0.3
_LEAST_GAIN = 1e-7
_MOST_SWEEPS = 20
_BLOCK_BITS = 16  # A sweep makes the best flip in each block, which keeps the time linear in the bits.
_CALIBRATED_ON = 500  # items
_SPLITS_TRIED = 64
_DIRECTIONS_PER_CLASS = 1.5


@dataclass(eq=False, repr=False, kw_only=True)
class KCMFH(CMFHBase):
    """Codes from paired views and their labels. docs/methods.md describes the parameters.

    After `fit`, `class_codes_` holds the +-1 codewords, (n_classes, n_bits), classes in sorted order.
    `latent_`, `bases_`, `embeddings_` and `objective_` are those of the UCMFH factorisation.
    """

    summary = "Class codewords plus item detail, with kernel hash functions. Needs labels."
    needs_labels = True
    hash_function_choices = ("auto", "ranking", "kernel", "ridge")
    # With no detail a class is one code, and a search for one item could not find it.
    search_parameters: ClassVar[dict[str, Any]] = {"detail": 1.0}

    detail: NonNegative = 0.0
    hash_function: str = "auto"
    kernel_width: Positive = 0.25

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        blocks = open_views(views)
        members = training_labels(labels, blocks.n_items)
        hash_function = self._choose_hash_function(members)
        sizes = f"{members.shape[1]:,} labels and {self.n_bits:,} bits"
        self._check_memory(blocks.n_items, members.shape[1] + 5 * self.n_bits, sizes, "use fewer of either")
        views = blocks.whole()
        pca = self._fit_pca(blocks)
        last = self._factorise(pca, random_start(pca, self.n_bits, rng), callback)
        parts = zip(self._linear_hashes(last.mixing), views, strict=True)
        self.latent_ = np.sum([function(rows) for function, rows in parts], axis=0)
        # Only what the labels leave unexplained, or well-separated classes would each keep a single code.
        within_class = self.latent_ - members @ np.linalg.lstsq(members.astype(np.float64), self.latent_)[0]
        self._set_rotation(within_class, rng)
        details = within_class @ self.rotation_
        details /= np.maximum(details.std(axis=0), 1e-100)

        self.class_codes_ = _codewords(members.shape[1], self.n_bits, rng)
        values = self._guess_unlabelled(views, members @ self.class_codes_, members, rng)
        values /= np.maximum(np.sqrt(np.mean(values**2, axis=1, keepdims=True)), 1e-100)
        values += self.detail * details
        self.codes_ = pack_signs(values)
        targets = signs(values)
        if hash_function == "ranking":
            self.hash_functions_ = self._ranking_hashes(views, members, rng)
        elif hash_function == "kernel":
            self.hash_functions_ = self._kernel_hashes(views, targets, rng)
        else:
            coordinates = (axes.coordinates(rows) for axes, rows in zip(self._axes, views, strict=True))
            self.hash_functions_ = self._ridge_hashes([rows.T @ targets for rows in coordinates])
        return self

    def _choose_hash_function(self, members: NDArray[np.bool_]) -> str:
        n_classes = members.shape[1]
        if self.hash_function == "auto":
            one_code_per_class = self.detail == 0 and members.sum(axis=1).max() == 1
            return "ranking" if one_code_per_class and n_classes <= MOST_RANKED else "kernel"
        if self.hash_function == "ranking" and n_classes > MOST_RANKED:
            raise ValueError(
                f'hash_function="ranking" takes at most {MOST_RANKED} classes, got {n_classes:,}; '
                'use "auto" or "kernel".'
            )
        return self.hash_function

    def _ranking_hashes(
        self, views: Views, members: NDArray[np.bool_], rng: np.random.Generator
    ) -> list["RankingHash"]:
        labelled = slice(None) if members.any(axis=1).all() else members.any(axis=1)  # a slice copies nothing
        members = members[labelled]
        targets = _softened(members, self.latent_[labelled])
        landmarks = choose_landmarks(len(members), rng)
        functions = []
        for rows, ridge in zip((view[labelled] for view in views), self._ridges, strict=True):
            scores = fit_spherical_hash(rows, targets, landmarks, ridge, self.kernel_width)
            # The penalty and the softening shrink the scores towards the classes' shares, so scale them back.
            sample = slice(None, None, -(-len(rows) // _CALIBRATED_ON))
            centred = replace(scores, bias=np.zeros_like(scores.bias))(rows[sample])
            gain = abs(np.sum(centred * (members[sample] - scores.bias))) / (np.sum(centred**2) or 1)
            scores = replace(scores, weights=gain * scores.weights)
            functions.append(RankingHash(scores, self.class_codes_, members.sum(axis=0, dtype=np.float64)))
        return functions

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        functions = [function for function in self.hash_functions_ if isinstance(function, RankingHash)]
        if not functions:
            return super()._project_joint(given)
        # A sum of +1 and -1 would be 0 wherever two views disagree, so their class scores are joined.
        shares = self._shares(list(given))
        scores = [shares[view] * functions[view].scores(rows) for view, rows in given.items()]
        return functions[0].signs(np.sum(scores, axis=0))


def _softened(members: NDArray[np.bool_], latent: Matrix) -> Matrix:
    """Return the labels blended with their least-squares fit from V's leading directions.

    V draws on every view, so a weak view learns from the strong ones which classes an item resembles.
    """
    labels = members.astype(np.float64)
    directions, strengths, _ = np.linalg.svd(latent - latent.mean(axis=0), full_matrices=False)
    usable = directions[:, strengths > 1e-6 * strengths[0]]
    leading = usable[:, : round(_DIRECTIONS_PER_CLASS * labels.shape[1])]
    shares = labels.mean(axis=0)
    return labels + _SOFTENING * (shares + leading @ (leading.T @ (labels - shares)) - labels)


def _codewords(n_classes: int, n_bits: int, rng: np.random.Generator) -> Matrix:
    """Return +-1 codewords in which each bit halves the classes, separating those that agree most so far."""
    half = np.resize([1.0, -1.0], n_classes)
    words = np.zeros((n_classes, n_bits))
    agreement = np.zeros((n_classes, n_classes))
    for bit in range(n_bits):
        splits = rng.permuted(np.tile(half, (_SPLITS_TRIED, 1)), axis=1)
        crowding = np.exp((agreement - agreement.max()) / 2)
        words[:, bit] = splits[np.argmin(np.sum(splits @ crowding * splits, axis=1))]
        agreement += np.outer(words[:, bit], words[:, bit])
        np.fill_diagonal(agreement, -np.inf)
    return words


@storable
@dataclass(frozen=True)
class RankingHash:
    """Gives the code, of +1 and -1, whose distances put the codewords in order of their classes' scores.

    The sign of a regression would land near the likeliest class's codeword, and leave the other classes'
    order to rounding. So, given the classes' probabilities p, bits of the code b are flipped to raise

        sum_k p_k AP_k(b)  +  _CALIBRATION * sum_k q_k log softmax(_REACH * C b / n_bits)_k

    AP_k is the query's average precision if k is its class and each stored item has its class's codeword, a
    row of C. The second term, with q proportional to p^2, brings b nearer a codeword the surer that class is,
    which is what ranks b when it is itself stored.

    A stored model encodes by these constants and this search, so they are part of the stored format.
    """

    scores: SphericalKernelHash  # one column per class
    codewords: Matrix  # (n_classes, n_bits), +-1
    sizes: Matrix  # (n_classes,), training items

    def __call__(self, features: Matrix) -> Matrix:
        return self.signs(self.scores(features))

    def signs(self, scores: Matrix) -> Matrix:
        """Return the codes, (n, n_bits), for class scores, (n, n_classes)."""
        # Least squares estimates a probability, but can fall below 0. This floor keeps the order there.
        chances = np.logaddexp(0, _SHARPNESS * scores) + 1e-12
        chances /= chances.sum(axis=1, keepdims=True)
        sharpened = chances**2 / np.sum(chances**2, axis=1, keepdims=True)
        columns = np.ascontiguousarray(self.codewords.T)
        return _climb(chances, sharpened, columns, self.sizes, _REACH / len(columns), _CALIBRATION)


@compiled
def expected_precision(agreements: Matrix, chances: Matrix, sizes: Matrix) -> float:
    """Return the expected average precision of a code, given its inner product with each codeword."""
    total = 0.0
    for own in range(len(sizes)):
        ahead = tied = 0.0
        for other in range(len(sizes)):
            ahead += sizes[other] * (agreements[other] > agreements[own])
            tied += sizes[other] * (agreements[other] == agreements[own])
        # The class is spread evenly among the tied items; an integral stands for the sum over their ranks.
        precision = sizes[own] / tied * (1 - ahead / tied * np.log1p(tied / (ahead + 0.5)))
        total += chances[own] * precision
    return total


@compiled
def _log_likelihood(agreements: Matrix, sharpened: Matrix, scale: float) -> float:
    expected = normaliser = 0.0
    for k in range(len(agreements)):
        expected += sharpened[k] * scale * agreements[k]
        normaliser += np.exp(scale * agreements[k])
    return expected - np.log(normaliser)


@compiled
def _climb(
    chances: Matrix, sharpened: Matrix, columns: Matrix, sizes: Matrix, scale: float, calibration: float
) -> Matrix:
    """Return each item's code: from the codewords' weighted vote, first calibrated, and then also ranked."""
    n_bits, n_classes = columns.shape
    codes = np.empty((len(chances), n_bits))
    agreements, flipped = np.empty(n_classes), np.empty(n_classes)
    for item in range(len(chances)):
        code = codes[item]
        agreements[:] = 0
        for bit in range(n_bits):
            code[bit] = 1.0 if np.sum(sharpened[item] * columns[bit]) > _LEAST_GAIN else -1.0
            agreements += code[bit] * columns[bit]
        for ranked in (False, True):
            best = calibration * _log_likelihood(agreements, sharpened[item], scale)
            if ranked:
                best += expected_precision(agreements, chances[item], sizes)
            for _ in range(_MOST_SWEEPS):
                before = best
                for start in range(0, n_bits, _BLOCK_BITS):
                    chosen = -1
                    for bit in range(start, min(start + _BLOCK_BITS, n_bits)):
                        for k in range(n_classes):
                            flipped[k] = agreements[k] - 2 * code[bit] * columns[bit, k]
                        value = calibration * _log_likelihood(flipped, sharpened[item], scale)
                        if ranked:
                            value += expected_precision(flipped, chances[item], sizes)
                        if value > best + _LEAST_GAIN:
                            best, chosen = value, bit
                    if chosen >= 0:
                        code[chosen] = -code[chosen]
                        agreements += 2 * code[chosen] * columns[chosen]
                if best == before:
                    break
    return codes
