"""Exercises: the student predicts how a number moves, runs the experiment, and is told why."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import streamlit as st

from crossbits.evaluation.dataset import TOYS
from crossbits.ui.app import page_link
from crossbits.ui.lessons import basics, weights
from crossbits.ui.lessons.common import playground_run, sample_inputs
from crossbits.ui.playground.controls import FIRST_SIZE
from crossbits.ui.playground.data import relearned, toy_inputs
from crossbits.ui.playground.runs import SPREAD_SEEDS, measure, noise, seed_spread
from crossbits.ui.shared.settings import Settings, cleared, spelled
from crossbits.utils.paths import ASSETS

ANSWERS = {"rises": "It rises", "stays": "It stays about the same", "falls": "It falls"}
_MOST_EXERCISES = 3
EXERCISE_SETTINGS = [f"{name}{n}" for name in ("guess", "ran") for n in range(1, _MOST_EXERCISES + 1)]


class Reading(NamedTuple):
    """A number, what it is, and its standard deviation over seeds at the same settings."""

    value: float
    name: str
    spread: float = 0.0


def _playground_score(
    direction: int,
    data: str = "collection",
    encoder: str = "classic",
    topics: int | None = None,
    method: str = "ucmfh",
    protocol: str = "unified",
    size: int = FIRST_SIZE,
    weight1: float | None = None,
    **parameters: Any,
) -> Reading:
    inputs = toy_inputs(data) if data in TOYS else relearned(sample_inputs(encoder), None, topics)
    parameters |= {} if weight1 is None else {"view_weights": (1.0, weight1)}
    trained = playground_run(inputs, method, size, **parameters)
    score = measure(trained, protocol).held_out[direction]
    where = f"{len(trained.split.train)} items of the {data if data in TOYS else 'sample'}"
    name = f"{score.direction} {score.metric}, {score.protocol}, chance {score.chance:.2f}"
    spreads = seed_spread(inputs, trained.setup, protocol)
    assert spreads, "An exercise's settings must train on every seed."
    return Reading(score.value, f"{trained.model.title} trained on {where}; {name}", spreads[direction])


def _recall(**given: str) -> Reading:
    runs = [weights.trained_on(sample_inputs(), seed) for seed in range(SPREAD_SEEDS)]
    values, chances = zip(*(weights.recall(trained, given["weights"]) for trained in runs), strict=True)
    name = f"{runs[0].model.title} on the sample; unseen recall@10, chance {chances[0]:.2f}"
    return Reading(values[0], name, float(np.std(values, ddof=1)))


def _distance(start: float) -> Reading:
    distances = basics.states(start=start)[-1].distances(basics.QUERIES["tomato"])
    return Reading(distances[basics.ITEMS.index("🚕 taxi")], "Hamming distance")


_EXPERIMENTS: dict[str, Callable[..., Reading]] = {
    "objective by hand": lambda rounds: Reading(basics.states(rounds)[-1].objective, "the objective"),
    "distance by hand": _distance,
    "recall by weights": _recall,
}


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
        """The whole settings before and after."""
        return self.before, {**self.before, **self.after}

    def readings(self) -> list[Reading]:
        """Run the experiment, before and after."""
        if self.experiment:
            return [_EXPERIMENTS[self.experiment](**setup) for setup in self.setups]
        return [_playground_score(self.direction, **setup) for setup in self.setups]


def noise_between(before: Reading, after: Reading) -> float:
    """Return the largest change that counts as none: the noise of whichever side the seed moves more."""
    return noise(max(before.spread, after.spread), same_seed=True)


def outcome(before: Reading, after: Reading) -> str:
    """Return which of `ANSWERS` happened."""
    change = after.value - before.value
    return "stays" if abs(change) <= noise_between(before, after) else "rises" if change > 0 else "falls"


def exercises_of(lesson: str) -> list[Exercise]:
    """Return a lesson's exercises."""
    listed = tomllib.loads((ASSETS / "lessons" / "exercises.toml").read_text(encoding="utf-8"))
    return [Exercise(**entry) for entry in listed.get(lesson, [])[:_MOST_EXERCISES]]


def playground_link(setup: dict[str, Any]) -> dict[str, str]:
    """Return the playground's settings for one side of an exercise."""
    return {"collection": "sample", "encoder": "classic"} | {name: spelled(v) for name, v in setup.items()}


def show_exercises(settings: Settings, lesson: str) -> None:
    """Draw a lesson's exercises. An answer is shown only once it has been predicted and run."""
    if exercises := exercises_of(lesson):
        st.markdown("#### Predict, then run")
    for number, exercise in enumerate(exercises, 1):
        with st.container(border=True, gap="xsmall", key=f"exercise-{number}"):
            st.markdown(f"**{number}.** {exercise.question}")
            guess = settings.segments(
                f"Your prediction for exercise {number}",
                f"guess{number}",
                [None, *ANSWERS],
                None,
                format_func=lambda answer: ANSWERS.get(answer, "No prediction yet"),
                also=cleared(f"ran{number}"),
                label_visibility="collapsed",
            )
            if guess and settings.get(f"ran{number}"):
                _show_answer(settings, exercise, guess)
            else:
                settings.button(
                    "Run it", f"run-{lesson}-{number}", {f"ran{number}": True}, disabled=not guess
                )


def _show_answer(settings: Settings, exercise: Exercise, guess: str) -> None:
    with st.spinner("Running it"):
        before, after = exercise.readings()
    happened = outcome(before, after)
    (st.success if guess == happened else st.info)(
        f"**{'Right' if guess == happened else 'Not so'}. {ANSWERS[happened]}:** {before.value:.3g} → "
        f"{after.value:.3g} ({after.name}). {exercise.reason}"
    )
    if limit := noise_between(before, after):
        st.caption(f"By {SPREAD_SEEDS} seeds at each of these settings, a change up to {limit:.3f} is noise.")
    if not exercise.experiment:
        with st.container(horizontal=True):
            for label, setup in zip(("Open it before", "Open it after"), exercise.setups, strict=True):
                page_link(settings, "playground", label, playground_link(setup))
