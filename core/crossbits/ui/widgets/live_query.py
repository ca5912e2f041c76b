"""One query against a run's training items, for the playground and the comparison."""

from dataclasses import dataclass

import numpy as np
import streamlit as st

from crossbits.collection import PICTURES, Term
from crossbits.index import HammingIndex
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import Run
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.cards import bit_strip, facts_line, hit_card, item_card, show_cards
from crossbits.ui.widgets.messages import plain


@dataclass(frozen=True)
class LiveQuery:
    """Typed words, or else one view of a held-out row."""

    text: str
    row: int
    view: int


def choose_query(settings: Settings, trained: Run) -> LiveQuery:
    """Draw the choice of a held-out item and, where words can be read, a text box."""
    inputs, test = trained.inputs, trained.split.test.tolist()
    names = inputs.data.view_names
    item, side, words = st.columns([2, 1, 2])
    with item:
        row = settings.select(
            "A held-out item",
            "item",
            test,
            test[len(test) // 3],
            format_func=lambda row: f"{row}: {inputs.describe(row)[:40]}",
            also=cleared("q"),
        )
    with side:
        view = settings.select(
            "Ask with its", "view", range(len(names)), 0, format_func=names.__getitem__, also=cleared("q")
        )
    text = ""
    # A pretrained model would have to be downloaded to read them.
    if inputs.paired and inputs.paired.encoder.has_vocabularies:
        with words:
            text = settings.text("Or type words", "q")
    return LiveQuery(text, row, view)


def show_hits(trained: Run, query: LiveQuery, k: int) -> None:
    """Draw the query, then its nearest training items in Hamming order."""
    inputs = trained.inputs
    features = inputs.data.views[query.view][query.row]
    if inputs.paired is None:
        code = trained.model.encode(features[None], query.view)
        codes = trained.database((query.view + 1) % len(inputs.data.views))
        (distances,), (places,) = HammingIndex(codes).search(code, k)
        bits = trained.model.n_bits
        cards = [_row_card(inputs, query.row, facts_line("Query") + bit_strip(code[0], bits))]
        for rank, (distance, place) in enumerate(zip(distances, places, strict=True), 1):
            facts = facts_line(f"#{rank}", f"distance {distance}") + bit_strip(codes[place], bits, code[0])
            cards.append(_row_card(inputs, trained.split.train[place], facts))
    else:
        term = (
            Term(text=query.text)
            if query.text
            else Term(image=features)
            if query.view == PICTURES
            else Term(text=features)
        )
        found = trained.subset.explain([term], k, reranked=False, among=trained.training_mask())
        facts = facts_line("Query") + bit_strip(found.code, trained.model.n_bits)
        cards = [
            f'<div class="card">{facts}</div>' if query.text else item_card(trained.subset, query.row, facts)
        ]
        cards += [hit_card(trained.subset, found, hit) for hit in found.hits]
        if found.query.unknown_words:
            st.caption(plain(f"Left out: {', '.join(found.query.unknown_words)}"))
    show_cards(cards, 96)


def _row_card(inputs: RunInputs, row: int, facts: str) -> str:
    (label,) = inputs.classes(np.array([row]))
    return f'<div class="card">{facts}item {row}<div class="labels">{label}</div></div>'
