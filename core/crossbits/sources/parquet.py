"""Parquet tables, with their pictures named or embedded as Hugging Face's data sets have them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from crossbits.sources.archives import Scratch
from crossbits.sources.folder_labels import SPLIT_COLUMNS
from crossbits.sources.grids import (
    LIST_SEPARATOR,
    Grid,
    cell_of,
    check_size,
    columns_for,
    header_score,
    plain,
)
from crossbits.sources.rows import tidy

_ROWS_AT_ONCE = 64


def read_parquet(path: Path, scratch: Scratch, chosen: Mapping[str, str]) -> Grid:
    """Return the table in a file. The pictures of one column, the first or the `chosen`, go to `scratch`."""
    try:
        with pq.ParquetFile(path) as file:
            return _grid(path, file, scratch, chosen)
    except (pa.ArrowException, UnicodeError, OverflowError):
        raise ValueError(
            f"{path.name} is not a readable Parquet file; it may be damaged or cut short."
        ) from None


def _grid(path: Path, file: pq.ParquetFile, scratch: Scratch, chosen: Mapping[str, str]) -> Grid:
    schema, features = file.schema_arrow, _features(file.schema_arrow)
    files = [field.name for field in schema if _holds_files(field.type)]
    others = [field.name for field in schema if field.name not in files and not _holds_vectors(field.type)]
    files = [name for name in files if features.get(name, {}).get("_type", "Image") == "Image"]
    picture = min(files, key=lambda name: plain(name) != plain(chosen.get("image", "image")), default=None)
    classes = {name: dict(enumerate(kind["names"])) for name, kind in features.items() if "names" in kind}
    used = [
        name
        for name in others
        if name in classes or header_score([name], chosen) or plain(name) in SPLIT_COLUMNS
    ]
    if not (columns_for("text", used, chosen) and (picture or columns_for("image", used, chosen))):
        strings = {field.name for field in schema if "string" in str(field.type)}  # at any depth
        used = [name for name in others if name in used or name in strings]  # may be texts or pictures' names
    check_size(path, file.metadata.num_rows, len(used))
    scratch.admit(path)
    first, unused = [picture] if picture else [], [name for name in others if name not in used]
    grid = Grid(list(map(tidy, first + used + unused)), {}, roles={"image": tidy(picture)} if picture else {})
    if labels := [name for name in others if name in classes]:
        grid.roles["label"] = tidy(min(labels, key=lambda name: not header_score([name], {})))
    batches = file.iter_batches(_ROWS_AT_ONCE, columns=first + used)
    for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        cells = [cell_of(_named(record[name], classes.get(name))) for name in used]
        scratch.charge(path, sum(map(len, cells)))
        if picture:
            names: list[str] = []
            for value in record[picture] if isinstance(record[picture], list) else [record[picture]]:
                data, name = (value["bytes"], value.get("path")) if isinstance(value, dict) else (value, None)
                if data:
                    grid.embedded[number, len(names)] = scratch.keep(path, data)
                if data and not tidy(name or ""):
                    name = f"{path.name}, row {number}" + (f", picture {len(names) + 1}" if names else "")
                if name := tidy(name or ""):
                    names.append(name)
            cells.insert(0, LIST_SEPARATOR.join(names))
        if any(cells):
            grid.body[number] = cells
    return grid


def _holds_files(kind: pa.DataType) -> bool:
    kind = getattr(kind, "value_type", kind)  # of a list's members
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _holds_vectors(kind: pa.DataType) -> bool:
    return pa.types.is_floating(getattr(kind, "value_type", pa.null()))


def _features(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """Return, by column, what Hugging Face says its values are or, if they are lists, their members."""

    def member(kind: Any) -> dict[str, Any]:
        if isinstance(kind, list):
            return member(kind[0])
        return member(kind["feature"]) if "feature" in kind else {**kind}

    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {column: member(kind) for column, kind in features.items()}
    return {}


def _named(value: Any, names: dict[int, str] | None) -> Any:
    if names and isinstance(value, list):
        return [_named(member, names) for member in value]
    return [names.get(value)] if names and isinstance(value, int) else value  # -1 means no class
