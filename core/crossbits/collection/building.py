"""Make a new collection, from a source or as a copy. It appears whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crossbits.collection.ingest.checkpoint import checkpoint_at, checkpoint_folder
from crossbits.collection.ingest.pipeline import new_corpus
from crossbits.collection.ingest.records import Report
from crossbits.collection.ingest.sources.opening import Reading, open_source
from crossbits.collection.items import HashedCorpus
from crossbits.collection.storage import store
from crossbits.collection.storage.atomic import sync_folder
from crossbits.collection.training import train
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.utils.extras import require_extra
from crossbits.utils.progress import Progress


def build(
    source: Path,
    folder: Path,
    encoder: Encoder,
    model: Hasher,
    reading: Reading,
    progress: Progress,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> tuple[HashedCorpus, Report]:
    """Make a collection from a source, in a folder, or in one file if `folder` ends in .zip."""
    folder = folder.resolve()
    _check_target(folder, overwrite)
    with (
        open_source(source, reading) as rows,
        _cluster(scheduler) as cluster,
        checkpoint_at(checkpoint_folder(folder)) as checkpoint,
    ):
        corpus, report = new_corpus(
            rows, encoder, model.get_params()["random_state"], checkpoint, progress, cluster
        )
        try:
            hashed = train(corpus, model, progress, cluster)
        except ValueError as error:
            skipped = report.skipped
            causes = f" {len(skipped):,} row(s) were skipped, such as {skipped[0]}" if skipped else ""
            raise ValueError(f"{error}{causes}") from None
        _place(hashed, folder, checkpoint.folder, overwrite=overwrite)
    return hashed, report


def copy(hashed: HashedCorpus, path: Path) -> None:
    """Store a collection in a new folder, or a new zip."""
    path = path.resolve()
    _check_target(path, overwrite=False)
    with checkpoint_at(checkpoint_folder(path)) as checkpoint:
        _place(hashed, path, checkpoint.folder)


def _place(hashed: HashedCorpus, path: Path, scratch: Path, *, overwrite: bool = False) -> None:
    """Store a collection at `path`. A new folder or zip is filled in `scratch`, and appears whole."""
    _check_target(path, overwrite)
    if path.is_dir() and (any(path.iterdir()) or path == Path.cwd() or path.is_mount()):
        with store.locked(path):
            store.save(hashed, path)
        return
    if path.is_file() or (path.suffix.lower() == ".zip" and not path.exists()):
        ready = scratch / "ready.zip"
        store.save_zip(hashed, ready)
    else:
        shutil.rmtree(ready := scratch / "ready", ignore_errors=True)
        ready.mkdir()
        store.save(hashed, ready)
        if path.exists():
            path.rmdir()
    ready.replace(path)
    sync_folder(path.parent)


def _check_target(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if store.is_collection(path) and (path.is_dir() or not store.foreign_files(path)):
        if not overwrite:
            raise FileExistsError(
                f"The collection {path.name} already exists; choose another name, or build with --overwrite."
            )
    elif path.is_file() or any(entry.name != ".partial" for entry in path.iterdir()):
        raise FileExistsError(f"{path} already exists and is not a collection; choose a new or empty folder.")


@contextmanager
def _cluster(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    require_extra("cluster", "--scheduler", ("distributed",))
    from distributed import Client

    with Client(scheduler, timeout=10) as client:
        if not client.nthreads():
            raise ValueError(
                f"The scheduler at {scheduler} has no workers; start some with: dask worker {scheduler}"
            )
        yield client
