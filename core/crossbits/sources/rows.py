"""What a source is read into: rows, and remarks on them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from crossbits.sources.file_memory import FileMemory

if TYPE_CHECKING:
    from crossbits.sources.vector_files import Vectors

MISSING = "The picture file is missing."
_MOST_NAMED = 3
_LEFTOVERS = re.compile(r"\x00|\x1b\[[\d;]*m")  # padding, and a terminal's colours


class TableLayout(TypedDict):
    """How one table is read."""

    columns: dict[str, list[str]]  # the names of each role's columns
    pictures: list[str]  # the folders in which its pictures were found, starting at its own
    has_text: bool


@dataclass(frozen=True)
class Layout:
    """How a source is laid out. Its fields are plain JSON values, since a collection stores them."""

    kind: str = "folder"  # or "table", "picture" or "file of vectors". An archive holds a folder
    tables: dict[str, TableLayout] = field(default_factory=dict)  # those that are read, by name
    shards: list[str] = field(default_factory=list)  # files with pictures inside, which a sync leaves alone
    splits_in: list[str] = field(default_factory=list)  # folders whose train, test and so on are no labels
    containers: list[str] = field(default_factory=list)  # the names of other folders that are no labels
    is_complete: bool = True  # if not, only its tables' names count, and the rest is yet to be worked out

    def __str__(self) -> str:
        parts = [_about(name, table) for name, table in list(self.tables.items())[:_MOST_NAMED]]
        if len(self.tables) > _MOST_NAMED:
            parts.append(f"{len(self.tables) - _MOST_NAMED:,} more table(s) are read")
        if self.shards:
            parts.append(f"pictures are unpacked from {_some(self.shards)}")
        if self.kind in ("folder", "picture"):
            parts.append("captions inside and beside pictures count")
        if self.kind == "folder":
            others = ["splits such as train"] if self.splits_in else []
            others += map(repr, self.containers)
            parts.append("subfolders are labels" + (f", except {_some(others)}" if others else ""))
        return f"Read as a {self.kind}: {'; '.join(parts)}." if parts else f"Read as a {self.kind}."


def _about(name: str, table: TableLayout) -> str:
    roles = ", ".join(f"{role} from {_some(map(repr, names))}" for role, names in table["columns"].items())
    where = f", and its pictures are in {_some(table['pictures'])}" if {*table["pictures"]} - {"."} else ""
    return f"{tidy(name)} gives {roles}{where}"


def _some(names: Iterable[str]) -> str:
    found = list(map(tidy, names))
    more = len(found) - _MOST_NAMED
    return ", ".join(found[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True)
class Reading:
    """The user's say in how a source is read."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    image_vectors: Path | None = None
    text_vectors: Path | None = None
    layout: Layout | None = None  # None has it worked out
    uploaded: bool = False  # the source is a folder of loose uploads, and nothing outside it may be read
    known_pictures: frozenset[str] = frozenset()  # names that had captions, whose files may since have moved

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"The encoding {self.encoding} is not known; try cp1252 or cp932.") from None


@dataclass(slots=True)
class Row:
    """One picture, one text, or a pair of them, as the source gave it."""

    place: str  # where the user finds it: "row 7", or a file's name
    name: str | None  # the picture's name as the source gave it
    path: str | None  # where the picture's bytes are now
    text: str = ""
    labels: tuple[str, ...] = ()
    group: str | None = None
    text_file: str | None = None  # of a text with no picture, or of a caption that was left behind
    credit: str = ""
    is_packed: bool = False  # it came out of a shard, so its file does not last and a sync does not see it
    is_embedded: bool = False  # its caption is inside its picture
    split: str = ""  # "train", "val" or "test", if the source says


@dataclass(frozen=True)
class Skipped:
    """A row that could not be used, and why."""

    place: str
    name: str | None
    cause: str

    @property
    def is_missing(self) -> bool:
        """Whether its picture is not there, as against there but unusable."""
        return self.cause == MISSING

    def __str__(self) -> str:
        named = f" ({self.name})" if self.name and self.name != self.place else ""
        return f"{self.place}{named}: {self.cause}"


@dataclass
class Source:
    """The usable rows of a source, those left out while reading it, and remarks on the whole."""

    rows: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    picture_vectors: "Vectors | None" = None  # one a row
    text_vectors: "Vectors | None" = None
    path: Path | None = None  # absolute; None where its files do not last, as an upload's do not
    reading: Reading = field(default_factory=Reading)  # what reads it in the same way again
    memory: FileMemory = field(default_factory=FileMemory)
    left_behind: list[Row] = field(default_factory=list)  # captions whose pictures are not there

    def extend(self, other: "Source") -> "Source":
        """Take on the rows and the remarks of another part of the same source."""
        self.rows += other.rows
        self.skipped += other.skipped
        self.notes += other.notes
        self.left_behind += other.left_behind
        return self


def tidy(text: str) -> str:
    """Return text with one spelling of accents, spaces and line ends, and without what exports leave."""
    if text.isascii() and text.isprintable():  # most names, of which a sync sees every one
        return text.strip()
    whole = _LEFTOVERS.sub("", text.encode(errors="replace").decode()).replace("\xa0", " ")
    lines = whole.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", lines).strip().strip("\ufeff")
