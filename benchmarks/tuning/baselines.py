"""Regenerate docs/measurements/tuning-baselines.md: the search that chose the later baselines' defaults.

It sees only Wiki's training items, never the test queries.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks.common import MEASUREMENTS, table
from crossbits import evaluation as ev
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import make_model, method_title
from harness import DATA

RUNS, PASSES = 3, 2
LEAST_GAIN = 0.005  # relative; less is taken for noise
# The search starts from each list's first value.
GRIDS: dict[str, dict[str, list[Any]]] = {
    "qch": {"correlation_weight": [30.0, 10.0, 100.0, 1000.0], "shrinkage": [0.5, 0.1, 0.25, 0.75]},
    "cbh": {
        "gamma": [0.01, 1.0, 10.0, 30.0],
        "consensus_weight": [1.0, 0.1, 10.0],
        "ridge": [0.3, 0.1, 1.0, 3.0],
        "n_clusters": [20, 10],
    },
    "kshcv": {"kernel_width": [2.0, 0.5, 1.0], "alpha": [0.2, 0.1, 0.5], "ridge": [0.3, 0.01, 0.03, 0.1]},
    "smh": {
        "kernel_width": [2.0, 0.5, 1.0],
        "ridge": [0.3, 0.1, 1.0, 3.0],
        "label_weight": [1.0, 0.1, 10.0],
    },
    "crh": {
        "pair_weight": [1000.0, 1.0, 10.0, 100.0],
        "ridge": [0.3, 0.03, 3.0, 10.0],
        "pairs_per_item": [10, 3, 30],
    },
    "mlbe": {
        "graph_weight": [0.1, 0.01, 1.0],
        "kernel_width": [2.0, 0.1, 0.25, 0.5, 1.0],
        "ridge": [0.01, 1.0],
        "pairs_per_item": [10, 30],
    },
    "chmis": {
        "graph_weight": [0.1, 0.01, 1.0],
        "ridge": [0.3, 3.0, 10.0, 30.0],
        "n_neighbors": [7, 16],
    },
    "mvsh": {"decorrelation": [1.0, 0.1, 0.3, 3.0], "n_neighbors": [10, 4, 32]},
    "scratch": {
        "kernel_width": [2.0, 0.25, 0.5, 1.0],
        "n_landmarks": [500, 1000, 3000],
        "gamma": [5.0, 50.0, 500.0],
        "embedding_weight": [1000.0, 10.0, 100.0],
        "label_weight": [500.0, 5000.0],
    },
    "batch": {
        "kernel_width": [2.0, 0.1, 0.25, 0.5, 1.0],
        "ridge": [0.01, 0.1, 1.0, 3.0],
        "n_landmarks": [1000, 500, 3000],
    },
    "dlfh": {
        "sharpness": [8.0, 4.0, 6.0, 12.0],
        "ridge": [0.0, 0.1, 0.3, 1.0],
        "n_sampled": [32, 16, 64],
        "max_iter": [30, 60],
    },
}


class Setting(NamedTuple):
    """How a method is scored."""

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


def search(method: str, training: ev.Dataset) -> list[str]:
    """Change one parameter at a time, and return the method's row: its scores at the start and as chosen."""
    grid, setting, rows = GRIDS[method], SETTINGS[method], {}

    @cache
    def merit(values: tuple[Any, ...]) -> float:
        model = make_model(method, **dict(zip(grid, values, strict=True)))
        rows[values] = mean_scores(training, model, setting, RUNS, test_share=0.25)
        return float(np.exp(np.log(rows[values][0]).mean()))

    best = start = tuple(values[0] for values in grid.values())
    for place, values in [*enumerate(grid.values())] * PASSES:
        rival = max(((*best[:place], value, *best[place + 1 :]) for value in values), key=merit)
        if merit(rival) > (1 + LEAST_GAIN) * merit(best):
            best = rival
    defaults, chosen = make_model(method).get_params(), dict(zip(grid, best, strict=True))
    spelled = [
        f"`{name}={value}`" + f" (the default is {defaults[name]})" * (defaults[name] != value)
        for name, value in chosen.items()
    ]
    return [
        method_title(method),
        ", ".join(spelled),
        f"{setting.metric}, {setting.bits} bits; {', '.join(setting.protocols)}",
        *(", ".join(map(slashed, rows[values][0])) for values in (start, best)),
        ", ".join(f"{chance:.3f}" for chance in rows[best][1]),
    ]


def page(methods: list[str]) -> Iterator[str]:
    wiki = ev.read_features(DATA / "wiki" / "wiki.mat")
    training = wiki.take(ev.make_split(wiki).train)
    yield "# The baselines' defaults, on validation data"
    yield (
        f"`python -m benchmarks.tuning.baselines` wrote this page. Each score is the mean over {RUNS} random "
        f"splits of Wiki's {len(training):,} training items, with 25% as queries, as image-to-text / "
        "text-to-image. The standard split's test queries play no part. The tables in "
        "[results.md](results.md) that split all of Wiki at random do have some of these items as queries."
    )
    yield (
        "The search starts from the first value of each list in the script's `GRIDS`, and changes one "
        f"parameter at a time, in {PASSES} passes. It keeps a change that raises the geometric mean of the "
        f"scores by more than {LEAST_GAIN:.1%}. Each choice is the method's default, unless its row says "
        "otherwise. The `unseen` protocol counts against a narrow kernel that only memorises the training "
        "items. SCRATCH, BATCH and DLFH are tuned for the protocol of their papers alone. `joint` encodes "
        "both sides from both views."
    )
    header = ["Method", "Chosen", "Metric; protocols", "At the start", "As chosen", "Chance"]
    yield table(header, (search(method, training) for method in methods))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", help="print only these methods' rows, and write no page")
    methods, blocks = parser.parse_args().methods, []
    with threadpool_limits(1):
        for block in page(methods or list(GRIDS)):
            print(block, end="\n\n", flush=True)
            blocks.append(block)
    if not methods:
        (MEASUREMENTS / "tuning-baselines.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
