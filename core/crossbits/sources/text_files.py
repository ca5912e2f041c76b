"""Bytes to text: UTF-8, what a byte-order mark says, or the encoding that the user names. Never a guess."""

import codecs
import re
from pathlib import Path

import webencodings

MAX_TABLE_BYTES = 200_000_000
_REMEDIES = 'Save it as UTF-8, which Excel calls "CSV UTF-8", or name its encoding, such as cp1252.'


class WrongEncoding(ValueError):
    """A file is not in the encoding that it was read in. `line` is the part of a line that shows it."""

    hint = "--encoding, to build or add"

    def __init__(self, what: str, number: int, line: bytes, problem: str) -> None:
        super().__init__(f"{what}, line {number}: {problem}")
        self.number = number
        first = match.start() if (match := re.search(rb"[^\x01-\x7f]", line)) else 0
        self.line = line[max(first - 80, 0) : first + 160]


def decode(data: bytes, what: str, encoding: str | None) -> str:
    """Return the text in some bytes, which messages call `what`."""
    codec = codecs.lookup(encoding or "utf-8")  # by Python's names, since the web's lack cp932 and cp850
    named = webencodings.Encoding(codec.name, codec)
    try:
        text, used = webencodings.decode(data, named, errors="strict")
    except UnicodeDecodeError as error:
        before, used = webencodings.decode(data[: error.start - len(error.object)], named)
        number = len(re.findall(r"\r\n?|\n", before)) + 1
        line = b"".join(data.splitlines()[number - 1 : number])
        raise WrongEncoding(what, number, line, f"not valid {used.name}. {_REMEDIES}") from None
    if "\0" in text[:2] and text.strip("\0"):  # UTF-16 with no mark passes for UTF-8, and UTF-32 for UTF-16
        raise WrongEncoding(what, 1, data[:160], f"not valid {used.name}. {_REMEDIES}")
    if used is named and not codec.name.startswith("utf"):
        # Refuse to turn Café into CafÃ©, as a stored code page would once its file is saved as UTF-8.
        lines = {number: line for number, line in enumerate(data.splitlines(), 1) if not line.isascii()}
        valid = [number for number, line in lines.items() if is_utf8(line)]
        if valid and len(valid) >= len(lines) / 2:  # a few short Chinese or Korean lines are valid by chance
            remedy = "Save all of the source's text as UTF-8, and build or add it with no encoding named."
            problem = f"this is UTF-8, which {codec.name} would garble. {remedy}"
            raise WrongEncoding(what, valid[0], lines[valid[0]], problem)
    return text


def is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def read_text(path: Path, encoding: str | None, what: str = "", most_bytes: int = MAX_TABLE_BYTES) -> str:
    """Return a file's text. Messages call it `what`, or else by its name."""
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{what or path.name} is larger than the limit of {most_bytes / 1e6:g} MB.")
    return decode(path.read_bytes(), what or path.name, encoding)


def start_of(path: Path) -> str:
    """Return the ASCII in a file's first bytes, whatever its encoding."""
    with path.open("rb") as file:
        return file.read(65_536).decode("ascii", "ignore").replace("\0", "")
