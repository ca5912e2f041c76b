"""How long work reports itself."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with (what is being done, steps done, steps in all)."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def part_of(progress: Progress, place: int, n_parts: int) -> Progress:
    """Return the callback for one of several equal parts of some work."""
    return lambda stage, done, total: progress(stage, place * total + done, n_parts * total)
