"""Figures of one training run."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from crossbits.evaluation import Curves, Score
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, SERIES, SYMBOLS
from crossbits.ui.shared.charts import Trace, bars, figure, heat_map, lines, point_trace
from crossbits.utils.arrays import Matrix

_BARE = {"showticklabels": False, "showgrid": False, "zeroline": False, "constrain": "domain"}


def score_bars(scores: Mapping[str, Sequence[Score]], varied: str, axis: str) -> go.Figure:
    """Return each named run's score in each direction, beside chance."""
    series = {same[0].direction: [one.value for one in same] for same in zip(*scores.values(), strict=True)}
    series["chance"] = [both[0].chance for both in scores.values()]
    return bars(series, list(scores), varied, axis, height=300)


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
        "showlegend": False,
        "hoverinfo": "skip",
    }
    classes = np.array(trained.inputs.classes(trained.split.train))
    traces: list[Trace] = [sides]
    for i, name in enumerate(np.unique(classes)):
        marker = {"size": 6, "color": SERIES[i % len(SERIES)], "symbol": SYMBOLS[i % len(SYMBOLS)]}
        marker["line"] = {"color": "#222", "width": 0.5}  # or blue points vanish on the blue side
        traces.append(point_trace(points[classes == name], marker, name=name, hoverinfo="name"))
    if anchors := getattr(trained.model, "anchors_", None):
        marker = {"size": 11, "symbol": "star", "color": "white", "line": {"color": "black", "width": 1}}
        traces.append(point_trace(anchors[view], marker, name="anchors", hoverinfo="name"))
    return figure(
        traces,
        "feature 1",
        "feature 2",
        height=360,
        showlegend=True,
        xaxis=_BARE,
        yaxis={**_BARE, "scaleanchor": "x"},
    )


def margins(rows: Mapping[str, tuple[Matrix, np.ndarray]]) -> go.Figure:
    """Return a classifier's scores over its margin; each named row is (scores, which items are members)."""
    rng, traces = np.random.default_rng(0), []
    for height, (scores, belongs) in enumerate(rows.values()):
        points = np.column_stack([scores, rng.uniform(-0.35, 0.35, len(scores)) - height])
        for name, chosen, i in (("other classes", ~belongs, 1), ("this class", belongs, 0)):
            marker = {"size": 6, "opacity": 0.6, "color": SERIES[i], "symbol": SYMBOLS[i]}
            traces.append(
                point_trace(points[chosen], marker, name=name, showlegend=not height, hoverinfo="x")
            )
    band = {"type": "rect", "x0": -1, "x1": 1, "y0": 0, "y1": 1, "yref": "paper", "layer": "below"}
    band |= {"fillcolor": GREY, "opacity": 0.2, "line": {"width": 0}}
    axis = {
        "tickvals": [-i for i in range(len(rows))],
        "ticktext": list(rows),
        "showgrid": False,
        "zeroline": False,
    }
    return figure(traces, "the classifier's score, w·v + b", height=300, shapes=[band], yaxis=axis)
