"""Train and score methods over repeated splits."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypedDict, Unpack

import numpy as np
from sklearn.base import clone

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.protocols import check_protocol, rankings
from crossbits.evaluation.results import Result
from crossbits.evaluation.scoring import Metric, Score
from crossbits.evaluation.splits import Split, fit_on, make_split
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import make_model, method_name
from crossbits.utils.progress import Progress
from crossbits.utils.validation import check_count

_SUBSET_SIZE = 5_000  # As in the CMFH paper.


class Options(TypedDict, total=False):
    """The arguments of `evaluate` that a sweep passes on."""

    runs: int
    protocols: Sequence[str]
    metrics: Sequence[str]
    test_share: float | None
    train_size: int | None
    seed: int


def evaluate(
    data: Dataset,
    methods: Sequence[str] | Mapping[str, Hasher] = ("ucmfh",),
    bits: Sequence[int] = (),
    *,
    runs: int = 3,
    protocols: Sequence[str] = (),
    metrics: Sequence[str] = (),
    test_share: float | None = None,
    train_size: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    on_fit: Callable[[str, Hasher, Split], None] | None = None,
) -> list[Result]:
    """Return a result for each method, code length, metric, protocol and direction, in that order.

    `methods` are names, trained with their default arguments, or a mapping from a title to a model. With
    no `bits` a model keeps its own. Run r uses `seed + r` for the split, the model and the ties, so every
    method meets the same splits. Each fit is scored under all `protocols` and `metrics` (see `score`), and
    is handed to `on_fit`. The subset protocols train on 5,000 items unless `train_size` is given.
    """
    check_count("runs", runs)
    for n_bits in bits:
        check_count("bits", n_bits)
    asked: list[str | None] = [*_listed(protocols)] or [None]
    chosen = [Metric.named(name, data) for name in _listed(metrics)] or [Metric.named(None, data)]
    plan = [
        (metric, check_protocol(protocol, data, metric.by_pairs)) for metric in chosen for protocol in asked
    ]
    if train_size is None and any(protocol.startswith("subset") for _, protocol in plan):
        train_size = _SUBSET_SIZE
    splits = [
        make_split(data, seed + run, test_share=test_share, train_size=train_size) for run in range(runs)
    ]
    kind = "standard" if test_share is None and data.test is not None else "random"
    cases = [
        (title, clone(model).set_params(n_bits=n_bits))
        for title, model in _models(methods, data).items()
        for n_bits in _listed(bits) or [model.n_bits]
    ]
    results = []
    for case, (title, model) in enumerate(cases):
        scores, costs = [], []
        for run, split in enumerate(splits):
            if progress is not None:
                progress(f"{title}, {model.n_bits} bits", case * runs + run, len(cases) * runs)
            started = time.perf_counter()
            fitted = _fit(title, model, data, split)
            costs.append((len(split.train), time.perf_counter() - started, len(fitted.objective_)))
            scores.append(_scores(fitted, data, split, plan))
            if on_fit is not None:
                on_fit(title, fitted, split)
        results += [_result(title, model.n_bits, kind, same, costs) for same in zip(*scores, strict=True)]
    if progress is not None:
        progress("Evaluated", len(cases) * runs, len(cases) * runs)
    return results


def sweep(
    data: Dataset,
    model: Hasher | str,
    parameter: str,
    values: Sequence[Any],
    *,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Return `evaluate`'s results for each value of one of the model's parameters, or of "train_size"."""
    varied = make_model(model) if isinstance(model, str) else clone(model)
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
        found = evaluate(data, {method_name(varied): varied}, **options)
        results += [replace(result, parameter=parameter, value=value) for result in found]
    if progress is not None:
        progress("Swept", len(values), len(values))
    return results


def _listed(values: Sequence[Any]) -> list[Any]:
    return [values] if isinstance(values, str) else list(dict.fromkeys(values))


def _models(methods: Sequence[str] | Mapping[str, Hasher], data: Dataset) -> Mapping[str, Hasher]:
    if not isinstance(methods, Mapping):
        methods = {name.lower(): make_model(name) for name in _listed(methods)}
    for model in methods.values():
        check_can_train(model, labelled=data.labels is not None)
    return methods


def _fit(title: str, model: Hasher, data: Dataset, split: Split) -> Hasher:
    if "random_state" in model.get_params():
        model.set_params(random_state=split.seed)
    try:
        return fit_on(model, data, split)
    except ValueError as error:
        raise ValueError(f"{title} at {model.n_bits} bits: {error}") from error


def _scores(model: Hasher, data: Dataset, split: Split, plan: list[tuple[Metric, str]]) -> list[Score]:
    ranked = cache(partial(rankings, model, data, split))
    found = [
        one for metric, protocol in plan for one in metric.scores(ranked(protocol, by_pairs=metric.by_pairs))
    ]
    # A method with no unified codes answers "unified" and "per-modality" alike.
    return list(dict.fromkeys(found))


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
    )
