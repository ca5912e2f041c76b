"""The commands about a collection's original files. Neither changes or deletes one."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crossbits.cli.console import (
    COLLECTION_HELP,
    open_collection,
    print_warnings,
    progress_bar,
)

_Collection = Annotated[str, Argument(help=COLLECTION_HELP)]


def sync(
    collection: _Collection,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print what would change.")] = False,
    new: Annotated[Path | None, Option("--to", help="The new place of a source that has moved.")] = None,
    old: Annotated[
        Path | None, Option("--from", help="Its old place.", show_default="the one source that is not there")
    ] = None,
) -> None:
    """Follow the folders and tables that a collection came from: add, describe again, move and remove."""
    opened = open_collection(collection)
    if old and not new:
        raise ValueError("--from needs --to, the source's new place.")
    moved = {old or _moved_source([source.path for source in opened.sources]): new} if new else {}
    with progress_bar() as progress:
        report = opened.sync(dry_run=dry_run, moved=moved, progress=progress)
    print_warnings(report)
    typer.echo(f"{report}." + " This was a dry run, so nothing was changed." * dry_run)


def _moved_source(places: list[str]) -> Path:
    absent = [place for place in places if not Path(place).exists()] or places
    if len(absent) != 1:
        raise ValueError(
            f"Say with --from which source has moved. They are: {', '.join(places[:10]) or 'none'}."
        )
    return Path(absent[0])
