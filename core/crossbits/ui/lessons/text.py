"""A lesson's text: Markdown in sections marked <!-- name -->, with @name@ where a number of this run goes."""

import inspect
import re
from collections.abc import Callable
from urllib.parse import parse_qsl

import numpy as np
import streamlit as st

from crossbits.ui.app import page_link
from crossbits.ui.state.url import Settings
from crossbits.utils.paths import ASSETS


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
