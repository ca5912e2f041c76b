"""What a source is read into: rows, and remarks on them."""

import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar

from crossbits.sources.text_files import WrongEncoding

if TYPE_CHECKING:
    from crossbits.sources.vectors import Vectors

T = TypeVar("T")
FileNotes: TypeAlias = dict[str, list[Any]]
"""By "what:file": the file's signature, what was read from it, and why it was refused."""
_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # of a disk's clock; FAT's is the coarsest
MISSING = "The picture file is missing."
_MOST_NAMED = 3
_LEFTOVERS = re.compile(r"\x00|\x1b\[[\d;]*m")  # padding, and a terminal's colours


class FileMemory:
    """A file counts as unchanged while its size, its two times and its number on the disk are, as in git."""

    def __init__(self, folder: str = "", known: FileNotes | None = None) -> None:
        self._prefix, self._known = os.path.join(folder, ""), known or {}  # noqa: PTH118
        self.notes: FileNotes = {}  # on the files that were asked about this time
        self._signatures: dict[str, list[int]] = {}  # so that each is looked at once

    def name(self, path: str) -> str:
        """Return a file's name from the source's folder, or its whole path if it lies elsewhere."""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def recall(self, what: str, path: str, read: Callable[[], T], sidecars: Sequence[str] = ()) -> T:
        """Return what `read` gives for a file, which is JSON data, or raise the ValueError that it does."""
        signature = [value for file in (path, *sidecars) for value in self._signature(file)]
        note = self.notes.get(key := f"{what}:{self.name(path)}") or self._known.get(key)
        if not note or note[0] != signature:
            _wait_for_next_tick([*signature[1::4], *signature[2::4]])
            try:
                note = [signature, read(), None]
            except WrongEncoding:
                raise  # a note would keep only its message
            except ValueError as error:
                note = [signature, None, str(error)]
        self.notes[key] = note
        if note[2] is not None:
            raise ValueError(note[2])
        return note[1]

    def size_before(self, what: str, name: str) -> int | None:
        """Return the size that a file had when this was last read from it."""
        return note[0][0] if (note := self._known.get(f"{what}:{name}")) else None

    def refuse(self, what: str, path: str, cause: str) -> None:
        """Note that a file which has been read turned out to be of no use."""
        key = f"{what}:{self.name(path)}"
        self.notes[key] = [self.notes[key][0], None, cause]

    def _signature(self, path: str) -> list[int]:
        if path not in self._signatures:
            status = os.stat(path)  # noqa: PTH116
            self._signatures[path] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        return self._signatures[path]


def _wait_for_next_tick(times: list[int]) -> None:
    """Wait until a further edit would get a later time than these, so that no note outlives one."""
    for moment in times:
        tick, age = _FINE_TICK if moment % _SECOND else _COARSE_TICK, time.time_ns() - moment
        if 0 <= age < tick:
            time.sleep((tick - age) / _SECOND)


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
