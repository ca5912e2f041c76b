"""Choose which of a source's rows become items, and report the rest."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Self, TypeAlias

from crossbits.collection.ingest.extraction import file_digest
from crossbits.collection.model.history import Origin
from crossbits.collection.model.items import Identity, Item
from crossbits.features.words import check_text_length
from crossbits.sources.rows import Row, Skipped, Source
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress


@dataclass
class Report:
    """What a build or an add did."""

    added: int = 0
    duplicates: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layout: str = ""  # how the source was read

    def note_layout(self, source: Source) -> None:
        """Say how a source was found to be laid out."""
        self.layout = str(source.reading.layout or "")

    def skip(self, row: Row, cause: object) -> None:
        """Note why a row cannot be used."""
        skipped = Skipped(row.place, row.name, str(cause))
        if skipped not in self.skipped[-1:]:  # one row may hold several captions
            self.skipped.append(skipped)

    def sort_skipped(self) -> None:
        """Put the skipped rows in the source's order."""
        self.skipped.sort(key=lambda skipped: (len(skipped.place), skipped.place))


@dataclass(slots=True, kw_only=True)
class ChosenRow(Row):
    """A row that is to be an item."""

    position: int  # among the source's rows, and so among its vectors; -1 if the collection has its picture
    origins: tuple[Origin, ...] = ()
    copies: tuple[str, ...] = ()
    id: int | None = None  # of the item that it is an edit of, or that has come back
    is_held_out: bool = False  # it is a query of an evaluation, so the encoder learns nothing from it

    @classmethod
    def of(cls, row: Row, position: int) -> Self:
        """Return a copy of a row, with no origin yet."""
        return cls(*(getattr(row, name) for name in Row.__match_args__), position=position)

    def item(self, picture: int | None, id: int) -> Item:
        """Return its item."""
        return Item(
            self.name, self.text, self.labels, self.group, picture, id, self.origins, self.credit, self.copies
        )


Rows: TypeAlias = dict[Identity, ChosenRow]
DIGEST = "digest"  # what a file memory calls it
_MOST_LABEL_NOTES = 5
_ROWS_A_REPORT = 64


def distinct_rows(source: Source, number: int, report: Report, progress: Progress) -> Rows:
    """Return the usable rows. Those with one identity pool their labels and origins in the first.

    `number` is the source's place among those remembered, if it is to be.
    """
    rows: Rows = {}
    repeats: dict[Identity, list[ChosenRow]] = {}
    report.skipped += source.skipped
    report.notes += source.notes
    for position, given in enumerate(source.rows):
        row = ChosenRow.of(given, position)
        if position % _ROWS_A_REPORT == 0:
            progress("Reading the source", position, len(source.rows))
        try:
            check_text_length(row.text)
            digest = row.path and source.memory.recall(DIGEST, row.path, partial(file_digest, row.path))
        except (ValueError, OSError) as error:
            report.skip(row, getattr(error, "strerror", None) or error)
            continue
        if source.text_vectors and not row.text:
            row.text = f"text vector {_vector_digest(source.text_vectors[position])[:10]}"
        if source.picture_vectors and not digest:
            digest = _vector_digest(source.picture_vectors[position])
        if source.path and not row.is_packed:
            file = row.path or row.text_file
            name = row.name or (row.place if file else "")
            row.origins = (Origin(number, name, file and source.memory.name(file)),)
        if (first := rows.setdefault((digest, row.text), row)) is not row:
            report.duplicates += 1
            repeats.setdefault((digest, row.text), [first]).append(row)
    for first, *others in repeats.values():
        first.labels = pooled(first.labels, *(row.labels for row in others))
        first.origins = pooled(first.origins, *(row.origins for row in others))
        names = {row.path: row.name for row in others if row.path != first.path and not row.origins}
        first.copies = tuple(filter(None, names.values()))
    progress("Reading the source", len(source.rows), len(source.rows))
    return rows


def pooled(*groups: Iterable) -> tuple:
    """Return the groups' members in order, each once."""
    return tuple(dict.fromkeys(chain(*groups)))


def lookalike_labels(labels: Iterable[str]) -> list[str]:
    """Return a note for each set of labels that may be one label mistyped, or may be "a" and "A"."""
    spellings: dict[str, list[str]] = {}
    for label in sorted(set(labels)):
        spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), []).append(label)
    return [
        f"The labels {' and '.join(map(repr, alike))} count as different. If they are one, spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ][:_MOST_LABEL_NOTES]


def _vector_digest(vector: Matrix) -> str:
    return hashlib.sha256(vector.tobytes()).hexdigest()
