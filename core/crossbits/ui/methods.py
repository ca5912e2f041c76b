"""What the app says about each method and parameter; the words live in assets/methods.toml."""

import tomllib
from typing import Any

from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_class, method_name
from crossbits.utils.paths import ASSETS

_TEXT = tomllib.loads((ASSETS / "methods.toml").read_text(encoding="utf-8"))
PARAMETERS: dict[str, dict[str, Any]] = _TEXT["parameters"]


def method_title(method: str) -> str:
    """Return a method's name as it is written."""
    return _TEXT["methods"][method]["title"]


def method_summary(method: str) -> str:
    """Return one line on what a method does."""
    return _TEXT["methods"][method]["summary"]


def search_title(method: str) -> str:
    """Return a method's name in a list of models to search with."""
    return method_title(method) + " (finds classes)" * method_class(method).needs_labels


def search_caveat(model: Hasher, *, labelled: bool) -> str:
    """Return why a model is a poor one to find single items with, if it is."""
    method = method_name(model)
    if model.needs_labels or (labelled and getattr(model, "use_labels", False)):
        return f"{method_title(method)} {_TEXT['finds_classes']}"
    return _TEXT["methods"][method].get("caveat", "")


def parameter_line(method: str, name: str) -> str:
    """Return one line on what a parameter does in this method."""
    return PARAMETERS[name].get(method, PARAMETERS[name]["line"])
