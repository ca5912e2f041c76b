"""A fitted model's stored state. Nothing imported here may load scikit-learn, which a search does without."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

# These declare the classes of the usual hash functions.
import crossbits.hashing.common.hash_functions
import crossbits.hashing.plmh.anchors  # noqa: F401
from crossbits.hashing.registry import check_method, make_model, method_class, method_name
from crossbits.utils.arrays import Matrix
from crossbits.utils.serialise import deserialise

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher


def model_state(model: "Hasher") -> dict[str, Any]:
    """Return what a `StoredModel` is made from, in a form that `serialise` takes."""
    if not hasattr(model, "n_features_"):
        raise ValueError("The model is not fitted yet; call fit first.")
    names = ["n_features_", "objective_", *model._stored, *(["codes_"] if model.unified else [])]
    return {
        "method": method_name(model),
        "parameters": model.get_params(),
        "fitted": {model._stored_as.get(name, name): getattr(model, name) for name in names},
    }


class StoredModel:
    """A serialised model. It projects by its hash functions alone, until its `estimator` is asked for."""

    def __init__(self, serialised: dict[str, Any], arrays: Mapping[str, Any]) -> None:
        self._serialised, self._arrays, state = serialised, arrays, serialised["dict"]
        check_method(state["method"])
        self.n_bits: int = state["parameters"]["dict"]["n_bits"]
        self.n_features_: list[int] = list(state["fitted"]["dict"]["n_features_"])

    @cached_property
    def estimator(self) -> "Hasher":
        """The whole model, which encodes as the one that was stored did."""
        method_class(self._serialised["dict"]["method"])  # its module declares the classes that it stores
        state = deserialise(self._serialised, self._arrays)
        model = make_model(state["method"], **state["parameters"])
        attributes = {stored: name for name, stored in model._stored_as.items()}
        for stored, value in state["fitted"].items():
            setattr(model, attributes.get(stored, stored), value)
        return model

    def project(self, features: Matrix, view: int) -> Matrix:
        """Return what the estimator's `project` does."""
        if "estimator" in vars(self) or self._hash_functions is None:
            return self.estimator.project(features, view)
        return self._hash_functions[view](features.astype(np.float64))

    @cached_property
    def _hash_functions(self) -> list[Callable[[Matrix], Matrix]] | None:
        with suppress(KeyError):  # some methods store another form, or a class that their own module declares
            return deserialise(self._serialised["dict"]["fitted"]["dict"]["hash_functions_"], self._arrays)
        return None
