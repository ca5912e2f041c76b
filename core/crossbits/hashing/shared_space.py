"""Training where pictures and texts already share their axes, as SigLIP's and CLIP's do.

The two still form separate clusters: the mean text is not the mean picture. Adding that difference to a
picture makes a stand-in for its caption, and taking it from a text makes a stand-in for its picture. These
made-up pairs join the real ones. They teach a method what the encoder already knows, and let a collection
with few captions, or none, be trained.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from crossbits.hashing.base import Callback, Hasher, Views
from crossbits.utils.arrays import Matrix


def with_made_up_pairs(pairs: Sequence[Matrix], pictures: Matrix, texts: Matrix, gap: Matrix) -> list[Matrix]:
    """Return both views' training rows. `gap` is the mean text less the mean picture."""
    return [np.vstack([pairs[0], pictures, texts - gap]), np.vstack([pairs[1], pictures + gap, texts])]


class TrainedWithMadeUpPairs(Hasher):
    """A method trained on plain pairs as a collection would train it, so that evaluation can score that."""

    def __init__(self, method: Hasher, n_bits: int, random_state: int | None = None) -> None:
        self.method, self.n_bits, self.random_state = method, n_bits, random_state

    @property
    def title(self) -> str:  # type: ignore[override]
        return self.method.title

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the method's parameters as if they were this model's, so that they can be set and tuned."""
        own = super().get_params(deep=False)
        return {**self.method.get_params(), **own} if deep else own

    def set_params(self, **parameters: Any) -> Self:
        own = {name: parameters.pop(name) for name in self.get_params(deep=False) if name in parameters}
        super().set_params(**own).method.set_params(**parameters)
        return self

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        pictures, texts = views
        distinct = np.sort(np.unique(pictures, axis=0, return_index=True)[1])
        gap = texts.mean(axis=0) - pictures[distinct].mean(axis=0)
        rows = np.concatenate([np.arange(len(texts)), distinct, np.arange(len(texts))])
        fitted = clone(self.method).set_params(n_bits=self.n_bits, random_state=self.random_state)
        extended = with_made_up_pairs(views, pictures[distinct], texts, gap)
        fitted.fit(extended, None if labels is None else labels[rows], callback=callback)
        self.fitted_, self.objective_ = fitted, fitted.objective_
        return self

    def _project(self, features: Matrix, view: int) -> Matrix:
        return self.fitted_.project(features, view)
