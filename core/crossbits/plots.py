"""The figures that hashing papers print, as matplotlib figures that show in a notebook.

A panel is one column of a two-column paper wide. pyplot is not used, so nothing needs closing.
"""

import csv
import io
import os
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from crossbits.collection import Collection
from crossbits.evaluation.papers import Finding
from crossbits.evaluation.results import Result, has_several_protocols
from crossbits.evaluation.runs import listed
from crossbits.evaluation.tables import RECONSTRUCTION_NOTE, check_results
from crossbits.features.pictures import as_picture_file, decode_picture
from crossbits.hashing.base import Hasher
from crossbits.utils.output import not_a_formula
from crossbits.utils.validation import check_choice, check_type

_WITHIN_RADIUS = "Precision within the radius"
# A file's name, the fields of `Curves` that it plots, and its axes.
_CURVES = {
    "precision-recall": ("recall", "precision_at_recall", "Recall", "Precision"),
    "precision-at-n": ("n", "precision_at_n", "N", "Precision among the first N"),
    "precision-by-radius": ("radius", "precision_by_radius", "Hamming radius", _WITHIN_RADIUS),
    "recall-by-radius": ("radius", "recall_by_radius", "Hamming radius", "Recall within the radius"),
    "precision-recall-by-radius": ("recall_by_radius", "precision_by_radius", "Recall", _WITHIN_RADIUS),
}
_MARKERS = "os^vD<>PX*h"  # tell the lines apart in black and white
_TEXT: dict[str, Any] = {"fontsize": 8, "parse_math": False}  # names are the user's text
_LEGEND: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "title_fontsize": 6}


def precision_by_recall(results: Sequence[Result], bits: int | None = None) -> Figure:
    """Plot precision by recall from `evaluate(..., curves=True)`, by default at the longest code length."""
    return _draw(_curves(results, "precision-recall", bits).values())


def precision_by_n(results: Sequence[Result], bits: int | None = None) -> Figure:
    """Plot the precision among the first N hits. The arguments are those of `precision_by_recall`."""
    return _draw(_curves(results, "precision-at-n", bits).values())


def score_by_length(results: Sequence[Result]) -> Figure:
    """Plot `evaluate`'s scores by code length, with their standard deviation over the runs."""
    return _draw(_scores(results, is_sweep=False).values())


def sensitivity(results: Sequence[Result]) -> Figure:
    """Plot the scores of `sweep`, `parameter_sensitivity` or `training_size`, a row of panels a parameter."""
    return _draw(_scores(results, is_sweep=True).values())


def findings(found: Sequence[Finding]) -> Figure:
    """Plot the curve behind each finding of one of the papers' studies."""
    return _draw(_Panel(f"{one.method}\n{one.part}", *one.axes, {"": _Line(*one.points)}) for one in found)


def convergence(models: Hasher | Mapping[str, Hasher | Sequence[float]]) -> Figure:
    """Plot a fitted model's `objective_`. A dict of models, or of lists of values, gets a panel each."""
    if not isinstance(models, Mapping):
        check_type("models", models, Hasher | list | np.ndarray, "a fitted model, or a dict of them by name")
        models = {getattr(models, "title", ""): models}
    panels = []
    for name, model in models.items():
        values = listed("models", getattr(model, "objective_", []) if isinstance(model, Hasher) else model)
        if not values or not all(isinstance(value, Real) for value in values):
            remedy = "Give a fitted model whose fit sets objective_ to a list with one number a step."
            raise ValueError(f"models: {name} has no objective to plot. {remedy}")
        step = "Bit" if getattr(model, "bit_by_bit", False) else "Iteration"
        title = f"{name}*" if getattr(model, "reconstructed", False) else str(name)
        panels.append(_Panel(title, step, "Objective", {"": _Line(list(range(1, len(values) + 1)), values)}))
    if not panels:
        raise ValueError("models is empty; give at least one fitted model.")
    figure = _draw(panels)
    if any(getattr(model, "reconstructed", False) for model in models.values()):
        figure.supxlabel(RECONSTRUCTION_NOTE, fontsize=6.5)
    return figure


def hits(collection: Collection, queries: Sequence[Any], k: int = 8, **options: Any) -> Figure:
    """Draw a row a query: the query, then its first `k` hits, each over its Hamming distance.

    A string is a text query. A `Path`, a PIL image, bytes or an open file is a picture. `options` go to
    `Collection.search`, such as `rerank=False` for the codes' own order.
    """
    check_type("collection", collection, Collection, "a Collection")
    alone = isinstance(queries, bytes | io.IOBase | Image.Image)
    rows = []
    for query in [queries] if alone else listed("queries", queries):
        kinds = str | bytes | os.PathLike | io.IOBase | Image.Image
        check_type("Each of queries", query, kinds, "a text, or a picture as a Path, bytes or a PIL image")
        given = query if isinstance(query, str) else as_picture_file(query)
        side: dict[str, Any] = {"text" if isinstance(given, str) else "image": given}
        rows.append((given, collection.search(**side, k=k, **options)))
    if not rows:
        raise ValueError("queries is empty; give at least one text or picture.")
    width = 1 + max(1, *(len(found) for _, found in rows))
    figure = _Figure(figsize=(0.85 * width, 0.25 + 1.0 * len(rows)), layout="constrained")
    order = "re-ranked" if options.get("rerank", True) else "in the codes' order"
    figure.suptitle(f"{collection.model.title}, {collection.model.n_bits} bits, {order}", **_TEXT)
    grid = figure.subplots(len(rows), width, squeeze=False)
    for cells, (query, found) in zip(grid, rows, strict=True):
        _cell(cells[0], query, "query")
        texts = options.get("find", "pictures" if isinstance(query, str) else "texts") == "texts"
        for axes, hit in zip(cells[1:], found, strict=False):
            words = hit.text or hit.image or ""
            _cell(axes, words if texts else hit.thumbnail or words, f"distance {hit.distance}")
        for axes in cells[1 + len(found) :]:
            axes.set_axis_off()
    return figure


def save_all(results: Sequence[Result], folder: str | os.PathLike[str]) -> int:
    """Write each panel of the scores and curves as a PDF, with its numbers as CSV, and return how many."""
    panels = _scores(results, is_sweep=any(one.parameter for one in _checked(results)))
    for bits in {one.bits for one in results} if getattr(results, "curves", None) else ():
        for kind in _CURVES:
            panels |= _curves(results, kind, bits)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, panel in panels.items():
        stem = re.sub(r"[^\w-]+", "-", name).lower()
        _draw([panel]).savefig(Path(folder, f"{stem}.pdf"), metadata={"CreationDate": None})
        with Path(folder, f"{stem}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["method", panel.x, panel.y, "display_name", "saw_labels", "reconstructed"])
            for line in panel.lines.values():
                one = line.result
                marks = one.display_name, one.saw_labels, one.reconstructed
                for point in zip(line.xs, line.ys, strict=True):
                    writer.writerow(map(not_a_formula, [f"{one.method} ({one.protocol})", *point, *marks]))
    return len(panels)


class _Figure(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # publishers refuse Type 3 fonts
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        # A notebook shows a plain Figure only once pyplot has been used.
        self.savefig(file := io.BytesIO(), format="png", dpi=130)
        return file.getvalue()


@dataclass
class _Line:
    xs: list[Any]
    ys: list[float]
    spreads: list[float] = field(default_factory=list)
    result: Any = None  # the first `Result` that it shows, if any


@dataclass
class _Panel:
    title: str
    x: str
    y: str
    lines: dict[str, _Line] = field(default_factory=dict)  # by label
    chances: set[float] = field(default_factory=set)

    def add(self, one: Result, x: Any, y: float, spread: float | None = None) -> None:
        """Add a point to the line of a result's method."""
        name = replace(one, parameter=None).marked if one.parameter == self.x else one.marked
        line = self.lines.setdefault(f"{name} ({one.protocol}, {one.supervision})", _Line([], [], result=one))
        line.xs.append(x)
        line.ys.append(y)
        line.spreads.append(spread or 0.0)


def _checked(results: Sequence[Result]) -> list[Result]:
    if not (checked := check_results(results)):
        raise ValueError("results is empty, so there is nothing to plot.")
    return checked


def _scores(results: Sequence[Result], *, is_sweep: bool) -> dict[str, _Panel]:
    """Return the panels of the scores, by the swept parameter or else by code length."""
    several, panels = has_several_protocols(results := _checked(results)), dict[str, _Panel]()
    if is_sweep and not all(one.parameter for one in results):
        raise ValueError("results must come from sweep or parameter_sensitivity; these vary nothing.")
    for one in results if is_sweep else sorted(results, key=lambda one: one.bits):
        axis, x = (str(one.parameter), one.value) if is_sweep else ("Bits", one.bits)
        title = one.direction if axis in ("Bits", "n_bits") else f"{one.direction}, {one.bits} bits"
        name = f"{axis}_{one.metric}_{title}" if is_sweep else f"{one.metric}_{title}"
        name += f"_{one.protocol}" if several else ""
        panels.setdefault(name, _Panel(title, axis, one.metric)).add(one, x, one.mean, one.std)
        panels[name].chances.add(one.chance)
    for one in results if is_sweep else ():  # CMFH Fig. 8 has the time too
        if one.parameter == "train_size" and one.train_steps and one.direction == results[0].direction:
            panels.setdefault("seconds", _Panel("Training time", "train_size", "Seconds an iteration"))
            panels["seconds"].add(one, one.value, one.train_seconds / one.train_steps)
    return panels


def _curves(results: Sequence[Result], kind: str, bits: int | None) -> dict[str, _Panel]:
    lengths = sorted({one.bits for one in _checked(results)})
    if not (curves := getattr(results, "curves", None)):
        raise ValueError("results holds no curves; pass what evaluate(..., curves=True) returned, whole.")
    bits = lengths[-1] if bits is None else bits
    check_choice("bits", bits, lengths)
    xs, ys, x, y = _CURVES[kind]
    several, panels = has_several_protocols(results), dict[str, _Panel]()
    drawn = {one.curve_key: one for one in results if one.bits == bits and one.curve_key in curves}
    for key, one in drawn.items():
        task = f"{one.direction}_{one.protocol}" if several else one.direction
        if one.by_pairs and not all(other.by_pairs for other in results):
            task += "_items"  # a panel apart from the matches by class
        title = f"{one.direction}, {bits} bits" + (", matched by item" if one.by_pairs else "")
        panel = panels.setdefault(f"{kind}_{task}_{bits}-bits", _Panel(title, x, y))
        for point in zip(getattr(curves[key], xs).tolist(), getattr(curves[key], ys).tolist(), strict=True):
            panel.add(one, *point)
        if y.startswith("Precision"):
            panel.chances.add(curves[key].chance)
    return panels


def _draw(given: Iterable[_Panel]) -> Figure:
    panels = list(given)
    labels = [label for label in dict.fromkeys(chain(*(panel.lines for panel in panels))) if label]
    results = [line.result for panel in panels for line in panel.lines.values() if line.result]
    columns, rows = min(len(panels), 2), (len(panels) + 1) // 2
    legend_height = 0.14 * (len(labels) + 2) / columns if labels else 0
    figure = _Figure(figsize=(3.5 * columns, 2.4 * rows + legend_height), layout="constrained")
    handles, chance = {}, {}
    for number, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(panel.title, **_TEXT)
        axes.set_xlabel(panel.x, **_TEXT)
        axes.set_ylabel(panel.y, **_TEXT)
        axes.tick_params(labelsize=7)
        places = _x_axis(axes, panel)
        for label, line in panel.lines.items():
            style = labels.index(label) if label else 0
            xs = [places.index(str(x)) for x in line.xs] if places else line.xs
            colour, marker = f"C{style % 10}", _MARKERS[style % len(_MARKERS)]
            marks: dict[str, Any] = {"marker": marker, "markersize": 3, "markevery": len(xs) // 13 + 1}
            (handles[label],) = axes.plot(xs, line.ys, color=colour, lw=1, **marks)
            if any(line.spreads):
                axes.errorbar(xs, line.ys, line.spreads, fmt="none", color=colour, lw=0.6)
        for level in {round(level, 3) for level in panel.chances}:
            chance = {"chance": axes.axhline(level, color="grey", linestyle=":", lw=1)}
    if labels:
        entries = {label: handles[label] for label in labels} | chance
        notes = [RECONSTRUCTION_NOTE] if any(one.reconstructed for one in results) else []
        if any(any(line.spreads) for panel in panels for line in panel.lines.values()):
            notes.append(f"Bars: the standard deviation of {results[0].runs} runs.")
        title = "\n".join(notes)
        blanks = ["-"] * len(entries)  # set below: matplotlib drops a label that starts with an underscore
        legend = figure.legend(entries.values(), blanks, ncols=columns, fontsize=6.5, title=title, **_LEGEND)
        for text, label in zip(legend.get_texts(), entries, strict=True):
            text.set(text=label, parse_math=False)
    return figure


def _x_axis(axes: Any, panel: _Panel) -> list[str]:
    """Scale the axis. Return its ticks where the values are evenly spaced, and else nothing."""
    values = [x for line in panel.lines.values() for x in line.xs]
    if panel.x in ("Bits", "N"):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        if panel.x == "Bits":
            axes.set_xticks(sorted(set(values)))
    elif panel.x in ("Iteration", "Bit"):
        axes.xaxis.get_major_locator().set_params(integer=True)
    elif panel.x not in ("Recall", "Hamming radius", "Error"):
        # A parameter's values may hold 0, None or words, which no numeric axis takes.
        ordered = sorted(values) if all(isinstance(x, Real) for x in values) else values
        ticks = {str(x): f"{x:g}" if isinstance(x, float) else str(x) for x in ordered}
        rotation = 45 if len(ticks) > 6 else 0
        axes.set_xticks(range(len(ticks)), ticks.values(), parse_math=False, rotation=rotation)
        return list(ticks)
    return []


def _cell(axes: Any, content: Any, caption: str) -> None:
    axes.set(xticks=[], yticks=[], box_aspect=1)
    axes.set_xlabel(caption, fontsize=6.5, labelpad=2)
    for spine in axes.spines.values():
        spine.set_color("black" if caption == "query" else "lightgrey")
    if isinstance(content, str):
        wrapped = textwrap.fill(content, 14, max_lines=6, placeholder="…")
        axes.text(0.5, 0.5, wrapped, ha="center", va="center", fontsize=6, parse_math=False)
    else:
        axes.imshow(decode_picture(content, 256))
