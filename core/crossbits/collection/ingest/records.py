"""What a source hands to a build, and what a build reports back."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from crossbits.utils.arrays import Matrix

_LEFTOVERS = re.compile(r"\x00|\x1b\[[\d;]*m")  # padding, and a terminal's colours


@dataclass(frozen=True)
class Row:
    """One picture, one text, or a pair of them, as the source gave it."""

    place: str  # where the user finds it: "row 7", or a file's name
    name: str | None  # the picture's name as the source gave it
    path: Path | None  # where the picture's bytes are now
    text: str = ""
    labels: tuple[str, ...] = ()
    group: str | None = None
    picture_vector: Matrix | None = field(default=None, compare=False)
    text_vector: Matrix | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Skipped:
    """A row that could not be used, and why."""

    place: str
    name: str | None
    cause: str

    def __str__(self) -> str:
        named = f" ({self.name})" if self.name and self.name != self.place else ""
        return f"{self.place}{named}: {self.cause}"


@dataclass
class Source:
    """The usable rows of a source, those left out while reading it, and remarks on the whole."""

    rows: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Report:
    """What a build or an add did."""

    added: int = 0
    duplicates: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def skip(self, row: Row, cause: object) -> None:
        """Note why a row cannot be used."""
        skipped = Skipped(row.place, row.name, str(cause))
        if skipped not in self.skipped[-1:]:  # one row may hold several captions
            self.skipped.append(skipped)


def tidy(text: str) -> str:
    """Return text with one spelling of accents, spaces and line ends, and without what exports leave."""
    whole = _LEFTOVERS.sub("", text.encode(errors="replace").decode()).replace("\xa0", " ")
    return (
        unicodedata.normalize("NFC", whole.replace("\r\n", "\n").replace("\r", "\n")).strip().strip("\ufeff")
    )
