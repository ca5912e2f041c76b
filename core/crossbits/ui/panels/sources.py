"""The form that says where new items come from: uploads, or a path on the host's machine."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from crossbits.collection import Report, UnclearColumns, Uploads
from crossbits.ui.state.jobs import Outcome
from crossbits.ui.state.uploads import save_together, uploader
from crossbits.ui.state.url import Changes, Settings, cleared
from crossbits.ui.state.visitors import current_visitor
from crossbits.ui.widgets.jobs import is_busy, own_jobs, start_job
from crossbits.ui.widgets.messages import plain
from crossbits.utils.progress import Progress

_ROLES = {"image": "image_column", "text": "text_column", "label": "label_column"}
SOURCE_SETTINGS = ("path", *_ROLES.values())
_NO_COLUMN = "(none)"
_NAMES_SHOWN = 5
_HELP = (
    "Pictures with a table (CSV, TSV, xlsx, JSON, Parquet), with same-named .txt captions or with "
    "descriptions inside them; or a zip or tar of those, whose subfolders become labels."
)


class SourceForm:
    """Draws itself. Uploads wait in the visitor's folder until a job has used them all."""

    def __init__(self, settings: Settings, task: str) -> None:
        self._settings, self._visitor = settings, current_visitor()
        self._folder = self._visitor.folder / f"to-{task}"
        uploader(
            settings,
            "Files",
            "files",
            self._receive,
            accept_multiple_files=True,
            help=_HELP,
            disabled=is_busy(),
        )
        self._show_waiting_files()
        if self._visitor.is_host:
            settings.text("Or a folder, table or zip on this machine", "path", also=cleared(*_ROLES.values()))
        self._choose_columns()

    @contextmanager
    def read(self) -> Iterator[tuple[Path | Uploads, dict[str, str]]]:
        """Yield the source and its columns, in a job. If all goes well, its uploads are then deleted."""
        path = (self._settings.get("path") or "").strip().strip("\"'") if self._visitor.is_host else ""
        if bool(path) == bool(self._waiting()):
            raise ValueError(
                "Give either uploaded files or a path."
                if self._visitor.is_host
                else "Upload some files first."
            )
        chosen = {role: self._settings.get(name) or "auto" for role, name in _ROLES.items()}
        columns = {
            role: "" if name == _NO_COLUMN else name for role, name in chosen.items() if name != "auto"
        }
        yield Path(path).expanduser() if path else Uploads(self._folder), columns
        shutil.rmtree(self._folder, ignore_errors=True)

    def _waiting(self) -> list[str]:
        return sorted(file.name for file in self._folder.glob("*"))

    def _receive(self, files: list[UploadedFile]) -> Changes:
        def save(_: Progress) -> Outcome:
            replaced = save_together(files, self._folder)
            notes = [f"Replaced the earlier upload of {_some(replaced)}."] if replaced else []
            return Outcome("", Report(notes=notes))

        start_job(self._settings, "Saving the uploads", save)
        return cleared(*_ROLES.values())

    def _show_waiting_files(self) -> None:
        def remove(_: Progress) -> Outcome:
            shutil.rmtree(self._folder, ignore_errors=True)
            return Outcome("")

        with st.container(horizontal=True, vertical_alignment="center"):
            if names := self._waiting():
                st.markdown(plain(f"{len(names):,} uploaded: {_some(names)}"), width="content")
                self._settings.button(
                    "Remove the uploads",
                    "remove-uploads",
                    cleared(*_ROLES.values()),
                    lambda: start_job(self._settings, "Removing the uploads", remove),
                    disabled=is_busy(),
                )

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


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
