"""What is in a collection's folder or zip, as far as names tell. Light enough for `crossbits list`."""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from crossbits.sources.archives import ZIP_DAMAGE

FORMAT, MANIFEST, MANIFEST_COPY = "crossbits collection", "collection.json", "manifest-copy.bin"
PARTS = (
    *("items", "records", "dropped", "codes", "text_features", "tags", "tagged"),
    *("pictures", "thumbnails", "picture_features", "encoder", "model", "means", "declined", "file_notes"),
    "departed",  # since version 3
)
TABLE_FILE = re.compile(rf"({'|'.join(PARTS)})-[0-9a-f]{{16}}\.bin")
VERSION_1_FILE = re.compile(
    r"(items|thumbnails|features|codes|encoder|model)-[0-9a-f]{16}\.(json|npz)(\.tmp)?"
)
PART_FILE = re.compile(f"{VERSION_1_FILE.pattern}|{TABLE_FILE.pattern}")
_OWN_FILES = (MANIFEST, f"{MANIFEST}.tmp", MANIFEST_COPY, f"{MANIFEST_COPY}.tmp", ".lock", ".partial")
_LOCK_WAIT_SECONDS = 600


def is_collection(path: Path) -> bool:
    """Return whether a folder or a zip holds a collection, whole or damaged.

    Other programs write a collection.json too, so that name alone is not enough.
    """
    if path.is_dir():
        if any(PART_FILE.fullmatch(file.name) for file in path.iterdir()):
            return True
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            return json.loads((path / MANIFEST).read_bytes())["format"] == FORMAT
        return False
    with suppress(OSError, *ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
        entries = (PurePosixPath(entry).name for entry in archive.namelist())
        return manifest_entry(archive) is not None and any(map(PART_FILE.fullmatch, entries))
    return False


def foreign_files(path: Path) -> list[str]:
    """Return the names of what someone else put in a collection's folder or zip."""
    if path.is_dir():
        names = [file.name for file in path.iterdir()]
    else:
        with zipfile.ZipFile(path) as archive:
            names = [PurePosixPath(entry.filename).name for entry in archive.infolist() if not entry.is_dir()]
    return [
        name
        for name in names
        if not (name in _OWN_FILES or PART_FILE.fullmatch(name) or is_systems_own(name))
    ]


def is_systems_own(name: str) -> bool:
    """Return whether macOS or Windows put a file there, beside another or in any folder that is looked at."""
    return name.startswith("._") or name.lower() in (".ds_store", "thumbs.db", "desktop.ini")


def stamp(path: Path) -> str:
    """Return a value that changes whenever the collection does, or an equal one takes its place."""
    file = path / MANIFEST if (path / MANIFEST).is_file() else path
    status = file.stat()
    digest = hashlib.sha256(file.read_bytes()).hexdigest() if file != path else ""
    return f"{digest}:{status.st_ino}:{status.st_ctime_ns}:{status.st_mtime_ns}"


def check_is_collection(path: Path) -> None:
    """Say what is at a path that holds no collection."""
    if not path.exists():
        raise FileNotFoundError(f"There is no collection at {path}; build one first (crossbits build).")
    if not is_collection(path):
        raise ValueError(
            f"{path.name} is not a collection that crossbits wrote. Build one first (crossbits build)."
        )


def checkpoint_folder(target: Path) -> Path:
    """Return where the work on a new collection is kept: beside it or, if that is read-only, inside it."""
    if target.is_dir() and not os.access(target.parent, os.W_OK):
        return target / ".partial"
    return target.with_name(f".{target.name}.partial")


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other writers out of a folder. The system frees the lock if its holder dies."""
    from filelock import FileLock, Timeout  # which a reader does without

    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=_LOCK_WAIT_SECONDS if wait else 0)
    except Timeout:
        raise OSError(
            "Another process is writing to this collection; try again when it has finished."
        ) from None
    try:
        yield
    finally:
        lock.release()


def manifest_entry(archive: zipfile.ZipFile) -> str | None:
    """Return the name of a zip's manifest, which may lie in one folder."""
    return next((name for name in archive.namelist() if re.fullmatch(f"([^/]+/)?{MANIFEST}", name)), None)
