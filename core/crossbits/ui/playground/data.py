"""The data that the playground, the lessons and the comparison train on."""

import uuid
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import Collection, PairedFeatures
from crossbits.datasets import wiki
from crossbits.evaluation import Dataset, read_features
from crossbits.evaluation.dataset import TOYS, toy_dataset
from crossbits.evaluation.reading.layouts import parse_names
from crossbits.evaluation.splits import sampled
from crossbits.hashing.registry import make_model, resolve_parameters
from crossbits.ui.shared.fits import Fits
from crossbits.ui.shared.job_controls import done_on_request
from crossbits.ui.shared.jobs import Outcome
from crossbits.ui.shared.messages import excerpt, warn
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.ui.shared.uploads import choose_upload
from crossbits.utils.messages import Progress

_MOST_PAIRS = 1_500
_MOST_FILE_ITEMS = 5_000
_MOST_FILE_BYTES = 1_500_000_000
_KINDS = {
    "collection": "The open collection",
    "wiki": "Wiki, the papers' benchmark",
    "blobs": "Toy: four blobs",
    "rings": "Toy: rings (no line separates them)",
    "checkerboard": "Toy: checkerboard (no line either)",
    "file": "A feature file (.mat, .npz, .h5)",
}
NEW_DATA = cleared("size", "item", "view", "q", "protocol", "step", "direction", "words", "topics")
_RELEARNED: Fits[PairedFeatures] = Fits(12)


@dataclass(frozen=True, eq=False)
class RunInputs:
    """A data set, and the collection's pairs that its rows are, if it came from one."""

    data: Dataset
    paired: PairedFeatures | None = None
    arguments: tuple[str, ...] = ()  # by which `crossbits evaluate` reads it, less a collection's name
    class_names: tuple[str, ...] = ()  # one for each column of the labels, where the data has none
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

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
        return Counter(filter(None, self.classes(np.arange(len(self.data)))))

    def starting_parameters(self, method: str, preset: str | None = None) -> dict[str, Any]:
        """Return the parameters in which a method starts away from its defaults, as in Compare."""
        tuned = self.paired.encoder.tuned if self.paired else None
        return resolve_parameters(make_model(method), tuned, preset, by_classes=self.data.labels is not None)

    def caption(self, row: int) -> str:
        """Return the start of a row's text, or else its number."""
        return excerpt(self.paired.item(row).text, 60) if self.paired else f"item {row}"


def choose_data_set(settings: Settings) -> RunInputs | None:
    """Draw the choice of data, and return it unless it is the open collection."""
    kind = settings.select("Data", "data", [*_KINDS], "collection", format_func=_KINDS.get, also=NEW_DATA)
    if kind in TOYS:
        return toy_inputs(kind)
    if kind == "wiki":
        return wiki_inputs(settings)
    return _choose_file(settings) if kind == "file" else None


def choose_vocabularies(settings: Settings, collection: Collection) -> RunInputs:
    """Draw the sliders that learn a collection's vocabularies again, and return its pairs under them."""
    inputs = collection_inputs(collection)
    if not collection.encoder.has_vocabularies:
        return inputs

    def size(label: str, name: str, *stops: int) -> int | None:
        return settings.slider(label, name, [None, *stops], None, format_func=lambda n: str(n or "as built"))

    with settings.expander("Visual words and topics", "vocabularies"):
        words = size("Visual words", "words", 4, 16, 64, 128, 256, 512)
        settings.caption(
            "A picture's features become counts of this many kinds of patch, pooled from the stored ones, "
            "and its colours unless the features are plain."
        )
        topics = size("Topics", "topics", 2, 5, 10, 20, 40, 80)
        settings.caption("A text's features become this many LDA topics alone, as in the papers.")
    return relearned(inputs, words, topics) if words or topics else inputs


@st.cache_resource(max_entries=6, show_spinner="Learning again", hash_funcs={RunInputs: lambda i: i.key})
def relearned(inputs: RunInputs, words: int | None, topics: int | None) -> RunInputs:
    """Return a collection's pairs under vocabularies of these sizes; None keeps the one it was built with."""
    assert inputs.paired is not None
    built = paired = inputs.paired
    if words:
        paired = _RELEARNED.get((inputs.key, "words", words), lambda _: built.with_visual_words(words))
    if topics:
        texts = _RELEARNED.get((inputs.key, "topics", topics), lambda _: built.with_topics(topics))
        paired = paired.with_texts_of(texts)
    return RunInputs(paired.dataset("collection"), paired)


@st.cache_resource(show_spinner=False)
def toy_inputs(name: str) -> RunInputs:
    return RunInputs(toy_dataset(name), arguments=(name,))


@st.cache_resource(max_entries=4, show_spinner=False, hash_funcs={Collection: lambda c: c.key})
def collection_inputs(collection: Collection, most_pairs: int = _MOST_PAIRS) -> RunInputs:
    """Return a collection's pairs, or a sample of whole groups where there are more."""
    every_pair = collection.pairs()
    paired = every_pair.sampled(most_pairs)
    arguments = () if paired is every_pair else ("--items", str(most_pairs))
    return RunInputs(paired.dataset("collection"), paired, arguments)


def wiki_inputs(settings: Settings) -> RunInputs:
    """Return the benchmark. Until it is here, offer its download and end the page."""

    def download(progress: Progress) -> Outcome:
        wiki.fetch_wiki(progress=progress)
        return Outcome("")

    if not wiki.is_fetched():
        with settings.notices:
            st.markdown(
                "Wiki (Rasiwasia et al., 2010) is the papers' benchmark: the SIFT and LDA features of 2,866 "
                "Wikipedia pictures and texts, in 10 classes. It is downloaded from GitHub, once."
            )
            label = f"Download Wiki ({wiki.SIZE})"
            if done_on_request(settings, "wiki", label, "Getting Wiki", download, wiki.is_fetched):
                st.rerun()  # it has just arrived
        st.stop()
    return _fetched_wiki()


@st.cache_resource(show_spinner=False)
def _fetched_wiki() -> RunInputs:
    return RunInputs(wiki.fetch_wiki(), arguments=("wiki",), class_names=wiki.CLASSES)


def _choose_file(settings: Settings) -> RunInputs:
    file = choose_upload(settings, "Feature file", "file", NEW_DATA, type=["mat", "npz", "h5", "hdf5"])
    example = "image=A, text=B, labels=C"
    variables = settings.text("Variables, if the layout is unusual", "variables", placeholder=example)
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
    entries = [entry.strip() for entry in variables.split(",") if entry.strip()]
    data = read_features(file.read_bytes(), parse_names(entries), max_bytes=_MOST_FILE_BYTES)
    arguments = [f"./{file.name}", *(word for entry in entries for word in ("--variable", entry))]
    if len(data) > _MOST_FILE_ITEMS:
        arguments += ["--items", str(_MOST_FILE_ITEMS)]
    return RunInputs(sampled(data, _MOST_FILE_ITEMS), arguments=tuple(arguments))
