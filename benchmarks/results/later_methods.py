"""KCMFH beside SCRATCH, BATCH and DLFH on Wiki, as sections of results.md."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import table
from crossbits import evaluation as ev
from crossbits.evaluation.reports.differences import CONFIDENCE, with_differences
from crossbits.hashing.registry import make_model
from harness import DATA

METHODS = ("kcmfh", "scratch", "batch", "dlfh")
BITS = (16, 32, 64, 128)
# benchmarks/tuning/methods.py keeps these runs' queries out of KCMFH's validation queries.
RUNS, TEST_SHARE = 3, 0.25
UNSEEN_BITS = (16, 64)
# A row a direction, and a column for each of BITS.
PUBLISHED: dict[str, list[Sequence[float | None]]] = {
    "SCRATCH": [(0.3696, 0.3874, 0.4051, 0.4001), (0.7471, 0.7543, 0.7654, 0.7679)],
    "SDMCH": [(None, 0.3843, 0.3924, 0.4025), (None, 0.7670, 0.7701, 0.7709)],
}


def spread(result: ev.Result) -> str:
    return f"{result.mean:.3f} ± {result.std:.3f}"


def direction_table(results: list[ev.Result], row: int) -> str:
    def cell(one: ev.Result) -> str:
        return f"**{spread(one)}**" if (one.difference or 0) > 0 else spread(one)

    by_method: dict[str, list[ev.Result]] = {}
    for one in results:
        by_method.setdefault(one.method, []).append(one)
    return table(
        [results[0].direction.capitalize(), *(f"{n} bits" for n in BITS), "Chance"],
        [
            *([method, *map(cell, own), f"{own[0].chance:.3f}"] for method, own in by_method.items()),
            *(
                [f"{method}, published", *(f"{figure:.4f}" if figure else "" for figure in rows[row]), ""]
                for method, rows in PUBLISHED.items()
            ),
            [
                "KCMFH less the best other",
                *(f"{one.difference:+.3f} ± {one.margin:.3f} ({one.versus})" for one in by_method["KCMFH"]),
                "",
            ],
        ],
    )


def verdict(ours: list[ev.Result]) -> str:
    behind = [f"{one.direction} at {one.bits} bits" for one in ours if (one.difference or 0) <= 0]
    clear = sum((one.difference or 0) > (one.margin or np.inf) for one in ours)
    return (
        f"KCMFH has the highest mean in {len(ours) - len(behind)} of the {len(ours)} columns, and in {clear} "
        "the interval leaves out 0." + (f" It does not lead in {', '.join(behind)}." if behind else "")
    )


def blocks(wiki: ev.Dataset) -> Iterator[str]:
    models = {model.title: model for model in map(make_model, METHODS)}
    yield "## KCMFH beside later methods"
    yield (
        f"Wiki, mAP over the whole database, `unified` protocol, {RUNS} random splits with {TEST_SHARE:.0%} "
        "of the items as queries. Every method has its default arguments and the same splits, and **bold** "
        f"marks the highest mean. The last row is a paired difference with its {CONFIDENCE:.0%} interval. "
        "The published rows are quoted from Li et al. (ACM MM 2018) and Luo et al. (IJCAI 2018), whose "
        "random splits are not these. None of these queries was a validation query for "
        "[KCMFH's defaults](tuning.md#kcmfh)."
    )
    results = with_differences(
        ev.evaluate(wiki, models, BITS, runs=RUNS, test_share=TEST_SHARE, metrics=["map"])
    )
    for row, direction in enumerate(dict.fromkeys(one.direction for one in results)):
        yield direction_table([one for one in results if one.direction == direction], row)
    yield verdict([one for one in results if one.method == "KCMFH"])
    yield (
        "The database here keeps codes made from its own labels, so this score measures how well a query "
        "ranks the ten classes. [KCMFH's hash function](../methods.md#kcmfh) is built for "
        "that. Methods that store each class together score above chance even with "
        "[shuffled labels](#shuffled-labels)."
    )
    yield "### On a database that was not trained on"
    yield f"Wiki's standard split, mAP@50, `unseen` protocol, mean of {RUNS} seeds."
    unseen = ev.evaluate(wiki, models, UNSEEN_BITS, runs=RUNS, protocols=["unseen"])

    def pair(method: str, bits: int, field: str = "mean") -> str:
        own = [one for one in unseen if (one.method, one.bits) == (method, bits)]
        return " / ".join(f"{getattr(one, field):.3f}" for one in own)

    yield table(
        ["Method", *(f"{n} bits" for n in UNSEEN_BITS), "Chance"],
        [
            [name, *(pair(name, n) for n in UNSEEN_BITS), pair(name, UNSEEN_BITS[0], "chance")]
            for name in models
        ],
    )


def sections(folder: Path = DATA) -> str:
    """Return the comparison as Markdown. `folder` holds wiki/wiki.mat."""
    with threadpool_limits(1):
        return "\n\n".join(blocks(ev.read_features(folder / "wiki" / "wiki.mat")))


if __name__ == "__main__":
    print(sections())
