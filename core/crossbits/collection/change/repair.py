"""Rebuild a damaged collection from its other rows and its originals, under the same ids and settings."""

from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crossbits.collection import migrate, opening, places
from crossbits.collection.change.edit import write
from crossbits.collection.change.retraining import picture_files
from crossbits.collection.change.training import new_model, train
from crossbits.collection.ingest import captions
from crossbits.collection.ingest.extraction import Extractor, checkpoint_at
from crossbits.collection.ingest.pipeline import files_of, learn_pairs
from crossbits.collection.ingest.selection import ChosenRow, Listings, rows_by_key
from crossbits.collection.model.history import RemovedItem, RemovedItems
from crossbits.collection.model.items import HashedCorpus, Item, key_of
from crossbits.collection.store import salvage
from crossbits.collection.store.database import FILE, Damaged
from crossbits.collection.store.salvage import ReadableParts
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import make_model
from crossbits.sources.rows import SourceRow
from crossbits.utils.grouping import group_by
from crossbits.utils.messages import Progress, hinted, silent


@dataclass
class CheckReport:
    """What a check found, and what a repair could not save."""

    damage: list[str]
    is_repaired: bool = False
    losses: list[str] = field(default_factory=list)


def check_collection(
    path: Path, *, repair: bool = False, without_sources: bool = False, progress: Progress = silent
) -> CheckReport:
    """Read all of a collection, and with `repair` mend it. The damaged file stays until that is done.

    A repair that needs a source which is not there is refused, unless it is to go `without_sources`.
    """
    if not (damage := _find_damage(path, progress)) or not repair:
        return CheckReport(damage)
    if not path.is_dir():
        raise ValueError(f"{path.name} is a zip, which cannot be repaired as it is; unzip it first.")
    with places.locked(path):
        with checkpoint_at(path / places.SCRATCH, progress) as extractor:
            if (path / FILE).is_file():
                parts = salvage.readable_parts(path / FILE, extractor.folder)
            else:
                parts = migrate.readable_parts(path)
            if parts is None:
                raise _beyond_repair(f"{damage[0]}, and nothing is left to rebuild that from")
            hashed = _Repair(parts, extractor).rebuild(without_sources)
        write(hashed, path / FILE, progress)
        places.tidy(path)
    return CheckReport(damage, True, parts.losses)


def _find_damage(path: Path, progress: Progress) -> list[str]:
    places.check_is_collection(path)
    while True:
        before = places.stamp(path)
        try:
            if database := opening.open_database(path):
                with closing(database):
                    causes = salvage.find_damage(database, progress)
            else:
                causes = migrate.find_damage(path)
        except Damaged as damage:
            causes = [damage.args[1]]
        if not causes or places.stamp(path) == before:  # or a writer was at work
            return causes


def _beyond_repair(cause: str) -> ValueError:
    remedy = "Restore a copy, or build it again."
    return ValueError(f"It cannot be repaired: {cause}. Nothing was changed. {remedy}")


class _Repair:
    """Each step makes again what `parts` lacks of one kind, and adds to its `losses` what it cannot."""

    def __init__(self, parts: ReadableParts, extractor: Extractor) -> None:
        if not (parts.encoder or parts.settings):
            raise _beyond_repair("its encoder is damaged, and no other copy of the settings is left")
        self._parts, self._extractor, self._progress = parts, extractor, extractor.progress
        self._encoder: Encoder = parts.encoder or parts.settings["encoder"]
        self._relearns = not parts.encoder and self._encoder.has_vocabularies
        self._seed = parts.settings["parameters"]["random_state"] if self._relearns else 0
        self._absent: list[str] = []  # the sources that were needed, and could not be read

    def rebuild(self, without_sources: bool) -> HashedCorpus:
        parts = self._parts
        if self._relearns:  # new vocabularies give other features, and those need another model
            parts.model, parts.picture_features, parts.text_features = None, {}, {}
        n_items = len(parts.entries) + parts.n_unknown
        if parts.n_unknown:
            parts.losses.append(f"Up to {parts.n_unknown:,} item(s) were lost without a trace, ids included.")
        lacks_originals = self._restore_items() | self._restore_thumbnails()
        if lacks_originals and self._absent and not without_sources:
            cause = f"The repair needs the originals in {self._absent[0]}, which cannot be read."
            remedy = "Connect that drive and repair again, or go without them."
            raise ValueError(hinted(f"{cause} Nothing was changed. {remedy}", "--without-sources"))
        if self._encoder.reads_queries:
            self._restore_picture_features()
            self._restore_text_features()
        self._leave_out_the_lost()
        if not parts.entries:
            raise _beyond_repair("none of its items is left")
        n_changed = parts.history.n_changed + n_items - len(parts.entries)
        parts.history = replace(parts.history, n_changed=n_changed)
        parts.encoder = self._encoder
        if self._relearns:
            parts.history = parts.history.after_training()
        elif n_changed:
            texts = [item.text for item in parts.items.values()]
            parts.encoder, _ = self._encoder.forget_words(texts, {})
        corpus = parts.corpus()
        if parts.model:
            return parts.hashed(corpus, self._progress)
        return train(learn_pairs(corpus) if self._relearns else corpus, self._unfitted(), self._progress)

    @cached_property
    def _originals(self) -> dict[int, ChosenRow]:
        """What the sources hold now, by identity's key. They are read only if something is needed."""
        parts = self._parts
        digests = {id: parts.digests.get(parts.entries[id].picture) for id in parts.items}
        known = group_by((digest, parts.items[id]) for id, digest in digests.items() if digest)
        names, listings = captions.captioned_names(known), {}
        for number, source in enumerate(parts.history.sources):
            try:
                own = names.get(number, frozenset())
                listings[number] = captions.list_again(source, number, {}, own, self._progress)
                captions.find_moved_pictures(listings[number], known)
            except (ValueError, OSError):
                if source.has_full_path and not source.with_vectors:
                    self._absent.append(source.path)
        for digest, items in self._moved_and_lost(listings).items():
            known.setdefault(digest, []).extend(items)
        captions.match_captions(listings, known, lambda _: False, RemovedItems())
        return {key: row.merge(others) for key, (row, *others) in rows_by_key(listings).items()}

    def _moved_and_lost(self, listings: Listings) -> dict[str, list[Item]]:
        """Return stand-ins for moved pictures whose rows are lost. An identity's key tells its caption."""
        parts, listed = self._parts, rows_by_key(listings)
        lost = (entry for id, entry in parts.entries.items() if id not in parts.items)
        sought = {key: parts.digests[at] for key, at, _ in lost if key not in listed and at in parts.digests}

        def owners(_: int, rows: list[SourceRow]) -> list[str]:
            return [one for key, one in sought.items() if key in (key_of((one, row.text)) for row in rows)]

        return captions.stand_ins(listings, owners) if sought else {}

    @cached_property
    def _files(self) -> dict[str, str]:
        return files_of(self._originals.values())

    def _restore_items(self) -> bool:
        """Take lost names, texts and labels from the sources. Return whether some are not there."""
        parts = self._parts
        for id, entry in parts.entries.items():
            has_all = id in parts.items and (entry.picture < 0 or entry.picture in parts.digests)
            if not has_all and (row := self._originals.get(entry.identity_key)):
                parts.items.setdefault(id, row.item(None, id))
                if row.digest:
                    parts.digests[entry.picture] = row.digest
        return len(parts.items) < len(parts.entries)

    def _restore_thumbnails(self) -> bool:
        """Make lost thumbnails from the originals. Return whether one that is needed is not there."""
        parts = self._parts
        for id, digest in parts.digests.items():
            if id not in parts.thumbnails and digest in self._files:
                with suppress(ValueError):
                    parts.thumbnails[id] = make_thumbnail(decode_picture(self._files[digest]))
        intact = parts.thumbnails.keys() & parts.picture_features.keys()
        return any(id not in intact and digest not in self._files for id, digest in parts.digests.items())

    def _restore_picture_features(self) -> None:
        parts, extractor = self._parts, self._extractor
        lacking = {id: digest for id, digest in parts.digests.items() if id not in parts.picture_features}
        thumbnails = {digest: parts.thumbnails.get(id, b"") for id, digest in lacking.items()}
        if lacking and (files := picture_files(thumbnails, self._files, extractor, parts.losses)):
            if self._relearns:
                found = extractor.learn_pictures(self._encoder, files, self._seed)
            else:
                found = extractor.pictures(self._encoder, files)
            self._encoder = found.encoder
            parts.picture_features |= {id: found[one].features for id, one in lacking.items() if one in found}

    def _restore_text_features(self) -> None:
        parts = self._parts
        texts = {id: item.text for id, item in sorted(parts.items.items()) if item.text}
        if self._relearns:
            self._encoder = self._encoder.learn_texts(list(texts.values()), self._seed)
        lacking = {id: text for id, text in texts.items() if id not in parts.text_features}
        features = self._extractor.texts(self._encoder, list(lacking.values()))
        parts.text_features |= {id: features[text] for id, text in lacking.items()}

    def _leave_out_the_lost(self) -> None:
        """Keep the items of which enough is left, and say what each one has lost."""
        parts, departed = self._parts, {}
        shown = {entry.picture for id, entry in parts.entries.items() if id in parts.items}
        for id, (identity, picture, had_vector) in sorted(parts.entries.items()):
            item, digest = parts.items.get(id), parts.digests.get(picture)
            name = f"Item {id}" + (f" ({item.image or item.text[:40]})" if item else "")
            has_no_vector = bool(item) and had_vector and id not in parts.text_features
            if picture < 0:
                is_lost = not item or has_no_vector
            else:  # without its row, an item is worth keeping only if no other shows its picture
                has_picture = digest and picture in parts.picture_features
                is_lost = not has_picture or (not item and picture in shown)
            if is_lost:
                parts.losses.append(f"{name} is lost. If it is added again, it gets its id back.")
                departed[id] = RemovedItem(identity, key_of(digest) if digest else 0, False)
                parts.items.pop(id, None)
                del parts.entries[id]
                continue
            lacks = {
                "its name, text and labels": not item,
                "its text's vector": has_no_vector,
                "its thumbnail": picture >= 0 and picture not in parts.thumbnails,
            }
            if any(lacks.values()):
                parts.losses.append(f"{name} has lost {' and '.join(what for what in lacks if lacks[what])}.")
            if not item:
                parts.items[id] = Item(f"item {id}", "", (), None, None, id)
                parts.text_features.pop(id, None)
                parts.codes.pop(id, None)
            shown.add(picture)
        known = parts.history.removed()
        removed = replace(known, departed={**known.departed, **departed})
        parts.history = replace(parts.history, removed=lambda: removed)

    def _unfitted(self) -> Hasher:
        if settings := self._parts.settings:
            return make_model(settings["method"], **settings["parameters"])
        self._parts.losses.append("The model's settings were lost too, so the default method was trained.")
        both_codes = next(iter(self._parts.codes.values()), b"")  # an item's as a picture and as a text
        return new_model(self._encoder, None, bits=8 * len(both_codes) // 2 or None, seed=0)
