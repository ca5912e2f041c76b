"""Figures of one query: its features, its projection and its distances."""

from collections.abc import Mapping
from html import escape

import numpy as np
import plotly.graph_objects as go
from PIL import ImageColor

from crossbits.features.visual_words import Description, VisualWords
from crossbits.ui.figures.base import Trace, bar_trace, figure, point_trace
from crossbits.ui.widgets.palette import GREY, MINUS, PLUS, SERIES, VERMILION
from crossbits.utils.arrays import Matrix
from crossbits.utils.strips import png_url

_FIGURE_SIDE = 300
_SETS = {"both": ("keypoints", "grid"), "dense": ("grid",), "keypoint": ("keypoints",)}


def sift_points(pixels: np.ndarray, description: Description, sampling: str) -> go.Figure:
    """Return the picture with a circle on each keypoint and a dot on each grid patch."""
    traces: list[Trace] = [{"type": "image", "source": png_url(pixels), "hoverinfo": "skip"}]
    zoom = _FIGURE_SIDE / max(pixels.shape)
    for name, found in zip(_SETS[sampling], description.patches, strict=True):
        width = found.places[:, 2]
        ring = {"symbol": "circle-open", "color": VERMILION, "size": (width * zoom / 4).clip(5).tolist()}
        marker = {"size": 3, "color": SERIES[0]} if name == "grid" else {**ring, "line": {"width": 2}}
        named = f"{name} ({len(found.places)})"
        traces.append(point_trace(found.places[:, :2], marker, name=named, hoverinfo="name"))
    xaxis = {"visible": False, "range": [-0.5, pixels.shape[1] - 0.5]}
    yaxis = {"visible": False, "range": [pixels.shape[0] - 0.5, -0.5]}
    return figure(traces, height=_FIGURE_SIDE + 30, xaxis=xaxis, yaxis=yaxis, showlegend=True)


def word_histogram(histogram: Matrix, words: VisualWords) -> go.Figure:
    """Return a picture's feature vector, coloured by its parts."""
    names = [*(f"words: {name}" for name in _SETS[words.settings.sampling]), "colours"]
    parts = np.split(np.arange(len(histogram)), np.cumsum([len(part) for part in words.vocabularies]))
    traces = [
        bar_trace(part, histogram[part], VERMILION if "keypoints" in name else colour, name=name)
        for name, part, colour in zip(
            names, parts, (SERIES[0],) * (len(parts) - 1) + (SERIES[1],), strict=True
        )
        if len(part)
    ]
    return figure(traces, "feature", "weight", height=200, bargap=0, barmode="overlay")


def topic_bars(shares: Mapping[str, float]) -> go.Figure:
    """Return a bar for each topic, with its name written over it."""
    names = [escape(name) for name in shares]
    bars = {"type": "bar", "orientation": "h", "x": [float(share) for share in shares.values()], "y": names}
    notes = [
        {"x": 0, "y": name, "text": name, "xanchor": "left", "yshift": 16, "showarrow": False}
        for name in names
    ]
    return figure(
        [{**bars, "width": 0.3, "marker": {"color": SERIES[1]}}],
        "share of the text",
        height=70 + 46 * len(names),
        annotations=notes,
        xaxis={"range": [0, 1]},
        yaxis={"visible": False, "range": [len(names) - 0.5, -0.8]},
    )


def signed_bars(values: Matrix, x: str, y: str) -> go.Figure:
    """Return values, each in the colour of its sign."""
    colours = [PLUS if value > 0 else MINUS for value in values]
    return figure([bar_trace(np.arange(len(values)) + 1, values, colours)], x, y, height=200)


def value_strip(values: Matrix) -> str:
    """Return values as rows of squares, in HTML: each in the colour of its sign, and paler the nearer 0."""
    width = 16 if len(values) <= 64 else 32
    padded = np.pad(values.astype(float), (0, -len(values) % width)).reshape(-1, width, 1)
    colours = np.where(padded > 0, ImageColor.getrgb(PLUS), ImageColor.getrgb(MINUS))
    opacity = 255 * np.minimum(np.abs(padded) / (2 * values.std() + 1e-30), 1)
    return f'<img class="bits" src="{png_url(np.dstack([colours, opacity]).astype(np.uint8))}" alt="Values">'


def distance_counts(distances: np.ndarray, n_bits: int, marked: int, rank: int) -> go.Figure:
    """Return how many codes lie at each distance, with one hit pointed out."""
    counts = np.bincount(distances, minlength=n_bits + 1)
    colours = [VERMILION if distance == marked else GREY for distance in range(n_bits + 1)]
    note = {"x": marked, "y": int(counts[marked]), "text": f"hit #{rank}", "arrowcolor": VERMILION, "ax": 0}
    traces = [bar_trace(np.arange(n_bits + 1), counts, colours)]
    return figure(traces, "Hamming distance from the query", "codes", height=220, annotations=[note])
