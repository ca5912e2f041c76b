"""Write format version 3. Readers see none of it until `store` puts the manifest in place."""

import secrets
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.history import FileNotes, Gone, History
from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, HashedCorpus, Tag, batches, look_up
from crossbits.collection.storage import checked_file
from crossbits.collection.storage.checked_file import CheckedFile, Extent
from crossbits.collection.storage.packing import pack_state
from crossbits.collection.storage.places import PARTS
from crossbits.collection.storage.tables import (
    DEPARTED_ROW,
    ITEM_ROW,
    PICTURE_ROW,
    Record,
    Tables,
    json_line,
)
from crossbits.features.encoder import Encoder
from crossbits.hashing.registry import method_name
from crossbits.hashing.stored import model_state
from crossbits.utils.arrays import Codes
from crossbits.utils.progress import Progress, silent
from crossbits.utils.serialise import serialise

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher


class Writer:
    """Appends to a collection's files, or to new ones. Whoever makes it holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._base: Tables | None = None
        self._opened: list[Tables] = []
        self._extents: dict[str, Extent] = {}
        self._unsynced: set[str] = set()
        self._widths = [0, 0]
        self._tags: dict[Tag, int] = {}
        self._new_pictures: dict[int, int] = {}  # their rows, by key
        self._settings: Any = None

    def start(self) -> None:
        """Begin with new, empty files."""
        for part in PARTS:
            self._replace(part, b"")

    def resume(self, base: Tables, hashed: HashedCorpus) -> None:
        """Go on from a state that lies in this folder."""
        self._base, self._widths, self._new_pictures = base, base.widths, {}
        self._extents = {part: file.extent for part, file in base.files.items()}
        self._tags = {tag: number for number, tag in enumerate(base.tags())}
        self._settings = _settings(hashed.corpus.encoder, hashed.model)
        for part, file in base.files.items():
            if part == "file_notes" and file.fault:
                self.replace_notes({})
            else:
                file.check()

    def copy(self, hashed: HashedCorpus, progress: Progress = silent) -> None:
        """Write a whole collection into new files."""
        corpus = hashed.corpus
        self.start()
        for items in batches(len(corpus.items)):
            progress("Writing the collection", int(items[0]), len(corpus.items))
            self.add_items(corpus.only(items))
        self.add_model(hashed)
        self.replace_notes(corpus.history.file_notes())
        self.replace_gone(corpus.history.gone())

    def add_items(self, batch: Corpus) -> None:
        """Append items, and those of their pictures that are not there yet. Their codes follow."""
        first_row, described = self._count("items", ITEM_ROW.itemsize), batch.described[TEXTS]
        self._widths = [
            known or rows.shape[1]
            for known, rows in zip(self._widths, (batch.picture_features, batch.text_features), strict=True)
        ]
        rows = np.zeros(len(batch.items), ITEM_ROW)
        rows["id"], rows["identity_key"], rows["name_key"] = batch.ids, batch.identity_keys, batch.name_keys
        rows["has_text"] = batch.findable[TEXTS]
        rows["picture"] = np.append(self._add_pictures(batch), -1)[batch.picture_of]
        n_texts = self._count("text_features", 2 * self._widths[TEXTS])
        rows["text_row"] = np.where(described, n_texts + np.cumsum(described) - 1, -1)
        self._append("text_features", batch.text_features[described].astype("<f2").tobytes())
        records = []
        for item, stored_rows in zip(batch.items, rows[["picture", "text_row"]].tolist(), strict=True):
            digest = None if item.picture is None else batch.picture_digests[item.picture]
            told = (item.image, item.text, list(item.labels), item.group, list(item.origins))
            records.append(Record(*told, item.credit, item.copies, item.id, digest, *stored_rows).line())
        rows["record_end"] = self._append_each("records", records)
        self._append("items", rows.tobytes())

        tags, items, numbers = batch.tagging
        self._append("tags", b"".join(json_line(tag) for tag in tags if tag not in self._tags))
        stored = np.array([self._tags.setdefault(tag, len(self._tags)) for tag in tags], dtype=np.intp)
        self._append("tagged", np.column_stack([first_row + items, stored[numbers]]).astype("<i4").tobytes())

    def add_codes(self, codes: Codes) -> None:
        """Append the codes, (2, n, bytes), of the next items that have none."""
        self._append("codes", codes.transpose(1, 0, 2).tobytes())

    def add_model(self, hashed: HashedCorpus) -> None:
        """Write what training gave, for items that are all there."""
        self.add_codes(hashed.codes)
        self._append("encoder", pack_state(hashed.corpus.encoder))
        self._append("model", pack_state(model_state(hashed.model)))
        self._append("means", pack_state(hashed.corpus.means))
        self._settings = _settings(hashed.corpus.encoder, hashed.model)

    def drop(self, items: Iterable[int]) -> None:
        """Put some of the base's items out of use. One that has been added again under its id stays."""
        assert self._base is not None
        self._append("dropped", self._base.item_rows[list(items)].astype("<i4").tobytes())

    def add_notes(self, source: int, notes: FileNotes) -> None:
        """Append what was read from some of a source's files."""
        self._append("file_notes", json_line([source, notes]))

    def replace_notes(self, notes: dict[int, FileNotes]) -> None:
        """Write what was read from all the sources' files."""
        self._replace("file_notes", b"".join(map(json_line, notes.items())))

    def replace_gone(self, gone: Gone) -> None:
        """Write what is remembered of the items that have left."""
        departed = [(id, *item) for id, item in gone.departed.items()]
        self._replace("departed", np.array(departed, DEPARTED_ROW).tobytes())
        self._replace("declined", np.array(sorted(gone.declined), "<u8").tobytes())

    def written(self) -> Tables:
        """Return the items written so far, which can be read until `close`."""
        files = {
            part: CheckedFile(extent, (self.folder / extent.name).open("rb"), self.folder.name)
            for part, extent in self._extents.items()
        }
        widths = [self._widths[PICTURES], self._widths[TEXTS] or self._widths[PICTURES]]
        self._opened.append(Tables(files, widths))
        return self._opened[-1]

    def close(self) -> None:
        """Let go of what `written` has opened, after which Windows can move or delete it."""
        for tables in self._opened:
            tables.close()

    def finish(self, history: History) -> dict[str, Any]:
        """Wait until all is on the disk, and return what the manifest must say of it."""
        for part in sorted(self._unsynced):
            checked_file.sync(self.folder, self._extents[part])
        return {
            "lineage": history.lineage,
            "next_id": history.next_id,
            "n_changed": history.n_changed,
            "sources": [asdict(source) for source in history.sources],
            "settings": self._settings,
            "parts": self._extents,
        }

    def _add_pictures(self, batch: Corpus) -> NDArray[np.intp]:
        """Return the row of each of the batch's pictures."""
        keys = batch.picture_keys
        rows = np.array([self._new_pictures.get(key, -1) for key in keys.tolist()], dtype=np.intp)
        if self._base:
            places = look_up(self._base.picture_keys(), keys)
            rows[places >= 0] = self._base.picture_rows[places[places >= 0]]
        new = np.flatnonzero(rows < 0)
        rows[new] = self._count("pictures", PICTURE_ROW.itemsize) + np.arange(len(new))
        self._new_pictures.update(zip(keys[new].tolist(), rows[new].tolist(), strict=True))
        table = np.zeros(len(new), PICTURE_ROW)
        table["key"] = keys[new]
        table["thumbnail_end"] = self._append_each(
            "thumbnails",
            [bytes.fromhex(batch.picture_digests[i]) + batch.thumbnails[i] for i in new.tolist()],
        )
        self._append("picture_features", batch.picture_features[new].astype("<f2").tobytes())
        self._append("pictures", table.tobytes())
        return rows

    def _count(self, part: str, row_bytes: int) -> int:
        return self._extents[part].length // max(row_bytes, 1)

    def _append(self, part: str, data: bytes) -> None:
        if data:
            self._extents[part] = checked_file.append(self.folder, self._extents[part], data)
            self._unsynced.add(part)

    def _append_each(self, part: str, blobs: list[bytes]) -> NDArray[np.int64]:
        """Return where each blob ends."""
        start = self._extents[part].length
        self._append(part, b"".join(blobs))
        return start + np.cumsum([len(blob) for blob in blobs], dtype=np.int64)

    def _replace(self, part: str, data: bytes) -> None:
        # Under a new name, since readers may hold the old file.
        extent = Extent.empty(f"{part}-{secrets.token_hex(8)}.bin")
        self._extents[part] = checked_file.append(self.folder, extent, data)
        self._unsynced.add(part)


def _settings(encoder: Encoder, model: "Hasher") -> Any:
    """Return, for the manifest, what it takes to learn both again."""
    own: Any = encoder  # a dataclass, whose learned fields start as None
    unlearned = replace(own, **{field.name: None for field in fields(own) if field.default is None})
    parameters = {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in model.get_params().items()
    }
    return serialise({"encoder": unlearned, "method": method_name(model), "parameters": parameters}, {})
