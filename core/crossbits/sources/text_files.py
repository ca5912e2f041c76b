"""Bytes to text: UTF-8, what a byte-order mark says, or the encoding that the user names. Never a guess."""

import codecs
import re
from pathlib import Path

import webencodings

MAX_TABLE_BYTES = 200_000_000
NAME_IT = "name its encoding, such as cp1252"
_REMEDIES = f'Save it as UTF-8, which Excel calls "CSV UTF-8", or {NAME_IT}.'
_DOS_PAGES = {"cp1250": "cp852", "cp1251": "cp866", "cp1252": "cp850", "cp1253": "cp737", "cp1254": "cp857"}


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
        _check_not_utf8(data, what, codec.name)
    return text


def is_utf8(data: bytes) -> bool:
    """Return whether some bytes are valid UTF-8."""
    return data.decode(errors="ignore").encode() == data


def _check_not_utf8(data: bytes, what: str, encoding: str) -> None:
    """Refuse to turn Café into CafÃ©, as a stored code page would once its file is saved as UTF-8."""
    lines = {number: line for number, line in enumerate(data.splitlines(), 1) if not line.isascii()}
    valid = [number for number, line in lines.items() if is_utf8(line)]
    if valid and len(valid) >= len(lines) / 2:  # a few short lines of Chinese or Korean are valid by chance
        remedy = "Save all of the source's text as UTF-8, and build or add it with no encoding named."
        problem = f"this is UTF-8, which {encoding} would garble. {remedy}"
        raise WrongEncoding(what, valid[0], lines[valid[0]], problem)


def decode_zip_names(data: bytes, encoding: str | None) -> str:
    """Return the names whose encoding a zip does not state: macOS's UTF-8, or Windows' DOS code page."""
    name = codecs.lookup(encoding or "cp437").name  # the zip format's own default (APPNOTE, appendix D)
    if is_utf8(data):
        return data.decode()
    return data.decode("cp437" if name.startswith("utf") else _DOS_PAGES.get(name, name), "replace")


def read_text(path: Path, encoding: str | None, what: str = "", most_bytes: int = MAX_TABLE_BYTES) -> str:
    """Return a file's text. Messages call it `what`, or else by its name."""
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{what or path.name} is larger than the limit of {most_bytes / 1e6:g} MB.")
    return decode(path.read_bytes(), what or path.name, encoding)


def start_of(path: Path | str) -> str:
    """Return the ASCII in a file's first bytes, whatever its encoding."""
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read(65_536).decode("ascii", "ignore").replace("\0", "")
