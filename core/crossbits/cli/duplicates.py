"""crossbits duplicates."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from crossbits.cli.console import COLLECTION_HELP, open_collection, print_path, progress_bar, warn


def duplicates(
    collection: Annotated[str, Argument(help=COLLECTION_HELP)],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """List groups of identical files and near copies, with an empty line after each group.

    A near copy is listed only if both original files could be opened and compared.
    Each file's pixels and bytes, and whether it is identical to another, go to stderr.
    """
    from crossbits.collection import DuplicateSearch

    with progress_bar() as progress:
        listing = DuplicateSearch(open_collection(collection).hashed, progress).listing(progress)
    if as_json:
        typer.echo(json.dumps([[str(copy.path) for copy in group] for group in listing.groups], indent=2))
    else:
        for group in listing.groups:
            for copy in group:
                print_path(copy.path)
                typer.echo(f"    {copy.kind}: {copy.size}", err=True)
            typer.echo()
        warn(f"{len(listing.groups):,} group(s) of copies. No file was changed.")
    if listing.caveat:
        warn(listing.caveat)
