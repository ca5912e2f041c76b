"""Write files so that a kill or a full disk leaves the old one or the new one."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crossbits.utils.serialise import freeze, thaw


def write_whole(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Put `data` at `path` in one step; `durable` also waits until it is on the disk."""
    draft = path.with_name(f"{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Wait until a folder's new names are on the disk. Windows neither needs nor allows it."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def pack_arrays(arrays: Mapping[str, Any], *, compress: bool = False) -> bytes:
    """Return arrays as the bytes of an .npz file."""
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, np.ndarray]:
    """Undo `pack_arrays`."""
    with np.load(io.BytesIO(data), allow_pickle=False) as loaded:
        return dict(loaded)


def pack_state(value: Any) -> bytes:
    """Return anything that can be frozen as one .npz file, whose array "json" describes the others."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(freeze(value, arrays))
    return pack_arrays({**arrays, "json": np.frombuffer(text.encode(), np.uint8)})


def unpack_state(data: bytes) -> Any:
    """Undo `pack_state`."""
    arrays = unpack_arrays(data)
    return thaw(json.loads(arrays["json"].tobytes()), arrays)


def join_blobs(blobs: list[bytes]) -> dict[str, np.ndarray]:
    """Return byte strings as two arrays: all the bytes, and where each string ends."""
    return {
        "bytes": np.frombuffer(b"".join(blobs), np.uint8),
        "ends": np.cumsum([len(b) for b in blobs], dtype=np.int64),
    }


def split_blobs(arrays: Mapping[str, np.ndarray]) -> list[bytes]:
    """Undo `join_blobs`."""
    return [blob.tobytes() for blob in np.split(arrays["bytes"], arrays["ends"])[:-1]]
