"""SCRATCH: scalable discrete matrix factorization hashing (Li, Chen, Zhang, Luo et al., ACM MM 2018).

With K a view's centred kernel features, L the labels, B the +-1 codes and R a rotation, it minimises

    sum over views of (|K - VU|^2 / 2 + embedding_weight |V - KP|^2) + label_weight |L - VG|^2 + |B - VR|^2
      + gamma (|V|^2 + |G|^2 + sum over views of (|U|^2 + |P|^2))

one matrix at a time, each exactly. A new item's code is sign(k(x) P R).

The updates are the authors'. Departures: the kernel is SCMFH's, on the features' signed square roots, and
the defaults are tuned. The authors' are gamma=5 and kernel_width=2.

>>> SCRATCH(n_bits=32, random_state=0).fit([images, texts], labels).codes_
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from crossbits.hashing.base import Record
from crossbits.hashing.baselines.kernels import DiscreteHasher, kernel_features
from crossbits.hashing.common.algebra import misfit, polar, ridge_regression, signs, squares
from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import check_real


@dataclass(eq=False, repr=False)
class SCRATCH(DiscreteHasher):
    """Kernel collective matrix factorization with the labels as one more view, rotated onto the bits.

    The kernel is exp(-d / (kernel_width * mean d)), for d a squared distance, to `n_landmarks` random items.
    """

    summary = "Baseline: factorises kernel features and labels together. Needs labels."

    n_bits: int = 32
    _: KW_ONLY
    embedding_weight: float = 1000.0
    label_weight: float = 500.0
    gamma: float = 50.0
    n_landmarks: int = 500
    kernel_width: float = 1.0
    max_iter: int = 15
    random_state: int | None = None

    def _learn(self, views: list[Matrix], labels: Matrix, rng: np.random.Generator, record: Record) -> Matrix:
        for name in ("embedding_weight", "label_weight", "gamma"):
            check_real(name, getattr(self, name), positive=True)
        mu, gamma = self.embedding_weight, self.gamma
        kernels = [kernel_features(rows, self.n_landmarks, self.kernel_width, rng) for rows in views]
        choleskys = [kernel.cholesky(gamma / mu) for kernel in kernels]
        # The labels are factorised as the views are, so G is one more basis.
        factorised = [*((0.5, kernel.values) for kernel in kernels), (self.label_weight, labels)]
        latent = rng.standard_normal((len(labels), self.n_bits))
        rotation = polar(rng.standard_normal((self.n_bits, self.n_bits)))
        for _ in range(self.max_iter):
            codes = signs(latent @ rotation)
            terms = [(w, data, ridge_regression(latent, data, gamma / w)) for w, data in factorised]
            maps = [kernel.regress(factor, latent) for kernel, factor in zip(kernels, choleskys, strict=True)]
            embedded = [kernel.values @ part for kernel, part in zip(kernels, maps, strict=True)]

            system = (len(views) * mu + gamma + 1) * np.eye(self.n_bits)
            right_side = mu * np.sum(embedded, axis=0) + codes @ rotation.T
            for weight, data, basis in terms:
                system += weight * basis @ basis.T
                right_side += weight * (data @ basis.T)
            latent = np.linalg.solve(system, right_side.T).T
            rotation = polar(latent.T @ codes)

            loss = sum(w * misfit(data, latent, basis) + gamma * squares(basis) for w, data, basis in terms)
            loss += mu * sum(squares(latent - part) for part in embedded) + misfit(codes, latent, rotation)
            record(loss + gamma * sum(map(squares, [latent, *maps])))
        self.hash_functions_ = [
            kernel.hash_function(part @ rotation) for kernel, part in zip(kernels, maps, strict=True)
        ]
        return signs(latent @ rotation)
