"""One training run and its scores, cached so that a change redoes only what it touches."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import InspectableCollection
from crossbits.evaluation import Curves, Score, Split, fit_on, make_split, rankings
from crossbits.evaluation.scoring import Metric
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import make_model, method_class
from crossbits.ui.state.datasets import RunInputs
from crossbits.utils.arrays import Codes, Matrix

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
            return inputs.paired.model_as_built(self.method, self.parameters["n_bits"])
        model = make_model(self.method, **self.parameters, random_state=self.seed)
        check_can_train(model, labelled=inputs.data.labels is not None)
        return model

    @property
    def step_name(self) -> str:
        """What one step of its training is."""
        return "bit" if method_class(self.method).bit_by_bit else "iteration"

    def after(self, steps: int) -> "Setup":
        """Return the set-up whose training stops after this many steps."""
        limit = "n_bits" if method_class(self.method).bit_by_bit else "max_iter"
        return replace(self, parameters={**self.parameters, limit: steps})


@dataclass(frozen=True, eq=False)
class Run:
    """A model fitted on one split of a data set."""

    inputs: RunInputs
    setup: Setup
    split: Split
    model: Hasher
    seconds: float

    @cached_property
    def held_out(self) -> list[Matrix]:
        """Each view's projection of the held-out items."""
        return [
            self.model.project(rows[self.split.test], view)
            for view, rows in enumerate(self.inputs.data.views)
        ]

    @cached_property
    def subset(self) -> InspectableCollection:
        """The rows as a collection under this model."""
        assert self.inputs.paired is not None
        return InspectableCollection.of_pairs(self.inputs.paired, self.model, self.split.train)

    @cached_property
    def whole(self) -> InspectableCollection:
        """The whole collection under this model. New vocabularies describe only the rows that they know."""
        assert self.inputs.paired is not None
        return InspectableCollection.of_pairs(self.inputs.paired, self.model, self.split.train, whole=True)

    def database(self, view: int) -> Codes:
        """Return the codes by which the training items are found in one view."""
        if self.model.unified:
            return self.model.codes_
        return self.model.encode(self.inputs.data.views[view][self.split.train], view)

    def training_views(self) -> list[Matrix]:
        """Return the features that the model was fitted on."""
        return [rows[self.split.train] for rows in self.inputs.data.views]

    def training_mask(self) -> NDArray[np.bool_]:
        """Return which rows the model was fitted on."""
        return np.isin(np.arange(len(self.inputs.data)), self.split.train)


@dataclass(frozen=True)
class Measured:
    """A run's scores, one a direction, and the curves of each held-out ranking."""

    held_out: list[Score]
    training: list[Score]
    curves: dict[str, Curves]


def run(inputs: RunInputs, setup: Setup) -> Run:
    """Return the trained run, raising ValueError for a combination that cannot work."""
    return _run(inputs.key, repr(setup), inputs, setup)


def measure(trained: Run, protocol: str | None = None) -> Measured:
    """Return the run's scores under a protocol; without labels that is always "unseen"."""
    return _measure(
        trained.inputs.key,
        repr(trained.setup),
        None if trained.inputs.data.labels is None else protocol,
        trained,
    )


@contextmanager
def training_turn() -> Iterator[None]:
    """Wait while several other fits run: thirty at once would be no faster, and would fill the memory."""
    with _FITS_AT_ONCE:
        st.session_state.get("routed")  # reading the session ends a run whose visitor has moved on meanwhile
        yield


@st.cache_resource(max_entries=24, show_spinner=False)
def _run(key: str, setup: str, _inputs: RunInputs, _setup: Setup) -> Run:
    unfitted = _setup.model(_inputs)  # a refusal need not wait its turn
    split = make_split(_inputs.data, _setup.seed, train_size=_setup.train_size)
    with training_turn():
        started = time.perf_counter()
        model = fit_on(unfitted, _inputs.data, split)
        return Run(_inputs, _setup, split, model, time.perf_counter() - started)


@st.cache_resource(max_entries=200, show_spinner=False)
def _measure(key: str, setup: str, protocol: str | None, _run: Run) -> Measured:
    data = _run.inputs.data
    metric = Metric.named(None, data)
    held_out, training = (
        rankings(_run.model, data, _run.split, protocol, on_training=on) for on in (False, True)
    )
    return Measured(
        metric.scores(held_out), metric.scores(training), {r.direction: r.curves() for r in held_out}
    )
