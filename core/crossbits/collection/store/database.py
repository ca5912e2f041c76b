"""The database's tables, rows that are checked as they are read, and writes that survive a kill.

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
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

_REPLACE_TRIES = 40
FILE, VERSION, APPLICATION_ID, PAGE_BYTES = "collection.sqlite", 4, 0x63626974, 16_384
# Each also starts with `id` and ends with `checksum`. The smallest come first, where a cut spares them.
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
_SEEDS = {table: zlib.crc32(table.encode()) for table in TABLES}
WAIT_SECONDS = 600  # for another process
_ERRNOS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    **dict.fromkeys((sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY), errno.EACCES),
}
NOT_UNDERSTOOD = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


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


class Damaged(ValueError):
    """A collection is not as it was written."""

    hint = "crossbits check --repair"

    def __init__(self, collection: str, cause: object) -> None:
        super().__init__(collection, cause)

    def __str__(self) -> str:
        collection, cause = self.args
        return f"The collection {collection!r} is damaged: {cause}. Check and repair it."


def newer_format(collection: str, version: object) -> ValueError:
    """Return the error for a collection that a later release wrote."""
    return ValueError(
        f"The collection {collection!r} has a newer format (version {version}) than "
        f"this crossbits reads (version {VERSION}). Upgrade crossbits to open it."
    )


class Database:
    """A connection that any number of threads share. Texts are read as bytes.

    `mode` is SQLite's: "ro", "rw", "rwc" to create the file, or "ro&immutable=1" if nothing else has it.
    """

    def __init__(self, file: Path, name: str, mode: str = "ro") -> None:
        self.file, self.name, self._lock = file.absolute(), name, threading.RLock()
        with self.explained():
            self.connection = connect(self.file, mode)
        self._closing = weakref.finalize(self, self.connection.close)

    def close(self) -> None:
        """Let go of the file, after which Windows can move or delete it."""
        with self._lock:
            self._closing()

    def check_schema(self) -> None:
        """Refuse a later format, and any table, view or trigger that is not ours."""
        if (version := self.execute("PRAGMA user_version")[0][0]) > VERSION:
            raise newer_format(self.name, version)
        if sorted(self.execute("SELECT ifnull(sql, '') || '' FROM sqlite_master")) != sorted(
            (statement.encode(),) for statement in SCHEMA
        ):
            raise Damaged(self.name, "its tables are not those of a collection")

    def execute(self, statement: str, *values: Any) -> list[tuple]:
        """Return a statement's rows."""
        deadline = time.monotonic() + WAIT_SECONDS
        with self._lock, self.explained():
            while self._closing.alive:
                try:
                    return self.connection.execute(statement, values).fetchall()
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK" or time.monotonic() > deadline:
                        raise
                roll_back(self.file)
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
        """Return the ids of a table's rows, rising."""
        return [id for (id,) in self.execute(f"SELECT id FROM {table} ORDER BY id")]

    def intact_rows(self, table: str, ids: Sequence[int]) -> dict[int, tuple]:
        """Return by id the values of those rows that are there, and are as they were written."""
        statement = f"SELECT t.* FROM json_each(?) AS wanted CROSS JOIN {table} AS t ON t.id = wanted.value"
        found = self.execute(statement, json.dumps(list(ids)))
        return {row[0]: values for row in found if _checksum(table, row[0], values := row[1:-1]) == row[-1]}

    def rows(self, table: str, ids: Sequence[int]) -> list[tuple]:
        """Return some rows' values, all of which must be there and intact."""
        found = self.intact_rows(table, ids)
        try:
            return [found[id] for id in ids]
        except KeyError:
            raise Damaged(self.name, f"a row of {table} is missing or does not match its checksum") from None

    def put(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """Write rows, each an id and its values, in place of any with those ids."""
        marks = ", ".join("CAST(? AS TEXT)" if column.endswith("TEXT") else "?" for column in TABLES[table])
        encoded = ((id, [_encoded(value) for value in values]) for id, *values in rows)
        with self._lock, self.explained():
            self.connection.executemany(
                f"INSERT OR REPLACE INTO {table} VALUES (?, {marks}, ?)",
                ((id, *values, _checksum(table, id, values)) for id, values in encoded),
            )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn SQLite's errors into the system's, or else into damage."""
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:  # its message may quote damaged bytes
            if number := _ERRNOS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise OSError(number, os.strerror(number), self.name) from None
            raise Damaged(self.name, f"SQLite cannot read {FILE}") from None

    @contextmanager
    def understood(self, what: str) -> Iterator[None]:
        """Treat as damage a value that matches its checksum but makes no sense, as an upload's may."""
        try:
            yield
        except Damaged:
            raise
        except NOT_UNDERSTOOD:
            if not self._closing.alive:
                raise
            raise Damaged(self.name, f"{what} cannot be understood") from None


def connect(file: Path, mode: str) -> sqlite3.Connection:
    """Return a connection that starts no transaction of its own accord."""
    connection = sqlite3.connect(
        address(file, mode), WAIT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = bytes
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA fullfsync = ON")  # macOS's plain fsync stops at the drive's own cache
    return connection


def address(file: Path, mode: str) -> str:
    """Return a file's URI, in which a Windows share's host is part of the path, as SQLite wants it."""
    host_and_path = file.absolute().as_uri().removeprefix("file://")
    return f"file://{'' if host_and_path.startswith('/') else '//'}{host_and_path}?mode={mode}"


def roll_back(file: Path) -> None:
    """Undo what a killed writer left half done, which only a connection that may write can do."""
    with closing(connect(file, "rw")) as connection:
        connection.execute("PRAGMA user_version")


def decoded(value: bytes | None) -> Any:
    """Return a text that was read as bytes."""
    return None if value is None else value.decode(errors="surrogatepass")


def _encoded(value: Any) -> Any:
    return value.encode(errors="surrogatepass") if isinstance(value, str) else value


def _checksum(table: str, id: int, values: Iterable[Any]) -> int:
    crc = (_SEEDS[table] + id) & 0xFFFFFFFF  # so that a row fails in any other place
    for value in values:
        crc = zlib.crc32(value if type(value) is bytes else repr(value).encode(), crc)
    return crc
