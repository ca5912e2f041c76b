"""The hidden folder in which unfinished work is kept, so that an interrupted build resumes."""

import hashlib
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.places import locked
from crossbits.collection.store.atomic import write_whole
from crossbits.collection.store.packing import (
    join_blobs,
    pack_arrays,
    pack_state,
    split_blobs,
    unpack_arrays,
    unpack_state,
)
from crossbits.sources.archives import ZIP_DAMAGE
from crossbits.utils.arrays import Matrix

_FILES_HELD = 32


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


class KeptPictures:
    """One encoder's pictures by digest, in a checkpoint. Only those last asked for are in memory."""

    def __init__(self, checkpoint: Checkpoint, encoder: Any) -> None:
        self._folder, self._prefix = checkpoint.folder, f"pictures-{fingerprint(encoder)}"
        self._read = lru_cache(_FILES_HELD)(_read_pictures)
        self._files: dict[str, Path] = {}
        for file in self._folder.glob(f"{self._prefix}-*.npz"):
            with suppress(ValueError, *ZIP_DAMAGE):
                self._files |= dict.fromkeys(self._read(file), file)

    def __contains__(self, digest: str) -> bool:
        return digest in self._files

    def __getitem__(self, digest: str) -> Extracted:
        return self._read(self._files[digest])[digest]

    def keep(self, pictures: Mapping[str, Extracted]) -> None:
        """File some more."""
        arrays = {
            "digests": np.array(list(pictures)),
            "features": np.array([picture.features for picture in pictures.values()]),
            **join_blobs([picture.thumbnail for picture in pictures.values()]),
        }
        file = self._folder / f"{self._prefix}-{uuid.uuid4().hex}.npz"
        write_whole(file, pack_arrays(arrays), durable=False)
        self._files |= dict.fromkeys(pictures, file)


def _read_pictures(file: Path) -> dict[str, Extracted]:
    arrays = unpack_arrays(file.read_bytes())
    found = map(Extracted, arrays["features"], split_blobs(arrays))
    return dict(zip(arrays["digests"].tolist(), found, strict=True))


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
