"""Change a collection's folder. Every change goes through an `Editing`, whose maker holds the lock."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import compress, count
from pathlib import Path

import numpy as np

from crossbits.collection import opening, places
from crossbits.collection.ingest.extraction import Extractor, checkpoint_at
from crossbits.collection.ingest.pipeline import ExtractedRows
from crossbits.collection.ingest.selection import ChosenRow, Listing, Report, lookalike_labels
from crossbits.collection.model.history import RemovedItem, RemovedItems
from crossbits.collection.model.items import (
    HashedCorpus,
    Item,
    batches,
    encode_items,
    file_key,
    file_keys,
    keys_of,
    take,
)
from crossbits.collection.store import stored
from crossbits.collection.store.database import FILE, Database
from crossbits.collection.store.draft import Draft, new_draft
from crossbits.features.pictures import perceptual_digest
from crossbits.utils.grouping import union
from crossbits.utils.messages import Progress, hinted, silent

_WORDS_SHOWN = 5


class Change:
    """Items that are added, updated or dropped, and reach the collection together or not at all."""

    def __init__(self, old: HashedCorpus, draft: Draft, extractor: Extractor) -> None:
        self._old, self.draft, self._extractor = old, draft, extractor
        self.sources = old.corpus.history.sources
        self._encoder = old.corpus.encoder
        removed = old.corpus.history.removed()  # whose fields are copied, to be changed
        self._departed, self._words = dict(removed.departed), dict(removed.words)
        self.declined, self.declined_places = set(removed.declined), dict(removed.places)
        self._new_ids = count(old.corpus.history.next_id)
        self._added: list[ChosenRow] = []
        self._deleted: list[int] = []  # the numbers of the items that are dropped or replaced
        self._n_dropped = 0

    def add(self, listing: Listing) -> list[ChosenRow]:
        """Store the rows as items, each in place of any with its id, and return those that were usable."""
        extracted = ExtractedRows(listing, self._encoder, self._extractor, self._old.corpus)
        rows, words = extracted.rows, self._words
        keys = keys_of(row.identity for row in rows).tolist()
        if back := {row.text: words.pop(key) for key, row in zip(keys, rows, strict=True) if key in words}:
            self._encoder = self._encoder.with_words_back(back)
        for batch in extracted.batches(self._encoder, self._new_ids):
            self.draft.add_items(batch)
            self.draft.add_codes(encode_items(batch, self._old.model, np.arange(len(batch.items))))
        self._added += rows
        if ids := {row.id for row in rows if row.id is not None}:
            self._deleted += np.flatnonzero(np.isin(self._old.corpus.ids, list(ids))).tolist()
            self._departed = {id: item for id, item in self._departed.items() if id not in ids}
        self.declined.difference_update(keys, keys_of(row.digest for row in rows).tolist())
        for place in file_keys(origin for row in rows if row.digest for origin in row.origins):
            self.declined_places.pop(place, None)
        return rows

    def update(self, items: Mapping[int, Item]) -> None:
        """Give items, by number, other names, labels or origins. Their features and codes stay."""
        numbers = np.array(list(items), dtype=np.intp)
        for part in batches(len(numbers)):
            batch = self._old.corpus.only(numbers[part])
            pairs = zip(numbers[part].tolist(), batch.items, strict=True)
            updated = [replace(items[number], picture=old.picture) for number, old in pairs]
            self.draft.add_items(replace(batch, items=updated))
            self.draft.add_codes(self._old.codes[:, numbers[part]])

    def drop(self, numbers: list[int], *, by_hand: bool = False) -> None:
        """Take items out, and keep their ids for them. A sync leaves out those that are taken `by_hand`."""
        corpus = self._old.corpus
        self._deleted += numbers
        self._n_dropped += len(numbers)
        check_some_are_left(len(corpus.items) + len(self._added) - len(self._deleted))
        items, pictures = take(corpus.items, numbers), corpus.picture_of[numbers]
        keys = corpus.identity_keys[numbers].tolist()
        picture_keys = np.append(corpus.picture_keys, np.uint64(0))[pictures]
        for item, key, picture in zip(items, keys, picture_keys.tolist(), strict=True):
            names = (file_key(origin.source, origin.name) for origin in item.origins if origin.has_caption)
            self._departed[item.id] = RemovedItem(key, picture, by_hand, next(names, 0))
        if by_hand:
            is_last = (pictures >= 0) & ~np.isin(pictures, np.delete(corpus.picture_of, numbers))
            self.declined.update(keys, picture_keys[is_last].tolist())
            for item in (item for item in compress(items, is_last) if item.origins):
                self.declined_places |= dict.fromkeys(file_keys(item.origins), self._perceptual_digest(item))

    def advice(self) -> Iterator[str]:
        """Yield what the user should know of the new items."""
        if labels := union(*(row.labels for row in self._added)):
            yield from lookalike_labels([*self._old.corpus.label_names, *labels])
        if words := union(*(self._encoder.unknown_words(row.text) for row in self._added)):
            note = f"{len(words):,} new word(s), such as {', '.join(words[:_WORDS_SHOWN])},"
            yield hinted(f"{note} cannot be searched for yet. Retrain to learn them.", "crossbits retrain")

    def commit(self, target: Path) -> None:
        corpus = self._old.corpus
        self.draft.drop(corpus.ids[self._deleted].tolist())
        if self._deleted and self._encoder.has_vocabularies:
            self._forget_words()
        if self._encoder is not corpus.encoder:
            self.draft.put_learned("encoder", self._encoder)
        removed = RemovedItems(self._departed, frozenset(self.declined), self.declined_places, self._words)
        if removed != corpus.history.removed():
            self.draft.put_removed(removed)
        n_changed = corpus.history.n_changed + len(self._added) + self._n_dropped
        history = replace(corpus.history, sources=self.sources, n_changed=n_changed)
        self.draft.commit(replace(history, next_id=next(self._new_ids)), target)

    def _forget_words(self) -> None:
        """Take out of the vocabulary the words that no text has any longer."""
        corpus, deleted = self._old.corpus, set(self._deleted)
        staying = [item.text for number, item in enumerate(corpus.items) if number not in deleted]
        staying += (row.text for row in self._added)
        texts = (item.text for item in take(corpus.items, self._deleted))
        leaving = dict(zip(corpus.identity_keys[self._deleted].tolist(), texts, strict=True))
        self._encoder, words = self._encoder.forget_words(staying, leaving)
        self._words |= words

    def _perceptual_digest(self, item: Item) -> str:
        with suppress(ValueError):  # a missing or damaged thumbnail must not keep an item from being removed
            return perceptual_digest(self._old.corpus.thumbnails[item.picture or 0])
        return ""


@dataclass
class Editing:
    """A locked folder, and its latest state."""

    folder: Path
    latest: HashedCorpus

    @contextmanager
    def change(self, report: Report, progress: Progress) -> Iterator[Change]:
        """Yield a change, which is stored unless the block raises."""
        folder, base = self.folder, self.latest
        with checkpoint_at(folder / places.SCRATCH, progress) as extractor, ExitStack() as stack:
            if not stored.tables_of(base):  # an older format: its copy counts only with the change
                write(self.latest, copy := extractor.folder / FILE, progress)
                stack.callback(copy.unlink)
                base = stored.read(stack.enter_context(closing(Database(copy, folder.name))))
            draft = stack.enter_context(new_draft(folder / places.DRAFT, folder.name, base))
            change = Change(self.latest, draft, extractor)
            yield change
            report.notes += change.advice()
            change.commit(folder / FILE)
        self.latest = replace(opening.load(folder), hasher=self.latest.hasher)

    def save(self, hashed: HashedCorpus, progress: Progress) -> None:
        write(hashed, self.folder / FILE, progress)
        self.latest = replace(opening.load(self.folder), hasher=hashed.hasher)


def write(
    hashed: HashedCorpus, file: Path, progress: Progress = silent, *, is_reproducible: bool = False
) -> None:
    """Make a whole collection the database `file`, in one step."""
    with new_draft(file.with_name(places.DRAFT), file.parent.name) as draft:
        draft.copy(hashed, progress)
        draft.commit(hashed.corpus.history, file, is_reproducible=is_reproducible)


def check_some_are_left(n_items: int) -> None:
    if not n_items:
        raise ValueError("That would remove every item; delete the collection instead.")
