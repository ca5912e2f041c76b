"""The lessons that set scores side by side: repairs, baselines, protocols, and features against hashing."""

from typing import Any

import numpy as np
import streamlit as st

from crossbits.collection import Collection
from crossbits.evaluation import score
from crossbits.evaluation.metrics import cosine_recall
from crossbits.hashing.baselines.cca import CCAITQ
from crossbits.hashing.registry import method_class, method_title
from crossbits.ui.lessons.common import LESSON_BITS, LessonText, labelled, playground_run, sample_inputs
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.figures import score_bars
from crossbits.ui.playground.runs import Run, Setup, measure, run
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
        "+ convergence": {"accelerate": True, "gamma": 0.1, "max_iter": 200},
    },
    "plmh": {
        "+ pairing": {"use_pairing": True},
        "+ balance": {"balance": True},
        "+ smaller mu": {"mu": 0.1},
        "+ all labels": {"pair_share": 1.0, "n_nearest_anchors": None},
    },
}
_PROTOCOLS = ("unified", "per-modality", "unseen")
# At its default mu, UCMFH stops far from converged, and whitening only leaves it further off.
_CONTENDERS = {
    "CCA + ITQ": ("cca", {}),
    "UCMFH": ("ucmfh", {"mu": 1.0}),
    "UCMFH, whitened": ("ucmfh", {"mu": 1.0, "whiten": 1.0}),
}


def ladder(inputs: RunInputs, method: str) -> dict[str, Run]:
    """Return the run of the preset `paper`, and one more for each step, which keeps the steps before it."""
    parameters, runs = {**method_class(method).presets["paper"], "n_bits": LESSON_BITS}, {}
    for name, change in {"paper": {}, **STEPS[method]}.items():
        parameters = parameters | change
        runs[name] = run(inputs, Setup(method, parameters, _MOST_ITEMS))
    return runs


def agreement(trained: Run) -> float:
    """Return the share of the training items' unified bits that their pictures alone reproduce."""
    learned = np.unpackbits(trained.model.codes_, axis=1, count=trained.model.n_bits)
    return float(np.mean(learned == (trained.projections[0][trained.split.train] > 0)))


def repairs(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Score SCMFH and PLMH after each repair."""
    lesson.show("opening")
    inputs = labelled(collection)
    runs = ladder(inputs, "scmfh")
    printed, regressed = (f"{agreement(runs[name]):.0%}" for name in ("paper", "+ regression"))
    lesson.show("scmfh", printed=printed, regressed=regressed)
    _show_ladder(lesson, runs, "unified")
    lesson.show("plmh")
    _show_ladder(lesson, ladder(inputs, "plmh"), "per-modality")
    lesson.show("closing")


def _show_ladder(lesson: LessonText, runs: dict[str, Run], protocol: str) -> None:
    scores = {name: measure(trained, protocol).held_out for name, trained in runs.items()}
    gains = np.diff([np.mean([one.value for one in both]) for both in scores.values()])
    first = runs["paper"]
    show(score_bars(scores, first.model.title, f"{protocol} mAP@50, {LESSON_BITS} bits"), first.setup.method)
    best = list(runs)[1 + int(gains.argmax())].removeprefix("+ ")
    lesson.show("gain", n_items=len(first.split.train), best=best, gain=f"{gains.max():+.2f}")


def baselines(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Score the baselines beside UCMFH, and give each one's objective."""
    lesson.show("opening")
    inputs = labelled(collection)
    methods = ("ucmfh", "cca", "cvh", "imh", "cmssh", "scm", "random")
    runs = {method: playground_run(inputs, method) for method in methods}
    scores = {method_title(method): measure(trained, "unseen").held_out for method, trained in runs.items()}
    show(score_bars(scores, "method", f"unseen mAP@50, {LESSON_BITS} bits"), "scores")
    cca = runs["cca"].model
    assert isinstance(cca, CCAITQ)
    last = {method: runs[method].model.objective_[-1] for method in ("cmssh", "scm")}
    lesson.show("methods", correlation=cca.correlations_[0], n_bits=LESSON_BITS, **last)


def protocols(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Score one model under each protocol."""
    inputs, explanation = labelled(collection), st.container()
    method = settings.segments(
        "Method", "model", ("ucmfh", "scmfh", "kcmfh"), "ucmfh", format_func=method_title
    )
    trained = playground_run(inputs, method)  # as the exercises are, so that their numbers agree
    scores = {protocol: measure(trained, protocol).held_out for protocol in _PROTOCOLS}
    with explanation:
        unified, alone, unseen = (round(both[1].value, 3) for both in scores.values())
        steps = {"from_codes": f"{alone - unified:+.3f}", "from_items": f"{unseen - alone:+.3f}"}
        sizes = {"n_train": len(trained.split.train), "n_test": len(trained.split.test)}
        values = {"unified": unified, "alone": alone, "unseen": unseen}
        lesson.show("opening", method=method_title(method), **values, **steps, **sizes)
    show(score_bars(scores, "protocol", f"mAP@50, {LESSON_BITS} bits"), "scores")
    lesson.show("metric", chance=f"{scores['unified'][1].chance:.2f}")


def features(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Set a change of features against the loss from hashing."""
    explanation = st.container()
    bits = settings.slider("Bits", "length", (8, 16, 32, 64, 128), LESSON_BITS)
    recalls: dict[str, list[float]] = {}
    values: dict[str, str] = {}
    for encoder in ("plain", "classic", "siglip"):
        inputs = sample_inputs(encoder)
        runs = [run(inputs, Setup(method, {"n_bits": bits, **more})) for method, more in _CONTENDERS.values()]
        hashed = [score(r.model, inputs.data, r.split, "unseen", "recall@10")[1].value for r in runs]
        (pictures, texts), groups = runs[0].held_out, inputs.data.group_ids[runs[0].split.test]
        real = cosine_recall(texts, pictures, groups, groups)
        recalls[encoder_title(encoder)] = [real.value, *hashed]
        values |= {encoder: f"{hashed[0]:.2f}", f"{encoder}_loss": f"{real.value - hashed[0]:.2f}"}
        values[f"{encoder}_whitening"] = f"{hashed[2] - hashed[1]:+.2f}"
    with explanation:
        sizes = {"n_bytes": bits // 8, "vector_bytes": 4 * inputs.data.views[0].shape[1]}
        lesson.show(
            "opening", n_test=len(groups), n_bits=bits, chance=f"{real.chance:.2f}", **sizes, **values
        )
    names = ["CCA before the sign", *_CONTENDERS]
    recalls["chance"] = [real.chance] * len(names)
    show(bars(recalls, names, "method", "unseen recall@10", height=300), "features")
    lesson.show("closing", **values)
