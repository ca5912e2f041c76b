"""Results and items as CSV that a spreadsheet shows as text."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from crossbits.collection.search import Hit

HIT_FIELDS = ("rank", "image", "text", "labels", "distance")


def hit_records(hits: Sequence[Hit]) -> list[dict[str, Any]]:
    """Return hits as the plain records that JSON and CSV hold."""
    return [{name: getattr(hit, name) for name in HIT_FIELDS} for hit in hits]


def to_csv(records: Iterable[Mapping[str, Any]], fields: Sequence[str]) -> bytes:
    """Return records as CSV, with the byte-order mark by which Excel knows UTF-8."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([fields, *([_cell(record[name]) for name in fields] for record in records)])
    return buffer.getvalue().encode("utf-8-sig")


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "; ".join(map(str, value))
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
