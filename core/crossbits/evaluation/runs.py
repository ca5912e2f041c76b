"""Train and score methods over repeated splits."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from traceback import walk_tb
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from sklearn.base import clone

from crossbits.evaluation.arguments import as_model, check_data, listed
from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.metrics import Curves
from crossbits.evaluation.protocols import check_protocol, rankings
from crossbits.evaluation.reports.comparison import with_differences
from crossbits.evaluation.reports.table import Results
from crossbits.evaluation.results import Result
from crossbits.evaluation.scoring import Metric, Score
from crossbits.evaluation.splits import Split, make_split
from crossbits.evaluation.timing import Pace, timed_fit
from crossbits.hashing.base import Hasher, check_bits, check_can_train
from crossbits.hashing.registry import method_name
from crossbits.utils.arguments import check_type
from crossbits.utils.progress import Progress
from crossbits.utils.validation import check_count

_SUBSET_SIZE = 5_000  # As in the CMFH paper.
MOST_RUNS = 10_000

Methods: TypeAlias = Sequence[str | Hasher] | Mapping[str, str | Hasher]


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
    (see `score`), and is handed to `on_fit`. The subset protocols train on 5,000 items unless `train_size` is
    given. `curves` keeps each first run's curves with the results, for `crossbits.plots`.

    `progress` counts the fits. `on_step` is called inside them too, and its stage gives the time left.
    `on_results` is handed each method's results at each length as they are finished. With `on_error`, a
    method that fails is handed to that and the others go on. `clock` times the fits.
    """
    check_data(data)
    check_count("runs", runs, most=MOST_RUNS)
    check_count("seed", seed, 0)
    for n_bits in (bits := _distinct("bits", bits)):
        check_count("bits", n_bits)
    hooks = {"progress": progress, "on_step": on_step, "on_fit": on_fit, "on_results": on_results}
    for name, hook in {**hooks, "on_error": on_error}.items():
        if hook is not None:
            check_type(name, hook, Callable, "a function")
    plan = plan_scores(data, protocols, metrics)
    if train_size is None and any(protocol.startswith("subset") for _, protocol in plan):
        train_size = _SUBSET_SIZE
    kind = "standard" if test_share is None and data.test is not None else "random"
    cases = [
        (title, shown, clone(model).set_params(n_bits=n_bits))
        for title, shown, model in _models(methods, data)
        for n_bits in bits or [model.n_bits]
    ]
    for *_, model in cases:
        check_bits(model)
    results, n_fits = Results(), len(cases) * runs
    for case, (title, shown, model) in enumerate(cases):
        scores, costs, found = [], [], Results()
        pace = Pace(on_step, f"{shown}, {model.n_bits} bits", case, len(cases), runs) if on_step else None
        for run in range(runs):
            split = make_split(data, seed + run, test_share=test_share, train_size=train_size)
            if progress is not None:
                progress(f"{title}, {model.n_bits} bits", case * runs + run, n_fits)
            if step := partial(pace.step, run) if pace else None:
                step(0, 1)
            try:
                fitted, seconds = timed_fit(_seeded(model, split.seed), data, split, clock, step)
                scores.append(_scores(fitted, data, split, plan))
                if curves and not run:
                    found.curves = _curves(title, fitted, data, split, plan)
            except Exception as error:  # a method of the user's own can fail in any way
                failure = ValueError(f"{title} at {model.n_bits} bits: {_explained(error, model)}")
                if on_error is None:
                    raise failure from error
                on_error(failure)
                break
            costs.append((len(split.train), seconds, len(fitted.objective_)))
            if on_fit is not None:
                on_fit(title, fitted, split)
        else:
            for same in zip(*scores, strict=True):
                found.append(
                    replace(
                        _result(title, model.n_bits, kind, same, costs),
                        display_name=shown,
                        saw_labels=saw_labels(model, data),
                        reconstructed=_inner(model).reconstructed,
                    )
                )
            results += found
            results.curves |= found.curves
            if on_results is not None:
                on_results(found)
    if progress is not None:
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
    results = []
    for done, given in enumerate(values):
        value = given.tolist() if isinstance(given, np.generic | np.ndarray) else given
        if progress is not None:
            progress(f"{parameter} = {value}", done, len(values))
        if parameter == "train_size":
            options["train_size"] = value
        else:
            varied.set_params(**{parameter: value})
        found = evaluate(data, [varied], **options)
        results += [replace(result, parameter=parameter, value=value) for result in found]
    if progress is not None:
        progress("Swept", len(values), len(values))
    return Results(with_differences(results))


def plan_scores(data: Dataset, protocols: Sequence[str], metrics: Sequence[str]) -> list[tuple[Metric, str]]:
    """Return each metric under each protocol; where none is named, the usual one for this data."""
    asked: list[str | None] = _distinct("protocols", protocols) or [None]
    chosen = [Metric.named(name, data) for name in _distinct("metrics", metrics)] or [
        Metric.named(None, data)
    ]
    return [
        (metric, check_protocol(protocol, data, metric.by_pairs)) for metric in chosen for protocol in asked
    ]


def saw_labels(model: Hasher, data: Dataset) -> bool:
    """Return whether the model learns from this data's labels.

    A user's own class is handed them, and so counts as having seen them unless it sets `use_labels = False`.
    """
    inner = _inner(model)
    is_ours = type(inner).__module__.startswith("crossbits.")
    return data.labels is not None and bool(inner.needs_labels or getattr(inner, "use_labels", not is_ours))


def _inner(model: Hasher) -> Hasher:
    """Return the method itself, where a model only wraps one to train it as a build does."""
    inner = getattr(model, "method", None)
    return inner if isinstance(inner, Hasher) and type(model).__module__.startswith("crossbits.") else model


def _distinct(name: str, values: Any) -> list[Any]:
    found = listed(name, values)
    return [value for place, value in enumerate(found) if value not in found[:place]]


def _name(model: Hasher) -> str:
    with suppress(ValueError):
        return method_name(model)
    return model.title


def _models(methods: Methods, data: Dataset) -> list[tuple[str, str, Hasher]]:
    """Return each row's `method`, its `display_name` and its model."""
    if isinstance(methods, Mapping):
        rows = [(key, str(key), as_model(one, f"methods[{key!r}]")) for key, one in methods.items()]
    else:
        given = [one.lower() if isinstance(one, str) else one for one in listed("methods", methods)]
        models = [as_model(one, "Each of methods") for one in _distinct("methods", given)]
        rows = [(_name(model), model.title, model) for model in models]
        if len({row[0] for row in rows}) < len(rows):
            raise ValueError(
                "methods holds one method twice; name each row, as in {'A': first, 'B': second}."
            )
    for *_, model in rows:
        check_bits(model)
        check_can_train(model, labelled=data.labels is not None)
    return rows


def _seeded(model: Hasher, seed: int) -> Hasher:
    return model.set_params(random_state=seed) if "random_state" in model.get_params() else model


def _explained(error: Exception, model: Hasher) -> str:
    """Return an error's message and, in place of a traceback, its last line in the user's own module."""
    module = type(model).__module__
    message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
    lines = [
        line for frame, line in walk_tb(error.__traceback__) if frame.f_globals.get("__name__") == module
    ]
    return (
        f"{message} ({module}, line {lines[-1]})"
        if lines and not module.startswith("crossbits.")
        else message
    )


def _scores(model: Hasher, data: Dataset, split: Split, plan: list[tuple[Metric, str]]) -> list[Score]:
    ranked = cache(partial(rankings, model, data, split))
    found = [
        one for metric, protocol in plan for one in metric.scores(ranked(protocol, by_pairs=metric.by_pairs))
    ]
    # A method with no unified codes answers "unified" and "per-modality" alike.
    return list(dict.fromkeys(found))


def _curves(
    title: str, model: Hasher, data: Dataset, split: Split, plan: list[tuple[Metric, str]]
) -> dict[Any, Curves]:
    return {
        (title, model.n_bits, one.protocol, one.direction, by_pairs): one.curves()
        for protocol, by_pairs in dict.fromkeys((protocol, metric.by_pairs) for metric, protocol in plan)
        for one in rankings(model, data, split, protocol, by_pairs=by_pairs)
    }


def _result(title: str, n_bits: int, kind: str, scores: Sequence[Score], costs: list[Any]) -> Result:
    values, first = [one.value for one in scores], scores[0]
    train_size, seconds, steps = np.mean(costs, axis=0).tolist()
    return Result(
        method=title,
        bits=int(n_bits),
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
    )
