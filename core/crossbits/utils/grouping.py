"""Group and merge values without losing their order."""

from collections.abc import Iterable
from itertools import chain
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def union(*groups: Iterable[T]) -> tuple[T, ...]:
    """Return the groups' members in order, each once."""
    return tuple(dict.fromkeys(chain(*groups)))


def group_by(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    """Return the values of some (key, value) pairs, listed by key."""
    groups: dict[K, list[T]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
