"""The lessons that set scores side by side: repairs, baselines, protocols, and features against hashing."""

from typing import Any

import numpy as np
import streamlit as st

from crossbits.collection import Collection
from crossbits.evaluation import Score, score
from crossbits.hashing.baselines.cca import CCAITQ
from crossbits.hashing.registry import method_class, method_title
from crossbits.ui.lessons.bits import recall
from crossbits.ui.lessons.common import LessonText, lesson_inputs, lesson_run, playground_run, sample_inputs
from crossbits.ui.playground.controls import FIRST_BITS
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.charts import bars, show
from crossbits.ui.shared.collections import encoder_title
from crossbits.ui.shared.settings import Settings

_MOST_ITEMS = 1_000  # keeps eleven fits to a few seconds
# In the order that benchmarks/results/repairs.py chose on validation items of Wiki.
STEPS: dict[str, dict[str, dict[str, Any]]] = {
    "scmfh": {
        "+ regression": {"hash_function": "ridge"},
        "+ start": {"init": "labels"},
        "+ kernel": {"hash_function": "kernel"},
        "+ scaling": {"scaling": "auto"},
        "+ rotation": {"rotate": True},
        "+ convergence": {"accelerate": True, "gamma": 0.3, "max_iter": 200},
    },
    "plmh": {
        "+ pairing": {"use_pairing": True},
        "+ balance": {"balance": True},
        "+ smaller mu": {"mu": 0.1},
        "+ all labels": {"pair_share": 1.0, "n_nearest_anchors": None},
    },
}


def repairs(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Score SCMFH and PLMH from the preset `paper` on, each step keeping the steps before it."""
    lesson.show("opening")
    inputs = lesson_inputs(collection, needs_labels=True)
    for method, protocol in (("scmfh", "unified"), ("plmh", "per-modality")):
        parameters, runs = {**method_class(method).presets["paper"], "n_bits": FIRST_BITS}, {}
        for name, change in {"paper": {}, **STEPS[method]}.items():
            parameters = parameters | change
            runs[name] = run(inputs, Setup(method, parameters, _MOST_ITEMS))
        if method == "scmfh":
            lesson.show(method, printed=_agreement(runs["paper"]), regressed=_agreement(runs["+ regression"]))
        else:
            lesson.show(method)
        scores = {name: trained.scores(protocol) for name, trained in runs.items()}
        _show_bars(scores, method_title(method), f"{protocol} mAP@50")
        gains = np.diff([np.mean([one.value for one in both]) for both in scores.values()])
        best = list(STEPS[method])[gains.argmax()].removeprefix("+ ")
        lesson.show("gain", n_items=len(runs["paper"].split.train), best=best, gain=gains.max())
    lesson.show("closing")


def _agreement(trained: Run) -> float:
    """Return the share of the training items' unified bits that their pictures alone reproduce."""
    learned = np.unpackbits(trained.model.codes_, axis=1, count=trained.model.n_bits)
    return float(np.mean(learned == (trained.projections[0][trained.split.train] > 0)))


def _show_bars(scores: dict[str, list[Score]], varied: str, metric: str) -> None:
    """Draw each named run's score in each direction, beside chance."""
    series = {same[0].direction: [one.value for one in same] for same in zip(*scores.values(), strict=True)}
    series["chance"] = [both[0].chance for both in scores.values()]
    show(bars(series, list(scores), varied, f"{metric}, {FIRST_BITS} bits", height=300), varied)


def baselines(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Score the baselines beside UCMFH, and give each one's objective."""
    lesson.show("opening")
    inputs = lesson_inputs(collection, needs_labels=True)
    methods = ("ucmfh", "cca", "cvh", "imh", "cmssh", "scm", "random")
    runs = {method: playground_run(inputs, method) for method in methods}
    _show_bars({one.model.title: one.scores("unseen") for one in runs.values()}, "method", "unseen mAP@50")
    cca = runs["cca"].model
    assert isinstance(cca, CCAITQ)
    objectives = {method: runs[method].model.objective_[-1] for method in ("cmssh", "scm")}
    lesson.show("methods", correlation=cca.correlations_[0], n_bits=FIRST_BITS, **objectives)


def protocols(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Score one model under each protocol."""
    inputs, explanation = lesson_inputs(collection, needs_labels=True), st.container()
    unifying = "ucmfh", "scmfh", "kcmfh"
    method = settings.segments("Method", "model", unifying, "ucmfh", format_func=method_title)
    trained = playground_run(inputs, method)  # as the exercises are, so that their numbers agree
    scores = {protocol: trained.scores(protocol) for protocol in ("unified", "per-modality", "unseen")}
    with explanation:
        unified, alone, unseen = (round(both[1].value, 3) for both in scores.values())
        steps = {"from_codes": alone - unified, "from_items": unseen - alone}
        sizes = {"n_train": len(trained.split.train), "n_test": len(trained.split.test)}
        values = {"unified": unified, "alone": alone, "unseen": unseen}
        lesson.show("opening", method=trained.model.title, **values, **steps, **sizes)
    _show_bars(scores, "protocol", "mAP@50")
    lesson.show("metric", chance=scores["unified"][1].chance)


def features(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Set a change of features against the loss from hashing."""
    explanation, recalls = st.container(), {}
    values: dict[str, float] = {}
    bits = settings.slider("Bits", "length", (8, 16, 32, 64, 128), FIRST_BITS)
    for encoder in ("plain", "classic", "siglip"):
        inputs = sample_inputs(encoder)
        runs = [lesson_run(inputs, "cca", n_bits=bits)]
        runs += [lesson_run(inputs, "ucmfh", n_bits=bits, whiten=whiten) for whiten in (0.0, 1.0)]
        hashed = [score(one.model, inputs.data, one.split, "unseen", "recall@10")[1].value for one in runs]
        real, chance = recall(runs[0], None)
        recalls[encoder_title(encoder)] = [real, *hashed]
        values |= {encoder: hashed[0], f"{encoder}_loss": real - hashed[0]}
        values[f"{encoder}_whitening"] = hashed[2] - hashed[1]
    with explanation:
        sizes = {"n_bytes": bits // 8, "vector_bytes": 4 * inputs.data.views[0].shape[1]}
        lesson.show("opening", n_test=len(runs[0].split.test), n_bits=bits, chance=chance, **sizes, **values)
    names = ["CCA before the sign", "CCA + ITQ", "UCMFH", "UCMFH, whitened"]
    recalls["chance"] = [chance] * len(names)
    show(bars(recalls, names, "method", "unseen recall@10", height=300), "features")
    lesson.show("closing", **values)
