"""Features and thumbnails for many pictures, on every core or on a cluster."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crossbits.collection.ingest.checkpoint import Checkpoint, Extracted, KeptPictures
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import PictureFile, decode_picture, make_thumbnail, picture_bytes
from crossbits.utils.progress import Progress
from crossbits.utils.threads import one_blas_thread

_VOCABULARY_PICTURES = 300
_CHUNK = 16
_MOST_THREADS = 8  # each may hold a whole decoded photo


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
