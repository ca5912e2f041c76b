"""Make a new collection, from a source or as a copy. It appears whole, or not at all."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from crossbits.collection import opening, places
from crossbits.collection.change.edit import write
from crossbits.collection.change.training import MIN_PAIRS, check_enough_pairs, train
from crossbits.collection.ingest.extraction import Extractor, checkpoint_at
from crossbits.collection.ingest.file_cache import FileCache
from crossbits.collection.ingest.pipeline import list_first_source, new_corpus
from crossbits.collection.ingest.selection import Report
from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.model.pathless import for_sharing
from crossbits.collection.store.database import FILE, sync_file, sync_folder
from crossbits.collection.store.draft import new_draft, replace_database
from crossbits.features.encoder import Encoder
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.base import Hasher
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading, Skipped, Source
from crossbits.utils.messages import Progress, hinted
from crossbits.utils.validation import require_extra

_ZIP = "collection.zip"


class NeedsDownload(ValueError):
    """A source calls for SigLIP, which is downloaded only if the user names it."""


class TrainingSettings(NamedTuple):
    encoder: Encoder
    make_model: Callable[[Encoder], Hasher]
    is_open: bool  # the user has named no encoder, so the source may call for another
    scheduler: str | None  # the address of a Dask cluster to work on


def build(
    path: Path,
    target: Path,
    settings: TrainingSettings,
    reading: Reading,
    progress: Progress,
    *,
    overwrite: bool,
) -> tuple[Report, Hasher]:
    """Make a collection from the source at `path`, in a folder, or in one file if `target` ends in .zip."""
    settings.make_model(settings.encoder)  # first, so that a wrong setting is refused at once
    target = target.resolve()
    _check_target(target, overwrite)
    cache = FileCache(path)
    with (
        open_source(path, reading, cache.read) as source,
        _connect(settings.scheduler) as cluster,
        _staging(target, overwrite) as (extractor, staged),
        new_draft(staged / places.DRAFT, target.name) as draft,
    ):
        encoder, notes = _encoder_for(source, settings)
        seed = settings.make_model(encoder).get_params()["random_state"]
        listing = list_first_source(source, cache, progress)
        listing.report.notes[:0] = notes
        extractor = replace(extractor, progress=progress, cluster=cluster)
        corpus = new_corpus(listing, encoder, seed, draft, extractor)
        source.rows.clear()  # training needs their memory
        listing.rows.clear()
        model = settings.make_model(corpus.encoder)  # own vectors may have turned out to share a space
        with _naming_skipped(listing.report.skipped):
            hashed = train(corpus, model, progress, cluster)
        draft.add_model(hashed)
        draft.commit(corpus.history, staged / FILE)
        if _is_zip(target):
            _write_zip(opening.load(staged), staged)
            opening.close_all(staged)
    return listing.report, model


def _encoder_for(source: Source, settings: TrainingSettings) -> tuple[Encoder, list[str]]:
    """Return the encoder or, if that was left open and has too few captions, SigLIP and a note on it."""
    if not settings.encoder.has_vocabularies:
        return settings.encoder, []
    n_pictures = len({row.path for row in source.rows if row.path})
    pairs = [row.path for row in source.rows if row.path and row.text]
    if not (settings.is_open and len(set(pairs)) < MIN_PAIRS <= n_pictures):
        with _naming_skipped(source.skipped):  # now, and not after the slow feature extraction
            check_enough_pairs(settings.encoder, len(pairs))
        return settings.encoder, []
    siglip = PretrainedEncoder()
    cause = f"{len(set(pairs))} of the {n_pictures:,} pictures have a caption"
    if not siglip.is_fetched():
        cause += f", and training needs at least {MIN_PAIRS} pictures with a text."
        remedy = f"Pictures without captions need the encoder siglip, a download of {siglip.download_size}."
        raise NeedsDownload(hinted(f"{cause} {remedy}", "--encoder siglip"))
    return siglip, [f"{cause}, so they were given the SigLIP features, which need none."]


@contextmanager
def _naming_skipped(skipped: list[Skipped]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        causes = f" {len(skipped):,} row(s) were skipped, such as {skipped[0]}" if skipped else ""
        raise ValueError(f"{error}{causes}") from error


def _connect(scheduler: str | None) -> Any:
    """Return a context that gives a Dask client, or None."""
    if scheduler is None:
        return nullcontext()
    require_extra("cluster", "A cluster", ("distributed",))
    from distributed import Client

    client = Client(scheduler, timeout=10)
    if not client.nthreads():
        client.close()
        remedy = f"start some with: dask worker {scheduler}"
        raise ValueError(f"The scheduler at {scheduler} has no workers; {remedy}")
    return client


def copy(hashed: HashedCorpus, target: Path) -> None:
    """Store a collection in a new folder, or a new zip."""
    target = target.resolve()
    _check_target(target, overwrite=False)
    with _staging(target, overwrite=False) as (_, staged):
        if _is_zip(target):
            _write_zip(hashed, staged)
        else:
            write(hashed, staged / FILE)


def zip_bytes(hashed: HashedCorpus) -> bytes:
    with tempfile.TemporaryDirectory(prefix="crossbits-") as folder:
        return _write_zip(hashed, Path(folder)).read_bytes()


def _is_zip(target: Path) -> bool:
    return target.is_file() or (target.suffix.lower() == ".zip" and not target.exists())


def _write_zip(hashed: HashedCorpus, folder: Path) -> Path:
    """Write into a folder one zip, which names no path of this machine."""
    write(for_sharing(hashed), database := folder / "shared.sqlite", is_reproducible=True)
    entry = zipfile.ZipInfo(FILE)  # with no time, so that one collection always gives the same bytes
    entry.file_size, entry.external_attr = database.stat().st_size, 0o644 << 16
    with (folder / _ZIP).open("wb") as file, database.open("rb") as data:
        with zipfile.ZipFile(file, "w") as archive, archive.open(entry, "w") as packed:
            shutil.copyfileobj(data, packed)
        file.flush()
        sync_file(file.fileno())
    return folder / _ZIP


@contextmanager
def _staging(target: Path, overwrite: bool) -> Iterator[tuple[Extractor, Path]]:
    """Yield an extractor, and an empty folder whose collection or zip then becomes `target` in one step."""
    with checkpoint_at(places.checkpoint_folder(target)) as extractor:
        shutil.rmtree(staged := extractor.folder / "ready", ignore_errors=True)
        staged.mkdir()
        try:
            yield extractor, staged
            _check_target(target, overwrite)
            _move_into_place(staged, target)
        finally:
            shutil.rmtree(staged, ignore_errors=True)


def _move_into_place(staged: Path, target: Path) -> None:
    if (staged / _ZIP).exists():
        staged /= _ZIP
    elif target.is_dir() and (any(target.iterdir()) or target == Path.cwd() or os.path.ismount(target)):
        with places.locked(target):
            try:  # the folder may be on another disk
                replace_database(Path(shutil.move(staged / FILE, target / places.DRAFT)), target / FILE)
            finally:
                places.tidy(target)
        return
    elif target.exists():
        target.rmdir()
    staged.replace(target)
    with suppress(OSError):  # it is in place, and so must not be reported as failed
        sync_folder(target.parent)


def _check_target(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if places.is_collection(path) and (path.is_dir() or not places.foreign_files(path)):
        if not overwrite:
            cause = f"The collection {path.name} already exists; choose another name."
            raise FileExistsError(hinted(cause, "--overwrite replaces it"))
    elif path.is_file() or not all(
        entry.name == places.SCRATCH or places.is_systems_own(entry.name) for entry in path.iterdir()
    ):
        raise FileExistsError(f"{path} already exists and is not a collection; choose a new or empty folder.")
