"""The lessons on the stored model: one query from start to end, and one bit."""

from collections import Counter
from html import escape

import numpy as np
import streamlit as st
from numpy.typing import NDArray
from PIL import ImageColor

from crossbits.collection import PICTURES, SIDES, TEXTS, Collection, Hits
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.features.words import split_words
from crossbits.index import hamming_distances
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.lessons.features import show_picture, show_text
from crossbits.ui.shared import cards
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, VERMILION, byte_size, facts_line, show_cards
from crossbits.ui.shared.charts import bar_trace, figure, show
from crossbits.ui.shared.messages import bring_into_view, plain
from crossbits.ui.shared.query import MAIN_PARTS, Asked, ask, find, readable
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
_MOST_PAIRS = 3_000
_IN_A_ROW = 8
_MOST_WORDS, _WORDS_A_SIDE, _NAMED_BITS = 300, 2, 4
_BEYOND_LUCK = 5  # standard deviations, which hardly any of so many words and bits reaches by chance


def query(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Draw the visitor's query at each step to its hits, and explain the step that is open."""
    lesson.show("opening")
    asked = ask(settings, collection)
    settings.show_chips(first=MAIN_PARTS)
    if len(terms := readable(settings, collection, asked.terms())) < len(asked.terms()):
        return
    scanned, hits = (find(collection, terms, k=_MOST_RANKS, rerank=rerank) for rerank in (False, True))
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


def _sketches(collection: Collection, asked: Asked, hits: Hits) -> list[tuple[str, str]]:
    """Return, for each of `STEPS`, a small picture of this query there, as HTML, and a few words."""
    trace, vector = hits.trace, hits.trace.query.parts[0].features
    picture = b"" if asked.like is None else collection.thumbnail(collection.number_of(asked.like))
    if asked.picture:
        picture = make_thumbnail(decode_picture(asked.picture))
    words = f"<q>{escape(asked.text[:40])}</q>" if asked.text else ""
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


def _show_features(lesson: LessonText, collection: Collection, asked: Asked, hits: Hits) -> None:
    """Show the query's features, and for the modality that it lacks, those of an item."""
    encoder, vector = collection.encoder, hits.trace.query.parts[0].features
    if not isinstance(encoder, ClassicEncoder):
        lesson.show("vector", n_features=len(vector))
        _show_values(vector, "feature")
        return
    assert encoder.visual_words and encoder.topic_model
    item, role = hits[0].item, "the first hit's"
    if asked.like is not None:
        item, role = collection.number_of(asked.like), "this item's"
    if picture := asked.picture or collection.thumbnail(item):
        whose = "your picture" if asked.picture else f"{role} picture"
        show_picture(lesson, collection, encoder.visual_words, picture, whose)
    if text := asked.text or collection[item].text:
        show_text(lesson, encoder.topic_model, text, "your words" if asked.text else f"{role} text")


def _show_scan(lesson: LessonText, settings: Settings, collection: Collection, hits: Hits) -> None:
    explanation, code, bits = st.container(), hits.trace.code, collection.n_bits
    hit = hits[settings.slider("Compare with the hit at rank", "rank", range(1, len(hits) + 1), 1) - 1]
    with explanation:
        lesson.show("xor", distance=hit.distance, n_bits=bits)
    titles = "The query", "The hit", f"XOR: {hit.distance} differ"
    strips = bit_strip(code, bits), bit_strip(hit.code, bits), bit_strip(hit.code, bits, code)
    show_cards(map('<div class="card">{}{}</div>'.format, map(facts_line, titles), strips), 240)
    st.html(cards.BIT_LEGEND + cards.item_card(collection, hit.item, facts_line(f"#{hit.rank}"), wide=True))

    (distances,) = hamming_distances(code, collection.codes(SIDES[hits.trace.side])[0])
    counts = np.bincount(distances, minlength=bits + 1).tolist()
    n_nearer, n_here = sum(counts[: hit.distance]), counts[hit.distance]
    lesson.show("rank", n_searched=len(distances), n_nearer=n_nearer, n_tied=n_here - 1)
    colours = [VERMILION if distance == hit.distance else GREY for distance in range(bits + 1)]
    note = {"x": hit.distance, "y": n_here, "text": f"hit #{hit.rank}", "arrowcolor": VERMILION, "ax": 0}
    traces = [bar_trace(np.arange(bits + 1), np.array(counts), colours)]
    show(figure(traces, "Hamming distance from the query", "codes", height=220, annotations=[note]), "rank")


def bit(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Offer the bits that words describe best, and show the items at the two ends of one."""
    model, has = collection.model, collection.has_features
    ids = np.flatnonzero(has.all(axis=0) if has.all(axis=0).any() else has.any(axis=0))
    ids = ids[:: len(ids) // _MOST_PAIRS + 1]
    views = [view for view in (PICTURES, TEXTS) if has[view, ids].all()]
    if not views:
        raise ValueError("This lesson needs items that have both a picture and a text.")
    values = np.array([model.project(collection.features(view, ids), view) for view in views])
    together = (values / (values.std(axis=1, keepdims=True) + 1e-30)).mean(axis=0)
    named = named_bits([collection[item].text for item in ids.tolist()], together > 0)

    lesson.show("opening")
    lesson.show("named" if named else "unnamed")
    offers = st.container(horizontal=True, gap="xsmall")
    number = settings.slider("Bit", "bit", range(1, model.n_bits + 1), next(iter(named), 1))
    with offers:
        for offered, sides in named.items():
            label = plain(f"Bit {offered}: {' versus '.join(map(', '.join, sides))}")
            kind = "primary" if offered == number else "secondary"
            settings.button(label, f"bit-{offered}", {"bit": offered}, type=kind)
    if len(views) == 2:
        agreement = np.mean(np.equal(*(values[:, :, number - 1] > 0)))
        lesson.show("agreement", bit=number, agreement=agreement, n_items=len(ids))
    ends, column = ((1, MINUS, "The −1 end"), (-1, PLUS, "The +1 end")), together[:, number - 1]
    for (sign, colour, title), words in zip(ends, named.get(number, ({}, {})), strict=True):
        order = np.argsort(sign * column)
        pictures = [str(collection[item].picture) for item in ids[order]]
        distinct = np.sort(np.unique(pictures, return_index=True)[1])
        facts = (f"{share:.0%} of the items with “{word}” are on this side." for word, share in words.items())
        st.html(f"{cards.swatch(colour)} <b>{title}.</b> {escape(' '.join(facts))}")
        places = order[distinct[:_IN_A_ROW]]
        show_cards((cards.item_card(collection, ids[i], facts_line(f"{column[i]:+.1f}")) for i in places), 96)
    lesson.show("closing")


def named_bits(texts: list[str], is_plus: NDArray[np.bool_]) -> dict[int, list[dict[str, float]]]:
    """Return the few bits, counted from 1, whose two sides correlate most with words of the texts.

    Each has its -1 side's words and then its +1 side's, with the share of a word's items that are on it.
    """
    used = [dict.fromkeys(split_words(text[:300], accents=True)) for text in texts]
    words = [word for word, _ in Counter(word for text in used for word in text).most_common(_MOST_WORDS)]
    has = np.array([[word in text for text in used] for word in words], float).reshape(-1, len(texts))
    # A word's correlation with a bit, times the root of the number of items: about 1 in size by luck.
    spread = np.outer(has.std(axis=1), is_plus.std(axis=0)) * np.sqrt(len(texts))
    z_scores = has @ (is_plus - is_plus.mean(axis=0)) / (spread + 1e-9)
    named: dict[int, list[dict[str, float]]] = {}
    while len(named) < _NAMED_BITS:
        weaker_side = np.minimum(z_scores.max(axis=0, initial=0), -z_scores.min(axis=0, initial=0))
        if weaker_side[best := int(weaker_side.argmax())] < _BEYOND_LUCK:
            break
        named[best + 1] = []
        for sign, is_here in ((-1, ~is_plus[:, best]), (1, is_plus[:, best])):
            leaning = sign * z_scores[:, best]
            chosen = [i for i in np.argsort(-leaning)[:_WORDS_A_SIDE] if leaning[i] >= _BEYOND_LUCK]
            named[best + 1].append({words[i]: float(is_here[has[i] > 0].mean()) for i in chosen})
            z_scores[chosen] = 0  # so that the next bit is about something else
        z_scores[:, best] = 0
    return named
