"""How the library reports to a command or a page: its progress, and the remedy in a message."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]  # what is being done, steps done, steps in all


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""


def part_of(progress: Progress, place: int, n_parts: int) -> Progress:
    """Return the callback for one of several equal parts of some work."""
    return lambda stage, done, total: progress(stage, place * total + done, n_parts * total)


class _Hinted(str):
    hint: str


def hinted(message: str, hint: str) -> str:
    """Return a note or an error's message that carries `hint`, its remedy as the command line spells it."""
    marked = _Hinted(message)
    marked.hint = hint
    return marked


def hint_of(problem: object) -> str:
    """Return the hint that a message or an error carries, or "". The commands print it, and pages do not."""
    if hint := getattr(problem, "hint", ""):
        return hint
    if isinstance(problem, BaseException):
        return next(filter(None, map(hint_of, (*problem.args, problem.__cause__))), "")
    return ""
