"""The commands that read a collection's original files again. Neither changes or deletes one."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from crossbits import collection as library
from crossbits.cli import console
from crossbits.cli.console import CollectionName, ProgressBar, one_line, open_collection, warn
from crossbits.utils.paths import SAMPLE_DATA

_MOST_LISTED = 20
_WITHOUT_SOURCES_HELP = "Repair even though a folder or table cannot be read."


def sync(
    collection: CollectionName,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print what would change.")] = False,
    new: Annotated[Path | None, Option("--to", help="The new place of a source that has moved.")] = None,
    old: Annotated[Path | None, Option("--from", help="Its old place, if several are missing.")] = None,
    reread: Annotated[bool, Option("--reread", help="Read unchanged files too.")] = False,
    yes: Annotated[bool, Option("--yes", help="Agree to losing many items or captions.")] = False,
) -> None:
    """Follow the folders and tables that a collection came from: add, update, move and remove."""
    opened = open_collection(collection)
    if old and not new:
        raise ValueError("--from needs --to, the source's new place.")
    moved = {old or _moved_source(opened): new} if new else {}

    def confirm(items: "list[library.Item]") -> bool:
        progress.hide()  # or the bar would be drawn over the question
        return yes or _ask_to_remove(items, len(opened))

    ask = confirm if yes or console.is_at_a_terminal() else None
    with ProgressBar() as progress:
        report = opened.sync(dry_run=dry_run, moved=moved, reread=reread, confirm=ask, progress=progress)
    console.print_notes(report)
    typer.echo(f"{report}. This was a dry run, so nothing was changed." if dry_run else f"{report}.")


def check(
    collection: CollectionName,
    repair: Annotated[bool, Option("--repair", help="Rebuild what is damaged, keeping the ids.")] = False,
    without_sources: Annotated[bool, Option("--without-sources", help=_WITHOUT_SOURCES_HELP)] = False,
) -> None:
    """Read all of a collection, and list any damage. The status is 1 while damage remains."""
    is_sample = library.named.is_sample(collection)
    path = SAMPLE_DATA / "collection" if is_sample else library.named.locate(collection)
    with ProgressBar() as bar:
        found = library.check_collection(path, repair=repair, without_sources=without_sources, progress=bar)
    for line in (*(f"Damaged: {cause}." for cause in found.damage), *found.losses):
        typer.echo(one_line(line))
    if found.is_repaired:
        typer.echo(f"Repaired, {'but for the losses above' if found.losses else 'and nothing was lost'}.")
    elif found.damage:
        raise ValueError("The collection is damaged; --repair rebuilds what it can.")
    else:
        typer.echo("No damage.")


def _ask_to_remove(items: "list[library.Item]", n_items: int) -> bool:
    warn(f"These {len(items):,} of the {n_items:,} items, or their captions, are no longer in their sources:")
    names = list(dict.fromkeys(item.image or item.text for item in items))
    for name in names[:_MOST_LISTED]:
        warn(one_line(name, 100))
    if len(names) > _MOST_LISTED:
        warn(f"and {len(names) - _MOST_LISTED:,} more.")
    return typer.confirm("Remove them from the collection?", err=True)


def _moved_source(collection: "library.Collection") -> str:
    """Return the old place that `--to` means. A zip's sources have none, and are matched by their items."""
    sources = collection.history.sources
    if not all(source.has_full_path for source in sources):
        return ""
    absent = [source for source in sources if not source.is_there] or sources
    if len(absent) != 1:
        places = ", ".join(source.path for source in sources[:_MOST_LISTED]) or "none"
        raise ValueError(f"Say with --from which source has moved. They are: {places}.")
    return absent[0].path


def duplicates(collection: CollectionName, as_json: console.AsJson = False) -> None:
    """List groups of identical files and near copies, with an empty line after each group.

    A near copy is listed only if both original files could be opened and compared.
    Each file's pixels and bytes, and whether it is identical to another, go to stderr.
    """
    with ProgressBar() as progress:
        listing = open_collection(collection).duplicate_search(progress).listing(progress)
    if as_json:
        typer.echo(json.dumps([[str(copy.path) for copy in group] for group in listing.groups], indent=2))
    else:
        for group in listing.groups:
            for copy in group:
                console.print_path(copy.path)
                typer.echo(f"    {copy.kind}: {copy.size}", err=True)
            typer.echo()
        warn(f"{len(listing.groups):,} group(s) of copies. No file was changed.")
    if listing.caveat:
        warn(listing.caveat)
