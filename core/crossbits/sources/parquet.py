"""Parquet tables, with their pictures named or embedded as Hugging Face's data sets have them."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from crossbits.sources import grids
from crossbits.sources.archives import Scratch
from crossbits.sources.folder_labels import SPLIT_COLUMNS
from crossbits.sources.grids import Grid, column_key, columns_for, count_roles
from crossbits.sources.rows import tidy

_ROWS_AT_ONCE = 64


def read_parquet(path: Path, scratch: Scratch, chosen: Mapping[str, str]) -> Grid:
    """Return the table in a file. The pictures of one column, the first or the `chosen`, go to `scratch`."""
    try:
        with pq.ParquetFile(path) as file:
            return _read_grid(path, file, scratch, chosen)
    except (pa.ArrowException, UnicodeError, OverflowError):
        raise ValueError(f"{path.name} is not readable as Parquet; it may be damaged or cut short.") from None


def _read_grid(path: Path, file: pq.ParquetFile, scratch: Scratch, chosen: Mapping[str, str]) -> Grid:
    schema = file.schema_arrow
    declared = _declared_types(schema)
    classes = {name: dict(enumerate(kind["names"])) for name, kind in declared.items() if "names" in kind}
    files = [field.name for field in schema if _holds_files(field.type)]
    others = [field.name for field in schema if field.name not in files and not _holds_vectors(field.type)]
    pictures = [name for name in files if declared.get(name, {}).get("_type", "Image") == "Image"]
    wanted = column_key(chosen.get("image", "image"))
    picture = min(pictures, key=lambda name: column_key(name) != wanted, default=None)
    # Only the columns that may be needed are read, so that no other can stop a build.
    needed = {name for name in others if count_roles([name], chosen) or column_key(name) in SPLIT_COLUMNS}
    used = [name for name in others if name in needed or name in classes]
    if not (columns_for("text", used, chosen) and (picture or columns_for("image", used, chosen))):
        strings = {field.name for field in schema if "string" in str(field.type)}  # at any depth
        used = [name for name in others if name in used or name in strings]  # may be texts or pictures' names
    grids.check_size(path.name, file.metadata.num_rows, len(used))
    scratch.count_packed(path)
    read = [picture, *used] if picture else used
    header = read + [name for name in others if name not in used]
    grid = Grid(list(map(tidy, header)), {}, roles={"image": tidy(picture)} if picture else {})
    if labels := [name for name in others if name in classes]:
        grid.roles["label"] = tidy(min(labels, key=lambda name: not count_roles([name], {})))
    batches = file.iter_batches(_ROWS_AT_ONCE, columns=read)
    for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        cells = [grids.cell_of(_with_class_names(record[name], classes.get(name))) for name in used]
        scratch.count_unpacked(path, sum(map(len, cells)))
        if picture:
            cells.insert(0, _unpack_pictures(record[picture], number, grid, path, scratch))
        if any(cells):
            grid.body[number] = cells
    return grid


def _unpack_pictures(values: Any, row: int, grid: Grid, path: Path, scratch: Scratch) -> str:
    """Write one row's pictures to files, and return a cell with their names."""
    names: list[str] = []
    for value in values if isinstance(values, list) else [values]:
        entry = value if isinstance(value, dict) else {"bytes": value}
        data, name = entry["bytes"], tidy(entry.get("path") or "")
        if data:
            scratch.count_unpacked(path, len(data))
            file = scratch.folder / f".embedded-{uuid.uuid4().hex}"
            file.write_bytes(data)
            grid.embedded[row, len(names)] = str(file)
            name = name or tidy(f"{path.name}, row {row}" + (f", picture {len(names) + 1}" if names else ""))
        if name:
            names.append(name)
    return grids.LIST_SEPARATOR.join(names)


def _holds_files(kind: pa.DataType) -> bool:
    kind = getattr(kind, "value_type", kind)  # of a list's members
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _holds_vectors(kind: pa.DataType) -> bool:
    return pa.types.is_floating(getattr(kind, "value_type", pa.null()))


def _declared_types(schema: pa.Schema) -> dict[str, dict[str, Any]]:
    """Return, by column, what Hugging Face says its values are or, if they are lists, their members."""

    def member(kind: Any) -> dict[str, Any]:
        if isinstance(kind, list):
            return member(kind[0])
        return member(kind["feature"]) if "feature" in kind else {**kind}

    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {column: member(kind) for column, kind in features.items()}
    return {}


def _with_class_names(value: Any, names: dict[int, str] | None) -> Any:
    if names and isinstance(value, list):
        return [_with_class_names(member, names) for member in value]
    return [names.get(value)] if names and isinstance(value, int) else value  # -1 means no class
