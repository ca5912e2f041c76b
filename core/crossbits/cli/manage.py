"""The commands that make, change and copy collections, and that download public data."""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from crossbits import collection as library
from crossbits.cli import console
from crossbits.cli.console import CollectionName, ProgressBar, is_at_a_terminal, open_collection, warn
from crossbits.hashing.registry import METHODS

_New = Annotated[str, Argument(help="A new folder or .zip; with --named, a name in the data folder.")]
_Named = Annotated[bool, Option("--named", help="Keep it in the data folder, where the app lists it.")]
_Overwrite = Annotated[bool, Option("--overwrite", help="Replace a collection that is there.")]
_Yes = Annotated[bool, Option("--yes", help="Do not ask.")]
_Source = Annotated[Path, Argument(help="A table, folder, data set or archive, or vectors (.npy, .npz).")]
_Column = Annotated[str | None, Option(help='The table\'s column, where unclear; "" for none.')]
_Encoding = Annotated[str | None, Option(help="Of text files not in UTF-8, such as cp1252. Kept for sync.")]
_Vectors = Annotated[Path | None, Option(help="Your own vectors (.npy, .npz), one for each of its rows.")]
_Method = Annotated[str | None, Option(help=f"One of {', '.join(METHODS)}.")]
_Bits = Annotated[int | None, Option(help="The code length.")]
_Model = Annotated[str | None, Option(help="siglip: another model, by name or folder.")]
_LABELS_HELP = "plmh, cvh and cmssh: learn from labels to find classes, or from the pairs to find items."
_Labels = Annotated[bool | None, Option("--labels/--no-labels", help=_LABELS_HELP)]
_ENCODER_HELP = "classic, plain or siglip. The default is classic, or siglip without captions."


def build(
    source: _Source,
    collection: _New,
    method: _Method = None,
    bits: _Bits = None,
    labels: _Labels = None,
    encoder: Annotated[str | None, Option(help=_ENCODER_HELP)] = None,
    seed: int = 0,
    named: _Named = False,
    overwrite: _Overwrite = False,
    image_column: _Column = None,
    text_column: _Column = None,
    label_column: _Column = None,
    encoding: _Encoding = None,
    model: _Model = None,
    sampling: Annotated[str | None, Option(help="classic: keypoint, dense or both.")] = None,
    visual_words: Annotated[int | None, Option(help="classic: the size of each SIFT vocabulary.")] = None,
    colour: Annotated[bool | None, Option(help="classic: add a colour histogram.")] = None,
    fisher: Annotated[int | None, Option(help="classic: Fisher values; 0 for visual words alone.")] = None,
    topics: Annotated[int | None, Option(help="classic: the number of LDA topics.")] = None,
    lsi: Annotated[int | None, Option(help="classic: LSI dimensions; 0 for topics alone.")] = None,
    image_vectors: _Vectors = None,
    text_vectors: _Vectors = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")] = None,
) -> None:
    """Make a collection from pictures and texts. An interrupted build resumes."""
    features = _given(model=model, sampling=sampling, visual_words=visual_words, colour=colour)
    features |= _given(fisher=fisher, topics=topics, lsi=lsi)
    options = _given(method=method, bits=bits, seed=seed, parameters=_given(use_labels=labels))
    options |= _given(encoding=encoding, image_vectors=image_vectors, text_vectors=text_vectors)
    options |= _given(features=features, overwrite=overwrite, scheduler=scheduler)
    options["columns"] = _given(image=image_column, text=text_column, label=label_column)
    place = _new_place(collection, named)

    def build_with(encoder: str | None) -> library.Collection:
        with ProgressBar() as progress:
            return library.Collection.build(source, place, encoder=encoder, progress=progress, **options)

    try:
        built = build_with(encoder)
    except library.NeedsDownload as cause:
        if not is_at_a_terminal():
            raise
        warn(cause)
        typer.confirm("Download it and build?", abort=True, err=True)
        built = build_with("siglip")
    assert built.report is not None
    _print_report(built.report)
    if built.encoder.has_vocabularies and built.path and built.path.is_dir():
        name = shlex.quote(collection)
        warn(f"To find photos by subject, and not by look: crossbits retrain {name} --encoder siglip")


def add(
    collection: CollectionName,
    source: _Source,
    image_column: _Column = None,
    text_column: _Column = None,
    label_column: _Column = None,
    encoding: _Encoding = None,
    image_vectors: _Vectors = None,
    text_vectors: _Vectors = None,
) -> None:
    """Encode and append pictures, texts or pairs, without retraining."""
    columns = _given(image=image_column, text=text_column, label=label_column)
    options = _given(encoding=encoding, image_vectors=image_vectors, text_vectors=text_vectors)
    with ProgressBar() as progress:
        report = open_collection(collection).add(source, columns=columns, progress=progress, **options)
    _print_report(report)
    if report.skipped and not report.added and not report.duplicates:
        raise ValueError("No row of the source could be used.")


def remove(
    collection: CollectionName,
    images: Annotated[list[str] | None, Argument(help="Pictures, as the source named them.")] = None,
    ids: Annotated[list[int] | None, Option("--id", help="An id, as show prints it. Repeatable.")] = None,
) -> None:
    """Remove pictures with all their captions, or single items."""
    opened = open_collection(collection)
    named = opened.named(images or [])
    if unknown := set(images or []) - {item.image for item in named}:
        raise ValueError(f"No picture is named {min(unknown)!r}; crossbits show lists them.")
    if not (chosen := {item.id for item in named}.union(ids or [])):
        raise ValueError("Name a picture, or give --id, to remove.")
    opened.remove(ids=chosen)
    typer.echo(f"Removed {len(chosen):,} items; {len(opened):,} are left.")


def retrain(
    collection: CollectionName,
    method: _Method = None,
    bits: _Bits = None,
    seed: int | None = None,
    labels: _Labels = None,
    encoder: Annotated[str | None, Option(help="First extract these features, anew.")] = None,
    model: _Model = None,
) -> None:
    """Train again, added items included. The items keep their ids."""
    opened = open_collection(collection)
    options = _given(method=method, bits=bits, seed=seed, parameters=_given(use_labels=labels))
    with ProgressBar() as progress:
        report = opened.retrain(encoder=encoder, features=_given(model=model), progress=progress, **options)
    console.print_notes(report)
    typer.echo(f"Trained {opened.model.title} with {opened.model.n_bits} bits for {len(opened):,} items.")


def list_() -> None:
    """List the collections in the data folder."""
    home = library.named.home()
    typer.echo(f"{library.named.SAMPLE}\t(built in)")
    for name in library.named.names(home):
        typer.echo(f"{name}\t{home / name}")
    for name in library.named.unfinished_names(home):
        typer.echo(f"{name}\t(unfinished: the same build resumes it, and delete clears it)")


def show(collection: CollectionName = "sample", as_json: console.AsJson = False) -> None:
    """List each item's id, picture, labels and text."""
    opened = open_collection(collection)
    items = opened.items
    if as_json:
        records = [
            {"item": i, "image": item.image, "text": item.text, "labels": item.labels, "group": item.group}
            | {"id": item.id, "path": next(map(str, opened.paths(item)), None), "credit": item.credit}
            for i, item in enumerate(items)
        ]
        typer.echo(json.dumps(records, indent=2))
        return
    for item in items:
        cells = (str(item.id), item.image or "-", "; ".join(item.labels), item.text)
        typer.echo("\t".join(map(console.one_line, cells)))


def copy(collection: CollectionName, target: _New, named: _Named = False) -> None:
    """Copy a collection to a new folder, or to one file if TARGET ends in .zip."""
    open_collection(collection).save(_new_place(target, named))


def export(
    collection: CollectionName,
    file: Annotated[Path, Argument(help="A new .npy file; the rows' items go in a .csv beside it.")],
    of: Annotated[str, Option(help="pictures or texts.")] = "pictures",
    features: Annotated[bool, Option("--features", help="Write features, to .npz or .mat.")] = False,
) -> None:
    """Write packed codes that FAISS's binary indexes read as they are, or the features."""
    opened = open_collection(collection)
    if features:
        typer.echo(f"Wrote the features of {library.export_features(opened, file):,} pairs to {file}.")
        return
    codes, table = library.export_codes(opened, file, of), file.with_suffix(".csv")
    n_bits = 8 * codes.shape[1]
    typer.echo(f"Wrote {len(codes):,} codes of {n_bits} bits to {file}, and their items to {table}.")


def delete(collection: CollectionName, yes: _Yes = False) -> None:
    """Delete a collection, or an unfinished build. The files that it was built from stay."""
    folder = library.named.locate(collection)
    if yes or typer.confirm(f"Delete {folder}?", abort=True):
        library.named.delete(folder)


class PublicData(StrEnum):
    wiki = "wiki"
    coco = "coco"


def get(
    data: Annotated[PublicData, Argument(help="wiki: the papers' benchmark. coco: photos with captions.")],
    photos: Annotated[int | None, Option(help="coco: how many.", show_default="1000")] = None,
    encoder: Annotated[str | None, Option(help="coco: classic (the default), plain or siglip.")] = None,
    name: Annotated[str | None, Option(help="coco: the collection's name.", show_default="coco")] = None,
    overwrite: _Overwrite = False,
) -> None:
    """Download the Wiki benchmark, or make a collection of COCO photos. Finished files are kept."""
    from crossbits.cli.inputs import get_wiki
    from crossbits.datasets import coco
    from crossbits.utils.validation import check_choice, check_count

    if data == PublicData.wiki:
        if overwrite or _given(photos=photos, encoder=encoder, name=name):
            raise ValueError("wiki is a fixed set of features; the options are for coco.")
        typer.echo(f"Wiki is here: {len(get_wiki()):,} pairs. Try: crossbits evaluate wiki")
        return

    # All that can be refused is refused before the download.
    n_photos = check_count("--photos", coco.DEFAULT_PHOTOS if photos is None else photos, least=2)
    check_choice("--encoder", encoder or "classic", ("classic", "plain", "siglip"))
    folder = library.named.folder_of(coco.NAME if name is None else name)
    if library.is_collection(folder) and not overwrite:
        there = library.Collection.open(folder)
        message = f"The collection {folder.name} is already there: {there.n_pictures:,} pictures, "
        message += f"{there.encoder.title}. --overwrite builds it again, and --name builds another."
        if photos not in (None, there.n_pictures) or encoder not in (None, there.encoder.name):
            raise ValueError(message)
        typer.echo(message)
        return

    with ProgressBar() as bar:
        table = coco.fetch_coco(n_photos, progress=bar)
        built = library.Collection.build(table, folder, encoder=encoder, overwrite=overwrite, progress=bar)
    assert built.report is not None
    console.print_notes(built.report)
    if built.n_pictures < n_photos:
        warn(f"Only {built.n_pictures:,} photos could be had, not {n_photos:,}.")
    quoted = f'"{folder.name}"' if " " in folder.name else folder.name
    summary = f"Built {folder.name} from {built.n_pictures:,} photos and {len(built):,} captions."
    typer.echo(f'{summary} Try: crossbits search {quoted} --text "a train at a station"')


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _new_place(name: str, in_data_folder: bool) -> Path:
    return library.named.folder_of(name) if in_data_folder else Path(name)


def _print_report(report: "library.Report") -> None:
    console.print_notes(report)
    n_skipped = len(report.skipped)
    typer.echo(f"Added {report.added:,} items; {report.duplicates:,} already there; {n_skipped:,} skipped.")
