"""Read format versions 2 and 3: files that only grow, and are read as needed. See docs/format.md."""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import crossbits.features.registry  # noqa: F401  (declares the classes that a stored encoder names)
from crossbits.collection.model.codes import codes_again
from crossbits.collection.model.history import Departed, FileNotes, Gone, History, Origin, RememberedSource
from crossbits.collection.model.items import Corpus, HashedCorpus, Item, Projector, Tag, Tagging
from crossbits.collection.storage.checked_file import CheckedFile, Damaged, Extent
from crossbits.collection.storage.columns import LazyList, StoredMatrix
from crossbits.collection.storage.packing import unpack_serialised, unpack_state
from crossbits.collection.storage.places import PARTS, TABLE_FILE
from crossbits.features.encoder import Encoder
from crossbits.hashing.stored import StoredModel
from crossbits.sources.rows import Layout
from crossbits.utils.arrays import Codes, Matrix, code_bytes

# A search does without these, or works them out from the others.
_SPARE_PARTS = ("codes", "tags", "tagged", "means", "declined", "departed", "file_notes")
ITEM_ROW = np.dtype(
    [
        *(("id", "<i8"), ("identity_key", "<u8"), ("name_key", "<u8"), ("record_end", "<i8")),
        *(("picture", "<i4"), ("text_row", "<i4"), ("has_text", "u1")),
    ]
)
PICTURE_ROW = np.dtype([("key", "<u8"), ("thumbnail_end", "<i8")])
DEPARTED_ROW = np.dtype([("id", "<i8"), ("identity_key", "<u8"), ("picture_key", "<u8"), ("by_hand", "?")])
DIGEST_BYTES = 32
_CODES_AT_ONCE = 1 << 16


class Record(NamedTuple):
    """A line of `records`. Its last fields repeat other parts, so that those can be repaired."""

    image: str | None
    text: str
    labels: list[str]
    group: str | None
    origins: list[Any]
    # Since version 3.
    credit: str = ""
    copies: tuple[str, ...] = ()
    id: int | None = None
    digest: str | None = None
    picture_row: int = -1
    text_row: int = -1

    @classmethod
    def parse(cls, line: bytes) -> Self:
        """Return the record on a line, which in version 3 starts with a CRC of its own."""
        if not line.startswith(b"["):
            crc, _, line = line.partition(b" ")
            if int(crc, 16) != zlib.crc32(line):
                raise ValueError("The record does not match its checksum.")
        return cls(*json.loads(line.decode()))

    def line(self) -> bytes:
        """Return what `parse` reads."""
        return b"%08x %s" % (zlib.crc32(line := json_line(self)), line)

    def item(self, picture: int | None, id: int) -> Item:
        """Return its item."""
        origins = tuple(Origin(*origin) for origin in self.origins)
        told = (self.image, self.text, tuple(self.labels), self.group)
        return Item(*told, picture, id, origins, self.credit, tuple(self.copies))


class Tables:
    """One state's files, and which of their rows are in use. An item's newest row stands for it."""

    def __init__(self, files: Mapping[str, CheckedFile], widths: list[int]) -> None:
        self.files, self.widths = files, widths
        self.items, self.pictures = self.array("items", ITEM_ROW), self.array("pictures", PICTURE_ROW)
        in_use = np.ones(len(self.items), bool)
        in_use[self.array("dropped", "<i4")] = False
        rows = np.flatnonzero(in_use).astype(np.int32)
        self.item_rows = rows[np.argsort(self.items["id"][rows], kind="stable")]
        stored_picture = self.column("picture")
        shown = np.zeros(len(self.pictures) + 1, bool)  # the last place stands for -1, no picture
        shown[stored_picture] = True
        self.picture_rows = np.flatnonzero(shown[:-1]).astype(np.int32)
        numbers = np.cumsum(shown, dtype=np.int32) - 1
        numbers[-1] = -1
        self.picture_of = numbers[stored_picture]

    def array(self, part: str, kind: Any) -> np.ndarray:
        """Return the whole of a part."""
        return np.frombuffer(self.files[part].read(), kind)

    def column(self, name: str) -> np.ndarray:
        """Return one field of the items in use."""
        return self.items[name][self.item_rows]

    def places(self) -> NDArray[np.int32]:
        """Return the number of the item that each stored row stands for, or -1."""
        places = np.full(len(self.items), -1, np.int32)
        places[self.item_rows] = np.arange(len(self.item_rows), dtype=np.int32)
        return places

    def codes(self, width: int) -> Codes:
        """Return the codes of the items in use, (2, n_items, width), read in runs to spare memory."""
        # Moved as whole codes, which is several times quicker than byte by byte.
        codes, places = np.empty((2, len(self.item_rows)), f"V{width}"), self.places()
        for start in range(0, len(places), _CODES_AT_ONCE):
            run = places[start : start + _CODES_AT_ONCE]
            data = self.files["codes"].read(2 * width * start, 2 * width * (start + len(run)))
            for side, stored in enumerate(np.frombuffer(data, codes.dtype).reshape(-1, 2).T):
                codes[side, run[run >= 0]] = stored[run >= 0]
        return codes.view(np.uint8).reshape(2, -1, width)

    def lines(self, part: str, understand: Callable[[Any], Any]) -> list[Any]:
        """Return the values of a part that holds a line of JSON for each."""
        data = bytes(self.files[part].read())
        return self._parsed(part, lambda: [understand(json.loads(line)) for line in data.splitlines()])

    def tags(self) -> list[Tag]:
        """Return every tag in its file, in use or not."""
        return self.lines("tags", lambda tag: Tag(*tag))

    def picture_keys(self) -> NDArray[np.uint64]:
        """Return the key of each picture in use."""
        return self.pictures["key"][self.picture_rows]

    def item(self, place: int) -> Item:
        """Return an item."""
        row, picture = int(self.item_rows[place]), int(self.picture_of[place])
        line = bytes(self.files["records"].read(*_span(self.items["record_end"], row)))
        shown, id = None if picture < 0 else picture, int(self.items["id"][row])
        return self._parsed("records", lambda: Record.parse(line).item(shown, id))

    def digest(self, picture: int) -> str:
        """Return a picture's SHA-256."""
        start, _ = _span(self.pictures["thumbnail_end"], int(self.picture_rows[picture]))
        return self.files["thumbnails"].read(start, start + DIGEST_BYTES).hex()

    def thumbnail(self, picture: int) -> bytes:
        """Return a picture's WebP."""
        start, stop = _span(self.pictures["thumbnail_end"], int(self.picture_rows[picture]))
        return bytes(self.files["thumbnails"].read(start + DIGEST_BYTES, stop))

    def file_notes(self) -> dict[int, FileNotes]:
        """Return what was read from each source's files; a later line overrides an earlier one."""
        notes: dict[int, FileNotes] = {}
        with suppress(Damaged):  # then the files are read again
            self.lines("file_notes", lambda line: notes.setdefault(line[0], {}).update(line[1]))
        return notes

    def gone(self) -> Gone:
        """Return what is remembered of the items that have left."""
        declined = frozenset(self.array("declined", "<u8").tolist())
        if "departed" in self.files:
            rows = self.array("departed", DEPARTED_ROW).tolist()
        else:  # version 2 remembers only those whose rows are still there
            left = self.items[~np.isin(self.items["id"], self.column("id"))]
            picture_keys = np.append(self.pictures["key"], np.uint64(0))[left["picture"]]
            listed = zip(
                *(keys.tolist() for keys in (left["id"], left["identity_key"], picture_keys)), strict=True
            )
            rows = [(id, key, picture, key in declined) for id, key, picture in listed]
        return Gone({id: Departed(*rest) for id, *rest in rows}, declined)

    def close(self) -> None:
        """Let go of the files."""
        for file in self.files.values():
            file.close()

    def _parsed(self, part: str, parse: Callable[[], Any]) -> Any:
        try:
            return parse()
        except (ValueError, TypeError, LookupError, RecursionError):
            file = self.files[part]
            raise Damaged(file.collection, f"{file.extent.name} cannot be understood") from None


@dataclass(frozen=True, eq=False)
class StoredCorpus(Corpus):
    """A corpus that answers from its tables what one in memory works out from all of its items."""

    tables: Tables = field(kw_only=True)

    @classmethod
    def of(cls, tables: Tables, encoder: Encoder, history: History) -> "StoredCorpus":
        """Return the corpus that the tables hold."""
        n_pictures = len(tables.picture_rows)
        return cls(
            encoder,
            LazyList(len(tables.item_rows), tables.item),
            LazyList(n_pictures, tables.digest),
            LazyList(n_pictures, tables.thumbnail),
            StoredMatrix(tables.files["picture_features"], tables.widths[0], tables.picture_rows),
            StoredMatrix(tables.files["text_features"], tables.widths[1], tables.column("text_row")),
            history,
            tables=tables,
        )

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        return self.tables.column("id")

    @cached_property
    def picture_of(self) -> NDArray[np.integer]:
        return self.tables.picture_of

    @cached_property
    def described(self) -> NDArray[np.bool_]:
        return np.stack([self.picture_of >= 0, self.tables.column("text_row") >= 0])

    @cached_property
    def findable(self) -> NDArray[np.bool_]:
        return np.stack([self.picture_of >= 0, self.tables.column("has_text") > 0])

    # Keys are needed only during a change, so they are not kept.
    @property
    def identity_keys(self) -> NDArray[np.uint64]:
        return self.tables.column("identity_key")

    @property
    def name_keys(self) -> NDArray[np.uint64]:
        return self.tables.column("name_key")

    @property
    def picture_keys(self) -> NDArray[np.uint64]:
        return self.tables.picture_keys()

    @cached_property
    def tagging(self) -> Tagging:
        try:
            stored_tags = self.tables.tags()
            rows, numbers = self.tables.array("tagged", "<i4").reshape(-1, 2).T
        except Damaged:
            return super().tagging
        items = self.tables.places()[rows]
        items, numbers = items[items >= 0], numbers[items >= 0]
        used = np.bincount(numbers, minlength=len(stored_tags)) > 0
        tags = [stored_tags[number] for number in np.flatnonzero(used).tolist()]
        return Tagging(tags, items, (np.cumsum(used, dtype=np.int32) - 1)[numbers])

    @cached_property
    def means(self) -> list[Matrix]:
        with suppress(Damaged):
            if stored := self.tables.files["means"].read():  # empty until a build has trained its model
                return unpack_state(bytes(stored))
        return self._current_means()


class Stored(NamedTuple):
    """One state of a collection on disk."""

    hashed: HashedCorpus
    tables: Tables | None  # None in version 1, which is read whole

    def under(self, hasher: Projector) -> "Stored":
        """Return it with its model as that was fitted, with the attributes that are not stored."""
        return Stored(replace(self.hashed, hasher=hasher), self.tables)

    @property
    def files(self) -> Mapping[str, CheckedFile]:
        """Its open files, by part."""
        return self.tables.files if self.tables else {}

    def close(self) -> None:
        """Let go of its files, after which Windows can move or delete them."""
        if self.tables:
            self.tables.close()


def checksum(manifest: Mapping[str, Any]) -> str:
    """Return the SHA-256 of the rest of a manifest."""
    rest = {name: value for name, value in manifest.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def extents(manifest: Mapping[str, Any]) -> dict[str, Extent]:
    """Return each part's file, from a manifest that is whole."""
    if manifest["checksum"] != checksum(manifest):
        raise ValueError("collection.json does not match its checksum")
    parts = [part for part in PARTS if part != "departed" or manifest["version"] > 2]
    found = {part: Extent(*manifest["parts"][part]) for part in parts}
    if not all(TABLE_FILE.fullmatch(extent.name) for extent in found.values()):
        raise ValueError("collection.json names a file that is not its own")
    return found


def read(manifest: Mapping[str, Any], open_file: Callable[[str], IO[bytes] | None], name: str) -> Stored:
    """Return the collection whose files `open_file` gives by name."""
    files = {part: CheckedFile(at, open_file(at.name), name) for part, at in extents(manifest).items()}
    for part in (part for part in files if part not in _SPARE_PARTS):
        files[part].check()
    model = StoredModel(*unpack_serialised(bytes(files["model"].read())))
    tables = Tables(files, list(model.n_features_))
    history = replace(history_in(manifest), gone=tables.gone, file_notes=tables.file_notes)
    corpus = StoredCorpus.of(tables, unpack_state(bytes(files["encoder"].read())), history)
    try:
        return Stored(HashedCorpus(corpus, model, tables.codes(code_bytes(model.n_bits))), tables)
    except Damaged:
        return Stored(codes_again(corpus, model.estimator), tables)


def history_in(manifest: Mapping[str, Any]) -> History:
    """Return the part of a history that the manifest holds."""
    sources = tuple(_source(**source) for source in manifest["sources"])
    return History(manifest["lineage"], manifest["next_id"], manifest["n_changed"], sources)


def json_line(value: Any) -> bytes:
    """Return a value as a line of ASCII, which also keeps a file name that is not valid Unicode."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def _source(layout: Mapping[str, Any] | None = None, **fields: Any) -> RememberedSource:
    return RememberedSource(**fields, layout=None if layout is None else Layout(**layout))


def _span(ends: np.ndarray, row: int) -> tuple[int, int]:
    return int(ends[row - 1]) if row else 0, int(ends[row])
