"""One training run and its scores, cached so that a change redoes only what it touches."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import streamlit as st
from scipy.special import stdtrit

from crossbits.collection import InspectableCollection
from crossbits.evaluation import Curves, Ranking, Score, Split, evaluate, fit_on, make_split, rankings
from crossbits.evaluation.scoring import Metric
from crossbits.evaluation.timing import warm_up
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import make_model, method_class
from crossbits.ui.state.datasets import RunInputs
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.reuse import Stages, reusing
from crossbits.utils.threads import one_blas_thread

SPREAD_SEEDS = 5
_FITS_AT_ONCE = threading.Semaphore(4)


@dataclass(frozen=True)
class Setup:
    """All that decides a trained model, given the data."""

    method: str
    parameters: dict[str, Any]
    train_size: int | None = None
    seed: int = 0
    as_built: bool = False  # with the settings that a build gives the method; `parameters` is then n_bits

    def model(self, inputs: RunInputs) -> Hasher:
        """Return the unfitted model."""
        if self.as_built and inputs.paired:
            return inputs.paired.model_as_built(self.method, self.parameters["n_bits"], by_classes=True)
        model = make_model(self.method, **self.parameters, random_state=self.seed)
        check_can_train(model, labelled=inputs.data.labels is not None)
        return model

    @property
    def step_name(self) -> str:
        """What one step of its training is."""
        return "bit" if method_class(self.method).bit_by_bit else "iteration"

    @property
    def step_limit(self) -> str:
        """The parameter that limits those steps."""
        return "n_bits" if method_class(self.method).bit_by_bit else "max_iter"

    def after(self, steps: int) -> "Setup":
        """Return the set-up whose training stops after this many steps."""
        return replace(self, parameters={**self.parameters, self.step_limit: steps})


@dataclass(frozen=True, eq=False)
class Run:
    """A model fitted on one split of a data set."""

    inputs: RunInputs
    setup: Setup
    split: Split
    model: Hasher
    seconds: float  # for a whole fit, though some stages may have been an earlier run's

    @property
    def key(self) -> str:
        """Tells this run from any other, for caches."""
        return f"{self.inputs.key} {self.setup!r}"

    @cached_property
    def projections(self) -> list[Matrix]:
        """Each view's projection of every item. All the scores and figures are made from these."""
        return [self.model.project(rows, view) for view, rows in enumerate(self.inputs.data.views)]

    @property
    def held_out(self) -> list[Matrix]:
        """Each view's projection of the held-out items."""
        return [values[self.split.test] for values in self.projections]

    @cached_property
    def whole(self) -> InspectableCollection:
        """The whole collection under this model. New vocabularies describe only the rows that they know."""
        assert self.inputs.paired is not None
        return InspectableCollection.of_pairs(self.inputs.paired, self.model, self.split.train, whole=True)

    def database(self, view: int) -> Codes:
        """Return the codes by which the training items are found in one view."""
        if self.model.unified:
            return self.model.codes_
        return pack_signs(self.projections[view][self.split.train])

    def training_views(self) -> list[Matrix]:
        """Return the features that the model was fitted on."""
        return [rows[self.split.train] for rows in self.inputs.data.views]


@dataclass(frozen=True)
class Measured:
    """A run's scores, one a direction, and the held-out rankings."""

    held_out: list[Score]
    training: list[Score]
    rankings: list[Ranking]

    @cached_property
    def curves(self) -> list[Curves]:
        """Each held-out ranking's curves."""
        return [ranking.curves() for ranking in self.rankings]


def run(inputs: RunInputs, setup: Setup) -> Run:
    """Return the trained run, raising ValueError for a combination that cannot work."""
    return _run(inputs.key, repr(setup), inputs, setup)


def measure(trained: Run, protocol: str | None = None) -> Measured:
    """Return the run's scores under a protocol; without labels that is always "unseen"."""
    return _measure(trained.key, None if trained.inputs.data.labels is None else protocol, trained)


def held_out_scores(inputs: RunInputs, setup: Setup, protocol: str) -> list[Score]:
    """Return a run's held-out scores and keep no more of it, so that a sweep evicts nobody's model."""
    return _held_out_scores(inputs.key, repr(setup), protocol, inputs, setup)


def seed_spread(inputs: RunInputs, setup: Setup, protocol: str) -> list[float] | None:
    """Return each direction's standard deviation over `SPREAD_SEEDS` seeds, if all of them can be trained."""
    try:
        return _seed_spread(inputs.key, repr(replace(setup, seed=0)), protocol, inputs, setup)
    except ValueError:
        return None


def noise(spread: float, *, same_seed: bool) -> float:
    """Return the difference of two runs that luck exceeds at most about one time in twenty."""
    # A difference has twice one run's variance, and a spread from few seeds calls for Student's t. Runs on
    # one split differ less than that, which makes up for the few seeds. docs/app.md has the error rates.
    return 2**0.5 * spread * (2 if same_seed else float(stdtrit(SPREAD_SEEDS - 1, 0.975)))


@contextmanager
def training_turn() -> Iterator[None]:
    """Wait while several other fits run: thirty at once would be no faster, and would fill the memory."""
    # BLAS's threads spin while they wait for each other, which on a busy machine takes many times as long.
    with _FITS_AT_ONCE, one_blas_thread():
        st.session_state.get("routed")  # reading the session ends a run whose visitor has moved on meanwhile
        yield


@st.cache_resource(max_entries=24, show_spinner=False)
def _run(key: str, setup: str, _inputs: RunInputs, _setup: Setup) -> Run:
    return _train(_inputs, _setup)


@st.cache_resource(max_entries=4_000, show_spinner=False)
def _held_out_scores(key: str, setup: str, protocol: str, _inputs: RunInputs, _setup: Setup) -> list[Score]:
    trained, data = _train(_inputs, _setup), _inputs.data
    chosen = None if data.labels is None else protocol
    ranked = rankings(trained.model, data, trained.split, chosen, projections=trained.projections)
    return Metric.named(None, data).scores(ranked)


def _train(inputs: RunInputs, setup: Setup) -> Run:
    unfitted = setup.model(inputs)  # a refusal need not wait its turn
    split = make_split(inputs.data, setup.seed, train_size=setup.train_size)
    with training_turn():
        warm_up(unfitted, inputs.data, split)
        started = time.perf_counter()
        with reusing(_stages(inputs.key, setup.seed, len(split.train), setup.as_built)) as reuse:
            model = fit_on(unfitted, inputs.data, split)
        return Run(inputs, setup, split, model, time.perf_counter() - started + reuse.seconds_saved)


@st.cache_resource(max_entries=4, show_spinner=False)
def _stages(key: str, seed: int, n_items: int, as_built: bool) -> Stages:
    return {}


@st.cache_resource(max_entries=200, show_spinner=False)
def _measure(key: str, protocol: str | None, _run: Run) -> Measured:
    data = _run.inputs.data
    metric = Metric.named(None, data)
    held_out, training = (
        rankings(_run.model, data, _run.split, protocol, on_training=on, projections=_run.projections)
        for on in (False, True)
    )
    return Measured(metric.scores(held_out), metric.scores(training), held_out)


@st.cache_resource(max_entries=200, show_spinner=False)
def _seed_spread(key: str, setup: str, protocol: str, _inputs: RunInputs, _setup: Setup) -> list[float]:
    models = {_setup.method: _setup.model(_inputs)}
    with training_turn():
        results = evaluate(
            _inputs.data, models, runs=SPREAD_SEEDS, protocols=[protocol], train_size=_setup.train_size
        )
    return [result.std or 0.0 for result in results]
