"""Choose which of a source's rows become items, and report the rest."""

import hashlib
import unicodedata
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import TypeAlias

from crossbits.collection.ingest.extraction import file_digest
from crossbits.collection.ingest.records import Report, Row, Source
from crossbits.collection.items import Identity, Item
from crossbits.features.words import check_text_length
from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import Progress

Rows: TypeAlias = dict[Identity, Row]
_MOST_LABEL_NOTES = 5


def new_rows(source: Source, there: Container[Identity], progress: Progress) -> tuple[Rows, Report]:
    """Return the usable rows that are not `there` already. Rows with one identity pool their labels."""
    rows: Rows = {}
    report, digests = Report(skipped=list(source.skipped), notes=list(source.notes)), {}
    for done, row in enumerate(source.rows, 1):
        progress("Reading the source", done, len(source.rows))
        try:
            check_text_length(row.text)
            if row.path and row.path not in digests:
                digests[row.path] = file_digest(row.path)
        except (ValueError, OSError) as error:
            report.skip(row, getattr(error, "strerror", None) or error)
            continue
        if row.text_vector is not None and not row.text:
            row = replace(row, text=f"text vector {_vector_digest(row.text_vector)[:10]}")
        by_vector = None if row.picture_vector is None else _vector_digest(row.picture_vector)
        identity = (digests[row.path] if row.path else by_vector, row.text)
        report.duplicates += identity in there or identity in rows
        if identity not in there:
            first = rows.get(identity, row)
            rows[identity] = replace(first, labels=tuple(dict.fromkeys(first.labels + row.labels)))
    return rows, report


def lookalike_labels(items: Iterable[Item]) -> list[str]:
    """Return a note for each set of labels that may be one label mistyped, or may be "a" and "A"."""
    spellings: dict[str, list[str]] = {}
    for label in sorted({label for item in items for label in item.labels}):
        spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), []).append(label)
    return [
        f"The labels {' and '.join(map(repr, alike))} count as different. If they are one, spell them alike."
        for alike in spellings.values()
        if len(alike) > 1
    ][:_MOST_LABEL_NOTES]


def _vector_digest(vector: Matrix) -> str:
    return hashlib.sha256(vector.astype("<f2").tobytes()).hexdigest()
