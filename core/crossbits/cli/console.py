"""What the commands share: arguments, printing, the progress bar, and finding a collection by name."""

import os
import re
import sys
import time
from pathlib import Path
from typing import Annotated, Self

import typer

from crossbits import collection as library
from crossbits.utils.messages import hint_of

COLLECTION_HELP = "A collection's folder or zip, or its name in the data folder."
CollectionName = Annotated[str, typer.Argument(help=COLLECTION_HELP)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_FIRST_LINE_SECONDS, _LINE_SECONDS = 2, 10


def one_line(text: str, width: int | None = None) -> str:
    """Return a user's text on one line, with nothing that a terminal would obey."""
    line = re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", text).strip()
    return line if width is None or len(line) <= width else f"{line[: width - 1]}…"


def warn(message: object, prefix: str = "") -> None:
    """Print a note or an error to stderr, with its hint: the option or command that is its remedy."""
    text, hint = prefix + str(message), hint_of(message)
    typer.echo(one_line(f"{text.removesuffix('.')} ({hint})." if hint else text), err=True)


def is_at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def print_path(path: Path) -> None:
    """Print a path for another program to read, byte for byte; on a terminal, as `one_line` does."""
    typer.echo(one_line(str(path)) if sys.stdout.isatty() else os.fsencode(path))


def print_notes(report: "library.Report") -> None:
    """Say how the source was read, and list each skipped row with its cause, and then the notes."""
    if report.layout:
        warn(report.layout)
    for skipped in report.skipped:
        warn(skipped, "Skipped ")
    for note in report.notes:
        warn(note)


class ProgressBar:
    """A `Progress` callback: a bar on stderr or, where that is a file, a line every few seconds."""

    def __init__(self, *, counts_items: bool = True) -> None:
        from rich import console, progress

        counts = [progress.MofNCompleteColumn(), progress.TimeRemainingColumn()] if counts_items else []
        stage = progress.TextColumn("{task.description}", markup=False)
        columns = progress.BarColumn(20), progress.TaskProgressColumn(), *counts, stage
        self._bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
        self._task, self._pause, self._due = self._bar.add_task(""), _FIRST_LINE_SECONDS, 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar.console.is_terminal:
            if done < self._bar.tasks[0].completed:  # a new stage, with a pace of its own
                self._bar.reset(self._task)
            self._bar.update(self._task, description=one_line(stage), completed=done, total=total)
            self._bar.start()
            return
        self._due = self._due or time.monotonic() + self._pause
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LINE_SECONDS)  # soon at first: the time left takes two steps
            warn(f"{100 * done // max(total, 1)}%: {stage}")

    def __enter__(self) -> Self:
        return self

    def hide(self, *_: object) -> None:
        """Erase the bar until the next step."""
        self._bar.live.stop()

    __exit__ = hide


def open_collection(name: str, encoder: str | None = None) -> "library.Collection":
    """Open a collection by path or name; "sample" is the one that ships."""
    if library.named.is_sample(name):
        return library.Collection.sample(encoder or "classic")
    if encoder:
        raise ValueError("--encoder chooses the sample's features; for a collection, give it to retrain.")
    return library.Collection.open(library.named.locate(name))
