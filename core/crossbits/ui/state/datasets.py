"""The data that the playground, the lessons and the comparison train on."""

import uuid
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import relearning
from crossbits.collection.items import Holdings
from crossbits.collection.pairs import pairs_of
from crossbits.evaluation import Dataset, read_features
from crossbits.evaluation.splits import whole_groups
from crossbits.evaluation.toys import TOYS, toy_dataset
from crossbits.features.visual_words import Description
from crossbits.ui.state.collections import choose_collection
from crossbits.ui.state.uploads import choose_upload
from crossbits.ui.state.url import Settings, cleared

_MOST_ITEMS = 1_500
_MOST_FILE_ITEMS = 5_000
_MOST_FILE_BYTES = 1_500_000_000
_DATA_TITLES = {
    "collection": "The open collection",
    "blobs": "Toy: four blobs",
    "rings": "Toy: rings (no line separates them)",
    "checkerboard": "Toy: checkerboard (no line either)",
    "file": "A feature file (.mat, .npz)",
}
_ABOUT_THE_DATA = cleared("size", "item", "view", "q", "protocol", "step", "direction", "words", "topics")


@dataclass(frozen=True, eq=False)
class Material:
    """A data set. From a collection, row i is item i of `holdings`, and item `origin[i]` of `whole`."""

    data: Dataset
    holdings: Holdings | None = None
    whole: Holdings | None = None
    origin: NDArray[np.intp] | None = None
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def classes(self, rows: NDArray[np.intp]) -> list[str]:
        """Return the first label of each row, or ""."""
        if self.holdings:
            return [next(iter(self.holdings.items[row].labels), "") for row in rows]
        if self.data.labels is None:
            return [""] * len(rows)
        return [f"class {member.argmax() + 1}" if member.any() else "" for member in self.data.labels[rows]]

    def describe(self, row: int) -> str:
        """Return a few words for one row."""
        return self.holdings.items[row].text[:60] if self.holdings else f"item {row}"


def choose_material(settings: Settings, *, relearn: bool = False) -> Material:
    """Draw the choice of data, and with `relearn` the sliders for a collection's vocabularies."""
    kind = settings.select(
        "Data", "data", list(_DATA_TITLES), "collection", format_func=_DATA_TITLES.get, also=_ABOUT_THE_DATA
    )
    if kind in TOYS:
        return toy_material(kind)
    if kind == "file":
        return _choose_file(settings)
    whole = choose_collection(settings, _ABOUT_THE_DATA).contents.holdings
    return choose_vocabularies(settings, whole) if relearn else collection_material(whole.key, whole)


def choose_vocabularies(settings: Settings, whole: Holdings) -> Material:
    """Draw the sliders that learn a collection's vocabularies again, and return its pairs under them."""
    material = collection_material(whole.key, whole)
    if whole.encoder.name != "classic":
        return material

    def stored(count: int | None) -> str:
        return "as built" if count is None else str(count)

    with st.expander("Visual words and topics"):
        words = settings.slider(
            "Visual words", "words", [None, 4, 16, 64, 128, 256, 512], None, format_func=stored
        )
        st.caption("Kinds of patch that a picture is counted in, learned again from the thumbnails.")
        topics = settings.slider("Topics", "topics", [None, 2, 5, 10, 20, 40, 80], None, format_func=stored)
        st.caption("Describes a text by this many LDA topics alone, as the papers do.")
    return _relearned(material.key, words, topics, material) if words or topics else material


@st.cache_resource(max_entries=len(TOYS), show_spinner=False)
def toy_material(name: str) -> Material:
    """Return a toy set."""
    return Material(toy_dataset(name))


@st.cache_resource(max_entries=4, show_spinner=False)
def collection_material(key: str, _whole: Holdings) -> Material:
    """Return a collection's pairs, or a subset of whole groups where there are many."""
    paired = pairs_of(_whole)
    ids = paired.items
    if len(ids) > _MOST_ITEMS:
        ids = ids[whole_groups(paired.groups.astype(np.intp), _MOST_ITEMS, np.random.default_rng(0))][
            : 2 * _MOST_ITEMS
        ]
    holdings = _whole.only(ids)
    return Material(_dataset(holdings), holdings, _whole, ids)


def _dataset(holdings: Holdings) -> Dataset:
    paired = pairs_of(holdings)
    return Dataset(paired.views, paired.labels, paired.groups, name="collection")


@st.cache_resource(max_entries=6, show_spinner="Learning the vocabularies again")
def _relearned(key: str, words: int | None, topics: int | None, _material: Material) -> Material:
    held = _material.holdings
    assert held is not None
    pictures = _with_words(key, words, held) if words else held
    holdings = relearning.with_both(pictures, _with_topics(key, topics, held) if topics else held)
    return Material(_dataset(holdings), holdings, _material.whole)


@st.cache_resource(max_entries=1, show_spinner="Describing the thumbnails, once")
def _descriptions(key: str, _holdings: Holdings) -> list[Description]:
    return relearning.describe_thumbnails(_holdings)


@st.cache_resource(max_entries=6, show_spinner=False)
def _with_words(key: str, count: int, _holdings: Holdings) -> Holdings:
    return relearning.with_visual_words(_holdings, _descriptions(key, _holdings), count)


@st.cache_resource(max_entries=6, show_spinner=False)
def _with_topics(key: str, count: int, _holdings: Holdings) -> Holdings:
    return relearning.with_topics(_holdings, count)


def _choose_file(settings: Settings) -> Material:
    file = choose_upload(settings, "Feature file", "file", _ABOUT_THE_DATA, type=["mat", "npz"])
    variables = settings.text(
        "Variables, if the layout is unusual", "variables", placeholder="image=A, text=B, labels=C"
    )
    if file is None:
        raise ValueError("Upload a .mat or .npz feature file in the sidebar. Nobody else sees it.")
    material = _read_file(file, variables)
    st.text(f"{file.name}: {len(material.data):,} items in use")
    return material


@st.cache_resource(max_entries=8, show_spinner="Reading the file")
def _read_file(file: Path, variables: str) -> Material:
    """Return an upload's data. Its path holds both the visitor's token and the file's digest."""
    names = {
        role.strip(): name.strip() for role, _, name in (v.partition("=") for v in variables.split(",") if v)
    }
    data = read_features(file.read_bytes(), names, max_bytes=_MOST_FILE_BYTES)
    if len(data) > _MOST_FILE_ITEMS:
        data = data.take(whole_groups(data.group_ids, _MOST_FILE_ITEMS, np.random.default_rng(0)))
    return Material(data)
