"""Bytes to text."""

import re
from pathlib import Path
from typing import NamedTuple

MAX_TABLE_BYTES = 200_000_000
_SURE = 0.5  # chardet gives Unicode nearly 1, and a code page far less
_TIED = 0.95  # of the best guess's confidence


class Decoded(NamedTuple):
    """A text, and what the user should be told if its encoding was a guess."""

    text: str
    doubt: str = ""
    is_ambiguous: bool = False  # another encoding is as likely, and reads it otherwise


def decode(data: bytes, *, maybe_dos: bool = False) -> Decoded:
    """Return the likeliest reading of some bytes."""
    import chardet  # a slow import, which a search does not need

    era = chardet.EncodingEra.MODERN_WEB
    if maybe_dos:
        era |= chardet.EncodingEra.DOS
    guesses = chardet.detect_all(
        data, ignore_threshold=True, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True
    )
    encoding, confidence = guesses[0]["encoding"], guesses[0]["confidence"]
    text, *others = (
        data.decode(guess["encoding"] or "utf-8", "replace")
        for guess in guesses
        if guess["confidence"] >= _TIED * confidence
    )
    if "\ufffd" in text and encoding is None:
        return Decoded(text, "does not look like text", True)
    unusual = re.search(r"[^\x00-\x7f]", text)
    if confidence >= _SURE or not (unusual and encoding):
        return Decoded(text)
    example = " ".join(text[max(unusual.start() - 12, 0) : unusual.end() + 20].split())
    doubt = f"is not valid UTF-8, and its encoding is not certain: as {encoding} it reads {example!r}"
    return Decoded(text, doubt, any(other != text for other in others))


def read_text(path: Path, encoding: str | None, most_bytes: int = MAX_TABLE_BYTES) -> tuple[str, list[str]]:
    """Return a file's text, in the encoding named or else the one detected, and a note on any doubt."""
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{path.name} is larger than the limit of {most_bytes / 1e6:g} MB.")
    return text_of(path.read_bytes(), path.name, encoding)


def start_of(path: Path | str) -> str:
    """Return the ASCII in a file's first bytes, whatever its encoding."""
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read(65_536).decode("ascii", "ignore").replace("\0", "")


def text_of(data: bytes, what: str, encoding: str | None) -> tuple[str, list[str]]:
    """Do as `read_text` does, for bytes that messages call `what`."""
    if encoding is None:
        text, doubt, is_ambiguous = decode(data)
        if is_ambiguous:
            raise ValueError(f"{what} {doubt}. Save it as UTF-8 (--encoding names another).")
        note = f"{what} {doubt}. If that is wrong, save it as UTF-8 (--encoding names another)."
        return text, [note] if doubt else []
    try:
        return data.decode(encoding), []
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{what}, line {line}: not valid {encoding}. Correct the line (--encoding names another)."
        ) from None
    except (LookupError, UnicodeError):
        raise ValueError(f"The encoding {encoding} is not known; try utf-8, cp1252 or cp932.") from None
