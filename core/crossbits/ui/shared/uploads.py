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
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.typing import UploadedFile

from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.visitors import HOW_LONG, current_visitor

MOST_KEPT = 20
_NAMES_SHOWN = 5
_LOCKS: defaultdict[Path, threading.RLock] = defaultdict(threading.RLock)


class Waiting:
    """The uploads that wait for a build, or for an add to one collection. More may come at any moment."""

    def __init__(self, collection: Path | None = None, lineage: str = "") -> None:
        own = current_visitor().folder
        self.folder = own / f"for-{_digest(collection)}-{_digest(lineage)}"
        self.lock = _LOCKS[own]

    def names(self) -> list[str]:
        """Return the files' names, in order."""
        return sorted(file.name for file in self.folder.glob("*"))

    def save(self, files: list[UploadedFile]) -> list[str]:
        """Put files here under their own names, and return what the visitor should know of that."""
        replaced: list[str] = []
        failed: defaultdict[str, list[str]] = defaultdict(list)
        arriving = self.folder.with_name("arriving")  # so that no job reads half a file
        with self.lock:
            for file in files:
                name = PureWindowsPath(file.name).name
                try:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    was_there = (self.folder / name).exists()
                    _move(file, arriving)
                    arriving.replace(self.folder / name)
                    replaced += [name] * was_there
                except OSError as error:
                    failed[error.strerror or "an error"].append(name)
            arriving.unlink(missing_ok=True)
        notes = [f"Could not save {some(names)}: {cause}." for cause, names in failed.items()]
        advice = "To keep two files of one name, rename one, or upload a zip."
        return notes + [f"Replaced the earlier upload of {some(replaced)}. {advice}"] * bool(replaced)

    @contextmanager
    def used(self) -> Iterator[Path]:
        """Yield a folder of the files that are here now. If all goes well, just those are then deleted."""
        with tempfile.TemporaryDirectory(dir=self.folder.parent, ignore_cleanup_errors=True) as scratch:
            (taken := Path(scratch, "uploads")).mkdir()
            with self.lock:
                versions = {file: _version(file) for file in self.folder.glob("*")}
                for file in versions:
                    try:
                        os.link(file, taken / file.name)
                    except OSError:  # not every file system has hard links
                        shutil.copy(file, taken)
            yield taken
            with self.lock:
                for file in self.folder.glob("*"):
                    if versions.get(file) == _version(file):
                        file.unlink()

    def clear(self) -> None:
        """Delete them all."""
        with self.lock:
            shutil.rmtree(self.folder, ignore_errors=True)


@dataclass
class _Received:
    """What one tab's uploader of many files has handed over."""

    key: str = "not drawn yet"
    ids: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def collect(settings: Settings, label: str, waiting: Waiting, also: Changes, **more: Any) -> list[str]:
    """Draw an uploader whose files join `waiting`. Return the notes on saving them, a list that may grow."""
    received: _Received = st.session_state.setdefault(f"received-{waiting.folder.name}", _Received())

    def changes(held: object) -> Changes:
        with waiting.lock:
            if files := [file for file in _files(held) if file.file_id not in received.ids]:
                received.notes += waiting.save(files)
                received.ids.update(file.file_id for file in files)
        return also if files else {}

    # It is never emptied: a new widget would drop the files on their way, and hide those that failed.
    changes(held := st.session_state.get(received.key, []))
    binding = settings.bind("files", held, changes, waiting.folder)
    received.key = binding["key"]
    st.file_uploader(label, accept_multiple_files=True, **binding, **more)
    return received.notes


def forget_waiting(everyones: Path, collection: Path) -> None:
    """Delete the uploads that wait for a collection, in each of the visitors' folders under `everyones`."""
    for folder in everyones.glob(f"*/for-{_digest(collection)}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def some(names: list[str]) -> str:
    """Return the first few names."""
    return ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)


def choose_upload(
    settings: Settings, label: str, name: str, also: Changes | None = None, **more: Any
) -> Path | None:
    """Draw an uploader of one file, which the URL then names by its digest. Return that file."""
    digest = settings.get(name)

    def changes(held: object) -> Changes:
        if not (files := _files(held)):
            return {}
        # The very file that a link names completes that link, and is no new choice.
        return {name: kept} if (kept := _keep(files[0])) == digest else {**(also or {}), name: kept}

    st.file_uploader(label, **settings.bind(name, None, changes), **more)
    if digest is None:
        return None
    if re.fullmatch("[0-9a-f]{16}", digest) and (file := next((_folder() / digest).glob("*"), None)):
        file.parent.touch()
        settings.chip(name, plain(f"{label}: {file.name}"))
        return file
    settings.chip(name, plain(f"{label}: not here"))
    settings.notices.info(
        "This link names an upload that is not here; upload the file again. Uploads belong to one browser, "
        f"and its latest {MOST_KEPT} are kept {HOW_LONG}.",
        icon=":material/info:",
    )
    return None


def _files(held: object) -> list[UploadedFile]:
    files = [file for file in (held if isinstance(held, list) else [held]) if isinstance(file, UploadedFile)]
    # Streamlit would hold their bytes until the session ends.
    if context := get_script_run_ctx():
        for file in files:
            context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
    return files


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_ino, status.st_mtime_ns


def _keep(file: UploadedFile) -> str:
    folder = _folder() / hashlib.sha256(file.getvalue()).hexdigest()[:16]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    storable_name = re.sub(r"[^\w .-]", "_", file.name)[-60:].lstrip(".") or "upload"
    _move(file, folder / storable_name)
    for unused in sorted(_folder().iterdir(), key=lambda kept: kept.stat().st_mtime_ns)[:-MOST_KEPT]:
        shutil.rmtree(unused, ignore_errors=True)
    return folder.name


def _move(file: UploadedFile, target: Path) -> None:
    target.write_bytes(file.getvalue())
    file.truncate(0)  # the session holds on to the object, long after its visitor has left


def _folder() -> Path:
    return current_visitor().folder / "uploads"
