"""The form that says where new items come from: uploads, or a path on the host's machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st

from crossbits.collection import Report
from crossbits.sources.columns import UnclearColumns
from crossbits.sources.opening import Uploads
from crossbits.sources.text_files import WrongEncoding
from crossbits.ui.state.uploads import Waiting, collect, some
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.state.visitors import current_visitor
from crossbits.ui.widgets.jobs import is_busy, own_jobs
from crossbits.ui.widgets.messages import plain, run_script
from crossbits.utils.paths import ASSETS

_ROLES = {"image": "image_column", "text": "text_column", "label": "label_column"}
_CHOICES = ("encoding", *_ROLES.values())  # which hold for one source only
SOURCE_SETTINGS = ("path", *_CHOICES)
_NO_COLUMN = "(none)"
_ENCODINGS = {
    None: "UTF-8",
    "cp1252": "Western European (cp1252)",
    "mac-roman": "Western European, older Mac (mac-roman)",
    "cp1250": "Central European (cp1250)",
    "cp1251": "Cyrillic (cp1251)",
    "cp1253": "Greek (cp1253)",
    "cp1254": "Turkish (cp1254)",
    "cp1255": "Hebrew (cp1255)",
    "cp1256": "Arabic (cp1256)",
    "cp1257": "Baltic (cp1257)",
    "cp1258": "Vietnamese (cp1258)",
    "cp874": "Thai (cp874)",
    "cp932": "Japanese (cp932)",
    "cp949": "Korean (cp949)",
    "gb18030": "Simplified Chinese (gb18030)",
    "cp950": "Traditional Chinese (cp950)",
}
_HELP = (
    "Pictures with a table (CSV, TSV, xlsx, JSON, Parquet), with same-named .txt captions or with "
    "descriptions inside them; or a zip or tar of those, whose subfolders become labels."
)


@contextmanager
def guarded_uploads() -> Iterator[None]:
    """Hold an uploader. While it works, a click in the container "after-uploads" waits for it."""
    with st.container(key="uploads"):
        run_script((ASSETS / "uploads.js").read_text(encoding="utf-8"))
        yield


class SourceForm:
    """Draws itself. Uploads wait in the visitor's folder until a job has used them."""

    def __init__(self, settings: Settings, waiting: Waiting) -> None:
        self._settings, self._visitor, self._waiting = settings, current_visitor(), waiting
        with guarded_uploads():
            self._notes = collect(settings, "Files", waiting, cleared(*_CHOICES), help=_HELP)
        self._show_waiting_files()
        if self._visitor.is_host:
            settings.text("Or a folder, table or zip on this machine", "path", also=cleared(*_CHOICES))
        self._choose_encoding()
        self._choose_columns()

    @contextmanager
    def read(self) -> Iterator[tuple[Path | Uploads, dict[str, Any]]]:
        """Yield the source and how to read it, in a job. If all goes well, its uploads are then deleted."""
        path = (self._settings.get("path") or "").strip().strip("\"'") if self._visitor.is_host else ""
        with self._waiting.lock:  # some may be being saved
            has_uploads = bool(self._waiting.names())
        if bool(path) == has_uploads:
            raise ValueError(
                "Give either uploaded files or a path."
                if self._visitor.is_host
                else "Upload some files first."
            )
        chosen = {role: self._settings.get(name) or "auto" for role, name in _ROLES.items()}
        columns = {
            role: "" if name == _NO_COLUMN else name for role, name in chosen.items() if name != "auto"
        }
        encoding = self._settings.get("encoding")
        options = {"columns": columns, "encoding": encoding if encoding in _ENCODINGS else None}
        if path:
            yield Path(path).expanduser(), options
        else:
            with self._waiting.used() as folder:
                yield Uploads(folder), options

    def with_notes(self, report: Report) -> Report:
        """Return a job's report, which also names the uploads that it did not get."""
        notes, self._notes[:] = list(self._notes), []
        if late := self._waiting.names():
            notes.append(
                f"{len(late):,} upload(s) came too late for this, and wait in its form: {some(late)}"
            )
        return replace(report, notes=[*notes, *report.notes])

    def _show_waiting_files(self) -> None:
        def remove() -> None:
            self._waiting.clear()
            self._notes.clear()

        with st.container(horizontal=True, vertical_alignment="center"):
            if names := self._waiting.names():
                st.markdown(plain(f"{len(names):,} uploaded: {some(names)}"), width="content")
                self._settings.button(
                    "Remove the uploads",
                    f"remove-uploads-{self._waiting.folder.name}",
                    cleared(*_CHOICES),
                    remove,
                    disabled=is_busy(),
                )
            if self._notes:
                st.warning(plain(" ".join(self._notes)), icon=":material/info:")

    def _choose_encoding(self) -> None:
        with st.container(width=300):
            encoding = self._settings.select(
                "The text's encoding", "encoding", list(_ENCODINGS), None, format_func=_ENCODINGS.get
            )
        for error in (job.error for job in own_jobs() if isinstance(job.error, WrongEncoding)):
            st.caption(f"Line {error.number:,} then reads:")
            st.code(error.line.decode(encoding or "utf-8", "replace"), language=None, wrap_lines=True)

    def _choose_columns(self) -> None:
        unclear = [job.error.columns for job in own_jobs() if isinstance(job.error, UnclearColumns)]
        chosen = [
            value for name in _ROLES.values() if (value := self._settings.get(name)) not in (None, "auto")
        ]
        with st.container(horizontal=True):
            for role, name in _ROLES.items() if unclear or chosen else ():
                options = dict.fromkeys([None, *(unclear[0] if unclear else ()), *chosen, _NO_COLUMN])
                self._settings.select(
                    f"The {role} column",
                    name,
                    list(options),
                    None,
                    format_func=lambda column: column or "Guess",
                )
