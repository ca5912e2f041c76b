"""The data that the playground, the lessons and the comparison train on."""

import uuid
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import NDArray
from streamlit.delta_generator import DeltaGenerator

from crossbits.collection import Collection, PairedFeatures
from crossbits.datasets import wiki
from crossbits.evaluation import Dataset, read_features
from crossbits.evaluation.dataset import TOYS, toy_dataset
from crossbits.evaluation.reading.layouts import parse_names
from crossbits.evaluation.splits import sampled
from crossbits.hashing.registry import make_model, resolve_parameters
from crossbits.ui.shared.collections import choose_collection, offered_collections
from crossbits.ui.shared.fits import Fits
from crossbits.ui.shared.job_controls import done_on_request
from crossbits.ui.shared.jobs import Outcome
from crossbits.ui.shared.messages import warn
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.ui.shared.uploads import choose_upload
from crossbits.ui.shared.visitors import current_visitor
from crossbits.utils.messages import Progress

_MOST_PAIRS = 1_500
_MOST_FILE_ITEMS = 5_000
_MOST_FILE_BYTES = 1_500_000_000
_DATA_TITLES = {
    "collection": "The open collection",
    "wiki": "Wiki, the papers' benchmark",
    "blobs": "Toy: four blobs",
    "rings": "Toy: rings (no line separates them)",
    "checkerboard": "Toy: checkerboard (no line either)",
    "file": "A feature file (.mat, .npz, .h5)",
}
ABOUT_THE_DATA = cleared("size", "item", "view", "q", "protocol", "step", "direction", "words", "topics")
_RELEARNED: Fits[PairedFeatures] = Fits(12)


@dataclass(frozen=True, eq=False)
class RunInputs:
    """A data set, and the collection's pairs that its rows are, if it came from one."""

    data: Dataset
    paired: PairedFeatures | None = None
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    relearned_from: "RunInputs | None" = None  # the same pairs under the vocabularies that were built
    sampled_to: int | None = None  # about how many items were drawn, if there were more
    file_name: str = ""  # of an upload
    class_names: tuple[str, ...] = ()  # one for each column of the labels, where the data has none

    @classmethod
    def of(cls, paired: PairedFeatures, sampled_to: int | None = None) -> "RunInputs":
        """Return a collection's pairs as a data set."""
        return cls(paired.dataset("collection"), paired, sampled_to=sampled_to)

    def classes(self, rows: NDArray[np.intp] | list[int]) -> list[str]:
        """Return the first label of each row, or ""."""
        if self.paired:
            return [next(iter(self.paired.item(row).labels), "") for row in rows]
        if self.data.labels is None:
            return [""] * len(rows)
        names = self.class_names or [f"class {i + 1}" for i in range(self.data.labels.shape[1])]
        return [names[member.argmax()] if member.any() else "" for member in self.data.labels[rows]]

    @cached_property
    def class_sizes(self) -> Counter[str]:
        """How many rows have each first label."""
        return Counter(filter(None, self.classes(np.arange(len(self.data)))))

    def starting_parameters(self, method: str, preset: str | None = None) -> dict[str, Any]:
        """Return the parameters in which a method starts away from its defaults, as in Compare."""
        tuned = self.paired.encoder.tuned if self.paired else None
        return resolve_parameters(make_model(method), tuned, preset, by_classes=self.data.labels is not None)

    def describe(self, row: int) -> str:
        """Return a few words for one row."""
        return self.paired.item(row).text[:60] if self.paired else f"item {row}"


def choose_inputs(
    settings: Settings,
    *,
    relearn: bool = False,
    more: DeltaGenerator | None = None,
    most_pairs: int = _MOST_PAIRS,
) -> RunInputs:
    """Draw the choice of data. That of a collection, and of vocabularies to `relearn`, goes in `more`."""
    kind = settings.select(
        "Data", "data", list(_DATA_TITLES), "collection", format_func=_DATA_TITLES.get, also=ABOUT_THE_DATA
    )
    if kind in TOYS:
        return toy_inputs(kind)
    if kind == "wiki":
        return wiki_inputs(settings)
    if kind == "file":
        return _choose_file(settings)
    with more or st.container():
        collection = choose_collection(settings, ABOUT_THE_DATA)
        return (
            choose_vocabularies(settings, collection)
            if relearn
            else collection_inputs(collection, most_pairs)
        )


def data_arguments(settings: Settings, inputs: RunInputs) -> list[str]:
    """Return the arguments by which `crossbits evaluate` reads the data that `choose_inputs` gave."""
    items = ["--items", str(inputs.sampled_to)] if inputs.sampled_to else []
    if inputs.file_name:
        variables = [
            word for entry in _entries(settings.get("variables") or "") for word in ("--variable", entry)
        ]
        return [f"./{inputs.file_name}", *variables, *items]
    if not inputs.paired:
        return [settings.values["data"]]
    visitor = current_visitor()
    offered = offered_collections(visitor)
    path = offered[name := settings.get("collection") or next(iter(offered))]
    if path is None:
        return [name, "--encoder", inputs.paired.encoder.name, *items]
    return [str(path) if visitor.is_host else f"./{name}.zip", *items]  # a guest can download that


def choose_vocabularies(settings: Settings, collection: Collection) -> RunInputs:
    """Draw the sliders that learn a collection's vocabularies again, and return its pairs under them."""
    inputs = collection_inputs(collection)
    if not collection.encoder.has_vocabularies:
        return inputs

    def stored(count: int | None) -> str:
        return "as built" if count is None else str(count)

    with settings.expander("Visual words and topics", "vocabularies"):
        words = settings.slider(
            "Visual words", "words", [None, 4, 16, 64, 128, 256, 512], None, format_func=stored
        )
        settings.caption(
            "Describes a picture by this many kinds of patch, pooled from the stored ones, and by its "
            "colours unless the features are plain."
        )
        topics = settings.slider("Topics", "topics", [None, 2, 5, 10, 20, 40, 80], None, format_func=stored)
        settings.caption("Describes a text by this many LDA topics alone, as the papers do.")
    return relearned(inputs, words, topics)


def relearned(inputs: RunInputs, words: int | None, topics: int | None) -> RunInputs:
    """Return a collection's pairs under vocabularies of these sizes; None keeps the one it was built with."""
    return _relearned(inputs.key, words, topics, inputs) if words or topics else inputs


@st.cache_resource(max_entries=len(TOYS), show_spinner=False)
def toy_inputs(name: str) -> RunInputs:
    """Return a toy set."""
    return RunInputs(toy_dataset(name))


@st.cache_resource(max_entries=4, show_spinner=False, hash_funcs={Collection: lambda c: c.key})
def collection_inputs(collection: Collection, most_pairs: int = _MOST_PAIRS) -> RunInputs:
    """Return a collection's pairs, or a sample of whole groups where there are more."""
    paired = collection.pairs()
    return RunInputs.of(paired.sampled(most_pairs), most_pairs if len(paired.items) > most_pairs else None)


@st.cache_resource(max_entries=6, show_spinner="Learning the vocabularies again")
def _relearned(key: str, words: int | None, topics: int | None, _inputs: RunInputs) -> RunInputs:
    built = _inputs.paired
    assert built is not None
    paired = (
        _RELEARNED.get((key, "words", words), lambda _: built.with_visual_words(words)) if words else built
    )
    if topics:
        paired = paired.with_texts_of(
            _RELEARNED.get((key, "topics", topics), lambda _: built.with_topics(topics))
        )
    return replace(RunInputs.of(paired), relearned_from=_inputs)


def wiki_inputs(settings: Settings) -> RunInputs:
    """Return the benchmark. Until it is here, offer its download and end the page."""

    def work(progress: Progress) -> Outcome:
        wiki.fetch_wiki(progress=progress)
        return Outcome("")

    if not wiki.is_fetched():
        with settings.notices:
            st.markdown(
                "Wiki (Rasiwasia et al., 2010) is the papers' benchmark: the SIFT and LDA features of 2,866 "
                "Wikipedia pictures and texts, in 10 classes. It is downloaded from GitHub, once."
            )
            label = f"Download Wiki ({wiki.SIZE})"
            if done_on_request(settings, "wiki", label, "Getting Wiki", work, wiki.is_fetched):
                st.rerun()  # it has just arrived
        st.stop()
    return _fetched_wiki()


@st.cache_resource(show_spinner=False)
def _fetched_wiki() -> RunInputs:
    return RunInputs(wiki.fetch_wiki(), class_names=wiki.CLASSES)


def _choose_file(settings: Settings) -> RunInputs:
    file = choose_upload(settings, "Feature file", "file", ABOUT_THE_DATA, type=["mat", "npz", "h5", "hdf5"])
    variables = settings.text(
        "Variables, if the layout is unusual", "variables", placeholder="image=A, text=B, labels=C"
    )
    if file is None:
        raise ValueError("Upload a .mat, .npz or HDF5 feature file in the sidebar. Nobody else sees it.")
    inputs = _read_file(file, variables)
    st.text(f"{file.name}: {len(inputs.data):,} items in use")
    for note in inputs.data.notes:
        warn(note)
    return inputs


@st.cache_resource(max_entries=8, show_spinner="Reading the file")
def _read_file(file: Path, variables: str) -> RunInputs:
    """Return an upload's data. Its path holds both the visitor's token and the file's digest."""
    data = read_features(file.read_bytes(), parse_names(_entries(variables)), max_bytes=_MOST_FILE_BYTES)
    sampled_to = _MOST_FILE_ITEMS if len(data) > _MOST_FILE_ITEMS else None
    return RunInputs(sampled(data, sampled_to), sampled_to=sampled_to, file_name=file.name)


def _entries(variables: str) -> list[str]:
    return [entry.strip() for entry in variables.split(",") if entry.strip()]
