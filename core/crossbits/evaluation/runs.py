"""`evaluate`: train and score methods over repeated splits."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.metrics import Curves, Ranking
from crossbits.evaluation.protocols import Score, is_by_pairs, measure, plan_scores, rankings, shared_protocol
from crossbits.evaluation.results import Result, with_differences
from crossbits.evaluation.splits import Split, check_data, count_unlabelled, fit_on, make_split, seeded
from crossbits.evaluation.tables import Results, joined
from crossbits.hashing.base import Hasher, check_bits, check_can_train
from crossbits.hashing.registry import make_model, method_name
from crossbits.hashing.shared_space import TrainedWithMadeUpPairs
from crossbits.utils.grouping import union
from crossbits.utils.messages import Progress, hint_of, hinted, part_of, silent
from crossbits.utils.validation import check_count, check_kind, check_type

_SUBSET_SIZE = 5_000  # as in the CMFH paper
_WARM_UP_ITEMS = 100
_STEPS_A_ROW = 1000
_warmed_up: set[tuple[object, ...]] = set()


def evaluate(
    data: Dataset,
    methods: Sequence[str | Hasher] | Mapping[str, str | Hasher] = ("ucmfh",),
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

    `methods` lists models and names, or maps each row's title to either. With no `bits`, a model keeps its
    own length. Run r uses `seed + r` for the split, the model and the ties, so all methods get the same
    splits. With no `protocols`, all rows share one that every method has. The subset protocols train on 5,000
    items unless `train_size` or `data.train` is given. `curves` keeps each first run's curves, for `plots`.

    `progress` counts the fits, and `on_step` their steps. `on_fit` gets each fitted model, and `on_results`
    each finished row. With `on_error`, the other methods go on after a failure. `clock` times the fits.
    """
    check_data(data)
    check_runs(runs)
    check_count("seed", seed, 0)
    check_kind("a function", progress=progress, on_step=on_step, on_fit=on_fit)
    check_kind("a function", on_results=on_results, on_error=on_error)
    rows = _named_models(methods, bits, data)
    protocols, metrics = _distinct("protocols", protocols), _distinct("metrics", metrics)
    plan = plan_scores(data, protocols, metrics, shared_protocol(row.model for row in rows))
    if train_size is None and data.train is None and any(name.startswith("subset") for _, name in plan):
        train_size = _SUBSET_SIZE
    split_kind = "standard" if test_share is None and data.test is not None else "random"

    finished, n_fits, progress = [], len(rows) * runs, progress or silent
    for place, row in enumerate(rows):
        scores, measured, first_curves = [], [], {}
        name, n_bits = row.display_name, row.model.n_bits
        steps = _StepProgress(part_of(on_step or silent, place, len(rows)), f"{name}, {n_bits} bits", runs)
        for run in range(runs):
            split = make_split(data, seed + run, test_share=test_share, train_size=train_size)
            progress(f"{row.title}, {n_bits} bits", place * runs + run, n_fits)
            steps.report(run, 0, 1)
            try:
                warm_up(seeded(row.model, split.seed), data, split)
                started = clock()
                fitted = fit_on(row.model, data, split, callback=partial(steps.report, run))
                seconds = clock() - started
                ranked = cache(partial(rankings, fitted, data, split))
                by_plan = [(metric, ranked(name, by_pairs=is_by_pairs(metric))) for metric, name in plan]
                # A method with no unified codes gives "unified" and "per-modality" the same scores.
                scores.append(union(*(measure(own, metric) for metric, own in by_plan)))
                if curves and run == 0:
                    first_curves = _curves(row, by_plan)
            except Exception as error:  # a user's own method can fail in any way
                if on_error is None:
                    raise _failure(row, error) from error
                on_error(_failure(row, error))
                break
            n_steps = len(fitted.objective_)
            measured.append((len(split.train), seconds, n_steps, count_unlabelled(data, split)))
            if on_fit:
                on_fit(row.title, fitted, split)
        else:
            results = [_result(row, data, split_kind, same, measured) for same in zip(*scores, strict=True)]
            finished.append(Results(results, first_curves))
            if on_results:
                on_results(finished[-1])
    progress("Evaluated", n_fits, n_fits)
    return gathered(finished)


def gathered(rows: Iterable[Results]) -> Results:
    """Return the rows' results as one list, each with its difference from the best other row."""
    results = joined(list(rows))
    return Results(with_differences(results), results.curves)


def check_runs(runs: int) -> None:
    check_count("runs", runs, most=10_000)


def warm_up(model: Hasher, data: Dataset, split: Split) -> None:
    """Fit a method on a few items, once a process, so that its imports and compiling are not timed."""
    # Named choices, such as the solver, decide which code runs.
    choices = [value for value in model.get_params().values() if isinstance(value, str)]
    if (kind := (type(model), model.title, *choices)) not in _warmed_up:
        few = np.sort(np.random.default_rng(0).permutation(split.train)[:_WARM_UP_ITEMS])
        with suppress(Exception):  # they may be too few, and any other fault shows in the real fit
            fit_on(model, data, replace(split, train=few))
        _warmed_up.add(kind)


def saw_labels(model: Hasher, data: Dataset) -> bool:
    """Return whether training uses the data's labels. A user's class does unless `use_labels` is False."""
    method = _unwrapped(model)
    uses_labels = method.needs_labels or getattr(method, "use_labels", not _is_ours(method))
    return data.labels is not None and bool(uses_labels)


def as_model(model: Any, name: str = "model") -> Hasher:
    """Return an unfitted copy of a model, or the named method with its defaults."""
    check_type(name, model, str | Hasher, "a method's name or a Hasher, such as 'cca' or UCMFH()")
    return make_model(model) if isinstance(model, str) else clone(model)


def listed(name: str, values: Any) -> list[Any]:
    """Return an argument as a list. One value alone is a list of one."""
    if values is None or isinstance(values, Mapping):
        check_type(name, values, list, "a list")
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _distinct(name: str, values: Any) -> list[Any]:
    given = listed(name, values)
    return [value for place, value in enumerate(given) if value not in given[:place]]


class _NamedModel(NamedTuple):
    title: str  # its records' `method`
    display_name: str
    model: Hasher


def _named_models(methods: Any, bits: Sequence[int], data: Dataset) -> list[_NamedModel]:
    """Return an unfitted model for each method and length, refusing any that cannot train on this data."""
    lengths = [check_count("bits", n_bits) for n_bits in _distinct("bits", bits)]
    if isinstance(methods, Mapping):
        named = [(key, str(key), as_model(one, f"methods[{key!r}]")) for key, one in methods.items()]
    else:
        given = [one.lower() if isinstance(one, str) else one for one in listed("methods", methods)]
        models = [as_model(one, "Each of methods") for one in _distinct("methods", given)]
        named = [(_name(model), model.title, model) for model in models]
        if len(set(map(_name, models))) < len(models):
            raise ValueError("methods holds one method twice; name each, as in {'A': first, 'B': second}.")
    rows = []
    for title, display_name, model in named:
        for n_bits in lengths or [model.n_bits]:
            rows.append(_NamedModel(title, display_name, clone(model).set_params(n_bits=n_bits)))
            check_bits(rows[-1].model)
        check_can_train(model, labelled=data.labels is not None)
    return rows


def _name(model: Hasher) -> str:
    with suppress(ValueError):
        return method_name(model)
    return model.title


def _is_ours(model: Hasher) -> bool:
    return type(model).__module__.startswith("crossbits.")


def _unwrapped(model: Hasher) -> Hasher:
    """Return the method itself, where a model only wraps one to train it as a build does."""
    return model.method if isinstance(model, TrainedWithMadeUpPairs) else model


@dataclass
class _StepProgress:
    """Reports one row's training steps. The time left is the row's alone: methods differ in speed."""

    progress: Progress
    name: str
    runs: int
    first: tuple[float, float] | None = None  # the time, and the share done, at the first step

    def report(self, run: int, done: int, most: int, objective: float = 0.0) -> None:
        share, now = (run + min(done / max(most, 1), 1)) / self.runs, time.monotonic()
        stage = f"{self.name}, run {run + 1} of {self.runs}" if self.runs > 1 else self.name
        if self.first is None:
            self.first = (now, share) if share else None  # the set-up before it says nothing of the pace
        elif now - self.first[0] >= 1 and self.first[1] < share < 1:
            seconds = (now - self.first[0]) * (1 - share) / (share - self.first[1])
            left = f"{seconds / 60:.0f} min" if seconds >= 100 else f"{max(seconds, 1):.0f} s"
            stage += f", about {left} left in this row"
        self.progress(stage, int(share * _STEPS_A_ROW), _STEPS_A_ROW)


def _failure(row: _NamedModel, error: Exception) -> ValueError:
    """Return a row's error with, in place of a traceback, its last line in the user's own module."""
    message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    module = type(row.model).__module__
    lines = [n for frame, n in walk_tb(error.__traceback__) if frame.f_globals.get("__name__") == module]
    if lines and not _is_ours(row.model):
        message += f" ({module}, line {lines[-1]})"
    return ValueError(hinted(f"{row.title} at {row.model.n_bits} bits: {message}", hint_of(error)))


def _curves(row: _NamedModel, by_plan: list[tuple[str, list[Ranking]]]) -> dict[Any, Curves]:
    """Return the rankings' curves, by `Result.curve_key`."""
    distinct = {(one.protocol, one.direction, is_by_pairs(name)): one for name, own in by_plan for one in own}
    return {(row.title, row.model.n_bits, *key): one.curves() for key, one in distinct.items()}


def _result(row: _NamedModel, data: Dataset, split: str, scores: Sequence[Score], measured: Any) -> Result:
    """Return the record of one score over the runs."""
    values, first, method = [one.value for one in scores], scores[0], _unwrapped(row.model)
    train_size, seconds, steps, n_unlabelled = np.mean(measured, axis=0).tolist()
    parameters = {**method.get_params(deep=False), "n_bits": row.model.n_bits}
    parameters.pop("random_state", None)  # which each run sets
    plain = json.dumps(parameters, default=lambda one: one.tolist() if hasattr(one, "tolist") else repr(one))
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
        split=split,
        train_size=round(train_size),
        train_seconds=seconds,
        train_steps=steps,
        scores=values,
        parameters=json.loads(plain),
        display_name=row.display_name,
        saw_labels=saw_labels(row.model, data),
        reconstructed=method.reconstructed,
        unlabelled_queries=0 if is_by_pairs(first.metric) else n_unlabelled,
    )
