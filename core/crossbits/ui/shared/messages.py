"""Show messages and progress. A user's text stays plain text, and a guest sees no path of the server's."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.ui.shared.visitors import current_visitor

# The folders of an absolute path, on any system. Their names may hold spaces.
_FOLDERS = re.compile(r"""(?<![\w/\\:.])(?:[A-Za-z]:)?[/\\]+(?:[^/\\\n"]*[^/\\\s'"][/\\]+)+""")


def valid_unicode(text: object) -> str:
    """Return text that can be sent to a browser. A file's name may hold bytes that are not UTF-8."""
    return str(text).encode(errors="replace").decode()


def for_this_visitor(message: object) -> str:
    """Return a message of the library's or the system's, without its folders unless the host reads it."""
    text = valid_unicode(message)
    return text if current_visitor().is_host else _FOLDERS.sub("", text)


def plain(text: object) -> str:
    """Return Markdown that shows the text as it is."""
    line = " ".join(valid_unicode(text).split())
    # Links, :emoji: and icons are found after escapes are read; an invisible joiner breaks them up.
    unlinked = re.sub(r"(?<=[:@])(?=\S)|(?<=www)(?=\.)", "\u2060", line, flags=re.IGNORECASE)
    return re.sub(r"([\\`*_{}\[\]<>#+!|~$&=]|^-|(?<=-)-|(?<=\d)[.)](?= ))", r"\\\1", unlinked)


def excerpt(text: str, length: int) -> str:
    """Return the start of a text, with an ellipsis if more follows."""
    return text if len(text) <= length else f"{text[:length].rstrip()}…"


def first_few(entries: Sequence[Any], most: int = 5, title: Callable[[Any], str] = str) -> list[str]:
    """Return the titles of the first entries, followed by "and N more" if there are others."""
    titles = [title(entry) for entry in entries[:most]]
    return titles if len(entries) <= most else [*titles, f"and {len(entries) - most:,} more"]


def scroll_box(n_lines: int) -> DeltaGenerator:
    """Return a container for a list, which scrolls if that is long."""
    return st.container(height=300 if n_lines > 10 else "content")


def warn(message: object, where: DeltaGenerator | None = None) -> None:
    (where or st).warning(plain(for_this_visitor(message)), icon=":material/info:")


@contextmanager
def explained(where: DeltaGenerator | None = None, *, stop: bool = True) -> Iterator[None]:
    """Show a user's mistake as a warning, and end the page there unless `stop` is false."""
    try:
        yield
    except (ValueError, OSError) as error:
        warn(error, where)
        if stop:
            st.stop()


def show_progress(slot: DeltaGenerator, stage: str, done: int, total: int) -> None:
    """Draw a progress bar. A total of 0 is one that is not known yet."""
    label = f"{stage}: {done:,} of {total:,}" if total else stage
    slot.progress(min(done / max(total, 1), 1.0), plain(label))


def download_button(label: str, data: Any, file_name: str, kind: str) -> None:
    """Draw a button that downloads data, or what a function makes when it is clicked, and reruns nothing."""
    st.download_button(label, data, file_name, kind, icon=":material/download:", on_click="ignore")


def bring_into_view(container: str, occasion: object) -> None:
    """Scroll to the container with this key, once each time that `occasion` changes. None scrolls nowhere."""
    last = f"window['shown {container}']"
    scroll = f"document.querySelector('.st-key-{container}')?.scrollIntoView({{block: 'nearest'}})"
    is_new = "false" if occasion is None else f"{last} !== '{occasion}'"
    st.html(f"<script>if ({is_new}) {scroll}; {last} = '{occasion}'</script>", unsafe_allow_javascript=True)
