"""What reading a source gives: its rows, its layout and what was skipped."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from crossbits.utils.messages import hint_of, hinted

if TYPE_CHECKING:
    from crossbits.sources.vectors import Vectors


MISSING = "The picture file is missing."
_MOST_NAMED = 3
_LEFTOVERS = re.compile(r"\x00|\x1b\[[\d;]*m")  # padding, and a terminal's colours


class TableLayout(TypedDict):
    columns: dict[str, list[str]]  # the names of each role's columns
    pictures: list[str]  # the folders in which its pictures were found, relative to its own
    has_text: bool


@dataclass(frozen=True)
class Layout:
    """How a source is laid out. Its fields are plain JSON values, since a collection stores them."""

    kind: str = "folder"  # or "table", "picture" or "file of vectors". An archive holds a folder
    tables: dict[str, TableLayout] = field(default_factory=dict)  # those that are read, by name
    shards: list[str] = field(default_factory=list)  # files with pictures inside, which are read only once
    splits_in: list[str] = field(default_factory=list)  # folders whose train, test and so on are no labels
    containers: list[str] = field(default_factory=list)  # the names of other folders that are no labels
    is_complete: bool = True  # if not, only its tables' names are known, as in older collections

    def __str__(self) -> str:
        parts = []
        for name, table in list(self.tables.items())[:_MOST_NAMED]:
            roles = (f"{role} from {first_few(map(repr, names))}" for role, names in table["columns"].items())
            parts.append(f"{tidy(name)} gives {', '.join(roles)}")
            if set(table["pictures"]) - {"."}:
                parts[-1] += f", and its pictures are in {first_few(table['pictures'])}"
        if len(self.tables) > _MOST_NAMED:
            parts.append(f"{len(self.tables) - _MOST_NAMED:,} more table(s) are read")
        if self.shards:
            parts.append(f"pictures are unpacked from {first_few(self.shards)}")
        if self.kind in ("folder", "picture"):
            parts.append("captions inside and beside pictures count")
        if self.kind == "folder":
            others = ["splits such as train"] if self.splits_in else []
            others += map(repr, self.containers)
            parts.append("subfolders are labels" + (f", except {first_few(others)}" if others else ""))
        return f"Read as a {self.kind}: {'; '.join(parts)}." if parts else f"Read as a {self.kind}."


@dataclass(frozen=True)
class Reading:
    """The options with which a source is read."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    image_vectors: Path | None = None
    text_vectors: Path | None = None
    layout: Layout | None = None  # None has it guessed
    uploaded: bool = False  # the source is a folder of loose uploads, and nothing outside it may be read
    known_pictures: frozenset[str] = frozenset()  # names whose captions count even if the picture is absent

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"The encoding {self.encoding} is not known; try cp1252 or cp932.") from None


@dataclass(slots=True)
class SourceRow:
    """One picture, one text, or a pair of them."""

    place: str  # where the user finds it: "row 7", or a file's name
    name: str | None  # the picture's name as the source gave it
    path: str | None  # where the picture's bytes are now
    text: str = ""
    labels: tuple[str, ...] = ()
    group: str | None = None
    text_file: str | None = None  # of a text with no picture, or of a caption that was left behind
    credit: str = ""
    is_packed: bool = False  # it came out of a shard, so its file is temporary
    is_embedded: bool = False  # its caption is inside its picture
    split: str = ""  # "train", "val" or "test", if the source says


@dataclass(frozen=True)
class Skipped:
    """A row that could not be used, and why."""

    place: str
    name: str | None
    cause: str

    @property
    def hint(self) -> str:
        return hint_of(self.cause)

    def __str__(self) -> str:
        named = f" ({self.name})" if self.name and self.name != self.place else ""
        return f"{self.place}{named}: {self.cause}"


@dataclass
class Source:
    """The rows of a source, those that were skipped, and notes for the user."""

    rows: list[SourceRow] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_behind: list[SourceRow] = field(default_factory=list)  # captions whose pictures are missing
    picture_vectors: "Vectors | None" = None  # one a row
    text_vectors: "Vectors | None" = None
    path: Path | None = None  # absolute; None if its files are temporary, as an upload's are
    reading: Reading = field(default_factory=Reading)  # the options that read it in the same way again

    def extend(self, other: "Source") -> "Source":
        self.rows += other.rows
        self.skipped += other.skipped
        self.notes += other.notes
        self.left_behind += other.left_behind
        return self


def cause_of(error: Exception) -> str:
    """Return an error's message with its hint. That of a system error names no path."""
    system_message = getattr(error, "strerror", None)
    return f"{system_message}." if system_message else hinted(str(error), hint_of(error))


def tidy(text: str) -> str:
    """Return text with one spelling of accents, spaces and line ends, and without what exports leave."""
    if text.isascii() and text.isprintable():  # a fast path for most names
        return text.strip()
    whole = _LEFTOVERS.sub("", text.encode(errors="replace").decode()).replace("\xa0", " ")
    lines = whole.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", lines).strip().strip("\ufeff")


def first_few(names: Iterable[str], most: int = _MOST_NAMED) -> str:
    """Return "a, b, c and 2 more"."""
    listed = list(map(tidy, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
