"""A comparison of methods: the settings that the commands and the Compare page hand to `evaluate`."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.base import clone

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.protocols import is_by_pairs, metric_named, plan_scores, shared_protocol
from crossbits.evaluation.runs import check_runs, evaluate
from crossbits.evaluation.splits import make_split
from crossbits.evaluation.tables import Results
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher, check_can_train
from crossbits.hashing.registry import make_model, resolve_parameters
from crossbits.hashing.shared_space import TrainedWithMadeUpPairs
from crossbits.utils.arrays import Matrix
from crossbits.utils.grouping import group_by


class GivenCodes(Hasher):
    """Another program's method. Its views are codes already, so it learns nothing."""

    def __init__(self, n_bits: int) -> None:
        self.n_bits = n_bits

    def fit(self, views: Sequence[Any], labels: Any = None) -> "GivenCodes":  # type: ignore[override]
        return self

    def project(self, features: Matrix, view: int) -> Matrix:
        return features


@dataclass(frozen=True)
class Choice:
    """One method under one preset: a row of the table."""

    method: str  # its name, or what the user typed for a class or a file of their own
    preset: str | None = None
    changes: dict[str, Any] = field(default_factory=dict, hash=False)  # the user's parameters
    alias: str = ""  # the user's name for the row
    own_model: Hasher | None = None
    codes: Dataset | None = None  # scored in place of the comparison's data

    @property
    def default(self) -> Hasher:
        """An unfitted model with the method's default arguments."""
        return make_model(self.method) if self.own_model is None else clone(self.own_model)

    @property
    def title(self) -> str:
        """The records' `method`."""
        return self._with_preset(self.alias or self.method)

    @property
    def display_name(self) -> str:
        return self._with_preset(self.alias or self.default.title)

    def _with_preset(self, name: str) -> str:
        return f"{name} ({self.preset})" if self.preset else name


def under_presets(choice: Choice, presets: Sequence[str]) -> list[Choice]:
    """Return a method once for each of the presets, or just once if it has none."""
    if not (presets and choice.default.presets):
        return [choice]
    return [replace(choice, preset=name) for name in dict.fromkeys(presets)]


@dataclass(frozen=True)
class Comparison:
    """All that decides a table of scores, given the data. Most fields are arguments of `evaluate`."""

    choices: Sequence[Choice]
    lengths: Sequence[int]
    runs: int = 3
    protocols: Sequence[str] = ()
    metrics: Sequence[str] = ()
    test_share: float | None = None
    train_size: int | None = None
    seed: int = 0
    encoder: Encoder | None = None  # of the features, if the methods are to train as a build on them does

    def __post_init__(self) -> None:
        check_runs(self.runs)  # now, since the data can take minutes to load

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `evaluate` that all rows and metrics share."""
        return {name: getattr(self, name) for name in ("runs", "seed", "test_share", "train_size")}

    @property
    def cases(self) -> list[tuple[Choice, int]]:
        """Each choice at each code length. Given codes have only their own."""
        return [
            (choice, bits)
            for choice in self.choices
            for bits in ([choice.default.n_bits] if choice.codes else self.lengths)
        ]

    def parameters(self, choice: Choice, *, by_classes: bool) -> dict[str, Any]:
        """Return the arguments in which a row's model departs from its defaults."""
        tuned = self.encoder.tuned if self.encoder and choice.own_model is None else None
        resolved = resolve_parameters(choice.default, tuned, choice.preset, by_classes=by_classes)
        return resolved | choice.changes

    def model(self, choice: Choice, bits: int, *, by_classes: bool) -> Hasher:
        model = choice.default.set_params(**self.parameters(choice, by_classes=by_classes), n_bits=bits)
        return TrainedWithMadeUpPairs(model, bits) if self.makes_up_pairs(choice) else model

    def protocols_for(self, *, by_classes: bool) -> Sequence[str]:
        """Return the protocols that were named, or else the one that all rows have."""
        models = [self.model(choice, bits, by_classes=by_classes) for choice, bits in self.cases]
        return self.protocols or [shared_protocol(models) if by_classes else "unseen"]

    def metrics_by_kind(self, data: Dataset) -> dict[bool, list[str]]:
        """Return the metrics by whether they match classes, since a build's settings depend on that."""
        metrics = [metric_named(name, data) for name in self.metrics or (None,)]
        return group_by((not is_by_pairs(metric), metric) for metric in metrics)

    def check(self, data: Dataset) -> None:
        """Refuse, before any training, what cannot be scored on this data."""
        plan_scores(data, self.protocols, self.metrics)
        make_split(data, self.seed, test_share=self.test_share, train_size=self.train_size)
        for choice in self.choices:
            check_can_train(choice.default, labelled=data.labels is not None)

    def score(self, data: Dataset, choice: Choice, bits: int, **options: Any) -> Results:
        """Return one case's results. `options` go to `evaluate`."""
        results, options = Results(), self.options | options
        for by_classes, metrics in self.metrics_by_kind(data).items():
            if choice.codes:  # which come with their own split and database
                options |= {"test_share": None, "train_size": None}
            else:
                options["protocols"] = self.protocols_for(by_classes=by_classes)
            model = {choice.display_name: self.model(choice, bits, by_classes=by_classes)}
            scored = evaluate(choice.codes or data, model, metrics=metrics, **options)
            for one in scored:
                named = replace(one, method=choice.title)
                if choice.codes:  # nothing is known of their training
                    named = replace(named, protocol="unseen" if one.by_pairs else "given", saw_labels=None)
                    named = replace(named, train_size=0, train_seconds=0.0)
                results.append(named)
                if scored.curves:
                    results.curves[named.curve_key] = scored.curves[one.curve_key]
        return results

    def about_parameters(self, data: Dataset) -> list[str]:
        """Return a sentence, for each kind of metric, on the parameters that the methods train with."""
        trained, sentences = [choice for choice in self.choices if not choice.codes], []
        for by_classes in self.metrics_by_kind(data) if trained else ():
            used = "; ".join(f"{one.display_name}: {self._in_words(one, by_classes)}" for one in trained)
            if self.encoder:
                labels = ", but with the labels for a score by classes" if by_classes else ""
                used = f"as a build on {self.encoder.title} trains them{labels} ({used})"
            elif not any(choice.changes or choice.preset for choice in trained):
                used = "each method's defaults"
            sentences.append(f"Settings: {used}.")
        return list(dict.fromkeys(sentences))

    def command(self, data_arguments: Sequence[str]) -> str:
        """Return the command that runs it on the data that `data_arguments` name."""
        changes = [(one.method, *change) for one in self.choices for change in one.changes.items()]
        options: dict[str, Iterable[Any]] = {
            "--method": [choice.method for choice in self.choices],
            "--preset": [choice.preset for choice in self.choices],
            "--param": [f"{method}.{name}={value!r}" for method, name, value in changes],
            "--bits": self.lengths,
            "--protocol": self.protocols,
            "--metric": self.metrics,
        }
        options |= {f"--{name.replace('_', '-')}": [value] for name, value in self.options.items()}
        words = ["crossbits", "evaluate", *data_arguments]
        for option, values in options.items():
            words += [word for value in dict.fromkeys(values) if value for word in (option, str(value))]
        return shlex.join(words)

    def makes_up_pairs(self, choice: Choice) -> bool:
        """Return whether a row also trains on made-up pairs, as hashing/shared_space.py explains."""
        is_ours = choice.own_model is None and choice.preset != "paper"
        return is_ours and self.encoder is not None and self.encoder.shared_space

    def _in_words(self, choice: Choice, by_classes: bool) -> str:
        parameters = self.parameters(choice, by_classes=by_classes)
        parts = [f"{name}={value!r}" for name, value in parameters.items()]
        if self.makes_up_pairs(choice):
            parts.append("with made-up pairs")
        return ", ".join(parts) or "its defaults"
