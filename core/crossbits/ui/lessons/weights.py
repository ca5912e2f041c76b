"""The lesson on weighted ranking: which of a query's bits are unsure, and what weighing them gains."""

from collections.abc import Callable

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import PICTURES, TEXTS, Collection
from crossbits.evaluation import Measure
from crossbits.evaluation.metrics import chance_of_any
from crossbits.ui.lessons.common import LESSON_BITS, LessonText, paired
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.live_query import row_card
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.cards import MINUS, PLUS, VERMILION, facts_line, show_cards
from crossbits.ui.shared.charts import bar_trace, bars, figure, point_trace, show
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix

_FIFTHS = ("least sure", "2nd", "3rd", "4th", "surest")
_HITS_SHOWN, _CUTOFF = 8, 10


def _is_sure(values: Matrix) -> NDArray[np.bool_]:
    return np.abs(values) > np.median(np.abs(values), axis=1, keepdims=True)


WEIGHTS: dict[str, Callable[[Matrix], Matrix]] = {
    "signs": np.sign,
    "values": lambda values: values,
    "values times 10": lambda values: 10 * values,
    "surest half": lambda values: np.sign(values) * _is_sure(values),
    "least sure half": lambda values: np.sign(values) * ~_is_sure(values),
}


def trained_on(inputs: RunInputs, seed: int = 0) -> Run:
    """Return the lesson's model."""
    return run(inputs, Setup("cca", {"n_bits": LESSON_BITS}, seed=seed))


def ranked(trained: Run, weights: str) -> NDArray[np.intp]:
    """Return, for each held-out text, the held-out pictures from best to worst. Ties are shuffled."""
    scores = WEIGHTS[weights](trained.held_out[TEXTS]) @ np.where(trained.held_out[PICTURES] > 0, 1, -1).T
    shuffled = np.random.default_rng(0).permutation(len(scores))
    return shuffled[np.argsort(-scores[:, shuffled], axis=1, kind="stable")]


def recall(trained: Run, weights: str) -> Measure:
    """Return the share of held-out texts with a picture of their own group in the top ten."""
    groups = trained.inputs.data.group_ids[trained.split.test]
    matches = groups[ranked(trained, weights)] == groups[:, None]
    chance = chance_of_any(matches.sum(axis=1), len(groups), min(_CUTOFF, len(groups)))
    return Measure(float(matches[:, :_CUTOFF].any(axis=1).mean()), float(chance.mean()))


def agreement_by_sureness(trained: Run) -> list[float]:
    """Return how often a picture's bit is its text's, for each fifth of the bits from the least sure."""
    pictures, texts = trained.held_out
    agrees = np.take_along_axis((pictures > 0) == (texts > 0), np.argsort(np.abs(texts), axis=1), axis=1)
    return [float(part.mean()) for part in np.array_split(agrees, len(_FIFTHS), axis=1)]


def weights(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show one query's unsure bits, and its hits in both orders."""
    trained = trained_on(inputs := paired(collection))
    rows = trained.split.test.tolist()
    lesson.show("opening", n_bits=LESSON_BITS)
    row = settings.select(
        "A held-out text",
        "text",
        rows,
        rows[len(rows) // 3],
        format_func=lambda row: f"{row}: {inputs.describe(row)}",
    )
    picture, text = (values[row] for values in trained.projections)
    order = np.argsort(-np.abs(text))
    sizes, places = np.abs(text[order]), np.arange(1, LESSON_BITS + 1)
    kinds = [("+1", text[order] > 0, PLUS), ("−1", text[order] <= 0, MINUS)]
    traces = [bar_trace(places[has], sizes[has], colour, name=name) for name, has, colour in kinds]
    crosses = np.column_stack([places, sizes + sizes[0] / 12])[((picture > 0) != (text > 0))[order]]
    marker = {"symbol": "x", "size": 11, "color": VERMILION}
    traces.append(point_trace(crosses, marker, name="its picture disagrees"))
    drawn = figure(traces, "bits, the surest first", "size of the value", showlegend=True, barmode="overlay")
    show(drawn, "unsure")

    shares = agreement_by_sureness(trained)
    lesson.show("agreement", n_items=len(rows), least=f"{shares[0]:.0%}", most=f"{shares[-1]:.0%}")
    show(bars({"agreement": shares}, _FIFTHS, "fifth of the text's bits", "share that agree"), "agreement")

    hamming, weighted = recall(trained, "signs"), recall(trained, "values")
    scores = {"hamming": hamming.value, "weighted": weighted.value, "chance": hamming.chance}
    lesson.show("ranking", **{name: f"{value:.2f}" for name, value in scores.items()})
    for title, name in (("In Hamming order", "signs"), ("Weighted", "values")):
        st.markdown(f"**{title}**")
        hits = trained.split.test[ranked(trained, name)[rows.index(row), :_HITS_SHOWN]]
        is_own = inputs.data.group_ids[hits] == inputs.data.group_ids[row]
        facts = (facts_line(f"#{rank}", "its own" if own else "") for rank, own in enumerate(is_own, 1))
        show_cards((row_card(inputs, hit, line) for hit, line in zip(hits, facts, strict=True)), 96)
