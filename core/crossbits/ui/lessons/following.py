"""The lesson that follows one query from its pixels or words to its hits."""

from contextlib import suppress
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from PIL import ImageColor

from crossbits.collection import SIDES, Collection, Hits
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import PictureFile, decode_picture, make_thumbnail
from crossbits.features.sift import at_working_size
from crossbits.features.topics import TopicModel
from crossbits.features.visual_words import PictureDescriptors, VisualWords, extract_descriptors
from crossbits.index import hamming_distances
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.shared import cards
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, SERIES, VERMILION, byte_size, facts_line, show_cards
from crossbits.ui.shared.charts import Trace, bar_trace, figure, point_trace, show
from crossbits.ui.shared.messages import bring_into_view, excerpt
from crossbits.ui.shared.query import MAIN_PARTS, QueryInput, cached_search, query_input, readable
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix
from crossbits.utils.output import bit_strip, png_url

STEPS = {
    "decode": "Decode",
    "features": "Features",
    "project": "Project",
    "sign": "Sign and pack",
    "scan": "Scan",
    "rerank": "Re-rank",
    "hits": "Hits",
}
_MOST_RANKS = 50
_IN_A_ROW = 8
_FIGURE_SIDE = 300
_SETS = {"both": ("keypoints", "grid"), "dense": ("grid",), "keypoint": ("keypoints",)}
_COLOURS = {"words: keypoints": VERMILION, "words: grid": SERIES[0], "colours": SERIES[1]}
_GALLERY_PICTURES = 40
_WORDS_SHOWN = 4
_PATCHES_A_WORD = 7
_TOPICS_SHOWN = 4


def query(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Draw the visitor's query at each step to its hits, and explain the step that is open."""
    lesson.show("opening")
    asked = query_input(settings, collection)
    settings.show_chips(first=MAIN_PARTS)
    if len(terms := readable(settings, collection, asked.terms())) < len(asked.terms()):
        return
    scanned, hits = (cached_search(collection, terms, k=_MOST_RANKS, rerank=on) for on in (False, True))
    step, trace = _choose_step(settings, _sketches(collection, asked, hits)), hits.trace
    if step == "decode":
        lesson.show("decode")
        st.text(" ".join(hits.notes))
    elif step == "features":
        _show_features(lesson, collection, asked, hits)
    elif step == "project":
        lesson.show("project", method=collection.model.title, n_bits=collection.n_bits)
        _show_values(trace.projection, "bit")
    elif step == "sign":
        values = ", ".join(f"{value:+.2f}" for value in trace.projection[:8])
        lesson.show("sign", values=values, byte=trace.code[0], size=byte_size(len(trace.code)))
        show_cards([bit_strip(trace.code, collection.n_bits) + cards.BIT_LEGEND], 320)
    elif step == "scan":
        _show_scan(lesson, settings, collection, scanned)
    elif step == "rerank":
        lesson.show("rerank", n_shortlisted=len(trace.shortlist))
        for title, order in (("In Hamming order", scanned), ("Re-ranked", hits)):
            st.markdown(f"**{title}**")
            show_cards((cards.hit_card(collection, order, hit) for hit in order[:_IN_A_ROW]), 96)
    elif step == "hits":
        lesson.show("hits")
        show_cards((cards.hit_card(collection, hits, hit) for hit in hits[: 2 * _IN_A_ROW]), 96)


def _sketches(collection: Collection, asked: QueryInput, hits: Hits) -> list[tuple[str, str]]:
    """Return, for each of `STEPS`, a small picture of this query there, as HTML, and a few words."""
    trace, vector = hits.trace, hits.trace.query.vectors[0].features
    liked = None if asked.like is None else collection.number_of(asked.like)
    picture = b"" if liked is None else collection.thumbnail(liked)
    if asked.picture:
        picture = make_thumbnail(decode_picture(asked.picture))
    words = f"<q>{escape(excerpt(asked.text, 40))}</q>" if asked.text else ""
    thumbnails = [cards.picture_html(hit.thumbnail, hit.text) for hit in hits[:6]]
    return [
        (cards.picture_html(picture, "The query") + words if picture else words, "pixels or words"),
        (_value_strip(vector), f"{len(vector):,} numbers"),
        (_value_strip(trace.projection), f"{collection.n_bits} values"),
        (bit_strip(trace.code, collection.n_bits), byte_size(len(trace.code))),
        (cards.distance_histogram(hits), f"{trace.n_searched:,} codes"),
        ("".join(thumbnails), f"the nearest {len(trace.shortlist)}"),
        (thumbnails[0], "the best first"),
    ]


def _value_strip(values: Matrix) -> str:
    """Return values as rows of squares, in HTML: each in the colour of its sign, and paler the nearer 0."""
    width = 16 if len(values) <= 64 else 32
    padded = np.pad(values.astype(float), (0, -len(values) % width)).reshape(-1, width, 1)
    colours = np.where(padded > 0, ImageColor.getrgb(PLUS), ImageColor.getrgb(MINUS))
    opacity = 255 * np.minimum(np.abs(padded) / (2 * values.std() + 1e-30), 1)
    return f'<img class="bits" src="{png_url(np.dstack([colours, opacity]).astype(np.uint8))}" alt="Values">'


def _show_values(values: Matrix, x: str) -> None:
    colours = [PLUS if value > 0 else MINUS for value in values]
    show(figure([bar_trace(np.arange(len(values)) + 1, values, colours)], x, "value", height=200), x)


def _choose_step(settings: Settings, sketches: list[tuple[str, str]]) -> str | None:
    """Draw the diagram, in which a click opens a step or closes it, and return the open one."""
    opened = settings.read("The open step", "step", [None, *STEPS], None, lambda _: "none")
    with st.container(key="road"):
        for number, (step, (sketch, words)) in enumerate(zip(STEPS, sketches, strict=True), 1):
            with st.container(key=f"clickable-step-{step}", gap=None):
                st.html(
                    f'<div class="card step{" open" if step == opened else ""}">'
                    f'<b>{number}. {STEPS[step]}</b><div class="sketch">{sketch}</div>{words}</div>'
                )
                settings.button(STEPS[step], f"open-step-{step}", {"step": None if step == opened else step})
    bring_into_view("road", opened)
    return opened


def _show_features(lesson: LessonText, collection: Collection, asked: QueryInput, hits: Hits) -> None:
    """Show the query's features, and for the modality that it lacks, those of an item."""
    encoder, vector = collection.encoder, hits.trace.query.vectors[0].features
    if not isinstance(encoder, ClassicEncoder):
        lesson.show("vector", n_features=len(vector))
        _show_values(vector, "feature")
        return
    assert encoder.visual_words and encoder.topic_model
    liked = None if asked.like is None else collection.number_of(asked.like)
    item, role = (hits[0].item, "the first hit's") if liked is None else (liked, "this item's")
    if picture := asked.picture or collection.thumbnail(item):
        whose = "your picture" if asked.picture else f"{role} picture"
        _show_picture(lesson, collection, encoder.visual_words, picture, whose)
    if text := asked.text or collection[item].text:
        _show_text(lesson, encoder.topic_model, text, "your words" if asked.text else f"{role} text")


def _show_scan(lesson: LessonText, settings: Settings, collection: Collection, hits: Hits) -> None:
    explanation, code, bits = st.container(), hits.trace.code, collection.n_bits
    hit = hits[settings.slider("Compare with the hit at rank", "rank", range(1, len(hits) + 1), 1) - 1]
    with explanation:
        lesson.show("xor", distance=hit.distance, n_bits=bits)
    titles = "The query", "The hit", f"XOR: {hit.distance} differ"
    strips = bit_strip(code, bits), bit_strip(hit.code, bits), bit_strip(hit.code, bits, code)
    show_cards(map('<div class="card">{}{}</div>'.format, map(facts_line, titles), strips), 240)
    st.html(cards.BIT_LEGEND + cards.item_card(collection, hit.item, facts_line(f"#{hit.rank}"), wide=True))

    (distances,) = hamming_distances(code, collection.codes(SIDES[hits.trace.view])[0])
    counts = np.bincount(distances, minlength=bits + 1).tolist()
    n_nearer, n_here = sum(counts[: hit.distance]), counts[hit.distance]
    lesson.show("rank", n_searched=len(distances), n_nearer=n_nearer, n_tied=n_here - 1)
    colours = [VERMILION if distance == hit.distance else GREY for distance in range(bits + 1)]
    note = {"x": hit.distance, "y": n_here, "text": f"hit #{hit.rank}", "arrowcolor": VERMILION, "ax": 0}
    traces = [bar_trace(np.arange(bits + 1), np.array(counts), colours)]
    show(figure(traces, "Hamming distance from the query", "codes", height=220, annotations=[note]), "rank")


def _show_picture(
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


def _show_text(lesson: LessonText, model: TopicModel, text: str, whose: str) -> None:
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
