"""What the app says about each parameter. The words live in assets/parameters.toml."""

import tomllib
from typing import Any

from crossbits.utils.paths import ASSETS

_FILE = ASSETS / "parameters.toml"
PARAMETERS: dict[str, dict[str, Any]] = tomllib.loads(_FILE.read_text(encoding="utf-8"))["parameters"]


def parameter_line(method: str, name: str) -> str:
    """Return one line on what a parameter does in this method."""
    return PARAMETERS[name].get(method, PARAMETERS[name]["line"])
