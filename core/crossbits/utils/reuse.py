"""A cache of training stages, for fits on the same items and seed that differ in some parameters."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Stages: TypeAlias = dict[str, tuple[object, Any, float]]  # by stage, its parameters, result and seconds


@dataclass
class Reuse:
    stages: Stages
    seconds_saved: float = 0.0


_current: ContextVar[Reuse | None] = ContextVar("reuse", default=None)


@contextmanager
def reusing(stages: Stages) -> Iterator[Reuse]:
    """Let the fit inside use and add to `stages`, which only fits on the same items and seed may share."""
    token = _current.set(reuse := Reuse(stages))
    try:
        yield reuse
    finally:
        _current.reset(token)


def stage(name: str, parameters: object, compute: Callable[[], T]) -> T:
    """Return `compute()`, which depends on the items, the seed and `parameters` alone. Do not change it."""
    reuse = _current.get() or Reuse({})
    kept = reuse.stages.get(name)
    if kept is not None and kept[0] == parameters:
        reuse.seconds_saved += kept[2]
        return kept[1]
    started = time.perf_counter()
    result = compute()
    reuse.stages[name] = parameters, result, time.perf_counter() - started
    return result
