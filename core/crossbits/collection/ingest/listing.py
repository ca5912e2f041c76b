"""What a source holds now."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crossbits.collection.ingest.selection import Report, Rows, distinct_rows
from crossbits.collection.model.history import FileNotes, Origin, RememberedSource
from crossbits.collection.model.items import Item
from crossbits.sources.layouts import TABLE_USE
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Row, Source
from crossbits.utils.messages import Progress, hinted


@dataclass
class Listing:
    """A source's usable rows, with the remarks on the others."""

    number: int  # its place among the collection's sources
    source: Source = field(default_factory=Source)
    rows: Rows = field(default_factory=dict)
    report: Report = field(default_factory=Report)

    @classmethod
    def of(cls, source: Source, number: int, progress: Progress) -> "Listing":
        """Read the files that a source names."""
        return cls(number, source, distinct_rows(source, number, report := Report(), progress), report)

    @cached_property
    def left_behind(self) -> dict[str, list[Row]]:
        """The captions whose pictures are not where they say, by those pictures' names."""
        rows: dict[str, list[Row]] = {}
        for row in self.source.left_behind:
            rows.setdefault(str(row.name), []).append(row)
        return rows

    @cached_property
    def unread(self) -> set[str]:
        """The files and folders that are there but could not be read."""
        return {skipped.name for skipped in self.report.skipped if skipped.name and not skipped.is_missing}

    def report_to(self, report: Report, names_found: Iterable[str] = ()) -> None:
        """Add its remarks to a report, but for those on missing pictures that have been found elsewhere."""
        found = set(names_found)
        report.skipped += (one for one in self.report.skipped if not (one.is_missing and one.name in found))
        report.notes += self.report.notes
        report.duplicates += self.report.duplicates


def read_again(
    known: RememberedSource, number: int, notes: FileNotes, pictures: frozenset[str], progress: Progress
) -> Listing:
    """Return what a remembered source holds now, or raise the reason why it cannot be followed.

    `pictures` are the names under which it gave captions before.
    """
    path = Path(known.path)
    if known.with_vectors:
        raise ValueError("its features came from your own vectors, so use add and remove for it.")
    if not path.is_absolute() or not (os.path.isdir if known.is_folder else os.path.isfile)(path):
        cause = "it is not there. If it has moved, give" if known.is_joined else "a zip names no folder. Give"
        raise ValueError(hinted(f"{cause} its new place.", "crossbits sync --to PLACE"))
    with open_source(path, replace(known.reading, known_pictures=pictures), notes) as source:
        if not source.path:
            raise ValueError("it now holds its pictures inside other files, which a sync cannot follow.")
        return Listing.of(source, number, progress)


def captioned_names(items: Iterable[Item]) -> dict[int, frozenset[str]]:
    """Return, by source, the names under which it has given pictures their captions."""
    names: dict[int, set[str]] = {}
    for origin in (origin for item in items if item.picture is not None for origin in item.origins):
        if origin.has_caption:
            names.setdefault(origin.source, set()).add(origin.name)
    return {source: frozenset(own) for source, own in names.items()}


def is_unread(origin: Origin, listings: Mapping[int, Listing]) -> bool:
    """Return whether nothing is known of an origin now, so that its item is left alone."""
    if origin.source not in listings:
        return True
    parts = origin.name.split("/")
    return any("/".join(parts[: end + 1]) in listings[origin.source].unread for end in range(len(parts)))


def notes_to_keep(notes: FileNotes, in_use: Iterable[Origin]) -> FileNotes:
    """Return a source's notes, less what was read from the pictures and texts that are no item's."""
    used, kept = {origin.file for origin in in_use}, {}
    for key, note in notes.items():
        what, _, file = key.partition(":")
        if file in used or what == TABLE_USE or not note[1]:
            kept[key] = note
    return kept


def notes_without(notes: FileNotes, origins: Iterable[Origin]) -> FileNotes:
    """Return a source's notes, less all on some origins' files."""
    files = {origin.file for origin in origins}
    return {key: note for key, note in notes.items() if key.partition(":")[2] not in files}
