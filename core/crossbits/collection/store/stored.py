"""Read a stored collection. Its items, thumbnails and features stay on the disk until they are asked for."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import crossbits.features.registry  # noqa: F401  (declares the classes that a stored encoder names)
from crossbits.collection.model.history import FileNotes, History, RemovedItems
from crossbits.collection.model.items import Corpus, HashedCorpus, Item, LazyList, Tag, codes_again
from crossbits.collection.store import packing
from crossbits.collection.store.database import Damaged, Database
from crossbits.features.encoder import Encoder
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import Codes, Matrix, code_bytes

# A re-ranked query reads hundreds of rows, which up to this size would be slower than brute force. So the
# features are kept in memory once the scattered reads have cost about as much as reading them all.
_MOST_CACHED_BYTES = 300_000_000
_BYTES_A_SEEK = 32_000
_ROWS_AT_ONCE = 128  # so that they stay in the processor's cache


class StoredMatrix:
    """Float16 features. Row i is the table's row with the id `ids[i]`, or zeros where that is -1."""

    def __init__(self, database: Database, table: str, width: int, ids: NDArray[np.integer]) -> None:
        self._database, self._table, self._ids = database, table, ids
        self.shape = (len(ids), width)
        self._cached: NDArray[np.float16] | None = None
        self._n_seeks = 0

    def __getitem__(self, chosen: Any) -> NDArray[np.float16]:
        if self._cached is not None:
            return self._cached[chosen]
        ids, n_bytes, before = self._ids[chosen], 2 * self.shape[0] * self.shape[1], self._n_seeks
        self._n_seeks += int(np.count_nonzero(np.diff(ids, prepend=-2) != 1))
        if before <= n_bytes // _BYTES_A_SEEK < self._n_seeks and n_bytes <= _MOST_CACHED_BYTES:
            with suppress(Damaged):  # which is raised by the queries that need those rows
                self._cached = self._read(self._ids)
        return self._read(ids)

    def _read(self, ids: NDArray[np.integer]) -> NDArray[np.float16]:
        values, rows = np.zeros((len(ids), self.shape[1]), np.float16), np.flatnonzero(ids >= 0)
        rows = rows[np.argsort(ids[rows])]  # neighbours share their pages
        with self._database.parsing(self._table):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                some = rows[start : start + _ROWS_AT_ONCE]
                vectors = [vector for (vector,) in self._database.rows(self._table, ids[some].tolist())]
                values[some] = np.frombuffer(b"".join(vectors), "<f2").reshape(len(some), -1)
        return values


class Tables:
    """One state of a database. Its `entries` say which items there are; those added later are not seen."""

    def __init__(self, database: Database, entries: np.ndarray, widths: Sequence[int], edition: str) -> None:
        self.database, self.entries, self.widths = database, entries, widths
        self.edition = edition  # which changes whenever a row is deleted
        self.ids, pictures = np.ascontiguousarray(entries["id"]), np.ascontiguousarray(entries["picture"])
        self.picture_ids = _distinct(np.sort(pictures))
        self.picture_of = np.searchsorted(self.picture_ids, pictures).astype(np.int32)
        self.picture_of[pictures < 0] = -1
        self.chunk_ids = _distinct(self.ids // packing.IDS_A_CHUNK).tolist()

    def items(self, numbers: Sequence[int]) -> list[Item]:
        ids = self.ids[numbers].tolist()
        pictures = [None if picture < 0 else picture for picture in self.picture_of[numbers].tolist()]
        with self.database.parsing("an item"):
            return list(map(packing.item_from, ids, self.database.rows("items", ids), pictures))

    def digests(self, pictures: Sequence[int]) -> list[str]:
        rows = self.database.rows("pictures", self.picture_ids[pictures].tolist())
        return [digest.decode() for digest, _ in rows]

    def thumbnails(self, pictures: Sequence[int]) -> list[bytes]:
        rows = self.database.rows("pictures", self.picture_ids[pictures].tolist())
        return [thumbnail for _, thumbnail in rows]

    def codes(self, width: int) -> Codes:
        """Return the items' codes, (2, n_items, width)."""
        # Moved as whole codes, which is several times quicker than byte by byte.
        codes, start = np.empty((2, len(self.ids)), f"V{width}"), 0
        with self.database.parsing("codes"):
            for data in _chunks(self.database, "codes", self.chunk_ids):
                pairs = np.frombuffer(data, codes.dtype).reshape(-1, 2)
                codes[:, start : start + len(pairs)] = pairs.T
                start += len(pairs)
        if start != len(self.ids):
            raise Damaged(self.database.name, "codes does not fit the other tables")
        return codes.view(np.uint8).reshape(2, -1, width)

    def ids_by_tag(self, chunks: Sequence[int]) -> dict[Tag, NDArray[np.int64]]:
        tagged: dict[Tag, list[int]] = {}
        with self.database.parsing("tags"):
            for data in _chunks(self.database, "tags", chunks):
                for *tag, ids in json.loads(data):
                    tagged.setdefault(Tag(*tag), []).extend(ids)
            return {tag: np.array(ids, np.int64) for tag, ids in tagged.items()}

    def file_notes(self) -> dict[int, FileNotes]:
        """Return what was read from each source's files. Where that is damaged, they are read again."""
        with suppress(Damaged), self.database.parsing("file_notes"):
            found = self.database.intact_rows("file_notes", self.database.ids("file_notes"))
            return {source: json.loads(notes) for source, (notes,) in found.items()}
        return {}

    def removed(self) -> RemovedItems:
        with self.database.parsing("the list of removed items"):
            return packing.removed_from(state(self.database, "removed"))


@dataclass(frozen=True, eq=False)
class StoredCorpus(Corpus):
    """A corpus that reads from its tables what one in memory computes from all of its items."""

    tables: Tables = field(kw_only=True)

    @classmethod
    def of(cls, tables: Tables, encoder: Encoder, history: History) -> "StoredCorpus":
        text_ids = np.where(tables.entries["has_text_features"], tables.ids, -1)
        return cls(
            encoder,
            LazyList(len(tables.ids), tables.items),
            LazyList(len(tables.picture_ids), tables.digests),
            LazyList(len(tables.picture_ids), tables.thumbnails),
            StoredMatrix(tables.database, "picture_features", tables.widths[0], tables.picture_ids),
            StoredMatrix(tables.database, "text_features", tables.widths[1], text_ids),
            history,
            tables=tables,
        )

    def __post_init__(self) -> None:
        entries, has_picture = self.tables.entries, self.tables.picture_of >= 0
        vars(self).update(  # in place of the cached properties
            ids=self.tables.ids,
            picture_of=self.tables.picture_of,
            has_features=np.stack([has_picture, entries["has_text_features"]]),
            findable=np.stack([has_picture, entries["has_text"]]),
            identity_keys=entries["identity_key"],
            name_keys=entries["name_key"],
        )

    @property  # needed only during a change, so it is not kept
    def picture_keys(self) -> NDArray[np.uint64]:
        keys = np.zeros(self.n_pictures + 1, np.uint64)  # the last stands for -1, no picture
        keys[self.picture_of] = self.tables.entries["picture_key"]
        return keys[:-1]

    @cached_property
    def ids_by_tag(self) -> dict[Tag, NDArray[np.int64]]:
        with suppress(Damaged):
            return self.tables.ids_by_tag(self.tables.chunk_ids)
        return super().ids_by_tag

    @cached_property
    def means(self) -> list[Matrix]:
        with suppress(Damaged):  # also missing until a build has trained its model
            return packing.unpack_state(_learned(self.tables.database, "means"))
        return super().means


def tables_of(hashed: HashedCorpus | None) -> Tables | None:
    """Return the tables that a collection reads, or None if it is all in memory, as an older format is."""
    return hashed.corpus.tables if hashed and isinstance(hashed.corpus, StoredCorpus) else None


def read(database: Database) -> HashedCorpus:
    with database.transaction(writes=False):
        database.check_schema()
        with database.parsing("a table"):
            entries, saved = bytearray(), state(database, "history")
            for data in _chunks(database, "entries", database.ids("entries")):
                entries += data
            model = StoredModel(*packing.unpack_serialised(_learned(database, "model")))
            edition = state(database, "revision")["edition"]
            tables = Tables(database, np.frombuffer(entries, packing.ENTRY), model.n_features_, edition)
            if len(tables.ids) != saved["n_items"] or (np.diff(tables.ids, prepend=-1) <= 0).any():
                raise Damaged(database.name, "entries does not list every item once")
            history = packing.history_from(saved, removed=cache(tables.removed), file_notes=tables.file_notes)
            corpus = StoredCorpus.of(tables, packing.unpack_state(_learned(database, "encoder")), history)
            try:
                return HashedCorpus(corpus, model, tables.codes(code_bytes(model.n_bits)))
            except Damaged:
                return codes_again(corpus, model.estimator)


def state(database: Database, name: str) -> Any:
    return json.loads(database.rows("state", [packing.STATE.index(name)])[0][1])


def _learned(database: Database, name: str) -> bytes:
    return database.rows("learned", [packing.LEARNED.index(name)])[0][1]


def _chunks(database: Database, table: str, ids: Sequence[int]) -> Iterator[bytes]:
    for start in range(0, len(ids), 16):
        yield from (data for (data,) in database.rows(table, ids[start : start + 16]))


def _distinct(rising: NDArray[np.integer]) -> NDArray[np.integer]:
    """Return sorted values once each, without -1. On a million, this is far quicker than numpy.unique."""
    return rising[np.diff(rising, prepend=np.int32(-1)) > 0]
