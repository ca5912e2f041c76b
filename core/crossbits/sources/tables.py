"""A table's rows as pictures, texts and labels."""

import re
from collections.abc import Mapping
from pathlib import Path

from crossbits.sources.cells import captions_in, labels_in
from crossbits.sources.columns import assign_columns
from crossbits.sources.delimited import read_delimited
from crossbits.sources.grids import Grid
from crossbits.sources.json_tables import read_json, read_json_lines
from crossbits.sources.locate import Locator
from crossbits.sources.rows import Reading, Row, Skipped, Source
from crossbits.sources.scratch import Scratch
from crossbits.sources.text_files import read_text

TABLE_SUFFIXES = frozenset(".csv .tsv .tab .txt .token .xlsx .xlsm .json .jsonl .ndjson .parquet".split())
_CODE_FENCE = re.compile(r"\A```\w*|(?<=\n)```\s*\Z")  # around a table pasted from a chat


def read_grid(path: Path, reading: Reading, scratch: Scratch) -> Grid:
    """Return the table in a file of any kind."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from crossbits.sources.workbooks import read_workbook

        return read_workbook(path, reading.columns)
    if suffix == ".parquet":
        from crossbits.sources.parquet import read_parquet  # pyarrow is a slow import

        return read_parquet(path, scratch)
    text, notes = read_text(path, reading.encoding)
    text = _CODE_FENCE.sub("", text)
    if suffix == ".json":
        grid = read_json(path, text)
    elif suffix in (".jsonl", ".ndjson"):
        grid = read_json_lines(path, text)
    else:
        grid = read_delimited(path, text, reading.columns)
    grid.notes += notes
    return grid


def table_rows(grid: Grid, locator: Locator, chosen: Mapping[str, str], prefix: str = "") -> Source:
    """Return one row for each caption. `prefix` tells this table's rows from another's."""
    roles, source = assign_columns(grid.header, list(grid.body.values()), chosen), Source(notes=[*grid.notes])
    names = (cells[i] for cells in grid.body.values() for i in roles["image"] if i < len(cells))
    source.notes += [] if grid.embedded else locator.look_further(list(filter(None, names)))
    faults = []
    for number, cells in grid.body.items():
        values = {
            role: [cells[i] for i in found if i < len(cells) and cells[i]] for role, found in roles.items()
        }
        place, name = f"{prefix}row {number}", next(iter(values["image"]), None)
        texts = [text for cell in values["text"] for text in captions_in(cell)]
        faulty = {
            role: f"{role} cell {grid.faults[number, i]}"
            for role, found in (roles.items() if grid.faults else ())
            for i in found
            if (number, i) in grid.faults
        }
        try:
            if "image" in faulty:
                raise ValueError(f"The {faulty['image']}.")
            if grid.is_delimited and any(cells[len(grid.header) :]):
                raise ValueError(
                    "The row has more cells than the header; put quotes round text that holds the separator."
                )
            if not name and not texts:
                raise ValueError("The row has neither a picture nor a text.")
            file = grid.embedded.get(number) or (locator.find(name) if name else None)
        except ValueError as error:
            source.skipped.append(Skipped(place, name, str(error)))
            continue
        faults += [f"in {place}, the {fault}" for fault in faulty.values()]
        labels = tuple(dict.fromkeys(label for cell in values["label"] for label in labels_in(cell)))
        group, credit = next(iter(values["group"]), None), "; ".join(values["credit"])
        source.rows += [Row(place, name, file, text, labels, group, credit=credit) for text in texts or [""]]
    if faults:
        source.notes.append(f"{len(faults):,} cell(s) were taken as empty: {'; '.join(faults[:3])}.")
    return source
