"""A table's rows as pictures, texts and labels."""

import re
from collections.abc import Mapping
from pathlib import Path

from crossbits.collection.ingest.records import Row, Skipped, Source
from crossbits.collection.ingest.sources.columns import assign_columns
from crossbits.collection.ingest.sources.grids import LIST_SEPARATOR, read_grid
from crossbits.collection.ingest.sources.locate import Locator


def read_table(
    path: Path, locator: Locator | None, chosen: Mapping[str, str], encoding: str | None
) -> Source:
    """Return one row for each caption. Without a locator, pictures are named but not looked for."""
    grid = read_grid(path, chosen, encoding)
    roles = assign_columns(grid.header, list(grid.body.values()), chosen)
    source = Source()
    for number, cells in grid.body.items():
        values = {
            role: [cells[i] for i in found if i < len(cells) and cells[i]] for role, found in roles.items()
        }
        place, name = f"row {number}", next(iter(values["image"]), None)
        texts = [text for cell in values["text"] for text in cell.split(LIST_SEPARATOR)]
        try:
            if path.suffix.lower() not in (".xlsx", ".xlsm") and any(cells[len(grid.header) :]):
                raise ValueError(
                    "The row has more cells than the header; put quotes round text that holds the separator."
                )
            if not name and not texts:
                raise ValueError("The row has neither a picture nor a text.")
            file = locator.find(name) if name and locator else None
        except ValueError as error:
            source.skipped.append(Skipped(place, name, str(error)))
            continue
        labels = tuple(dict.fromkeys(label for cell in values["label"] for label in _labels(cell)))
        group = next(iter(values["group"]), None)
        source.rows += [Row(place, name, file, text, labels, group) for text in texts or [""]]
    return source


def _labels(cell: str) -> list[str]:
    if LIST_SEPARATOR in cell:
        return cell.split(LIST_SEPARATOR)
    listed = re.fullmatch(r"\[(.*)\]", cell, re.DOTALL)  # as pandas saves a list
    parts = re.split(r"[;|,\n]", listed.group(1) if listed else cell)
    return [label for part in parts if (label := part.strip(" '\"") if listed else part.strip())]
