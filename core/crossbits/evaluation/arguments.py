"""Checks of the public functions' arguments, so that a mistake is named where it is made."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import clone

from crossbits.evaluation.dataset import Dataset
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import make_model
from crossbits.utils.arguments import check_type


def check_data(data: Any) -> None:
    check_type("data", data, Dataset, "a Dataset, such as collection.dataset() or Dataset(views, labels)")


def seeded(model: Hasher, seed: int) -> Hasher:
    """Set a model's `random_state`, if it has one."""
    return model.set_params(random_state=seed) if "random_state" in model.get_params() else model


def as_model(model: Any, name: str = "model") -> Hasher:
    """Return an unfitted copy of a model, or the named method with its defaults."""
    check_type(name, model, str | Hasher, "a method's name or a Hasher, such as 'cca' or UCMFH()")
    return make_model(model) if isinstance(model, str) else clone(model)


def listed(name: str, values: Any) -> list[Any]:
    """Return the values as a list. One value alone is a list of one."""
    if values is None or isinstance(values, Mapping):
        check_type(name, values, list, "a list")
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def distinct(name: str, values: Any) -> list[Any]:
    """Do as `listed` does, and drop repeats."""
    found = listed(name, values)
    return [value for place, value in enumerate(found) if value not in found[:place]]


def check_grids(name: str, grids: Any) -> None:
    check_type(name, grids, Mapping, "a dict from a parameter to its values, such as {'mu': [1, 10]}")
    for parameter, values in grids.items():
        if isinstance(values, str) or not hasattr(values, "__len__"):
            raise ValueError(f"{name}[{parameter!r}] must be a list of values, got {values!r}.")
