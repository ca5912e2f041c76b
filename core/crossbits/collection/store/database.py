"""The database's tables, rows that are checked as they are read, and file writes that survive a kill.

SQLite notices damage to its own structure, but not a flipped bit in a value. So each row has a checksum.
"""

import errno
import json
import os
import sqlite3
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

FILE = "collection.sqlite"
VERSION = 4
PAGE_BYTES = 16_384
WAIT_SECONDS = 600  # for another process
# Each also starts with `id` and ends with `checksum`. The smallest come first, to survive a truncation.
TABLES = {
    "state": ("name TEXT", "json TEXT"),
    "entries": ("data BLOB",),
    "spare_state": ("name TEXT", "json TEXT"),
    "items": (
        *("image TEXT", "text TEXT", "labels TEXT", "item_group TEXT", "credit TEXT"),
        *("origins TEXT", "copies TEXT", "picture INTEGER", "digest TEXT"),
    ),
    "codes": ("data BLOB",),
    "tags": ("json TEXT",),
    "pictures": ("digest TEXT", "thumbnail BLOB"),
    "picture_features": ("vector BLOB",),
    "text_features": ("vector BLOB",),
    "learned": ("name TEXT", "npz BLOB"),
    "file_notes": ("json TEXT",),
}
SCHEMA = [
    f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, {', '.join(columns)}, checksum INTEGER)"
    for table, columns in TABLES.items()
]
PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)
_SEEDS = {table: zlib.crc32(table.encode()) for table in TABLES}
_ERRNOS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    **dict.fromkeys((sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY), errno.EACCES),
}


class Damaged(ValueError):
    """A collection is not as it was written. The arguments are its name and the cause."""

    hint = "crossbits check --repair"

    def __str__(self) -> str:
        return "The collection {!r} is damaged: {}. Check and repair it.".format(*self.args)


def check_version(collection: str, version: int) -> None:
    if version > VERSION:
        cause = f"The collection {collection!r} has a newer format (version {version}) than this crossbits"
        raise ValueError(f"{cause} reads (version {VERSION}). Upgrade crossbits to open it.")


class Database:
    """A connection that any number of threads share. Texts are read as bytes.

    `mode` is SQLite's: "ro", "rw", "rwc" to create the file, or "ro&immutable=1" if nothing else has it.
    """

    def __init__(self, file: Path, name: str, mode: str = "ro") -> None:
        self.file, self.name, self._lock = file.absolute(), name, threading.RLock()
        with self.translating_errors():
            self.connection = _connect(self.file, mode)
        self._closing = weakref.finalize(self, self.connection.close)

    def close(self) -> None:
        with self._lock:
            self._closing()

    def create_tables(self) -> None:
        """Set a draft up, and start its transaction. It has no journal: one that fails is thrown away."""
        layout = f"page_size = {PAGE_BYTES}", "auto_vacuum = NONE", "journal_mode = OFF", "synchronous = OFF"
        for pragma in (*layout, f"application_id = {int.from_bytes(b'cbit')}", f"user_version = {VERSION}"):
            self.execute(f"PRAGMA {pragma}")
        for statement in ("BEGIN", *SCHEMA):
            self.execute(statement)

    def check_schema(self) -> None:
        """Refuse a later format, and any table, view or trigger that is not ours."""
        check_version(self.name, self.execute("PRAGMA user_version")[0][0])
        found = self.execute("SELECT ifnull(sql, '') || '' FROM sqlite_master")
        if sorted(found) != sorted((statement.encode(),) for statement in SCHEMA):
            raise Damaged(self.name, "its tables are not those of a collection")

    def execute(self, statement: str, *values: Any) -> list[tuple]:
        deadline = time.monotonic() + WAIT_SECONDS
        with self._lock, self.translating_errors():
            while self._closing.alive:
                try:
                    return self.connection.execute(statement, values).fetchall()
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK" or time.monotonic() > deadline:
                        raise
                # A killed writer has left a change half done. Only a connection that may write can undo it.
                with closing(_connect(self.file, "rw")) as writer:
                    writer.execute("PRAGMA user_version")
                time.sleep(0.01)
        raise ValueError(f"The collection {self.name!r} has been closed or deleted.")

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[None]:
        """Write all or nothing, or read one state."""
        with self._lock:
            self.execute("BEGIN")
            try:
                yield
                if writes:
                    self.execute("COMMIT")
            finally:
                if self.connection.in_transaction:
                    self.execute("ROLLBACK")

    def ids(self, table: str) -> list[int]:
        return [id for (id,) in self.execute(f"SELECT id FROM {table} ORDER BY id")]

    def intact_rows(self, table: str, ids: Sequence[int]) -> dict[int, tuple]:
        """Return by id the values of those rows that are there, and are as they were written."""
        statement = f"SELECT t.* FROM json_each(?) AS wanted CROSS JOIN {table} AS t ON t.id = wanted.value"
        found = self.execute(statement, json.dumps(list(ids)))
        return {row[0]: row[1:-1] for row in found if _checksum(table, row[0], row[1:-1]) == row[-1]}

    def rows(self, table: str, ids: Sequence[int]) -> list[tuple]:
        """Return some rows' values, all of which must be there and intact."""
        found = self.intact_rows(table, ids)
        if len(found) < len(set(ids)):
            raise Damaged(self.name, f"a row of {table} is missing or does not match its checksum")
        return [found[id] for id in ids]

    def put(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Write rows, each an id and its values, in place of any with those ids."""
        marks = ", ".join("CAST(? AS TEXT)" if column.endswith("TEXT") else "?" for column in TABLES[table])
        encoded = ((id, [_encoded(value) for value in values]) for id, *values in rows)
        checked = ((id, *values, _checksum(table, id, values)) for id, values in encoded)
        with self._lock, self.translating_errors():
            self.connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, {marks}, ?)", checked)

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Turn SQLite's errors into OSError, or else into `Damaged`."""
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # its message may quote damaged bytes
            if number := _ERRNOS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise OSError(number, os.strerror(number), self.name) from None
            raise Damaged(self.name, f"SQLite cannot read {FILE}") from None

    @contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        """Treat as damage a value that matches its checksum but makes no sense, as an upload's may."""
        try:
            yield
        except PARSE_ERRORS as error:
            if isinstance(error, Damaged) or not self._closing.alive:
                raise
            raise Damaged(self.name, f"{what} cannot be understood") from None


def _connect(file: Path, mode: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        file_uri(file, mode), WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = bytes
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the drive's own cache
    return connection


def file_uri(file: Path, mode: str) -> str:
    """Return a file's URI, in which a Windows share's host is part of the path, as SQLite wants it."""
    host_and_path = file.absolute().as_uri().removeprefix("file://")
    return f"file://{'' if host_and_path.startswith('/') else '//'}{host_and_path}?mode={mode}"


def decoded(value: bytes | None) -> Any:
    return None if value is None else value.decode(errors="surrogatepass")


def _encoded(value: Any) -> Any:
    return value.encode(errors="surrogatepass") if isinstance(value, str) else value


def _checksum(table: str, id: int, values: Iterable[Any]) -> int:
    crc = (_SEEDS[table] + id) & 0xFFFFFFFF  # so that a row fails under another id, or in another table
    for value in values:
        crc = zlib.crc32(value if type(value) is bytes else repr(value).encode(), crc)
    return crc


def write_whole(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Put `data` at `path` in one step; `durable` also waits until it is on the disk."""
    draft = path.with_name(f"{path.name}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                sync_file(file.fileno())
        for _ in range(40):  # Windows refuses for as long as a reader has the old file open
            with suppress(PermissionError):
                draft.replace(path)
                return
            time.sleep(0.05)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Wait until a folder's new names are on the disk, where the system allows that.

    They are in place already, so a failure here must not be reported as a failed change.
    """
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            sync_file(handle)
        finally:
            os.close(handle)


def sync_file(handle: int) -> None:
    """Wait until an open file is on the disk."""
    os.fsync(handle)
    if sys.platform == "darwin":  # whose fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):  # network drives do not offer it
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
