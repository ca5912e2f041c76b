"""Codes for other programs, and results and items as CSV that a spreadsheet shows as text."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.collection.collection import Collection
from crossbits.collection.search import Hit
from crossbits.collection.storage.atomic import write_together
from crossbits.utils.arrays import Codes

HIT_FIELDS = ("rank", "image", "text", "labels", "distance", "id", "path", "score")


def hit_records(hits: Sequence[Hit]) -> list[dict[str, Any]]:
    """Return hits as the plain records that JSON and CSV hold."""
    return [
        {name: getattr(hit, name) for name in HIT_FIELDS} | {"path": hit.path and str(hit.path)}
        for hit in hits
    ]


def to_csv(records: Iterable[Mapping[str, Any]], fields: Sequence[str]) -> bytes:
    """Return records as CSV, with the byte-order mark by which Excel knows UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([fields, *([_cell(record[name]) for name in fields] for record in records)])
    return buffer.getvalue().encode("utf-8-sig", errors="replace")


def export_codes(collection: Collection, file: Path, of: str) -> Codes:
    """Write the packed codes to a new .npy, and their items to a .csv beside it: both or neither."""
    (codes, numbers), listing = collection.codes(of), file.with_suffix(".csv")
    if file.suffix != ".npy" or file.exists() or listing.exists():
        raise ValueError(f"Give a name that ends in .npy, where neither it nor {listing.name} exists yet.")
    packed = io.BytesIO()
    np.save(packed, codes, allow_pickle=False)
    records = ({"row": row, "item": i, **vars(collection.items[i])} for row, i in enumerate(numbers))
    write_together(
        {listing: to_csv(records, ("row", "item", "image", "text", "labels", "id")), file: packed.getvalue()}
    )
    return codes


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "; ".join(map(str, value))
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
