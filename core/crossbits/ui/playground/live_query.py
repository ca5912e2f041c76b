"""One query against a run's training items, for the playground and the comparison."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import TEXTS
from crossbits.index.hamming import OneQueryIndex
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import card, facts_line, show_cards
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.output import bit_strip


@dataclass(frozen=True)
class LiveQuery:
    """Typed words, or else one view of a held-out row."""

    text: str
    row: int
    view: int


@dataclass(frozen=True, eq=False)
class Found:
    """A query's projection and its hits in the view `searched`."""

    query: LiveQuery
    searched: int
    projection: Matrix
    rows: NDArray[np.intp]
    codes: Codes
    distances: NDArray[np.int32]
    notes: list[str]  # how its words were read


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
    inputs, model = trained.inputs, trained.model
    features, notes = inputs.data.views[query.view][query.row], list[str]()
    asked = TEXTS if query.text else query.view
    if query.text:
        assert inputs.paired is not None
        encoder = inputs.paired.encoder
        features, reading = encoder.query_features(query.text), encoder.read(query.text)
        notes = (
            [*reading.notes, f"Left out: {', '.join(reading.left_out)}"]
            if reading.left_out
            else reading.notes
        )
        if not features.any():
            raise ValueError("The collection has none of these words; try others.")
    searched = (asked + 1) % len(inputs.data.views)
    (projection,), codes = model.project(features[None], asked), trained.database(searched, protocol)
    (distances,), (places,) = OneQueryIndex(codes).search(pack_signs(projection[None]), len(codes))
    rows = trained.split.train[places]
    # A picture with several captions, or a caption of several pictures, is one hit.
    kept = list(islice(_firsts(inputs, rows, searched), k))
    return Found(query, searched, projection, rows[kept], codes[places[kept]], distances[kept], notes)


def show_hits(trained: Run, found: Found) -> None:
    """Draw the query, then its hits."""
    inputs, bits, (code,) = trained.inputs, trained.model.n_bits, pack_signs(found.projection[None])
    facts = facts_line("Query") + bit_strip(code, bits)
    cards = [
        f'<div class="card">{facts}</div>' if found.query.text else row_card(inputs, found.query.row, facts)
    ]
    for place, row in enumerate(found.rows):
        facts = facts_line(f"#{place + 1}", f"distance {found.distances[place]}")
        cards.append(row_card(inputs, row, facts + bit_strip(found.codes[place], bits, code)))
    if found.notes:
        st.caption(plain(" ".join(found.notes)))
    show_cards(cards, 84)


def _firsts(inputs: RunInputs, rows: NDArray[np.intp], view: int) -> Iterator[int]:
    seen = set()
    for place, row in enumerate(rows):
        if (features := inputs.data.views[view][row].tobytes()) not in seen:
            seen.add(features)
            yield place


def row_card(inputs: RunInputs, row: int, facts: str) -> str:
    """Return one row of the data as a card."""
    if inputs.paired:
        item = inputs.paired.item(row)
        return card(inputs.paired.thumbnail(row), item.image, item.text, item.labels, facts)
    (label,) = inputs.classes(np.array([row]))
    return f'<div class="card">{facts}item {row}<div class="labels">{label}</div></div>'
