"""One query against a run's training items, for the playground and the comparison."""

from dataclasses import dataclass

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import SIDES, TEXTS, Collection, Hits, Query, Term
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import card, facts_line, show_cards
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.output import bit_strip


@dataclass(frozen=True)
class LiveQuery:
    """Typed words, or else one view of a held-out row."""

    text: str
    row: int
    view: int


@dataclass(frozen=True, eq=False)
class Found:
    """A query's hits in the view `searched`, and those hits' rows of the data."""

    query: LiveQuery
    searched: int
    hits: Hits
    rows: NDArray[np.intp]


def choose_query(settings: Settings, trained: Run) -> LiveQuery:
    """Draw the choice of a held-out item and, where words can be read, a text box."""
    inputs, test = trained.inputs, trained.split.test.tolist()
    names = inputs.data.view_names
    item, (side, words) = st.container(), st.columns([2, 3], gap="xsmall")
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


def find_hits(trained: Run, query: LiveQuery, protocol: str, k: int) -> Found:
    """Return the query's nearest training items, in Hamming order."""
    views, pairs = trained.inputs.data.views, trained.training_pairs
    searched = ((TEXTS if query.text else query.view) + 1) % len(views)
    collection = Collection.of_codes(trained.model, trained.database(searched, protocol), pairs)
    terms = (
        [Term(text=query.text)] if query.text else Query.of_features(query.view, views[query.view][query.row])
    )
    hits = collection.search(terms=terms, k=k, find=SIDES[searched if pairs else TEXTS], rerank=False)
    return Found(query, searched, hits, trained.split.train[[hit.item for hit in hits]])


def show_hits(trained: Run, found: Found) -> None:
    """Draw the query, then its hits."""
    inputs, bits, code = trained.inputs, trained.model.n_bits, found.hits.trace.code
    facts = facts_line("Query") + bit_strip(code, bits)
    cards = [
        f'<div class="card">{facts}</div>' if found.query.text else row_card(inputs, found.query.row, facts)
    ]
    for hit, row in zip(found.hits, found.rows, strict=True):
        facts = facts_line(f"#{hit.rank}", f"distance {hit.distance}")
        cards.append(row_card(inputs, row, facts + bit_strip(hit.code, bits, code)))
    if found.hits.notes:
        st.caption(plain(" ".join(found.hits.notes)))
    show_cards(cards, 84)


def row_card(inputs: RunInputs, row: int, facts: str) -> str:
    """Return one row of the data as a card."""
    if inputs.paired:
        item = inputs.paired.item(row)
        return card(inputs.paired.thumbnail(row), item.image, item.text, item.labels, facts)
    (label,) = inputs.classes(np.array([row]))
    return f'<div class="card">{facts}item {row}<div class="labels">{label}</div></div>'
