"""Why an opened hit is near: what each word and region of the query does to its distance."""

from collections.abc import Sequence
from html import escape

import streamlit as st
from PIL import Image

from crossbits.collection import GRID, Collection, Corpus, Influence, Term, influences
from crossbits.features.pictures import make_thumbnail
from crossbits.utils.strips import data_url

_NEARER, _FURTHER = "0, 158, 115", "213, 94, 0"  # the palette's green and vermilion


def show_why(collection: Collection, terms: Sequence[Term], side: int, item: int) -> None:
    """Draw one model's reasons."""
    query, model = _influences(collection.corpus.key, repr(terms), collection.corpus, terms), collection.model
    if not query:
        return
    gains = [one.bits_gained(query, model, collection.hashed.codes[side, item]) for one in query]
    largest = max([model.n_bits / 16, *(abs(gain) for own in gains for gain in own)])
    parts = (
        _regions(one.picture, own, largest) if one.picture else _words(one, own, largest)
        for one, own in zip(query, gains, strict=True)
    )
    signed = (
        f"<div>{'<small>Minus</small>' * (one.whole.weight < 0)}{part}</div>"
        for one, part in zip(query, parts, strict=True)
    )
    st.html(
        f'<div class="why"><b>Why it is near, by {model.title} with {model.n_bits} bits</b>'
        f"{''.join(signed)}</div>"
    )


def explain_numbers(terms: Sequence[Term]) -> None:
    """Draw what the numbers mean."""
    st.caption(
        "Each word or region of the query was left out in turn, and the rest encoded again. Its number is "
        "how many bits further from this hit the query then lies, so green brought the two codes together. "
        "With nothing left, half the bits differ."
        + " A stored item is read again from its text and its thumbnail."
        * any(term.id is not None for term in terms)
    )


def _words(text: Influence, gains: list[int], largest: float) -> str:
    words = "".join(
        f'<span class="word" style="{_shade(gain, largest)}">{escape(word)} <b>{gain:+}</b></span>'
        for word, gain in zip(text.words, gains, strict=True)
    )
    return words + f"<small>and {text.n_untried:,} more words, not tried</small>" * bool(text.n_untried)


def _regions(picture: Image.Image, gains: list[int], largest: float) -> str:
    cells = "".join(f'<span style="{_shade(gain, largest)}"><b>{gain:+}</b></span>' for gain in gains)
    return (
        f'<div class="regions"><img src="{data_url(make_thumbnail(picture))}" alt="The query">'
        f'<div style="grid-template: repeat({GRID}, 1fr) / repeat({GRID}, 1fr)">{cells}</div></div>'
    )


def _shade(gain: int, largest: float) -> str:
    return f"background: rgba({_NEARER if gain > 0 else _FURTHER}, {0.55 * abs(gain) / largest:.2f})"


@st.cache_resource(max_entries=16, show_spinner="Leaving out each word and region in turn", show_time=True)
def _influences(key: str, spelled: str, _corpus: Corpus, _terms: Sequence[Term]) -> list[Influence]:
    return influences(_corpus, _terms)
