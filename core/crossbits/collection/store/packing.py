"""Arrays, fitted state and byte strings as .npz files, without pickle."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.utils.serialise import deserialise, serialise


def pack_arrays(arrays: Mapping[str, Any], *, compress: bool = False) -> bytes:
    """Return arrays as the bytes of an .npz file."""
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes | Path) -> dict[str, np.ndarray]:
    """Return the arrays in an .npz file, given its path or its bytes."""
    with np.load(data if isinstance(data, Path) else io.BytesIO(data), allow_pickle=False) as loaded:
        return dict(loaded)


def pack_state(value: Any, **arrays: np.ndarray) -> bytes:
    """Return anything that can be serialised as one .npz file, whose array "json" describes the others."""
    text = json.dumps(serialise(value, arrays))
    return pack_arrays({**arrays, "json": np.frombuffer(text.encode(), np.uint8)})


def unpack_serialised(data: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the JSON and the arrays that `pack_state` stored."""
    arrays = unpack_arrays(data)
    return json.loads(arrays["json"].tobytes()), arrays


def unpack_state(data: bytes) -> Any:
    """Undo `pack_state`."""
    return deserialise(*unpack_serialised(data))


def join_blobs(blobs: list[bytes]) -> dict[str, np.ndarray]:
    """Return byte strings as two arrays: all the bytes, and where each string ends."""
    return {
        "bytes": np.frombuffer(b"".join(blobs), np.uint8),
        "ends": np.cumsum([len(b) for b in blobs], dtype=np.int64),
    }


def split_blobs(arrays: Mapping[str, np.ndarray]) -> list[bytes]:
    """Undo `join_blobs`."""
    return [blob.tobytes() for blob in np.split(arrays["bytes"], arrays["ends"])[:-1]]
