"""What a source is read into: rows, and remarks on them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crossbits.sources.file_memory import FileMemory

if TYPE_CHECKING:
    from crossbits.sources.vector_files import Vectors

MISSING = "The picture file is missing."
_LEFTOVERS = re.compile(r"\x00|\x1b\[[\d;]*m")  # padding, and a terminal's colours


@dataclass(frozen=True)
class Layout:
    """How a source is laid out. Its fields are plain JSON values, since a collection stores them."""

    tables: Mapping[str, Any] = field(default_factory=dict)  # by name, the tables that are read, and how

    def __str__(self) -> str:
        return ""


@dataclass(frozen=True)
class Reading:
    """The user's say in how a source is read."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    image_vectors: Path | None = None
    text_vectors: Path | None = None
    layout: Layout | None = None  # None has it worked out
    uploaded: bool = False  # the source is a folder of loose uploads, and nothing outside it may be read


@dataclass(slots=True)
class Row:
    """One picture, one text, or a pair of them, as the source gave it."""

    place: str  # where the user finds it: "row 7", or a file's name
    name: str | None  # the picture's name as the source gave it
    path: str | None  # where the picture's bytes are now
    text: str = ""
    labels: tuple[str, ...] = ()
    group: str | None = None
    text_file: str | None = None  # of a text with no picture
    credit: str = ""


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

    def extend(self, other: "Source") -> "Source":
        """Take on the rows and the remarks of another part of the same source."""
        self.rows += other.rows
        self.skipped += other.skipped
        self.notes += other.notes
        return self


def tidy(text: str) -> str:
    """Return text with one spelling of accents, spaces and line ends, and without what exports leave."""
    if text.isascii() and text.isprintable():  # most names, of which a sync sees every one
        return text.strip()
    whole = _LEFTOVERS.sub("", text.encode(errors="replace").decode()).replace("\xa0", " ")
    return (
        unicodedata.normalize("NFC", whole.replace("\r\n", "\n").replace("\r", "\n")).strip().strip("\ufeff")
    )
