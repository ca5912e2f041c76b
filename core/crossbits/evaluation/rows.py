"""The rows of a comparison: each method at each code length, with its names and marks."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from traceback import walk_tb
from typing import Any, TypeAlias

from sklearn.base import clone

from crossbits.evaluation.arguments import as_model, distinct, listed
from crossbits.evaluation.dataset import Dataset
from crossbits.hashing.base import Hasher, check_bits, check_can_train
from crossbits.hashing.registry import method_name

Methods: TypeAlias = Sequence[str | Hasher] | Mapping[str, str | Hasher]


@dataclass(frozen=True)
class Row:
    """An unfitted model, with its records' `method` and `display_name`."""

    title: str
    shown: str
    model: Hasher

    @property
    def reconstructed(self) -> bool:
        return _inner(self.model).reconstructed

    @property
    def parameters(self) -> dict[str, Any]:
        """The model's arguments as plain JSON values, but for the seed, which each run sets."""
        given = {**_inner(self.model).get_params(deep=False), "n_bits": self.model.n_bits}
        given.pop("random_state", None)
        return json.loads(
            json.dumps(given, default=lambda one: one.tolist() if hasattr(one, "tolist") else repr(one))
        )

    def failure(self, error: Exception) -> ValueError:
        """Return the row's error with, in place of a traceback, its last line in the user's own module."""
        message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        module, frames = type(self.model).__module__, walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_globals.get("__name__") == module]
        if lines and not _is_ours(self.model):
            message += f" ({module}, line {lines[-1]})"
        return ValueError(f"{self.title} at {self.model.n_bits} bits: {message}")


def rows_of(methods: Methods, bits: Sequence[int], data: Dataset) -> list[Row]:
    """Return a row for each method and length, refusing any that cannot train on this data."""
    if isinstance(methods, Mapping):
        named = [(key, str(key), as_model(one, f"methods[{key!r}]")) for key, one in methods.items()]
    else:
        given = [one.lower() if isinstance(one, str) else one for one in listed("methods", methods)]
        models = [as_model(one, "Each of methods") for one in distinct("methods", given)]
        named = [(_name(model), model.title, model) for model in models]
        if len(set(map(_name, models))) < len(models):
            raise ValueError(
                "methods holds one method twice; name each row, as in {'A': first, 'B': second}."
            )
    rows = [
        Row(title, shown, clone(model).set_params(n_bits=n_bits))
        for title, shown, model in named
        for n_bits in bits or [model.n_bits]
    ]
    for row in rows:
        check_bits(row.model)
        check_can_train(row.model, labelled=data.labels is not None)
    return rows


def saw_labels(model: Hasher, data: Dataset) -> bool:
    """Return whether the model learns from this data's labels.

    A user's own class is handed them, and so counts as having seen them unless it sets `use_labels = False`.
    """
    inner = _inner(model)
    uses_labels = inner.needs_labels or getattr(inner, "use_labels", not _is_ours(inner))
    return data.labels is not None and bool(uses_labels)


def _inner(model: Hasher) -> Hasher:
    """Return the method itself, where a model only wraps one to train it as a build does."""
    inner = getattr(model, "method", None)
    return inner if isinstance(inner, Hasher) and _is_ours(model) else model


def _is_ours(model: Hasher) -> bool:
    return type(model).__module__.startswith("crossbits.")


def _name(model: Hasher) -> str:
    with suppress(ValueError):
        return method_name(model)
    return model.title
