"""Results as a table to read in a terminal."""

from collections.abc import Sequence
from itertools import groupby

from crossbits.evaluation.protocols import PROTOCOLS
from crossbits.evaluation.results import Result


def to_table(results: Sequence[Result]) -> str:
    """Return aligned text: one table a metric, with chance under it, and what each protocol searches."""
    metrics = dict.fromkeys(result.metric for result in results)
    tables = [_table([result for result in results if result.metric == metric]) for metric in metrics]
    protocols = dict.fromkeys(result.protocol for result in results)
    return "\n\n".join(
        [*tables, "\n".join(f"{name}: the database is {PROTOCOLS[name]}." for name in protocols)]
    )


def _table(results: list[Result]) -> str:
    first = results[0]
    directions = dict.fromkeys(result.direction for result in results)
    rows, chances = [["method", "bits", "protocol", *directions, "training"]], {}
    for (title, bits, protocol), same in groupby(results, lambda one: (_title(one), one.bits, one.protocol)):
        row = list(same)
        rows.append([title, str(bits), protocol, *map(_cell, row), f"{row[0].train_seconds:.2f} s"])
        chances[protocol] = ["chance", "", protocol, *(f"{result.chance:.3f}" for result in row), ""]
    rows += chances.values()
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    metric = first.metric if first.cutoff else f"{first.metric} over the whole database"
    runs = "one run" if first.runs == 1 else f"mean (standard deviation) of {first.runs} runs"
    split = "the standard split" if first.split == "standard" else "seeded random splits"
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([f"{metric}, {runs}, on {split}", "", *lines])


def _title(result: Result) -> str:
    return (
        result.method if result.parameter is None else f"{result.method}, {result.parameter} = {result.value}"
    )


def _cell(result: Result) -> str:
    return f"{result.mean:.3f}" + ("" if result.std is None else f" ({result.std:.3f})")
