"""The data that the lessons train on."""

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection.sample import sample_contents
from crossbits.ui.state.collections import Opened
from crossbits.ui.state.datasets import Material, collection_material
from crossbits.ui.state.runs import Run

LESSON_BITS = 32
_LEAST_PAIRS = 30


def sample_material(encoder: str = "classic") -> Material:
    """Return the sample's pairs."""
    holdings = sample_contents(encoder).holdings
    return collection_material(holdings.key, holdings)


def paired(opened: Opened) -> Material:
    """Return the open collection's pairs, or the sample's where it has too few."""
    holdings = opened.contents.holdings
    if len(holdings.pairs) >= _LEAST_PAIRS:
        return collection_material(holdings.key, holdings)
    st.caption(
        f"This collection has fewer than {_LEAST_PAIRS} captioned pictures, so the lesson uses the sample."
    )
    return sample_material()


def labelled(opened: Opened) -> Material:
    """Return the open collection's pairs, or the sample's where it has no labels."""
    material = paired(opened)
    if material.data.labels is not None:
        return material
    st.caption("This collection has no labels, so the lesson uses the sample.")
    return sample_material()


def by_class(trained: Run, most: int = 120) -> NDArray[np.intp]:
    """Return some places among the training items, sorted by class."""
    order = np.argsort(trained.material.classes(trained.split.train), kind="stable")
    return order[:: len(order) // most + 1]
