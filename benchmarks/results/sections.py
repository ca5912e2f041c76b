"""The sections of results.md. The papers' tables and figures are those of `crossbits reproduce`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.common import table
from crossbits import evaluation
from crossbits.evaluation import Dataset, Result, papers
from crossbits.evaluation.results import with_differences
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import METHODS, make_model

FEW_RUNS = 3
MAIN_METHODS = ("UCMFH", "SCMFH", "KCMFH", "PLMH")
# benchmarks/tuning/methods.py keeps the later methods' queries out of KCMFH's validation queries.
LATER_TEST_SHARE = 0.25
# Li et al. (ACM MM 2018) and Luo et al. (IJCAI 2018), at 16 to 128 bits.
LATER_PUBLISHED = {
    "SCRATCH": ["0.370 / 0.747", "0.387 / 0.754", "0.405 / 0.765", "0.400 / 0.768"],
    "SDMCH": ["", "0.384 / 0.767", "0.392 / 0.770", "0.403 / 0.771"],
}


def side_by_side(calls: Iterable[Any]) -> list[Result]:
    return [result for results in Parallel(-1)(calls) for result in results]


def evaluate(
    data: Dataset, models: Mapping[str, Hasher], bits: Sequence[int], **options: Any
) -> list[Result]:
    cases = product(models.items(), bits)
    return side_by_side(
        delayed(evaluation.evaluate)(data, dict([one]), [n], runs=FEW_RUNS, **options) for one, n in cases
    )


def reproduce(name: str, wiki: Dataset, runs: int) -> list[Result]:
    experiment = papers.experiment_named(name)
    comparison = replace(experiment.comparison(), runs=runs)
    return side_by_side(delayed(experiment.score)(comparison, wiki, *case) for case in comparison.cases)


def defaults(*methods: str) -> dict[str, Hasher]:
    return {model.title: model for model in map(make_model, methods)}


def pick(results: Iterable[Result], **wanted: Any) -> list[Result]:
    return [one for one in results if all(getattr(one, name) == value for name, value in wanted.items())]


def grouped(results: Iterable[Result], *names: str) -> dict[tuple[Any, ...], list[Result]]:
    groups: dict[tuple[Any, ...], list[Result]] = {}
    for one in results:
        groups.setdefault(tuple(getattr(one, name) for name in names), []).append(one)
    return groups


def both(results: Sequence[Result], field: str = "mean") -> str:
    return " / ".join(f"{getattr(one, field):.3f}" for one in results)


def papers_table(name: str, heading: str, wiki: Dataset, runs: int) -> Iterator[str]:
    def cell(one: Result) -> str:
        ours = f"**{one.mean:.3f}**" if one.mean >= one.published else f"{one.mean:.3f}"
        return f"{ours} ({one.published:.3f})"

    experiment, results = papers.experiment_named(name), reproduce(name, wiki, runs)
    reached = sum(one.mean >= one.published for one in results)
    yield f"## {heading}"
    yield (
        f"`crossbits reproduce {name} --runs {runs}`: Wiki, mAP@50, with {experiment.test_share:.0%} of the "
        f"items as queries. Chance is {results[0].chance:.3f}, and no standard deviation passes "
        f"{max(one.std or 0 for one in results):.3f}. {reached} of {len(results)} published values are "
        f"reached. {experiment.note}"
    )
    rows = [
        [*names, *(" / ".join(map(cell, pair)) for pair in grouped(row, "bits").values())]
        for names, row in grouped(results, "marked", "protocol").items()
    ]
    yield table(["Method", "Protocol", *(f"{n} bits" for n in experiment.lengths)], rows)


def later_methods(wiki: Dataset) -> Iterator[str]:
    models, lengths = defaults("kcmfh", "scratch", "batch", "dlfh"), (16, 32, 64, 128)
    results = with_differences(evaluate(wiki, models, lengths, test_share=LATER_TEST_SHARE, metrics=["map"]))
    ours = pick(results, method="KCMFH")
    yield "## KCMFH beside later methods"
    yield (
        f"Wiki, mAP over the whole database, `unified` protocol, {FEW_RUNS} random splits with "
        f"{LATER_TEST_SHARE:.0%} of the items as queries. Chance is {results[0].chance:.3f}. None of these "
        "queries was a validation query for [KCMFH's defaults](tuning.md#kcmfh). The published rows are from "
        "Li et al. (ACM MM 2018) and Luo et al. (IJCAI 2018), whose random splits are not these."
    )
    rows = [[name, *map(both, grouped(pick(results, method=name), "bits").values())] for name in models]
    rows += [[f"{name}, published", *cells] for name, cells in LATER_PUBLISHED.items()]
    yield table(["Method", *(f"{n} bits" for n in lengths)], rows)
    yield (
        f"KCMFH has the highest mean in {sum(one.difference > 0 for one in ours)} of the {len(ours)} scores, "
        f"and in {sum(one.difference > one.margin for one in ours)} the paired 95% interval leaves out 0. "
        "The database keeps codes made from its own labels, so this measures how well a query ranks the ten "
        "classes. The next table has a database that was not trained on."
    )


def standard_split(wiki: Dataset) -> Iterator[str]:
    protocols = ["unified", "per-modality", "unseen"]
    results = evaluate(wiki, defaults(*METHODS), [32], protocols=protocols)
    yield "## Every method on Wiki's standard split"
    yield (
        f"mAP@50 at 32 bits, mean of {FEW_RUNS} seeds, with {results[0].train_size:,} training items and "
        f"{wiki.test.sum()} queries. A method without unified codes has no score in that column."
    )
    rows = [
        [name, row[0].cells[1], *(both(pick(row, protocol=protocol)) for protocol in protocols)]
        for (name,), row in grouped(results, "marked").items()
    ]
    rows.append(["Chance", "", *(both(pick(results, protocol=name)[:2], "chance") for name in protocols)])
    yield table(["Method", "Labels", *protocols], rows)


def six_views(digits: Dataset) -> Iterator[str]:
    yield "## Six views of handwritten digits"
    yield (
        f"UCI Multiple Features: {len(digits):,} digits in six views of very different scales. 32 bits, "
        f"mAP@50, {FEW_RUNS} random splits with 25% as queries. A column is the query's view, named by "
        "its number of features; the score is the mean over the other five as the database."
    )
    results = evaluate(digits, defaults(*MAIN_METHODS), [32], protocols=["unified", "unseen"])
    rows = [
        [*names, *(f"{one.mean:.3f}" for one in row), f"{row[0].chance:.3f}"]
        for names, row in grouped(results, "method", "protocol").items()
    ]
    yield table(["Method", "Protocol", *(view.shape[1] for view in digits.views), "Chance"], rows)


def shuffled_labels(wiki: Dataset) -> Iterator[str]:
    yield "## Shuffled labels"
    yield (f"Wiki with its labels shuffled before training and scoring; 16 bits, {FEW_RUNS} random splits.")
    shuffled = evaluation.Dataset(
        wiki.views, wiki.take(np.random.default_rng(1_000).permutation(len(wiki))).labels
    )
    results = evaluate(shuffled, defaults(*MAIN_METHODS), [16], metrics=["precision@50", "map@50", "map"])
    titles = ["precision@50", "mAP@50", "mAP"]
    rows = [
        [*names, *(both(pick(row, metric=title)) for title in titles)]
        for names, row in grouped(results, "method", "protocol").items()
    ]
    rows.append(["Chance", "", *(both(pick(results, metric=title)[:2], "chance") for title in titles)])
    yield table(["Method", "Protocol", *titles[:2], "mAP, whole database"], rows)
    gap = max(abs(one.mean - one.chance) for one in pick(results, metric=titles[0]))
    yield (
        f"Precision is the test for a leak, and lies within {gap:.3f} of chance. mAP is not linear in the "
        "matches: a supervised method stores each class together, so even a guessing query meets its "
        "matches in one run. That lowers mAP@50 and raises whole-database mAP. Read a supervised method's "
        "whole-database mAP against its shuffled figure as well as against chance."
    )


def studies(wiki: Dataset) -> Iterator[str]:
    yield "## The CMFH paper's studies"
    yield "On Wiki at 64 bits, by `crossbits reproduce`. The paper ran Figs. 3 and 8 on larger sets."
    for name in ("cmfh-figure3", "cmfh-figure9"):
        experiment = papers.experiment_named(name)
        yield f"### {experiment.title}"
        yield "\n".join(
            f"- {one}" for one in papers.run_study(experiment.study, experiment.comparison(), wiki)
        )
    for name in ("cmfh-figure7", "cmfh-figure8"):
        experiment, results = papers.experiment_named(name), reproduce(name, wiki, 1)
        yield f"### {experiment.title}"
        yield f"mAP@50, `{experiment.protocol}` protocol, one run; chance is {results[0].chance:.3f}."
        rows = [
            [f"{parameter} = {value:g}", *map(both, grouped(row, "method").values())]
            for (parameter, value), row in grouped(results, "parameter", "value").items()
        ]
        yield table(["Setting", *dict.fromkeys(one.display_name for one in results)], rows)
