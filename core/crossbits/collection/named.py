"""Named collections in the user's data folder."""

import shutil
import unicodedata
import uuid
from contextlib import suppress
from pathlib import Path

import regex

from crossbits.collection import places
from crossbits.utils.paths import data_folder

SAMPLE = "sample"
# Marks are vowels in Hindi and Thai, and Persian and Sinhala spell with joiners.
_NAME = regex.compile(r"[\p{L}\p{N}_]([\w\p{N} .\-]{0,62}[\p{L}\p{M}\p{N}_])?")


def home() -> Path:
    return data_folder() / "collections"


def names(folder: Path) -> list[str]:
    """Return the names of the collections in a folder, in order, with any that cannot be read."""
    well_named = (entry for entry in folder.glob("*") if _NAME.fullmatch(_composed(entry.name)))
    return sorted(entry.name for entry in well_named if entry.is_dir() and _may_be_collection(entry))


def unfinished_names(folder: Path) -> list[str]:
    """Return the names of the builds in a folder that have not ended, in order."""
    return sorted(entry.name[1:].removesuffix(".partial") for entry in folder.glob(".*.partial"))


def is_building(folder: Path) -> bool:
    """Return whether some process holds the lock of this collection's unfinished build."""
    unfinished = places.checkpoint_folder(folder)
    with suppress(OSError):
        if (unfinished / ".lock").exists():
            with places.locked(unfinished, wait=False):
                pass
        return False
    return True


def _may_be_collection(folder: Path) -> bool:
    try:
        return places.is_collection(folder)
    except PermissionError:
        return True


def folder_of(name: str, folder: Path | None = None) -> Path:
    """Return where the collection of this name lives, or would, in the data folder or another."""
    if not _NAME.fullmatch(_composed(name)) or name.lower() == SAMPLE or name.lower().endswith(".zip"):
        rule = "A collection's name has up to 64 letters, digits, spaces, dots and dashes"
        raise ValueError(f"{rule}, does not end in .zip, and is not {SAMPLE!r}.")
    folder = folder or home()
    return folder / (_as_listed(name, folder) or _composed(name))


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _as_listed(name: str, folder: Path) -> str | None:
    """Return a collection's name as the disk spells it: "é" may be one character there, or two."""
    listed = [*names(folder), *unfinished_names(folder)]
    return name if name in listed else {_composed(own): own for own in listed}.get(_composed(name))


def locate(name_or_path: str) -> Path:
    """Return the path given if something is there, or else the named collection if there is one."""
    path = Path(name_or_path).expanduser()
    name = _as_listed(name_or_path, home())
    return home() / name if name and not places.is_collection(path) else path


def is_sample(name_or_path: str) -> bool:
    """Return whether this names the sample, and not a collection of that name in the working folder."""
    return name_or_path == SAMPLE and not places.is_collection(Path(SAMPLE))


def delete(path: Path) -> None:
    """Delete a collection's folder or zip, unless that holds something else, and any unfinished build."""
    path = path.resolve()
    unfinished, is_there = places.checkpoint_folder(path), places.is_collection(path)
    if not is_there and not unfinished.is_dir():
        raise ValueError(f"There is no collection at {path}.")
    if is_there and (others := places.foreign_files(path)):
        raise ValueError(f"{path.name} also holds {others[0]}, which is not its own; move that out first.")
    if unfinished.is_dir():
        from crossbits.collection.ingest.extraction import checkpoint_at  # a slow import

        with checkpoint_at(unfinished):
            pass  # refused while that build runs; otherwise this ends it, and clears its folder
    if is_there and path.is_file():
        path.unlink()
    elif is_there:
        with places.locked(path):
            pass  # waits for a writer; Windows cannot rename a folder whose lock is held
        # Renamed first, so that a kill cannot leave half a collection under its name.
        shutil.rmtree(path.rename(path.with_name(f".deleted-{uuid.uuid4().hex}")))
