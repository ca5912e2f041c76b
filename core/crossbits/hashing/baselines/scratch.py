"""SCRATCH: scalable discrete matrix factorization hashing (Li, Chen, Zhang, Luo et al., ACM MM 2018).

With K a view's centred kernel features, L the labels, B the +-1 codes and R a rotation, it minimises

    sum over views of (|K - VU|^2 / 2 + embedding_weight |V - KP|^2) + label_weight |L - VG|^2 + |B - VR|^2
      + gamma (|V|^2 + |G|^2 + sum over views of (|U|^2 + |P|^2))

one matrix at a time, each exactly. A new item's code is sign(k(x) P R).

The updates are the authors'. Departures: the kernel is SCMFH's, on the features' signed square roots, and
the defaults are tuned. The authors' are gamma=5 and kernel_width=2.

>>> SCRATCH(n_bits=32, random_state=0).fit([images, texts], labels).codes_
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from crossbits.hashing.base import Callback, Count, Positive, Views
from crossbits.hashing.baselines.kernels import DiscreteHasher, KernelFeatures
from crossbits.hashing.common.algebra import misfit, polar, ridge_regression, signs, squares


@dataclass(eq=False, repr=False, kw_only=True)
class SCRATCH(DiscreteHasher):
    """Kernel collective matrix factorization with the labels as one more view, rotated onto the bits.

    The kernel is exp(-d / (kernel_width * mean d)), for d a squared distance, to `n_landmarks` random items.
    """

    summary = "Baseline: factorises kernel features and labels together. Needs labels."

    embedding_weight: Positive = 1000.0
    label_weight: Positive = 500.0
    gamma: Positive = 50.0
    n_landmarks: int = 500
    kernel_width: Positive = 1.0
    max_iter: Count = 15

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        training, members = self._labelled_items(views, labels)
        mu, gamma = self.embedding_weight, self.gamma
        kernels = [KernelFeatures(rows, self.n_landmarks, self.kernel_width, rng) for rows in training]
        regressions = [kernel.regression(gamma / mu) for kernel in kernels]
        # The labels are factorised as the views are, so G is one more basis.
        factorised = [*((0.5, kernel.values) for kernel in kernels), (self.label_weight, members)]
        latent = rng.standard_normal((len(members), self.n_bits))
        rotation = polar(rng.standard_normal((self.n_bits, self.n_bits)))
        for _ in range(self.max_iter):
            codes = signs(latent @ rotation)
            terms = [(w, data, ridge_regression(latent, data, gamma / w)) for w, data in factorised]
            maps = [regress(latent) for regress in regressions]
            embedded = [kernel.values @ part for kernel, part in zip(kernels, maps, strict=True)]

            system = (len(training) * mu + gamma + 1) * np.eye(self.n_bits)
            right_side = mu * np.sum(embedded, axis=0) + codes @ rotation.T
            for weight, data, basis in terms:
                system += weight * basis @ basis.T
                right_side += weight * (data @ basis.T)
            latent = np.linalg.solve(system, right_side.T).T
            rotation = polar(latent.T @ codes)

            loss = sum(w * misfit(data, latent, basis) + gamma * squares(basis) for w, data, basis in terms)
            loss += mu * sum(squares(latent - part) for part in embedded) + misfit(codes, latent, rotation)
            self._report_step(loss + gamma * sum(map(squares, [latent, *maps])), callback)
        parts = zip(kernels, maps, strict=True)
        self.hash_functions_ = [kernel.hash_function(part @ rotation) for kernel, part in parts]
        self._set_codes(views, labels, signs(latent @ rotation))
        return self
