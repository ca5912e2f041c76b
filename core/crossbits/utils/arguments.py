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
        if not (optional and value is None):
            check_type(name, value, _KINDS[kind], kind)


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    """Raise ValueError unless a value is an instance of `kind`, which `wanted` says in words."""
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {wanted}, got {described(value)}.")


def described(value: object) -> str:
    """Return a few words for a wrong value."""
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return repr(value)[:40] if value is None or isinstance(value, str | Real) else f"a {type(value).__name__}"
