"""A collection on disk: parts that never change, and one manifest that names the current ones.

A writer adds its parts beside the old ones, then replaces the manifest in one step. So whenever it
stops, the folder holds the old collection or the new one.
"""

import hashlib
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from filelock import FileLock, Timeout

from crossbits.collection.ingest.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.collection.items import HashedCorpus
from crossbits.collection.storage.atomic import sync_folder, write_whole
from crossbits.collection.storage.format_v1 import from_parts, to_parts

FORMAT_VERSION = 1
MANIFEST = "collection.json"
_FORMAT = "crossbits collection"
_PART_FILE = re.compile(r"(items|thumbnails|features|codes|encoder|model)-[0-9a-f]{16}\.(json|npz)(\.tmp)?")
_LOCK_WAIT_SECONDS = 600


def is_collection(path: Path) -> bool:
    """Return whether a folder or a zip holds a collection, whole or damaged.

    Other programs write a collection.json too, so that name alone is not enough.
    """
    if path.is_dir():
        if any(_PART_FILE.fullmatch(file.name) for file in path.iterdir()):
            return True
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            return json.loads((path / MANIFEST).read_bytes())["format"] == _FORMAT
        return False
    with suppress(OSError, *ZIP_DAMAGE), zipfile.ZipFile(path) as archive:
        entries = (PurePosixPath(entry).name for entry in archive.namelist())
        return _manifest_entry(archive) is not None and any(map(_PART_FILE.fullmatch, entries))
    return False


def foreign_files(path: Path) -> list[str]:
    """Return the names of what someone else put in a collection's folder or zip."""
    if path.is_dir():
        names = [file.name for file in path.iterdir()]
    else:
        with zipfile.ZipFile(path) as archive:
            names = [PurePosixPath(entry.filename).name for entry in archive.infolist() if not entry.is_dir()]
    own = (MANIFEST, f"{MANIFEST}.tmp", ".lock", ".partial", ".DS_Store")
    return [name for name in names if name not in own and not _PART_FILE.fullmatch(name)]


def stamp(path: Path) -> str:
    """Return a value that changes whenever the collection does, or an equal one takes its place."""
    file = path / MANIFEST if (path / MANIFEST).is_file() else path
    status = file.stat()
    digest = hashlib.sha256(file.read_bytes()).hexdigest() if file != path else ""
    return f"{digest}:{status.st_ino}:{status.st_ctime_ns}:{status.st_mtime_ns}"


def check_is_collection(path: Path) -> None:
    """Say what is at a path that holds no collection."""
    if not path.exists():
        raise FileNotFoundError(f"There is no collection at {path}; make one with crossbits build.")
    if not is_collection(path):
        raise ValueError(
            f"{path.name} is not a collection that crossbits wrote. Make one with crossbits build."
        )


def load(path: Path) -> HashedCorpus:
    """Read a collection from its folder, or from a zip of it."""
    return load_stamped(path)[0]


def load_stamped(path: Path) -> tuple[HashedCorpus, str]:
    """Do as `load` does, and return too the stamp that the collection had before it was read."""
    check_is_collection(path)
    while True:
        before = stamp(path)
        if path.is_file():
            with zipfile.ZipFile(path) as archive:
                check_archive(archive, path.name)
                prefix = str(_manifest_entry(archive)).removesuffix(MANIFEST)
                return _read(path, partial(_read_entry, archive, prefix)), before
        try:
            return _read(path, lambda name: (path / name).read_bytes()), before
        except ValueError:
            # A writer may have finished, and cleared the old parts away, while they were being read.
            if stamp(path) == before:
                raise


def save(hashed: HashedCorpus, folder: Path) -> None:
    """Make `hashed` the folder's collection. The caller holds the lock."""
    present = set(folder.iterdir())
    try:
        files = set()
        for name, data in _files(hashed):
            if name == MANIFEST:
                sync_folder(folder)
            write_whole(folder / name, data)
            files.add(folder / name)
    except OSError:
        _clear_parts(folder, keep=present)
        raise
    sync_folder(folder)
    _clear_parts(folder, keep=files)


def save_zip(hashed: HashedCorpus, target: Path | IO[bytes]) -> None:
    """Write the collection as one zip, which `load` reads as it is."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in _files(hashed):
            archive.writestr(name, data)


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other writers out of a folder. The system frees the lock if its holder dies."""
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


def _files(hashed: HashedCorpus) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and bytes, the manifest last."""
    digests = {}
    for part, data in to_parts(hashed):
        digests[part] = hashlib.sha256(data).hexdigest()
        yield _file_name(part, digests[part]), data
    manifest = {"format": _FORMAT, "version": FORMAT_VERSION, "parts": digests}
    yield MANIFEST, json.dumps(manifest, indent=2).encode()


def _file_name(part: str, digest: str) -> str:
    return part.replace(".", f"-{digest[:16]}.")


def _clear_parts(folder: Path, keep: set[Path]) -> None:
    for file in folder.iterdir():
        if _PART_FILE.fullmatch(file.name) and file not in keep:
            with suppress(OSError):  # on Windows a reader may hold it; the next writer tries again
                file.unlink()


def _read_entry(archive: zipfile.ZipFile, prefix: str, name: str) -> bytes:
    return archive.read(prefix + name)


def _manifest_entry(archive: zipfile.ZipFile) -> str | None:
    return next((name for name in archive.namelist() if re.fullmatch(f"([^/]+/)?{MANIFEST}", name)), None)


def _read(path: Path, read_file: Callable[[str], bytes]) -> HashedCorpus:
    def present(name: str) -> bytes:
        try:
            return read_file(name)
        except (FileNotFoundError, KeyError):
            raise ValueError(f"{name} is missing") from None

    def part(name: str) -> bytes:
        file = _file_name(name, manifest["parts"][name])
        if not _PART_FILE.fullmatch(file):
            raise ValueError(f"{MANIFEST} names a file that is not its own")
        data = present(file)
        if hashlib.sha256(data).hexdigest() != manifest["parts"][name]:
            raise ValueError(f"{file} does not match its checksum")
        return data

    try:
        manifest: dict[str, Any] = json.loads(present(MANIFEST))
        if manifest["version"] <= FORMAT_VERSION:
            return from_parts(part)
    except (ValueError, LookupError, TypeError, AttributeError, *ZIP_DAMAGE) as error:
        cause = error if type(error) is ValueError else f"{MANIFEST} or a part cannot be understood"
        raise ValueError(
            f"The collection {path.name!r} is damaged: {cause}. Restore a copy, or build it again."
        ) from None
    raise ValueError(
        f"The collection {path.name!r} has a newer format (version {manifest['version']}) than "
        "this crossbits "
        f"reads (version {FORMAT_VERSION}). Upgrade crossbits to open it."
    )
