"""Downloads that show progress, can be cancelled and say why they failed.

Worker threads wait for the network and the caller's thread reports, so a silent host cannot delay a cancel.
"""

import os
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import filelock
import pooch
import requests
from urllib3 import Retry

from crossbits.utils.messages import Progress
from crossbits.utils.paths import data_folder

T = TypeVar("T")
BUSY = (429, 500, 502, 503, 504)
TIMEOUTS = (5, 30)  # seconds to connect, and of silence after that
_REPORT_SECONDS = 0.1

pooch.get_logger().setLevel("WARNING")  # it would print each address and path


def folder_of(name: str) -> Path:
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
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=_REPORT_SECONDS)
        except filelock.Timeout:
            progress("Waiting for another download of the same data", 0, 0)
    try:
        for unfinished in (*folder.glob("tmp*"), *folder.glob("*.part")):  # what a killed download left
            with suppress(OSError):
                unfinished.unlink()
        yield
    finally:
        lock.release()


def session() -> requests.Session:
    """Return a session that waits out a busy host: for half a minute, or for as long as the host asks."""
    tries: dict[str, Any] = {"total": 5, "connect": 1, "read": 1, "other": 0}
    retry = Retry(**tries, status_forcelist=BUSY, backoff_factor=1, retry_after_max=60, raise_on_status=False)
    http = requests.Session()
    for scheme in ("http://", "https://"):
        http.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return http


def awaited(result: "AsyncResult[T]", report: Callable[[], None]) -> T:
    """Return another thread's result, and call `report` until it is ready."""
    report()
    while not result.ready():
        result.wait(_REPORT_SECONDS)
        report()
    return result.get()


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status behind an error of requests or of the hub's client, if the host answered."""
    answers = (getattr(cause, "response", None) for cause in _causes(error))
    return next((answer.status_code for answer in answers if answer is not None), None)


def explain(error: BaseException, url: str) -> str:
    """Return why a download failed, and what to do."""
    host = urlsplit(url).hostname
    if any(isinstance(cause, ssl.SSLError | requests.exceptions.SSLError) for cause in _causes(error)):
        return (
            f"The secure connection (TLS) to {host} failed. If this network has a sign-in page, sign in. "
            "If it inspects traffic, name its certificate in SSL_CERT_FILE and REQUESTS_CA_BUNDLE."
        )
    route, remedy = f"{host}", "Check that you are online and past any sign-in page"
    if requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url)):
        route, remedy = f"{host} through the proxy", "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
    if status := status_of(error):
        return f"The request to {route} was answered {status}. Try again later; finished files are kept."
    detail = " ".join(str(list(_causes(error))[-1]).split()).rstrip(".")
    return f"The download from {route} failed: {detail}. {remedy}, and try again; finished files are kept."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def fetch_file(url: str, sha256: str, folder: Path, report: Callable[[int, int], None], unit: int) -> Path:
    """Return a file with this checksum, downloading it if need be. `report` counts in `unit` bytes."""
    name, stopped, done, total = url.rpartition("/")[2], threading.Event(), 0, 0

    def save(url: str, path: str, _: object) -> None:
        """pooch's own downloader takes no session, and cannot be stopped."""
        nonlocal done, total
        with session() as http, http.get(url, stream=True, timeout=TIMEOUTS) as answer:
            answer.raise_for_status()
            total = int(answer.headers.get("Content-Length", 0))
            with Path(path).open("wb") as file:
                for piece in answer.iter_content(1 << 16):
                    if stopped.is_set():
                        raise CancelledError
                    file.write(piece)
                    done = answer.raw.tell()

    def fetch() -> str:
        files = pooch.create(folder, "", registry={name: sha256}, urls={name: url}, retry_if_failed=1)
        try:
            return files.fetch(name, downloader=save)
        except requests.RequestException as error:
            raise ConnectionError(explain(error, url)) from error
        except ValueError as error:
            raise OSError(
                f"{name} arrived with the wrong checksum, so it was deleted. If this network has a sign-in "
                "page, sign in and try again. Otherwise the host serves another file than the one expected."
            ) from error

    with ThreadPool(1) as pool:
        try:
            return Path(awaited(pool.apply_async(fetch), lambda: report(done // unit, -(-total // unit))))
        finally:
            stopped.set()
