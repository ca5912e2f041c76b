"""Choose parameters on validation data, by a grid of our own or by scikit-learn's searches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Unpack

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.protocols import score
from crossbits.evaluation.results import Result
from crossbits.evaluation.runs import Options, evaluate
from crossbits.evaluation.splits import Split, as_model, check_grids, make_split
from crossbits.evaluation.tables import Results
from crossbits.hashing.base import Hasher
from crossbits.utils.messages import Progress
from crossbits.utils.validation import check_count, check_paired, check_view_list

MOST_SETTINGS = 10_000
VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class Tuned:
    """The chosen parameters, each setting's validation results, and the choice's on the test queries."""

    parameters: dict[str, Any]
    validation: list[Result]
    test: list[Result]


def tune(
    data: Dataset,
    model: Hasher | str,
    grid: Mapping[str, Sequence[Any]],
    *,
    progress: Progress | None = None,
    on_error: Callable[[ValueError], None] | None = None,
    **options: Unpack[Options],
) -> Tuned:
    """Try each combination in `grid`, and score the best alone on the test queries.

    The test queries are set aside first. Each run then holds a random quarter of the training items out for
    validation, and the best setting has the highest mean over the runs and directions. A setting that cannot
    be trained is handed to `on_error`, if that is given, and left out.
    """
    base = as_model(model)
    check_grid(base, grid)
    settings = {
        ", ".join(f"{name}={setting[name]!r}" for name in grid): setting
        for setting in ParameterGrid({name: list(values) for name, values in grid.items()})
    }
    share = options.pop("test_share", None)
    split = make_split(data, options.get("seed", 0), test_share=share)
    candidates = {title: clone(base).set_params(**setting) for title, setting in settings.items()}
    validating: Options = {**options, "test_share": VALIDATION_SHARE}
    validation = evaluate(
        data.take(split.train), candidates, progress=progress, on_error=on_error, **validating
    )
    if not validation:
        raise ValueError("No setting in the grid could be trained.")
    titles = dict.fromkeys(one.method for one in validation)
    best = max(titles, key=lambda title: np.mean([one.mean for one in validation if one.method == title]))

    # Every run keeps these test queries: a new random split would test on items that chose the setting.
    is_test = np.isin(np.arange(len(data)), split.test)
    kind = "standard" if share is None and data.test is not None else "fixed"
    held = data
    if kind == "fixed":
        held = Dataset(data.views, data.labels, data.groups, is_test, data.name, data.view_names)
    test = evaluate(held, {best: candidates[best]}, **options)
    return Tuned(settings[best], validation, Results(replace(one, split=kind) for one in test))


def check_grid(model: Hasher, grid: Mapping[str, Sequence[Any]]) -> None:
    """Refuse a grid that is empty or too large, or that names a parameter which the model lacks."""
    check_grids("grid", grid)
    known = [name for name in model.get_params() if name not in ("n_bits", "random_state")]
    if not grid or not all(map(len, grid.values())):
        raise ValueError(f"Give values for at least one parameter to tune: {', '.join(known)}.")
    if unknown := [name for name in grid if name not in known]:
        raise ValueError(f"{unknown[0]!r} cannot be tuned; choose from {', '.join(known)}.")
    check_count("The number of settings in the grid", prod(map(len, grid.values())), most=MOST_SETTINGS)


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
