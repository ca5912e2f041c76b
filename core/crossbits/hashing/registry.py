"""Methods by name, and a fitted model's stored state."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher

_HOMES = {
    "ucmfh": "cmfh.ucmfh.UCMFH",
    "cmfh": "cmfh.ucmfh.CMFH",
    "scmfh": "cmfh.scmfh.SCMFH",
    "kcmfh": "cmfh.kcmfh.KCMFH",
    "plmh": "plmh.model.PLMH",
    "cca": "baselines.cca.CCAITQ",
    "cvh": "baselines.cvh.CVH",
    "imh": "baselines.imh.IMH",
    "cmssh": "baselines.cmssh.CMSSH",
    "scm": "baselines.scm.SCM",
    "random": "baselines.random_codes.RandomCodes",
}
METHODS = tuple(_HOMES)


def method_class(method: str) -> type[Hasher]:
    """Return the estimator class of a method, named in any case."""
    if method.lower() not in _HOMES:
        raise ValueError(f"There is no method {method!r}; choose from {', '.join(METHODS)}.")
    module, _, name = _HOMES[method.lower()].rpartition(".")
    return getattr(import_module(f"crossbits.hashing.{module}"), name)


def method_name(model: Hasher) -> str:
    """Return the name that `make_model` knows this model by."""
    for method, home in _HOMES.items():
        if home.endswith(f".{type(model).__name__}"):
            return method
    raise ValueError(f"{type(model).__name__} is not one of the methods: {', '.join(METHODS)}.")


def make_model(method: str, **parameters: Any) -> Hasher:
    """Return an unfitted model of the named method."""
    model = method_class(method)()
    if unknown := sorted(parameters.keys() - model.get_params().keys()):
        raise ValueError(
            f"{method} has no parameter {unknown[0]!r}; it has: {', '.join(model.get_params())}."
        )
    return model.set_params(**parameters)


def labels_are_optional(method: str) -> bool:
    """Return whether a method learns from labels or from the pairs alone, as its `use_labels` says."""
    return "use_labels" in make_model(method).get_params()


def model_state(model: Hasher) -> dict[str, Any]:
    """Return what `restore_model` needs, in a form that `crossbits.utils.serialise.freeze` takes."""
    names = ["n_features_", "objective_", *model._stored, *(["codes_"] if model.unified else [])]
    return {
        "method": method_name(model),
        "parameters": model.get_params(),
        "fitted": {name: getattr(model, name) for name in names},
    }


def restore_model(state: dict[str, Any]) -> Hasher:
    """Return a model that encodes as the one given to `model_state` did."""
    model = make_model(state["method"], **state["parameters"])
    for name, value in state["fitted"].items():
        setattr(model, name, value)
    return model
