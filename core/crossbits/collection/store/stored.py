"""A stored collection, whose items, thumbnails and features are read when they are asked for."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import crossbits.features.registry  # noqa: F401  (declares the classes that a stored encoder names)
from crossbits.collection.model.history import FileNotes, History, RemovedItems
from crossbits.collection.model.items import (
    Corpus,
    HashedCorpus,
    Item,
    LazyList,
    Projector,
    Tag,
    Tagging,
    codes_again,
)
from crossbits.collection.store import packing
from crossbits.collection.store.database import Damaged, Database
from crossbits.collection.store.packing import unpack_serialised, unpack_state
from crossbits.features.encoder import Encoder
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import Codes, Matrix, code_bytes

# A re-ranked query reads hundreds of rows. Up to this size it would lose to brute force by that, so the
# features are held in memory once they have been read in many places.
MOST_HELD_BYTES, _BYTES_A_PLACE = 300_000_000, 32_000
_ROWS_AT_ONCE = 128  # so that they stay in cache


class StoredMatrix:
    """Float16 features. Row i is the table's row with the id `ids[i]`, or zeros where that is -1."""

    def __init__(self, database: Database, table: str, width: int, ids: NDArray[np.integer]) -> None:
        self._database, self._table, self._ids, self.shape = database, table, ids, (len(ids), width)
        self._held: NDArray[np.float16] | None = None
        self._n_places_read = 0

    def __getitem__(self, chosen: Any) -> NDArray[np.float16]:
        if self._held is not None:
            return self._held[chosen]
        ids, n_bytes, before = self._ids[chosen], 2 * self.shape[0] * self.shape[1], self._n_places_read
        self._n_places_read += int(np.count_nonzero(np.diff(ids, prepend=-2) != 1))
        if before <= n_bytes // _BYTES_A_PLACE < self._n_places_read and n_bytes <= MOST_HELD_BYTES:
            with suppress(Damaged):  # which is raised by the queries that need those rows
                self._held = self._read(self._ids)
        return self._read(ids)

    def _read(self, ids: NDArray[np.integer]) -> NDArray[np.float16]:
        values, places = np.zeros((len(ids), self.shape[1]), np.float16), np.flatnonzero(ids >= 0)
        places = places[np.argsort(ids[places])]  # neighbours share their pages
        with self._database.understood(self._table):
            for start in range(0, len(places), _ROWS_AT_ONCE):
                some = places[start : start + _ROWS_AT_ONCE]
                data = b"".join(
                    [vector for (vector,) in self._database.rows(self._table, ids[some].tolist())]
                )
                values[some] = np.frombuffer(data, "<f2").reshape(len(some), -1)
        return values


class Tables:
    """One state of a database. Its `entries` say which items there are; those added later are not seen."""

    def __init__(self, database: Database, entries: np.ndarray, widths: Sequence[int]) -> None:
        self.database, self.entries, self.widths = database, entries, widths
        self.ids, pictures = np.ascontiguousarray(entries["id"]), np.ascontiguousarray(entries["picture"])
        in_order = np.sort(pictures)
        self.picture_ids = in_order[np.diff(in_order, prepend=np.int32(-1)) > 0]
        self.picture_of = np.searchsorted(self.picture_ids, pictures).astype(np.int32)
        self.picture_of[pictures < 0] = -1

    @property
    def chunk_ids(self) -> list[int]:
        """The ids of the rows of `entries`, `codes` and `tags`."""
        chunks = self.ids // packing.IDS_A_CHUNK
        return chunks[np.diff(chunks, prepend=-1) > 0].tolist()

    def items(self, places: Sequence[int]) -> list[Item]:
        """Return some items."""
        ids, pictures = self.ids[places].tolist(), self.picture_of[places].tolist()
        with self.database.understood("an item"):
            found = zip(ids, self.database.rows("items", ids), pictures, strict=True)
            return [
                packing.item_from(id, row, None if picture < 0 else picture) for id, row, picture in found
            ]

    def digests(self, pictures: Sequence[int]) -> list[str]:
        """Return some pictures' SHA-256s."""
        return [digest.decode() for digest, _ in self._pictures(pictures)]

    def thumbnails(self, pictures: Sequence[int]) -> list[bytes]:
        """Return some pictures' WebPs."""
        return [thumbnail for _, thumbnail in self._pictures(pictures)]

    def _pictures(self, pictures: Sequence[int]) -> list[tuple]:
        return self.database.rows("pictures", self.picture_ids[pictures].tolist())

    def codes(self, width: int) -> Codes:
        """Return the items' codes, (2, n_items, width)."""
        # Moved as whole codes, which is several times quicker than byte by byte.
        codes, start = np.empty((2, len(self.ids)), f"V{width}"), 0
        with self.database.understood("codes"):
            for data in _chunks(self.database, "codes", self.chunk_ids):
                pairs = np.frombuffer(data, codes.dtype).reshape(-1, 2)
                codes[:, start : start + len(pairs)], start = pairs.T, start + len(pairs)
        if start != len(self.ids):
            raise Damaged(self.database.name, "codes does not fit the other tables")
        return codes.view(np.uint8).reshape(2, -1, width)

    def tags(self, chunks: Sequence[int]) -> dict[Tag, list[int]]:
        """Return the ids of the items that have each tag, in some chunks."""
        found: dict[Tag, list[int]] = {}
        with self.database.understood("tags"):
            for data in _chunks(self.database, "tags", chunks):
                for *tag, ids in json.loads(data):
                    found.setdefault(Tag(*tag), []).extend(ids)
        return found

    def file_notes(self) -> dict[int, FileNotes]:
        """Return what was read from each source's files. Where that is damaged, they are read again."""
        with suppress(Damaged), self.database.understood("file_notes"):
            found = self.database.intact_rows("file_notes", self.database.ids("file_notes"))
            return {source: json.loads(notes) for source, (notes,) in found.items()}
        return {}

    def removed(self) -> RemovedItems:
        """Return what is remembered of the items that have left."""
        with self.database.understood("the list of removed items"):
            return packing.removed_from(state(self.database, "removed"))


@dataclass(frozen=True, eq=False)
class StoredCorpus(Corpus):
    """A corpus that answers from its tables what one in memory works out from all of its items."""

    tables: Tables = field(kw_only=True)

    @classmethod
    def of(cls, tables: Tables, encoder: Encoder, history: History) -> "StoredCorpus":
        """Return the corpus that the tables hold."""
        n_pictures, worded = len(tables.picture_ids), tables.entries["has_text_features"]
        return cls(
            encoder,
            LazyList(len(tables.ids), tables.items),
            LazyList(n_pictures, tables.digests),
            LazyList(n_pictures, tables.thumbnails),
            StoredMatrix(tables.database, "picture_features", tables.widths[0], tables.picture_ids),
            StoredMatrix(
                tables.database, "text_features", tables.widths[1], np.where(worded, tables.ids, -1)
            ),
            history,
            tables=tables,
        )

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        return self.tables.ids

    @cached_property
    def picture_of(self) -> NDArray[np.integer]:
        return self.tables.picture_of

    @cached_property
    def described(self) -> NDArray[np.bool_]:
        return np.stack([self.picture_of >= 0, self.tables.entries["has_text_features"]])

    @cached_property
    def findable(self) -> NDArray[np.bool_]:
        return np.stack([self.picture_of >= 0, self.tables.entries["has_text"]])

    @cached_property
    def identity_keys(self) -> NDArray[np.uint64]:
        return self.tables.entries["identity_key"]

    @cached_property
    def name_keys(self) -> NDArray[np.uint64]:
        return self.tables.entries["name_key"]

    @property  # needed only during a change, so it is not kept
    def picture_keys(self) -> NDArray[np.uint64]:
        keys = np.zeros(self.n_pictures + 1, np.uint64)  # the last place stands for -1, no picture
        keys[self.picture_of] = self.tables.entries["picture_key"]
        return keys[:-1]

    @cached_property
    def tagging(self) -> Tagging:
        try:
            tags = self.tables.tags(self.tables.chunk_ids)
        except Damaged:
            return super().tagging
        ids = np.fromiter(chain.from_iterable(tags.values()), np.int64)
        numbers = np.repeat(np.arange(len(tags), dtype=np.int32), [len(own) for own in tags.values()])
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1).astype(np.int32)
        is_here = self.ids[places] == ids
        return Tagging(list(tags), places[is_here], numbers[is_here])

    @cached_property
    def means(self) -> list[Matrix]:
        with suppress(Damaged):  # also missing until a build has trained its model
            return unpack_state(learned(self.tables.database, "means"))
        return self._current_means()


class Stored(NamedTuple):
    """A collection as it was read from the disk."""

    hashed: HashedCorpus
    tables: Tables | None  # None if all of it is in memory
    edition: str = ""  # which changes whenever a row is deleted
    stamp: str = ""  # which changes with every change

    def under(self, hasher: Projector) -> "Stored":
        """Return it with its model as that was fitted, with the attributes that are not stored."""
        return self._replace(hashed=replace(self.hashed, hasher=hasher))


def read(database: Database) -> Stored:
    """Return the collection that a database holds now."""
    with database.transaction(writes=False):
        database.check_schema()
        with database.understood("a table"):
            entries, history = bytearray(), state(database, "history")
            for data in _chunks(database, "entries", database.ids("entries")):
                entries += data
            model = StoredModel(*unpack_serialised(learned(database, "model")))
            tables = Tables(database, np.frombuffer(entries, packing.ENTRY), model.n_features_)
            if len(tables.ids) != history["n_items"] or (np.diff(tables.ids, prepend=-1) <= 0).any():
                raise Damaged(database.name, "entries does not list every item once")
            known = replace(
                packing.history_from(history), removed=cache(tables.removed), file_notes=tables.file_notes
            )
            corpus = StoredCorpus.of(tables, unpack_state(learned(database, "encoder")), known)
            try:
                hashed = HashedCorpus(corpus, model, tables.codes(code_bytes(model.n_bits)))
            except Damaged:
                hashed = codes_again(corpus, model.estimator)
            return Stored(hashed, tables, state(database, "revision")["edition"])


def state(database: Database, name: str) -> Any:
    """Return a row of `state`."""
    return json.loads(database.rows("state", [packing.STATE.index(name)])[0][1])


def learned(database: Database, name: str) -> bytes:
    """Return a row of `learned`."""
    return database.rows("learned", [packing.LEARNED.index(name)])[0][1]


def _chunks(database: Database, table: str, ids: Sequence[int]) -> Iterator[bytes]:
    for start in range(0, len(ids), 16):
        yield from (data for (data,) in database.rows(table, ids[start : start + 16]))
