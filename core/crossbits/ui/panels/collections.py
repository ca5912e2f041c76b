"""The Collections page's tasks. Each calls the library, as the command line does."""

import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from crossbits.collection import changes, library, store
from crossbits.collection.choices import choose_encoder
from crossbits.collection.contents import Contents
from crossbits.collection.rows import Report
from crossbits.collection.sources.columns import UnclearColumns
from crossbits.collection.sources.opening import Reading
from crossbits.collection.training import DEFAULT_BITS, new_model
from crossbits.features.pretrained import DEFAULT_MODEL
from crossbits.hashing.registry import METHODS, method_name
from crossbits.progress import Progress
from crossbits.ui.methods import method_title
from crossbits.ui.state.collections import ENCODER_TITLES, Opened, can_change, is_host, new_folder
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.cards import item_card
from crossbits.ui.widgets.messages import explained, plain, progress_bar

_PAGE = 18
_LENGTHS = (16, 32, 64, 128, 256)
_NO_COLUMN = "(none)"
_SOURCE_HELP = (
    "Pictures with a table (CSV, TSV, xlsx, JSON Lines) or with same-named .txt captions, "
    "or one zip of either. In a zip, subfolders become labels."
)


def show_outcome() -> None:
    """Say what the last task did."""
    if outcome := st.session_state.pop("outcome", None):
        message, report = outcome
        st.success(plain(message))
        for note in report.notes:
            st.info(plain(note))
        if report.skipped:
            st.warning(f"{len(report.skipped):,} skipped:")
            st.text("\n".join(map(str, report.skipped)))


def look_through(settings: Settings, opened: Opened) -> None:
    """Draw a page of items, with boxes to remove some."""
    holdings = opened.contents.holdings
    words, pages = st.columns([3, 1])
    with words:
        wanted = settings.text(
            "Only names, texts or labels that contain", "filter", resets=("page",)
        ).casefold()
    ids = [
        i
        for i, item in enumerate(holdings.items)
        if wanted in f"{item.image or ''} {item.text} {' '.join(item.labels)}".casefold()
    ]
    n_pages = max(1, -(-len(ids) // _PAGE))
    with pages:
        page = settings.select(
            "Page", "page", range(1, n_pages + 1), 1, format_func=lambda page: f"{page} of {n_pages}"
        )
    if not ids:
        st.info("No item contains that.")
    ticked, editable = [], can_change(opened.path)
    with st.container(horizontal=True, key="items"):
        for number in ids[(page - 1) * _PAGE : page * _PAGE]:
            with st.container(width=150, gap=None):
                st.html(item_card(holdings, number))
                if editable and st.checkbox(f"Item {number}", key=f"tick:{holdings.key}:{number}"):
                    ticked.append(number)
    if editable and st.button(f"Remove {len(ticked)} ticked", disabled=not ticked, icon=":material/delete:"):
        _change(opened, f"Removed {len(ticked)} item(s).", lambda _: changes.removal(holdings, ticked))


def build(settings: Settings) -> None:
    """Draw the form for a new collection."""
    name = st.text_input("Name", placeholder="holiday photos").strip()
    source = _SourceForm("build")
    left, middle, right = st.columns(3)
    encoder = left.selectbox("Features", list(ENCODER_TITLES), format_func=ENCODER_TITLES.__getitem__)
    method = middle.selectbox(
        "Method", METHODS, None, method_title, placeholder="The best for these features"
    )
    bits = right.selectbox("Bits", _LENGTHS, _LENGTHS.index(DEFAULT_BITS))
    st.caption(
        "SIFT and LDA need captions. SigLIP understands photos far better and needs none, "
        "but takes the extra crossbits[siglip]."
    )
    if st.button("Build", type="primary"):
        with explained(stop=False), source.read() as (path, reading), progress_bar() as progress:
            folder, chosen = new_folder(name), choose_encoder(encoder, {}, path, reading)
            _, report = changes.build(
                path, folder, chosen, new_model(chosen.name, method, bits, 0), reading, progress
            )
            settings.set(collection=name, task=None, filter=None, page=None)
            source.empty()
            _done(f"Built {name} with {report.added:,} items. The other pages now use it.", report)


def add(opened: Opened) -> None:
    """Draw the form that appends a source."""
    st.caption(
        "Pictures need no text, and texts no picture. They are encoded by the model as it is; "
        "what is already there is skipped."
    )
    source = _SourceForm("add")
    if st.button("Add", type="primary"):
        with explained(stop=False), source.read() as (path, reading), progress_bar() as progress:
            assert opened.path is not None
            _, report = changes.add(opened.path, path, reading, progress)
            source.empty()
            _done(f"Added {report.added:,} item(s); {report.duplicates:,} already there.", report)


def retrain(opened: Opened) -> None:
    """Draw the form that trains the stored model again."""
    st.caption(
        "Trains on the stored features, added items and their new words included. No picture is read again."
    )
    now, (left, right) = opened.contents.model, st.columns(2)
    method = left.selectbox("Method", METHODS, METHODS.index(method_name(now)), method_title)
    lengths = sorted({*_LENGTHS, now.n_bits})
    bits = right.selectbox("Bits", lengths, lengths.index(now.n_bits))
    if st.button("Retrain", type="primary"):
        _change(
            opened,
            f"Trained {method_title(method)} with {bits} bits.",
            lambda progress: changes.retraining(method, bits, None, {}, progress),
        )


def download(opened: Opened) -> None:
    """Draw the download of a whole collection."""

    def as_zip() -> bytes:
        buffer = io.BytesIO()
        store.save_zip(opened.contents, buffer)
        return buffer.getvalue()

    st.caption(
        "One file with the thumbnails, texts, features and model. It opens on any machine, "
        "without the original pictures."
    )
    st.download_button(
        "Download the collection",
        as_zip,
        f"{opened.name}.zip",
        "application/zip",
        icon=":material/download:",
        on_click="ignore",
    )


def open_again(settings: Settings) -> None:
    """Draw the form that opens a downloaded collection."""
    file = st.file_uploader("A downloaded collection", type="zip")
    name = st.text_input("Name for it", Path(file.name).stem if file else "").strip()
    if st.button("Open", type="primary", disabled=file is None) and file:
        with explained(stop=False), _saved([file]) as folder:
            contents = store.load(next(folder.iterdir()))
            if not is_host() and getattr(contents.holdings.encoder, "model", DEFAULT_MODEL) != DEFAULT_MODEL:
                raise ValueError(
                    "This collection needs another pretrained model, which only the host can load."
                )
            changes.copy(contents, new_folder(name), as_zip=False)
            settings.set(collection=name, task=None, filter=None, page=None)
            _done(f"Opened {name}.")


def delete(settings: Settings, name: str, path: Path) -> None:
    """Draw the deletion of a collection, which may be a damaged one."""
    sure = st.checkbox(
        plain(f"Delete {name} for good. The files it was built from stay."), key=f"sure:{name}"
    )
    if st.button("Delete", type="primary", disabled=not sure):
        with explained(stop=False):
            library.delete(path)
            settings.set(collection=None, task=None, filter=None, page=None)
            _done(f"Deleted {name}.")


class _SourceForm:
    """Uploads or a path on this machine, and the columns where the table leaves them unclear."""

    def __init__(self, task: str) -> None:
        self._task, self._round = task, st.session_state.get(f"{task}:round", 0)
        self._files = st.file_uploader(
            "Files", accept_multiple_files=True, help=_SOURCE_HELP, key=f"{task}:files:{self._round}"
        )
        self._path = ""
        if is_host():
            self._path = (
                st.text_input("Or a folder, table or zip on this machine", key=f"{task}:path:{self._round}")
                .strip()
                .strip("\"'")
            )
        self._identity = ([file.file_id for file in self._files], self._path)
        self._reading = Reading()
        unclear = st.session_state.get(f"{task}:unclear")
        if unclear and unclear[0] == self._identity:
            st.warning(plain(f"{unclear[1]} Choose the columns, and try again."), icon=":material/info:")
            roles = zip(("image", "text", "label"), st.columns(3), strict=True)
            chosen = {
                role: column.selectbox(
                    f"The {role} column", [*unclear[2], _NO_COLUMN], None, placeholder="Guess"
                )
                for role, column in roles
            }
            self._reading = Reading(
                {role: "" if name == _NO_COLUMN else name for role, name in chosen.items() if name}
            )

    @contextmanager
    def read(self) -> Iterator[tuple[Path, Reading]]:
        if bool(self._files) == bool(self._path):
            raise ValueError(
                "Give either uploaded files or a path." if is_host() else "Upload some files first."
            )
        try:
            with _saved(self._files) as folder:
                yield (
                    (Path(self._path).expanduser(), self._reading)
                    if self._path
                    else (folder, replace(self._reading, uploaded=True))
                )
        except UnclearColumns as error:
            st.session_state[f"{self._task}:unclear"] = (self._identity, error.problem, error.columns)
            st.rerun()

    def empty(self) -> None:
        st.session_state[f"{self._task}:round"] = self._round + 1


@contextmanager
def _saved(files: Sequence[UploadedFile]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="crossbits-upload-") as scratch:
        for file in files:
            target = Path(scratch, PureWindowsPath(file.name).name)
            if target.exists():
                raise ValueError(f"Two uploads are named {target.name}; rename one, or upload a zip.")
            target.write_bytes(file.getbuffer())
        yield Path(scratch)


def _change(
    opened: Opened, message: str, change: Callable[[Progress], Callable[[Contents], Contents]]
) -> None:
    assert opened.path is not None
    with explained(stop=False), progress_bar() as progress:
        changes.update(opened.path, change(progress))
        _done(message)


def _done(message: str, report: Report | None = None) -> None:
    st.session_state["outcome"] = (message, report or Report())
    st.rerun()
