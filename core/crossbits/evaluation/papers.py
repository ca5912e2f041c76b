"""The two papers' tables and figures. assets/papers.toml has their set-ups and the published values."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from crossbits.evaluation.arguments import seeded
from crossbits.evaluation.comparison import Choice, Comparison, under_presets
from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.reports.table import Results
from crossbits.evaluation.results import Result
from crossbits.evaluation.splits import Split, make_split
from crossbits.evaluation.studies import convergence, lipschitz_errors
from crossbits.hashing.base import Hasher
from crossbits.utils.paths import ASSETS
from crossbits.utils.validation import check_choice

_ITERATIONS = 100  # twice as many as the CMFH paper finds enough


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
    study: str = ""  # a key of STUDIES, for a figure that shows no retrieval score

    def comparison(
        self, methods: Sequence[str] = (), presets: Sequence[str] = ("paper", "ours")
    ) -> Comparison:
        """Return its comparison, or the same one of other methods."""
        choices = [
            choice
            for method in methods or self.methods
            for choice in under_presets(Choice(method, changes=self.parameters.get(method, {})), presets)
        ]
        return Comparison(
            choices,
            self.lengths,
            self.runs,
            [self.protocol],
            test_share=self.test_share,
            train_size=self.train_size,
        )

    def score(
        self, comparison: Comparison, data: Dataset, choice: Choice, bits: int, **options: Any
    ) -> Results:
        """Return one case's results, each with the published value if the paper has one for its settings."""
        published = self.published.get(choice.method, {}).get(str(bits))

        def beside_published(found: Results) -> Iterator[Result]:
            for direction, one in enumerate(found):
                yield replace(one, published=published[direction]) if published else one

        if not self.sweep:
            found = comparison.score(data, choice, bits, curves=self.curves, **options)
            return Results(beside_published(found), found.curves)
        results, own = Results(), {**choice.default.get_params(), "train_size": self.train_size}
        for name, value in ((name, value) for name, values in self.sweep.items() for value in values):
            if name == "train_size":
                found = replace(comparison, train_size=value).score(data, choice, bits, **options)
            else:
                found = comparison.score(data, replace(choice, changes={name: value}), bits, **options)
            marked = beside_published(found) if value == own[name] else found
            results += [replace(one, parameter=name, value=value) for one in marked]
        return results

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
    """Return one experiment."""
    check_choice("The experiment", name.lower(), list(known := experiments()))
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
    split = make_split(data, test_share=comparison.test_share, train_size=comparison.train_size)
    for choice, bits in comparison.cases:
        model = seeded(comparison.model(choice, bits, by_classes=True), 0)
        yield from STUDIES[study](f"{choice.display_name}, {bits} bits", model, data, split)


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
    yield Finding(
        name, "the objective", quantity, needed, 50, needed <= 50, ("Iteration", "Objective an item"), points
    )


STUDIES = {"bounds": _errors_of_the_bounds, "convergence": _convergence}
