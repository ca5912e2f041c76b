"""The later baselines' scores on Wiki beside the published ones, as sections of results.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.common import table
from benchmarks.results.papers import Bench, beside, both, defaults, pick
from crossbits import evaluation as ev
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import make_model
from harness import DATA

RUNS = 3
# fmt: off
CMFH_TABLE_III = {
    "QCH":    [(0.2338, 0.2401, 0.2454, 0.2456), (0.3221, 0.3442, 0.3477, 0.3495)],
    "CBH":    [(0.2199, 0.2232, 0.2318, 0.2341), (0.2974, 0.3108, 0.3177, 0.3255)],
    "KSH-CV": [(0.2241, 0.2195, 0.2184, 0.2207), (0.3075, 0.3069, 0.3160, 0.3117)],
    "SMH":    [(0.2301, 0.2375, 0.2464, 0.2458), (0.3284, 0.3592, 0.3612, 0.3691)],
}
PLMH_TABLE_1 = {
    "CRH":  [(0.2956, 0.2714, 0.2607), (0.3260, 0.3222, 0.3407)],
    "MLBE": [(0.3175, 0.2507, 0.2736), (0.4414, 0.2977, 0.2869)],
}
SCRATCH_TABLE_1 = {"SCRATCH": [(0.3696, 0.3874, 0.4051, 0.4001), (0.7471, 0.7543, 0.7654, 0.7679)]}
# fmt: on
BITS = (16, 32, 64, 128)


class Setting(NamedTuple):
    """How a method is scored, here and in its tuning."""

    bits: int
    protocols: tuple[str, ...]  # of ev.PROTOCOLS, or "joint": both sides encoded from all their views
    cutoff: int | None

    @property
    def metric(self) -> str:
        return f"mAP@{self.cutoff}" if self.cutoff else "mAP"


# A narrow kernel can win the first by memorising the training items, and the second shows when it has.
PER_MODALITY = ("per-modality", "unseen")
SETTINGS = {
    **dict.fromkeys(("qch", "cbh", "kshcv", "smh"), Setting(32, PER_MODALITY, 50)),
    "crh": Setting(24, PER_MODALITY, 50),
    "mlbe": Setting(8, PER_MODALITY, 50),
    **dict.fromkeys(("chmis", "mvsh"), Setting(32, ("joint",), 50)),
    **dict.fromkeys(("scratch", "batch", "dlfh"), Setting(32, ("unified",), None)),
}


def rankings(model: Hasher, data: ev.Dataset, split: ev.Split, protocol: str) -> list[ev.Ranking]:
    if protocol != "joint":
        return ev.rankings(model, data, split, protocol)
    queries, database = data.take(split.test), data.take(split.train)
    query_codes, codes = (model.encode_joint(list(side.views)) for side in (queries, database))
    return [ev.Ranking(query_codes, codes, queries.labels, database.labels, split.seed)]


def mean_scores(
    data: ev.Dataset, model: Hasher, setting: Setting, runs: int, test_share: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean scores over seeds from 0, (protocols, directions), and each protocol's chance."""
    measures = []
    for seed in range(runs):
        split = ev.make_split(data, seed, test_share=test_share)
        fitted = ev.fit_on(clone(model).set_params(n_bits=setting.bits, random_state=seed), data, split)
        found = [rankings(fitted, data, split, protocol) for protocol in setting.protocols]
        measures.append([[one.mean_average_precision(setting.cutoff) for one in row] for row in found])
    means = np.mean(measures, axis=0)
    return means[..., 0], means[:, 0, 1]


def slashed(values: np.ndarray) -> str:
    return " / ".join(f"{value:.3f}" for value in values)


def cmfh_table(bench: Bench, wiki: ev.Dataset) -> Iterator[str]:
    yield "## The rest of the CMFH paper's Table III"
    yield (
        f"Wiki, mAP@50, {RUNS} random splits with 25% of the items as queries; the paper used 25 splits. "
        "All four methods are partly reconstructed and have tuned defaults "
        "([methods.md](../methods.md#baselines)), so a figure reached does not show that the method "
        "is its authors'. SMH is the kernel form with labels; the paper does not say which it ran."
    )
    results = bench.evaluate(wiki, defaults("qch", "cbh", "kshcv", "smh"), BITS, test_share=0.25)
    yield from beside(results, CMFH_TABLE_III)


def plmh_table(bench: Bench, wiki: ev.Dataset) -> Iterator[str]:
    yield "## The rest of the PLMH paper's Table 1"
    yield (
        f"Wiki, mAP@50, {RUNS} random splits with 20% of the items as queries. The paper observes 0.1% of "
        "the labelled pairs. The rows with few pairs (`pairs_per_item=1`) are the nearer match: they see no "
        "more pairs than that, though about half of theirs are similar. The defaults see many more."
    )
    models = {}
    for title, model in defaults("crh", "mlbe").items():
        models |= {f"{title}, few pairs": clone(model).set_params(pairs_per_item=1), title: model}
    published = {title: PLMH_TABLE_1[title.partition(",")[0]] for title in models}
    yield from beside(bench.evaluate(wiki, models, (8, 16, 24), test_share=0.2), published)


def later_methods(bench: Bench, wiki: ev.Dataset) -> Iterator[str]:
    yield "## Later supervised methods"
    yield (
        f"Wiki, mAP over the whole database, {RUNS} random splits with 25% of the items as queries. "
        "SCRATCH's figures are from its paper's Table 1; we found none on Wiki for BATCH or DLFH. As in the "
        "authors' code, the database keeps the codes learned from its own labels."
    )
    models, protocols = defaults("scratch", "batch", "dlfh"), ["unified", "per-modality", "unseen"]
    results = bench.evaluate(wiki, models, BITS, test_share=0.25, metrics=["map"], protocols=protocols)
    yield from beside(pick(results, protocol="unified"), SCRATCH_TABLE_1)
    yield "Much of that score comes from those labels. The same models at 32 bits, under each protocol:"
    rows = [
        [title, *(both(pick(results, method=title, bits=32, protocol=name)) for name in protocols)]
        for title in models
    ]
    rows.append(["Chance", *(both(pick(results, protocol=name)[:2], "chance") for name in protocols)])
    yield table(["Method", *protocols], rows)


def standard_split(wiki: ev.Dataset) -> Iterator[str]:
    yield "## These baselines on Wiki's standard split"
    yield (
        f"Mean of {RUNS} seeds, under the setting that each method was tuned for. Kernel methods "
        "score far lower on an `unseen` database than on the items they trained on. `joint` encodes "
        "the queries and the database from both views, so it is no cross-view score. Neither paper gives "
        "figures for CHMIS or MVSH."
    )
    rows = []
    for method, setting in SETTINGS.items():
        model = make_model(method)
        for protocol, scores, chance in zip(
            setting.protocols, *mean_scores(wiki, model, setting, RUNS), strict=True
        ):
            rows.append(
                [model.title, setting.bits, protocol, setting.metric, slashed(scores), f"{chance:.3f}"]
            )
    yield table(["Method", "Bits", "Protocol", "Metric", "Score", "Chance"], rows)


def sections(folder: Path = DATA) -> str:
    """Return the Markdown, given the folder that holds wiki/wiki.mat."""
    wiki, bench = ev.read_features(folder / "wiki" / "wiki.mat"), Bench(RUNS, jobs=1)
    parts = cmfh_table(bench, wiki), plmh_table(bench, wiki), later_methods(bench, wiki), standard_split(wiki)
    with threadpool_limits(1):
        return "\n\n".join(block for part in parts for block in part)


if __name__ == "__main__":
    print(sections())
