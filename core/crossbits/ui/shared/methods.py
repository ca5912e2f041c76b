"""What the pages say about methods and their parameters. The words live in assets/parameters.toml."""

import tomllib
from typing import Any

from crossbits.collection import Collection
from crossbits.hashing.registry import labels_are_optional, method_class, method_name, method_title
from crossbits.ui.shared.settings import Settings
from crossbits.utils.paths import ASSETS

_FILE = ASSETS / "parameters.toml"
PARAMETERS: dict[str, dict[str, Any]] = tomllib.loads(_FILE.read_text(encoding="utf-8"))["parameters"]
_VIEW_WEIGHTS = tuple(f"weight{view}" for view in range(16))
# One name means different things in different methods, so a new method starts from its own defaults.
METHODS_OWN = (*(name for name in PARAMETERS if name != "n_bits"), *_VIEW_WEIGHTS, "step")
SETUP_SETTINGS = (*METHODS_OWN, "preset", "n_bits", "size", "seed", "words", "topics")


def parameter_line(method: str, name: str) -> str:
    return PARAMETERS[name].get(method, PARAMETERS[name]["line"])


def search_title(method: str) -> str:
    """Return a method's title in a list of models to search with."""
    title = method_title(method)
    return f"{title} (finds classes)" if method_class(method).needs_labels else title


def choose_labels(settings: Settings, method: str, stored: Collection | None, name: str, label: str) -> dict:
    """Draw whether a collection's model learns from labels, if it has the choice. Return that parameter."""
    if not labels_are_optional(method) or (stored is not None and len(stored.label_names) < 2):
        return {}
    own = stored.model.get_params() if stored is not None and method == method_name(stored.model) else {}
    why = "Labels teach it to find a query's class. From the pairs alone, it learns to find single items."
    return {"use_labels": settings.toggle(label, name, own.get("use_labels", False), help=why)}
