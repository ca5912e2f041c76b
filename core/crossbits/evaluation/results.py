"""Scores over repeated runs, as plain records."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields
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
    split: str  # "standard" or "random"
    train_size: int
    train_seconds: float
    train_steps: float  # Iterations, or 0 for a closed-form method.
    parameter: str | None = None
    value: Any = None


def to_json(results: Sequence[Result]) -> str:
    """Return a JSON list with one object a result."""
    return json.dumps([asdict(result) for result in results], indent=2)


def to_csv(results: Sequence[Result]) -> str:
    """Return CSV with a header and one row a result."""
    text = io.StringIO()
    csv.writer(text).writerows([[field.name for field in fields(Result)], *map(astuple, results)])
    return text.getvalue()
