"""The data that the lessons train on."""

from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import Collection
from crossbits.ui.state.datasets import RunInputs, collection_inputs
from crossbits.ui.state.runs import Run, Setup, run
from crossbits.ui.widgets.controls import FIRST_SIZE

LESSON_BITS = 32
_LEAST_PAIRS = 30


def sample_inputs(encoder: str = "classic") -> RunInputs:
    """Return the sample's pairs."""
    return collection_inputs(Collection.sample(encoder))


def paired(collection: Collection) -> RunInputs:
    """Return the open collection's pairs, or the sample's where it has too few."""
    if collection.corpus.described.all(axis=0).sum() >= _LEAST_PAIRS:
        return collection_inputs(collection)
    st.caption(
        f"This collection has fewer than {_LEAST_PAIRS} captioned pictures, so the lesson uses the sample."
    )
    return sample_inputs()


def labelled(collection: Collection) -> RunInputs:
    """Return the open collection's pairs, or the sample's where it has no labels."""
    inputs = paired(collection)
    if inputs.data.labels is not None:
        return inputs
    st.caption("This collection has no labels, so the lesson uses the sample.")
    return sample_inputs()


def playground_run(inputs: RunInputs, method: str, size: int = FIRST_SIZE, **changes: Any) -> Run:
    """Return the run that the playground opens with, after some changes."""
    parameters = {"n_bits": LESSON_BITS, **inputs.starting_parameters(method), **changes}
    return run(inputs, Setup(method, parameters, size))


def by_class(trained: Run, most: int = 120) -> NDArray[np.intp]:
    """Return some places among the training items, sorted by class."""
    order = np.argsort(trained.inputs.classes(trained.split.train), kind="stable")
    return order[:: len(order) // most + 1]
