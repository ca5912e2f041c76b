"""Our scores beside the two papers', and the CMFH paper's studies, as sections of results.md."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils.parallel import Parallel, delayed

from benchmarks.common import table
from crossbits import evaluation
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import make_model

DIRECTIONS = ("image-to-text", "text-to-image")
BITS = (16, 32, 64, 128)
Published = Mapping[str, Sequence[Sequence[float]]]
"""A method's published scores: a row a direction, a column a code length."""

# fmt: off
CMFH_TABLE_III = {
    "UCMFH": [(0.2447, 0.2536, 0.2615, 0.2652), (0.6116, 0.6298, 0.6398, 0.6477)],
    "SCMFH": [(0.2587, 0.2636, 0.2801, 0.2876), (0.6322, 0.6401, 0.6574, 0.6638)],
    "IMH":   [(0.2054, 0.1986, 0.1997, 0.2026), (0.2575, 0.2494, 0.2367, 0.2399)],
    "CVH":   [(0.2041, 0.1604, 0.1296, 0.1308), (0.2122, 0.1944, 0.1337, 0.1125)],
    "CMSSH": [(0.2026, 0.2113, 0.2011, 0.2084), (0.2828, 0.2632, 0.2653, 0.2714)],
    "SCM":   [(0.2376, 0.2404, 0.2472, 0.2517), (0.3342, 0.3527, 0.3604, 0.3548)],
}
PLMH_TABLE_1 = {
    "PLMH":  [(0.4435, 0.4916, 0.5516), (0.5976, 0.6073, 0.6011)],
    "CMSSH": [(0.1988, 0.1973, 0.1785), (0.1912, 0.2128, 0.1977)],
    "CVH":   [(0.2758, 0.2134, 0.1843), (0.3342, 0.2893, 0.2839)],
}
# fmt: on
GRIDS = {"mu": (0, 0.1, 1, 100, 1e3, 1e6), "gamma": (1e-5, 1e-4, 1e-2, 0.1, 10)}
STEADY = {
    ("ucmfh", "mu"): (0.1, 1e3),
    ("ucmfh", "gamma"): (1e-5, 1e-2),
    ("scmfh", "mu"): (0.1, 100),
    ("scmfh", "gamma"): (1e-4, 0.1),
}
MAIN_METHODS = ("UCMFH", "SCMFH", "KCMFH", "PLMH")
STUDIED = ("ucmfh", "scmfh")


class Bench:
    """Runs evaluations side by side, each on one thread."""

    def __init__(self, runs: int, jobs: int) -> None:
        self.runs, self.few_runs, self._parallel = runs, min(runs, 3), Parallel(jobs)

    def gather(self, calls: Iterable[Any]) -> list[evaluation.Result]:
        return [result for results in self._parallel(calls) for result in results]

    def evaluate(
        self, data: evaluation.Dataset, models: Mapping[str, Hasher], bits: Sequence[int], **options: Any
    ) -> list[evaluation.Result]:
        options.setdefault("runs", self.few_runs)
        cases = product(models.items(), bits)
        return self.gather(
            delayed(evaluation.evaluate)(data, dict([model]), [n], **options) for model, n in cases
        )


def defaults(*methods: str) -> dict[str, Hasher]:
    return {model.title: model for model in map(make_model, methods)}


def as_printed(*methods: str) -> dict[str, Hasher]:
    return {f"{title} (paper)": model.preset("paper") for title, model in defaults(*methods).items()}


def pick(results: Iterable[evaluation.Result], **wanted: Any) -> list[evaluation.Result]:
    return [one for one in results if all(getattr(one, name) == value for name, value in wanted.items())]


def grouped(
    results: Iterable[evaluation.Result], *names: str
) -> dict[tuple[Any, ...], list[evaluation.Result]]:
    groups: dict[tuple[Any, ...], list[evaluation.Result]] = {}
    for one in results:
        groups.setdefault(tuple(getattr(one, name) for name in names), []).append(one)
    return groups


def both(results: Sequence[evaluation.Result], field: str = "mean") -> str:
    return " / ".join(f"{getattr(one, field):.3f}" for one in results)


def spread(result: evaluation.Result) -> str:
    return f"{result.mean:.3f}" + ("" if result.std is None else f" ± {result.std:.3f}")


def beside(results: list[evaluation.Result], published: Published) -> Iterator[str]:
    """Yield our scores beside the published ones, then which of those are reached and which are not."""
    bits = sorted({one.bits for one in results})

    def figure(one: evaluation.Result) -> float | None:
        rows = published.get(one.method)
        return rows[DIRECTIONS.index(one.direction)][bits.index(one.bits)] if rows else None

    def cell(one: evaluation.Result) -> str:
        if (goal := figure(one)) is None:
            return spread(one)
        return f"**{spread(one)}** ({goal:g})" if one.mean >= goal else f"{spread(one)} ({goal:g})"

    for direction in DIRECTIONS:
        rows = grouped(pick(results, direction=direction), "method", "protocol")
        header = [direction.capitalize(), "Protocol", *(f"{n} bits" for n in bits), "Chance"]
        yield table(
            header, [[*names, *map(cell, row), f"{row[0].chance:.3f}"] for names, row in rows.items()]
        )
    lines = []
    for method in published:
        gaps = [(one, (figure(one) or 0) - one.mean) for one in pick(results, method=method)]
        misses = [
            f"{direction} at " + ", ".join(short)
            for direction in DIRECTIONS
            if (
                short := [
                    f"{one.bits} bits (by {gap:.4f})"
                    for one, gap in gaps
                    if gap > 0 and one.direction == direction
                ]
            )
        ]
        reached = f"- {method}: {sum(gap <= 0 for _, gap in gaps)} of {len(gaps)} figures reached."
        lines.append(reached + (f" Not reached: {'; '.join(misses)}." if misses else ""))
    yield "\n".join(lines)


def cmfh_table(bench: Bench, wiki: evaluation.Dataset) -> Iterator[str]:
    yield "## The CMFH paper's Table III"
    yield (
        f"Wiki, mAP@50, {bench.runs} random splits with 25% of the items as queries. The paper does not say "
        "how it encoded the database; `unified` is the protocol that its UCMFH and SCMFH figures fit. It "
        "tuned its baselines, and calls SCM SCMH. Its other four baselines follow below."
    )
    models = as_printed("UCMFH", "SCMFH") | defaults(*CMFH_TABLE_III)
    results = bench.evaluate(wiki, models, BITS, runs=bench.runs, test_share=0.25)
    yield from beside(results, {title: CMFH_TABLE_III[title.split()[0]] for title in models})


def plmh_table(bench: Bench, wiki: evaluation.Dataset) -> Iterator[str]:
    yield "## The PLMH paper's Table 1"
    yield (
        f"Wiki, mAP@50, {bench.few_runs} random splits with 20% of the items as queries. The paper observes "
        "0.1% of the labelled pairs, as the first two rows do. The second, our preset with "
        "`pair_share=0.001`, also learns from which picture goes with which text. The third uses every label."
    )
    models = as_printed("PLMH") | {
        "PLMH, 0.1% of pairs": make_model("plmh", pair_share=0.001),
        "PLMH, all labels": make_model("plmh"),
    }
    published = {title: PLMH_TABLE_1[title.split()[0].rstrip(",")] for title in [*models, "CMSSH", "CVH"]}
    results = bench.evaluate(wiki, models | defaults("CMSSH", "CVH"), (8, 16, 24), test_share=0.2)
    yield from beside(results, published)


def standard_split(bench: Bench, wiki: evaluation.Dataset) -> Iterator[str]:
    options = {"protocols": ["unified", "per-modality", "unseen"]}
    printed = as_printed("UCMFH", "SCMFH", "CMFH")
    results = [
        *bench.evaluate(wiki, defaults("UCMFH"), (16, 64), **options),
        *bench.evaluate(wiki, defaults("SCMFH", "CMFH") | printed | defaults("CCA"), [64], **options),
        *bench.evaluate(wiki, defaults("KCMFH"), [64], **options),
        *bench.evaluate(wiki, defaults("PLMH", "Random"), [16], **options),
    ]
    yield "## Wiki's standard split"
    n_train, n_queries = results[0].train_size, len(evaluation.make_split(wiki).test)
    yield f"{n_train:,} training items and {n_queries} queries; mean of {bench.few_runs} seeds."
    yield "The scores are mAP@50 under each protocol, which changes them much."
    rows = [
        [*names, *(both(pick(row, protocol=name)) or "no such codes" for name in options["protocols"])]
        for names, row in grouped(results, "method", "bits").items()
    ]
    rows.append(
        ["Chance", "", *(both(pick(results, protocol=name)[:2], "chance") for name in options["protocols"])]
    )
    yield table(["Method", "Bits", *options["protocols"]], rows)


def six_views(bench: Bench, digits: evaluation.Dataset) -> Iterator[str]:
    yield "## Six views of handwritten digits"
    yield (
        f"UCI Multiple Features: {len(digits):,} digits in six views of very different scales. 32 bits, "
        f"mAP@50, {bench.few_runs} random splits with 25% as queries. A column is the query's view, named by "
        "its number of features; the score is the mean over the other five as the database."
    )
    results = bench.evaluate(digits, defaults(*MAIN_METHODS), [32], protocols=["unified", "unseen"])
    rows = [
        [*names, *(f"{one.mean:.3f}" for one in row), f"{row[0].chance:.3f}"]
        for names, row in grouped(results, "method", "protocol").items()
    ]
    yield table(["Method", "Protocol", *(view.shape[1] for view in digits.views), "Chance"], rows)


def shuffled_labels(bench: Bench, wiki: evaluation.Dataset) -> Iterator[str]:
    yield "## Shuffled labels"
    yield (
        f"Wiki with its labels shuffled before training and scoring; 16 bits, {bench.few_runs} random splits."
    )
    shuffled = evaluation.Dataset(
        wiki.views, wiki.take(np.random.default_rng(1_000).permutation(len(wiki))).labels
    )
    results = bench.evaluate(
        shuffled, defaults(*MAIN_METHODS), [16], metrics=["precision@50", "map@50", "map"]
    )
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


def lipschitz_study(wiki: evaluation.Dataset) -> Iterator[str]:
    yield "### Bi-Lipschitz errors (Fig. 3)"
    yield (
        "UCMFH on rows of unit length, over 5,000 random pairs. The paper finds more than 90% of each error "
        "within 0.1, at 64 bits on NUS-WIDE."
    )
    views, rows = [normalize(view) for view in wiki.views], []
    least: dict[int, float] = {}
    for bits in (16, 64):
        model = make_model("ucmfh", n_bits=bits, scaling="none", random_state=0).fit(views)
        for name, found in zip(wiki.view_names, evaluation.lipschitz_errors(model, views), strict=True):
            errors = found.epsilon1, found.epsilon2
            least[bits] = min(least.get(bits, 1), *(float(np.mean(error <= 0.1)) for error in errors))
            cells = [f"{np.median(error):.4f}, {np.mean(error <= 0.1):.0%}" for error in errors]
            rows.append([bits, name, *cells, f"{np.median(found.latent_distances):.4f}"])
    yield table(
        ["Bits", "View", *(f"ε{i}: median, within 0.1" for i in (1, 2)), "Median latent distance"], rows
    )
    yield (
        f"At 64 bits that {'holds' if least[64] > 0.9 else 'does not hold'} on Wiki. The errors are not "
        "relative to the latent distances that they bound, which the last column gives for scale."
    )


def sensitivity_study(bench: Bench, wiki: evaluation.Dataset) -> Iterator[str]:
    yield "### Parameter sensitivity (Fig. 7)"
    runs = min(bench.runs, 2)
    results = bench.gather(
        delayed(evaluation.parameter_sensitivity)(
            wiki, make_model(method, n_bits=64), {name: values}, runs=runs
        )
        for (name, values), method in product(GRIDS.items(), STUDIED)
    )
    yield f"Unified mAP@50, mean of {runs} seeds; chance is {results[0].chance:.3f}."
    rows = [
        [name, f"{value:g}", *(both(pick(row, method=method)) for method in STUDIED)]
        for (name, value), row in grouped(results, "parameter", "value").items()
    ]
    yield table(["Parameter", "Value", *map(str.upper, STUDIED)], rows)
    lines = []
    for (method, name), (low, high) in STEADY.items():
        inside = [one for one in pick(results, method=method, parameter=name) if low <= one.value <= high]
        moves = " / ".join(
            f"{np.ptp([one.mean for one in row]):.3f}" for row in grouped(inside, "direction").values()
        )
        lines.append(f"- {method.upper()}, {name} from {low:g} to {high:g}: {moves}.")
    yield "Across the ranges that the paper recommends, the scores move by:"
    yield "\n".join(lines)


def size_study(bench: Bench, wiki: evaluation.Dataset) -> Iterator[str]:
    yield "### Training size (Fig. 8)"
    sizes = (125, 250, 500, 1_000, 2_000)
    results = bench.gather(
        delayed(evaluation.training_size)(wiki, make_model(method, n_bits=64), sizes, runs=bench.few_runs)
        for method in STUDIED
    )
    yield (
        f"mAP@50 under the `subset` protocol, mean of {bench.few_runs} seeds; chance is "
        f"{results[0].chance:.3f}. Times are for a whole fit on one thread."
    )
    rows = []
    for (size,), row in grouped(results, "train_size").items():
        pairs = [pick(row, method=method) for method in STUDIED]
        rows.append(
            [f"{size:,}", *(cell for pair in pairs for cell in (both(pair), f"{pair[0].train_seconds:.2f}"))]
        )
    yield table(["Training items", "UCMFH", "Seconds", "SCMFH", "Seconds"], rows)


def convergence_study(wiki: evaluation.Dataset) -> Iterator[str]:
    yield "### Convergence (Fig. 9)"
    yield "The objective per training item, with no early stop. The paper's settles within 50 iterations."
    steps, rows = (1, 2, 5, 10, 20, 50, 100), []
    for method in STUDIED:
        values = np.array(
            evaluation.convergence(
                wiki, make_model(method, n_bits=64), evaluation.make_split(wiki), steps[-1]
            )
        )
        rises = np.sum(np.diff(values) > 1e-9 * values[1:])
        fall = f"{1 - values[-1] / values[49]:.1%}"
        rows.append([method.upper(), *(f"{values[step - 1]:.4g}" for step in steps), rises, fall])
    yield table(["Iteration", *steps, "Rises", "Fall after 50"], rows)
