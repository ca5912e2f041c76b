"""Results as a table to read in a terminal."""

from collections.abc import Sequence
from itertools import groupby

from crossbits.evaluation.comparison import CONFIDENCE
from crossbits.evaluation.protocols import PROTOCOLS
from crossbits.evaluation.results import Result, describe


def to_table(results: Sequence[Result]) -> str:
    """Return aligned text: for each metric, the scores, chance and the differences; then the protocols."""
    blocks = []
    for metric in dict.fromkeys(result.metric for result in results):
        chosen = [result for result in results if result.metric == metric]
        blocks += [describe(chosen[0]), _scores(chosen), *_differences(chosen)]
    protocols = dict.fromkeys(result.protocol for result in results)
    return "\n\n".join(
        [*blocks, "\n".join(f"{name}: the database is {PROTOCOLS[name]}." for name in protocols)]
    )


def difference_cell(result: Result) -> str:
    """Return a result's difference from its best rival, as in "+0.012 ± 0.020 to cca (noise)"."""
    if result.margin is None:
        return ""
    verdict = " (noise)" if result.is_within_noise else ""
    return f"{result.difference:+.3f} ± {result.margin:.3f} to {result.versus}{verdict}"


def _scores(results: list[Result]) -> str:
    rows, chances = [[*_header(results), "training"]], {}
    for names, row in _rows(results):
        rows.append([*names, *map(_cell, row), f"{row[0].train_seconds:.2f} s"])
        chances[names[2]] = ["chance", "", names[2], *(f"{result.chance:.3f}" for result in row), ""]
    return _aligned([*rows, *chances.values()])


def _differences(results: list[Result]) -> list[str]:
    rows = [
        [*names, *map(difference_cell, row)] for names, row in _rows(results) if row[0].margin is not None
    ]
    if not rows:
        return []
    title = f"Difference from the best other row, with a paired {CONFIDENCE:.0%} interval over the runs"
    if results[0].split != "random":
        title += ".\nThe runs share their queries, so it covers only the seeds' noise"
        title += " (--test-share draws new ones)"
    return [f"{title}.", _aligned([_header(results), *rows])]


def _header(results: list[Result]) -> list[str]:
    return ["method", "bits", "protocol", *dict.fromkeys(result.direction for result in results)]


def _rows(results: list[Result]) -> list[tuple[tuple[str, ...], list[Result]]]:
    same = groupby(results, lambda one: (one.title, str(one.bits), one.protocol))
    return [(names, list(row)) for names, row in same]


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(result: Result) -> str:
    return f"{result.mean:.3f}" + ("" if result.std is None else f" ({result.std:.3f})")
