"""Open a collection's folder or zip, whatever its format."""

import shutil
import sqlite3
import tempfile
import threading
import weakref
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from crossbits.collection import places
from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.store import stored
from crossbits.collection.store.database import FILE, Damaged, Database
from crossbits.sources.archives import ZIP_DAMAGE, check_archive

# Each open database, with its collection's path and its file's inode.
_OPENED: weakref.WeakKeyDictionary[Database, tuple[Path, int]] = weakref.WeakKeyDictionary()
_OPENED_LOCK = threading.Lock()


def load(path: Path, known: HashedCorpus | None = None) -> HashedCorpus:
    """Return the collection in a folder or a zip. That is `known`, if no writer has changed it since."""
    places.check_is_collection(path)
    while True:
        before = places.stamp(path)
        if known and known.stamp == before:
            return known
        try:
            if database := open_database(path):
                return replace(stored.read(database), stamp=before)
            from crossbits.collection import migrate

            return replace(migrate.load(path), stamp=before)
        except Damaged:
            if places.stamp(path) == before:  # or a writer has just replaced the files
                raise


def open_database(path: Path) -> Database | None:
    """Return a collection's database, or None if it is of an older format."""
    file = path.resolve() / FILE
    if file.is_file():
        inode = file.stat().st_ino  # first, so that a replacement meanwhile is noticed
        database = Database(file, path.name)
    elif path.is_file() and (unzipped := _unzipped(path)):
        database, inode = unzipped, 0
    else:
        return None
    with _OPENED_LOCK:
        _OPENED[database] = path.resolve(), inode
    return database


def has_lost_rows(opened: HashedCorpus, path: Path) -> bool:
    """Return whether a writer has since deleted anything from a collection's folder, or replaced it."""
    with suppress(OSError, ValueError):  # a zip, or a folder with no newer state to read
        tables, inode = stored.tables_of(opened), (path / FILE).stat().st_ino
        if tables is None or _OPENED[tables.database][1] != inode:
            return True
        return stored.state(tables.database, "revision")["edition"] != tables.edition
    return False


def close_all(path: Path) -> None:
    """Close every database that was opened at a path, so that Windows can delete it."""
    with _OPENED_LOCK:
        held = [database for database, (own, _) in _OPENED.items() if own == path.resolve()]
    for database in held:
        database.close()


def _unzipped(path: Path) -> Database | None:
    with zipfile.ZipFile(path) as archive:
        if not (entry := places.database_entry(archive)):
            return None
        check_archive(archive, path.name)
        scratch = Path(tempfile.mkdtemp(prefix="crossbits-"))
        try:
            database = Database(Path(archive.extract(entry, scratch)), path.name, "ro&immutable=1")
        except ZIP_DAMAGE:
            raise Damaged(path.name, "the zip does not match its checksum") from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)  # the open file lives on, and no kill leaves it behind
    if scratch.exists():  # Windows deletes no open file
        weakref.finalize(database, _close_and_delete, database.connection, scratch)
    return database


def _close_and_delete(connection: sqlite3.Connection, scratch: Path) -> None:
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)
