"""The settings from which the pages start on the sample. benchmarks/tuning/pages.py chose them."""

from collections.abc import Iterable
from typing import Any

from crossbits.collection import Collection
from crossbits.hashing.registry import method_title
from crossbits.ui.state.datasets import RunInputs

CHOSEN: dict[str, dict[str, Any]] = {
    "ucmfh": {"mu": 10.0, "view_weights": (1.0, 10.0)},
    "cmfh": {"view_weights": (1.0, 10.0)},
    "cca": {},
}


def is_sample(inputs: RunInputs) -> bool:
    """Return whether these are the sample's default features, under any vocabularies."""
    paired = (inputs.relearned_from or inputs).paired
    return paired is not None and paired.encoder is Collection.sample().corpus.encoder


def starting_parameters(inputs: RunInputs, method: str) -> dict[str, Any]:
    """Return the parameters in which a method starts away from its defaults on this data."""
    return dict(CHOSEN.get(method, {})) if is_sample(inputs) else {}


def starting_note(inputs: RunInputs, methods: Iterable[str]) -> str:
    """Return sentences on where these methods start, or "" if none was chosen for this data."""
    chosen = {method: CHOSEN[method] for method in methods if method in CHOSEN}
    if not (chosen and is_sample(inputs)):
        return ""
    listed = "; ".join(
        f"{method_title(method)}: " + (", ".join(f"{n}={v!r}" for n, v in changes.items()) or "its defaults")
        for method, changes in chosen.items()
    )
    return f"The starting settings were chosen for the sample, on validation items ({listed})."


def why_defaults_trail(inputs: RunInputs) -> str:
    """Return why UCMFH at its default mu trails simpler methods, on the data where that was measured."""
    if not is_sample(inputs):
        return ""
    return (
        "At its default mu of 100, which a build keeps, UCMFH stops after 50 rounds, before it has "
        "converged. That is most of why CMFH and CCA + ITQ can lead it there."
    )
