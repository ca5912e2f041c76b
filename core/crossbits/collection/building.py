"""Make a new collection, from a source or as a copy. It appears whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from crossbits.collection.ingest.checkpoint import Checkpoint, checkpoint_at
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
    """Make a collection at `folder` from a source."""
    folder = folder.resolve()
    _check_target(folder, overwrite)
    with (
        open_source(source, reading) as rows,
        _cluster(scheduler) as cluster,
        _checkpoint_beside(folder) as checkpoint,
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
        _place(hashed, folder, checkpoint.folder / "ready", overwrite=overwrite)
    return hashed, report


def copy(hashed: HashedCorpus, path: Path, *, as_zip: bool) -> None:
    """Store a collection in a new folder, or a new zip."""
    path = path.resolve()
    with _checkpoint_beside(path) as checkpoint:
        if not as_zip:
            _place(hashed, path, checkpoint.folder / "ready")
        elif path.exists():
            raise FileExistsError(f"{path} already exists; choose a new name.")
        else:
            store.save_zip(hashed, checkpoint.folder / "ready.zip")
            (checkpoint.folder / "ready.zip").rename(path)


def _checkpoint_beside(path: Path) -> AbstractContextManager[Checkpoint]:
    return checkpoint_at(path.with_name(f".{path.name}.partial"))


def _place(hashed: HashedCorpus, folder: Path, staging: Path, *, overwrite: bool = False) -> None:
    """Store a collection at `folder`; a new folder is filled at `staging` and appears whole."""
    _check_target(folder, overwrite)
    if folder.exists() and (any(folder.iterdir()) or folder == Path.cwd() or folder.is_mount()):
        with store.locked(folder):
            store.save(hashed, folder)
        return
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    store.save(hashed, staging)
    if folder.exists():
        folder.rmdir()
    staging.rename(folder)
    sync_folder(folder.parent)


def _check_target(folder: Path, overwrite: bool) -> None:
    if not folder.exists():
        return
    if folder.is_dir() and store.is_collection(folder):
        if not overwrite:
            raise FileExistsError(
                f"The collection {folder.name} already exists; choose another name, "
                "or build with --overwrite."
            )
    elif folder.is_file() or any(folder.iterdir()):
        raise FileExistsError(
            f"{folder} already exists and is not a collection; choose a new or empty folder."
        )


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
