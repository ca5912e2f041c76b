"""The papers' curves as files that a paper can include: a vector PDF, and its numbers as CSV."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from crossbits.evaluation.comparison import has_several_protocols
from crossbits.evaluation.metrics import Curves
from crossbits.evaluation.results import Result

# A file's name, the fields of `Curves` that it plots, and its axes.
_CURVES = (
    ("precision-recall", "recall", "precision_at_recall", "Recall", "Precision"),
    ("precision-at-n", "n", "precision_at_n", "N", "Precision among the first N"),
    ("precision-by-radius", "radius", "precision_by_radius", "Hamming radius", "Precision within the radius"),
)
_STYLE = {
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a view's name is the user's text
    "font.size": 8,
}


@dataclass
class _Plot:
    title: str
    x: str
    y: str
    chance: float
    series: dict[str, tuple[list[Any], list[float]]] = field(default_factory=dict)


def write_figures(folder: Path, results: Sequence[Result], curves: Mapping[tuple[Any, ...], Curves]) -> int:
    """Write each score by code length, and the curves, and return how many figures that is.

    `curves` are keyed by method, bits, protocol and direction.
    """
    plots = dict(_plots(results, curves))
    for name, plot in plots.items():
        stem = re.sub(r"[^\w-]+", "-", name).lower()
        _draw(plot, folder / f"{stem}.pdf")
        with (folder / f"{stem}.csv").open("w", encoding="utf-8", newline="") as file:
            rows = (
                (method, *point) for method, line in plot.series.items() for point in zip(*line, strict=True)
            )
            csv.writer(file).writerows([("method", plot.x, plot.y), *rows])
    return len(plots)


def _plots(
    results: Sequence[Result], curves: Mapping[tuple[Any, ...], Curves]
) -> Iterator[tuple[str, _Plot]]:
    several, plots = has_several_protocols(results), dict[str, _Plot]()
    for one in sorted(results, key=lambda one: one.bits):
        task = f"{one.direction}_{one.protocol}" if several else one.direction
        label = f"{one.method} ({one.protocol})"
        new = _Plot(one.direction, "Bits", one.metric, one.chance)
        lengths, means = plots.setdefault(f"{one.metric}_{task}", new).series.setdefault(label, ([], []))
        lengths.append(one.bits)
        means.append(one.mean)
        found = curves[one.method, one.bits, one.protocol, one.direction]
        for name, xs, ys, x, y in _CURVES:
            new = _Plot(f"{one.direction}, {one.bits} bits", x, y, found.chance)
            plot = plots.setdefault(f"{name}_{task}_{one.bits}-bits", new)
            plot.series[label] = getattr(found, xs).tolist(), getattr(found, ys).tolist()
    yield from plots.items()


def _draw(plot: _Plot, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        # One column of a two-column paper wide, and as tall as the legend needs.
        figure = Figure(figsize=(3.5, 2.6 + 0.14 * (len(plot.series) // 2)), layout="constrained")
        axes = figure.add_subplot(title=plot.title, xlabel=plot.x, ylabel=plot.y)
        # Markers tell the lines apart in black and white.
        for (label, (xs, ys)), marker in zip(plot.series.items(), cycle("os^vD<>PX*h")):
            axes.plot(xs, ys, marker=marker, markersize=3, markevery=len(xs) // 12 + 1, lw=1, label=label)
        axes.axhline(plot.chance, color="grey", linestyle=":", lw=1, label="chance")
        if plot.x in ("N", "Bits"):
            axes.set_xscale("log", base=10 if plot.x == "N" else 2)
            axes.xaxis.set_major_formatter("{x:g}")
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=6.5)
        figure.savefig(path, metadata={"CreationDate": None})
