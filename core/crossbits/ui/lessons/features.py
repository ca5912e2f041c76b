"""How one query becomes features, a projection and distances, in figures."""

from collections.abc import Mapping
from html import escape

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from PIL import ImageColor

from crossbits.collection import Collection
from crossbits.features.pictures import PictureFile, decode_picture
from crossbits.features.sift import at_working_size
from crossbits.features.topics import TopicModel
from crossbits.features.visual_words import PictureDescriptors, VisualWords, extract_descriptors
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, SERIES, VERMILION
from crossbits.ui.shared.charts import Trace, bar_trace, figure, point_trace, show
from crossbits.utils.arrays import Matrix
from crossbits.utils.output import png_url

_FIGURE_SIDE = 300
_SETS = {"both": ("keypoints", "grid"), "dense": ("grid",), "keypoint": ("keypoints",)}
_GALLERY_PICTURES = 40
_WORDS_SHOWN = 4
_PATCHES_A_WORD = 7
_TOPICS_SHOWN = 4


def sift_points(pixels: np.ndarray, description: PictureDescriptors, sampling: str) -> go.Figure:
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


def show_picture(
    lesson: LessonText, collection: Collection, words: VisualWords, file: PictureFile, whose: str
) -> None:
    """Draw a picture's SIFT points, the patches behind its commonest words, and its histogram."""
    picture = decode_picture(file)
    description, pixels = (
        extract_descriptors(picture, words.settings),
        at_working_size(picture, words.settings.side),
    )
    lesson.show("picture", n_patches=sum(len(found.values) for found in description.patches), whose=whose)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        show(sift_points(pixels, description, words.settings.sampling), "sift")
    with right:
        lesson.show("patches")
        own, gallery = _patches(pixels, description, words), _gallery(collection.key, collection, words)
        counts = np.bincount(words.nearest_words(description)[-1])
        commonest = sorted(own, key=lambda word: (word not in gallery, -counts[word]))[:_WORDS_SHOWN]
        for word in commonest:
            patches = [own[word], *gallery.get(word, [])[:_PATCHES_A_WORD]]
            images = "".join(f'<img src="{png_url(patch)}" alt="A patch">' for patch in patches)
            st.html(f'<div class="patches"><span>word {word}<br>×{counts[word]}</span>{images}</div>')
    histogram = words.histogram(description)
    lesson.show("histogram", n_words=words.n_words)
    show(word_histogram(histogram, words), "histogram")


def show_text(lesson: LessonText, model: TopicModel, text: str, whose: str) -> None:
    """Draw a text's words, and the topics that explain it."""
    lesson.show("text", whose=whose)
    known = model.vocabulary
    words = [known.stem(word) if known.find(word) else f"{word} (unknown)" for word in known.split(text)[:60]]
    st.text(" · ".join(words))
    lesson.show("topics", n_topics=len(model.alpha))
    lesson.show("lsi" if model.lsi_basis.size else "topics_alone", n_lsi=model.lsi_basis.shape[1])
    (shares,) = model.topic_shares([text])
    leading = np.argsort(-shares)[:_TOPICS_SHOWN]
    named = {f"topic {topic}: {', '.join(model.top_words(topic))}": shares[topic] for topic in leading}
    show(topic_bars({name: share for name, share in named.items() if share > 0.005}), "topics")


def _patches(
    pixels: np.ndarray, description: PictureDescriptors, words: VisualWords
) -> dict[int, np.ndarray]:
    """Return the pixels of one patch for each word that the picture uses."""
    found, first = np.unique(words.nearest_words(description)[-1], return_index=True)
    patches = {}
    for word, (x, y, width) in zip(found.tolist(), description.patches[-1].places[first], strict=True):
        top, left = (max(int(centre - width / 2), 0) for centre in (y, x))
        patches[word] = pixels[top : top + int(width), left : left + int(width)]
    return patches


@st.cache_resource(max_entries=4, show_spinner="Cutting patches from some pictures")
def _gallery(key: str, _collection: Collection, _words: VisualWords) -> dict[int, list[np.ndarray]]:
    gallery: dict[int, list[np.ndarray]] = {}
    items = range(0, len(_collection), len(_collection) // _GALLERY_PICTURES or 1)
    for thumbnail in dict.fromkeys(map(_collection.thumbnail, items)):
        try:
            picture = decode_picture(thumbnail)
            description = extract_descriptors(picture, _words.settings)
        except ValueError:  # too faint to survive as a thumbnail
            continue
        for word, patch in _patches(
            at_working_size(picture, _words.settings.side), description, _words
        ).items():
            gallery.setdefault(word, []).append(patch)
    return gallery
