"""crossbits get: public data by name."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from crossbits.cli.console import print_warnings, progress_bar, warn
from crossbits.utils.progress import Progress

if TYPE_CHECKING:
    from crossbits.evaluation import Dataset


class PublicData(StrEnum):
    wiki = "wiki"
    coco = "coco"


def get(
    data: Annotated[PublicData, Argument(help="wiki: the papers' benchmark. coco: photos with captions.")],
    photos: Annotated[int | None, Option(help="coco: how many.", show_default="1000")] = None,
    encoder: Annotated[
        str | None, Option(help="coco: classic, plain or siglip.", show_default="classic")
    ] = None,
    name: Annotated[str | None, Option(help="coco: the collection's name.", show_default="coco")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="coco: replace a collection of that name.")
    ] = False,
) -> None:
    """Download the Wiki benchmark, or make a collection of COCO photos. Finished files are kept."""
    if data == PublicData.coco:
        _get_coco(photos, encoder, name, overwrite)
        return
    if overwrite or (photos, encoder, name) != (None, None, None):
        raise ValueError("wiki is a fixed set of features; the options are for coco.")
    with progress_bar() as progress:
        wiki = get_wiki(progress)
    typer.echo(f"Wiki is here: {len(wiki):,} pairs. Try: crossbits evaluate wiki")


def get_wiki(progress: Progress) -> "Dataset":
    """Return the benchmark, and say so if that takes a download."""
    from crossbits.datasets import wiki

    if not wiki.is_fetched():
        warn(f"Downloading the Wiki benchmark ({wiki.SIZE}), once.")
    return wiki.fetch_wiki(progress=progress)


def _get_coco(photos: int | None, encoder: str | None, name: str | None, overwrite: bool) -> None:
    from crossbits.collection import Collection, is_collection, named
    from crossbits.datasets import coco
    from crossbits.utils.validation import check_choice, check_count

    # All that can be refused is refused before the download.
    n_photos = check_count("--photos", coco.DEFAULT_PHOTOS if photos is None else photos, least=2)
    check_choice("--encoder", encoder or "classic", ("classic", "plain", "siglip"))
    folder = named.folder_of(coco.NAME if name is None else name)
    if is_collection(folder) and not overwrite:
        there = Collection.open(folder).corpus
        message = (
            f"The collection {folder.name} is already there: {there.n_pictures:,} pictures, "
            f"{there.encoder.title}. --overwrite builds it again, and --name builds another."
        )
        if photos not in (None, there.n_pictures) or encoder not in (None, there.encoder.name):
            raise ValueError(message)
        typer.echo(message)
        return

    with progress_bar() as progress:
        table = coco.fetch_coco(n_photos, progress=progress)
        built = Collection.build(table, folder, encoder=encoder, overwrite=overwrite, progress=progress)
    assert built.report is not None
    print_warnings(built.report)
    n_pictures = built.corpus.n_pictures
    if n_pictures < n_photos:
        warn(f"Only {n_pictures:,} photos could be had, not {n_photos:,}.")
    quoted = f'"{folder.name}"' if " " in folder.name else folder.name
    typer.echo(
        f"Built {folder.name} from {n_pictures:,} photos and {len(built):,} captions. "
        f'Try: crossbits search {quoted} --text "a train at a station"'
    )
