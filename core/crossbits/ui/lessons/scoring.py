"""The lessons that set scores side by side: baselines, protocols, and features against hashing."""

import streamlit as st

from crossbits.collection import Collection
from crossbits.evaluation import score
from crossbits.evaluation.unhashed import cosine_recall
from crossbits.hashing.baselines.cca import CCAITQ
from crossbits.hashing.registry import method_title
from crossbits.ui.figures.base import bars, show
from crossbits.ui.figures.training import score_bars
from crossbits.ui.lessons.data import LESSON_BITS, labelled, playground_run, sample_inputs
from crossbits.ui.lessons.text import LessonText
from crossbits.ui.state.collections import encoder_title
from crossbits.ui.state.runs import Setup, measure, run
from crossbits.ui.state.url import Settings

_PROTOCOLS = ("unified", "per-modality", "unseen")
# At its default mu, UCMFH stops far from converged, and whitening only leaves it further off.
_CONTENDERS = {
    "CCA + ITQ": ("cca", {}),
    "UCMFH": ("ucmfh", {"mu": 1.0}),
    "UCMFH, whitened": ("ucmfh", {"mu": 1.0, "whiten": 1.0}),
}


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
