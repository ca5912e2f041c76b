"""JSON Lines, JSON arrays of records, and the caption files of COCO and of Karpathy's splits."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from crossbits.sources.cells import MAX_DEPTH, cell_of
from crossbits.sources.columns import names_picture
from crossbits.sources.grids import Grid, NotATable, check_size
from crossbits.sources.rows import tidy

MAX_KEYS = 1_000


def read_json_lines(path: Path, text: str) -> Grid:
    """Return the table in a text with one object a line."""
    lines = ((n, line) for n, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip())
    advice = "; give one object a line"
    return _grid(path, ((n, parse_json(line, f"{path.name}, row {n}", advice)) for n, line in lines))


def read_json(path: Path, text: str) -> Grid:
    """Return the table in a JSON document. Its rows are numbered as its records are."""
    first, _, rest = text.strip().partition("\n")
    if first.rstrip().endswith("}") and rest.lstrip().startswith("{"):  # JSON Lines under the shorter name
        return read_json_lines(path, text)
    document = parse_json(text, path.name)
    try:
        records, is_data_set = _records(document)
    except (KeyError, TypeError, AttributeError, ValueError):
        raise NotATable(
            f"{path.name} holds no table of captions. Give an array of records, or a caption file of COCO "
            "or of Karpathy's splits."
        ) from None
    grid = _grid(path, enumerate(records, 1))
    grid.is_data_set = is_data_set
    return grid


def parse_json(text: str, where: str, advice: str = "") -> Any:
    """Return a JSON value with its numbers as they were typed."""
    try:
        return json.loads(tidy(text), parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError(f"{where}: a value is nested more than {MAX_DEPTH} deep.") from None
    except json.JSONDecodeError as error:
        line = f", line {error.lineno}" * (error.lineno > 1)
        raise ValueError(f"{where}{line}: not valid JSON ({error.msg}){advice}.") from None


def _records(document: Any) -> tuple[list[dict[str, Any]], bool]:
    """Return a document's records, and whether it has a data set's layout."""
    if isinstance(document, list):
        return [{**record} for record in document], False
    if "images" in document and "annotations" in document:
        captions: dict[str, list[str]] = {}
        for annotation in document["annotations"]:
            captions.setdefault(annotation["image_id"], []).append(annotation["caption"])
        images = document["images"]
        return [{"image": image["file_name"], "text": captions.get(image["id"])} for image in images], True
    if document and all(map(names_picture, document)):
        return [{"image": name, "text": text} for name, text in document.items()], False
    (records,) = (value for value in document.values() if isinstance(value, list))  # as in {"data": [...]}
    if all("sentences" in record and "filename" in record for record in records):
        return [
            {"image": image["filename"], "text": image["sentences"], "split": image.get("split")}
            for image in records
        ], True
    return _records(records)


def _grid(path: Path, records: Iterable[tuple[int, Any]]) -> Grid:
    columns: dict[str, int] = {}
    body: dict[int, list[str]] = {}
    for number, record in records:
        where = f"{path.name}, row {number}"
        if not isinstance(record, dict):
            raise ValueError(f'{where}: each line must be an object, like {{"image": "a.jpg"}}.')
        try:
            cells = {columns.setdefault(tidy(key), len(columns)): cell_of(record[key]) for key in record}
        except ValueError as error:
            raise ValueError(f"{where}: {error}.") from None
        if len(columns) > MAX_KEYS:
            raise ValueError(
                f"{where}: the records have more than {MAX_KEYS:,} different keys, which is the limit. "
                'Give each the same ones, like {"image": "a.jpg", "text": "a dog"}.'
            )
        if any(cells.values()):
            body[number] = [cells.get(column, "") for column in range(len(columns))]
            check_size(path, len(body), len(columns))
    if not columns:
        raise NotATable(f"{path.name} is empty.")
    return Grid(list(columns), body)
