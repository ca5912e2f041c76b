"""crossbits search."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from crossbits.cli.console import COLLECTION_HELP, one_line, open_collection, print_path, warn

if TYPE_CHECKING:
    from crossbits.collection import Hit

_Many = list[str] | None
_TEXT_WIDTH = 70
_RERANK_HELP = "Re-rank a shortlist by real-valued features. --no-rerank alone gives Hamming order."
_WEIGHTED_HELP = "Rank by the codes alone, with each bit weighed by how sure the query is of it."


def search(
    collection: Annotated[str, Argument(help=COLLECTION_HELP)] = "sample",
    text: Annotated[str | None, Option(help="Words; finds pictures.")] = None,
    image: Annotated[Path | None, Option(help="A picture; finds texts. With --text, a joint query.")] = None,
    k: Annotated[int, Option("-k", help="The number of hits.")] = 10,
    plus: Annotated[_Many, Option(help="Words to add; 'sand*2' weights them. Repeatable.")] = None,
    minus: Annotated[_Many, Option(help="Words to subtract, weighted likewise.")] = None,
    plus_image: Annotated[_Many, Option(help="A picture to add; 'a.jpg*0.5' weights it.")] = None,
    minus_image: Annotated[_Many, Option(help="A picture to subtract.")] = None,
    text_vector: Annotated[Path | None, Option(help="A text's vector, in .npy.")] = None,
    image_vector: Annotated[Path | None, Option(help="A picture's vector, in .npy.")] = None,
    find: Annotated[str | None, Option(help="pictures or texts.", show_default="the other modality")] = None,
    label: Annotated[_Many, Option(help="Only items with this label. Repeatable.")] = None,
    folder: Annotated[str | None, Option(help="Only items in this subfolder, or below it.")] = None,
    offset: Annotated[int, Option(help="The number of hits to pass over, for a further page.")] = 0,
    radius: Annotated[int | None, Option(help="Only hits within this Hamming distance.")] = None,
    rerank: Annotated[bool | None, Option(help=_RERANK_HELP, show_default="unless --weighted")] = None,
    weighted: Annotated[bool, Option("--weighted", help=_WEIGHTED_HELP)] = False,
    encoder: Annotated[str | None, Option(help="The sample's features: classic or siglip.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    paths: Annotated[bool, Option("--paths", help="Print only the originals' paths, one a line.")] = False,
) -> None:
    """Search a collection, or the sample, with words, a picture or both."""
    from crossbits.collection import Term, read_vectors

    if paths and as_json:
        raise ValueError("Give --paths or --json, not both.")
    terms = []
    for sign, texts, images in ((1, plus, plus_image), (-1, minus, minus_image)):
        terms += [Term(text=words, weight=sign * weight) for words, weight in map(_weighted, texts or [])]
        terms += [Term(image=file, weight=sign * weight) for file, weight in map(_weighted, images or [])]
    if text_vector:
        terms.append(Term(text=read_vectors(text_vector, "text")))
    if image_vector:
        terms.append(Term(image=read_vectors(image_vector, "image")))
    if text is None and image is None and not terms:
        raise ValueError("Give --text or --image to search with.")
    opened = open_collection(collection, encoder)
    hits = opened.search(
        text,
        image,
        k,
        terms=terms,
        find=find,
        labels=label or (),
        radius=radius,
        rerank=not weighted if rerank is None else rerank,
        weighted=weighted,
        offset=offset,
        folder=folder,
    )
    typed = " ".join(words for words in (text, *(term.text for term in terms)) if isinstance(words, str))
    if unknown := opened.unknown_words(typed):
        left_out = ", ".join(unknown)
        warn(f"Not learned from this collection's texts, so left out: {left_out}.{opened.new_words_advice}")
    if as_json:
        typer.echo(hits.to_json())
    elif paths:
        for path in filter(None, (hit.path for hit in hits)):
            print_path(path)
        if n_left := sum(hit.path is None for hit in hits):
            warn(f"Left out {n_left} hit(s) that have no original file.")
    else:
        _print_table(hits)


def _print_table(hits: "list[Hit]") -> None:
    rows = [
        (
            *(str(hit.rank), str(hit.distance), one_line(hit.image or "-"), one_line(hit.text, _TEXT_WIDTH)),
            *(f"{hit.score:.4g}", str(hit.id), one_line(str(hit.path or "-"))),
        )
        for hit in hits
    ]
    header = ("rank", "distance", "image", "text", "score", "id", "path")
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in [header, *rows] if rows else []:
        typer.echo("  ".join(map(format, row, map("{}{}".format, ">><<>><", widths))).rstrip())
    if not rows:
        typer.echo("No hits.")


def _weighted(given: str) -> tuple[str, float]:
    match = re.fullmatch(r"(.+)\*\s*(\d*\.?\d+)", given, re.DOTALL)
    return (match.group(1).strip(), float(match.group(2))) if match else (given, 1.0)
