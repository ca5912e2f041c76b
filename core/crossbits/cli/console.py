"""What the commands share: printing, progress, and finding a collection by name."""

import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from crossbits.utils.messages import Progress, hint_of

if TYPE_CHECKING:
    from crossbits.collection import Collection, Report

COLLECTION_HELP = "A collection's folder or zip, or its name in the data folder."
_FIRST_LINE_SECONDS, _LINE_SECONDS = 2, 10


def one_line(text: str, width: int | None = None) -> str:
    """Return a user's text on one line, with nothing that a terminal would obey."""
    line = re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", text).strip()
    return line if width is None or len(line) <= width else f"{line[: width - 1]}…"


def warn(message: object, prefix: str = "") -> None:
    """Print a note or an error to stderr, with the command line's spelling of its remedy."""
    text, hint = prefix + str(message), hint_of(message)
    typer.echo(one_line(f"{text.removesuffix('.')} ({hint})." if hint else text), err=True)


def is_at_a_terminal() -> bool:
    """Return whether there is a person to ask."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def print_path(path: Path) -> None:
    """Print a path for another program to read, byte for byte; on a terminal, as `one_line` does."""
    typer.echo(one_line(str(path)) if sys.stdout.isatty() else os.fsencode(path))


def print_warnings(report: "Report") -> None:
    """Say how the source was read, and list each skipped row with its cause, and then the notes."""
    for line in filter(None, (report.layout, *(f"Skipped {one}" for one in report.skipped), *report.notes)):
        warn(line)


def print_report(report: "Report") -> None:
    """List the warnings, then the totals."""
    print_warnings(report)
    typer.echo(
        f"Added {report.added:,} items; {report.duplicates:,} already there; {len(report.skipped):,} skipped."
    )


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a callback that draws a bar a stage on stderr, or a line each tenth where that is a file."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    stages: dict[str, rich.progress.TaskID] = {}
    printed: set[tuple[str, int]] = set()
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    with rich.progress.Progress(*columns, console=console, disable=not console.is_terminal) as bar:

        def progress(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bar.add_task(stage)
            bar.update(stages[stage], completed=done, total=total)
            tenth, is_slow = 10 * done // max(total, 1), (bar.tasks[stages[stage]].elapsed or 0) > 1
            if not console.is_terminal and (stage, tenth) not in printed and is_slow:
                printed.add((stage, tenth))
                warn(f"{stage}: {100 * done // max(total, 1)}%")

        yield progress


@contextmanager
def running_status() -> Iterator[Progress]:
    """Yield a callback that draws one bar under its latest stage; into a file, a line every ten seconds."""
    import rich.console
    import rich.progress

    console, pause = rich.console.Console(stderr=True), _FIRST_LINE_SECONDS
    due = time.monotonic() + pause
    text = rich.progress.TextColumn("{task.description}", markup=False)
    columns = rich.progress.BarColumn(20), rich.progress.TaskProgressColumn(), text
    with rich.progress.Progress(
        *columns, console=console, disable=not console.is_terminal, transient=True
    ) as bar:
        task = bar.add_task("")

        def progress(stage: str, done: int, total: int) -> None:
            nonlocal due, pause
            if console.is_terminal:
                bar.update(task, description=one_line(stage), completed=done, total=total)
            elif time.monotonic() >= due:
                due = time.monotonic() + pause
                pause = min(2 * pause, _LINE_SECONDS)  # soon at first, since the time left takes two steps
                warn(f"{100 * done // max(total, 1)}%: {stage}")

        yield progress


def open_collection(name: str, encoder: str | None = None) -> "Collection":
    """Open a collection by path or name; "sample" is the one that ships."""
    from crossbits.collection import Collection, named

    if named.is_sample(name):
        return Collection.sample(encoder or "classic")
    if encoder:
        raise ValueError(
            "--encoder chooses between the sample's features; for a collection, give it to retrain."
        )
    return Collection.open(named.locate(name))
