"""The first lesson: what the codes are, and what they buy, with no formula."""

from html import escape

import numpy as np
import streamlit as st

from crossbits.collection import PICTURES, TEXTS, Collection
from crossbits.ui.lessons.text import LessonText
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.cards import byte_size, feature_bytes, picture_html
from crossbits.utils.strips import bit_strip

_MOST_PAIRS = 500
_EXAMPLES = 20


def idea(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show a picture's code beside its own text's and another's, each made from that view alone."""
    if collection.corpus.described.all(axis=0).sum() < 2:
        st.caption("This collection has no captioned pictures to show, so the lesson uses the sample.")
        collection = Collection.sample()
    model, items = collection.model, np.flatnonzero(collection.corpus.described.all(axis=0))
    items = np.random.default_rng(0).permutation(items)[:_MOST_PAIRS]
    pictures, texts = (
        model.encode(collection.corpus.features(view, items), view) for view in (PICTURES, TEXTS)
    )
    own, other = (np.bitwise_count(pictures ^ np.roll(texts, -shift, 0)).sum(axis=1) for shift in (0, 1))
    # The most typical pairs first, so that the example neither flatters the model nor wrongs it.
    examples = np.argsort(abs(own - np.median(own)) + abs(other - np.median(other)), kind="stable")[
        :_EXAMPLES
    ]
    asked = settings.get("pair") or "0"
    number = int(asked) % len(examples) if asked.isascii() and asked.isdigit() and len(asked) < 4 else 0
    shown = examples[number]

    def row(thing: str, code: str, remark: str) -> str:
        return f'{thing}<span class="arrow">→</span>{code}<span>{remark}</span>'

    def text_row(place: int, title: str, distance: int) -> str:
        words = f'<div class="words">{escape(collection.corpus.items[items[place]].text[:300])}</div>'
        differing = bit_strip(texts[place], model.n_bits, pictures[shown])
        remark = f"{title}: <b>{distance}</b> of {model.n_bits} bits differ{differing}"
        return row(words, bit_strip(texts[place], model.n_bits), remark)

    lesson.show("opening", method=model.title, n_bits=model.n_bits)
    picture = picture_html(
        collection.corpus.thumbnail(items[shown]), collection.corpus.items[items[shown]].image or ""
    )
    st.html(
        f'<div class="pair">{row(picture, bit_strip(pictures[shown], model.n_bits), "The picture’s code")}'
        f"{text_row(shown, 'Its own text', own[shown])}"
        f"{text_row((shown + 1) % len(items), 'Another text', other[shown])}</div>"
    )
    lesson.show(
        "closing",
        n_pairs=len(items),
        own=int(np.median(own)),
        other=int(np.median(other)),
        code_size=byte_size(pictures.shape[1]),
        feature_size=byte_size(feature_bytes(collection, PICTURES)),
        million_size=byte_size(10**6 * pictures.shape[1]),
    )
    with st.container(horizontal=True):
        settings.button(
            "Next: work it out by hand", "next", {"lesson": "by_hand", "pair": None}, type="primary"
        )
        settings.button("Another picture", "another-pair", {"pair": (number + 1) % len(examples)})
