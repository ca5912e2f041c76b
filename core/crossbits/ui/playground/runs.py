"""One training run and its scores, cached so that a change redoes only what it touches."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from crossbits.collection import Collection, PairedFeatures
from crossbits.evaluation import (
    Curves,
    Dataset,
    Ranking,
    Score,
    Split,
    evaluate,
    fit_on,
    make_split,
    rankings,
)
from crossbits.evaluation.protocols import Metric
from crossbits.evaluation.runs import warm_up
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import make_model, method_class
from crossbits.hashing.shared_space import TrainedWithMadeUpPairs
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.shared.fits import Fits
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.messages import Progress
from crossbits.utils.reuse import Stages, reusing

SPREAD_SEEDS = 5
_FEWEST_QUERIES = 10
_SMALL_VALUES = 1_000_000
_RUNS: Fits["Run"] = Fits(40)
_SCORES: Fits[list[Score]] = Fits(4_000)
_SPREADS: Fits[list[float] | None] = Fits(200)


@dataclass(frozen=True)
class Setup:
    """All that decides a trained model, given the data."""

    method: str
    parameters: dict[str, Any]
    train_size: int | None = None
    seed: int = 0
    with_made_up_pairs: bool = False

    def model(self, inputs: RunInputs) -> Hasher:
        """Return the unfitted model."""
        model = make_model(self.method, **self.parameters, random_state=self.seed)
        check_can_train(model, labelled=inputs.data.labels is not None)
        return TrainedWithMadeUpPairs(model, model.n_bits, self.seed) if self.with_made_up_pairs else model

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
    projections: list[Matrix]  # each view's, by row; NaN for a row that is neither trained on nor held out
    measured: dict[str | None, "Measured"] = field(default_factory=dict)  # by protocol

    @property
    def key(self) -> str:
        """Tells this run from any other, for caches."""
        return f"{self.inputs.key} {self.setup!r}"

    @property
    def held_out(self) -> list[Matrix]:
        """Each view's projection of the held-out items."""
        return [values[self.split.test] for values in self.projections]

    @cached_property
    def whole(self) -> Collection:
        """The whole collection under this model. New vocabularies describe only the rows that they know."""
        assert self.inputs.paired is not None
        return Collection.under_pairs_model(self.inputs.paired, self.model, self.split.train)

    @cached_property
    def training_pairs(self) -> PairedFeatures | None:
        """The collection's items that it was trained on, if the data came from one."""
        return self.inputs.paired and self.inputs.paired.take(self.split.train)

    def database(self, view: int, protocol: str = "unified") -> Codes:
        """Return the codes by which the training items are found in one view."""
        if self.model.unified and protocol in ("unified", "subset"):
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


def too_small_to_score(data: Dataset) -> str:
    """Return why a score on this data would say nothing about a method, or "" if it would."""
    n_queries = len(np.unique(data.group_ids[make_split(data).test]))
    # Without labels the held-out items are also the database, and recall@10 among 10 is always 1.
    fewest = 2 * _FEWEST_QUERIES if data.labels is None else _FEWEST_QUERIES
    if n_queries >= fewest:
        return ""
    return (
        f"This data is too small to score: {n_queries} of its items can be held out, and a score needs "
        f"at least {fewest}. That takes about {4 * fewest} different items."
    )


def run(inputs: RunInputs, setup: Setup) -> Run:
    """Return the trained run, raising ValueError for a combination that cannot work."""
    return _RUNS.get((inputs.key, repr(setup)), partial(_train, inputs, setup))


def measure(trained: Run, protocol: str | None = None) -> Measured:
    """Return the run's scores under a protocol; without labels that is always "unseen"."""
    if protocol not in trained.measured:
        metric = Metric.named(None, trained.inputs.data)
        held_out, training = (_rankings(trained, protocol, on_training=on) for on in (False, True))
        trained.measured[protocol] = Measured(metric.scores(held_out), metric.scores(training), held_out)
    return trained.measured[protocol]


def held_out_scores(inputs: RunInputs, setup: Setup, protocol: str) -> list[Score]:
    """Return a run's held-out scores and keep no more of it, so that a sweep evicts nobody's model."""

    def work(progress: Progress) -> list[Score]:
        return Metric.named(None, inputs.data).scores(_rankings(_train(inputs, setup, progress), protocol))

    return _SCORES.get((inputs.key, repr(setup), protocol), work)


def seed_spread(inputs: RunInputs, setup: Setup, protocol: str) -> list[float] | None:
    """Return each direction's standard deviation over `SPREAD_SEEDS` seeds, if all of them can be trained."""

    def work(progress: Progress) -> list[float] | None:
        options: dict[str, Any] = {
            "protocols": [protocol],
            "train_size": setup.train_size,
            "on_step": progress,
        }
        try:
            results = evaluate(inputs.data, {setup.method: setup.model(inputs)}, runs=SPREAD_SEEDS, **options)
        except ValueError:
            return None
        return [result.std or 0.0 for result in results]

    return _SPREADS.get((inputs.key, repr(replace(setup, seed=0)), protocol), work)


def noise(spread: float, *, same_seed: bool) -> float:
    """Return the difference of two runs that luck exceeds at most about one time in twenty."""
    # A difference has twice one run's variance, and a spread from few seeds calls for Student's t. Runs on
    # one split differ less than that, which makes up for the few seeds.
    return 2**0.5 * spread * (2 if same_seed else float(stdtrit(SPREAD_SEEDS - 1, 0.975)))


def _train(inputs: RunInputs, setup: Setup, progress: Progress) -> Run:
    data, unfitted = inputs.data, setup.model(inputs)
    split = make_split(data, setup.seed, train_size=setup.train_size)
    warm_up(unfitted, data, split)
    is_small = len(split.train) * sum(rows.shape[1] for rows in data.views) <= _SMALL_VALUES
    stages = (_small_stages if is_small else _large_stages)(
        inputs.key, setup.seed, len(split.train), setup.with_made_up_pairs
    )
    started = time.perf_counter()
    with reusing(stages) as reuse:
        model = fit_on(unfitted, data, split, callback=lambda done, most, _: progress("Training", done, most))
    seconds = time.perf_counter() - started + reuse.seconds_saved
    used, projections = np.union1d(kept_rows(data, split), split.test), []
    for view, rows in enumerate(data.views):
        progress("Projecting", view, len(data.views))
        values = model.project(rows[used], view)
        projections.append(np.full((len(data), model.n_bits), np.nan, values.dtype))
        projections[view][used] = values
    return Run(inputs, setup, split, model, seconds, projections)


def kept_rows(data: Dataset, split: Split) -> NDArray[np.intp]:
    """Return the items that a run trains on or searches."""
    return split.train if data.train is None else np.union1d(split.train, split.database)


def _no_stages(key: str, seed: int, n_items: int, as_built: bool) -> Stages:
    return {}


# Each visitor of a class may be on another seed, but the stages of large data take much memory.
_small_stages, _large_stages = lru_cache(40)(_no_stages), lru_cache(4)(_no_stages)


def _rankings(trained: Run, protocol: str | None, *, on_training: bool = False) -> list[Ranking]:
    data = trained.inputs.data
    chosen = None if data.labels is None else protocol
    return rankings(
        trained.model, data, trained.split, chosen, on_training=on_training, projections=trained.projections
    )
