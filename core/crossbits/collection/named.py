"""Named collections in the user's data folder."""

import os
import re
import shutil
import uuid
from pathlib import Path

from platformdirs import user_data_path

from crossbits.collection.storage import store

SAMPLE = "sample"
_NAME = re.compile(r"\w([\w .\-]{0,62}\w)?")


def home() -> Path:
    """Return the folder of named collections; CROSSBITS_HOME moves it."""
    return (
        Path(os.environ.get("CROSSBITS_HOME") or user_data_path("crossbits", appauthor=False)) / "collections"
    )


def names(folder: Path) -> list[str]:
    """Return the names of the collections in a folder, in order."""
    folders = folder.iterdir() if folder.is_dir() else ()
    return sorted(
        f.name for f in folders if _NAME.fullmatch(f.name) and f.is_dir() and store.is_collection(f)
    )


def check_name(name: str) -> None:
    """Refuse a name that a collection cannot have."""
    if not _NAME.fullmatch(name) or name.lower() == SAMPLE:
        raise ValueError(
            "A collection's name has up to 64 letters, digits, spaces, dots and dashes, "
            f"and is not {SAMPLE!r}."
        )


def folder_of(name: str) -> Path:
    """Return where the collection of this name lives, or would."""
    check_name(name)
    return home() / name


def locate(name_or_path: str) -> Path:
    """Return the path given if something is there, or else the named collection if there is one."""
    path = Path(name_or_path).expanduser()
    return home() / name_or_path if not store.is_collection(path) and name_or_path in names(home()) else path


def is_sample(name_or_path: str) -> bool:
    """Return whether this names the sample, and not a collection that lies here under its name."""
    return name_or_path == SAMPLE and not store.is_collection(Path(SAMPLE))


def delete(folder: Path) -> None:
    """Delete a collection, unless its folder also holds something else."""
    if not folder.is_dir() or not store.is_collection(folder):
        raise ValueError(f"There is no collection at {folder}.")
    folder = folder.resolve()
    if others := store.foreign_files(folder):
        raise ValueError(
            f"{folder.name} also holds {others[0].name}, which is not part of the collection; "
            "move it out first."
        )
    with store.locked(folder):
        pass  # waits for a writer; Windows cannot rename a folder whose lock is held
    # Renamed first, so that a kill cannot leave half a collection under its name.
    shutil.rmtree(folder.rename(folder.with_name(f".deleted-{uuid.uuid4().hex}")))
