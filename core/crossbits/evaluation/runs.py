"""Train and score methods over repeated splits."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from traceback import walk_tb
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from sklearn.base import clone

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.metrics import Curves, Ranking
from crossbits.evaluation.protocols import Metric, Score, check_protocol, rankings, shared_protocol
from crossbits.evaluation.results import Result, with_differences
from crossbits.evaluation.splits import (
    Split,
    as_model,
    check_data,
    count_unlabelled,
    distinct,
    fit_on,
    listed,
    make_split,
    seeded,
)
from crossbits.evaluation.tables import Results
from crossbits.hashing.base import Callback, Hasher, check_bits, check_can_train
from crossbits.hashing.registry import method_name
from crossbits.utils.messages import Progress, silent
from crossbits.utils.validation import check_count, check_kind

_WARM_UP_ITEMS = 100
_STEPS_A_ROW = 1000
_warmed_up: set[tuple[object, ...]] = set()
Methods: TypeAlias = Sequence[str | Hasher] | Mapping[str, str | Hasher]
_SUBSET_SIZE = 5_000  # As in the CMFH paper.
_MOST_RUNS = 10_000

_Plan: TypeAlias = list[tuple[Metric, str]]  # each metric, with a protocol
_Ranked: TypeAlias = Callable[..., list[Ranking]]  # `rankings` of one fit


class Pace:
    """Reports one row's runs step by step. The time left is the row's: the next method may be any speed."""

    def __init__(self, report: Progress, name: str, row: int, n_rows: int, runs: int) -> None:
        self.report, self.name, self.row, self.n_rows, self.runs = report, name, row, n_rows, runs
        self.first: tuple[float, float] | None = None  # the time and share of the first step

    def step(self, run: int, done: int, most: int, objective: float = 0.0) -> None:
        share, now = (run + min(done / max(most, 1), 1)) / self.runs, time.monotonic()
        stage = f"{self.name}, run {run + 1} of {self.runs}" if self.runs > 1 else self.name
        if self.first is None:
            self.first = (now, share) if share else None  # what comes before the first step is not repeated
        elif now - self.first[0] >= 1 and self.first[1] < share < 1:
            left = (now - self.first[0]) * (1 - share) / (share - self.first[1])
            stage += f", about {left / 60:.0f} min" if left >= 100 else f", about {max(left, 1):.0f} s"
            stage += " left in this row"
        self.report(stage, int((self.row + share) * _STEPS_A_ROW), self.n_rows * _STEPS_A_ROW)


def timed_fit(
    model: Hasher, data: Dataset, split: Split, clock: Callable[[], float], callback: Callback | None = None
) -> tuple[Hasher, float]:
    """Return `fit_on`'s model, and its seconds by `clock`."""
    warm_up(model, data, split)
    started = clock()
    fitted = fit_on(model, data, split, callback=callback)
    return fitted, clock() - started


def warm_up(model: Hasher, data: Dataset, split: Split) -> None:
    """Fit on a few training items, unless this process has run that method already."""
    # Named choices, such as the solver, decide which code runs.
    choices = [value for value in model.get_params().values() if isinstance(value, str)]
    if (kind := (type(model), model.title, *choices)) not in _warmed_up:
        few = np.sort(np.random.default_rng(0).permutation(split.train)[:_WARM_UP_ITEMS])
        with suppress(Exception):  # they may be too few, and any other fault shows in the real fit
            fit_on(model, data, replace(split, train=few))
        _warmed_up.add(kind)


@dataclass(frozen=True)
class Row:
    """An unfitted model, with its records' `method` and `display_name`."""

    title: str
    shown: str
    model: Hasher

    @property
    def reconstructed(self) -> bool:
        return _inner(self.model).reconstructed

    @property
    def parameters(self) -> dict[str, Any]:
        """The model's arguments as plain JSON values, but for the seed, which each run sets."""
        given = {**_inner(self.model).get_params(deep=False), "n_bits": self.model.n_bits}
        given.pop("random_state", None)
        return json.loads(
            json.dumps(given, default=lambda one: one.tolist() if hasattr(one, "tolist") else repr(one))
        )

    def failure(self, error: Exception) -> ValueError:
        """Return the row's error with, in place of a traceback, its last line in the user's own module."""
        message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        module, frames = type(self.model).__module__, walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_globals.get("__name__") == module]
        if lines and not _is_ours(self.model):
            message += f" ({module}, line {lines[-1]})"
        return ValueError(f"{self.title} at {self.model.n_bits} bits: {message}")


def rows_of(methods: Methods, bits: Sequence[int], data: Dataset) -> list[Row]:
    """Return a row for each method and length, refusing any that cannot train on this data."""
    if isinstance(methods, Mapping):
        named = [(key, str(key), as_model(one, f"methods[{key!r}]")) for key, one in methods.items()]
    else:
        given = [one.lower() if isinstance(one, str) else one for one in listed("methods", methods)]
        models = [as_model(one, "Each of methods") for one in distinct("methods", given)]
        named = [(_name(model), model.title, model) for model in models]
        if len(set(map(_name, models))) < len(models):
            raise ValueError(
                "methods holds one method twice; name each row, as in {'A': first, 'B': second}."
            )
    rows = [
        Row(title, shown, clone(model).set_params(n_bits=n_bits))
        for title, shown, model in named
        for n_bits in bits or [model.n_bits]
    ]
    for row in rows:
        check_bits(row.model)
        check_can_train(row.model, labelled=data.labels is not None)
    return rows


def saw_labels(model: Hasher, data: Dataset) -> bool:
    """Return whether the model learns from this data's labels.

    A user's own class is handed them, and so counts as having seen them unless it sets `use_labels = False`.
    """
    inner = _inner(model)
    uses_labels = inner.needs_labels or getattr(inner, "use_labels", not _is_ours(inner))
    return data.labels is not None and bool(uses_labels)


def _inner(model: Hasher) -> Hasher:
    """Return the method itself, where a model only wraps one to train it as a build does."""
    inner = getattr(model, "method", None)
    return inner if isinstance(inner, Hasher) and _is_ours(model) else model


def _is_ours(model: Hasher) -> bool:
    return type(model).__module__.startswith("crossbits.")


def _name(model: Hasher) -> str:
    with suppress(ValueError):
        return method_name(model)
    return model.title


class Options(TypedDict, total=False):
    """The arguments of `evaluate` that a sweep passes on."""

    runs: int
    protocols: Sequence[str]
    metrics: Sequence[str]
    test_share: float | None
    train_size: int | None
    seed: int
    on_step: Progress | None


def evaluate(
    data: Dataset,
    methods: Methods = ("ucmfh",),
    bits: Sequence[int] = (),
    *,
    runs: int = 3,
    protocols: Sequence[str] = (),
    metrics: Sequence[str] = (),
    test_share: float | None = None,
    train_size: int | None = None,
    seed: int = 0,
    curves: bool = False,
    progress: Progress | None = None,
    on_step: Progress | None = None,
    on_fit: Callable[[str, Hasher, Split], None] | None = None,
    on_results: Callable[[Results], None] | None = None,
    on_error: Callable[[ValueError], None] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Results:
    """Return a result for each method, code length, metric, protocol and direction, in that order.

    `methods` lists models and names, or maps each row's title to either. A name is trained with its default
    arguments, and with no `bits` a model keeps its own. Run r uses `seed + r` for the split, the model and
    the ties, so every method meets the same splits. Each fit is scored under all `protocols` and `metrics`
    (see `score`), and is handed to `on_fit`. With no `protocols`, all rows share one that every method has.
    The subset protocols train on 5,000 items unless `train_size` or `data.train` is given.
    `curves` keeps each first run's curves with the results, for `crossbits.plots`.

    `progress` counts the fits. `on_step` is called inside them too, and its stage gives the time left.
    `on_results` is handed each method's results at each length as they are finished. With `on_error`, a
    method that fails is handed to that and the others go on. `clock` times the fits.
    """
    check_data(data)
    check_runs(runs)
    check_count("seed", seed, 0)
    for n_bits in (bits := distinct("bits", bits)):
        check_count("bits", n_bits)
    check_kind("a function", progress=progress, on_step=on_step, on_fit=on_fit)
    check_kind("a function", on_results=on_results, on_error=on_error)
    rows = rows_of(methods, bits, data)
    plan = plan_scores(data, protocols, metrics, shared_protocol(row.model for row in rows))
    if train_size is None and data.train is None and any(name.startswith("subset") for _, name in plan):
        train_size = _SUBSET_SIZE
    kind = "standard" if test_share is None and data.test is not None else "random"

    results, n_fits, progress = Results(), len(rows) * runs, progress or silent
    for place, row in enumerate(rows):
        scores, costs, first_curves = [], [], {}
        pace = (
            Pace(on_step, f"{row.shown}, {row.model.n_bits} bits", place, len(rows), runs)
            if on_step
            else None
        )
        for run in range(runs):
            split = make_split(data, seed + run, test_share=test_share, train_size=train_size)
            progress(f"{row.title}, {row.model.n_bits} bits", place * runs + run, n_fits)
            if step := partial(pace.step, run) if pace else None:
                step(0, 1)
            try:
                fitted, seconds = timed_fit(seeded(row.model, split.seed), data, split, clock, step)
                ranked = cache(partial(rankings, fitted, data, split))
                scores.append(_scores(ranked, plan))
                if curves and not run:
                    first_curves = _curves(row, ranked, plan)
            except Exception as error:  # a method of the user's own can fail in any way
                if on_error is None:
                    raise row.failure(error) from error
                on_error(row.failure(error))
                break
            costs.append((len(split.train), seconds, len(fitted.objective_), count_unlabelled(data, split)))
            if on_fit:
                on_fit(row.title, fitted, split)
        else:
            found = [_result(row, data, kind, same, costs) for same in zip(*scores, strict=True)]
            results += found
            results.curves |= first_curves
            if on_results:
                on_results(Results(found, first_curves))
    progress("Evaluated", n_fits, n_fits)
    return Results(with_differences(results), results.curves)


def sweep(
    data: Dataset,
    model: Hasher | str,
    parameter: str,
    values: Sequence[Any],
    *,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Results:
    """Return `evaluate`'s results for each value of one of the model's parameters, or of "train_size"."""
    check_data(data)
    varied, values = as_model(model), listed("values", values)
    if parameter not in (known := [*varied.get_params().keys() - {"random_state"}, "train_size"]):
        raise ValueError(f"The parameter must be one of {', '.join(sorted(known))}, got {parameter!r}.")
    results, progress = [], progress or silent
    for done, given in enumerate(values):
        value = given.tolist() if isinstance(given, np.generic | np.ndarray) else given
        progress(f"{parameter} = {value}", done, len(values))
        if parameter == "train_size":
            options["train_size"] = value
        else:
            varied.set_params(**{parameter: value})
        found = evaluate(data, [varied], **options)
        results += [replace(result, parameter=parameter, value=value) for result in found]
    progress("Swept", len(values), len(values))
    return Results(with_differences(results))


def check_runs(runs: int) -> None:
    check_count("runs", runs, most=_MOST_RUNS)


def plan_scores(
    data: Dataset, protocols: Sequence[str], metrics: Sequence[str], usual: str = "unified"
) -> _Plan:
    """Return each metric under each protocol. Where none is named, a score by classes takes the `usual`."""
    named = distinct("protocols", protocols)
    return [
        (metric, check_protocol(name, data, metric.by_pairs))
        for metric in (Metric.named(name, data) for name in distinct("metrics", metrics) or [None])
        for name in named or ["unseen" if metric.by_pairs else usual]
    ]


def _scores(ranked: _Ranked, plan: _Plan) -> list[Score]:
    found = (metric.scores(ranked(protocol, by_pairs=metric.by_pairs)) for metric, protocol in plan)
    # A method with no unified codes answers "unified" and "per-modality" alike.
    return list(dict.fromkeys(chain.from_iterable(found)))


def _curves(row: Row, ranked: _Ranked, plan: _Plan) -> dict[Any, Curves]:
    return {
        (row.title, row.model.n_bits, one.protocol, one.direction, by_pairs): one.curves()
        for protocol, by_pairs in dict.fromkeys((protocol, metric.by_pairs) for metric, protocol in plan)
        for one in ranked(protocol, by_pairs=by_pairs)
    }


def _result(row: Row, data: Dataset, kind: str, scores: Sequence[Score], costs: list[Any]) -> Result:
    values, first = [one.value for one in scores], scores[0]
    train_size, seconds, steps, n_unlabelled = np.mean(costs, axis=0).tolist()
    return Result(
        method=row.title,
        bits=int(row.model.n_bits),
        protocol=first.protocol,
        metric=first.metric,
        cutoff=first.cutoff,
        direction=first.direction,
        mean=float(np.mean(values)),
        std=float(np.std(values, ddof=1)) if len(values) > 1 else None,
        chance=float(np.mean([one.chance for one in scores])),
        runs=len(values),
        split=kind,
        train_size=round(train_size),
        train_seconds=seconds,
        train_steps=steps,
        scores=values,
        parameters=row.parameters,
        display_name=row.shown,
        saw_labels=saw_labels(row.model, data),
        reconstructed=row.reconstructed,
        unlabelled_queries=0 if first.metric.startswith("recall") else n_unlabelled,
    )
