"""Find a collection's damage, and read what is left of its files."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crossbits.collection.model.history import Departed
from crossbits.collection.model.items import keys_of
from crossbits.collection.storage import manifest as manifests, places, store, tables
from crossbits.collection.storage.checked_file import CheckedFile, Damaged, Salvaged
from crossbits.collection.storage.manifest import Manifest
from crossbits.collection.storage.tables import DIGEST_BYTES, ITEM_ROW, PICTURE_ROW, Record
from crossbits.utils.progress import Progress, silent

_BYTES_AT_ONCE = 1 << 24
_FAULTS_OF_ANOTHER_COPY = 3  # its manifest fails several files at once, where decay fails one


def find_damage(path: Path, progress: Progress) -> list[str]:
    """Read every byte of a collection, and return what is wrong."""
    places.check_is_collection(path)
    while True:
        before, causes, files = places.stamp(path), list[str](), dict[str, CheckedFile]()
        try:
            files = dict(store.open_stored(path)[0].files)
        except Damaged as damage:
            causes.append(damage.args[1])
            files = _opened(path, manifest) if (manifest := best_manifest(path)) else {}
        if (path / places.MANIFEST_COPY).exists() and not manifests.whole(path / places.MANIFEST_COPY):
            causes.append(f"{places.MANIFEST_COPY} does not match its checksum")
        causes += _faults(files, progress)
        if not causes or places.stamp(path) == before:  # or a writer was at work
            return list(dict.fromkeys(causes))


def best_manifest(folder: Path) -> Manifest | None:
    """Return the manifest that the folder's files belong to, if either one is whole."""
    own, copy = (manifests.whole(folder / name) for name in (places.MANIFEST, places.MANIFEST_COPY))
    if not (own and copy) or own == copy:
        return own or copy
    is_another_copys = len(_faults(_opened(folder, own))) >= _FAULTS_OF_ANOTHER_COPY
    if manifests.is_overtaken(folder, own) or (is_another_copys and not _faults(_opened(folder, copy))):
        return copy
    return own


def _opened(folder: Path, manifest: Manifest) -> dict[str, CheckedFile]:
    extents = tables.extents(manifest).items()
    return {part: CheckedFile(at, store.open_part(folder, at.name), folder.name) for part, at in extents}


def _faults(files: Mapping[str, CheckedFile], progress: Progress = silent) -> list[str]:
    causes = []
    for done, file in enumerate(files.values()):
        try:
            for start in range(0, file.extent.length or 1, _BYTES_AT_ONCE):
                progress("Checking the files", done, len(files))
                file.read(start, min(start + _BYTES_AT_ONCE, file.extent.length))
        except Damaged as damage:
            causes.append(damage.args[1])
        file.close()
    return causes


class StoredRow(NamedTuple):
    """What is known of one row of `items`, from there or from its record."""

    number: int
    id: int
    identity_key: int
    picture_row: int
    text_row: int
    record: Record | None


class Remains:
    """The parts of a damaged folder. Whatever may not be as it was written is None."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._has_full_records = manifest["version"] > 2
        self.parts = {part: Salvaged(folder, at) for part, at in tables.extents(manifest).items()}

    def array(self, part: str, kind: Any) -> np.ndarray:
        """Return those of a part's rows that are left."""
        rows = self.parts[part].rows(np.dtype(kind).itemsize) if part in self.parts else []
        return np.frombuffer(b"".join(filter(None, rows)), kind)

    def is_whole(self, part: str) -> bool:
        """Return whether a part has no damage."""
        return part not in self.parts or self.parts[part].read() is not None

    def row(self, part: str, number: int, size: int) -> bytes | None:
        """Return one row of a part."""
        return self.parts[part].read(number * size, (number + 1) * size)

    @cached_property
    def rows(self) -> list[StoredRow | None]:
        """Every row of `items`, in use or not."""
        records, found, end = self.parts["records"], list[StoredRow | None](), 0
        need_no_table = self._has_full_records and self.is_whole("records")
        for number, data in enumerate(self.parts["items"].rows(ITEM_ROW.itemsize)):
            entry = None if data is None or need_no_table else np.frombuffer(data, ITEM_ROW)[0]
            start = end
            end = (
                (records.data.find(b"\n", start) + 1 or start) if entry is None else int(entry["record_end"])
            )
            # A full record has a checksum of its own, and so outlives damage to its neighbours.
            line = records.data[start:end] if self._has_full_records else records.read(start, end)
            record = None
            with suppress(ValueError, TypeError):
                record = Record.parse(line or b"")
            found.append(_stored_row(number, entry, record))
        return found

    @cached_property
    def departed(self) -> dict[int, Departed]:
        """The items that had left, as far as they are still listed."""
        return {id: Departed(*rest) for id, *rest in self.array("departed", tables.DEPARTED_ROW).tolist()}

    def rows_in_use(self) -> tuple[list[StoredRow], int]:
        """Return the newest row of each item that had not left, by id, and how many more are unknown."""
        dropped = set(self.array("dropped", "<i4").tolist())
        newest = {row.id: row for row in self.rows if row}
        declined = set() if self.is_whole("dropped") else set(self.array("declined", "<u8").tolist())
        in_use = [
            row
            for id, row in sorted(newest.items())
            if row.number not in dropped and id not in self.departed and row.identity_key not in declined
        ]
        return in_use, sum(row is None and number not in dropped for number, row in enumerate(self.rows))

    def picture(self, row: int) -> tuple[str, bytes] | None:
        """Return a picture's digest and its thumbnail."""
        ends = self._thumbnail_ends
        entry = self.parts["thumbnails"].read(ends[row], ends[row + 1]) if row + 1 < len(ends) else None
        return (entry[:DIGEST_BYTES].hex(), entry[DIGEST_BYTES:]) if entry else None

    @cached_property
    def _thumbnail_ends(self) -> list[int]:
        if self.is_whole("pictures"):
            return [0, *self.array("pictures", PICTURE_ROW)["thumbnail_end"].tolist()]
        data, ends = self.parts["thumbnails"].data, [0]
        while (at := ends[-1] + DIGEST_BYTES) <= len(data):  # a WebP gives its own length
            has_webp = data[at : at + 4] == b"RIFF"
            ends.append(at + has_webp * (8 + int.from_bytes(data[at + 4 : at + 8], "little")))
        return ends


def _stored_row(number: int, entry: np.void | None, record: Record | None) -> StoredRow | None:
    own = None
    if record and record.id is not None:
        key = int(keys_of([(record.digest, record.text)])[0])
        own = StoredRow(number, record.id, key, record.picture_row, record.text_row, record)
    if entry is None:
        return own
    id, key, picture, text = (int(entry[name]) for name in ("id", "identity_key", "picture", "text_row"))
    listed = StoredRow(number, id, key, picture, text, record)
    return listed if own in (None, listed) else listed._replace(record=None)  # which was another copy's
