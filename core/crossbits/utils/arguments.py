"""Refuse an argument of the wrong kind by its name, before it fails somewhere deep."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any

_KINDS: dict[str, Any] = {
    "a string": str,
    "a path": str | PathLike,
    "a whole number": Integral,
    "a number": Real,
    "a dict": Mapping,
    "a list": Iterable,
    "a function": Callable,
}


def check_kind(kind: str, *, optional: bool = True, **arguments: object) -> None:
    """Raise ValueError unless each argument is of a kind such as "a path", or None where that is allowed."""
    for name, value in arguments.items():
        if not (isinstance(value, _KINDS[kind]) or (optional and value is None)):
            raise ValueError(f"{name} must be {kind}, got {described(value)}.")


def described(value: object) -> str:
    """Return a few words for a wrong value."""
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return repr(value)[:40] if value is None or isinstance(value, str | Real) else f"a {type(value).__name__}"
