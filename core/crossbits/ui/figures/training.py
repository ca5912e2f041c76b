"""Figures of one training run."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import plotly.graph_objects as go

from crossbits.evaluation import Curves
from crossbits.ui.figures.base import Trace, figure, heat_map, lines
from crossbits.ui.state.runs import Run
from crossbits.ui.widgets.palette import GREY, MINUS, PLUS, SERIES, SYMBOLS, VERMILION
from crossbits.utils.arrays import Matrix

_MOST_POINTS = 160  # a view; the browser's time to redraw grows with them
_MOST_CLASS_NAMES = 16
_HIDDEN = {"visible": False}


def objective(trained: Run, step: int) -> go.Figure:
    """Return the objective at each step, with one step marked."""
    values = trained.model.objective_
    axis = {"type": "log"} if min(values) > 0 and max(values) > 20 * min(values) else {}
    drawn = lines(
        {"objective": (range(1, len(values) + 1), values)},
        trained.setup.step_name,
        "objective",
        yaxis=axis,
        height=190,
    )
    marker = {"size": 13, "color": VERMILION, "symbol": "circle-open", "line": {"width": 3}}
    return drawn.add_trace(
        {"type": "scatter", "name": "shown", "x": [step], "y": [values[step - 1]], "marker": marker}
    )


def shared_space(trained: Run) -> go.Figure:
    """Return held-out items on the two main axes of their projections; a point's `customdata` is its row."""
    inputs = trained.inputs
    chosen = np.sort(np.random.default_rng(0).permutation(len(trained.split.test))[:_MOST_POINTS])
    rows = trained.split.test[chosen]
    # Only signs matter to a code, so each view is brought to one scale.
    views = [values[chosen] / (values.std() or 1) for values in trained.held_out]
    stacked = np.vstack(views)
    axes = np.linalg.svd(stacked - stacked.mean(axis=0), full_matrices=False)[2][:2]
    # A fixed sign keeps the picture from flipping between runs.
    axes *= np.where((stacked @ axes.T)[:10].sum(axis=0) < 0, -1, 1)[:, None]
    places = [np.pad(values @ axes.T, ((0, 0), (0, 2 - len(axes)))) for values in views]
    classes = inputs.classes(rows)
    names, numbers = np.unique(classes, return_inverse=True)
    hover = [
        escape(f"{name}: {inputs.describe(row)}".lstrip(": "))
        for name, row in zip(classes, rows, strict=True)
    ]
    traces: list[Trace] = []
    for view, (name, points) in enumerate(zip(inputs.data.view_names, places, strict=True)):
        symbol = SYMBOLS[view % len(SYMBOLS)] + "-open" * (view % 2)
        colours = [SERIES[(number if len(names) > 1 else view) % len(SERIES)] for number in numbers]
        marker = {"symbol": symbol, "size": 7, "opacity": 0.8, "color": colours}
        traces.append(
            _points(
                points,
                marker,
                name=escape(name),
                hovertext=hover,
                hoverinfo="text+name",
                customdata=rows.tolist(),
            )
        )
    labelled = [
        {"x": x, "y": y, "text": name} for name, x, y in _apart(names, numbers, np.mean(places, axis=0))
    ]
    notes = [
        {
            **note,
            "showarrow": False,
            "font": {"size": 11, "color": "#222"},
            "bgcolor": "rgba(255,255,255,0.7)",
        }
        for note in labelled
    ]
    return figure(
        traces,
        height=330,
        showlegend=True,
        xaxis=_HIDDEN,
        yaxis=_HIDDEN,
        annotations=notes,
        clickmode="event+select",
    )


def bit_balance(trained: Run) -> go.Figure:
    """Return the share of held-out items on the +1 side of each bit."""
    series = {
        name: (range(1, values.shape[1] + 1), (values > 0).mean(axis=0))
        for name, values in zip(trained.inputs.data.view_names, trained.held_out, strict=True)
    }
    return lines(series, "bit", "share at +1", yaxis={"range": [0, 1]}, height=220)


def bit_correlation(trained: Run) -> go.Figure:
    """Return the correlation of each two bits, over all views' held-out codes."""
    signs = np.where(np.vstack(trained.held_out) > 0, 1.0, -1.0)
    signs = (signs - signs.mean(axis=0)) / np.maximum(signs.std(axis=0), 1e-9)
    return heat_map(signs.T @ signs / len(signs), "bit", "bit", 1.0, scale=True, height=220)


def distances(curves: Sequence[Curves]) -> go.Figure:
    """Return how far matching pairs, and other pairs, lie apart."""
    counts = {"matching": sum(c.matching_pairs for c in curves), "other": sum(c.other_pairs for c in curves)}
    series = {name: (curves[0].radius, count / max(np.sum(count), 1)) for name, count in counts.items()}
    return lines(series, "Hamming distance", "share of pairs", height=220)


def toy_plane(trained: Run, view: int, bit: int) -> go.Figure:
    """Return a two-dimensional view's training items over the two sides of one bit, with any anchors."""
    points = trained.training_views()[view]
    xs, ys = (
        np.linspace(low - 0.3, high + 0.3, 90)
        for low, high in zip(points.min(axis=0), points.max(axis=0), strict=True)
    )
    values = trained.model.project(np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2), view)[:, bit]
    sides = {
        "type": "contour",
        "x": xs,
        "y": ys,
        "z": (values / (np.abs(values).max() or 1)).reshape(len(ys), -1).astype(np.float32),
        "colorscale": [[0, MINUS], [1, PLUS]],
        "contours": {"start": 0, "end": 0, "size": 1},
        "zmin": -0.5,
        "zmax": 0.5,
        "opacity": 0.45,
        "showscale": False,
        "hoverinfo": "skip",
    }
    classes = np.array(trained.inputs.classes(trained.split.train))
    traces: list[Trace] = [sides]
    for i, name in enumerate(np.unique(classes)):
        marker = {"size": 6, "color": SERIES[i % len(SERIES)], "symbol": SYMBOLS[i % len(SYMBOLS)]}
        marker["line"] = {"color": "#222", "width": 0.5}  # or blue points vanish on the blue side
        traces.append(_points(points[classes == name], marker, name=name, hoverinfo="name"))
    if anchors := getattr(trained.model, "anchors_", None):
        marker = {"size": 11, "symbol": "star", "color": "white", "line": {"color": "black", "width": 1}}
        traces.append(_points(anchors[view], marker, name="anchors", hoverinfo="name"))
    return figure(
        traces,
        height=320,
        xaxis={**_HIDDEN, "constrain": "domain"},
        yaxis={**_HIDDEN, "scaleanchor": "x", "constrain": "domain"},
    )


def margins(rows: Mapping[str, tuple[Matrix, np.ndarray]]) -> go.Figure:
    """Return a classifier's scores over its margin; each named row is (scores, which items are members)."""
    rng, traces = np.random.default_rng(0), []
    for height, (scores, belongs) in enumerate(rows.values()):
        points = np.column_stack([scores, rng.uniform(-0.35, 0.35, len(scores)) - height])
        for name, chosen, i in (("other classes", ~belongs, 1), ("this class", belongs, 0)):
            marker = {"size": 6, "opacity": 0.6, "color": SERIES[i], "symbol": SYMBOLS[i]}
            traces.append(_points(points[chosen], marker, name=name, showlegend=not height, hoverinfo="x"))
    band = {"type": "rect", "x0": -1, "x1": 1, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    band |= {"fillcolor": GREY, "opacity": 0.2, "line": {"width": 0}}
    axis = {
        "tickvals": [-i for i in range(len(rows))],
        "ticktext": list(rows),
        "showgrid": False,
        "zeroline": False,
    }
    return figure(traces, "the classifier's score, w·v + b", height=300, shapes=[band], yaxis=axis)


def _points(points: Matrix, marker: Trace, **more: object) -> Trace:
    x, y = np.round(points.astype(float), 3).T.tolist()
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker, **more}


def _apart(names: np.ndarray, numbers: np.ndarray, points: Matrix) -> list[tuple[str, float, float]]:
    """Return the largest classes' names at their centres, leaving out any that would cover another."""
    placed: list[tuple[str, float, float]] = []
    width, height = np.ptp(points, axis=0)
    for number in np.argsort(-np.bincount(numbers))[:_MOST_CLASS_NAMES]:
        x, y = np.median(points[numbers == number], axis=0).tolist()
        if names[number] and all(abs(x - a) > width / 4 or abs(y - b) > height / 11 for _, a, b in placed):
            placed.append((escape(names[number][:24]), x, y))
    return placed
