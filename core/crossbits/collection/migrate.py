"""All that knows formats 1 to 3, which docs/format.md describes. They are only ever read.

An older collection is read into memory, as today's code expects one. Its first change stores it in format 4.
"""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from crossbits.collection.model.history import Departed, History, Origin, RemovedItems
from crossbits.collection.model.items import Corpus, HashedCorpus, Item, key_of, place_key
from crossbits.collection.store.database import NOT_UNDERSTOOD, Damaged, newer_format
from crossbits.collection.store.packing import (
    history_from,
    split_blobs,
    unpack_arrays,
    unpack_serialised,
    unpack_state,
)
from crossbits.collection.store.salvage import LOST_REMOVALS, Entry, ReadableParts
from crossbits.features.encoder import forget_words
from crossbits.hashing.stored import StoredModel
from crossbits.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.sources.rows import Layout, TableLayout
from crossbits.utils.arrays import code_bytes
from crossbits.utils.serialise import deserialise

_MANIFEST, _MANIFEST_COPY = "collection.json", "manifest-copy.bin"
# A search does without these, or works them out from the others.
_SPARE_PARTS = ("codes", "tags", "tagged", "means", "declined", "departed", "file_notes")
_NEEDED_PARTS = "items|records|dropped|text_features|pictures|thumbnails|picture_features|encoder|model"
_PART_FILE = re.compile(
    rf"({_NEEDED_PARTS}|{'|'.join(_SPARE_PARTS)})-[0-9a-f]{{16}}\.bin"
    r"|(items|thumbnails|features|codes|encoder|model)-[0-9a-f]{16}\.(json|npz)(\.tmp)?"
)
_BLOCK_DATA, _BLOCK, _DIGEST_BYTES = 4092, 4096, 32
_ITEM_ROW = np.dtype(
    "<i8, <u8, <u8, <i8, <i4, <i4, u1"
)  # id, identity, name, record's end, two rows, has text
_PICTURE_ROW = np.dtype("<u8, <i8")  # key, and the thumbnail's end
_DEPARTED_ROW = np.dtype("<i8, <u8, <u8, ?")  # id, and the fields of a Departed
# What a setting was before it was stored.
_UNSTORED_SETTINGS: dict[str, dict[str, Any]] = {
    "ClassicEncoder": {"n_fisher": 0, "n_common_axes": 0, "trims_margins": False},
    "PretrainedEncoder": {"trims_margins": False},
    "TopicSettings": {
        "idf_power": 1.0,
        "brevity": 0.0,
        "opening_boost": 0.0,
        "lsi_taper": 0.0,
        "language": "en",
        "stem_first": False,
    },
}
_ReadFile: TypeAlias = Callable[[str], bytes | None]


def is_older_collection(path: Path, names: Iterable[str]) -> bool:
    """Return whether files of these names are a collection. Other programs write a collection.json too."""
    if any(map(_PART_FILE.fullmatch, names)):
        return path.is_dir() or _MANIFEST in names
    with suppress(OSError, *NOT_UNDERSTOOD):
        return json.loads((path / _MANIFEST).read_bytes())["format"] == "crossbits collection"
    return False


def is_older_file(name: str) -> bool:
    """Return whether a collection of an older format may have a file of this name."""
    return name.removesuffix(".tmp") in (_MANIFEST, _MANIFEST_COPY) or bool(_PART_FILE.fullmatch(name))


def delete_older_files(folder: Path) -> None:
    """Clear a folder that holds a database of what that has replaced."""
    # The manifest last, by which the rest is known to be ours.
    names = sorted((file.name for file in folder.iterdir()), key=lambda name: name == _MANIFEST)
    for name in filter(is_older_file, names) if is_older_collection(folder, names) else ():
        with suppress(OSError):  # on Windows a reader may hold it; the next writer tries again
            (folder / name).unlink()


def load(path: Path) -> HashedCorpus:
    """Return an older collection, without the words that only its removed items had."""
    with _files_of(path) as read:
        manifest, cause = _manifest(read, path.name)
        if manifest is None or cause:
            raise Damaged(path.name, cause)
        if manifest["version"] == 1:
            return _version_1(manifest, read, path.name)
        files = _part_files(manifest, read)
        for part, file in files.items():
            if file.fault and part not in _SPARE_PARTS:
                raise Damaged(path.name, file.fault)
        faults = [
            files[part].fault for part in ("declined", "departed") if part in files and files[part].fault
        ]
        parts = _readable_parts(manifest, files)
        del files

        def removed() -> RemovedItems:
            raise Damaged(path.name, faults[0])

        parts.history = replace(parts.history, removed=removed) if faults else parts.history
        return parts.hashed(parts.corpus())


def find_damage(path: Path) -> list[str]:
    """Read every byte of an older collection, and return what is wrong."""
    try:
        with _files_of(path) as read:
            manifest, cause = _manifest(read, path.name)
            causes = [cause]
            if read(_MANIFEST_COPY) is not None and not _checked(read(_MANIFEST_COPY)):
                causes.append(f"{_MANIFEST_COPY} does not match its checksum")
            if manifest and manifest["version"] == 1:
                _version_1(manifest, read, path.name)
            elif manifest:
                causes += [file.fault for file in _part_files(manifest, read).values()]
            return list(filter(None, causes))
    except Damaged as damage:
        return [damage.args[1]]


def readable_parts(folder: Path) -> ReadableParts | None:
    """Return what is left of an older collection, or None if its format keeps nothing to rebuild it from."""
    with _files_of(folder) as read:
        manifest, _ = _manifest(read, folder.name)
        if manifest is None or manifest["version"] == 1:
            return None
        return _readable_parts(manifest, _part_files(manifest, read))


@contextmanager
def _files_of(path: Path) -> Iterator[_ReadFile]:
    """Yield what reads a collection's file by its name, and treat as damage what makes no sense in them."""
    try:
        if path.is_dir():
            yield lambda name: (path / name).read_bytes() if (path / name).is_file() else None
            return
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, path.name)
            entries = {entry.rpartition("/")[2]: entry for entry in archive.namelist()}
            yield lambda name: archive.read(entries[name]) if name in entries else None
    except (*NOT_UNDERSTOOD, *ZIP_DAMAGE, FileNotFoundError) as error:
        if isinstance(error, Damaged) or type(error) is ValueError:  # which has a message of its own
            raise
        raise Damaged(path.name, f"{_MANIFEST} or a part cannot be understood") from None


def _manifest(read: _ReadFile, name: str) -> tuple[dict[str, Any] | None, str]:
    """Return the manifest that the files belong to, if any, and what is wrong with collection.json."""
    data, version = read(_MANIFEST), 0
    own, copy = _checked(data), _checked(read(_MANIFEST_COPY))
    with suppress(*NOT_UNDERSTOOD):
        version = int(json.loads(data or b"")["version"])
    if version > 4:
        raise newer_format(name, version)
    if data and version == 1:
        return json.loads(data), ""
    if not own:
        return copy, f"{_MANIFEST} {'is missing' if data is None else 'does not match its checksum'}"
    if not copy or copy == own:
        return own, ""
    # The copy was written last. So a kill can leave it behind, but only a mishap can leave it ahead.
    is_older = copy["lineage"] == own["lineage"] and copy["generation"] >= own.get("generation", 0)
    n_faults = [sum(bool(file.fault) for file in _part_files(one, read).values()) for one in (own, copy)]
    if is_older or (n_faults[0] >= 3 and not n_faults[1]):
        return copy, f"{_MANIFEST} is older than the other files, or is another copy's"
    return own, ""


def _checked(data: bytes | None) -> dict[str, Any] | None:
    """Return a manifest of version 2 or 3, if it matches its checksum."""
    with suppress(*NOT_UNDERSTOOD):
        manifest = json.loads(data or b"")
        rest = {name: value for name, value in manifest.items() if name != "checksum"}
        digest = hashlib.sha256(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
        names = [extent[0] for extent in manifest["parts"].values()]
        if digest == manifest["checksum"] and all(map(_PART_FILE.fullmatch, names)):
            return manifest
    return None


def _upgraded(serialised: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Return an encoder, with the values that its release used for the settings that it did not store."""

    def fill(fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(name := fields.get("class"), str) and name in _UNSTORED_SETTINGS and "dict" in fields:
            fields["dict"] = _UNSTORED_SETTINGS[name] | fields["dict"]
        return fields

    return deserialise(json.loads(json.dumps(serialised), object_hook=fill), arrays)


def _version_1(manifest: Mapping[str, Any], read: _ReadFile, name: str) -> HashedCorpus:
    """Return a collection whose parts are JSON and arrays. An item's id is its number."""

    def part(part_name: str) -> bytes:
        digest = manifest["parts"][part_name]
        file = part_name.replace(".", f"-{digest[:16]}.")
        data = read(file) if _PART_FILE.fullmatch(file) else None
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise Damaged(name, f"{file} {'is missing' if data is None else 'does not match its checksum'}")
        return data

    listed = json.loads(part("items.json"))
    features, packed = unpack_arrays(part("features.npz")), unpack_arrays(part("codes.npz"))
    items = [Item(**{**one, "labels": tuple(one["labels"])}, id=id) for id, one in enumerate(listed["items"])]
    encoder = _upgraded(json.loads(part("encoder.json")), unpack_arrays(part("encoder.npz")))
    corpus = Corpus(
        encoder.without_words_missing_from([item.text for item in items]),
        items,
        listed["pictures"],
        split_blobs(unpack_arrays(part("thumbnails.npz"))),
        features["pictures"],
        features["texts"],
        History(lineage=manifest["parts"]["items.json"][:16], next_id=len(items)),
    )
    model = StoredModel(json.loads(part("model.json")), unpack_arrays(part("model.npz")))
    codes, n_pictures = np.stack([packed["pictures"], packed["texts"]]), len(listed["pictures"])
    shapes = [features["pictures"].shape, features["texts"].shape, codes.shape, corpus.n_pictures]
    expected = [*zip((n_pictures, len(items)), model.n_features_, strict=True)]
    if shapes != [*expected, (2, len(items), code_bytes(model.n_bits)), n_pictures] or (
        corpus.picture_of.max(initial=-1) >= n_pictures
    ):
        raise Damaged(name, "its parts do not fit together")
    return HashedCorpus(corpus, model, codes)


class _PartFile:
    """A file of version 2 or 3: blocks of data, each followed by a CRC-32, but for the unfinished last."""

    def __init__(self, read: _ReadFile, name: str, length: int, last_crc: int, blocks_crc: int | None = None):
        found, n_whole = read(name), length // _BLOCK_DATA
        raw = memoryview(found or b"")
        self.is_cut = len(raw) < length + 4 * n_whole
        crcs = [
            int.from_bytes(raw[at : at + 4], "little") for at in range(_BLOCK_DATA, n_whole * _BLOCK, _BLOCK)
        ]
        blocks = [raw[i * _BLOCK :][: min(_BLOCK_DATA, length - i * _BLOCK_DATA)] for i in range(n_whole + 1)]
        # In version 3 a block's CRC goes on from the one before, and in version 2 it stands alone.
        starts = [zlib.crc32(name.encode(), i) for i in range(n_whole + 1)]
        if blocks_crc is not None and n_whole:
            starts[1:] = [*crcs[:-1], blocks_crc]
        self._intact = list(map(int.__eq__, map(zlib.crc32, blocks, starts), [*crcs, last_crc]))
        if blocks_crc is not None and n_whole and crcs[-1] != blocks_crc and self._intact[-2]:
            self._intact = [False] * len(blocks)  # another copy's, and nothing shows where the two parted
        self.data, self.length = memoryview(b"".join(blocks)), length
        faults = {"is missing": found is None, "is cut short": self.is_cut}
        faults["does not match its checksum"] = not all(self._intact)
        self.fault = next((f"{name} {fault}" for fault, is_so in faults.items() if is_so), "")

    def read(self, start: int = 0, stop: int | None = None) -> memoryview | None:
        """Return some of the data, or None if any of it may not be as written."""
        stop = self.length if stop is None else stop
        is_intact = start == stop or all(self._intact[start // _BLOCK_DATA : (stop - 1) // _BLOCK_DATA + 1])
        return self.data[start:stop] if is_intact and 0 <= start <= stop <= len(self.data) else None

    def row(self, number: int, size: int) -> memoryview | None:
        """Return a row, if it is left."""
        return self.read(number * size, (number + 1) * size)

    def rows(self, kind: Any) -> list[Any]:
        """Return every row's values, or None for one that is not left."""
        size = np.dtype(kind).itemsize
        if not self.fault:
            return np.frombuffer(self.data, kind).tolist()
        found = (self.row(number, size) for number in range(self.length // size))
        return [None if data is None else np.frombuffer(data, kind).item() for data in found]


class _Row(NamedTuple):
    """A row of `items`, with what its record adds if that is left."""

    id: int
    identity_key: int
    picture: int
    text_row: int
    item: Item | None = None
    digest: str | None = None


def _part_files(manifest: Mapping[str, Any], read: _ReadFile) -> dict[str, _PartFile]:
    return {part: _PartFile(read, *extent) for part, extent in manifest["parts"].items()}


def _readable_parts(manifest: Mapping[str, Any], files: Mapping[str, _PartFile]) -> ReadableParts:
    encoder, model, means = (files[part].read() for part in ("encoder", "model", "means"))
    parts = ReadableParts(
        history_from({**manifest, "sources": [{"layout": None} | s for s in manifest["sources"]]})
    )
    parts.settings = _upgraded(manifest.get("settings"), {})
    parts.model = StoredModel(*unpack_serialised(bytes(model))) if model else None
    parts.means = unpack_state(bytes(means)) if means else None
    listed = list(_rows(files, has_full_records=manifest["version"] > 2))
    in_use = _sort_out_removed(parts, files, listed)
    parts.entries = {
        row.id: Entry(row.identity_key, row.picture, row.text_row >= 0) for row in in_use.values()
    }
    parts.items = {row.id: row.item for row in in_use.values() if row.item}
    if encoder:
        parts.encoder = _upgraded(*unpack_serialised(bytes(encoder)))
        if parts.history.n_changed and len(parts.items) == len(in_use):  # a lost text may yet be repaired
            earlier = (row for number, row in enumerate(listed) if row and number not in in_use)
            _forget_words(parts, {row.identity_key: row.item.text for row in earlier if row.item})

    pictures = {row.picture for row in in_use.values()} - {-1}
    ends = _thumbnail_ends(files)
    for picture in pictures:
        if entry := picture + 1 < len(ends) and files["thumbnails"].read(ends[picture], ends[picture + 1]):
            parts.digests[picture] = entry[:_DIGEST_BYTES].hex()
            parts.thumbnails[picture] = bytes(entry[_DIGEST_BYTES:])
    for row in in_use.values():
        if row.digest and parts.digests.get(row.picture) != row.digest:
            parts.digests[row.picture] = row.digest
            parts.thumbnails.pop(row.picture, None)

    def vectors(part: str, rows: Mapping[int, int], n_rows: int) -> dict[int, Any]:
        file = files[part]
        if file.is_cut and parts.encoder and parts.encoder.reads_queries:
            return {}  # nothing shows that it is not another copy's, and they can be made again
        found = ((id, file.row(row, file.length // n_rows)) for id, row in rows.items() if row >= 0)
        return {id: np.frombuffer(data, "<f2") for id, data in found if data}

    n_pictures, n_texts = len(ends) - 1, 1 + max((row.text_row for row in listed if row), default=0)
    if parts.model:
        lengths = files["picture_features"].length, files["text_features"].length
        n_pictures, n_texts = (n // (2 * w) for n, w in zip(lengths, parts.model.n_features_, strict=True))
    parts.picture_features = vectors("picture_features", {row: row for row in pictures}, n_pictures)
    parts.text_features = vectors("text_features", {row.id: row.text_row for row in in_use.values()}, n_texts)
    for number, row in () if files["codes"].is_cut else in_use.items():
        if codes := files["codes"].row(number, files["codes"].length // len(listed)):
            parts.codes[row.id] = bytes(codes)
    return parts


def _forget_words(parts: ReadableParts, removed_texts: Mapping[int, str]) -> None:
    assert parts.encoder is not None
    texts = [item.text for item in parts.items.values()]
    parts.encoder, words = forget_words(parts.encoder, texts, removed_texts)
    removed = replace(parts.history.removed(), words=words)
    parts.history = replace(parts.history, removed=lambda: removed)


def _rows(files: Mapping[str, _PartFile], has_full_records: bool) -> Iterator[_Row | None]:
    """Yield every row of `items`, in use or not. In version 3 its record repeats it."""
    records, end = files["records"], 0
    text, need_no_table = bytes(records.data), has_full_records and not records.fault
    for entry in files["items"].rows(_ITEM_ROW):
        row = None if entry is None or need_no_table else _Row(entry[0], entry[1], entry[4], entry[5])
        start, end = end, entry[3] if row else text.find(b"\n", end) + 1 or end
        with suppress(ValueError, TypeError):
            if has_full_records:  # with a checksum of its own, so it outlives damage to its neighbours
                crc, _, line = text[start:end].partition(b" ")
                *told, id, digest, picture, text_row = json.loads(
                    line if int(crc, 16) == zlib.crc32(line) else b""
                )
                own = _Row(id, key_of((digest, told[1])), picture, text_row)
                if row in (None, own):  # or the record is another copy's
                    row = own._replace(item=_item(id, *told), digest=digest)
            elif row:
                row = row._replace(item=_item(row.id, *json.loads(bytes(records.read(start, end) or b""))))
        yield row


def _item(id: int, image: Any, text: str, labels: Any, group: Any, origins: Any, *later: Any) -> Item:
    credit, copies = later or ("", ())
    return Item(
        image, text, tuple(labels), group, None, id, tuple(Origin(*o) for o in origins), credit, tuple(copies)
    )


def _sort_out_removed(
    parts: ReadableParts, files: Mapping[str, _PartFile], listed: list[_Row | None]
) -> dict[int, _Row]:
    """Give `parts` what is remembered of the items that have left, and return by number the others' rows."""
    dropped, declined = set(files["dropped"].rows("<i4")), {*files["declined"].rows("<u8")} - {None}
    has_departed = "departed" in files and not files["departed"].fault
    left = filter(None, files["departed"].rows(_DEPARTED_ROW)) if "departed" in files else ()
    departed = {id: Departed(*keys) for id, *keys in left}
    newest = {row.id: (number, row) for number, row in enumerate(listed) if row}
    picture_keys = [row[0] if row else 0 for row in files["pictures"].rows(_PICTURE_ROW)] + [0]
    in_use = {}
    for id, (number, row) in sorted(newest.items()):
        if number in dropped or id in departed or (files["dropped"].fault and row.identity_key in declined):
            departed.setdefault(
                id, Departed(row.identity_key, picture_keys[row.picture], row.identity_key in declined)
            )
        else:
            in_use[number] = row
    parts.n_unknown = sum(row is None and number not in dropped for number, row in enumerate(listed))
    if files["declined"].fault:
        shown = {picture_keys[row.picture] for row in in_use.values()}
        declined |= {key for item in departed.values() if item.by_hand for key in item[:2]} - shown - {0}
        parts.losses += [LOST_REMOVALS] * (not has_departed and files["declined"].length > 0)
    if files["dropped"].fault and not has_departed:
        parts.losses.append("The list of removed items was damaged, so some of them may be back.")
    n_forgotten = parts.history.next_id - len(in_use) - len(departed) - parts.n_unknown
    if n_forgotten > 0 and "departed" in files and not has_departed:
        parts.losses.append(
            f"Up to {n_forgotten:,} item(s) that had left will get new ids if they come back."
        )

    # The notes on files are not kept, since they hold removed captions. Two things are taken from them.
    notes: dict[int, dict[str, Any]] = {}
    for source, own in map(json.loads, bytes(files["file_notes"].read() or b"").splitlines()):
        notes.setdefault(source, {}).update(own)
    places, sources = {}, list(parts.history.sources)
    for number, own in notes.items():
        tables: dict[str, TableLayout] = {}
        for key, (_, _, value, _) in own.items():
            what, _, file = key.partition(":")
            if what == "digest" and value and key_of(value) in declined:
                places[place_key(number, file)] = ""
            elif what == "table":
                tables[file] = {"columns": {}, "pictures": [], "has_text": False}
        if number < len(sources) and (source := sources[number]).layout is None:  # as in version 2
            layout = Layout("folder" if source.is_folder else "table", tables, is_complete=False)
            sources[number] = replace(source, layout=layout)
    removed = RemovedItems(departed, frozenset(declined), places)
    parts.history = replace(parts.history, sources=tuple(sources), removed=lambda: removed)
    return in_use


def _thumbnail_ends(files: Mapping[str, _PartFile]) -> list[int]:
    if not files["pictures"].fault:
        return [0, *(end for _, end in files["pictures"].rows(_PICTURE_ROW))]
    data, ends = files["thumbnails"].data, [0]
    while (at := ends[-1] + _DIGEST_BYTES) <= len(data):  # a WebP gives its own length
        has_webp = data[at : at + 4] == b"RIFF"
        ends.append(at + has_webp * (8 + int.from_bytes(data[at + 4 : at + 8], "little")))
    return ends
