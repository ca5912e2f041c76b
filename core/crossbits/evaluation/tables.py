"""Results as text: a table for a terminal, a notebook or LaTeX, or records in JSON or CSV."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from html import escape
from itertools import groupby
from typing import Any, TypeAlias

from crossbits.evaluation.metrics import Curves
from crossbits.evaluation.protocols import PROTOCOLS
from crossbits.evaluation.results import CONFIDENCE, Result, has_several_protocols, rivals, what_was_measured
from crossbits.utils import output
from crossbits.utils.grouping import group_by
from crossbits.utils.validation import check_type

RECONSTRUCTION_NOTE = "* A reconstruction: its formulas were not checked against its authors'."
_Table: TypeAlias = list[list[str]]
_LATEX_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "|": "bar"}
_LATEX_NAMES |= {"<": "less", ">": "greater"}
_LATEX_ESCAPES = {ord(sign): rf"\text{name}{{}}" for sign, name in _LATEX_NAMES.items()}
_LATEX_ESCAPES |= {ord(sign): "\\" + sign for sign in "&%$#_{}"} | {ord("\n"): " "}


class Results(list[Result]):
    """A list of results that a notebook shows as a table. `curves` is keyed by `Result.curve_key`."""

    def __init__(self, results: Iterable[Result] = (), curves: Mapping[Any, Curves] | None = None) -> None:
        super().__init__(results)
        self.curves = dict(curves or {})

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading a name with two dollar signs as a formula.
        blocks = "".join(map(_html, _blocks(self)))
        return f'<div class="tex2jax_ignore mathjax_ignore">{blocks or "No results."}</div>'


def joined(parts: Sequence[Results]) -> Results:
    """Return the results and curves of several rows as one list."""
    curves = {key: curve for part in parts for key, curve in part.curves.items()}
    return Results((one for part in parts for one in part), curves)


def check_results(results: Sequence[Result]) -> list[Result]:
    check_type("results", results, Iterable, "a list of the records that evaluate returns")
    results = list(results)
    for one in results:
        check_type("Each of results", one, Result, "a record that evaluate returned")
    return results


def to_json(results: Sequence[Result]) -> str:
    """Return a JSON list with one object a result."""
    return json.dumps([asdict(result) for result in check_results(results)], indent=2)


def to_csv(results: Sequence[Result]) -> str:
    """Return CSV with a header and one row a result."""
    records = [
        asdict(one) | {"scores": " ".join(map(str, one.scores)), "parameters": json.dumps(one.parameters)}
        for one in check_results(results)
    ]
    return output.to_csv(records, [column.name for column in fields(Result)]).decode("utf-8-sig")


def to_table(results: Sequence[Result]) -> str:
    """Return aligned text: for each metric, the scores, chance and the differences; then the notes."""
    return "\n\n".join(map(_aligned, _blocks(check_results(results))))


def notes(results: Sequence[Result]) -> list[str]:
    """Return what a table's marks mean, and in what its rows do not compare."""
    lines = ["labels: whether training was given the items' classes."]
    if any(one.reconstructed for one in results):
        lines.append(RECONSTRUCTION_NOTE)
    if reached := [one.mean >= one.published for one in results if one.published is not None]:
        lines.append(f"In brackets: the published value. {sum(reached)} of {len(reached)} are reached.")
    by_classes = [one for one in results if not one.by_pairs]
    with_unified = {one.title for one in by_classes if one.protocol in ("unified", "subset")}
    without = {one.shown: None for one in by_classes if one.title not in with_unified and one.train_size}
    if with_unified and without:
        lines.append(f"Scored per-modality, having no unified codes: {', '.join(without)}.")
    # Two rows have one chance level if their queries and databases have the same labels.
    ours = {round(one.chance, 9) for one in results if one.train_size}
    if ours and (others := {one.shown: None for one in results if round(one.chance, 9) not in ours}):
        lines.append(f"Other queries or another database, so not comparable: {', '.join(others)}.")
    return lines + _unlabelled_notes(results)


def _unlabelled_notes(results: Sequence[Result]) -> list[str]:
    if not (count := max((one.unlabelled_queries for one in results), default=0)):
        return []
    return [f"Queries with no label, which score 0 in mAP and precision: {round(count, 1):,g} a run."]


def _blocks(results: list[Result]) -> Iterator[str | _Table]:
    """Yield the paragraphs and tables that the text and the HTML both show."""
    for chosen in group_by((result.metric, result) for result in results).values():
        yield from (what_was_measured(chosen[0]), _scores(chosen), *_differences(chosen))
    if protocols := dict.fromkeys(result.protocol for result in results):
        meanings = {**PROTOCOLS, "given": "that of the file of codes"}
        databases = [f"{name}: the database is {meanings[name]}." for name in protocols]
        yield "\n".join(databases + notes(results))


def _scores(results: list[Result]) -> _Table:
    rows, chances = [[*_header(results), "labels", "training"]], dict[tuple[str, ...], None]()
    for names, row in _rows(results):
        seconds = f"{row[0].train_seconds:.2f} s" if row[0].train_size else ""
        rows.append([*names, *(one.cells[0] for one in row), row[0].cells[1], seconds])
        chances["chance", "", names[2], *(f"{result.chance:.3f}" for result in row), "", ""] = None
    return [*rows, *map(list, chances)]


def _differences(results: list[Result]) -> list[str | _Table]:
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
        title += ".\nThe runs share their queries, so it covers only the seeds. A test share draws new ones"
    return [f"{title}.", [_header(results), *rows]]


def _header(results: list[Result]) -> list[str]:
    return ["method", "bits", "protocol", *dict.fromkeys(result.direction for result in results)]


def _rows(results: list[Result]) -> list[tuple[tuple[str, ...], list[Result]]]:
    same = groupby(results, lambda one: (one.title, one.marked, str(one.bits), one.protocol))
    return [(names[1:], list(row)) for names, row in same]


def _aligned(block: str | _Table) -> str:
    if isinstance(block, str):
        return block
    widths = [max(map(len, column)) for column in zip(*block, strict=False)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in block)


def _html(block: str | _Table) -> str:
    if isinstance(block, str):
        return "<p>" + escape(block).replace("\n", "<br>") + "</p>"
    html = "<table>"
    for number, row in enumerate(block):
        tag = "td" if number else "th"
        cells = "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in row)
        html += f"<tr>{cells}</tr>"
    return html + "</table>"


def to_latex(results: Sequence[Result]) -> str:
    """Return a booktabs table for each metric, with the best of each task and code length in bold."""
    results = check_results(results)
    several = has_several_protocols(results)
    tables = group_by(((one.metric, one.protocol if several else ""), one) for one in results)
    return "\n\n".join(map(_latex_table, tables.values()))


def _latex_table(results: list[Result]) -> str:
    lengths = sorted({one.bits for one in results})
    has_one_protocol = len({one.protocol for one in results}) == 1
    n_names = 2 if has_one_protocol else 3  # one protocol is named in the caption, and several in a column
    best = {id(one): max(other.mean for other in group) for group in rivals(results) for one in group}

    def cell(one: Result) -> str:
        if round(one.mean, 4) == round(best[id(one)], 4):
            return rf"\textbf{{{one.mean:.4f}}}"
        return rf"{one.mean:.4f}$^\dagger$" if one.is_within_noise else f"{one.mean:.4f}"

    def line(names: list[str], cells: Iterable[str]) -> str:
        return " & ".join([*names[:n_names], *cells]) + r" \\"

    lines = [r"\begin{table}", r"\centering", rf"\caption{{{_caption(results, has_one_protocol)}}}"]
    lines.append(rf"\begin{{tabular}}{{{'l' * n_names}{'c' * len(lengths)}}}")
    lines += [r"\toprule", line(["Task", "Method", "Protocol"], (f"{bits} bits" for bits in lengths))]
    for direction, chosen in group_by((one.direction, one) for one in results).items():
        rows: dict[tuple[str, str], dict[int, str]] = {}
        for one in chosen:
            marks = (r"\mathrm{L}" if one.saw_labels else "") + ("*" if one.reconstructed else "")
            name = one.shown.translate(_LATEX_ESCAPES) + (f"$^{{{marks}}}$" if marks else "")
            rows.setdefault((name, one.protocol), {})[one.bits] = cell(one)
        chances_differ = len({one.chance for one in chosen}) > 1
        for one in chosen:
            protocol = one.protocol if chances_differ else ""
            rows["Chance", protocol] = dict.fromkeys(lengths, f"{one.chance:.4f}")
        lines.append(r"\midrule")
        for number, (names, cells) in enumerate(rows.items()):
            task = "" if number else direction.translate(_LATEX_ESCAPES)
            lines.append(line([task, *names], (cells.get(bits, "--") for bits in lengths)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _caption(results: list[Result], has_one_protocol: bool) -> str:
    caption = what_was_measured(results[0], protocol=has_one_protocol, spread=False)
    caption += ". The best is in bold."
    if any(one.saw_labels for one in results):
        caption += r" $^{\mathrm{L}}$: trained with the class labels; other rows had only the pairs."
    elif all(one.saw_labels is False for one in results):
        caption += " No row was trained with class labels."
    if any(one.reconstructed for one in results):
        caption += " $^{*}$: a reconstruction, whose formulas were not checked against its authors'."
    if any(one.is_within_noise for one in results):
        caption += rf" $\dagger$: the paired {100 * CONFIDENCE:g}\% interval of the gap"
        caption += " to the best includes 0."
    return " ".join([caption, *_unlabelled_notes(results)])
