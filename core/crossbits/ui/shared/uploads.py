"""Uploads go straight into the visitor's folder, so that they outlive a reload and leave the memory."""

import hashlib
import os
import re
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.typing import UploadedFile

from crossbits.collection import Report
from crossbits.ui.shared.messages import first_few, plain
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.visitors import HOW_LONG, current_visitor

MOST_KEPT = 20
_LOCKS: defaultdict[Path, threading.RLock] = defaultdict(threading.RLock)


class PendingUploads:
    """The uploads that wait for a build, or for an add to one collection. More may arrive at any moment."""

    def __init__(self, collection: Path | None = None, lineage: str = "") -> None:
        self.visitor = current_visitor()
        self.folder = self.visitor.folder / f"for-{digest(collection)}-{digest(lineage)}"
        self._lock = _LOCKS[self.visitor.folder]
        # This tab's uploader, the ids of the files that it has handed over, and the notes on saving them.
        self._tab = st.session_state.setdefault(self.folder.name, {"key": "none", "ids": set(), "notes": []})
        self.notes: list[str] = self._tab["notes"]

    def names(self) -> list[str]:
        with self._lock:  # some may be being saved
            return sorted(file.name for file in self.folder.glob("*"))

    def show_uploader(self, settings: Settings, also: Changes, help: str) -> None:
        def changes(value: object) -> Changes:
            with self._lock:
                files = [file for file in _take_files(value) if file.file_id not in self._tab["ids"]]
                if files:
                    self._save(files)
                    self._tab["ids"].update(file.file_id for file in files)
            return also if files else {}

        # It is never emptied: a new widget would drop the files on their way, and hide those that failed.
        value = st.session_state.get(self._tab["key"], [])
        changes(value)
        binding = settings.bind("files", value, changes, self.folder)
        self._tab["key"] = binding["key"]
        st.file_uploader("Files", accept_multiple_files=True, help=help, **binding)

    @contextmanager
    def used(self) -> Iterator[Path]:
        """Yield a folder of the files that are here now. If all goes well, just those are then deleted."""
        with tempfile.TemporaryDirectory(dir=self.folder.parent, ignore_cleanup_errors=True) as scratch:
            snapshot = Path(scratch, "uploads")
            snapshot.mkdir()
            with self._lock:
                versions = {file: _version(file) for file in self.folder.glob("*")}
                for file in versions:
                    try:
                        os.link(file, snapshot / file.name)
                    except OSError:  # not every file system has hard links
                        shutil.copy(file, snapshot)
            yield snapshot
            with self._lock:
                for file in self.folder.glob("*"):
                    if versions.get(file) == _version(file):
                        file.unlink()

    def with_notes(self, report: Report) -> Report:
        """Return a job's report, which also names the uploads that the job did not get."""
        notes = self.notes.copy()
        self.notes.clear()
        if late := self.names():
            names = ", ".join(first_few(late))
            notes.append(f"{len(late):,} upload(s) came too late for this, and wait in its form: {names}")
        return replace(report, notes=[*notes, *report.notes])

    def clear(self) -> None:
        with self._lock:
            shutil.rmtree(self.folder, ignore_errors=True)
            self.notes.clear()

    def _save(self, files: list[UploadedFile]) -> None:
        replaced = []
        failed = defaultdict(list)
        arriving = self.folder.with_name("arriving")  # so that no job reads half a file
        for file in files:
            target = self.folder / PureWindowsPath(file.name).name
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                was_there = target.exists()
                _move(file, arriving)
                arriving.replace(target)
                if was_there:
                    replaced.append(target.name)
            except OSError as error:
                failed[error.strerror or "an error"].append(target.name)
        arriving.unlink(missing_ok=True)
        for cause, names in failed.items():
            self.notes.append(f"Could not save {', '.join(first_few(names))}: {cause}.")
        if replaced:
            advice = "To keep two files of one name, rename one, or upload a zip."
            self.notes.append(f"Replaced the earlier upload of {', '.join(first_few(replaced))}. {advice}")


def delete_pending(visitors_root: Path, collection: Path) -> None:
    """Delete every visitor's uploads that wait for a collection."""
    for folder in visitors_root.glob(f"*/for-{digest(collection)}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def choose_upload(settings: Settings, label: str, name: str, also: Changes, **more: Any) -> Path | None:
    """Draw an uploader of one file, which the URL then names by its digest. Return that file."""
    linked = settings.get(name)
    uploads = current_visitor().folder / "uploads"

    def changes(value: object) -> Changes:
        if not (files := _take_files(value)):
            return {}
        kept = _keep(files[0], uploads)
        # The very file that a link names completes that link, and is no new choice.
        return {name: kept} if kept == linked else {**also, name: kept}

    st.file_uploader(label, **settings.bind(name, None, changes), **more)
    if linked is None:
        return None
    file = next((uploads / linked).glob("*"), None) if re.fullmatch("[0-9a-f]{16}", linked) else None
    settings.chip(name, plain(f"{label}: {file.name if file else 'not here'}"))
    if file:
        file.parent.touch()
    else:
        advice = "This link names an upload that is not here; upload the file again."
        rule = f"Uploads belong to one browser, and its latest {MOST_KEPT} are kept {HOW_LONG}."
        settings.notices.info(f"{advice} {rule}", icon=":material/info:")
    return file


def digest(value: object) -> str:
    """Return a short hash of a value, for a folder's name or a setting."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _take_files(value: object) -> list[UploadedFile]:
    """Return an uploader's files. Streamlit forgets them, or it would hold them until the session ends."""
    values = value if isinstance(value, list) else [value]
    files = [file for file in values if isinstance(file, UploadedFile)]
    if context := get_script_run_ctx():
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
    return files


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns


def _keep(file: UploadedFile, uploads: Path) -> str:
    """Save a file in a folder named by its digest, delete the least recently used, and return that name."""
    folder = uploads / hashlib.sha256(file.getvalue()).hexdigest()[:16]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    safe_name = re.sub(r"[^\w .-]", "_", file.name)[-60:].lstrip(".") or "upload"
    _move(file, folder / safe_name)
    for unused in sorted(uploads.iterdir(), key=lambda kept: kept.stat().st_mtime_ns)[:-MOST_KEPT]:
        shutil.rmtree(unused, ignore_errors=True)
    return folder.name


def _move(file: UploadedFile, target: Path) -> None:
    target.write_bytes(file.getvalue())
    file.truncate(0)  # the session holds on to the object, long after its visitor has left
