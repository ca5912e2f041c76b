"""The lessons on single bits: what one of them means, and what weighing a query's unsure ones gains."""

from collections import Counter
from collections.abc import Callable
from html import escape

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import PICTURES, TEXTS, Collection
from crossbits.evaluation import Measure
from crossbits.evaluation.metrics import cosine_recall
from crossbits.features.words import split_words
from crossbits.ui.lessons.common import LessonText, lesson_inputs, lesson_run
from crossbits.ui.playground.live_query import choose_held_out, row_card
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import MINUS, PLUS, VERMILION, facts_line, item_card, show_cards, swatch
from crossbits.ui.shared.charts import bar_trace, bars, figure, point_trace, show
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix

_FIFTHS = ("least sure", "2nd", "3rd", "4th", "surest")
_MOST_PAIRS = 3_000
_IN_A_ROW = 8
_MOST_WORDS, _WORDS_A_SIDE, _NAMED_BITS = 300, 2, 4
_BEYOND_LUCK = 5  # standard deviations, which hardly any of so many words and bits reaches by chance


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

    lesson.show("opening")
    lesson.show("named" if named else "unnamed")
    offers = st.container(horizontal=True, gap="xsmall")
    number = settings.slider("Bit", "bit", range(1, model.n_bits + 1), next(iter(named), 1))
    with offers:
        for offered, sides in named.items():
            label = plain(f"Bit {offered}: {' versus '.join(map(', '.join, sides))}")
            kind = "primary" if offered == number else "secondary"
            settings.button(label, f"bit-{offered}", {"bit": offered}, type=kind)
    if len(views) == 2:
        agreement = np.mean(np.equal(*(values[:, :, number - 1] > 0)))
        lesson.show("agreement", bit=number, agreement=agreement, n_items=len(ids))
    ends, column = ((1, MINUS, "The −1 end"), (-1, PLUS, "The +1 end")), together[:, number - 1]
    for (sign, colour, title), words in zip(ends, named.get(number, ({}, {})), strict=True):
        order = np.argsort(sign * column)
        pictures = [str(collection[item].picture) for item in ids[order]]
        distinct = np.sort(np.unique(pictures, return_index=True)[1])
        facts = (f"{share:.0%} of the items with “{word}” are on this side." for word, share in words.items())
        st.html(f"{swatch(colour)} <b>{title}.</b> {escape(' '.join(facts))}")
        places = order[distinct[:_IN_A_ROW]]
        show_cards((item_card(collection, ids[i], facts_line(f"{column[i]:+.1f}")) for i in places), 96)
    lesson.show("closing")


def named_bits(texts: list[str], is_plus: NDArray[np.bool_]) -> dict[int, list[dict[str, float]]]:
    """Return the few bits, counted from 1, whose two sides correlate most with words of the texts.

    Each has its -1 side's words and then its +1 side's, with the share of a word's items that are on it.
    """
    used = [dict.fromkeys(split_words(text[:300], accents=True)) for text in texts]
    words = [word for word, _ in Counter(word for text in used for word in text).most_common(_MOST_WORDS)]
    has = np.array([[word in text for text in used] for word in words], float).reshape(-1, len(texts))
    # A word's correlation with a bit, times the root of the number of items: about 1 in size by luck.
    spread = np.outer(has.std(axis=1), is_plus.std(axis=0)) * np.sqrt(len(texts))
    z_scores = has @ (is_plus - is_plus.mean(axis=0)) / (spread + 1e-9)
    named: dict[int, list[dict[str, float]]] = {}
    while len(named) < _NAMED_BITS:
        weaker_side = np.minimum(z_scores.max(axis=0, initial=0), -z_scores.min(axis=0, initial=0))
        if weaker_side[best := int(weaker_side.argmax())] < _BEYOND_LUCK:
            break
        named[best + 1] = []
        for sign, is_here in ((-1, ~is_plus[:, best]), (1, is_plus[:, best])):
            leaning = sign * z_scores[:, best]
            chosen = [i for i in np.argsort(-leaning)[:_WORDS_A_SIDE] if leaning[i] >= _BEYOND_LUCK]
            named[best + 1].append({words[i]: float(is_here[has[i] > 0].mean()) for i in chosen})
            z_scores[chosen] = 0  # so that the next bit is about something else
        z_scores[:, best] = 0
    return named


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
        hits = rows[np.argsort(-codes @ WEIGHTS[name](text), kind="stable")[:_IN_A_ROW]]
        is_own = inputs.data.group_ids[hits] == inputs.data.group_ids[row]
        facts = (facts_line(f"#{rank}", "its own" if own else "") for rank, own in enumerate(is_own, 1))
        show_cards((row_card(inputs, hit, line) for hit, line in zip(hits, facts, strict=True)), 96)
