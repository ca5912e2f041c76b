"""Write files so that a kill or a full disk leaves the old one or the new one."""

import errno
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_REPLACE_TRIES = 40


def write_whole(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Put `data` at `path` in one step; `durable` also waits until it is on the disk."""
    draft = path.with_name(f"{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                sync_file(file.fileno())
        _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_together(files: Mapping[Path, bytes]) -> None:
    """Make some new files, and leave none of them if an error or an interruption stops one."""
    try:
        for path, data in files.items():
            write_whole(path, data)
    except BaseException:
        for path in files:
            path.unlink(missing_ok=True)
        raise


def sync_folder(folder: Path) -> None:
    """Wait until a folder's new names are on the disk. Windows neither needs nor allows it."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            sync_file(handle)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as some shares answer for a folder
                raise
        finally:
            os.close(handle)


def sync_file(handle: int) -> None:
    """Wait until an open file is on the disk."""
    os.fsync(handle)
    if sys.platform == "darwin":  # whose fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):  # network drives do not offer it
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)


def _replace(draft: Path, path: Path) -> None:
    # Windows refuses for as long as a reader has the old file open, which is a moment.
    for _ in range(_REPLACE_TRIES):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)
