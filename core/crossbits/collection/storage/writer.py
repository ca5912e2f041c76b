"""Write format version 2. Readers see none of it until `store` puts the manifest in place."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.history import FileNotes, History
from crossbits.collection.items import PICTURES, TEXTS, Corpus, HashedCorpus, Tag, batches, look_up
from crossbits.collection.storage import checked_file
from crossbits.collection.storage.checked_file import CheckedFile, Extent
from crossbits.collection.storage.format_v2 import ITEM_ROW, PARTS, PICTURE_ROW, StoredCorpus, Tables
from crossbits.collection.storage.packing import pack_state
from crossbits.features.encoder import Encoder
from crossbits.hashing.registry import model_state
from crossbits.utils.arrays import Codes
from crossbits.utils.progress import Progress, silent


class Writer:
    """Appends to a collection's files, or to new ones. Whoever makes it holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._base: StoredCorpus | None = None
        self._extents: dict[str, Extent] = {}
        self._unsynced: set[str] = set()
        self._widths = [0, 0]
        self._tags: dict[Tag, int] = {}
        self._new_pictures: dict[int, int] = {}  # their rows, by key

    def start(self) -> None:
        """Begin with new, empty files."""
        for part in PARTS:
            self._replace(part, b"")

    def resume(self, base: StoredCorpus) -> None:
        """Go on from a state that lies in this folder."""
        self._base, self._widths, self._new_pictures = base, base.tables.widths, {}
        self._extents = {part: file.extent for part, file in base.tables.files.items()}
        self._tags = {tag: number for number, tag in enumerate(base.stored_tags)}

    def copy(self, hashed: HashedCorpus, progress: Progress = silent) -> None:
        """Write a whole collection into new files."""
        corpus = hashed.corpus
        self.start()
        for items in batches(len(corpus.items)):
            progress("Writing the collection", int(items[0]), len(corpus.items))
            self.add_items(corpus.only(items))
        self.add_model(hashed)
        self.replace_notes(corpus.history.file_notes())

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
        records = [
            _line([item.image, item.text, item.labels, item.group, item.origins, item.credit])
            for item in batch.items
        ]
        rows["record_end"] = self._append_each("records", records)
        self._append("items", rows.tobytes())

        tags, items, numbers = batch.tagging
        self._append("tags", b"".join(_line(tag) for tag in tags if tag not in self._tags))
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

    def drop(self, items: Iterable[int]) -> None:
        """Put some of the base's items out of use. One that has been added again under its id stays."""
        assert self._base is not None
        self._append("dropped", self._base.tables.item_rows[list(items)].astype("<i4").tobytes())

    def add_notes(self, source: int, notes: FileNotes) -> None:
        """Append what was read from some of a source's files."""
        self._append("file_notes", _line([source, notes]))

    def replace_notes(self, notes: dict[int, FileNotes]) -> None:
        """Write what was read from all the sources' files."""
        self._replace("file_notes", b"".join(map(_line, notes.items())))

    def written(self, encoder: Encoder, history: History) -> StoredCorpus:
        """Return the items written so far."""
        files = {
            part: CheckedFile(extent, (self.folder / extent.name).open("rb"), self.folder.name)
            for part, extent in self._extents.items()
        }
        widths = [self._widths[PICTURES], self._widths[TEXTS] or self._widths[PICTURES]]
        return StoredCorpus.of(Tables(files, widths), encoder, history)

    def finish(self, history: History) -> dict[str, Any]:
        """Wait until all is on the disk, and return what the manifest must say of it."""
        if history.declined != (self._base.history.declined if self._base else frozenset()):
            self._replace("declined", np.array(sorted(history.declined), "<u8").tobytes())
        for part in sorted(self._unsynced):
            checked_file.sync(self.folder, self._extents[part])
        return {
            "lineage": history.lineage,
            "next_id": history.next_id,
            "n_changed": history.n_changed,
            "sources": [asdict(source) for source in history.sources],
            "parts": self._extents,
        }

    def _add_pictures(self, batch: Corpus) -> NDArray[np.intp]:
        """Return the row of each of the batch's pictures."""
        keys = batch.picture_keys
        rows = np.array([self._new_pictures.get(key, -1) for key in keys.tolist()], dtype=np.intp)
        if self._base:
            places = look_up(self._base.picture_keys, keys)
            rows[places >= 0] = self._base.tables.picture_rows[places[places >= 0]]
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


def _line(value: Any) -> bytes:
    # Escaped to ASCII, which also keeps a file name that is not valid Unicode.
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"
