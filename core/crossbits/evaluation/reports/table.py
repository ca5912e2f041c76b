"""Results as a table to read in a terminal or a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import groupby
from typing import Any, TypeAlias

from crossbits.evaluation.metrics import Curves
from crossbits.evaluation.protocols import PROTOCOLS
from crossbits.evaluation.reports.differences import CONFIDENCE
from crossbits.evaluation.results import MARKS, Result, check_results, describe, unlabelled_notes

_Rows: TypeAlias = list[list[str]]


class Results(list[Result]):
    """A list of results that a notebook shows as a table. `curves` is keyed by `Result.curve_key`."""

    def __init__(self, results: Iterable[Result] = (), curves: Mapping[Any, Curves] | None = None) -> None:
        super().__init__(results)
        self.curves = dict(curves or {})

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading a name with two dollar signs as a formula.
        blocks = "".join(map(_html, _blocks(self)))
        return f'<div class="tex2jax_ignore mathjax_ignore">{blocks or "No results."}</div>'


def to_table(results: Sequence[Result]) -> str:
    """Return aligned text: for each metric, the scores, chance and the differences; then the notes."""
    blocks = _blocks(check_results(results))
    return "\n\n".join(block if isinstance(block, str) else _aligned(block) for block in blocks)


def notes(results: Sequence[Result]) -> list[str]:
    """Return what a table's marks mean, and in what its rows do not compare."""
    lines = [MARKS["labels"]]
    if any(one.reconstructed for one in results):
        lines.append(MARKS["reconstructed"])
    if reached := [one.mean >= one.published for one in results if one.published is not None]:
        lines.append(f"In brackets: the published value. {sum(reached)} of {len(reached)} are reached.")
    by_classes = [one for one in results if not one.by_items]
    with_unified = {one.title for one in by_classes if one.protocol in ("unified", "subset")}
    without = {one.shown: None for one in by_classes if one.title not in with_unified and one.train_size}
    if with_unified and without:
        lines.append(f"Scored per-modality, having no unified codes: {', '.join(without)}.")
    # Two rows have one chance level if their queries and databases have the same labels.
    ours = {round(one.chance, 9) for one in results if one.train_size}
    if ours and (others := {one.shown: None for one in results if round(one.chance, 9) not in ours}):
        lines.append(f"Other queries or another database, so not comparable: {', '.join(others)}.")
    return lines + unlabelled_notes(results)


def _blocks(results: list[Result]) -> Iterator[str | _Rows]:
    for metric in dict.fromkeys(result.metric for result in results):
        chosen = [result for result in results if result.metric == metric]
        yield from (describe(chosen[0]), _scores(chosen), *_differences(chosen))
    if protocols := dict.fromkeys(result.protocol for result in results):
        meanings = {**PROTOCOLS, "given": "that of the file of codes"}
        databases = [f"{name}: the database is {meanings[name]}." for name in protocols]
        yield "\n".join(databases + notes(results))


def _scores(results: list[Result]) -> _Rows:
    rows, chances = [[*_header(results), "labels", "training"]], dict[tuple[str, ...], None]()
    for names, row in _rows(results):
        seconds = f"{row[0].train_seconds:.2f} s" if row[0].train_size else ""
        rows.append([*names, *(one.cells[0] for one in row), row[0].cells[1], seconds])
        chances["chance", "", names[2], *(f"{result.chance:.3f}" for result in row), "", ""] = None
    return [*rows, *map(list, chances)]


def _differences(results: list[Result]) -> list[str | _Rows]:
    shown: dict[str | None, str] = {one.title: one.marked for one in results}

    def cell(one: Result) -> str:
        if one.margin is None:
            return ""
        verdict = " (noise)" if one.is_within_noise else ""
        return f"{one.difference:+.3f} ± {one.margin:.3f} to {shown.get(one.versus, one.versus)}{verdict}"

    rows = [[*names, *map(cell, row)] for names, row in _rows(results) if row[0].margin is not None]
    if not rows:
        return []
    title = f"Difference from the best other row, with a paired {CONFIDENCE:.0%} interval over the runs"
    if results[0].split != "random":
        title += ".\nThe runs share their queries, so it covers only the seeds' noise"
        title += " (--test-share draws new ones)"
    return [f"{title}.", [_header(results), *rows]]


def _header(results: list[Result]) -> list[str]:
    return ["method", "bits", "protocol", *dict.fromkeys(result.direction for result in results)]


def _rows(results: list[Result]) -> list[tuple[tuple[str, ...], list[Result]]]:
    same = groupby(results, lambda one: (one.title, one.marked, str(one.bits), one.protocol))
    return [(names[1:], list(row)) for names, row in same]


def _aligned(rows: _Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _html(block: str | _Rows) -> str:
    if isinstance(block, str):
        return "<p>" + escape(block).replace("\n", "<br>") + "</p>"
    tags = ["th", *["td"] * (len(block) - 1)]
    rows = (
        "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in row)
        for tag, row in zip(tags, block, strict=True)
    )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
