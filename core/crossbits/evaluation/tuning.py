"""Vary a model's parameters: one at a time, over a grid of our own, or by scikit-learn's searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.protocols import score
from crossbits.evaluation.results import Result, with_differences
from crossbits.evaluation.runs import as_model, evaluate, listed
from crossbits.evaluation.splits import Split, check_data, make_split
from crossbits.evaluation.tables import Results
from crossbits.hashing.base import Hasher
from crossbits.utils.messages import silent
from crossbits.utils.validation import check_choice, check_count, check_paired, check_type, check_view_list

_MOST_SETTINGS = 10_000
_VALIDATION_SHARE = 0.25
_PAPERS_GRIDS = {
    "mu": (0, 1e-3, 1e-2, 1e-1, 1, 10, 1e2, 1e3, 1e4, 1e6),
    "gamma": (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 10),
}


def sweep(data: Dataset, model: Hasher | str, parameter: str, values: Any, **options: Any) -> Results:
    """Return `evaluate`'s results, with its `options`, for each value of a parameter or of "train_size"."""
    check_data(data)
    varied, values = as_model(model), listed("values", values)
    known = varied.get_params().keys() - {"random_state"}
    check_choice("The parameter", parameter, sorted([*known, "train_size"]))
    results, progress = [], options.pop("progress", None) or silent
    for done, given in enumerate(values):
        value = given.tolist() if isinstance(given, np.generic | np.ndarray) else given
        progress(f"{parameter} = {value}", done, len(values))
        if parameter == "train_size":
            options["train_size"] = value
        else:
            varied.set_params(**{parameter: value})
        scored = evaluate(data, [varied], **options)
        results += [replace(one, parameter=parameter, value=value) for one in scored]
    progress("Swept", len(values), len(values))
    return Results(with_differences(results))


def parameter_sensitivity(
    data: Dataset, model: Hasher | str, grids: Mapping[str, Sequence[Any]] = _PAPERS_GRIDS, **options: Any
) -> Results:
    """Return the scores as mu, and then gamma, moves over its grid with the other held (CMFH Fig. 7)."""
    _check_lists("grids", grids)
    return Results(one for name in grids for one in sweep(data, model, name, grids[name], **options))


def training_size(data: Dataset, model: Hasher | str, sizes: Sequence[int], **options: Any) -> Results:
    """Return scores and training time by training size, with the whole database searched (CMFH Fig. 8)."""
    check_data(data)
    options.setdefault("protocols", () if data.labels is None else ("subset",))
    return sweep(data, model, "train_size", listed("sizes", sizes), **options)


@dataclass(frozen=True)
class Tuned:
    """The chosen parameters, each setting's validation results, and the choice's on the test queries."""

    parameters: dict[str, Any]
    validation: list[Result]
    test: list[Result]


def tune(data: Dataset, model: Hasher | str, grid: Mapping[str, Sequence[Any]], **options: Any) -> Tuned:
    """Try each combination in `grid`, and score the best alone on the test queries.

    The test queries are set aside first. Each run then validates on a random quarter of the training items,
    and the highest mean over the runs and directions wins. `options` go to `evaluate`; with `on_error`, a
    setting that cannot be trained is left out.
    """
    base = as_model(model)
    check_grid(base, grid)
    combinations = ParameterGrid({name: list(values) for name, values in grid.items()})
    settings = {", ".join(f"{name}={one[name]!r}" for name in grid): one for one in combinations}
    models = {title: clone(base).set_params(**setting) for title, setting in settings.items()}
    share = options.pop("test_share", None)
    split = make_split(data, options.get("seed", 0), test_share=share)
    validation = evaluate(data.take(split.train), models, test_share=_VALIDATION_SHARE, **options)
    if not validation:
        raise ValueError("No setting in the grid could be trained.")
    titles = dict.fromkeys(one.method for one in validation)
    best = max(titles, key=lambda title: np.mean([one.mean for one in validation if one.method == title]))

    kind = "standard" if share is None and data.test is not None else "fixed"
    if kind == "fixed":  # a new random split for each run would test on items that chose the setting
        is_test = np.isin(np.arange(len(data)), split.test)
        data = Dataset(data.views, data.labels, data.groups, is_test, data.name, data.view_names)
    options.update(progress=None, on_error=None)
    test = evaluate(data, {best: models[best]}, **options)
    return Tuned(settings[best], validation, Results(replace(one, split=kind) for one in test))


def check_grid(model: Hasher, grid: Mapping[str, Sequence[Any]]) -> None:
    """Refuse a grid that is empty or too large, or that names a parameter which the model lacks."""
    _check_lists("grid", grid)
    known = [name for name in model.get_params() if name not in ("n_bits", "random_state")]
    if not grid or not all(map(len, grid.values())):
        raise ValueError(f"Give values for at least one parameter to tune: {', '.join(known)}.")
    if unknown := [name for name in grid if name not in known]:
        raise ValueError(f"{unknown[0]!r} cannot be tuned; choose from {', '.join(known)}.")
    check_count("The number of settings in the grid", prod(map(len, grid.values())), most=_MOST_SETTINGS)


def _check_lists(name: str, grid: Any) -> None:
    check_type(name, grid, Mapping, "a dict from a parameter to its values, such as {'mu': [1, 10]}")
    for parameter, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__"):
            raise ValueError(f"{name}[{parameter!r}] must be a list of values, got {values!r}.")


class Views(list[Any]):
    """A list of views whose rows scikit-learn can split, as the X of `GridSearchCV.fit`."""

    def __init__(self, views: Sequence[Any]) -> None:
        check_view_list(views)
        super().__init__(rows.tocsr() if hasattr(rows, "tocsr") else np.asarray(rows) for rows in views)
        check_paired([rows.shape[0] for rows in self])
        self.shape = (self[0].shape[0],)

    def __getitem__(self, key: Any) -> Any:
        """Return a view by its number, or every view's rows by an array of theirs."""
        if isinstance(key, tuple | np.ndarray):
            rows = key[0] if isinstance(key, tuple) else key
            return Views([view[rows] for view in self])
        return super().__getitem__(key)


@dataclass(frozen=True)
class Scorer:
    """The `scoring` of scikit-learn's searches: `metric`, unseen protocol, as a mean over directions.

    scikit-learn shows a scorer only the validation items, so they are both the queries and the database.
    """

    metric: str | None = None

    def __call__(self, model: Hasher, views: Sequence[Any], labels: Any = None) -> float:
        data = Dataset(views, labels)
        rows = np.arange(len(data))
        split = Split(train=rows[:0], database=rows[:0], test=rows)
        return float(np.mean([one.value for one in score(model, data, split, "unseen", self.metric)]))
