"""The lessons on the stored model: one query from start to end, and one bit."""

import numpy as np
import streamlit as st

from crossbits.collection import PICTURES, SIDES, TEXTS, Answer, Collection, Hit, Request, answer
from crossbits.features.classic import ClassicEncoder
from crossbits.index import hamming_distances
from crossbits.ui.figures import features
from crossbits.ui.figures.base import show
from crossbits.ui.lessons.describing import show_picture, show_text
from crossbits.ui.lessons.text import LessonText
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.cards import BIT_LEGEND, facts_line, item_card, show_cards, swatch
from crossbits.ui.widgets.palette import MINUS, PLUS
from crossbits.ui.widgets.query import MAIN_PARTS, Asked, ask, described_query, readable
from crossbits.utils.strips import bit_strip

_MOST_RANKS = 50
_MOST_PAIRS = 3_000
_AT_EACH_END = 8


def query(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Follow the visitor's query to one of its hits."""
    lesson.show("opening")
    asked = ask(settings, collection)
    settings.show_chips(first=MAIN_PARTS)
    if len(terms := readable(settings, collection.corpus, asked.terms())) < len(asked.terms()):
        return
    found = answer(
        collection.hashed, described_query(collection.corpus, terms), Request(_MOST_RANKS, reranked=False)
    )
    _show_features(lesson, collection, asked, found)

    bits, first = collection.model.n_bits, found.projection[:3]
    lesson.show(
        "projection",
        method=collection.model.title,
        n_bits=bits,
        values=", ".join(f"{value:+.2f}" for value in first),
        signs=", ".join("+1" if value > 0 else "-1" for value in first),
    )
    show(features.signed_bars(found.projection, "bit", "value"), "projection")

    explanation = st.container()
    hit = found.hits[
        settings.slider("Compare with the hit at rank", "rank", range(1, len(found.hits) + 1), 1) - 1
    ]
    with explanation:
        lesson.show("xor", distance=hit.distance, n_bits=bits)
    _show_xor(collection, found, hit)

    searched, _ = collection.codes(SIDES[found.side])
    (distances,) = hamming_distances(found.code, searched)
    lesson.show(
        "rank",
        n_searched=len(distances),
        n_nearer=np.sum(distances < hit.distance),
        n_tied=np.sum(distances == hit.distance) - 1,
    )
    show(features.distance_counts(distances, bits, hit.distance, hit.rank), "rank")


def bit(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show the items at the two ends of one bit."""
    model, has = collection.model, collection.corpus.described
    explanation = st.container()
    number = settings.slider("Bit", "bit", range(1, model.n_bits + 1), 1)
    ids = np.flatnonzero(has.all(axis=0) if has.all(axis=0).any() else has.any(axis=0))
    ids = ids[:: len(ids) // _MOST_PAIRS + 1]
    views = [view for view in (PICTURES, TEXTS) if has[view, ids].all()]
    if not views:
        raise ValueError("This lesson needs items that have both a picture and a text.")
    values = np.array(
        [model.project(collection.corpus.features(view, ids), view)[:, number - 1] for view in views]
    )
    if len(views) == 2:
        with explanation:
            agreement = np.mean((values[0] > 0) == (values[1] > 0))
            lesson.show("opening", bit=number, agreement=f"{agreement:.0%}", n_items=len(ids))
    together = (values / (values.std(axis=1, keepdims=True) + 1e-30)).mean(axis=0)
    for sign, colour, title in ((1, MINUS, "The −1 end"), (-1, PLUS, "The +1 end")):
        order = np.argsort(sign * together)
        pictures = [str(collection.corpus.items[item].picture) for item in ids[order]]
        distinct = np.sort(np.unique(pictures, return_index=True)[1])
        st.html(f"{swatch(colour)} <b>{title}</b>")
        places = order[distinct[:_AT_EACH_END]]
        show_cards(
            (item_card(collection.corpus, ids[i], facts_line(f"{together[i]:+.1f}")) for i in places), 96
        )
    lesson.show("closing")


def _show_features(lesson: LessonText, collection: Collection, asked: Asked, found: Answer) -> None:
    """Describe the query, and for the modality that it lacks, an item that has one."""
    encoder = collection.corpus.encoder
    if not isinstance(encoder, ClassicEncoder):
        lesson.show("vector", n_features=len(found.query.parts[0][1]))
        show(features.signed_bars(found.query.parts[0][1], "feature", "value"), "vector")
        return
    assert encoder.visual_words and encoder.topic_model
    liked = None if asked.like is None else collection.corpus.place_of(asked.like)
    item, role = (found.hits[0].item, "the first hit's") if liked is None else (liked, "this item's")
    if picture := asked.picture or collection.corpus.thumbnail(item):
        whose = "your picture" if asked.picture else f"{role} picture"
        show_picture(lesson, collection.corpus, encoder.visual_words, picture, whose)
    if text := asked.text or collection.corpus.items[item].text:
        show_text(lesson, encoder.topic_model, text, "your words" if asked.text else f"{role} text")


def _show_xor(collection: Collection, found: Answer, hit: Hit) -> None:
    code, bits = found.hit_codes[hit.rank - 1], collection.model.n_bits
    strips = {
        "The query": bit_strip(found.code, bits),
        "The hit": bit_strip(code, bits),
        f"XOR: {hit.distance} differ": bit_strip(code, bits, found.code),
    }
    show_cards(
        (f'<div class="card">{facts_line(title)}{strip}</div>' for title, strip in strips.items()), 240
    )
    st.html(BIT_LEGEND + item_card(collection.corpus, hit.item, facts_line(f"#{hit.rank}"), wide=True))
