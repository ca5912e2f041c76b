"""Methods by name."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher

# A method's one name, in commands, links and files, and where its class is. Imported only when used.
CLASS_PATHS = {
    "ucmfh": "cmfh.ucmfh.UCMFH",
    "cmfh": "cmfh.ucmfh.CMFH",
    "scmfh": "cmfh.scmfh.SCMFH",
    "plmh": "plmh.model.PLMH",
    "kcmfh": "cmfh.kcmfh.KCMFH",
    "cca": "baselines.cca.CCAITQ",
    "cvh": "baselines.cvh.CVH",
    "imh": "baselines.imh.IMH",
    "cmssh": "baselines.cmssh.CMSSH",
    "scm": "baselines.scm.SCM",
    "qch": "baselines.qch.QCH",
    "cbh": "baselines.cbh.CBH",
    "kshcv": "baselines.kshcv.KSHCV",
    "smh": "baselines.smh.SMH",
    "crh": "baselines.crh.CRH",
    "mlbe": "baselines.mlbe.MLBE",
    "chmis": "baselines.chmis.CHMIS",
    "mvsh": "baselines.mvsh.MVSH",
    "scratch": "baselines.scratch.SCRATCH",
    "batch": "baselines.batch.BATCH",
    "dlfh": "baselines.dlfh.DLFH",
    "random": "baselines.random_codes.RandomCodes",
}
METHODS = tuple(CLASS_PATHS)


def check_method(method: str) -> None:
    """Refuse a name that no method has."""
    if method.lower() not in CLASS_PATHS:
        raise ValueError(f"There is no method {method!r}; choose from {', '.join(METHODS)}.")


def method_class(method: str) -> type[Hasher]:
    """Return the estimator class of a method, named in any case."""
    check_method(method)
    module, _, name = CLASS_PATHS[method.lower()].rpartition(".")
    return getattr(import_module(f"crossbits.hashing.{module}"), name)


def method_title(method: str) -> str:
    """Return how a method is written in tables and messages."""
    return method_class(method).title


def method_name(model: Hasher) -> str:
    """Return the name that `make_model` knows this model by."""
    for method, path in CLASS_PATHS.items():
        if path.endswith(f".{type(model).__name__}") and type(model).__module__.startswith("crossbits."):
            return method
    # A stored file could open only by importing the class's module, and no file may ask for that.
    raise ValueError(f"{type(model).__name__} is not one of the stored methods: {', '.join(METHODS)}.")


def make_model(method: str, **parameters: Any) -> Hasher:
    """Return an unfitted model of the named method."""
    model = method_class(method)()
    known = model.get_params()
    if unknown := sorted(parameters.keys() - known.keys()):
        raise ValueError(f"{method} has no parameter {unknown[0]!r}; it has: {', '.join(known)}.")
    return model.set_params(**parameters)


def labels_are_optional(method: str) -> bool:
    """Return whether a method learns from labels or from the pairs alone, as its `use_labels` says."""
    return "use_labels" in make_model(method).get_params()


def resolve_parameters(
    model: Hasher,
    tuned: Mapping[str, Mapping[str, Any]] | None,
    preset: str | None = None,
    *,
    by_classes: bool = False,
) -> dict[str, Any]:
    """Return the parameters that replace a model's defaults. The user's own then replace these.

    `tuned` is an encoder's settings by method, or None for features that no encoder of ours extracted.
    `by_classes` trains for a score by classes, and not to find single items.
    """
    of_preset = model.presets.get(preset or "", {})
    if of_preset or tuned is None:
        return dict(of_preset)
    parameters = {} if by_classes else dict(getattr(model, "search_parameters", {}))
    # Labels give a whole class nearly one code, which mAP rewards and a search for one item does not.
    if model.get_params().get("use_labels", by_classes) != by_classes:
        parameters["use_labels"] = by_classes
    return parameters | dict(tuned.get(method_name(model), {}))
