"""Bytes to text."""

from pathlib import Path

import chardet

MAX_TABLE_BYTES = 200_000_000
# Given every code page to choose from, a detector misreads a short caption with one accent.
_LIKELY = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251")


def read_text(path: Path, encoding: str | None, most_bytes: int = MAX_TABLE_BYTES) -> str:
    """Return a file's text, in the encoding named or else the one detected."""
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{path.name} is larger than the limit of {most_bytes / 1e6:g} MB.")
    data = path.read_bytes()
    encoding = (
        encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_LIKELY)["encoding"]
    )
    try:
        return data.decode(encoding or "utf-8")
    except (UnicodeError, LookupError):
        raise ValueError(f"{path.name} is not readable text; save it as UTF-8, or give --encoding.") from None
