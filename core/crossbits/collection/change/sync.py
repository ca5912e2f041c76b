"""Bring a collection up to date with the folders and tables that it came from."""

import os
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from crossbits.collection.change import edit
from crossbits.collection.change.sync_plan import Listing, make_plan
from crossbits.collection.ingest.pipeline import known_pictures
from crossbits.collection.ingest.report import Report
from crossbits.collection.ingest.selection import ChosenRow, Rows, distinct_rows
from crossbits.collection.model.history import FileNotes, RememberedSource
from crossbits.collection.model.items import Corpus, Item
from crossbits.features.pictures import decode_picture
from crossbits.sources.opening import EmptySource, open_source
from crossbits.sources.rows import Source
from crossbits.utils.progress import Progress

# Removing this many items, or this share of them, is worth a question.
_MANY_ITEMS, _MUCH_OF_THE_ITEMS = 100, 0.2


@dataclass
class SyncReport(Report):
    """What a sync did, or would do, counted in items."""

    edited: int = 0
    moved: int = 0
    removed: int = 0

    def __str__(self) -> str:
        return f"{self.added:,} added, {self.edited:,} edited, {self.moved:,} moved, {self.removed:,} removed"


class Sync:
    """What every source holds now, and how that differs from the collection."""

    def __init__(self, corpus: Corpus, moved: Mapping[Path, Path], reread: bool, progress: Progress) -> None:
        if not corpus.history.sources:
            raise ValueError(
                "This collection remembers no folder or table: it came from uploads, a zip or vectors, or "
                "from an earlier crossbits. Add its folder or table once (crossbits add), and it will follow "
                "that."
            )
        self._corpus, self._progress, self._report = corpus, progress, SyncReport()
        self._items, self._known = list(corpus.items), corpus.history.file_notes()
        sources = _relocated(corpus.history.sources, moved)
        trusted = (
            {number: _distrusted(notes) for number, notes in self._known.items()} if reread else self._known
        )
        self._read, listings = _read_all(sources, self._items, trusted, self._report, progress)
        _check_relocated(corpus, self._items, sources, listings)
        self._sources = tuple(
            replace(source, layout=self._read[number].reading.layout) if number in self._read else source
            for number, source in enumerate(sources)
        )
        self._plan = make_plan(corpus, self._items, listings, self._known)

    def count(self) -> SyncReport:
        """Return what `store` would. For that, each new picture must show that it can be described."""
        for rows in self._plan.to_describe.values():
            known = known_pictures(self._corpus, rows)
            files = {digest: row.path for (digest, _), row in rows.items() if digest and digest not in known}
            causes = {}
            for done, (digest, path) in enumerate(files.items()):
                self._progress("Trying the new pictures", done, len(files))
                try:
                    self._corpus.encoder.prepare(decode_picture(str(path)))
                except ValueError as error:
                    causes[digest] = error
            for identity in [identity for identity in rows if identity[0] in causes]:
                self._report.skip(rows.pop(identity), causes[str(identity[0])])
        return self._counted()

    def store(self, editing: edit.Editing, confirm: Callable[[list[Item]], bool] | None) -> SyncReport:
        """Make the changes, unless `confirm` is against removing so much."""
        plan, n_dropped = self._plan, len(self._plan.dropped)
        is_much = n_dropped >= min(_MANY_ITEMS, max(_MUCH_OF_THE_ITEMS * len(self._items), 2))
        if confirm and is_much and not confirm([self._items[place] for place in plan.dropped]):
            raise ValueError(
                f"It would remove {n_dropped:,} of {len(self._items):,} items, so nothing was changed."
            )
        if plan or self._sources != self._corpus.history.sources or self._notes() != self._known:
            with editing.change(self._report, self._progress) as change:
                for number, rows in plan.to_describe.items():
                    change.describe(self._read[number], rows)
                change.relist(plan.relisted)
                change.drop(plan.dropped)
                change.decline(plan.declined)
                change.history = replace(change.history, sources=self._sources)
                change.replace_notes(self._notes())
        return self._counted()

    def _notes(self) -> dict[int, FileNotes]:
        return self._known | {number: source.memory.notes for number, source in self._read.items()}

    def _counted(self) -> SyncReport:
        plan, report, ids = self._plan, self._report, set(self._corpus.ids.tolist())
        described = [row for rows in plan.to_describe.values() for row in rows.values()]
        report.added, report.removed = sum(row.id not in ids for row in described), len(plan.dropped)
        report.edited, report.moved = len(described) - report.added + plan.n_relabelled, plan.n_moved
        edit.check_some_are_left(n_items := len(ids) + report.added - report.removed)
        report.notes += _orphaned_captions(described, [self._items[place] for place in plan.dropped])
        if plan.n_copies:
            report.notes.append(
                f"{plan.n_copies:,} item(s) have gained or lost a copy (crossbits duplicates lists them)."
            )
        n_changed = self._corpus.history.n_changed + len(described) + report.removed
        report.notes = [*dict.fromkeys(report.notes), *edit.retraining_advice(n_changed, n_items)]
        report.sort_skipped()
        return report


def _distrusted(notes: FileNotes) -> FileNotes:
    """Return notes that match no file's size and time."""
    return {key: [None, None, *note[2:]] for key, note in notes.items()}


def _orphaned_captions(described: list[ChosenRow], dropped: list[Item]) -> list[str]:
    """Return a note on the new lone texts that were captions until their pictures went."""
    files = {origin.file for item in dropped if item.image for origin in item.origins if origin.file}
    stems = files | {posixpath.splitext(file)[0] for file in files}
    texts = (row.origins[0].file or "" for row in described if row.text_file)
    if not (orphans := [file for file in texts if posixpath.splitext(file)[0] in stems]):
        return []
    return [
        f"{len(orphans):,} caption file(s), such as {orphans[0]}, became lone texts because their pictures "
        "are gone. If you do not want them, delete them too and sync again."
    ]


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
        own = [] if before == now else [place for place, item in enumerate(items) if _is_from(item, number)]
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
            source, rows = read_again(known, number, notes.get(number, {}), own, progress)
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
            report.notes += own.notes
    folders = {Path(sources[number].path) for number in read if sources[number].is_folder}
    in_use = {origin.source for item in items for origin in item.origins}
    for number, cause in lost.items():
        path = sources[number].path
        if (
            not os.path.lexists(path)
            and Path(path).parent.is_dir()
            and folders.intersection(Path(path).parents)
        ):
            listings[number] = Listing({}, set())  # the disk is there, so this was moved or deleted
        elif number in in_use:
            report.notes.append(f"Nothing from {path} was changed or deleted: {cause}")
    return read, listings


def read_again(
    known: RememberedSource, number: int, notes: FileNotes, report: Report, progress: Progress
) -> tuple[Source, Rows]:
    """Return what a remembered source holds now, or raise the reason why it cannot be followed."""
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
