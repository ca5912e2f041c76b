"""Make a new collection, from a source or as a copy. It appears whole, or not at all."""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from crossbits.collection import opening, places
from crossbits.collection.change.edit import write
from crossbits.collection.change.training import MIN_PAIRS, check_enough_pairs, train
from crossbits.collection.ingest.extraction import Checkpoint, checkpoint_at
from crossbits.collection.ingest.pipeline import Work, new_corpus, usable_rows
from crossbits.collection.ingest.selection import Report
from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.model.pathless import for_sharing
from crossbits.collection.store.database import FILE, sync_file, sync_folder
from crossbits.collection.store.draft import new_draft, replace_database
from crossbits.features.encoder import Encoder
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading, Skipped, Source
from crossbits.utils.messages import Progress, hinted
from crossbits.utils.validation import require_extra


class NeedsDownload(ValueError):
    """A source calls for SigLIP, which is downloaded only if the user names it."""


class Choice(NamedTuple):
    """The features and the model that a build is to use."""

    encoder: Encoder
    make_model: Callable[[Encoder], Hasher]
    parameters: Container[str]  # the names of those that the user has set
    is_open: bool  # the user has named no encoder, so the source may call for another


def build(
    source: Path,
    folder: Path,
    choice: Choice,
    reading: Reading,
    progress: Progress,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> tuple[Report, Hasher]:
    """Make a collection from a source, in a folder, or in one file if `folder` ends in .zip."""
    model = choice.make_model(choice.encoder)  # first, so that a wrong setting is refused at once
    folder, report = folder.resolve(), Report()
    _check_target(folder, overwrite)
    with (
        open_source(source, reading) as rows,
        _cluster(scheduler) as cluster,
        _making(folder, overwrite) as (checkpoint, ready),
        new_draft(ready / places.DRAFT, folder.name) as draft,
    ):
        if (encoder := _encoder_for(rows, choice, report)) is not choice.encoder:
            model = choice.make_model(encoder)
        seed = model.get_params()["random_state"]
        work = Work(checkpoint, report, progress, cluster)
        corpus = new_corpus(rows, usable_rows(rows, work), encoder, seed, draft, work)
        rows.rows.clear()  # training needs their memory
        if type(corpus.encoder) is not type(encoder):  # own vectors have turned out to share a space
            tuned = corpus.encoder.tuned.get(method_name(model), {})
            model.set_params(
                **{name: value for name, value in tuned.items() if name not in choice.parameters}
            )
        with _naming_skipped(report.skipped):
            hashed = train(corpus, model, progress, cluster)
        draft.add_model(hashed)
        draft.commit(corpus.history, ready / FILE)
    return report, model


def _encoder_for(source: Source, choice: Choice, report: Report) -> Encoder:
    """Return the chosen encoder or, if that is left open and there are too few captions for it, SigLIP."""
    if not choice.encoder.has_vocabularies:
        return choice.encoder
    pictures = {row.path for row in source.rows if row.path}
    n_captioned = len({row.path for row in source.rows if row.path and row.text})
    if choice.is_open and n_captioned < MIN_PAIRS <= len(pictures):
        siglip, cause = (
            PretrainedEncoder(),
            f"{n_captioned} of the {len(pictures):,} pictures have a caption",
        )
        if not siglip.is_fetched():
            cause += f", and training needs at least {MIN_PAIRS} pictures with a text."
            remedy = (
                f"Pictures without captions need the encoder siglip, a download of {siglip.download_size}."
            )
            raise NeedsDownload(hinted(f"{cause} {remedy}", "--encoder siglip"))
        report.notes.append(f"{cause}, so they were given the SigLIP features, which need none.")
        return siglip
    with _naming_skipped(source.skipped):  # now, and not after every picture has been described
        check_enough_pairs(choice.encoder, sum(bool(row.path and row.text) for row in source.rows))
    return choice.encoder


def copy(hashed: HashedCorpus, path: Path) -> None:
    """Store a collection in a new folder, or a new zip."""
    path = path.resolve()
    _check_target(path, overwrite=False)
    with _making(path, overwrite=False) as (_, ready):
        write(hashed, ready / FILE)


def zip_bytes(hashed: HashedCorpus) -> bytes:
    """Return a collection as the bytes of one zip, which names no path of this machine."""
    with tempfile.TemporaryDirectory(prefix="crossbits-") as folder:
        _write_zip(hashed, Path(folder), buffer := io.BytesIO())
    return buffer.getvalue()


def _write_zip(hashed: HashedCorpus, scratch: Path, target: IO[bytes]) -> None:
    write(for_sharing(hashed), file := scratch / "shared.sqlite", is_reproducible=True)
    entry = zipfile.ZipInfo(FILE)  # with no time, so that one collection always gives the same bytes
    entry.file_size, entry.external_attr = file.stat().st_size, 0o644 << 16
    with zipfile.ZipFile(target, "w") as archive, archive.open(entry, "w") as packed, file.open("rb") as data:
        shutil.copyfileobj(data, packed)


@contextmanager
def _naming_skipped(skipped: list[Skipped]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        causes = f" {len(skipped):,} row(s) were skipped, such as {skipped[0]}" if skipped else ""
        raise ValueError(f"{error}{causes}") from error


@contextmanager
def _making(path: Path, overwrite: bool) -> Iterator[tuple[Checkpoint, Path]]:
    """Yield a checkpoint, and an empty folder whose collection then appears at `path`, whole."""
    with checkpoint_at(places.checkpoint_folder(path)) as checkpoint:
        shutil.rmtree(ready := checkpoint.folder / "ready", ignore_errors=True)
        ready.mkdir()
        try:
            yield checkpoint, ready
            _check_target(path, overwrite)
            _place(ready, path)
        finally:
            shutil.rmtree(ready, ignore_errors=True)


def _place(ready: Path, path: Path) -> None:
    if path.is_dir() and (any(path.iterdir()) or path == Path.cwd() or os.path.ismount(path)):
        with places.locked(path):
            try:  # the folder may be on another disk
                replace_database(Path(shutil.move(ready / FILE, path / places.DRAFT)), path / FILE)
            finally:
                places.tidy(path)
        return
    if path.is_file() or (path.suffix.lower() == ".zip" and not path.exists()):
        with (ready / "all.zip").open("wb") as file:
            _write_zip(opening.load(ready), ready, file)
            opening.close_all(ready)
            file.flush()
            sync_file(file.fileno())
        ready = ready / "all.zip"
    elif path.exists():
        path.rmdir()
    ready.replace(path)
    with suppress(OSError):  # it is in place, and so must not be reported as failed
        sync_folder(path.parent)


def _check_target(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if places.is_collection(path) and (path.is_dir() or not places.foreign_files(path)):
        if not overwrite:
            cause = f"The collection {path.name} already exists; choose another name."
            raise FileExistsError(hinted(cause, "--overwrite replaces it"))
    elif path.is_file() or not all(
        entry.name == ".partial" or places.is_systems_own(entry.name) for entry in path.iterdir()
    ):
        raise FileExistsError(f"{path} already exists and is not a collection; choose a new or empty folder.")


@contextmanager
def _cluster(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    require_extra("cluster", "A cluster", ("distributed",))
    from distributed import Client

    with Client(scheduler, timeout=10) as client:
        if not client.nthreads():
            raise ValueError(
                f"The scheduler at {scheduler} has no workers; start some with: dask worker {scheduler}"
            )
        yield client
