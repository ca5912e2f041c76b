"""Rebuild a damaged collection from its other parts and its originals, under the same ids and settings."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from crossbits.collection.change.edit import declined_keys
from crossbits.collection.change.sync import read_again
from crossbits.collection.change.training import new_model, train
from crossbits.collection.ingest.checkpoint import Checkpoint
from crossbits.collection.ingest.extraction import extract_pictures, learn_pictures
from crossbits.collection.ingest.pipeline import PICTURES_SHOWN, describe_texts, learn_pairs
from crossbits.collection.ingest.report import Report
from crossbits.collection.ingest.selection import ChosenRow, pooled
from crossbits.collection.model.codes import codes_again
from crossbits.collection.model.history import Departed, FileNotes, Gone
from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, HashedCorpus, Item, keys_of
from crossbits.collection.storage import places, store, tables
from crossbits.collection.storage.manifest import Manifest
from crossbits.collection.storage.packing import unpack_serialised, unpack_state
from crossbits.collection.storage.salvage import Remains, StoredRow, best_manifest, find_damage
from crossbits.collection.storage.tables import PICTURE_ROW
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import make_model
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import Matrix, code_bytes
from crossbits.utils.progress import Progress, silent
from crossbits.utils.serialise import deserialise


@dataclass
class Findings:
    """What a check found, and what a repair could not save."""

    damage: list[str]
    is_repaired: bool = False
    losses: list[str] = field(default_factory=list)


def check_collection(path: Path, *, repair: bool = False, progress: Progress = silent) -> Findings:
    """Read all of a collection, and with `repair` mend it. The damaged files stay until that is done."""
    if not (damage := find_damage(path, progress)) or not repair:
        return Findings(damage)
    if not path.is_dir():
        raise ValueError(f"{path.name} is a zip, which cannot be repaired as it is; unzip it first.")
    with places.locked(path), tempfile.TemporaryDirectory(prefix="crossbits-") as scratch:
        if (manifest := best_manifest(path)) is None:
            raise _beyond_repair(f"{damage[0]}, and its format keeps nothing to rebuild that from")
        rebuilding = _Rebuilding(path, manifest, Checkpoint(Path(scratch)), progress)
        store.save(rebuilding.rebuilt(), path, progress).close()
    return Findings(damage, True, rebuilding.losses)


def _beyond_repair(cause: str) -> ValueError:
    return ValueError(
        f"It cannot be repaired: {cause}. Nothing was changed. Restore a copy, or build it again."
    )


@dataclass
class _Picture:
    digest: str
    thumbnail: bytes | None
    features: Matrix | None


class _Rebuilding:
    """Each step keeps what is left of a part, and makes the rest again."""

    def __init__(self, folder: Path, manifest: Manifest, scratch: Checkpoint, progress: Progress) -> None:
        self._remains, self._history = Remains(folder, manifest), tables.history_in(manifest)
        self._scratch, self._progress, self.losses = scratch, progress, list[str]()
        self._settings = deserialise(manifest.get("settings"), {})
        encoder, model = (self._remains.parts[part].read() for part in ("encoder", "model"))
        if not (encoder or self._settings):
            raise _beyond_repair("its encoder is damaged, and its format keeps no other copy of the settings")
        self._encoder: Encoder = unpack_state(encoder) if encoder else self._settings["encoder"]
        self._relearns = not encoder and self._encoder.has_vocabularies
        self._model = StoredModel(*unpack_serialised(model)).estimator if model else None

    def rebuilt(self) -> HashedCorpus:
        """Return the collection in memory, and list in `losses` what is not in it."""
        rows, n_unknown = self._remains.rows_in_use()
        if n_unknown:
            self.losses.append(f"Up to {n_unknown:,} item(s) were lost without a trace, ids included.")
        told = {row.id: self._item(row) for row in rows}
        pictures = self._pictures(rows)
        texts = self._text_features(rows, told)
        kept = self._kept(rows, told, pictures, texts)
        if not kept:
            raise _beyond_repair("none of its items is left")

        used = dict.fromkeys(row.picture_row for row in kept if row.picture_row >= 0)
        number, shown = {row: place for place, row in enumerate(used)}, [pictures[row] for row in used]
        gone = self._gone(kept, [picture.digest for picture in shown])
        n_changed = self._history.n_changed + len(rows) - len(kept) + n_unknown
        width = len(next(iter(texts.values()))) if texts else self._widths[TEXTS]
        corpus = Corpus(
            self._encoder,
            [replace(told[row.id] or _bare(row.id), picture=number.get(row.picture_row)) for row in kept],
            [picture.digest for picture in shown],
            [picture.thumbnail or b"" for picture in shown],
            np.array([picture.features for picture in shown], np.float16),
            np.array([texts.get(row.id, np.zeros(width)) for row in kept], np.float16),
            replace(self._history, n_changed=n_changed, gone=lambda: gone, file_notes=self._file_notes),
        )
        return self._with_codes(corpus, kept) if self._model and not self._relearns else self._trained(corpus)

    @cached_property
    def _originals(self) -> dict[int, tuple[str | None, ChosenRow]]:
        """By identity's key, the digest and the row of each item that the sources hold now."""
        found: dict[int, tuple[str | None, ChosenRow]] = {}
        for number, source in enumerate(self._history.sources):
            with suppress(ValueError, OSError):
                _, rows = read_again(source, number, {}, Report(), self._progress)
                for key, ((digest, _), row) in zip(keys_of(rows).tolist(), rows.items(), strict=True):
                    _, first = found.setdefault(key, (digest, row))
                    first.origins, first.labels = (
                        pooled(first.origins, row.origins),
                        pooled(first.labels, row.labels),
                    )
        return found

    @cached_property
    def _files(self) -> dict[str, str]:
        return {digest: row.path for digest, row in self._originals.values() if digest and row.path}

    @cached_property
    def _widths(self) -> list[int]:
        if self._model:
            return list(self._model.n_features_)
        parts = self._remains.parts
        n_pictures = len(parts["pictures"].data) // PICTURE_ROW.itemsize
        n_texts = 1 + max((row.text_row for row in self._remains.rows if row), default=-1)
        pictures = len(parts["picture_features"].data) // (2 * n_pictures)
        return [pictures, len(parts["text_features"].data) // (2 * n_texts) if n_texts else pictures]

    def _stored_features(self, view: int, row: int) -> Matrix | None:
        part = ("picture_features", "text_features")[view]
        data = None if self._relearns else self._remains.row(part, row, 2 * self._widths[view])
        return None if data is None else np.frombuffer(data, "<f2")

    def _item(self, row: StoredRow) -> Item | None:
        if row.record:
            return row.record.item(None, row.id)
        if row.identity_key not in self._originals:
            return None
        _, own = self._originals[row.identity_key]
        return Item(own.name, own.text, own.labels, own.group, None, row.id, own.origins, own.credit)

    def _pictures(self, rows: list[StoredRow]) -> dict[int, _Picture]:
        """Return, by their rows, the pictures that have features."""
        pictures: dict[int, _Picture] = {}
        for row in (row for row in rows if row.picture_row >= 0):
            stored = self._remains.picture(row.picture_row)
            digest = (row.record and row.record.digest) or (stored and stored[0])
            if digest := digest or self._originals.get(row.identity_key, (None,))[0]:
                thumbnail = stored[1] if stored and stored[0] == digest else None
                features = self._stored_features(PICTURES, row.picture_row)
                pictures[row.picture_row] = _Picture(digest, thumbnail, features)
        for picture in pictures.values():
            if picture.thumbnail is None and picture.digest in self._files:
                with suppress(ValueError):
                    picture.thumbnail = make_thumbnail(decode_picture(self._files[picture.digest]))
        if self._encoder.reads_queries:
            is_cut = self._remains.parts["picture_features"].is_cut
            self._describe(
                [
                    one
                    for one in pictures.values()
                    if one.features is None or (is_cut and one.digest in self._files)
                ]
            )
        return {row: picture for row, picture in pictures.items() if picture.features is not None}

    def _describe(self, pictures: list[_Picture]) -> None:
        """Give pictures new features, from their originals or else from their thumbnails."""
        files = {}
        for picture in pictures:
            if picture.digest in self._files:
                files[picture.digest] = self._files[picture.digest]
            elif picture.thumbnail:
                (file := self._scratch.folder / picture.digest).write_bytes(picture.thumbnail)
                files[picture.digest] = str(file)
        if not files:
            return
        if n_small := len(files.keys() - self._files.keys()):
            self.losses.append(
                f"{n_small:,} picture(s) have no original at hand, and were described from their thumbnails."
            )
        self._encoder.fetch(self._progress)
        if self._relearns:
            self._encoder = learn_pictures(self._encoder, files, self._seed, self._scratch, self._progress)
        kept, _ = extract_pictures(self._encoder, files, self._scratch, self._progress)
        described = [picture for picture in pictures if picture.digest in kept]
        if self._relearns:
            shown = set(sorted(files)[:PICTURES_SHOWN])
            whole = (kept[picture.digest].features for picture in described if picture.digest in shown)
            self._encoder = self._encoder.learn_shortening(whole, self._seed)
        for picture in described:
            features = kept[picture.digest].features
            picture.features = self._encoder.shortened(features) if self._relearns else features

    def _text_features(self, rows: list[StoredRow], told: dict[int, Item | None]) -> dict[int, Matrix]:
        """Return, by id, the features of each text that has any."""
        texts = {id: item.text for id, item in told.items() if item and item.text}
        worded = [row for row in rows if row.id in texts and (row.text_row >= 0 or self._relearns)]
        stored = {row.id: self._stored_features(TEXTS, row.text_row) for row in worded}
        features = {id: values for id, values in stored.items() if values is not None}
        if not self._encoder.reads_queries:
            return features
        if self._relearns:
            self._encoder = self._encoder.learn_texts(list(texts.values()), self._seed)
        again = (
            stored.keys() if self._remains.parts["text_features"].is_cut else stored.keys() - features.keys()
        )
        if again:
            self._encoder.fetch(self._progress)
        read = describe_texts(self._encoder, [texts[id] for id in again], None, self._progress)
        return features | {id: read[texts[id]] for id in again}

    def _kept(
        self,
        rows: list[StoredRow],
        told: dict[int, Item | None],
        pictures: dict[int, _Picture],
        texts: dict[int, Matrix],
    ) -> list[StoredRow]:
        """Return the rows of which enough is left, and say what each item has lost."""
        kept, shown = [], {row.picture_row for row in rows if told[row.id]}
        for row in rows:
            item, picture = told[row.id], pictures.get(row.picture_row)
            name = f"Item {row.id}" + (f" ({item.image or item.text[:40]})" if item else "")
            has_no_vector = bool(item) and row.text_row >= 0 and row.id not in texts
            if (picture is None and (row.picture_row >= 0 or not item or has_no_vector)) or (
                not item and row.picture_row in shown
            ):
                self.losses.append(f"{name} is lost. If it is added again, it gets its id back.")
                continue
            lacks = {
                "its name, text and labels": not item,
                "its text's vector": has_no_vector,
                "its thumbnail": picture and picture.thumbnail is None,
            }
            if any(lacks.values()):
                self.losses.append(f"{name} has lost {' and '.join(what for what in lacks if lacks[what])}.")
            kept.append(row)
            shown.add(row.picture_row)
        return kept

    def _gone(self, kept: list[StoredRow], digests: list[str]) -> Gone:
        remains, ids = self._remains, {row.id for row in kept}
        declined = set(remains.array("declined", "<u8").tolist())
        departed = {}
        for row in (row for row in remains.rows if row and row.id not in ids):
            picture_key = int(keys_of([row.record.digest])[0]) if row.record and row.record.digest else 0
            departed[row.id] = Departed(row.identity_key, picture_key, row.identity_key in declined)
        departed |= remains.departed
        if not remains.is_whole("declined"):
            declined |= declined_keys((item for item in departed.values() if item.by_hand), keys_of(digests))
        n_forgotten = self._history.next_id - len(ids) - len(departed)
        if n_forgotten > 0 and not remains.is_whole("departed"):
            self.losses.append(
                f"Up to {n_forgotten:,} item(s) that had left will get new ids if they come back."
            )
        if not (
            remains.is_whole("dropped") or ("departed" in remains.parts and remains.is_whole("departed"))
        ):
            self.losses.append("The list of removed items was damaged, so some of them may be back.")
        return Gone(departed, frozenset(declined))

    def _file_notes(self) -> dict[int, FileNotes]:
        notes: dict[int, FileNotes] = {}
        for source, own in map(json.loads, (self._remains.parts["file_notes"].read() or b"").splitlines()):
            notes.setdefault(source, {}).update(own)
        return notes

    def _with_codes(self, corpus: Corpus, kept: list[StoredRow]) -> HashedCorpus:
        assert self._model is not None
        if means := self._remains.parts["means"].read():
            vars(corpus)["means"] = unpack_state(means)
        width, is_cut = code_bytes(self._model.n_bits), self._remains.parts["codes"].is_cut
        stored = [None if is_cut else self._remains.row("codes", row.number, 2 * width) for row in kept]
        codes = np.zeros((2, len(kept), width), np.uint8)
        if None in stored:
            codes = codes_again(corpus, self._model, self._progress).codes
        for place, data in enumerate(stored):
            if data:
                codes[:, place] = np.frombuffer(data, np.uint8).reshape(2, width)
        return HashedCorpus(corpus, self._model, codes)

    def _trained(self, corpus: Corpus) -> HashedCorpus:
        corpus = replace(corpus, history=replace(corpus.history, n_changed=0))
        return train(learn_pairs(corpus) if self._relearns else corpus, self._unfitted(), self._progress)

    def _unfitted(self) -> Hasher:
        if self._settings:
            return make_model(self._settings["method"], **self._settings["parameters"])
        self.losses.append("The model's settings were lost with it, so the default method was trained.")
        bits = 4 * len(self._remains.parts["codes"].data) // len(self._remains.rows)
        return new_model(self._encoder, None, bits, 0)

    @property
    def _seed(self) -> int:
        return self._settings["parameters"]["random_state"]


def _bare(id: int) -> Item:
    return Item(f"item {id}", "", (), None, None, id)
