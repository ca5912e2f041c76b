"""Results as the papers print them: a block a task, a row a method and a column a code length."""

from collections.abc import Sequence

from crossbits.evaluation.reports.differences import CONFIDENCE, has_several_protocols, rivals
from crossbits.evaluation.results import Result, check_results, describe, unlabelled_notes

_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
    }
)


def to_latex(results: Sequence[Result]) -> str:
    """Return a booktabs table for each metric, with the best of each task and code length in bold."""
    several = has_several_protocols(results := check_results(results))
    tables: dict[tuple[str, str], list[Result]] = {}
    for one in results:
        tables.setdefault((one.metric, one.protocol if several else ""), []).append(one)
    return "\n\n".join(map(_table, tables.values()))


def _name(one: Result) -> str:
    name = one.shown.translate(_ESCAPES)
    marks = (r"\mathrm{L}" if one.saw_labels else "") + ("*" if one.reconstructed else "")
    return f"{name}$^{{{marks}}}$" if marks else name


def _table(results: list[Result]) -> str:
    lengths = sorted({one.bits for one in results})
    has_one_protocol = len({one.protocol for one in results}) == 1
    best = {id(one): max(other.mean for other in group) for group in rivals(results) for one in group}

    def cell(one: Result) -> str:
        if round(one.mean, 4) == round(best[id(one)], 4):
            return rf"\textbf{{{one.mean:.4f}}}"
        return f"{one.mean:.4f}" + r"$^\dagger$" * one.is_within_noise

    # One protocol is named in the caption, and several in a column.
    n_names = 2 if has_one_protocol else 3
    lines = [_row(["Task", "Method", "Protocol"][:n_names], [f"{bits} bits" for bits in lengths])]
    for direction in dict.fromkeys(one.direction for one in results):
        chosen = [one for one in results if one.direction == direction]
        rows: dict[tuple[str, str], dict[int, str]] = {}
        for one in chosen:
            rows.setdefault((_name(one), one.protocol), {})[one.bits] = cell(one)
        chances_differ = len({one.chance for one in chosen}) > 1
        for one in chosen:
            rows["Chance", one.protocol if chances_differ else ""] = dict.fromkeys(
                lengths, f"{one.chance:.4f}"
            )
        lines.append(r"\midrule")
        for number, (names, cells) in enumerate(rows.items()):
            task = "" if number else direction.translate(_ESCAPES)
            lines.append(_row([task, *names][:n_names], [cells.get(bits, "--") for bits in lengths]))
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_caption(results, has_one_protocol)}}}",
            rf"\begin{{tabular}}{{{'l' * n_names}{'c' * len(lengths)}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _row(names: list[str], cells: list[str]) -> str:
    return " & ".join([*names, *cells]) + r" \\"


def _caption(results: list[Result], has_one_protocol: bool) -> str:
    caption = f"{describe(results[0], protocol=has_one_protocol, spread=False)}. The best is in bold."
    if any(one.saw_labels for one in results):
        caption += r" $^{\mathrm{L}}$: trained with the class labels; other rows had only the pairs."
    elif all(one.saw_labels is False for one in results):
        caption += " No row was trained with class labels."
    if any(one.reconstructed for one in results):
        caption += " $^{*}$: a reconstruction, whose formulas were not checked against its authors'."
    if any(one.is_within_noise for one in results):
        level = rf"{100 * CONFIDENCE:g}\%"
        caption += rf" $\dagger$: the paired {level} interval of the gap to the best includes 0."
    return " ".join([caption, *unlabelled_notes(results)])
