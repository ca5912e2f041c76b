"""The two papers' tables and figures. assets/papers.toml has their set-ups and the published values."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from crossbits.evaluation.comparison import Choice, Comparison, under_presets
from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.runs import as_model
from crossbits.evaluation.splits import Split, check_arguments, fit_on, make_split, seeded
from crossbits.evaluation.tables import Results
from crossbits.hashing.base import Hasher
from crossbits.hashing.cmfh.ucmfh import UCMFH
from crossbits.utils.paths import ASSETS
from crossbits.utils.validation import check_choice, check_count, check_view_list

_PRESETS = ("paper", "ours")
_ITERATIONS = 100  # twice as many as the CMFH paper finds enough


@dataclass(frozen=True, eq=False)
class LipschitzErrors:
    """One view's terms of CMFH Eq. 7, one value a sampled pair.

    c1 * feature_distances - epsilon1 <= latent_distances <= c2 * feature_distances + epsilon2
    """

    epsilon1: NDArray[np.float64]
    epsilon2: NDArray[np.float64]
    feature_distances: NDArray[np.float64]
    latent_distances: NDArray[np.float64]
    c1: float
    c2: float


def lipschitz_errors(
    model: Hasher, views: Sequence[Any], n_pairs: int = 5_000, seed: int = 0
) -> list[LipschitzErrors]:
    """Return each view's errors in a fitted UCMFH's bi-Lipschitz bounds (Eq. 21, Fig. 3)."""
    if not isinstance(model, UCMFH):
        raise ValueError(f"The bi-Lipschitz bounds are those of UCMFH, got {type(model).__name__}.")
    if not hasattr(model, "n_features_"):
        raise ValueError("model is not fitted; call its fit first.")
    check_view_list(views)
    check_count("n_pairs", n_pairs)
    latent, rng = model.latent(views), np.random.default_rng(seed)
    check_count("The number of items", len(latent), 2)
    first = rng.integers(len(latent), size=n_pairs)
    second = (first + rng.integers(1, len(latent), size=n_pairs)) % len(latent)

    def distances(rows: Any) -> NDArray[np.float64]:
        return np.linalg.norm(rows[first] - rows[second], axis=1)

    errors = []
    for view, given in enumerate(views):
        features = model.preprocess(given, view)  # as the model factorised them
        basis, embedding = model.bases_[view], model.embeddings_[view]
        c1 = 1 / float(np.linalg.norm(basis)) if basis.any() else 0.0
        epsilons = c1 * distances(features - latent @ basis), distances(latent - features @ embedding)
        c2 = float(np.linalg.norm(embedding))
        errors.append(LipschitzErrors(*epsilons, distances(features), distances(latent), c1, c2))
    return errors


def convergence(data: Dataset, model: Hasher | str, split: Split, n_iter: int = 50) -> list[float]:
    """Return the objective over the number of training items, a value a step (Fig. 9).

    A model with `max_iter` and `tol` takes all `n_iter` iterations. Any other trains as it is set to.
    """
    model = as_model(model)
    check_arguments(model, data, split)
    if {"max_iter", "tol"} <= model.get_params().keys():
        model.set_params(max_iter=check_count("n_iter", n_iter), tol=0.0)
    fitted = fit_on(seeded(model, split.seed), data, split)
    if not len(fitted.objective_):
        raise ValueError(f"{model.title} does not iterate to convergence: its fit sets no objective_.")
    return [value / len(split.train) for value in fitted.objective_]


@dataclass(frozen=True)
class Experiment:
    """One table or figure."""

    title: str
    data: str  # the data set's name
    shape: Sequence[int]  # its items, and each view's features
    note: str
    methods: Sequence[str]
    lengths: Sequence[int]
    runs: int
    protocol: str
    test_share: float
    published: dict[str, dict[str, list[float]]]  # by method and code length, a value a direction
    train_size: int | None = None
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)  # by method
    curves: bool = False
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    study: str = ""  # "bounds" or "convergence", for a figure that shows no retrieval score

    def comparison(self, methods: Sequence[str] = (), presets: Sequence[str] = _PRESETS) -> Comparison:
        """Return its comparison, or the same one of other methods."""
        plain = [Choice(name, changes=self.parameters.get(name, {})) for name in methods or self.methods]
        choices = [choice for one in plain for choice in under_presets(one, presets)]
        comparison = Comparison(choices, self.lengths, self.runs, [self.protocol])
        return replace(comparison, test_share=self.test_share, train_size=self.train_size)

    def score(
        self, comparison: Comparison, data: Dataset, choice: Choice, bits: int, **options: Any
    ) -> Results:
        """Return one case's results, each with the published value if the paper has one for its settings."""
        published = self.published.get(choice.method, {}).get(str(bits))

        def with_published(results: Results) -> Results:
            for direction, value in enumerate(published or ()):
                results[direction] = replace(results[direction], published=value)
            return results

        if not self.sweep:
            return with_published(comparison.score(data, choice, bits, curves=self.curves, **options))
        swept, papers_setting = Results(), {**choice.default.get_params(), "train_size": self.train_size}
        for name, values in self.sweep.items():
            for value in values:
                if name == "train_size":
                    results = replace(comparison, train_size=value).score(data, choice, bits, **options)
                else:
                    results = comparison.score(data, replace(choice, changes={name: value}), bits, **options)
                results = with_published(results) if value == papers_setting[name] else results
                swept += [replace(one, parameter=name, value=value) for one in results]
        return swept

    def mismatch(self, data: Dataset) -> str:
        """Return a sentence on how the data differs in size from the paper's, if it does."""
        shape = [len(data), *(rows.shape[1] for rows in data.views)]
        if data.labels is None or len(shape) != len(self.shape):
            raise ValueError(f"{self.data} has two views and class labels, but this is {data}.")
        if shape == list(self.shape):
            return ""
        theirs, ours = (f"{n:,} items with {a:,} and {b:,} features" for n, a, b in (self.shape, shape))
        return f"The paper's {self.data} has {theirs}, and this file {ours}, so the figures may not compare."


def experiments() -> dict[str, Experiment]:
    """Return the experiments by name. One that is `like` others takes its missing fields from them."""
    rows = tomllib.loads((ASSETS / "papers.toml").read_text(encoding="utf-8"))
    for name, row in rows.items():
        earlier = [rows[other] for other in row.pop("like", [])]
        rows[name] = {key: value for source in (*earlier, row) for key, value in source.items()}
    return {name: Experiment(**row) for name, row in rows.items() if not name.startswith("_")}


def experiment_named(name: str) -> Experiment:
    known = experiments()
    check_choice("The experiment", name.lower(), list(known))
    return known[name.lower()]


class Finding(NamedTuple):
    """What a study measured, beside the paper's claim, with the curve behind it."""

    method: str
    part: str  # such as a view
    quantity: str
    value: float
    published: float
    reached: bool
    axes: tuple[str, str]
    points: tuple[list[float], list[float]]

    def __str__(self) -> str:
        verdict = "" if self.reached else ", not reached"
        return f"{self.method}, {self.part}, {self.quantity}: {self.value:.3g} [{self.published:g}{verdict}]"


def run_study(study: str, comparison: Comparison, data: Dataset) -> Iterator[Finding]:
    """Yield the findings of Fig. 3 or Fig. 9, from the first run's training items."""
    measure = {"bounds": _errors_of_the_bounds, "convergence": _convergence}[study]
    split = make_split(data, test_share=comparison.test_share, train_size=comparison.train_size)
    for choice, bits in comparison.cases:
        model = seeded(comparison.model(choice, bits, by_classes=True), 0)
        yield from measure(f"{choice.display_name}, {bits} bits", model, data, split)


def _errors_of_the_bounds(name: str, model: Hasher, data: Dataset, split: Split) -> Iterator[Finding]:
    views = [normalize(rows[split.train]) for rows in data.views]  # which makes the errors relative
    found = lipschitz_errors(model.set_params(scaling="none").fit(views), views)
    for view, errors in zip(data.view_names, found, strict=True):
        for symbol, values in (("ε1", errors.epsilon1), ("ε2", errors.epsilon2)):
            share, (counts, edges) = float(np.mean(values <= 0.1)), np.histogram(values, 20)
            points = ((edges[:-1] + edges[1:]) / 2).tolist(), (counts / len(values)).tolist()
            quantity, axes = "the share of pairs within 0.1", ("Error", "Share of pairs")
            yield Finding(name, f"{symbol} of the {view}", quantity, share, 0.9, share > 0.9, axes, points)


def _convergence(name: str, model: Hasher, data: Dataset, split: Split) -> Iterator[Finding]:
    values = convergence(data, model, split, _ITERATIONS)
    needed = 1 + int(np.argmax(np.array(values) <= 1.01 * values[-1]))
    quantity = f"iterations to come within 1% of its value after {_ITERATIONS}"
    points = [float(step) for step in range(1, len(values) + 1)], values
    axes = "Iteration", "Objective an item"
    yield Finding(name, "the objective", quantity, needed, 50, needed <= 50, axes, points)
