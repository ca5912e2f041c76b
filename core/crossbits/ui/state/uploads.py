"""Uploads go straight into the visitor's folder, so that they outlive a reload and leave the memory."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from crossbits.ui.state.url import Changes, Settings
from crossbits.ui.state.visitors import HOW_LONG, current_visitor
from crossbits.ui.widgets.messages import plain

MOST_KEPT = 20


def uploader(
    settings: Settings, label: str, name: str, receive: Callable[[list[UploadedFile]], Changes], **more: Any
) -> None:
    """Draw an uploader that hands its files to `receive`, and is then empty again."""

    def changes(held: object) -> Changes:
        files = [
            file for file in (held if isinstance(held, list) else [held]) if isinstance(file, UploadedFile)
        ]
        # Streamlit would hold their bytes until the session ends.
        if context := get_script_run_ctx():
            for file in files:
                context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
        return receive(files) if files else {}

    empty: list[UploadedFile] | None = [] if more.get("accept_multiple_files") else None
    st.file_uploader(label, **settings.bind(name, empty, changes), **more)


def choose_upload(
    settings: Settings, label: str, name: str, also: Changes | None = None, **more: Any
) -> Path | None:
    """Draw an uploader of one file, which the URL then names by its digest. Return that file."""
    digest = settings.get(name)

    def receive(files: list[UploadedFile]) -> Changes:
        # The very file that a link names completes that link, and is no new choice.
        return {name: kept} if (kept := _keep(files[0])) == digest else {**(also or {}), name: kept}

    uploader(settings, label, name, receive, **more)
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


def save_together(files: Sequence[UploadedFile], folder: Path) -> list[str]:
    """Put files in a folder under their own names, and return the names of those that they replaced."""
    names = [PureWindowsPath(file.name).name for file in files]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"Two uploads are named {twice}; rename one, or upload a zip.")
    folder.mkdir(parents=True, exist_ok=True)
    replaced = [name for name in names if (folder / name).exists()]
    for name, file in zip(names, files, strict=True):
        _move(file, folder / name)
    return replaced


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
