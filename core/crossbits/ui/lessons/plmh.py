"""The lesson on PLMH."""

import numpy as np
import streamlit as st

from crossbits.collection import Collection
from crossbits.hashing.plmh import reference
from crossbits.hashing.plmh.model import PLMH
from crossbits.ui.lessons.common import LessonText, by_class
from crossbits.ui.playground.data import toy_inputs
from crossbits.ui.playground.figures import toy_plane
from crossbits.ui.playground.runs import Setup, measure, run
from crossbits.ui.shared.charts import heat_map, lines, show
from crossbits.ui.shared.settings import Settings

_BITS = 8


def plmh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Set local boundaries against one global line, and replay the re-weighting."""
    explanation, (left, right) = st.container(), st.columns(2)
    with left:
        n_anchors = settings.slider("Anchors", "anchors", (2, 3, 5, 10, 20, 50), 20)
    with right:
        bit = settings.slider("Bit", "bit", range(1, _BITS + 1), 1)
    with explanation:
        lesson.show("opening", n_anchors=n_anchors)
    runs = [
        run(toy_inputs("rings"), Setup("plmh", {"n_bits": _BITS, "n_anchors": n})) for n in (1, n_anchors)
    ]
    titles = ("One anchor: a global line", f"{n_anchors} anchors: local boundaries")
    for trained, title, column in zip(runs, titles, st.columns(2), strict=True):
        score = measure(trained, "unseen").held_out[0]
        caption = (
            f"Blue is −1, orange +1. Unseen {score.metric} {score.value:.2f}; chance {score.chance:.2f}."
        )
        with column:
            show(toy_plane(trained, 0, bit - 1), f"plane:{title}", title, caption)

    model, rows = runs[1].model, by_class(runs[1], most=60)
    assert isinstance(model, PLMH)
    similar, dissimilar = (f"{share:.0%}" for share in model.violations_[bit - 1])
    lesson.show("objective", bit=bit, rho=model.objective_[bit - 1], similar=similar, dissimilar=dissimilar)
    before, after = (model.pair_weights(rows, done) for done in (bit - 1, bit))
    weights, gains, wrong = st.columns(3)
    with weights:
        drawn = heat_map(after, "second view", "first view", float(np.abs(after).max()))
        show(drawn, "weights", f"Weights after bit {bit}", "Orange pairs should agree, blue ones should not.")
    with gains:
        drawn = heat_map(after - before, "second view", "first view")
        show(drawn, "gains", f"What bit {bit} added", "Only the pairs that it got wrong.")
    with wrong:
        shares = zip(("similar", "dissimilar"), model.violations_.T, strict=True)
        series = {name: (range(1, _BITS + 1), share) for name, share in shares}
        show(lines(series, "bit", "share of pairs"), "violations", "Pairs that each bit gets wrong")
    lesson.show_code(
        reference.fit,
        reference.encode,
        reference.k_median,
        reference.local_coding,
        reference.lift,
        reference.intra_similarity,
        reference.inter_similarity,
        reference.plmh,
        reference.one_bit,
    )
