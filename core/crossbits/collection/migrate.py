"""Read formats 1 to 3. One is read whole into memory, and its first change stores it in format 4.

Each is a folder, or a zip of one, whose manifest `collection.json` has `format`, `version` and `parts`.

Format 1 knows no paths, and an item's id is its number. `parts` gives each part's SHA-256, whose first 16
digits are in its file's name: items.json is stored as items-30eb5e87c32518f5.json.

    items.json      `items`: each one's image, text, labels, group and picture row. `pictures`: their SHA-256s
    thumbnails.npz  `bytes`: every picture's WebP, end to end. `ends`: where each one ends
    features.npz    float16. `pictures`: a row a picture. `texts`: a row an item, zero without a known word
    codes.npz       `pictures` and `texts`: each item's packed code in that view
    encoder, model  Each a .json and its .npz, as utils/serialise.py writes them

In format 2 the manifest also holds most of `History`, and as `checksum` the SHA-256 of its other entries.
`parts` gives each part's file, PART-<16 hex digits>.bin, the length of its data and its last CRCs. A file is
blocks of 4,092 bytes, each followed by a CRC-32 that starts from the file's name and the block's number.

    items, records         A row of `_ITEM_ROW`, and a JSON line [image, text, labels, group, origins]
    dropped                int32 rows of `items` that are out of use. An edit appended a row with the same id
    pictures, thumbnails   A row of `_PICTURE_ROW` a picture, and its entry: a SHA-256 and a WebP
    codes, *_features      Rows, end to end
    encoder, model, means  As in format 4
    declined               The uint64 keys of what was removed by hand
    file_notes             JSON lines [source, notes]. `tags` and `tagged` are no longer read

In format 3 a block's CRC goes on from the one before, so a file from a copy that has diverged fails. A record
starts with its own CRC, and ends with credit, copies, id, digest, picture row and text row. The part
`departed` has a `_DEPARTED_ROW` for each removed item. The manifest adds `settings`, each source's `layout`
and a rising `generation`, and has a copy, manifest-copy.bin.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from crossbits.collection.model.history import History, Origin, RememberedSource, RemovedItem, RemovedItems
from crossbits.collection.model.items import Corpus, HashedCorpus, Item, file_key, key_of
from crossbits.collection.places import MANIFEST, MANIFEST_COPY, PART_FILE, SPARE_PARTS
from crossbits.collection.store.database import PARSE_ERRORS, Damaged, check_version
from crossbits.collection.store.packing import history_from, split_blobs, unpack_arrays, unpack_serialised
from crossbits.collection.store.salvage import LOST_REMOVALS, Entry, ReadableParts
from crossbits.hashing.stored import StoredModel
from crossbits.sources.archives import ZIP_DAMAGE, check_archive
from crossbits.sources.rows import Layout, TableLayout
from crossbits.utils.arrays import code_bytes
from crossbits.utils.serialise import deserialise

_BLOCK_DATA, _BLOCK, _DIGEST_BYTES = 4092, 4096, 32
_ITEM_ROW = "<i8,<u8,<u8,<i8,<i4,<i4,u1"  # id, identity, name, record's end, picture row, text row, has text
_PICTURE_ROW = "<u8,<i8"  # its key, and where its entry in `thumbnails` ends
_DEPARTED_ROW = "<i8,<u8,<u8,?"  # id, and the fields of a RemovedItem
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
_Files: TypeAlias = Mapping[str, "_PartFile"]


def load(path: Path) -> HashedCorpus:
    """Return an older collection, without the words that only its removed items had."""
    with _files_of(path) as read:
        manifest, cause = _manifest(read, path.name)
        if manifest is None or cause:
            raise Damaged(path.name, cause)
        if manifest["version"] == 1:
            return _version_1(manifest, read, path.name)
        files = _part_files(manifest, read)
        faults = {part: file.fault for part, file in files.items() if file.fault}
        if needed := [part for part in faults if part not in SPARE_PARTS]:
            raise Damaged(path.name, faults[needed[0]])
        parts = _readable_parts(manifest, files)
        del files  # to make room for the corpus

        def refuse_changes() -> RemovedItems:
            raise Damaged(path.name, faults.get("declined") or faults["departed"])

        if "declined" in faults or "departed" in faults:
            parts.history = replace(parts.history, removed=refuse_changes)
        return parts.hashed(parts.corpus())


def find_damage(path: Path) -> list[str]:
    """Read every byte of an older collection, and return what is wrong. Format 1 raises `Damaged`."""
    with _files_of(path) as read:
        manifest, cause = _manifest(read, path.name)
        causes = [cause]
        if read(MANIFEST_COPY) is not None and not _checked(read(MANIFEST_COPY)):
            causes.append(f"{MANIFEST_COPY} does not match its checksum")
        if manifest and manifest["version"] == 1:
            _version_1(manifest, read, path.name)
        elif manifest:
            causes += [file.fault for file in _part_files(manifest, read).values()]
        return list(filter(None, causes))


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
    except (*PARSE_ERRORS, *ZIP_DAMAGE, FileNotFoundError) as error:
        if isinstance(error, Damaged) or type(error) is ValueError:  # which has a message of its own
            raise
        raise Damaged(path.name, f"{MANIFEST} or a part cannot be understood") from None


def _manifest(read: _ReadFile, name: str) -> tuple[dict[str, Any] | None, str]:
    """Return the manifest that the files belong to, if any, and what is wrong with collection.json."""
    data, version = read(MANIFEST), 0
    own, copy = _checked(data), _checked(read(MANIFEST_COPY))
    with suppress(*PARSE_ERRORS):
        version = int(json.loads(data or b"")["version"])
    check_version(name, version)
    if data and version == 1:
        return json.loads(data), ""
    if not own:
        return copy, f"{MANIFEST} {'is missing' if data is None else 'does not match its checksum'}"
    if not copy or copy == own:
        return own, ""
    # The copy was written last. So a kill can leave it behind, but only a mishap can leave it ahead.
    is_older = copy["lineage"] == own["lineage"] and copy["generation"] >= own.get("generation", 0)
    n_faults = [sum(bool(file.fault) for file in _part_files(one, read).values()) for one in (own, copy)]
    if is_older or (n_faults[0] >= 3 and not n_faults[1]):
        return copy, f"{MANIFEST} is older than the other files, or is another copy's"
    return own, ""


def _checked(data: bytes | None) -> dict[str, Any] | None:
    """Return a manifest of format 2 or 3, if it matches its checksum."""
    with suppress(*PARSE_ERRORS):
        manifest = json.loads(data or b"")
        checksum = manifest.pop("checksum")
        text = json.dumps(manifest, sort_keys=True, separators=(",", ":"))
        is_ours = all(PART_FILE.fullmatch(file) for file, *_ in manifest["parts"].values())
        if is_ours and hashlib.sha256(text.encode()).hexdigest() == checksum:
            return manifest
    return None


def _upgraded(serialised: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Deserialise, with the values that the writing release used for the settings that it did not store."""

    def fill(fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(name := fields.get("class"), str) and name in _UNSTORED_SETTINGS and "dict" in fields:
            fields["dict"] = _UNSTORED_SETTINGS[name] | fields["dict"]
        return fields

    return deserialise(json.loads(json.dumps(serialised), object_hook=fill), arrays)


def _version_1(manifest: Mapping[str, Any], read: _ReadFile, name: str) -> HashedCorpus:
    def part(part_name: str) -> Any:
        digest = manifest["parts"][part_name]
        file = part_name.replace(".", f"-{digest[:16]}.")
        data = read(file) if PART_FILE.fullmatch(file) else None
        if data is None or hashlib.sha256(data).hexdigest() != digest:
            raise Damaged(name, f"{file} {'is missing' if data is None else 'does not match its checksum'}")
        return json.loads(data) if file.endswith(".json") else unpack_arrays(data)

    listed, features, packed = part("items.json"), part("features.npz"), part("codes.npz")
    items = [Item(**{**one, "labels": tuple(one["labels"])}, id=id) for id, one in enumerate(listed["items"])]
    digests, thumbnails = listed["pictures"], split_blobs(part("thumbnails.npz"))
    encoder = _upgraded(part("encoder.json"), part("encoder.npz"))
    encoder, _ = encoder.forget_words([item.text for item in items], {})
    history = History(lineage=manifest["parts"]["items.json"][:16], next_id=len(items))
    corpus = Corpus(encoder, items, digests, thumbnails, features["pictures"], features["texts"], history)
    model = StoredModel(part("model.json"), part("model.npz"))
    codes = np.stack([packed["pictures"], packed["texts"]])
    if (
        features["pictures"].shape != (len(digests), model.n_features_[0])
        or features["texts"].shape != (len(items), model.n_features_[1])
        or codes.shape != (2, len(items), code_bytes(model.n_bits))
        or not corpus.picture_of.max(initial=-1) < len(digests) == len(thumbnails)
    ):
        raise Damaged(name, "its parts do not fit together")
    return HashedCorpus(corpus, model, codes)


class _PartFile:
    """A file of format 2 or 3. Its unfinished last block has its CRC in the manifest."""

    def __init__(self, read: _ReadFile, name: str, length: int, last_crc: int, blocks_crc: int | None = None):
        found, n_whole = read(name), length // _BLOCK_DATA
        raw = memoryview(found or b"")
        crcs = [int.from_bytes(raw[i * _BLOCK + _BLOCK_DATA :][:4], "little") for i in range(n_whole)]
        blocks = [raw[i * _BLOCK :][: min(_BLOCK_DATA, length - i * _BLOCK_DATA)] for i in range(n_whole + 1)]
        starts = [zlib.crc32(name.encode(), i) for i in range(n_whole + 1)]
        if blocks_crc is not None and n_whole:  # format 3
            starts[1:] = [*crcs[:-1], blocks_crc]
        self._intact = list(map(int.__eq__, map(zlib.crc32, blocks, starts), [*crcs, last_crc]))
        if blocks_crc is not None and n_whole and crcs[-1] != blocks_crc and self._intact[-2]:
            self._intact = [False] * len(blocks)  # another copy's, and nothing shows where the two diverged
        self.data, self.length = memoryview(b"".join(blocks)), length
        self.is_cut, self.fault = len(raw) < length + 4 * n_whole, ""
        if found is None:
            self.fault = f"{name} is missing"
        elif self.is_cut or not all(self._intact):
            self.fault = f"{name} is cut short" if self.is_cut else f"{name} does not match its checksum"

    def read(self, start: int = 0, stop: int | None = None) -> bytes | None:
        """Return some of the data, or None if any of it may not be as written."""
        stop = self.length if stop is None else stop
        is_intact = start == stop or all(self._intact[start // _BLOCK_DATA : (stop - 1) // _BLOCK_DATA + 1])
        return bytes(self.data[start:stop]) if is_intact and 0 <= start <= stop <= len(self.data) else None

    def row(self, number: int, size: int) -> bytes | None:
        return self.read(number * size, (number + 1) * size)

    def rows(self, dtype: str) -> list[Any]:
        """Return every row's values, or None for one that is damaged."""
        if not self.fault:
            return np.frombuffer(self.data, dtype).tolist()
        size = np.dtype(dtype).itemsize
        found = (self.row(number, size) for number in range(self.length // size))
        return [None if data is None else np.frombuffer(data, dtype).item() for data in found]


class _ItemRow(NamedTuple):
    """A row of `items`, with what its record adds if that is intact."""

    id: int
    identity_key: int
    picture: int
    text_row: int
    item: Item | None = None
    digest: str | None = None


def _part_files(manifest: Mapping[str, Any], read: _ReadFile) -> _Files:
    return {part: _PartFile(read, *extent) for part, extent in manifest["parts"].items()}


def _readable_parts(manifest: Mapping[str, Any], files: _Files) -> ReadableParts:
    parts = ReadableParts(history_from(manifest), _upgraded(manifest.get("settings"), {}))
    for name, make in (("encoder", _upgraded), ("model", StoredModel), ("means", deserialise)):
        if data := files[name].read():
            setattr(parts, name, make(*unpack_serialised(data)))
    rows = list(_item_rows(files, has_full_records=manifest["version"] > 2))
    in_use, removed = _separate_removed(parts, files, rows)
    for row in in_use.values():
        parts.entries[row.id] = Entry(row.identity_key, row.picture, row.text_row >= 0)
    parts.items = {row.id: row.item for row in in_use.values() if row.item}
    if parts.encoder and parts.history.n_changed and len(parts.items) == len(in_use):  # no text awaits repair
        earlier = (row for number, row in enumerate(rows) if row and number not in in_use)
        gone = {row.identity_key: row.item.text for row in earlier if row.item}
        parts.encoder, words = parts.encoder.forget_words([item.text for item in parts.items.values()], gone)
        removed = replace(removed, words=words)
    sources, places = _from_file_notes(files["file_notes"], parts.history, removed.declined)
    parts.history = replace(parts.history, sources=sources, removed=lambda: replace(removed, places=places))
    _read_pictures_and_vectors(parts, files, rows, in_use)
    return parts


def _item_rows(files: _Files, has_full_records: bool) -> Iterator[_ItemRow | None]:
    """Yield every row of `items`, in use or not. In format 3 its record repeats it."""
    records, end = files["records"], 0
    lines, records_suffice = bytes(records.data), has_full_records and not records.fault
    for entry in files["items"].rows(_ITEM_ROW):
        row = None if entry is None or records_suffice else _ItemRow(entry[0], entry[1], entry[4], entry[5])
        start, end = end, entry[3] if row else lines.find(b"\n", end) + 1 or end
        with suppress(ValueError, TypeError):
            crc, _, line = lines[start:end].partition(b" ")
            if has_full_records and int(crc, 16) == zlib.crc32(line):  # so it outlives damage around it
                *fields, id, digest, picture, text_row = json.loads(line)
                own = _ItemRow(id, key_of((digest, fields[1])), picture, text_row)
                if row in (None, own):  # or the record is another copy's
                    row = own._replace(item=_item(id, fields), digest=digest)
            elif row and not has_full_records:
                row = row._replace(item=_item(row.id, [*json.loads(records.read(start, end) or b""), "", ()]))
        yield row


def _item(id: int, fields: list[Any]) -> Item:
    image, text, labels, group, origins, credit, copies = fields
    origins = tuple(Origin(*origin) for origin in origins)
    return Item(image, text, tuple(labels), group, None, id, origins, credit, tuple(copies))


def _separate_removed(
    parts: ReadableParts, files: _Files, rows: list[_ItemRow | None]
) -> tuple[dict[int, _ItemRow], RemovedItems]:
    """Return by number the rows that are in use, and what is remembered of the others. Note what is lost."""
    dropped, declined = set(files["dropped"].rows("<i4")), {*files["declined"].rows("<u8")} - {None}
    has_departed = "departed" in files and not files["departed"].fault
    listed = filter(None, files["departed"].rows(_DEPARTED_ROW)) if "departed" in files else ()
    departed = {id: RemovedItem(*keys) for id, *keys in listed}
    newest = {row.id: (number, row) for number, row in enumerate(rows) if row}
    picture_keys = [row[0] if row else 0 for row in files["pictures"].rows(_PICTURE_ROW)] + [0]
    in_use = {}
    for id, (number, row) in sorted(newest.items()):
        by_hand = row.identity_key in declined
        if number in dropped or id in departed or (files["dropped"].fault and by_hand):
            departed.setdefault(id, RemovedItem(row.identity_key, picture_keys[row.picture], by_hand))
        else:
            in_use[number] = row
    parts.n_unknown = sum(row is None and number not in dropped for number, row in enumerate(rows))
    if files["declined"].fault:
        shown = {picture_keys[row.picture] for row in in_use.values()}
        declined |= {key for item in departed.values() if item.by_hand for key in item[:2]} - shown - {0}
    if files["declined"].fault and files["declined"].length and not has_departed:
        parts.losses.append(LOST_REMOVALS)
    if files["dropped"].fault and not has_departed:
        parts.losses.append("The list of removed items was damaged, so some of them may be back.")
    n_forgotten = parts.history.next_id - len(in_use) - len(departed) - parts.n_unknown
    if n_forgotten > 0 and "departed" in files and not has_departed:
        parts.losses.append(f"Up to {n_forgotten:,} removed item(s) will get new ids if they come back.")
    return in_use, RemovedItems(departed, frozenset(declined))


def _from_file_notes(
    file: _PartFile, history: History, declined: frozenset[int]
) -> tuple[tuple[RememberedSource, ...], dict[int, str]]:
    """Return the sources with layouts, and `RemovedItems.places`. No more, as notes hold removed captions."""
    notes: dict[int, dict[str, Any]] = {}
    for source, own in map(json.loads, (file.read() or b"").splitlines()):
        notes.setdefault(source, {}).update(own)
    places, sources = {}, list(history.sources)
    for number, own in notes.items():
        tables: dict[str, TableLayout] = {}
        for key, (_, _, value, _) in own.items():
            what, _, name = key.partition(":")
            if what == "digest" and value and key_of(value) in declined:
                places[file_key(number, name)] = ""
            elif what == "table":
                tables[name] = {"columns": {}, "pictures": [], "has_text": False}
        if number < len(sources) and sources[number].layout is None:  # as in format 2
            layout = Layout("folder" if sources[number].is_folder else "table", tables, is_complete=False)
            sources[number] = replace(sources[number], layout=layout)
    return tuple(sources), places


def _read_pictures_and_vectors(
    parts: ReadableParts, files: _Files, rows: list[_ItemRow | None], in_use: Mapping[int, _ItemRow]
) -> None:
    pictures, ends = {row.picture for row in in_use.values()} - {-1}, _thumbnail_ends(files)
    for picture in pictures:
        if entry := picture + 1 < len(ends) and files["thumbnails"].read(ends[picture], ends[picture + 1]):
            parts.digests[picture] = entry[:_DIGEST_BYTES].hex()
            parts.thumbnails[picture] = entry[_DIGEST_BYTES:]
    for number, row in in_use.items():
        if row.digest and parts.digests.get(row.picture) != row.digest:
            parts.digests[row.picture] = row.digest
            parts.thumbnails.pop(row.picture, None)
        codes = files["codes"].row(number, files["codes"].length // len(rows))
        if codes and not files["codes"].is_cut:
            parts.codes[row.id] = codes

    def vectors(view: int, rows_by_id: Mapping[int, int], n_rows: int) -> dict[int, Any]:
        file = files[("picture_features", "text_features")[view]]
        if file.is_cut and parts.encoder and parts.encoder.reads_queries:
            return {}  # nothing shows that it is not another copy's, and they can be extracted again
        size = 2 * parts.model.n_features_[view] if parts.model else file.length // max(n_rows, 1)
        found = ((id, file.row(row, size)) for id, row in rows_by_id.items() if row >= 0)
        return {id: np.frombuffer(data, "<f2") for id, data in found if data}

    n_texts = 1 + max((row.text_row for row in rows if row), default=0)
    parts.picture_features = vectors(0, {picture: picture for picture in pictures}, len(ends) - 1)
    parts.text_features = vectors(1, {row.id: row.text_row for row in in_use.values()}, n_texts)


def _thumbnail_ends(files: _Files) -> list[int]:
    if not files["pictures"].fault:
        return [0, *(end for _, end in files["pictures"].rows(_PICTURE_ROW))]
    data, ends = files["thumbnails"].data, [0]
    while (at := ends[-1] + _DIGEST_BYTES) <= len(data):  # a WebP gives its own length
        has_webp = data[at : at + 4] == b"RIFF"
        ends.append(at + 8 + int.from_bytes(data[at + 4 : at + 8], "little") if has_webp else at)
    return ends
