"""What a build or an add reports back."""

from dataclasses import dataclass, field

from crossbits.sources.rows import Row, Skipped, Source


@dataclass
class Report:
    """What a build or an add did."""

    added: int = 0
    duplicates: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layout: str = ""  # how the source was read

    def note_layout(self, source: Source) -> None:
        """Say how a source was found to be laid out."""
        self.layout = str(source.reading.layout or "")

    def skip(self, row: Row, cause: object) -> None:
        """Note why a row cannot be used."""
        skipped = Skipped(row.place, row.name, str(cause))
        if skipped not in self.skipped[-1:]:  # one row may hold several captions
            self.skipped.append(skipped)

    def sort_skipped(self) -> None:
        """Put the skipped rows in the source's order."""
        self.skipped.sort(key=lambda skipped: (len(skipped.place), skipped.place))
