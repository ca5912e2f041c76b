"""Codes and pictures as HTML, and text as a spreadsheet's cell."""

import base64
import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from crossbits.utils.arrays import Codes

MINUS, PLUS = "#0072B2", "#E69F00"  # one pair of colours means -1 and +1 everywhere


def data_url(data: bytes, kind: str = "webp") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def png_url(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return data_url(buffer.getvalue(), "png")


def bit_strip(code: Codes, n_bits: int, against: Codes | None = None) -> str:
    """Return a code as rows of squares; bits that agree with `against` are faded."""
    bits = np.unpackbits(code)[:n_bits]
    width = next((side for side, most_bits in ((16, 64), (32, 256)) if n_bits <= most_bits), 64)
    cells = np.zeros((-(-n_bits // width) * width, 4), np.uint8)
    cells[:n_bits] = np.array([ImageColor.getcolor(colour, "RGBA") for colour in (MINUS, PLUS)])[bits]
    if against is not None:
        cells[:n_bits][bits == np.unpackbits(against)[:n_bits], 3] = 45
    alt = "The code" if against is None else "The code; strong bits differ from the query’s"
    return f'<img class="bits" src="{png_url(cells.reshape(-1, width, 4))}" alt="{alt}">'


def not_a_formula(cell: Any) -> Any:
    """Return a cell's value, with an apostrophe before a text that a spreadsheet would compute."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def to_csv(records: Iterable[Mapping[str, Any]], fields: Sequence[str]) -> bytes:
    """Return records as CSV, with the byte-order mark by which Excel knows UTF-8."""

    def cell(value: Any) -> Any:
        return not_a_formula("; ".join(map(str, value)) if isinstance(value, list | tuple) else value)

    buffer = io.StringIO()
    csv.writer(buffer).writerows([fields, *([cell(record[name]) for name in fields] for record in records)])
    return buffer.getvalue().encode("utf-8-sig", errors="replace")
