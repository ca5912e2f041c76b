"""A lesson's data, and its text: Markdown in sections marked <!-- name -->.

In the text, @name@ stands for a value, and @name:.0%@ for one in a format of Python's.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import streamlit as st

from crossbits.collection import Collection
from crossbits.ui.playground.controls import FIRST_BITS, FIRST_SIZE
from crossbits.ui.playground.data import RunInputs, collection_inputs
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.utils.paths import ASSETS

_LEAST_PAIRS = 30


class LessonText:
    """The sections of one file in assets/lessons."""

    def __init__(self, lesson: str) -> None:
        text = (ASSETS / "lessons" / f"{lesson}.md").read_text(encoding="utf-8")
        parts = re.split(r"^<!-- (\w+) -->\n", text, flags=re.MULTILINE)
        self._sections = dict(zip(parts[1::2], parts[2::2], strict=True))

    def show(self, section: str, **values: object) -> None:
        """Draw a section. The values become Markdown, so they are never a user's text."""

        def written(match: re.Match[str]) -> str:
            value, spec = values[match[1]], match[2]
            if isinstance(value, float | np.floating) and not spec:
                return np.format_float_positional(round(float(value), 5), 3, fractional=False, trim="-")
            return format(value, spec or ("," if isinstance(value, int | np.integer) else ""))

        st.markdown(re.sub(r"@(\w+)(?::(\S+?))?@", written, self._sections[section]))

    def show_code(self, *functions: Callable[..., object]) -> None:
        """Draw a method's plain version, which the fast one is tested against."""
        with st.expander("The whole method in plain NumPy"):
            self.show("code")
            st.code("\n\n".join(map(inspect.getsource, functions)), wrap_lines=True)

    def experiments(self) -> list[tuple[str, dict[str, str]]]:
        """Return the closing things to try, each with its playground set-up."""
        links = re.findall(r"\[(.+)\]\(\?(.+)\)", self._sections["try"])
        return [(label, dict(parse_qsl(setup))) for label, setup in links]


def sample_inputs(encoder: str = "classic") -> RunInputs:
    return collection_inputs(Collection.sample(encoder))


def lesson_inputs(collection: Collection, *, needs_labels: bool = False) -> RunInputs:
    """Return the open collection's pairs, or the sample's if those will not do."""
    if collection.has_features.all(axis=0).sum() < _LEAST_PAIRS:
        lack = f"fewer than {_LEAST_PAIRS} captioned pictures"
    elif needs_labels and collection_inputs(collection).data.labels is None:
        lack = "no labels"
    else:
        return collection_inputs(collection)
    st.caption(f"This collection has {lack}, so the lesson uses the sample.")
    return sample_inputs()


def lesson_run(inputs: RunInputs, method: str, seed: int = 0, **changes: Any) -> Run:
    """Return a run on all the training items, with the method's defaults but for these changes."""
    return run(inputs, Setup(method, {"n_bits": FIRST_BITS, **changes}, seed=seed))


def playground_run(inputs: RunInputs, method: str = "ucmfh", size: int = FIRST_SIZE, **changes: Any) -> Run:
    """Return the run that the playground opens with, after some changes."""
    parameters = {"n_bits": FIRST_BITS, **inputs.starting_parameters(method), **changes}
    return run(inputs, Setup(method, parameters, size))
