"""Turn fitted state into JSON plus named arrays, and back, without pickle."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

_STORABLE: dict[str, type] = {}
_Class = TypeVar("_Class", bound=type)


def storable(cls: _Class) -> _Class:
    """Let a dataclass be serialised. Its name and its fields' names become part of the stored format."""
    _STORABLE[cls.__name__] = cls
    return cls


def serialise(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Return `value` as JSON data, moving its arrays into `arrays`."""
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list):
        return [serialise(part, arrays) for part in value]
    if isinstance(value, tuple):
        return {"tuple": serialise(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: serialise(part, arrays) for key, part in value.items()}}
    if dataclasses.is_dataclass(value) and type(value) in _STORABLE.values():
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return {"class": type(value).__name__, **serialise(fields, arrays)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise ValueError(f"A {type(value).__name__} cannot be stored; use numbers, text, lists or arrays.")


def deserialise(data: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `serialise`."""
    if isinstance(data, list):
        return [deserialise(part, arrays) for part in data]
    if not isinstance(data, dict):
        return data
    if "array" in data:
        return arrays[data["array"]]
    if "tuple" in data:
        return tuple(deserialise(data["tuple"], arrays))
    fields = {key: deserialise(part, arrays) for key, part in data["dict"].items()}
    return _STORABLE[data["class"]](**fields) if "class" in data else fields
