"""The lesson on weighted ranking: which of a query's bits are unsure, and what weighing them gains."""

from collections.abc import Callable

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import PICTURES, Collection
from crossbits.evaluation import Measure
from crossbits.evaluation.metrics import cosine_recall
from crossbits.ui.lessons.common import LessonText, lesson_inputs, lesson_run
from crossbits.ui.playground.live_query import choose_held_out, row_card
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import MINUS, PLUS, VERMILION, facts_line, show_cards
from crossbits.ui.shared.charts import bar_trace, bars, figure, point_trace, show
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix

_FIFTHS = ("least sure", "2nd", "3rd", "4th", "surest")
_HITS_SHOWN = 8


def _is_sure(values: Matrix) -> NDArray[np.bool_]:
    return np.abs(values) > np.median(np.abs(values), axis=1, keepdims=True)


WEIGHTS: dict[str, Callable[[Matrix], Matrix]] = {
    "signs": np.sign,
    "values": lambda values: values,
    "values times 10": lambda values: 10 * values,
    "surest half": lambda values: np.sign(values) * _is_sure(values),
    "least sure half": lambda values: np.sign(values) * ~_is_sure(values),
}


def recall(trained: Run, weights: str | None) -> Measure:
    """Return the held-out texts' recall@10 with these `WEIGHTS`, or with the real values on both sides."""
    pictures, texts = trained.held_out
    if weights:  # all codes have one length, so the cosine ranks them as the weighted sum does
        pictures, texts = np.where(pictures > 0, 1.0, -1.0), WEIGHTS[weights](texts)
    groups = trained.inputs.data.group_ids[trained.split.test]
    return cosine_recall(texts, pictures, groups, groups)


def agreement_by_sureness(trained: Run) -> list[float]:
    """Return how often a picture's bit is its text's, for each fifth of the bits from the least sure."""
    pictures, texts = trained.held_out
    agrees = np.take_along_axis((pictures > 0) == (texts > 0), np.argsort(np.abs(texts), axis=1), axis=1)
    return [float(part.mean()) for part in np.array_split(agrees, len(_FIFTHS), axis=1)]


def weights(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show one query's unsure bits, and its hits in both orders."""
    inputs = lesson_inputs(collection)
    trained = lesson_run(inputs, "cca")
    lesson.show("opening", n_bits=trained.model.n_bits)
    row = choose_held_out(settings, trained, "A held-out text", "text")
    picture, text = (values[row] for values in trained.projections)
    order = np.argsort(-np.abs(text))
    sizes, places = np.abs(text[order]), np.arange(1, len(text) + 1)
    kinds = [("+1", text[order] > 0, PLUS), ("−1", text[order] <= 0, MINUS)]
    traces = [bar_trace(places[has], sizes[has], colour, name=name) for name, has, colour in kinds]
    crosses = np.column_stack([places, sizes + sizes[0] / 12])[((picture > 0) != (text > 0))[order]]
    marker = {"symbol": "x", "size": 11, "color": VERMILION}
    traces.append(point_trace(crosses, marker, name="its picture disagrees"))
    drawn = figure(traces, "bits, the surest first", "size of the value", showlegend=True, barmode="overlay")
    show(drawn, "unsure")

    shares = agreement_by_sureness(trained)
    lesson.show("agreement", n_items=len(trained.split.test), least=shares[0], most=shares[-1])
    show(bars({"agreement": shares}, _FIFTHS, "fifth of the text's bits", "share that agree"), "agreement")

    hamming, weighted = recall(trained, "signs"), recall(trained, "values")
    lesson.show("ranking", hamming=hamming.value, weighted=weighted.value, chance=hamming.chance)
    rows = np.random.default_rng(0).permutation(trained.split.test)  # which breaks ties at random
    codes = np.where(trained.projections[PICTURES][rows] > 0, 1, -1)
    for title, name in (("In Hamming order", "signs"), ("Weighted", "values")):
        st.markdown(f"**{title}**")
        hits = rows[np.argsort(-codes @ WEIGHTS[name](text), kind="stable")[:_HITS_SHOWN]]
        is_own = inputs.data.group_ids[hits] == inputs.data.group_ids[row]
        facts = (facts_line(f"#{rank}", "its own" if own else "") for rank, own in enumerate(is_own, 1))
        show_cards((row_card(inputs, hit, line) for hit, line in zip(hits, facts, strict=True)), 96)
