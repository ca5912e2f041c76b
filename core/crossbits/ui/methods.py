"""What the app says about each method and parameter; the words live in assets/methods.toml."""

import tomllib
from typing import Any

from crossbits.paths import ASSETS

_TEXT = tomllib.loads((ASSETS / "methods.toml").read_text(encoding="utf-8"))
PARAMETERS: dict[str, dict[str, Any]] = _TEXT["parameters"]


def method_title(method: str) -> str:
    """Return a method's name as it is written."""
    return _TEXT["methods"][method]["title"]


def method_summary(method: str) -> str:
    """Return one line on what a method does."""
    return _TEXT["methods"][method]["summary"]


def parameter_line(method: str, name: str) -> str:
    """Return one line on what a parameter does in this method."""
    return PARAMETERS[name].get(method, PARAMETERS[name]["line"])
