"""The hidden folder in which unfinished work is kept, so that an interrupted build resumes."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.ingest.sources.archives import ZIP_DAMAGE
from crossbits.collection.storage.atomic import write_whole
from crossbits.collection.storage.packing import (
    join_blobs,
    pack_arrays,
    pack_state,
    split_blobs,
    unpack_arrays,
    unpack_state,
)
from crossbits.collection.storage.store import locked
from crossbits.utils.arrays import Matrix


@dataclass(frozen=True)
class Extracted:
    """What is kept of one picture."""

    features: Matrix
    thumbnail: bytes


def fingerprint(value: Any) -> str:
    """Return a short digest of anything that can be serialised."""
    return hashlib.sha256(pack_state(value)).hexdigest()[:16]


class Checkpoint:
    """Results filed under a fingerprint of all that they depend on. A damaged one is made again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def once(self, inputs: Any, make: Callable[[], Any]) -> Any:
        """Return what `make` returned for these inputs, calling it only the first time."""
        file = self.folder / f"learned-{fingerprint(inputs)}.npz"
        with suppress(OSError, ValueError, *ZIP_DAMAGE):
            return unpack_state(file.read_bytes())
        value = make()
        write_whole(file, pack_state(value), durable=False)
        return value

    def keep(self, key: str, pictures: dict[str, Extracted]) -> None:
        """File some pictures, given by digest, under their encoder's fingerprint."""
        arrays = {
            "digests": np.array(list(pictures)),
            "features": np.array([picture.features for picture in pictures.values()]),
            **join_blobs([picture.thumbnail for picture in pictures.values()]),
        }
        write_whole(
            self.folder / f"pictures-{key}-{uuid.uuid4().hex}.npz", pack_arrays(arrays), durable=False
        )

    def kept(self, key: str) -> dict[str, Extracted]:
        """Return all the pictures filed under an encoder's fingerprint."""
        pictures: dict[str, Extracted] = {}
        for file in self.folder.glob(f"pictures-{key}-*.npz"):
            with suppress(ValueError, *ZIP_DAMAGE):
                arrays = unpack_arrays(file.read_bytes())
                found = map(Extracted, arrays["features"], split_blobs(arrays))
                pictures.update(zip(arrays["digests"].tolist(), found, strict=True))
        return pictures


def checkpoint_folder(target: Path) -> Path:
    """Return where the work on a new collection is kept: beside it or, if that is read-only, inside it."""
    if target.is_dir() and not os.access(target.parent, os.W_OK):
        return target / ".partial"
    return target.with_name(f".{target.name}.partial")


@contextmanager
def checkpoint_at(folder: Path) -> Iterator[Checkpoint]:
    """Yield a checkpoint for one writer, and clear it away unless it holds work that can be resumed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except PermissionError:
        raise PermissionError(f"{folder.parent} cannot be written to; choose another place.") from None
    with locked(folder, wait=False):
        finished = False
        try:
            yield Checkpoint(folder)
            finished = True
        finally:
            if finished or not any(folder.glob("pictures-*.npz")):
                shutil.rmtree(folder, ignore_errors=True)
    if finished:
        shutil.rmtree(folder, ignore_errors=True)  # Windows cannot delete a lock that is held
