"""The lessons on the stored model: one query from start to end, and one bit."""

from collections import Counter
from html import escape

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import PICTURES, SIDES, TEXTS, Collection, Hits
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.features.words import split_words
from crossbits.index import hamming_distances
from crossbits.ui.lessons import features
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.lessons.features import show_picture, show_text
from crossbits.ui.shared.cards import (
    BIT_LEGEND,
    MINUS,
    PLUS,
    byte_size,
    distance_histogram,
    facts_line,
    hit_card,
    item_card,
    picture_html,
    show_cards,
    swatch,
)
from crossbits.ui.shared.charts import show
from crossbits.ui.shared.messages import bring_into_view, plain
from crossbits.ui.shared.query import MAIN_PARTS, Asked, ask, find, readable
from crossbits.ui.shared.settings import Settings
from crossbits.utils.output import bit_strip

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
    scanned, found = (find(collection, terms, k=_MOST_RANKS, rerank=rerank) for rerank in (False, True))
    step, bits = _choose_step(settings, _sketches(collection, asked, found)), collection.model.n_bits
    if step == "decode":
        lesson.show("decode")
        st.text(" ".join(found.notes))
    elif step == "features":
        _show_features(lesson, collection, asked, found)
    elif step == "project":
        lesson.show("project", method=collection.model.title, n_bits=bits)
        show(features.signed_bars(found.trace.projection, "bit", "value"), "projection")
    elif step == "sign":
        values = ", ".join(f"{value:+.2f}" for value in found.trace.projection[:8])
        byte = f"{found.trace.code[0]:08b}"
        lesson.show(
            "sign",
            values=values,
            byte=byte,
            number=found.trace.code[0],
            size=byte_size(len(found.trace.code)),
        )
        show_cards([bit_strip(found.trace.code, bits) + BIT_LEGEND], 320)
    elif step == "scan":
        _show_scan(lesson, settings, collection, scanned)
    elif step == "rerank":
        lesson.show("rerank", n_shortlisted=len(found.trace.shortlist))
        for title, hits in (("In Hamming order", scanned), ("Re-ranked", found)):
            st.markdown(f"**{title}**")
            show_cards((hit_card(collection, hits, hit) for hit in hits[:_IN_A_ROW]), 96)
    elif step == "hits":
        lesson.show("hits")
        show_cards((hit_card(collection, found, hit) for hit in found[: 2 * _IN_A_ROW]), 96)


def _sketches(collection: Collection, asked: Asked, found: Hits) -> list[tuple[str, str]]:
    """Return, for each of `STEPS`, a small picture of this query there, as HTML, and a few words."""
    vector = found.trace.query.parts[0].features
    liked = None if asked.like is None else collection.number_of(asked.like)
    stored = b"" if liked is None else collection.thumbnail(liked)
    picture = make_thumbnail(decode_picture(asked.picture)) if asked.picture else stored
    words = f"<q>{escape(asked.text[:40])}</q>" if asked.text else ""
    thumbnails = [picture_html(hit.thumbnail, hit.text) for hit in found[:6]]
    return [
        (picture_html(picture, "The query") + words if picture else words, "pixels or words"),
        (features.value_strip(vector), f"{len(vector):,} numbers"),
        (features.value_strip(found.trace.projection), f"{len(found.trace.projection)} values"),
        (bit_strip(found.trace.code, len(found.trace.projection)), byte_size(len(found.trace.code))),
        (distance_histogram(found), f"{found.trace.n_searched:,} codes"),
        ("".join(thumbnails), f"the nearest {len(found.trace.shortlist)}"),
        (thumbnails[0], "the best first"),
    ]


def _choose_step(settings: Settings, sketches: list[tuple[str, str]]) -> str | None:
    """Draw the diagram, in which a click opens a step or closes it, and return the open one."""
    if settings.get("step") not in (None, *STEPS):
        settings.refuse("step", "The link names no step of a query, so none is open.")
    opened = settings.get("step")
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
    first = next(iter(named), 1)

    lesson.show("opening")
    lesson.show("named" if named else "unnamed")
    offers = st.container(horizontal=True, gap="xsmall")
    number = settings.slider("Bit", "bit", range(1, model.n_bits + 1), first)
    with offers:
        for offered, sides in named.items():
            label = plain(f"Bit {offered}: {' versus '.join(map(', '.join, sides))}")
            kind = "primary" if offered == number else "secondary"
            settings.button(label, f"bit-{offered}", {"bit": offered}, type=kind)
    if len(views) == 2:
        agreement = np.mean(np.equal(*(values[:, :, number - 1] > 0)))
        lesson.show("agreement", bit=number, agreement=f"{agreement:.0%}", n_items=len(ids))
    ends, column = ((1, MINUS, "The −1 end"), (-1, PLUS, "The +1 end")), together[:, number - 1]
    for (sign, colour, title), shares in zip(ends, named.get(number, ({}, {})), strict=True):
        order = np.argsort(sign * column)
        pictures = [str(collection[item].picture) for item in ids[order]]
        distinct = np.sort(np.unique(pictures, return_index=True)[1])
        said = (
            f"{share:.0%} of the items with “{escape(word)}” are on this side."
            for word, share in shares.items()
        )
        st.html(f"{swatch(colour)} <b>{title}.</b> {' '.join(said)}")
        places = order[distinct[:_IN_A_ROW]]
        show_cards((item_card(collection, ids[i], facts_line(f"{column[i]:+.1f}")) for i in places), 96)
    lesson.show("closing")


def named_bits(texts: list[str], is_plus: NDArray[np.bool_]) -> dict[int, list[dict[str, float]]]:
    """Return the few bits, counted from 1, whose two sides go most with words of the texts.

    Each has its -1 side's words and then its +1 side's, with the share of a word's items that lie there.
    """
    used = [dict.fromkeys(split_words(text[:300], accents=True)) for text in texts]
    words = [word for word, _ in Counter(word for text in used for word in text).most_common(_MOST_WORDS)]
    has = np.array([[word in text for text in used] for word in words], float).reshape(-1, len(texts))
    # A word's correlation with a bit, times the root of the number of items: about 1 in size by luck.
    spread = np.outer(has.std(axis=1), is_plus.std(axis=0)) * np.sqrt(len(texts))
    ties = has @ (is_plus - is_plus.mean(axis=0)) / (spread + 1e-9)
    named: dict[int, list[dict[str, float]]] = {}
    while len(named) < _NAMED_BITS:
        weaker_side = np.minimum(ties.max(axis=0, initial=0), -ties.min(axis=0, initial=0))
        if weaker_side[best := int(weaker_side.argmax())] < _BEYOND_LUCK:
            break
        named[best + 1] = []
        for sign, is_here in ((-1, ~is_plus[:, best]), (1, is_plus[:, best])):
            leaning = sign * ties[:, best]
            chosen = [i for i in np.argsort(-leaning)[:_WORDS_A_SIDE] if leaning[i] >= _BEYOND_LUCK]
            named[best + 1].append({words[i]: float(is_here[has[i] > 0].mean()) for i in chosen})
            ties[chosen] = 0  # so that the next bit is about something else
        ties[:, best] = 0
    return named


def _show_features(lesson: LessonText, collection: Collection, asked: Asked, found: Hits) -> None:
    """Describe the query, and for the modality that it lacks, an item that has one."""
    encoder = collection.encoder
    if not isinstance(encoder, ClassicEncoder):
        lesson.show("vector", n_features=len(found.trace.query.parts[0][1]))
        show(features.signed_bars(found.trace.query.parts[0][1], "feature", "value"), "vector")
        return
    assert encoder.visual_words and encoder.topic_model
    liked = None if asked.like is None else collection.number_of(asked.like)
    item, role = (found[0].item, "the first hit's") if liked is None else (liked, "this item's")
    if picture := asked.picture or collection.thumbnail(item):
        whose = "your picture" if asked.picture else f"{role} picture"
        show_picture(lesson, collection, encoder.visual_words, picture, whose)
    if text := asked.text or collection[item].text:
        show_text(lesson, encoder.topic_model, text, "your words" if asked.text else f"{role} text")


def _show_scan(lesson: LessonText, settings: Settings, collection: Collection, found: Hits) -> None:
    explanation = st.container()
    rank = settings.slider("Compare with the hit at rank", "rank", range(1, len(found) + 1), 1)
    hit, code, bits = found[rank - 1], found[rank - 1].code, collection.model.n_bits
    with explanation:
        lesson.show("xor", distance=hit.distance, n_bits=bits)
    strips = {
        "The query": bit_strip(found.trace.code, bits),
        "The hit": bit_strip(code, bits),
        f"XOR: {hit.distance} differ": bit_strip(code, bits, found.trace.code),
    }
    show_cards(
        (f'<div class="card">{facts_line(title)}{strip}</div>' for title, strip in strips.items()), 240
    )
    st.html(BIT_LEGEND + item_card(collection, hit.item, facts_line(f"#{hit.rank}"), wide=True))

    searched, _ = collection.codes(SIDES[found.trace.side])
    (distances,) = hamming_distances(found.trace.code, searched)
    n_nearer, n_tied = np.sum(distances < hit.distance), np.sum(distances == hit.distance) - 1
    lesson.show("rank", n_searched=len(distances), n_nearer=n_nearer, n_tied=n_tied)
    show(features.distance_counts(distances, bits, hit.distance, hit.rank), "rank")
