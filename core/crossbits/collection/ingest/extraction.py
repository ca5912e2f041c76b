"""Extract the features of many pictures and texts, with a checkpoint from which an interrupted run resumes.

Pictures are given by their digests, as {digest: path}.
"""

import hashlib
import os
import shutil
import uuid
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from crossbits.collection.places import locked
from crossbits.collection.store import packing
from crossbits.collection.store.database import write_whole
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import PictureFile, decode_picture, make_thumbnail
from crossbits.sources.archives import ZIP_DAMAGE
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress, silent
from crossbits.utils.threads import one_blas_thread

_VOCABULARY_PICTURES = 300
_SHORTENING_PICTURES = 2_000
_PICTURE_CHUNK, _TEXT_CHUNK = 16, 256
_CHUNKS_IN_MEMORY = 32
_MOST_THREADS = 8  # each may hold a whole decoded photo


class PictureFeatures(NamedTuple):
    features: Matrix
    thumbnail: bytes


class ExtractedPictures:
    """One encoder's features by digest. They are in a checkpoint's files, of which few are in memory."""

    def __init__(self, folder: Path, encoder: Encoder) -> None:
        self.encoder = self._extracted_by = encoder  # the first may later learn to shorten the features
        self.failures: dict[str, str] = {}  # why some pictures have none
        self._folder = folder
        self._prefix = f"pictures-{_fingerprint(encoder)}"
        self._read = lru_cache(_CHUNKS_IN_MEMORY)(_read_chunk)
        self._files: dict[str, Path] = {}
        for file in folder.glob(f"{self._prefix}-*.npz"):
            with suppress(ValueError, *ZIP_DAMAGE):
                self._files |= dict.fromkeys(self._read(file), file)

    def __contains__(self, digest: str) -> bool:
        return digest in self._files

    def __getitem__(self, digest: str) -> PictureFeatures:
        picture = self._read(self._files[digest])[digest]
        if self.encoder is self._extracted_by:
            return picture
        return picture._replace(features=self.encoder.shortened(picture.features))

    def add(self, results: Mapping[str, PictureFeatures | str]) -> None:
        self.failures |= {digest: cause for digest, cause in results.items() if isinstance(cause, str)}
        pictures = {digest: picture for digest, picture in results.items() if not isinstance(picture, str)}
        arrays = packing.join_blobs([picture.thumbnail for picture in pictures.values()])
        arrays["digests"] = np.array(list(pictures))
        arrays["features"] = np.array([picture.features for picture in pictures.values()])
        file = self._folder / f"{self._prefix}-{uuid.uuid4().hex}.npz"
        write_whole(file, packing.pack_arrays(arrays), durable=False)
        self._files |= dict.fromkeys(pictures, file)


@dataclass(frozen=True)
class Extractor:
    """Runs an encoder over many inputs, on this machine's threads or on a Dask cluster."""

    folder: Path  # the checkpoint, whose files are named by their inputs. A damaged one is made again
    progress: Progress = silent
    cluster: Any = None

    def once(self, inputs: Any, make: Callable[[], Any]) -> Any:
        """Return what `make` returned for these inputs, calling it only the first time."""
        file = self.folder / f"learned-{_fingerprint(inputs)}.npz"
        with suppress(OSError, ValueError, *ZIP_DAMAGE):
            return packing.unpack_state(file.read_bytes())
        value = make()
        write_whole(file, packing.pack_state(value), durable=False)
        return value

    def learn_pictures(
        self, encoder: Encoder, files: Mapping[str, str], seed: int, held_out: Container[str | None] = ()
    ) -> ExtractedPictures:
        """Fit an encoder to the pictures that are not `held_out`, and return the features of all."""
        training = [digest for digest in files if digest not in held_out]
        # Digests are as good as random, and choose the same pictures however the rows are ordered.
        chosen = sorted(training)[:_VOCABULARY_PICTURES]

        def decoded() -> Iterator[Image.Image]:
            for done, digest in enumerate(chosen, 1):
                with suppress(ValueError):  # reported when its features are extracted
                    yield encoder.trimmed(decode_picture(files[digest]))
                self.progress("Learning visual words", done, len(chosen))

        learn = partial(encoder.learn_pictures, decoded(), seed)
        learned = self.once([encoder, chosen, seed], learn)
        pictures = self.pictures(learned, files)
        sample = set(sorted(digest for digest in training if digest in pictures)[:_SHORTENING_PICTURES])
        # In the order of extraction, which reads each of the checkpoint's files once.
        features = (pictures[digest].features for digest in training if digest in sample)
        pictures.encoder = learned.learn_shortening(features, seed)
        return pictures

    def pictures(self, encoder: Encoder, files: Mapping[str, str]) -> ExtractedPictures:
        pictures = ExtractedPictures(self.folder, encoder)
        if not files:
            return pictures
        encoder.fetch(self.progress)
        new = [digest for digest in files if digest not in pictures]
        n_done = len(files) - len(new)
        stage = "Extracting picture features" + (f" ({n_done:,} kept from before)" if n_done else "")
        quickest = encoder.for_many(len(new), pictures=True)
        waiting = deque(new[start : start + _PICTURE_CHUNK] for start in range(0, len(new), _PICTURE_CHUNK))
        running: dict[Future, list[str]] = {}
        with ExitStack() as stack:
            executor, n_threads = self._workers(stack)
            while waiting or running:
                self.progress(stage, n_done, len(files))
                while waiting and len(running) < 2 * n_threads:
                    chunk = waiting.popleft()
                    # A cluster's workers cannot see this machine's files.
                    inputs = [Path(files[one]).read_bytes() if self.cluster else files[one] for one in chunk]
                    running[executor.submit(extract_chunk, quickest, inputs)] = chunk
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    n_done += len(running[future])
                    pictures.add(dict(zip(running.pop(future), future.result(), strict=True)))
        self.progress(stage, len(files), len(files))
        return pictures

    def texts(self, encoder: Encoder, texts: Sequence[str]) -> dict[str, Matrix]:
        """Return each distinct text's features. An empty one has none."""
        if distinct := list(dict.fromkeys(filter(None, texts))):
            encoder.fetch(self.progress)
        quickest = encoder.for_many(len(distinct), pictures=False)
        features: dict[str, Matrix] = {}
        for start in range(0, len(distinct), _TEXT_CHUNK):
            self.progress("Extracting text features", start, len(distinct))
            chunk = distinct[start : start + _TEXT_CHUNK]
            extract = partial(_extract_texts, quickest, chunk)
            # Only a pretrained model is slow enough on texts to need a checkpoint.
            rows = extract() if encoder.has_vocabularies else self.once([encoder, chunk], extract)
            features.update(zip(chunk, rows, strict=True))
            self.progress("Extracting text features", len(features), len(distinct))
        return features

    def _workers(self, stack: ExitStack) -> tuple[Executor, int]:
        """Return an executor and its number of threads. Closing `stack` cancels the work that waits."""
        if self.cluster:
            executor = self.cluster.get_executor(retries=2)
            stack.callback(executor.shutdown, wait=False)
            return executor, max(sum(self.cluster.nthreads().values()), 1)
        n_threads = min(os.cpu_count() or 1, _MOST_THREADS)
        executor = ThreadPoolExecutor(n_threads)
        stack.enter_context(one_blas_thread())
        stack.callback(executor.shutdown, cancel_futures=True)
        return executor, n_threads


@contextmanager
def checkpoint_at(folder: Path, progress: Progress = silent) -> Iterator[Extractor]:
    """Yield an extractor that has `folder` to itself, and delete that unless its work can be resumed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except PermissionError:
        raise PermissionError(f"{folder.parent} cannot be written to; choose another place.") from None
    with locked(folder, wait=False):
        try:
            yield Extractor(folder, progress)
        except BaseException:
            if not any(folder.glob("pictures-*.npz")):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)  # Windows cannot delete a lock that is held


def extract_chunk(encoder: Encoder, files: Sequence[PictureFile]) -> list[PictureFeatures | str]:
    """Return, for each of a few pictures, its features or why it has none."""
    prepared, thumbnails, causes = [], [], {}
    for number, file in enumerate(files):
        try:
            picture = decode_picture(file)
            prepared.append(encoder.prepare(encoder.trimmed(picture)))
            thumbnails.append(make_thumbnail(picture))
        except ValueError as error:
            causes[number] = str(error)
    features = list(encoder.picture_features(prepared).astype(np.float16)) if prepared else []
    usable = map(PictureFeatures, features, thumbnails)
    return [causes[number] if number in causes else next(usable) for number in range(len(files))]


def _extract_texts(encoder: Encoder, texts: list[str]) -> Matrix:
    return encoder.text_features(texts).astype(np.float16)


def _read_chunk(file: Path) -> dict[str, PictureFeatures]:
    arrays = packing.unpack_arrays(file.read_bytes())
    pictures = map(PictureFeatures, arrays["features"], packing.split_blobs(arrays))
    return dict(zip(arrays["digests"].tolist(), pictures, strict=True))


def _fingerprint(value: Any) -> str:
    return hashlib.sha256(packing.pack_state(value)).hexdigest()[:16]
