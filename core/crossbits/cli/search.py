"""crossbits search: one query from the options, or many from a file."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from crossbits.cli.console import AsJson, CollectionName, one_line, open_collection, print_path, warn
from crossbits.utils.messages import hint_of, hinted

if TYPE_CHECKING:
    from crossbits.collection import Collection, Hit, Hits

_Many = list[str] | None
_Files = list[Path] | None
_TEXT_WIDTH = 70
_QUERIES_HELP = "A file of words, one query a line, or - for standard input. Prints a line of JSON for each."
_RERANK_HELP = "Re-rank a shortlist by real-valued features. --no-rerank alone gives Hamming order."
_WEIGHTED_HELP = "Rank by the codes alone, with each bit weighed by how sure the query is of it."


def search(
    collection: CollectionName = "sample",
    text: Annotated[_Many, Option(help="Words; finds pictures. 'apple -red' subtracts.")] = None,
    image: Annotated[_Files, Option(help="A picture; finds texts. With --text, a joint query.")] = None,
    queries: Annotated[_Files, Option(help=_QUERIES_HELP, allow_dash=True)] = None,
    k: Annotated[int, Option("-k", help="The number of hits.")] = 10,
    plus: Annotated[_Many, Option(help="Words to add; 'sand*2' weights them. Repeatable.")] = None,
    minus: Annotated[_Many, Option(help="Words to subtract, weighted likewise.")] = None,
    plus_image: Annotated[_Many, Option(help="A picture to add; 'a.jpg*0.5' weights it.")] = None,
    minus_image: Annotated[_Many, Option(help="A picture to subtract.")] = None,
    text_vector: Annotated[_Files, Option(help="A text's vector, in .npy.")] = None,
    image_vector: Annotated[_Files, Option(help="A picture's vector, in .npy.")] = None,
    find: Annotated[str | None, Option(help="pictures or texts.", show_default="the other modality")] = None,
    label: Annotated[_Many, Option(help="Only items with this label. Repeatable.")] = None,
    folder: Annotated[_Many, Option(help="Only items in this subfolder, or below it.")] = None,
    offset: Annotated[int, Option(help="The number of hits to pass over, for a further page.")] = 0,
    radius: Annotated[int | None, Option(help="Only hits within this Hamming distance.")] = None,
    rerank: Annotated[bool | None, Option(help=_RERANK_HELP, show_default="unless --weighted")] = None,
    weighted: Annotated[bool, Option("--weighted", help=_WEIGHTED_HELP)] = False,
    encoder: Annotated[str | None, Option(help="The sample's features: classic, plain or siglip.")] = None,
    as_json: AsJson = False,
    paths: Annotated[bool, Option("--paths", help="Print only the originals' paths, one a line.")] = False,
) -> None:
    """Search a collection, or the sample, with words, a picture or both."""
    from crossbits.collection import Term
    from crossbits.sources.vectors import read_vectors

    query_file, words = _once("--queries", queries), _once("--text", text)
    if paths and (as_json or query_file):
        raise ValueError(f"Give --paths or {'--json' if as_json else '--queries'}, not both.")
    terms = [] if words is None else [Term(text=words)]
    if picture := _once("--image", image):
        terms.append(Term(image=picture))
    for sign, texts, images in ((1, plus, plus_image), (-1, minus, minus_image)):
        terms += [Term(text=words, weight=sign * weight) for words, weight in map(_weighted, texts or [])]
        terms += [Term(image=file, weight=sign * weight) for file, weight in map(_weighted, images or [])]
    if vector := _once("--text-vector", text_vector):
        terms.append(Term(text=read_vectors(vector, "text")))
    if vector := _once("--image-vector", image_vector):
        terms.append(Term(image=read_vectors(vector, "image")))
    if not terms and not query_file:
        raise ValueError("Give --text or --image to search with, or --queries.")
    if query_file and words is not None:
        raise ValueError("Give --text or --queries, not both. --plus adds words to every query.")
    options: dict[str, Any] = {"k": k, "offset": offset, "find": find}
    options |= {"labels": label or (), "folder": _once("--folder", folder), "radius": radius}
    options |= {"weighted": weighted, "rerank": not weighted if rerank is None else rerank}
    opened = open_collection(collection, encoder)

    def hits_of(*more: Term) -> "Hits":
        hits = opened.search(terms=[*more, *terms], **options)
        for note in hits.notes:
            warn(note)
        return hits

    if query_file:
        _answer_each(opened, _lines(query_file), hits_of)
        return
    hits = hits_of()
    if as_json:
        typer.echo(hits.to_json())
    elif paths:
        for path in filter(None, (hit.path for hit in hits)):
            print_path(path)
        if n_left := sum(hit.path is None for hit in hits):
            warn(f"Left out {n_left} hit(s) that have no original file.")
    else:
        _print_table(hits)


def _once(option: str, values: list[Any] | None) -> Any:
    if values and len(values) > 1:
        advice = " --plus adds words to one query, and --queries asks many." if option == "--text" else ""
        raise ValueError(f"{option} was given {len(values)} times; give it once.{advice}")
    return values[0] if values else None


def _lines(file: Path) -> Iterable[str]:
    from crossbits.sources.text_files import WrongEncoding, read_text

    if file == Path("-"):
        return _input_lines()
    if not file.exists():
        raise FileNotFoundError(f"There is no file {file}.")
    try:
        text = read_text(file, None)
    except WrongEncoding as error:  # whose remedy, --encoding, is no option of search
        raise ValueError(f"{file}, line {error.number}: not valid UTF-8. Save it as UTF-8.") from None
    if not text.strip():
        raise ValueError(f"{file} holds no query; write one on each line.")
    return re.split(r"[\r\n]", text)


def _input_lines() -> Iterator[str]:
    from crossbits.features.words import MAX_TEXT_LENGTH

    stream = typer.get_text_stream("stdin", "utf-8-sig", "replace")
    for number, line in enumerate(iter(lambda: stream.readline(MAX_TEXT_LENGTH + 1), ""), 1):
        if len(line.rstrip("\n")) > MAX_TEXT_LENGTH:  # and its end may never come
            cause = f"Line {number:,} of standard input has more than {MAX_TEXT_LENGTH:,} characters"
            raise ValueError(f"{cause}; write one query on each line.")
        yield line


def _answer_each(opened: "Collection", lines: Iterable[str], hits_of: "Callable[..., Hits]") -> None:
    """Print a line for each query as it comes. One that fails gets its cause, and the others go on."""
    from crossbits.collection import Term
    from crossbits.sources.rows import tidy

    causes = []
    for line in filter(None, map(tidy, lines)):
        record: dict[str, Any] = {"query": line, "hits": []}
        try:
            opened.refresh()
            record["hits"] = hits_of(Term(text=line)).records()
        except (ValueError, OSError) as error:
            record["error"] = str(error)
            causes.append(hinted(str(error), hint_of(error)))
        typer.echo(json.dumps(record))  # which flushes
    if causes:
        message = f"{len(causes):,} of the queries could not be answered. The first: {causes[0]}"
        raise ValueError(hinted(message, hint_of(causes[0])))


def _print_table(hits: "list[Hit]") -> None:
    rows = [["rank", "distance", "image", "text", "stands_out", "score", "id", "path"]]
    for hit in hits:
        cells = [hit.rank, hit.distance, hit.image or "-", one_line(hit.text, _TEXT_WIDTH)]
        cells += ["yes" if hit.stands_out else "no", f"{hit.score:.4g}", hit.id, hit.path or "-"]
        rows.append([one_line(str(cell)) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(">><<<>><", widths, strict=True)]  # numbers go right
    table = "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)
    typer.echo(table if hits else "No hits.")


def _weighted(given: str) -> tuple[str, float]:
    match = re.fullmatch(r"(.+)\*\s*(\d*\.?\d+)", given, re.DOTALL)
    return (match.group(1).strip(), float(match.group(2))) if match else (given, 1.0)
