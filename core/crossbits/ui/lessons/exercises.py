"""Exercises: the student predicts how a number moves, runs the experiment, and is told why."""

import tomllib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import streamlit as st

from crossbits.evaluation.dataset import TOYS
from crossbits.ui.app import page_link
from crossbits.ui.lessons import basics, bits
from crossbits.ui.lessons.common import lesson_run, playground_run, sample_inputs
from crossbits.ui.playground.data import relearned, toy_inputs
from crossbits.ui.playground.runs import SPREAD_SEEDS, noise, seed_spread
from crossbits.ui.shared.settings import Settings, cleared, url_text
from crossbits.utils.paths import ASSETS

_ANSWERS: dict[Any, str] = {"rises": "It rises", "stays": "It stays about the same", "falls": "It falls"}
_MOST_EXERCISES = 3
EXERCISE_SETTINGS = [f"{name}{n}" for name in ("guess", "ran") for n in range(1, _MOST_EXERCISES + 1)]


class Measurement(NamedTuple):
    """A number, what it is, and its standard deviation over seeds at the same settings."""

    value: float
    name: str
    spread: float = 0.0


@dataclass(frozen=True)
class Exercise:
    """One entry of assets/lessons/exercises.toml, which explains the fields."""

    question: str
    after: dict[str, Any]
    answer: str
    reason: str
    before: dict[str, Any] = field(default_factory=dict)
    direction: int = 1
    experiment: str | None = None

    @property
    def setups(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return self.before, {**self.before, **self.after}

    def measure(self, setup: dict[str, Any]) -> Measurement:
        """Run the experiment at one of its `setups`."""
        if self.experiment == "objective by hand":
            return Measurement(basics.steps(**setup)[-1].objective, "the objective")
        if self.experiment == "distance by hand":
            distances = basics.steps(**setup)[-1].distances(basics.QUERIES["tomato"])
            return Measurement(distances[basics.ITEMS.index("🚕 taxi")], "Hamming distance")
        if self.experiment == "recall by weights":
            runs = [lesson_run(sample_inputs(), "cca", seed) for seed in range(SPREAD_SEEDS)]
            values, chances = zip(*(bits.recall(one, setup["weights"]) for one in runs), strict=True)
            name = f"{runs[0].model.title} on the sample; unseen recall@10, chance {chances[0]:.2f}"
            return Measurement(values[0], name, float(np.std(values, ddof=1)))
        return _playground_score(self.direction, **setup)


def _playground_score(direction: int, **setup: Any) -> Measurement:
    """Return the score that the playground shows with these settings in its URL."""
    data, protocol = setup.pop("data", "sample"), setup.pop("protocol", "unified")
    inputs = toy_inputs(data) if data in TOYS else sample_inputs(setup.pop("encoder", "classic"))
    if "topics" in setup:
        inputs = relearned(inputs, None, setup.pop("topics"))
    if "weight1" in setup:
        setup["view_weights"] = 1.0, setup.pop("weight1")
    trained = playground_run(inputs, **setup)
    score = trained.scores(protocol)[direction]
    model = f"{trained.model.title} trained on {len(trained.split.train)} items of the {data}"
    name = f"{model}; {score.direction} {score.metric}, {score.protocol}, chance {score.chance:.2f}"
    return Measurement(score.value, name, seed_spread(inputs, trained.setup, protocol)[direction])


def outcome(before: Measurement, after: Measurement) -> tuple[str, float]:
    """Return whether the number "rises", "stays" or "falls", and the largest change that counts as none."""
    change, limit = after.value - before.value, noise(max(before.spread, after.spread), same_seed=True)
    if abs(change) <= limit:
        return "stays", limit
    return "rises" if change > 0 else "falls", limit


def exercises_of(lesson: str) -> list[Exercise]:
    listed = tomllib.loads((ASSETS / "lessons" / "exercises.toml").read_text(encoding="utf-8"))
    return [Exercise(**entry) for entry in listed.get(lesson, [])[:_MOST_EXERCISES]]


def playground_link(setup: dict[str, Any]) -> dict[str, str]:
    """Return the playground's settings for one side of an exercise."""
    return {"collection": "sample", "encoder": "classic"} | {name: url_text(v) for name, v in setup.items()}


def show_exercises(settings: Settings, lesson: str) -> None:
    """Draw a lesson's exercises. An answer is shown only once it has been predicted and run."""
    if exercises := exercises_of(lesson):
        st.markdown("#### Predict, then run")
    for number, exercise in enumerate(exercises, 1):
        ran = f"ran{number}"
        with st.container(border=True, gap="xsmall", key=f"exercise-{number}"):
            st.markdown(f"**{number}.** {exercise.question}")
            label, titles = f"Your prediction for exercise {number}", {None: "No prediction yet"} | _ANSWERS
            options = {"format_func": titles.get, "also": cleared(ran), "label_visibility": "collapsed"}
            guess = settings.segments(label, f"guess{number}", list(titles), None, **options)
            if guess and settings.get(ran):
                _show_answer(settings, exercise, guess)
            else:
                settings.button("Run it", f"run-{lesson}-{number}", {ran: True}, disabled=not guess)


def _show_answer(settings: Settings, exercise: Exercise, guess: str) -> None:
    with st.spinner("Running it"):
        before, after = map(exercise.measure, exercise.setups)
    happened, limit = outcome(before, after)
    (st.success if guess == happened else st.info)(
        f"**{'Right' if guess == happened else 'Not so'}. {_ANSWERS[happened]}:** {before.value:.3g} → "
        f"{after.value:.3g} ({after.name}). {exercise.reason}"
    )
    if limit:
        st.caption(f"By {SPREAD_SEEDS} seeds at each of these settings, a change up to {limit:.3f} is noise.")
    if not exercise.experiment:
        with st.container(horizontal=True):
            for label, setup in zip(("Open it before", "Open it after"), exercise.setups, strict=True):
                page_link(settings, "playground", label, playground_link(setup))
