"""What the app says about each parameter. The words live in assets/parameters.toml."""

import tomllib
from typing import Any

from crossbits.utils.paths import ASSETS

_FILE = ASSETS / "parameters.toml"
PARAMETERS: dict[str, dict[str, Any]] = tomllib.loads(_FILE.read_text(encoding="utf-8"))["parameters"]
_VIEW_WEIGHTS = tuple(f"weight{view}" for view in range(16))
# One name means different things in different methods, so a new method starts from its own defaults.
METHODS_OWN = (*(name for name in PARAMETERS if name != "n_bits"), *_VIEW_WEIGHTS, "step")
SETUP_SETTINGS = (*METHODS_OWN, "preset", "n_bits", "size", "seed", "words", "topics")


def parameter_line(method: str, name: str) -> str:
    """Return one line on what a parameter does in this method."""
    return PARAMETERS[name].get(method, PARAMETERS[name]["line"])
