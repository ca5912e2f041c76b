"""The lesson that goes from the preset `paper` to ours, one repair at a time."""

from typing import Any

import numpy as np

from crossbits.collection import Collection
from crossbits.hashing.registry import method_class
from crossbits.ui.figures.base import show
from crossbits.ui.figures.training import score_bars
from crossbits.ui.lessons.data import LESSON_BITS, labelled
from crossbits.ui.lessons.text import LessonText
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import Run, Setup, measure, run
from crossbits.ui.state.url import Settings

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
