"""Write a collection, or a change to one, into a database of its own, and then put that in place.

So the slow work holds no reader up, and whenever it stops, the collection is the old one or the new one.
A change that only adds is merged into the old file. One that deletes makes a new file of the rows that stay,
because SQLite can leave a deleted row's bytes behind, even with `secure_delete`.
"""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.history import FileNotes, History, RemovedItems
from crossbits.collection.model.items import TEXTS, Corpus, HashedCorpus, Tag, batches, look_up
from crossbits.collection.store import packing
from crossbits.collection.store.database import TABLES, Database, file_uri, sync_file, sync_folder
from crossbits.collection.store.stored import Tables, tables_of
from crossbits.hashing.stored import model_state
from crossbits.utils.arrays import Codes
from crossbits.utils.messages import Progress, silent


@contextmanager
def new_draft(file: Path, name: str, base: HashedCorpus | None = None) -> Iterator["Draft"]:
    """Yield an empty draft for the collection `name`. Its file is deleted, unless it has been committed."""
    file.unlink(missing_ok=True)
    try:
        with closing(Database(file, name, "rwc")) as database:
            database.create_tables()
            yield Draft(database, base)
    finally:
        file.unlink(missing_ok=True)


class Draft:
    """The rows in which a collection is to differ from `base`. Its maker holds the folder's lock."""

    def __init__(self, database: Database, base: HashedCorpus | None) -> None:
        self.database, self._base = database, base
        self._old = tables_of(base)
        self._widths = [0, 0]  # of each view's features
        self._entries = [np.zeros(0, packing.ENTRY)]
        self._codes: list[Codes] = []
        self._tags: dict[int, dict[Tag, list[int]]] = {}  # by chunk
        self._new_pictures: dict[int, int] = {}  # their ids, by key
        self._first_picture = int(self._old.picture_ids.max(initial=-1)) + 1 if self._old else 0
        self._dropped: list[int] = []

    def copy(self, hashed: HashedCorpus, progress: Progress = silent) -> None:
        """Write a whole collection."""
        corpus = hashed.corpus
        for numbers in batches(len(corpus.items)):
            progress("Writing the collection", int(numbers[0]), len(corpus.items))
            self.add_items(corpus.only(numbers))
        self.add_model(hashed)
        self.put_notes(corpus.history.file_notes())
        self.put_removed(corpus.history.removed())

    def add_items(self, batch: Corpus) -> None:
        """Write items, each in place of any with its id, and their new pictures. Their codes follow."""
        shapes = batch.picture_features.shape, batch.text_features.shape
        self._widths = [known or shape[1] for known, shape in zip(self._widths, shapes, strict=True)]
        entries, has_features = np.zeros(len(batch.items), packing.ENTRY), batch.has_features[TEXTS]
        entries["id"] = batch.ids
        entries["identity_key"], entries["name_key"] = batch.identity_keys, batch.name_keys
        entries["picture_key"] = np.append(batch.picture_keys, np.uint64(0))[batch.picture_of]
        entries["picture"] = np.append(self._add_pictures(batch), -1)[batch.picture_of]
        entries["has_text"], entries["has_text_features"] = batch.findable[TEXTS], has_features
        self._entries.append(entries)
        self._put_vectors("text_features", batch.ids[has_features], batch.text_features[has_features])
        rows = []
        for item, picture in zip(batch.items, entries["picture"].tolist(), strict=True):
            digest = None if item.picture is None else batch.picture_digests[item.picture]
            rows.append(packing.item_row(item, None if picture < 0 else picture, digest))
        self.database.put("items", rows)
        for tag, ids in batch.ids_by_tag.items():
            self._add_tag(tag, ids.tolist())

    def add_codes(self, codes: Codes) -> None:
        """Take the codes, (2, n, bytes), of the next items that have none."""
        self._codes.append(codes)

    def add_model(self, hashed: HashedCorpus) -> None:
        """Write what training gave, for items that are all there."""
        self.add_codes(hashed.codes)
        self.put_learned("encoder", hashed.corpus.encoder)
        self.put_learned("model", model_state(hashed.model))
        self.put_learned("means", hashed.corpus.means)
        self._put_state("settings", packing.settings_json(hashed.corpus.encoder, hashed.model))

    def drop(self, ids: Iterable[int]) -> None:
        """Delete all that the base holds of some items. One that has been added again stays."""
        self._dropped += ids

    def put_learned(self, name: str, value: Any) -> None:
        self.database.put("learned", [(packing.LEARNED.index(name), name, packing.pack_state(value))])

    def put_notes(self, notes: dict[int, FileNotes]) -> None:
        self.database.put("file_notes", ((source, packing.to_json(own)) for source, own in notes.items()))

    def put_removed(self, removed: RemovedItems) -> None:
        self._put_state("removed", packing.removed_json(removed))

    def written(self) -> Tables:
        """Return the items of a new collection, before they have codes."""
        self._entries = [np.concatenate(self._entries)]
        pictures, texts = self._widths
        tables = Tables(self.database, self._entries[0], [pictures, texts or pictures], edition="")
        self._put_tags(tables.chunk_ids)
        return tables

    def commit(self, history: History, target: Path, *, is_reproducible: bool = False) -> None:
        """Make the draft, with what stays of its base, the database `target`."""
        old, new = self._old, np.concatenate(self._entries)
        stays = ~np.isin(old.ids, [*self._dropped, *new["id"].tolist()]) if old else np.zeros(0, bool)
        self._put_chunks(new, stays)
        # A backup made of hard links shares the file, and must not change with it.
        merges = old and not self._dropped and old.database.file == target and target.stat().st_nlink == 1
        token = "" if is_reproducible else secrets.token_hex(8)
        edition = old.edition if old and merges else token
        self._put_state("revision", {"edition": edition, "change": token})
        self._put_state("history", {**packing.history_json(history), "n_items": len(new) + int(stays.sum())})
        self.database.execute("COMMIT")
        if old and not merges:
            self._copy_what_stays(old, new, stays)
        self.database.close()
        (_merge if merges else replace_database)(self.database.file, target)

    def _add_pictures(self, batch: Corpus) -> NDArray[np.intp]:
        """Write those of the batch's pictures that are new, and return the id of each."""
        keys = batch.picture_keys
        ids = np.array([self._new_pictures.get(key, -1) for key in keys.tolist()], dtype=np.intp)
        if self._old:
            found = look_up(self._old.entries["picture_key"], keys)
            ids[found >= 0] = self._old.entries["picture"][found[found >= 0]]
        new = np.flatnonzero(ids < 0)
        ids[new] = self._first_picture + len(self._new_pictures) + np.arange(len(new))
        self._new_pictures.update(zip(keys[new].tolist(), ids[new].tolist(), strict=True))
        rows = ((int(ids[i]), batch.picture_digests[i], batch.thumbnails[i]) for i in new.tolist())
        self.database.put("pictures", rows)
        self._put_vectors("picture_features", ids[new], batch.picture_features[new])
        return ids

    def _put_vectors(self, table: str, ids: NDArray[np.integer], vectors: np.ndarray) -> None:
        blobs = (vector.tobytes() for vector in vectors.astype("<f2"))
        self.database.put(table, zip(ids.tolist(), blobs, strict=True))

    def _put_state(self, name: str, value: Any) -> None:
        for table in ("state", "spare_state"):
            self.database.put(table, [(packing.STATE.index(name), name, packing.to_json(value))])

    def _put_chunks(self, entries: np.ndarray, stays: NDArray[np.bool_]) -> None:
        """Write the entries, codes and tags of each chunk of ids in which an item comes or goes."""
        if self._base and (old := self._old):
            touched = np.append(entries["id"], old.ids[~stays]) // packing.IDS_A_CHUNK
            neighbours = np.isin(old.ids // packing.IDS_A_CHUNK, touched) & stays
            entries, kept = np.append(entries, old.entries[neighbours]), set(old.ids[neighbours].tolist())
            self.add_codes(self._base.codes[:, neighbours])
            for tag, ids in old.ids_by_tag(sorted({id // packing.IDS_A_CHUNK for id in kept})).items():
                self._add_tag(tag, (id for id in ids.tolist() if id in kept))
        order, codes = np.argsort(entries["id"]), np.concatenate(self._codes, axis=1).transpose(1, 0, 2)
        chunks, starts = np.unique(entries["id"][order] // packing.IDS_A_CHUNK, return_index=True)
        runs = list(zip(chunks.tolist(), np.split(order, starts)[1:], strict=True))
        self.database.put("entries", ((chunk, entries[run].tobytes()) for chunk, run in runs))
        self.database.put("codes", ((chunk, codes[run].tobytes()) for chunk, run in runs))
        self._put_tags(chunks.tolist())

    def _add_tag(self, tag: Tag, ids: Iterable[int]) -> None:
        for id in ids:
            self._tags.setdefault(id // packing.IDS_A_CHUNK, {}).setdefault(tag, []).append(id)

    def _put_tags(self, chunks: Iterable[int]) -> None:
        for chunk in chunks:
            tags = [(*tag, ids) for tag, ids in self._tags.get(chunk, {}).items()]
            self.database.put("tags", [(chunk, packing.to_json(tags))])

    def _copy_what_stays(self, old: Tables, new: np.ndarray, stays: NDArray[np.bool_]) -> None:
        in_use = np.append(old.entries["picture"][stays], new["picture"])
        unused, gone = old.picture_ids[~np.isin(old.picture_ids, in_use)], old.ids[~stays]
        left_out = {
            **dict.fromkeys(("items", "text_features"), gone.tolist()),
            **dict.fromkeys(("pictures", "picture_features"), unused.tolist()),
            **dict.fromkeys(("entries", "codes", "tags"), (gone // packing.IDS_A_CHUNK).tolist()),
        }
        self.database.execute("ATTACH ? AS old", file_uri(old.database.file, "ro"))
        with self.database.transaction():
            for table in TABLES:
                rows = f"SELECT * FROM old.{table} WHERE id NOT IN (SELECT value FROM json_each(?))"
                ids = packing.to_json(left_out.get(table, []))
                self.database.execute(f"INSERT OR IGNORE INTO main.{table} {rows}", ids)


def _merge(draft: Path, target: Path) -> None:
    with closing(Database(target, target.parent.name, "rw")) as database:
        database.execute("PRAGMA synchronous = EXTRA")  # which also waits for the journal's deletion
        database.execute("ATTACH ? AS draft", file_uri(draft, "ro"))
        with database.transaction():
            for table in TABLES:
                database.execute(f"INSERT OR REPLACE INTO main.{table} SELECT * FROM draft.{table}")


def replace_database(draft: Path, target: Path) -> None:
    """Put a whole database in another's place, in one step."""
    name, journal = target.parent.name, target.with_name(f"{target.name}-journal")
    with draft.open("r+b") as file:
        sync_file(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)
    if journal.exists():  # a killed writer's, which must not be played into the new file
        with suppress(ValueError), closing(Database(target, name, "rwc")) as old:
            old.execute("PRAGMA user_version")  # rolls it back
        journal.unlink(missing_ok=True)
    try:
        draft.replace(target)
    except PermissionError:  # Windows, while a reader has the old file open
        with (
            closing(Database(draft, name)) as new,
            closing(Database(target, name, "rw")) as old,
            old.translating_errors(),
        ):
            new.connection.backup(old.connection)
    sync_folder(target.parent)
