"""One training run and its scores, cached so that a change redoes only what it touches."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from crossbits.collection import Collection, PairedFeatures
from crossbits.evaluation import Dataset, Ranking, Score, Split, fit_on, make_split, rankings
from crossbits.evaluation.protocols import measure, metric_named
from crossbits.evaluation.runs import warm_up
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import make_model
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


@dataclass(frozen=True)
class Setup:
    """All that decides a trained model, given the data."""

    method: str
    parameters: dict[str, Any]
    train_size: int | None = None
    seed: int = 0
    with_made_up_pairs: bool = False
    step: int | None = None  # the iteration, or the bit, after which training is stopped

    def model(self, inputs: RunInputs) -> Hasher:
        """Return the unfitted model."""
        model = make_model(self.method, **self.parameters, random_state=self.seed)
        check_can_train(model, labelled=inputs.data.labels is not None)
        if self.step:
            limit = "n_bits" if model.bit_by_bit else "max_iter"
            model.set_params(**{limit: min(self.step, getattr(model, limit))})
        return TrainedWithMadeUpPairs(model, model.n_bits, self.seed) if self.with_made_up_pairs else model


@dataclass(frozen=True, eq=False)
class Run:
    """A model fitted on one split of a data set."""

    inputs: RunInputs
    setup: Setup
    split: Split
    model: Hasher
    seconds: float  # for a whole fit, though some stages may have been an earlier run's
    projections: list[Matrix]  # each view's, by row; NaN for a row that is neither trained on nor held out
    _scores: dict[tuple[str, bool], list[Score]] = field(default_factory=dict)

    @property
    def step_name(self) -> str:
        return "bit" if self.model.bit_by_bit else "iteration"

    @property
    def held_out(self) -> list[Matrix]:
        """Each view's projection of the held-out items."""
        return [values[self.split.test] for values in self.projections]

    @cached_property
    def full_collection(self) -> Collection:
        """The whole collection under this model or, with new vocabularies, only the data's rows."""
        assert self.inputs.paired is not None
        return Collection.under_pairs_model(self.inputs.paired, self.model, self.split.train)

    @cached_property
    def training_pairs(self) -> PairedFeatures | None:
        return self.inputs.paired and self.inputs.paired.take(self.split.train)

    def database(self, view: int, protocol: str = "unified") -> Codes:
        """Return the codes by which the training items are found in one view."""
        if self.model.unified and protocol in ("unified", "subset"):
            return self.model.codes_
        return pack_signs(self.projections[view][self.split.train])

    def rankings(self, protocol: str, on_training: bool = False) -> list[Ranking]:
        """Return the held-out queries' ranking in each direction, or that of as many training items."""
        fitted = self.model, self.inputs.data, self.split
        return rankings(*fitted, protocol, on_training=on_training, projections=self.projections)

    def scores(self, protocol: str, *, on_training: bool = False) -> list[Score]:
        """Return those rankings' mAP@50 or, without labels, their recall@10."""
        key = protocol, on_training
        if key not in self._scores:
            self._scores[key] = measure(self.rankings(*key), metric_named(None, self.inputs.data))
        return self._scores[key]


def too_small_to_score(data: Dataset, *, by_recall: bool = False) -> str:
    """Return why a score on this data would say nothing about a method, or "" if it would."""
    n_queries = len(np.unique(data.group_ids[make_split(data).test]))
    # For recall the held-out items are also the database, and recall@10 among 10 is always 1.
    fewest = 2 * _FEWEST_QUERIES if by_recall or data.labels is None else _FEWEST_QUERIES
    if n_queries >= fewest:
        return ""
    return (
        f"This data is too small to score: {n_queries} of its items can be held out, and a score needs "
        f"at least {fewest}. That takes about {4 * fewest} different items."
    )


def run(inputs: RunInputs, setup: Setup) -> Run:
    """Return the trained run, raising ValueError for a combination that cannot work."""
    return _RUNS.get((inputs.key, repr(setup)), partial(_train, inputs, setup))


def held_out_scores(inputs: RunInputs, setup: Setup, protocol: str) -> list[Score]:
    """Return a run's held-out scores and keep no more of it, so that a sweep evicts nobody's model."""
    key = inputs.key, repr(setup), protocol
    return _SCORES.get(key, lambda progress: _train(inputs, setup, progress).scores(protocol))


def seed_spread(inputs: RunInputs, setup: Setup, protocol: str) -> list[float]:
    """Return each direction's standard deviation over the seeds, or [] if one cannot be trained."""
    try:
        runs = [held_out_scores(inputs, replace(setup, seed=seed), protocol) for seed in range(SPREAD_SEEDS)]
    except ValueError:
        return []
    return np.std([[score.value for score in scores] for scores in runs], axis=0, ddof=1).tolist()


def noise(spread: float, *, same_seed: bool) -> float:
    """Return the difference of two runs that luck exceeds at most about one time in twenty."""
    # A difference has twice one run's variance, and a spread from few seeds calls for Student's t. Runs on
    # one split differ less than that, which makes up for the few seeds.
    return 2**0.5 * spread * (2 if same_seed else float(stdtrit(SPREAD_SEEDS - 1, 0.975)))


def kept_rows(data: Dataset, split: Split) -> NDArray[np.intp]:
    """Return the items that a run trains on or searches."""
    return split.train if data.train is None else np.union1d(split.train, split.database)


def _train(inputs: RunInputs, setup: Setup, progress: Progress) -> Run:
    data, unfitted = inputs.data, setup.model(inputs)
    split = make_split(data, setup.seed, train_size=setup.train_size)
    warm_up(unfitted, data, split)
    is_small = len(split.train) * sum(rows.shape[1] for rows in data.views) <= _SMALL_VALUES
    stages_of = _small_stages if is_small else _large_stages
    started = time.perf_counter()
    with reusing(stages_of(inputs.key, setup.seed, len(split.train), setup.with_made_up_pairs)) as reuse:
        model = fit_on(unfitted, data, split, callback=lambda done, most, _: progress("Training", done, most))
    seconds = time.perf_counter() - started + reuse.seconds_saved
    used, projections = np.union1d(kept_rows(data, split), split.test), []
    for view, rows in enumerate(data.views):
        progress("Projecting", view, len(data.views))
        values = model.project(rows[used], view)
        projections.append(np.full((len(data), model.n_bits), np.nan, values.dtype))
        projections[view][used] = values
    return Run(inputs, setup, split, model, seconds, projections)


def _new_stages(*key: object) -> Stages:
    return {}


# Each visitor of a class may be on another seed, but the stages of large data take much memory.
_small_stages, _large_stages = lru_cache(40)(_new_stages), lru_cache(4)(_new_stages)
