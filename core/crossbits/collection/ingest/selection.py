"""Choose which of a source's rows become items, one for each identity, and report the rest."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Self, TypeAlias
from unicodedata import normalize

from crossbits.collection.ingest.file_cache import FileCache
from crossbits.collection.model.history import Origin
from crossbits.collection.model.items import Identity, Item, keys_of
from crossbits.features.words import check_text_length
from crossbits.sources.rows import MISSING, Skipped, Source, SourceRow, cause_of
from crossbits.utils.grouping import group_by, union
from crossbits.utils.messages import Progress

_fields_of = attrgetter(*SourceRow.__match_args__)
_MOST_LABEL_NOTES = 5
_ROWS_A_PROGRESS_STEP = 64


@dataclass
class Report:
    """What a build or an add did."""

    added: int = 0
    duplicates: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layout: str = ""  # how the source was read

    def skip(self, row: SourceRow, cause: str) -> None:
        skipped = Skipped(row.place, row.name, cause)
        if skipped not in self.skipped[-1:]:  # one row may hold several captions
            self.skipped.append(skipped)

    def sort_skipped(self) -> None:
        self.skipped.sort(key=lambda skipped: (len(skipped.place), skipped.place))  # row 9 before row 10


@dataclass(slots=True, kw_only=True)
class ChosenRow(SourceRow):
    """A row that is to be an item."""

    source: int  # its source's number in the collection
    position: int  # among the source's rows, and so among its vectors; -1 if the collection has its picture
    digest: str | None = None  # of its picture
    origins: tuple[Origin, ...] = ()
    copies: tuple[str, ...] = ()
    id: int | None = None  # of the item that it is an edit of, or that has come back
    is_held_out: bool = False  # it is a query of an evaluation, so the encoder learns nothing from it

    @property
    def identity(self) -> Identity:
        return self.digest, self.text

    def merge(self, others: Sequence["ChosenRow"]) -> Self:
        """Add the labels and origins of other rows with the same identity."""
        self.labels = union(self.labels, *(row.labels for row in others))
        self.origins = in_order(self.origins, *(row.origins for row in others))
        return self

    def item(self, picture: int | None, id: int) -> Item:
        listed = self.name, self.text, self.labels, self.group
        return Item(*listed, picture, id, origins=self.origins, credit=self.credit, copies=self.copies)


ChosenRows: TypeAlias = dict[Identity, ChosenRow]


@dataclass
class Listing:
    """What one source holds now: the chosen rows, and a report on the others."""

    number: int  # its place among the collection's sources
    source: Source
    cache: FileCache
    rows: ChosenRows = field(default_factory=dict)
    report: Report = field(default_factory=Report)

    @cached_property
    def left_behind(self) -> dict[str, list[SourceRow]]:
        """The captions whose pictures are missing, by those pictures' names."""
        return group_by((str(row.name), row) for row in self.source.left_behind)

    @cached_property
    def unreadable(self) -> set[str | None]:
        """The files and folders that are there but could not be read."""
        return {skipped.name for skipped in self.report.skipped if skipped.name and skipped.cause != MISSING}

    def add(self, digest: str | None, given: SourceRow, origins: Iterable[Origin]) -> ChosenRow:
        """Add a caption for a picture that is listed or stored, or merge it with the same one."""
        new = ChosenRow(*_fields_of(given), source=self.number, position=-1, digest=digest)
        row = self.rows.setdefault(new.identity, new)
        row.origins, row.labels = in_order(row.origins, origins), union(given.labels, row.labels)
        return row

    def mark_found(self, names: set[str]) -> None:
        """Stop reporting as missing some pictures that have been found elsewhere."""
        skipped = self.report.skipped
        skipped[:] = [one for one in skipped if one.cause != MISSING or one.name not in names]

    def usable_rows(self, failures: Mapping[str, str]) -> list[ChosenRow]:
        """Return the rows but those whose pictures gave no features, and report those."""
        for row in self.rows.values():
            if row.path and row.digest and row.digest in failures:
                self.report.skip(row, failures[row.digest])
                self.cache.note_unusable(row.path, failures[row.digest])
        return [row for row in self.rows.values() if row.digest not in failures]


Listings: TypeAlias = Mapping[int, Listing]  # by source


def select_rows(source: Source, cache: FileCache, number: int, progress: Progress) -> Listing:
    """Digest each row's picture, and merge the rows that have the same picture and text."""
    report = Report(skipped=[*source.skipped], notes=[*source.notes], layout=str(source.reading.layout))
    rows: ChosenRows = {}
    repeats = []
    for position, given in enumerate(source.rows):
        if position % _ROWS_A_PROGRESS_STEP == 0:
            progress("Reading the source", position, len(source.rows))
        row = ChosenRow(*_fields_of(given), source=number, position=position)
        try:
            check_text_length(row.text)
            row.digest = row.path and cache.digest(row.path)
        except (ValueError, OSError) as error:
            report.skip(row, cause_of(error))
            continue
        if source.text_vectors and not row.text:
            row.text = f"text vector {hashlib.sha256(source.text_vectors[position].data).hexdigest()[:10]}"
        if source.picture_vectors and not row.digest:
            row.digest = hashlib.sha256(source.picture_vectors[position].data).hexdigest()
        if source.path and not row.is_packed:
            file = row.path or row.text_file
            name = row.name or (row.place if file else "")
            row.origins = (Origin(number, name, file and cache.name(file)),)
        if rows.setdefault(row.identity, row) is not row:
            repeats.append((row.identity, row))
    for identity, others in group_by(repeats).items():
        first = rows[identity].merge(others)
        names = {row.path: row.name for row in others if row.path != first.path and not row.origins}
        first.copies = tuple(filter(None, names.values()))
    report.duplicates = len(repeats)
    progress("Reading the source", len(source.rows), len(source.rows))
    return Listing(number, source, cache, rows, report)


def rows_by_key(listings: Listings) -> dict[int, list[ChosenRow]]:
    """Return the rows by their identities' keys. Several sources may have the same one."""
    rows = [row for listing in listings.values() for row in listing.rows.values()]
    return group_by(zip(keys_of(row.identity for row in rows).tolist(), rows, strict=True))


def in_order(*groups: Iterable[Origin]) -> tuple[Origin, ...]:
    """Return each origin once. The first names the item: a file, if possible with the caption."""
    return tuple(sorted(union(*groups), key=lambda origin: (not origin.file, not origin.has_caption)))


def is_unreadable(origin: Origin, listings: Listings) -> bool:
    """Return whether an origin's source, folder or file cannot be read now, so its item is left alone."""
    if origin.source not in listings:
        return True
    parts = origin.name.split("/")
    return any("/".join(parts[: end + 1]) in listings[origin.source].unreadable for end in range(len(parts)))


def lookalike_labels(labels: Iterable[str]) -> list[str]:
    """Return a note for each set of labels that may be one label mistyped, or may be "a" and "A"."""
    keyed = ((normalize("NFKC", label).casefold().rstrip("."), label) for label in sorted(set(labels)))
    alike = [" and ".join(map(repr, names)) for names in group_by(keyed).values() if len(names) > 1]
    remedy = "If they are one, spell them alike."
    return [f"The labels {names} count as different. {remedy}" for names in alike[:_MOST_LABEL_NOTES]]
