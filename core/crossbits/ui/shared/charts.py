"""The layout that all figures share, and the plain kinds of figure."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from crossbits.ui.shared.cards import DASHES, GREY, SERIES, SIGNED, SYMBOLS

Trace = dict[str, Any]


def figure(traces: Sequence[Trace], x: str = "", y: str = "", height: int = 250, **layout: Any) -> go.Figure:
    """Return a compact figure, its legend on top."""
    axes = {
        axis: {"title": {"text": escape(title), "standoff": 12}, "automargin": True, **layout.pop(axis, {})}
        for axis, title in (("xaxis", x), ("yaxis", y))
    }
    # Margins that already fit spare Plotly from drawing each figure twice.
    margin = {"l": 60 if y else 0, "r": 8, "t": 36 if layout.get("showlegend") else 8, "b": 56 if x else 0}
    legend = {"orientation": "h", "yanchor": "bottom", "y": 1, "x": 0}
    # Dragging is off so that a finger scrolls the page.
    shared = {"height": height, "margin": margin, "legend": legend, "dragmode": False}
    # Validating and copying a template costs more than all the rest of a figure.
    return go.Figure({"data": list(traces), "layout": {**shared, **axes, **layout}}, _validate=False)


def show(drawn: go.Figure, key: str, title: str = "", caption: str = "") -> None:
    """Draw a figure between its title and its caption, with a button that downloads it as SVG."""
    if title:
        st.markdown(f"**{title}**")
    download = {"format": "svg", "filename": re.sub(r"\W+", "-", title or key).strip("-").lower()}
    config = {"modeBarButtons": [["toImage"]], "toImageButtonOptions": download, "displaylogo": False}
    st.plotly_chart(drawn, key=key, config=config)
    if caption:
        st.caption(caption)


def bar_trace(x: np.ndarray, y: np.ndarray, colour: str | list[str], **more: object) -> Trace:
    marker = {"color": colour, "line": {"width": 0}}
    return {"type": "bar", "x": x.tolist(), "y": y.tolist(), "marker": marker, **more}


def point_trace(points: np.ndarray, marker: Trace, **more: object) -> Trace:
    """Return points, one a row, for `figure`."""
    x, y = np.round(points.astype(float), 3).T.tolist()
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, "marker": marker, **more}


def lines(
    series: Mapping[str, tuple[Any, Any]], x: str, y: str, chance: float | None = None, **layout: Any
) -> go.Figure:
    """Return one line for each named (xs, ys), and a dotted one at chance."""
    traces: list[Trace] = []
    for i, (name, (xs, ys)) in enumerate(series.items()):
        line = {"color": SERIES[i % len(SERIES)], "dash": DASHES[i % len(DASHES)]}
        mode = "lines+markers" if len(xs) <= 24 else "lines"
        style = {"mode": mode, "line": line, "marker": {"symbol": SYMBOLS[i % len(SYMBOLS)]}}
        traces.append({"type": "scatter", "name": escape(name), "x": list(xs), "y": list(ys), **style})
    if chance is not None:
        xs = max((list(xs) for xs, _ in series.values()), key=len)
        style = {"mode": "lines", "line": {"color": GREY, "dash": "dot", "width": 1.5}}
        traces.append({"type": "scatter", "name": "chance", "x": xs, "y": [chance] * len(xs), **style})
    return figure(traces, x, y, showlegend=len(traces) > 1, **layout)


def bars(
    series: Mapping[str, Sequence[float]], names: Sequence[str], x: str, y: str, **layout: Any
) -> go.Figure:
    """Return grouped bars with their values written on them; a series named "chance" is grey."""
    numbers = {"texttemplate": "%{y:.2f}", "textposition": "outside", "cliponaxis": False}
    shared = {"type": "bar", "x": [escape(name) for name in names], **numbers}
    traces = []
    for i, (name, values) in enumerate(series.items()):
        colour = GREY if name == "chance" else SERIES[i % len(SERIES)]
        traces.append({**shared, "name": escape(name), "y": list(values), "marker": {"color": colour}})
    top = 1.15 * max(max(values) for values in series.values())
    return figure(traces, x, y, showlegend=len(traces) > 1, yaxis={"range": [0, top]}, **layout)


def histograms(series: Mapping[str, np.ndarray], x: str, y: str, **layout: Any) -> go.Figure:
    """Return overlaid histograms on common bins, each as shares of its own total."""
    edges = np.histogram_bin_edges(np.concatenate(list(series.values())), 40)
    centres = (edges[1:] + edges[:-1]) / 2
    shares = {name: np.histogram(values, edges)[0] / max(len(values), 1) for name, values in series.items()}
    return lines({name: (centres, share) for name, share in shares.items()}, x, y, **layout)


def heat_map(
    values: np.ndarray, x: str, y: str, reach: float | None = None, *, scale: bool = False, **layout: Any
) -> go.Figure:
    """Return a matrix with negative values blue and positive ones orange, at full colour from `reach` on."""
    reach = reach or float(np.quantile(np.abs(values), 0.98)) or 1.0
    colours = {"colorscale": SIGNED, "zmin": -reach, "zmax": reach}
    key = {"showscale": scale, "colorbar": {"thickness": 8}, "hovertemplate": "%{z:.3g}<extra></extra>"}
    trace = {"type": "heatmap", "z": np.asarray(values, np.float32), **colours, **key}
    return figure([trace], x, y, yaxis={"autorange": "reversed", "showgrid": False}, **layout)
