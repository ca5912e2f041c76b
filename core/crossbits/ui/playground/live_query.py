"""One query against a run's training items, for the playground and the comparison."""

from dataclasses import dataclass
from typing import Any

import streamlit as st

from crossbits.collection import SIDES, TEXTS, Collection, Hits, Query, Term
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import card, facts_line, show_cards
from crossbits.ui.shared.messages import excerpt, plain
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.output import bit_strip


@dataclass(frozen=True)
class LiveQuery:
    """Typed words, or else one view of a held-out row."""

    text: str
    row: int
    view: int

    def searched_view(self, trained: Run) -> int:
        return ((TEXTS if self.text else self.view) + 1) % len(trained.inputs.data.views)

    def hits(self, trained: Run, protocol: str, k: int) -> Hits:
        """Return the nearest training items in Hamming order. A hit's `item` is a place in `split.train`."""
        searched, pairs = self.searched_view(trained), trained.training_pairs
        collection = Collection.of_codes(trained.model, trained.database(searched, protocol), pairs)
        features = trained.inputs.data.views[self.view][self.row]
        terms = [Term(text=self.text)] if self.text else Query.of_features(self.view, features)
        return collection.search(terms=terms, k=k, find=SIDES[searched if pairs else TEXTS], rerank=False)


def choose_held_out(settings: Settings, trained: Run, label: str, name: str, **more: Any) -> int:
    caption = trained.inputs.caption
    titles = {row: f"{row}: {excerpt(caption(row), 40)}" for row in trained.split.test.tolist()}
    rows = list(titles)
    return settings.select(label, name, rows, rows[len(rows) // 3], format_func=titles.get, **more)


def choose_query(settings: Settings, trained: Run) -> LiveQuery:
    """Draw the choice of a held-out item and, where words can be read, a text box."""
    row = choose_held_out(settings, trained, "A held-out item", "item", also=cleared("q"))
    left, right = st.columns([2, 3], gap="xsmall")
    names, also = dict(enumerate(trained.inputs.data.view_names)), cleared("q")
    with left:
        view = settings.select("Ask with its", "view", list(names), 0, format_func=names.get, also=also)
    # With other features, a pretrained model would have to be downloaded to read the words.
    takes_words = trained.inputs.paired and trained.inputs.paired.encoder.has_vocabularies
    with right:
        return LiveQuery(settings.text("Or type words", "q") if takes_words else "", row, view)


def show_hits(trained: Run, query: LiveQuery, hits: Hits) -> None:
    """Draw the query, then its hits."""
    inputs, bits, code = trained.inputs, trained.model.n_bits, hits.trace.code
    facts = facts_line("Query") + bit_strip(code, bits)
    cards = [f'<div class="card">{facts}</div>' if query.text else row_card(inputs, query.row, facts)]
    for hit in hits:
        facts = facts_line(f"#{hit.rank}", f"distance {hit.distance}") + bit_strip(hit.code, bits, code)
        cards.append(row_card(inputs, trained.split.train[hit.item], facts))
    if hits.notes:
        st.caption(plain(" ".join(hits.notes)))
    show_cards(cards, 84)


def row_card(inputs: RunInputs, row: int, facts: str) -> str:
    if inputs.paired:
        item = inputs.paired.item(row)
        return card(inputs.paired.thumbnail(row), item.image, item.text, item.labels, facts)
    return f'<div class="card">{facts}item {row}<div class="labels">{inputs.classes([row])[0]}</div></div>'
