"""Cells that hold several values, and structured values as cells."""

import ast
import json
import re
from typing import Any

from crossbits.sources.rows import tidy

LIST_SEPARATOR = "\x1f"  # joins a list into one cell
MAX_DEPTH = 100
CAPTION_KEYS = ("caption", "description", "raw", "text")  # of an object that holds one caption
_STRING = re.compile(r"""'(?:[^'\\\n]|\\['"\\nrtxuU])*'|"(?:[^"\\\n]|\\["\\/bfnrtxuU])*\"""")
_LIST = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})[,\s]*)*\]")


class ListCell(str):
    """A list's members, joined. Even if there is only one, a comma in it separates nothing."""


def captions_in(cell: str) -> list[str]:
    """Return a cell's text or, if it is a list as JSON, Python or NumPy prints one, its members."""
    if not _LIST.fullmatch(cell):
        return cell.split(LIST_SEPARATOR)
    # One string at a time, since NumPy writes no commas, and Python would then join them.
    try:
        return [text for quoted in _STRING.findall(cell) if (text := tidy(_unquoted(quoted)))]
    except (ValueError, SyntaxError):
        return [cell]


def labels_in(cell: str) -> list[str]:
    """Return the labels in a list, or between separators."""
    if isinstance(cell, ListCell) or LIST_SEPARATOR in cell or _LIST.fullmatch(cell):
        return captions_in(cell)
    parts = re.split(r"[;|,\n]", re.sub(r"(?s)\A\[(.*)\]\Z", r"\1", cell))
    return [label for part in parts if (label := part.strip())]


def cell_of(value: Any, depth: int = 0) -> str:
    """Return a value from JSON or Parquet as a cell. An object stands for its caption, if it has one."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
    if isinstance(value, list):
        return ListCell(LIST_SEPARATOR.join(filter(None, [cell_of(member, depth + 1) for member in value])))
    if isinstance(value, dict):
        cells = {key: cell_of(member, depth + 1) for key, member in value.items()}
        known = (cells[key] for key in CAPTION_KEYS if key in cells)
        return next(known, LIST_SEPARATOR.join(filter(None, cells.values())))
    return "" if value is None or value != value else tidy(str(value))  # NaN is no value


def _unquoted(quoted: str) -> str:
    try:
        return json.loads(quoted, strict=False)
    except ValueError:
        return ast.literal_eval(quoted)
