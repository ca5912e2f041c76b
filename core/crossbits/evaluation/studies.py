"""The CMFH paper's studies of its own methods (Figs. 3, 7, 8 and 9)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from crossbits.evaluation.arguments import as_model, check_data, check_grids, listed, seeded
from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.reports.table import Results
from crossbits.evaluation.runs import Options, sweep
from crossbits.evaluation.splits import Split, check_trial, fit_on
from crossbits.hashing.base import Hasher
from crossbits.hashing.cmfh.ucmfh import UCMFH
from crossbits.utils.validation import check_count, check_view_list

_GRIDS = {
    "mu": (0, 1e-3, 1e-2, 1e-1, 1, 10, 1e2, 1e3, 1e4, 1e6),
    "gamma": (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 10),
}


@dataclass(frozen=True, eq=False)
class LipschitzErrors:
    """One view's terms of CMFH Eq. 7, one value a sampled pair.

    c1 * feature_distances - epsilon1 <= latent_distances <= c2 * feature_distances + epsilon2
    """

    epsilon1: NDArray[np.float64]
    epsilon2: NDArray[np.float64]
    feature_distances: NDArray[np.float64]
    latent_distances: NDArray[np.float64]
    c1: float
    c2: float


def lipschitz_errors(
    model: Hasher, views: Sequence[Any], n_pairs: int = 5_000, seed: int = 0
) -> list[LipschitzErrors]:
    """Return each view's errors in the bi-Lipschitz bounds (Eq. 21, Fig. 3) of a fitted UCMFH.

    Features are taken as the model factorised them: centred and scaled.
    """
    if not isinstance(model, UCMFH):
        raise ValueError(f"The bi-Lipschitz bounds are those of UCMFH, got {type(model).__name__}.")
    if not hasattr(model, "n_features_"):
        raise ValueError("model is not fitted; call its fit first.")
    check_view_list(views)
    check_count("n_pairs", n_pairs)
    latent, rng = model.latent(views), np.random.default_rng(seed)
    check_count("The number of items", len(latent), 2)
    first = rng.integers(len(latent), size=n_pairs)
    second = (first + rng.integers(1, len(latent), size=n_pairs)) % len(latent)

    def apart(rows: Any) -> NDArray[np.float64]:
        return np.linalg.norm(rows[first] - rows[second], axis=1)

    errors = []
    for view, given in enumerate(views):
        features = model.preprocess(given, view)
        basis, embedding = model.bases_[view], model.embeddings_[view]
        c1 = 1 / float(np.linalg.norm(basis)) if basis.any() else 0.0
        epsilons = c1 * apart(features - latent @ basis), apart(latent - features @ embedding)
        c2 = float(np.linalg.norm(embedding))
        errors.append(LipschitzErrors(*epsilons, apart(features), apart(latent), c1, c2))
    return errors


def parameter_sensitivity(
    data: Dataset,
    model: Hasher | str,
    grids: Mapping[str, Sequence[Any]] = _GRIDS,
    **options: Unpack[Options],
) -> Results:
    """Return the scores as mu, and then gamma, moves over its grid with the other held (Fig. 7)."""
    check_grids("grids", grids)
    return Results(
        result for name, values in grids.items() for result in sweep(data, model, name, values, **options)
    )


def training_size(
    data: Dataset, model: Hasher | str, sizes: Sequence[int], **options: Unpack[Options]
) -> Results:
    """Return scores and training time by training size, with the whole database searched (Fig. 8)."""
    check_data(data)
    options.setdefault("protocols", () if data.labels is None else ("subset",))
    return sweep(data, model, "train_size", listed("sizes", sizes), **options)


def convergence(data: Dataset, model: Hasher | str, split: Split, n_iter: int = 50) -> list[float]:
    """Return the objective over the number of training items, a value a step (Fig. 9).

    A model with `max_iter` and `tol` takes all `n_iter` iterations. Any other trains as it is set to.
    """
    check_trial(model := as_model(model), data, split)
    check_count("n_iter", n_iter)
    if {"max_iter", "tol"} <= model.get_params().keys():
        model.set_params(max_iter=n_iter, tol=0.0)
    fitted = fit_on(seeded(model, split.seed), data, split)
    if not len(fitted.objective_):
        raise ValueError(f"{model.title} does not iterate to convergence: its fit sets no objective_.")
    return [value / len(split.train) for value in fitted.objective_]
