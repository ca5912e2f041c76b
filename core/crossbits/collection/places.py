"""Recognise, lock and tidy a collection's folder or zip by its files' names, without loading it."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath

from crossbits.collection.store.database import FILE, PARSE_ERRORS, WAIT_SECONDS, Database
from crossbits.sources.archives import ZIP_DAMAGE
from crossbits.utils.messages import hinted

DRAFT, SCRATCH = f"{FILE}.tmp", ".partial"
_OWN_FILES = (FILE, f"{FILE}-journal", DRAFT, SCRATCH, ".lock")
# The files of formats 1 to 3, which migrate.py describes. A search does without the spare parts.
MANIFEST, MANIFEST_COPY = "collection.json", "manifest-copy.bin"
SPARE_PARTS = ("codes", "tags", "tagged", "means", "declined", "departed", "file_notes")
_NEEDED_PARTS = "items|records|dropped|text_features|pictures|thumbnails|picture_features|encoder|model"
PART_FILE = re.compile(
    rf"({_NEEDED_PARTS}|{'|'.join(SPARE_PARTS)})-[0-9a-f]{{16}}\.bin"
    r"|(items|thumbnails|features|codes|encoder|model)-[0-9a-f]{16}\.(json|npz)(\.tmp)?"
)


def is_collection(path: Path) -> bool:
    """Return whether a folder or a zip holds a collection, whole or damaged."""
    if path.is_dir():
        return FILE in _names(path) or _is_older_collection(path)
    if path.is_file():
        with suppress(OSError, *ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
            return bool(database_entry(archive)) or _is_older_collection(path)
    return False


def foreign_files(path: Path) -> list[str]:
    """Return the names of what someone else put in a collection's folder or zip."""
    others = (name for name in _names(path) if name not in _OWN_FILES and not is_systems_own(name))
    return [name for name in others if not _is_older_file(name)]


def tidy(folder: Path) -> None:
    """Clear away what a killed writer has left, and the files of an older format that has been migrated."""
    with suppress(OSError):  # the next writer tries again
        (folder / DRAFT).unlink(missing_ok=True)
        if (folder / FILE).is_file() and _is_older_collection(folder):
            # The manifest goes last, as it marks the rest as ours.
            for name in sorted(filter(_is_older_file, _names(folder)), key=lambda name: name == MANIFEST):
                with suppress(OSError):  # on Windows a reader may hold it
                    (folder / name).unlink()


def _is_older_collection(path: Path) -> bool:
    """Return whether a folder or a zip is of format 1 to 3. Other programs write a collection.json too."""
    if any(map(PART_FILE.fullmatch, names := _names(path))):
        return path.is_dir() or MANIFEST in names
    with suppress(OSError, *PARSE_ERRORS):
        return json.loads((path / MANIFEST).read_bytes())["format"] == "crossbits collection"
    return False


def _is_older_file(name: str) -> bool:
    return name.removesuffix(".tmp") in (MANIFEST, MANIFEST_COPY) or bool(PART_FILE.fullmatch(name))


def _names(path: Path) -> list[str]:
    if path.is_dir():
        return [file.name for file in path.iterdir()]
    with zipfile.ZipFile(path) as archive:
        return [PurePosixPath(entry.filename).name for entry in archive.infolist() if not entry.is_dir()]


def is_systems_own(name: str) -> bool:
    """Return whether a file is one that macOS or Windows adds to folders."""
    return name.startswith("._") or name.lower() in (".ds_store", "thumbs.db", "desktop.ini")


def stamp(path: Path) -> str:
    """Return a value that changes whenever the collection does, or an equal one takes its place."""
    files, revision = [path], []
    if (path / FILE).is_file():
        files = [path / FILE]
        # Some disks keep times only to the second.
        with suppress(ValueError, OSError), closing(Database(path / FILE, path.name)) as database:
            database.check_schema()
            revision = database.rows("state", [0])
    elif path.is_dir():
        files = sorted(file for file in path.iterdir() if file.name not in _OWN_FILES)
    for file in files:
        with suppress(FileNotFoundError):  # a migration may be deleting it
            status = file.stat()
            revision.append((status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns))
    return str(revision)


def check_is_collection(path: Path) -> None:
    if not path.exists():
        cause = f"There is no collection at {path}; build one first."
        raise FileNotFoundError(hinted(cause, "crossbits build"))
    if is_collection(path):
        return
    if path.is_file() and not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            if file.read(2) == b"PK":  # how a zip starts; its list of files comes last
                raise ValueError(f"{path.name} is only the start of a zip. Download or copy it again.")
    cause = f"{path.name} is not a collection that crossbits wrote. Build one first."
    raise ValueError(hinted(cause, "crossbits build"))


def check_is_source(path: Path, *, uploaded: bool) -> None:
    """Refuse to read a collection's zip, or uploads that hold one, as pictures and texts."""
    for file in path.iterdir() if uploaded else [path]:
        if file.suffix.lower() == ".zip" and file.is_file() and is_collection(file):
            cause = f"{file.name} is a collection, not a source. In the app, choose “Open a download”."
            raise ValueError(hinted(cause, "crossbits copy unpacks it"))


def checkpoint_folder(target: Path) -> Path:
    """Return where the work on a new collection is kept: beside it or, if that is read-only, inside it."""
    if target.is_dir() and not os.access(target.parent, os.W_OK):
        return target / SCRATCH
    return target.with_name(f".{target.name}{SCRATCH}")


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other writers out of a folder. The system frees the lock if its holder dies."""
    from filelock import FileLock, Timeout  # here, so that a reader does not wait for it

    try:
        held = FileLock(folder / ".lock").acquire(timeout=WAIT_SECONDS if wait else 0)
    except Timeout:
        raise OSError("Another process is writing to this collection; try again when it is done.") from None
    with held:
        yield


def database_entry(archive: zipfile.ZipFile) -> str | None:
    """Return the database's name in a zip, where it may be inside one folder."""
    return next((entry for entry in archive.namelist() if re.fullmatch(f"([^/]+/)?{FILE}", entry)), None)
