"""Build a collection, and change a stored one. Each ends in one atomic save."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.ingest.checkpoint import Workshop, workshop_at
from crossbits.collection.ingest.pipeline import Intake, describe_texts
from crossbits.collection.ingest.records import Report
from crossbits.collection.ingest.sources.opening import Reading, open_source
from crossbits.collection.items import Contents, Holdings
from crossbits.collection.storage import store
from crossbits.collection.storage.atomic import sync_folder
from crossbits.collection.training import encode_items, new_model, train
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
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
) -> tuple[Contents, Report]:
    """Make a collection at `folder` from a source."""
    folder = folder.resolve()
    _check_target(folder, overwrite)
    with (
        open_source(source, reading) as rows,
        _cluster(scheduler) as cluster,
        _workshop_beside(folder) as shop,
    ):
        intake = Intake(rows, shop, progress, cluster)
        holdings = intake.start(encoder, model.get_params()["random_state"])
        try:
            contents = train(holdings, model, progress, cluster)
        except ValueError as error:
            skipped = intake.report.skipped
            causes = f" {len(skipped):,} row(s) were skipped, such as {skipped[0]}" if skipped else ""
            raise ValueError(f"{error}{causes}") from None
        _place(contents, folder, shop.folder / "ready", overwrite=overwrite)
    return contents, intake.report


def copy(contents: Contents, path: Path, *, as_zip: bool) -> None:
    """Store contents in a new folder, or a new zip."""
    path = path.resolve()
    with _workshop_beside(path) as shop:
        if not as_zip:
            _place(contents, path, shop.folder / "ready")
        elif path.exists():
            raise FileExistsError(f"{path} already exists; choose a new name.")
        else:
            store.save_zip(contents, shop.folder / "ready.zip")
            (shop.folder / "ready.zip").rename(path)


def _workshop_beside(path: Path) -> AbstractContextManager[Workshop]:
    return workshop_at(path.with_name(f".{path.name}.partial"))


def _place(contents: Contents, folder: Path, staging: Path, *, overwrite: bool = False) -> None:
    """Store contents at `folder`; a new folder is filled at `staging` and appears whole."""
    _check_target(folder, overwrite)
    if folder.exists() and (any(folder.iterdir()) or folder == Path.cwd() or folder.is_mount()):
        with store.locked(folder):
            store.save(contents, folder)
        return
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    store.save(contents, staging)
    if folder.exists():
        folder.rmdir()
    staging.rename(folder)
    sync_folder(folder.parent)


def add(folder: Path, source: Path, reading: Reading, progress: Progress) -> tuple[Contents, Report]:
    """Encode a source's new items with the stored model, and append them."""
    report = Report()

    def extend(old: Contents) -> Contents:
        nonlocal report
        with open_source(source, reading) as rows, workshop_at(folder / ".partial") as shop:
            intake = Intake(rows, shop, progress)
            holdings, report = intake.extend(old.holdings), intake.report
        if not report.added:
            return old
        new = np.arange(len(old.holdings.items), len(holdings.items))
        return Contents(holdings, old.model, np.hstack([old.codes, encode_items(holdings, old.model, new)]))

    return update(folder, extend), report


def update(folder: Path, change: Callable[[Contents], Contents]) -> Contents:
    """Apply a change to the latest stored state, with other writers kept out."""
    if not folder.is_dir() or not store.is_collection(folder):
        store.load(folder)  # says what is wrong, unless it is a zip
        raise ValueError(f"{folder.name} is a zip, which can be searched but not changed; unzip it first.")
    with store.locked(folder):
        old = store.load(folder)
        new = change(old)
        if new is not old:
            store.save(new, folder)
    return new


def removal(seen: Holdings, numbers: Collection[int]) -> Callable[[Contents], Contents]:
    """Return the change that removes these items of `seen`, even if another writer has renumbered them."""
    unwanted = {seen.identity(number) for number in numbers}

    def remove(latest: Contents) -> Contents:
        held = latest.holdings
        ids = np.flatnonzero([held.identity(i) not in unwanted for i in range(len(held.items))])
        if not len(ids):
            raise ValueError("That would remove every item; delete the collection instead.")
        return Contents(held.only(ids), latest.model, latest.codes[:, ids])

    return remove


def retraining(
    method: str | None, bits: int | None, seed: int | None, parameters: Mapping[str, Any], progress: Progress
) -> Callable[[Contents], Contents]:
    """Return the change that trains on the stored features again; what is None stays as it was."""

    def retrain(latest: Contents) -> Contents:
        holdings, own, now = latest.holdings, method_name(latest.model), latest.model.get_params()
        name, state = (method or own).lower(), now["random_state"] if seed is None else seed
        kept = {**(now if name == own else {}), **parameters}
        model = new_model(holdings.encoder.name, name, now["n_bits"] if bits is None else bits, state, kept)
        texts = [item.text for item in holdings.items]
        if any(map(holdings.encoder.unknown_words, texts)):  # added texts brought new words
            encoder = holdings.encoder.learn_texts(texts, state)
            read = describe_texts(encoder, texts, None, progress)
            holdings = replace(
                holdings, encoder=encoder, text_features=np.array([read[text] for text in texts])
            )
        return train(holdings, model, progress)

    return retrain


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
