"""Open a collection's folder or zip, whatever its format."""

import shutil
import sqlite3
import tempfile
import threading
import weakref
import zipfile
from contextlib import suppress
from pathlib import Path

from crossbits.collection import places
from crossbits.collection.model.items import HashedCorpus
from crossbits.collection.store import stored
from crossbits.collection.store.database import FILE, Damaged, Database
from crossbits.collection.store.stored import Stored
from crossbits.sources.archives import ZIP_DAMAGE, check_archive

# Each database that was opened, with its place and its file's number, while anything made from it is in use.
_OPENED: weakref.WeakKeyDictionary[Database, tuple[Path, int]] = weakref.WeakKeyDictionary()
_OPENED_LOCK = threading.Lock()


def load(path: Path) -> HashedCorpus:
    """Return the collection in a folder or a zip."""
    return open_stored(path).hashed


def open_stored(path: Path) -> Stored:
    """Do as `load` does, and return too the stamp that the collection had before it was read."""
    places.check_is_collection(path)
    while True:
        before = places.stamp(path)
        try:
            if database := open_database(path):
                return stored.read(database)._replace(stamp=before)
            from crossbits.collection import migrate

            return Stored(migrate.load(path), None, stamp=before)
        except Damaged:
            if places.stamp(path) == before:  # or a writer has just replaced the files
                raise


def open_database(path: Path) -> Database | None:
    """Return a collection's database, or None if it is of an older format."""
    if path.is_file():
        database, inode = _unzipped(path), 0
    elif (file := path.resolve() / FILE).is_file():
        inode, database = file.stat().st_ino, Database(file, path.name)
    else:
        return None
    if database:
        with _OPENED_LOCK:
            _OPENED[database] = path.resolve(), inode
    return database


def has_lost_rows(opened: Stored, path: Path) -> bool:
    """Return whether a writer has since deleted anything from a collection's folder, or replaced it."""
    if not path.is_dir():
        return False
    with suppress(OSError, ValueError):  # then there is nothing better to take on
        inode = (path / FILE).stat().st_ino
        if opened.tables is None or _OPENED[database := opened.tables.database][1] != inode:
            return True
        return stored.state(database, "revision")["edition"] != opened.edition
    return False


def close_all(path: Path) -> None:
    """Let go of all that was opened at a path, which Windows can then delete, and nobody can read."""
    with _OPENED_LOCK:
        held = [database for database, (place, _) in _OPENED.items() if place == path.resolve()]
    for database in held:
        database.close()


def _unzipped(path: Path) -> Database | None:
    with zipfile.ZipFile(path) as archive:
        if not (entry := places.zip_entry(archive, FILE)):
            return None
        check_archive(archive, path.name)
        scratch = Path(tempfile.mkdtemp(prefix="crossbits-"))
        try:
            with archive.open(entry) as packed, (scratch / FILE).open("wb") as file:
                shutil.copyfileobj(packed, file)
            database = Database(scratch / FILE, path.name, "ro&immutable=1")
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
