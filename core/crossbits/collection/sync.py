"""Bring a collection up to date with the folders and tables that it came from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.collection import edit
from crossbits.collection.history import FileNotes, RememberedSource
from crossbits.collection.ingest.selection import Rows, distinct_rows
from crossbits.collection.items import Corpus, HashedCorpus, Item
from crossbits.collection.report import Report
from crossbits.collection.sync_plan import Listing, make_plan
from crossbits.sources.opening import EmptySource, open_source
from crossbits.sources.rows import Source
from crossbits.utils.progress import Progress


@dataclass
class SyncReport(Report):
    """What a sync did, or would do, counted in items."""

    edited: int = 0
    moved: int = 0
    removed: int = 0

    def __str__(self) -> str:
        return f"{self.added:,} added, {self.edited:,} edited, {self.moved:,} moved, {self.removed:,} removed"


def follow_sources(
    folder: Path | None, old: HashedCorpus, moved: Mapping[Path, Path], progress: Progress
) -> SyncReport:
    """Read every source again, and store the differences in `folder` or, without one, only count them."""
    corpus, report = old.corpus, SyncReport()
    if not corpus.history.sources:
        raise ValueError(
            "This collection remembers no folder or table: it came from uploads, a zip or vectors, or from "
            "an earlier crossbits. Add its folder or table once (crossbits add), and it will follow that."
        )
    sources, items = _relocated(corpus.history.sources, moved), list(corpus.items)
    known_notes = corpus.history.file_notes()
    read, listings = _read_all(sources, items, known_notes, report, progress)
    _check_relocated(corpus, items, sources, listings)
    plan = make_plan(corpus, items, listings)

    def notes() -> dict[int, FileNotes]:
        return known_notes | {number: source.memory.notes for number, source in read.items()}

    n_changed, n_items = corpus.history.n_changed, len(items)
    if folder and (plan or sources != corpus.history.sources or notes() != known_notes):
        with edit.changing(folder, old, report, progress) as change:
            for number, rows in plan.to_describe.items():
                change.describe(read[number], rows)
            change.relist(plan.relisted)
            change.drop(plan.dropped)
            change.history = replace(change.history, sources=sources)
            change.replace_notes(notes())

    described = [row for rows in plan.to_describe.values() for row in rows.values()]
    report.added, report.removed = sum(row.id is None for row in described), len(plan.dropped)
    report.edited, report.moved = len(described) - report.added + plan.n_relabelled, plan.n_moved
    if plan.n_copies:
        report.notes.append(
            f"{plan.n_copies:,} item(s) have gained or lost a copy (crossbits duplicates lists them)."
        )
    n_changed, n_items = n_changed + len(described) + report.removed, n_items + report.added - report.removed
    report.notes += edit.retraining_advice(n_changed, n_items)
    report.sort_skipped()
    return report


def _relocated(
    sources: tuple[RememberedSource, ...], moved: Mapping[Path, Path]
) -> tuple[RememberedSource, ...]:
    """Return the sources with each old place, a source's own or a folder above it, made its new one."""
    for given, new in moved.items():
        # Unresolved too, since the old place may be a path of another system.
        olds = (given, given.expanduser().resolve())
        new = new.expanduser().resolve()
        if not new.exists():
            raise FileNotFoundError(f"There is nothing at {new}.")
        found = [next(filter(Path(source.path).is_relative_to, olds), None) for source in sources]
        if not any(found):
            raise ValueError(
                f"No source lies at {given}. They are: {', '.join(s.path for s in sources[:10])}."
            )
        sources = tuple(
            replace(source, path=_new_path(source, old, new)) if old else source
            for source, old in zip(sources, found, strict=True)
        )
    return sources


def _new_path(source: RememberedSource, old: Path, new: Path) -> str:
    path = new / Path(source.path).relative_to(old)
    # A table's new place may be given as the folder that now holds it.
    return str(path / Path(source.path).name if path.is_dir() and not source.is_folder else path)


def _check_relocated(
    corpus: Corpus, items: list[Item], sources: tuple[RememberedSource, ...], listings: dict[int, Listing]
) -> None:
    """Refuse a new place that holds none of a source's items, which a sync would otherwise all replace."""
    for number, (before, now) in enumerate(zip(corpus.history.sources, sources, strict=True)):
        own = [place for place, item in enumerate(items) if before != now and _is_from(item, number)]
        if own and not now.with_vectors:
            found = listings[number].rows if number in listings else {}
            digests = {corpus.picture_digests[picture] for picture in corpus.picture_of[own] if picture >= 0}
            texts = {items[place].text for place in own}
            if not any(digest in digests if digest else text in texts for digest, text in found):
                raise ValueError(
                    f"{now.path} holds none of the items from {before.path}; nothing was changed."
                )


def _read_all(
    sources: tuple[RememberedSource, ...],
    items: list[Item],
    notes: dict[int, FileNotes],
    report: Report,
    progress: Progress,
) -> tuple[dict[int, Source], dict[int, Listing]]:
    """Return, by number, the sources that can be followed, and what each of them holds now."""
    read, listings, lost = {}, {}, {}
    had_pictures = {origin.source for item in items if item.picture is not None for origin in item.origins}
    for number, known in enumerate(sources):
        own = Report()
        try:
            source, rows = _read(known, number, notes.get(number, {}), own, progress)
            if number in had_pictures and not any(digest for digest, _ in rows):
                raise EmptySource
        except EmptySource:
            lost[number] = "it is empty, or all its pictures are missing."
        except (ValueError, OSError) as error:
            lost[number] = str(error)
        else:
            held = {skipped.name for skipped in own.skipped if skipped.name and not skipped.is_missing}
            read[number], listings[number] = source, Listing(rows, held)
            report.skipped += own.skipped
    folders = [sources[number].path for number in read if sources[number].is_folder]
    in_use = {origin.source for item in items for origin in item.origins}
    for number, cause in lost.items():
        path = sources[number].path
        if not os.path.lexists(path) and Path(path).parent.is_dir() and _lies_in(path, folders):
            listings[number] = Listing({}, set())  # the disk is there, so this was moved or deleted
        elif number in in_use:
            report.notes.append(f"Nothing from {path} was changed or deleted: {cause}")
    return read, listings


def _read(
    known: RememberedSource, number: int, notes: FileNotes, report: Report, progress: Progress
) -> tuple[Source, Rows]:
    path = Path(known.path)
    if known.with_vectors:
        raise ValueError("its features came from your own vectors, so use add and remove for it.")
    if not path.is_absolute() or not (path.is_dir() if known.is_folder else path.is_file()):
        raise ValueError("it is not there. If it has moved, give its new place (crossbits sync --to PLACE).")
    with open_source(path, known.reading, notes) as source:
        if not source.path:
            raise ValueError("it now holds its pictures inside other files, which a sync cannot follow.")
        return source, distinct_rows(source, number, report, progress)


def _is_from(item: Item, source: int) -> bool:
    return any(origin.source == source for origin in item.origins)


def _lies_in(path: str, folders: list[str]) -> bool:
    return any(map(Path(path).is_relative_to, folders))
