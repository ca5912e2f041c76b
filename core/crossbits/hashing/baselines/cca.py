"""Regularised canonical correlation analysis, quantised by ITQ (Gong and Lazebnik, CVPR 2011).

Finds the directions in which the views agree most, weights each by its correlation, and rotates them
onto the bits. With more than two views it maximises the sum of the pairwise correlations.

>>> CCAITQ(n_bits=128, random_state=0).fit([images, texts]).encode(new_texts, view=1)
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import BuiltInHasher, Callback, Count, NonNegative, Views
from crossbits.hashing.common.algebra import itq_rotation, sample_rows
from crossbits.hashing.common.blocks import consecutive_slices, open_views
from crossbits.hashing.common.hash_functions import AdditiveHash, LinearHash, fit_directions
from crossbits.hashing.common.pca import JointPCA, fit_pca
from crossbits.utils.arrays import Matrix, unit_rows


@dataclass(eq=False, repr=False)
class CCAITQ(BuiltInHasher):
    """CCA with a rotation, for any number of bits and views.

    `ridge` times a view's total variance is added to the diagonal of its X'X, so it fades as items are
    added. A direction is weighted by its correlation to the power `power`. `n_components` limits the
    directions; the default is `n_bits`. With `refine` above 0, an item's least sure bits are flipped to
    suit a weighted search; it is the `stress` of `AdditiveHash`.
    """

    title = "CCA + ITQ"
    summary = "The directions in which the views agree most, rotated onto the bits."

    n_bits: int = 64
    _: KW_ONLY
    ridge: NonNegative = 4.0
    power: NonNegative = 1.0
    n_components: Count | None = None
    refine: NonNegative = 0.0

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        blocks = open_views(views)
        pca = fit_pca(blocks, "auto")
        self.correlations_, directions = _canonical(pca, self.ridge, self.n_components or self.n_bits)
        emphasis = (self.correlations_ / (self.correlations_[0] or 1)) ** self.power
        maps = [
            LinearHash(axes.mean, axes.on_features(part * emphasis))
            for axes, part in zip(pca.axes, directions, strict=True)
        ]
        sample = blocks.take(sample_rows(blocks.n_items, rng))
        points = [embed(rows) for embed, rows in zip(maps, sample, strict=True)]
        shared = np.sum(points, axis=0)
        # An eigenvector's sign is arbitrary; fixing it makes the codes a function of the data and the seed.
        signs = np.where(np.sum(shared**3, axis=0) < 0, -1, 1)
        rotation = signs[:, None] * itq_rotation(shared * signs, self.n_bits, rng)
        if self.refine:
            fitted = fit_directions(unit_rows(np.vstack(points)), rotation, rng)
            self.hash_functions_ = [AdditiveHash(embed, *fitted, self.refine) for embed in maps]
        else:
            self.hash_functions_ = [LinearHash(embed.mean, embed.weights @ rotation) for embed in maps]
        return self


def _canonical(pca: JointPCA, ridge: float, most: int) -> tuple[Matrix, list[Matrix]]:
    """Return the largest mean correlations, and each view's directions on its coordinates."""
    whiteners = [np.sqrt(axes.regress(np.ones((1, 1)), ridge)) for axes in pca.axes]
    spans = consecutive_slices([len(whitener) for whitener in whiteners])
    # One spare row and column, so that views which never vary still give a direction.
    agreement = np.zeros((spans[-1].stop + 1,) * 2)
    for (s, t), cross in pca.cross.items():
        agreement[spans[s], spans[t]] = whiteners[s] * cross * whiteners[t].T
    values, vectors = np.linalg.eigh(agreement, UPLO="U")
    count = np.clip(np.sum(values > 1e-9), 1, most)
    top = vectors[:, ::-1][:, :count] * np.sqrt(pca.n_items)
    correlations = np.maximum(values[::-1][:count], 0) / (len(spans) - 1)
    return correlations, [whitener * top[span] for whitener, span in zip(whiteners, spans, strict=True)]
