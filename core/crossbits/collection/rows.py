"""What a source hands to a build, and what a build reports back."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One picture, one text, or a pair of them, as the source gave it."""

    place: str  # where the user finds it: "row 7", or a file's name
    name: str | None  # the picture's name as the source gave it
    path: Path | None  # where the picture's bytes are now
    text: str = ""
    labels: tuple[str, ...] = ()
    group: str | None = None


@dataclass(frozen=True)
class Skipped:
    """A row that could not be used, and why."""

    place: str
    name: str | None
    cause: str


@dataclass
class Source:
    """The usable rows of a source, and those that were left out while reading it."""

    rows: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
