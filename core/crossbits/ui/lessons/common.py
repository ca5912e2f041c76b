"""A lesson's data, and its text: Markdown in sections marked <!-- name -->, with @name@ for a number."""

import inspect
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import streamlit as st
from numpy.typing import NDArray

from crossbits.collection import Collection
from crossbits.ui.app import page_link
from crossbits.ui.playground.controls import FIRST_SIZE
from crossbits.ui.playground.data import RunInputs, collection_inputs
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.settings import Settings
from crossbits.utils.paths import ASSETS

LESSON_BITS = 32
_LEAST_PAIRS = 30


class LessonText:
    """The sections of one file in assets/lessons."""

    def __init__(self, lesson: str) -> None:
        text = (ASSETS / "lessons" / f"{lesson}.md").read_text(encoding="utf-8")
        parts = re.split(r"^<!-- (\w+) -->\n", text, flags=re.MULTILINE)
        self._sections = dict(zip(parts[1::2], parts[2::2], strict=True))

    def show(self, section: str, **values: object) -> None:
        """Draw a section. The values become Markdown, so they are never a user's text."""
        st.markdown(re.sub(r"@(\w+)@", lambda match: _written(values[match[1]]), self._sections[section]))

    def show_code(self, *functions: Callable[..., object]) -> None:
        """Draw a method's plain version, which the fast one is tested against."""
        with st.expander("The whole method in plain NumPy"):
            self.show("code")
            st.code("\n\n".join(map(inspect.getsource, functions)), wrap_lines=True)

    def experiments(self) -> list[tuple[str, dict[str, str]]]:
        """Return the closing things to try, each with its playground set-up."""
        links = re.findall(r"\[(.+)\]\(\?(.+)\)", self._sections["try"])
        return [(label, dict(parse_qsl(setup))) for label, setup in links]

    def close(self, settings: Settings) -> None:
        """Draw the links that open the playground already set up."""
        with st.container(border=True, gap=None, key="try"):
            st.markdown("**Try it in the playground**, on the sample or a toy set")
            for label, setup in self.experiments():
                page_link(settings, "playground", label, setup)


def _written(value: object) -> str:
    if isinstance(value, float | np.floating):
        return np.format_float_positional(round(float(value), 5), precision=3, fractional=False, trim="-")
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def sample_inputs(encoder: str = "classic") -> RunInputs:
    """Return the sample's pairs."""
    return collection_inputs(Collection.sample(encoder))


def paired(collection: Collection) -> RunInputs:
    """Return the open collection's pairs, or the sample's where it has too few."""
    if collection.has_features.all(axis=0).sum() >= _LEAST_PAIRS:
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
