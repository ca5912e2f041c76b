"""Messages that may hold a user's text, which must stay text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.ui.shared.visitors import current_visitor

# The folders of an absolute path, on any system. Their names may hold spaces.
_FOLDERS = re.compile(r"""(?<![\w/\\:.])(?:[A-Za-z]:)?[/\\]+(?:[^/\\\n"]*[^/\\\s'"][/\\]+)+""")


def storable(text: str) -> str:
    """Return text that a page can carry. A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def for_this_visitor(message: object) -> str:
    """Return a message of the library's or the system's. Only the host is told where a file lies."""
    text = storable(str(message))
    return text if current_visitor().is_host else _FOLDERS.sub("", text)


def plain(text: object) -> str:
    """Return Markdown that shows the text as it is."""
    # Links, :emoji: and icons are found after escapes are read; an unseen joiner breaks them up.
    unlinked = re.sub(
        r"(?<=[:@])(?=\S)|(?<=www)(?=\.)", "\u2060", " ".join(str(text).split()), flags=re.IGNORECASE
    )
    return re.sub(r"([\\`*_{}\[\]<>#+!|~$&=]|^-|(?<=-)-|(?<=\d)[.)](?= ))", r"\\\1", unlinked)


def warn(message: object, where: DeltaGenerator | None = None) -> None:
    """Draw a warning as plain text, with no path that this visitor may not see."""
    (where or st).warning(plain(for_this_visitor(message)), icon=":material/info:")


@contextmanager
def explained(where: DeltaGenerator | None = None, *, stop: bool = True) -> Iterator[None]:
    """Show a user's mistake in place, as a warning, and end the page there unless told otherwise."""
    try:
        yield
    except (ValueError, OSError) as error:
        warn(error, where)
        if stop:
            st.stop()


def show_progress(slot: DeltaGenerator, stage: str, done: int, total: int) -> None:
    """Draw a bar in a slot. A total of 0 is one that is not known yet."""
    counted = f"{stage}: {done:,} of {total:,}" if total else stage
    slot.progress(min(done / max(total, 1), 1.0), plain(counted))


def download_button(label: str, data: Any, file_name: str, kind: str) -> None:
    """Draw a button that downloads data, or what a function makes when it is clicked, and reruns nothing."""
    st.download_button(label, data, file_name, kind, icon=":material/download:", on_click="ignore")


def run_script(code: str) -> None:
    """Have the browser run some JavaScript, which is never a user's text."""
    st.html(f"<script>{code}</script>", unsafe_allow_javascript=True)


def bring_into_view(container: str, occasion: object) -> None:
    """Scroll to the container with this key, once each time that `occasion` changes. None scrolls nowhere."""
    last = f"window['shown {container}']"
    scroll = f"document.querySelector('.st-key-{container}')?.scrollIntoView({{block: 'nearest'}})"
    is_new = "false" if occasion is None else f"{last} !== '{occasion}'"
    run_script(f"if ({is_new}) {scroll}; {last} = '{occasion}'")
