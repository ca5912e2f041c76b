"""Scores over repeated runs, as plain records."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Result:
    """One method at one code length, in one direction. `parameter` and `value` are set by a sweep."""

    method: str
    bits: int
    protocol: str
    metric: str
    cutoff: int | None
    direction: str
    mean: float
    std: float | None  # The sample standard deviation over the runs; None for one run.
    chance: float
    runs: int
    split: str  # a key of SPLITS
    train_size: int
    train_seconds: float
    train_steps: float  # Iterations, or 0 for a closed-form method.
    parameter: str | None = None
    value: Any = None
    scores: list[float] = field(default_factory=list, hash=False)  # One a run.
    # The mean less that of the best other method, `versus`, lies within difference ± margin (95%, paired).
    versus: str | None = None
    difference: float | None = None
    margin: float | None = None

    @property
    def title(self) -> str:
        """The method, with the swept parameter's value."""
        return self.method if self.parameter is None else f"{self.method}, {self.parameter} = {self.value}"

    @property
    def is_within_noise(self) -> bool:
        """Whether the interval of the difference from `versus` includes 0."""
        return self.difference is not None and self.margin is not None and abs(self.difference) <= self.margin


SPLITS = {
    "standard": "the standard split",
    "random": "seeded random splits",
    "fixed": "one seeded random split",
}


def describe(result: Result) -> str:
    """Return what was measured, as in "mAP@50, one run, on the standard split"."""
    metric = result.metric if result.cutoff else f"{result.metric} over the whole database"
    runs = "one run" if result.runs == 1 else f"mean (standard deviation) of {result.runs} runs"
    return f"{metric}, {runs}, on {SPLITS[result.split]}"


def to_json(results: Sequence[Result]) -> str:
    """Return a JSON list with one object a result."""
    return json.dumps([asdict(result) for result in results], indent=2)


def to_csv(results: Sequence[Result]) -> str:
    """Return CSV with a header and one row a result."""
    text = io.StringIO()
    writer = csv.DictWriter(text, [column.name for column in fields(Result)])
    writer.writeheader()
    writer.writerows(asdict(one) | {"scores": " ".join(map(str, one.scores))} for one in results)
    return text.getvalue()
