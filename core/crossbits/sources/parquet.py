"""Parquet tables, with their pictures named or embedded as Hugging Face's data sets have them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from crossbits.sources.cells import cell_of
from crossbits.sources.grids import Grid, check_size
from crossbits.sources.rows import tidy
from crossbits.sources.scratch import Scratch

_ROWS_AT_ONCE = 64


def read_parquet(path: Path, scratch: Scratch) -> Grid:
    """Return the table in a file. Embedded pictures are written to `scratch`."""
    try:
        with pq.ParquetFile(path) as file:
            return _grid(path, file, scratch)
    except (pa.ArrowException, UnicodeError):
        raise ValueError(f"{path.name} is not a readable Parquet file; it may be cut short.") from None


def _grid(path: Path, file: pq.ParquetFile, scratch: Scratch) -> Grid:
    schema = file.schema_arrow
    picture = next((field.name for field in schema if _holds_files(field.type)), None)
    others = [field.name for field in schema if not (_holds_files(field.type) or _holds_vectors(field.type))]
    check_size(path, file.metadata.num_rows, len(others))
    scratch.admit(path)
    grid, class_names = Grid(["image"] * bool(picture) + list(map(tidy, others)), {}), _class_names(schema)
    for number, record in enumerate(_records(file, [picture, *others] if picture else others), 1):
        cells = [cell_of(_named(record[name], class_names.get(name))) for name in others]
        scratch.charge(path, sum(map(len, cells)))
        if picture:
            value = record[picture]
            data, name = (value["bytes"], value.get("path")) if isinstance(value, dict) else (value, None)
            if data:
                grid.embedded[number] = scratch.keep(path, data)
            cells.insert(0, tidy(name or "") or f"{path.name}, row {number}" * bool(data))
        if any(cells):
            grid.body[number] = cells
    return grid


def _records(file: pq.ParquetFile, columns: list[str]) -> Iterator[dict[str, Any]]:
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns):
        yield from batch.to_pylist()


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _holds_vectors(kind: pa.DataType) -> bool:
    return pa.types.is_floating(getattr(kind, "value_type", pa.null()))


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """Return, by column, the names that Hugging Face records for class numbers."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: dict(enumerate(kind["names"])) for column, kind in features.items() if "names" in kind
        }
    return {}


def _named(value: Any, names: dict[int, str] | None) -> Any:
    return names.get(value) if names and isinstance(value, int) else value  # -1 means no class
