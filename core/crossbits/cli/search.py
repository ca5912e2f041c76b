"""crossbits search."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crossbits.cli.console import COLLECTION_HELP, one_line, open_collection, warn

_Many = list[str] | None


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
    radius: Annotated[int | None, Option(help="Only hits within this Hamming distance.")] = None,
    rerank: Annotated[bool, Option(help="Re-rank the Hamming shortlist by real-valued features.")] = True,
    encoder: Annotated[str | None, Option(help="The sample's features: classic or siglip.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Search a collection, or the sample, with words, a picture or both."""
    from crossbits.collection import Term, hit_records, read_vectors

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
        text, image, k, terms=terms, find=find, labels=label or (), radius=radius, rerank=rerank
    )
    typed = " ".join(words for words in (text, *(term.text for term in terms)) if isinstance(words, str))
    if unknown := opened.unknown_words(typed):
        warn(f"Not in this collection's texts, so left out: {', '.join(unknown)}")
    if as_json:
        typer.echo(json.dumps(hit_records(hits), indent=2))
        return
    width = max((len(one_line(hit.image or "-")) for hit in hits), default=0)
    typer.echo(f"rank  distance  {'image':{width}}  text" if hits else "No hits.")
    for hit in hits:
        typer.echo(
            f"{hit.rank:4}  {hit.distance:8}  {one_line(hit.image or '-'):{width}}  {one_line(hit.text, 70)}"
        )


def _weighted(given: str) -> tuple[str, float]:
    match = re.fullmatch(r"(.+)\*\s*(\d*\.?\d+)", given, re.DOTALL)
    return (match.group(1).strip(), float(match.group(2))) if match else (given, 1.0)
