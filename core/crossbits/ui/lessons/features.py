"""The step of feature extraction, in the lesson that follows a query: SIFT words, and LDA topics."""

from contextlib import suppress
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from crossbits.collection import Collection
from crossbits.features.pictures import PictureFile, decode_picture
from crossbits.features.sift import at_working_size
from crossbits.features.topics import TopicModel
from crossbits.features.visual_words import PictureDescriptors, VisualWords, extract_descriptors
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.shared.cards import SERIES, VERMILION
from crossbits.ui.shared.charts import Trace, bar_trace, figure, point_trace, show
from crossbits.utils.output import png_url

_FIGURE_SIDE = 300
_SETS = {"both": ("keypoints", "grid"), "dense": ("grid",), "keypoint": ("keypoints",)}
_COLOURS = {"words: keypoints": VERMILION, "words: grid": SERIES[0], "colours": SERIES[1]}
_GALLERY_PICTURES = 40
_WORDS_SHOWN = 4
_PATCHES_A_WORD = 7
_TOPICS_SHOWN = 4


def show_picture(
    lesson: LessonText, collection: Collection, words: VisualWords, file: PictureFile, whose: str
) -> None:
    """Draw a picture's SIFT points, the patches behind its commonest words, and its histogram."""
    pixels, descriptors, own = _extract(file, words)
    lesson.show("picture", n_patches=sum(len(one.values) for one in descriptors.patches), whose=whose)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        show(_sift_points(pixels, descriptors, words.settings.sampling), "sift")
    with right:
        lesson.show("patches")
        gallery = _gallery(collection.key, collection, words)
        counts = np.bincount(words.nearest_words(descriptors)[-1])
        for word in sorted(own, key=lambda word: (word not in gallery, -counts[word]))[:_WORDS_SHOWN]:
            patches = [own[word], *gallery.get(word, [])[:_PATCHES_A_WORD]]
            images = "".join(f'<img src="{png_url(patch)}" alt="A patch">' for patch in patches)
            st.html(f'<div class="patches"><span>word {word}<br>×{counts[word]}</span>{images}</div>')
    lesson.show("histogram", n_words=words.n_words)
    histogram = words.histogram(descriptors)
    names = [*(f"words: {name}" for name in _SETS[words.settings.sampling]), "colours"]
    parts = np.split(np.arange(len(histogram)), np.cumsum([len(part) for part in words.vocabularies]))
    named = [(name, part) for name, part in zip(names, parts, strict=True) if len(part)]
    traces = [bar_trace(part, histogram[part], _COLOURS[name], name=name) for name, part in named]
    show(figure(traces, "feature", "weight", height=200, bargap=0, barmode="overlay"), "histogram")


def show_text(lesson: LessonText, model: TopicModel, text: str, whose: str) -> None:
    """Draw a text's words, and a bar for each topic that explains it, with its name written over it."""
    lesson.show("text", whose=whose)
    known = model.vocabulary
    words = [known.stem(word) if known.find(word) else f"{word} (unknown)" for word in known.split(text)[:60]]
    st.text(" · ".join(words))
    lesson.show("topics", n_topics=len(model.alpha))
    lesson.show("lsi" if model.lsi_basis.size else "topics_alone", n_lsi=model.lsi_basis.shape[1])
    (shares,) = model.topic_shares([text])
    leading = [topic for topic in np.argsort(-shares)[:_TOPICS_SHOWN] if shares[topic] > 0.005]
    names = [escape(f"topic {topic}: {', '.join(model.top_words(topic))}") for topic in leading]
    bars = bar_trace(shares[leading], np.array(names), SERIES[1], orientation="h", width=0.3)
    style = {"x": 0, "xanchor": "left", "yshift": 16, "showarrow": False}
    notes = [{"y": name, "text": name, **style} for name in names]
    xaxis, yaxis = {"range": [0, 1]}, {"visible": False, "range": [len(names) - 0.5, -0.8]}
    drawn = figure([bars], "share of the text", "", 70 + 46 * len(names), xaxis=xaxis, yaxis=yaxis)
    show(drawn.update_layout(annotations=notes), "topics")


def _sift_points(pixels: np.ndarray, descriptors: PictureDescriptors, sampling: str) -> go.Figure:
    """Return the picture with a circle on each keypoint and a dot on each grid patch."""
    traces: list[Trace] = [{"type": "image", "source": png_url(pixels), "hoverinfo": "skip"}]
    for name, patches in zip(_SETS[sampling], descriptors.patches, strict=True):
        marker = {"size": 3, "color": _COLOURS[f"words: {name}"]}
        if name == "keypoints":
            sizes = (patches.places[:, 2] * _FIGURE_SIDE / max(pixels.shape) / 4).clip(5)
            marker |= {"symbol": "circle-open", "size": sizes.tolist(), "line": {"width": 2}}
        legend = f"{name} ({len(patches.places)})"
        traces.append(point_trace(patches.places[:, :2], marker, name=legend, hoverinfo="name"))
    xaxis = {"visible": False, "range": [-0.5, pixels.shape[1] - 0.5]}
    yaxis = {"visible": False, "range": [pixels.shape[0] - 0.5, -0.5]}
    return figure(traces, height=_FIGURE_SIDE + 30, xaxis=xaxis, yaxis=yaxis, showlegend=True)


def _extract(file: PictureFile, words: VisualWords) -> tuple[np.ndarray, PictureDescriptors, dict[int, Any]]:
    """Return a picture as SIFT sees it, its descriptors, and one patch for each word that it uses."""
    picture = decode_picture(file)
    pixels = at_working_size(picture, words.settings.side)
    descriptors = extract_descriptors(picture, words.settings)
    used, first = np.unique(words.nearest_words(descriptors)[-1], return_index=True)
    patches = {}
    for word, (x, y, width) in zip(used.tolist(), descriptors.patches[-1].places[first], strict=True):
        top, left = (max(int(centre - width / 2), 0) for centre in (y, x))
        patches[word] = pixels[top : top + int(width), left : left + int(width)]
    return pixels, descriptors, patches


@st.cache_resource(max_entries=4, show_spinner="Cutting patches from some pictures")
def _gallery(key: str, _collection: Collection, _words: VisualWords) -> dict[int, list[np.ndarray]]:
    gallery: dict[int, list[np.ndarray]] = {}
    items = range(0, len(_collection), len(_collection) // _GALLERY_PICTURES or 1)
    for thumbnail in dict.fromkeys(map(_collection.thumbnail, items)):
        with suppress(ValueError):  # too faint to survive as a thumbnail
            for word, patch in _extract(thumbnail, _words)[-1].items():
                gallery.setdefault(word, []).append(patch)
    return gallery
