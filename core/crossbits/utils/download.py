"""Downloads that report, stop and resume.

Other threads wait for the network while the caller's reports, so that a silent host cannot delay a stop.
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from crossbits.utils.paths import data_folder
from crossbits.utils.progress import Progress

if TYPE_CHECKING:  # the libraries are slow imports, so each waits until it is used
    import requests

T = TypeVar("T")
_TIMEOUTS = (5, 30)  # seconds to connect, and of silence after that
_REPORT_SECONDS = 0.1
_PIECE_BYTES = 1 << 16


def folder_of(name: str) -> Path:
    """Return where a data set's files are kept."""
    return data_folder().absolute() / "datasets" / name


def address(variable: str, default: str) -> str:
    """Return the mirror that an environment variable names, or else the usual host."""
    url = os.environ.get(variable) or default
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError(f"{variable} must be an address that starts with http:// or https://, got {url!r}.")
    return url.rstrip("/")


@contextmanager
def locked(folder: Path, progress: Progress) -> Iterator[None]:
    """Wait until nobody else is fetching into this folder, and keep them out."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_REPORT_SECONDS)
        except filelock.Timeout:
            progress("Waiting for another download of the same data", 0, 0)
    try:
        yield
    finally:
        lock.release()


def get(url: str, start: int = 0) -> "requests.Response":
    """Ask for a file from byte `start` on. The body is read later."""
    import requests

    # Uncompressed, so that the bytes counted are the file's.
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
    return requests.get(url, headers=headers, stream=True, timeout=_TIMEOUTS)


def awaited(result: "AsyncResult[T]", report: Callable[[], None]) -> T:
    """Return another thread's result, and report while it is not there."""
    report()
    while not result.ready():
        result.wait(_REPORT_SECONDS)
        report()
    return result.get()


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn the network's faults into one message."""
    import requests

    host, remedy = urlsplit(url).hostname, "try again; what has arrived is kept."
    try:
        yield
    except requests.HTTPError as error:
        assert error.response is not None
        answer, name = error.response, str(error.response.url).rpartition("/")[2]
        raise OSError(
            f"{host} answered {answer.status_code} {answer.reason} when asked for {name}. Later, {remedy}"
        ) from error
    except requests.RequestException as error:
        raise ConnectionError(
            f"Could not download from {host}: it cannot be reached, or the connection broke. "
            f"Check that you are online, and {remedy}"
        ) from error


def fetch_file(url: str, sha256: str, folder: Path, report: Callable[[int, int], None]) -> Path:
    """Return a file with this checksum, downloading what is missing. `report` gets bytes done and in all."""
    path = folder / url.rpartition("/")[2]
    if has_checksum(path, sha256):
        return path
    part = path.with_name(f"{path.name}.part")
    with explained(url):
        _complete(part, url, report)
    if not has_checksum(part, sha256):
        part.unlink()
        raise OSError(
            f"{path.name} arrived with the wrong checksum, so it was deleted. Try again; "
            "if that does not help, the host serves another file than the one expected."
        )
    return part.replace(path)


def has_checksum(path: Path, sha256: str) -> bool:
    """Return whether a file is there, and has this checksum."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256.lower()


def _complete(part: Path, url: str, report: Callable[[int, int], None]) -> None:
    """Append the rest of a file to its first part."""
    import requests

    with ThreadPool(1) as pool, part.open("ab") as file:
        total = 0
        while True:
            before = file.tell()
            pieces = _pieces(url, before)
            try:
                while piece := awaited(
                    pool.apply_async(partial(next, pieces, None)), partial(report, file.tell(), total)
                ):
                    start, total, data = piece
                    if start < file.tell():  # the host does not do ranges
                        file.truncate(start)
                        file.seek(start)
                    file.write(data)
                return
            except requests.RequestException:
                if file.tell() <= before:  # a connection that broke after bringing something gets another go
                    raise


def _pieces(url: str, start: int) -> Iterator[tuple[int, int, bytes]]:
    """Yield each piece's place in the file, the file's length (0 if unknown), and the piece."""
    with get(url, start) as answer:
        if answer.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # all of it had arrived
        answer.raise_for_status()
        start, total = (start if answer.status_code == HTTPStatus.PARTIAL_CONTENT else 0), 0
        with suppress(KeyError, ValueError):
            total = start + int(answer.headers["Content-Length"])
        for data in answer.iter_content(_PIECE_BYTES):
            yield start, total, data
            start += len(data)


def write_whole(path: Path, data: bytes) -> None:
    """Write a file so that it is never seen half done."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    draft.write_bytes(data)
    draft.replace(path)
