"""Features and thumbnails for many pictures, kept in a checkpoint so that an interrupted build resumes."""

import hashlib
import os
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crossbits.collection.places import locked
from crossbits.collection.store.database import write_whole
from crossbits.collection.store.packing import (
    join_blobs,
    pack_arrays,
    pack_state,
    split_blobs,
    unpack_arrays,
    unpack_state,
)
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import PictureFile, decode_picture, make_thumbnail, picture_bytes
from crossbits.sources.archives import ZIP_DAMAGE
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress
from crossbits.utils.threads import one_blas_thread

_FILES_HELD = 32
_VOCABULARY_PICTURES = 300
_CHUNK = 16
_MOST_THREADS = 8  # each may hold a whole decoded photo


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


def file_digest(path: str) -> str:
    """Return the SHA-256 by which a picture is known."""
    return hashlib.sha256(picture_bytes(path)).hexdigest()


def learn_pictures(
    encoder: Encoder, files: Mapping[str, str], seed: int, checkpoint: Checkpoint, progress: Progress
) -> Encoder:
    """Return the encoder after it has seen some of the pictures, given by digest."""
    # Digests are as good as random, and choose the same pictures however the rows are ordered.
    chosen = sorted(files)[:_VOCABULARY_PICTURES]

    def pictures() -> Iterator[Image.Image]:
        for done, digest in enumerate(chosen, 1):
            with suppress(ValueError):  # reported by extract_pictures
                yield encoder.framed(decode_picture(files[digest]))
            progress("Learning visual words", done, len(chosen))

    return checkpoint.once([encoder, chosen, seed], lambda: encoder.learn_pictures(pictures(), seed))


def extract_pictures(
    encoder: Encoder,
    files: Mapping[str, str],
    checkpoint: Checkpoint,
    progress: Progress,
    cluster: Any = None,
) -> tuple[KeptPictures, dict[str, str]]:
    """Return, by digest, what is kept of each picture, and why some cannot be used."""
    kept, causes = KeptPictures(checkpoint, encoder), dict[str, str]()
    waiting = deque(digest for digest in files if digest not in kept)
    n_done = len(files) - len(waiting)
    stage = f"Describing pictures ({n_done:,} kept from before)" if n_done else "Describing pictures"
    describer = encoder.for_many(len(waiting), pictures=True)
    running: dict[Future[list[Extracted | str]], list[str]] = {}
    with ExitStack() as stack:
        if cluster:
            executor, width = cluster.get_executor(retries=2), sum(cluster.nthreads().values())
        else:
            width = min(os.cpu_count() or 1, _MOST_THREADS)
            executor = stack.enter_context(ThreadPoolExecutor(width))
            stack.enter_context(one_blas_thread())
        stack.callback(executor.shutdown, wait=False, **({} if cluster else {"cancel_futures": True}))
        while waiting or running:
            progress(stage, n_done, len(files))
            while waiting and len(running) < 2 * max(width, 1):
                chunk = [waiting.popleft() for _ in range(min(_CHUNK, len(waiting)))]
                # Workers elsewhere cannot see this machine's files.
                inputs = [Path(files[digest]).read_bytes() if cluster else files[digest] for digest in chunk]
                running[executor.submit(extract_chunk, describer, inputs)] = chunk
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                done = dict(zip(running.pop(future), future.result(), strict=True))
                kept.keep({digest: found for digest, found in done.items() if isinstance(found, Extracted)})
                causes |= {digest: found for digest, found in done.items() if isinstance(found, str)}
                n_done += len(done)
    if files:
        progress(stage, len(files), len(files))
    return kept, causes


def extract_chunk(encoder: Encoder, files: Sequence[PictureFile]) -> list[Extracted | str]:
    """Describe a few pictures in one batch."""
    prepared, thumbnails, causes = [], [], {}
    for number, file in enumerate(files):
        try:
            picture = decode_picture(file)
            prepared.append(encoder.prepare(encoder.framed(picture)))
            thumbnails.append(make_thumbnail(picture))
        except ValueError as error:
            causes[number] = str(error)
    features = list(encoder.picture_features(prepared).astype(np.float16)) if prepared else []
    usable = map(Extracted, features, thumbnails)
    return [causes[number] if number in causes else next(usable) for number in range(len(files))]
