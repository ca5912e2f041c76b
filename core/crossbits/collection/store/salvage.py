"""Find a database's damage, and read the rows that are intact, for a repair."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crossbits.collection.model.history import History, RemovedItems
from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, HashedCorpus, Item, codes_again, key_of
from crossbits.collection.store import packing, stored
from crossbits.collection.store.database import PAGE_BYTES, TABLES, Damaged, Database, decoded
from crossbits.collection.store.draft import new_draft
from crossbits.features.encoder import Encoder
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import Matrix, code_bytes
from crossbits.utils.messages import Progress, silent
from crossbits.utils.serialise import deserialise

LOST_REMOVALS = (
    "The list of removed items is lost. The next sync will bring back those that were removed by hand, "
    "and any that return will get new ids."
)
_ROWS_AT_ONCE = 256


class Entry(NamedTuple):
    """What is known of an item even without its own row."""

    identity_key: int
    picture: int  # the picture's id, or -1
    has_text_features: bool


@dataclass
class ReadableParts:
    """What can be read of a collection. Whatever may not be as it was written is left out."""

    history: History
    settings: Any = None  # the encoder before it learned, the method and its parameters
    encoder: Encoder | None = None
    model: StoredModel | None = None
    means: list[Matrix] | None = None
    # By an item's id.
    entries: dict[int, Entry] = field(default_factory=dict)
    items: dict[int, Item] = field(default_factory=dict)
    text_features: dict[int, Matrix] = field(default_factory=dict)
    codes: dict[int, bytes] = field(default_factory=dict)
    # By a picture's id.
    digests: dict[int, str] = field(default_factory=dict)
    thumbnails: dict[int, bytes] = field(default_factory=dict)
    picture_features: dict[int, Matrix] = field(default_factory=dict)
    n_unknown: int = 0  # items of which not even the id is left
    losses: list[str] = field(default_factory=list)

    def corpus(self) -> Corpus:
        """Return the items of `entries`, in memory. None may lack its row, or its picture's features."""
        assert self.encoder is not None
        ids = sorted(self.entries)
        pictures = sorted({entry.picture for entry in self.entries.values()} - {-1})
        row_of = {picture: row for row, picture in enumerate(pictures)}
        widths = [len(next(iter(own.values()), ())) for own in (self.picture_features, self.text_features)]
        widths = self.model.n_features_ if self.model else widths
        picture_features = np.array([self.picture_features[picture] for picture in pictures], np.float16)
        no_text = np.zeros(widths[TEXTS] or widths[PICTURES], np.float16)
        return Corpus(
            self.encoder,
            [replace(self.items[id], picture=row_of.get(self.entries[id].picture)) for id in ids],
            [self.digests[picture] for picture in pictures],
            [self.thumbnails.get(picture, b"") for picture in pictures],
            picture_features.reshape(len(pictures), widths[PICTURES]),
            np.array([self.text_features.get(id, no_text) for id in ids], np.float16),
            self.history,
        )

    def hashed(self, corpus: Corpus, progress: Progress = silent) -> HashedCorpus:
        """Return that corpus under the stored model, with its codes, of which the lost are made again."""
        assert self.model is not None
        if self.means:
            vars(corpus)["means"] = self.means
        ids, width = corpus.ids.tolist(), code_bytes(self.model.n_bits)
        is_intact = np.array([id in self.codes for id in ids])
        codes = np.zeros((2, len(ids), width), np.uint8)
        if not is_intact.all():
            codes = codes_again(corpus, self.model.estimator, progress).codes
        intact = np.frombuffer(b"".join(self.codes.get(id, b"") for id in ids), np.uint8)
        codes[:, is_intact] = intact.reshape(-1, 2, width).transpose(1, 0, 2)
        return HashedCorpus(corpus, self.model, codes)


def find_damage(database: Database, progress: Progress) -> list[str]:
    """Read every row, and return what is wrong."""
    needed: dict[str, Sequence[int]] = {"learned": range(len(packing.LEARNED))}
    needed |= dict.fromkeys(("state", "spare_state"), range(len(packing.STATE)))
    causes, cause_on_opening = [], []
    try:
        tables = stored.tables_of(stored.read(database))
    except Damaged as damage:
        cause_on_opening.append(damage.args[1])
    else:
        assert tables is not None
        needed |= dict.fromkeys(("codes", "tags"), tables.chunk_ids)
        needed |= dict.fromkeys(("pictures", "picture_features"), tables.picture_ids.tolist())
        needed["items"] = tables.ids.tolist()
        needed["text_features"] = tables.ids[tables.entries["has_text_features"]].tolist()
    try:
        database.check_schema()
        for done, table in enumerate(TABLES):
            ids, n_intact = needed.get(table) or database.ids(table), 0
            for start in range(0, len(ids), _ROWS_AT_ONCE):
                progress("Checking the tables", done, len(TABLES))
                n_intact += len(_intact_rows(database, table, ids[start : start + _ROWS_AT_ONCE]))
            if n_intact < len(ids):
                causes.append(f"{len(ids) - n_intact:,} row(s) of {table} are missing or not as written")
        if not causes and database.execute("PRAGMA integrity_check(1)") != [(b"ok",)]:
            causes.append("SQLite finds a fault in the file's structure")
    except Damaged as damage:
        causes.append(damage.args[1])
    return causes or cause_on_opening


def readable_parts(file: Path, scratch: Path) -> ReadableParts | None:
    """Return what is left in a database, or None if its history is not."""
    with _readable(file, scratch) as database:
        found = {**_intact_table(database, "spare_state"), **_intact_table(database, "state")}
        state = {packing.STATE[id]: json.loads(value) for id, (_, value) in found.items()}
        if "history" not in state:
            return None
        removed = packing.removed_from(state["removed"]) if "removed" in state else RemovedItems()
        notes = {source: json.loads(own) for source, (own,) in _intact_table(database, "file_notes").items()}
        history = packing.history_from(state["history"], removed=lambda: removed, file_notes=lambda: notes)
        parts = ReadableParts(history, deserialise(state.get("settings"), {}))
        if "removed" not in state and history.next_id > state["history"]["n_items"]:
            parts.losses.append(LOST_REMOVALS)
        for id, (_, npz) in _intact_table(database, "learned").items():
            name, serialised = packing.LEARNED[id], packing.unpack_serialised(npz)
            setattr(parts, name, StoredModel(*serialised) if name == "model" else deserialise(*serialised))
        _read_items(database, parts)
        parts.n_unknown = state["history"]["n_items"] - len(parts.entries)
    return parts


def _read_items(database: Database, parts: ReadableParts) -> None:
    ids = range(parts.history.next_id)
    chunks = range(len(ids) // packing.IDS_A_CHUNK + 1)
    parts.text_features = _intact_vectors(database, "text_features", ids)
    for id, values in _intact_rows(database, "items", ids).items():
        parts.items[id] = packing.item_from(id, values, None)
        picture, digest = values[-2], decoded(values[-1])
        identity = key_of((digest, parts.items[id].text))
        parts.entries[id] = Entry(identity, picture if digest else -1, id in parts.text_features)
        if digest:
            parts.digests[picture] = digest
    for (data,) in _intact_rows(database, "entries", chunks).values():
        listed = np.frombuffer(data, packing.ENTRY)[["id", *Entry._fields]].tolist()
        parts.entries |= {id: Entry(*entry) for id, *entry in listed}
    pictures = sorted({entry.picture for entry in parts.entries.values()} - {-1})
    parts.picture_features = _intact_vectors(database, "picture_features", pictures)
    for picture, (digest, thumbnail) in _intact_rows(database, "pictures", pictures).items():
        parts.digests[picture], parts.thumbnails[picture] = decoded(digest), thumbnail
    codes = _intact_rows(database, "codes", chunks)
    size = 2 * code_bytes(parts.model.n_bits if parts.model else 0)
    for chunk, run in groupby(sorted(parts.entries), lambda id: id // packing.IDS_A_CHUNK):
        own, (data,) = list(run), codes.get(chunk, (b"",))
        if data and len(data) == size * len(own):  # or one of the chunk's items is unknown
            parts.codes |= {id: data[size * i : size * (i + 1)] for i, id in enumerate(own)}


@contextmanager
def _readable(file: Path, scratch: Path) -> Iterator[Database]:
    """Yield the database or, if SQLite refuses it, a copy with the first page of an empty one.

    That page holds only the header and the schema, which are the same in every collection.
    """
    name, mended = file.parent.name, scratch / "damaged.sqlite"
    with closing(Database(file, name)) as database:
        try:
            database.check_schema()
        except Damaged:
            pass
        else:
            yield database
            return
    with new_draft(mended, name) as empty:
        empty.database.execute("COMMIT")
        page = bytearray(mended.read_bytes()[:PAGE_BYTES])
    n_pages = max(file.stat().st_size // PAGE_BYTES, 1 + len(TABLES))
    page[28:32] = n_pages.to_bytes(4, "big")  # the header's count of pages
    with Path(shutil.copyfile(file, mended)).open("r+b") as copy:
        copy.write(page)
        copy.truncate(n_pages * PAGE_BYTES)
    try:
        with closing(Database(mended, name, "ro&immutable=1")) as database:
            yield database
    finally:
        mended.unlink()


def _intact_rows(database: Database, table: str, ids: Sequence[int]) -> dict[int, tuple]:
    """Return the intact rows among some. A damaged page stops a statement, so halves are tried."""
    with suppress(Damaged):
        if len(ids) <= _ROWS_AT_ONCE:
            return database.intact_rows(table, ids)
    halves = [ids[: len(ids) // 2], ids[len(ids) // 2 :]] if len(ids) > 1 else []
    return {id: row for half in halves for id, row in _intact_rows(database, table, half).items()}


def _intact_table(database: Database, table: str) -> dict[int, tuple]:
    with suppress(Damaged):
        return _intact_rows(database, table, database.ids(table))
    return _intact_rows(database, table, range(len(packing.STATE)))


def _intact_vectors(database: Database, table: str, ids: Sequence[int]) -> dict[int, Matrix]:
    return {id: np.frombuffer(data, "<f2") for id, (data,) in _intact_rows(database, table, ids).items()}
