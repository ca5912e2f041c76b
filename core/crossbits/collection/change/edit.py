"""A change to a collection's folder. Each goes through an `Editing`, whose maker holds the lock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from crossbits.collection import opening, places
from crossbits.collection.ingest.extraction import checkpoint_at
from crossbits.collection.ingest.pipeline import Description, Work, fetch_if_needed
from crossbits.collection.ingest.selection import Report, Rows, lookalike_labels
from crossbits.collection.model.history import Departed, FileNotes, RemovedItems
from crossbits.collection.model.items import (
    HashedCorpus,
    Item,
    batches,
    encode_items,
    keys_of,
    place_key,
    place_keys,
    take,
)
from crossbits.collection.store import stored
from crossbits.collection.store.database import FILE, Database
from crossbits.collection.store.draft import Draft, new_draft
from crossbits.collection.store.stored import Stored
from crossbits.features.encoder import forget_words
from crossbits.features.pictures import perceptual_digest
from crossbits.sources.rows import Source
from crossbits.utils.messages import Progress, hinted, silent

_WORDS_SHOWN = 5


class Change:
    """Some items added, listed anew or dropped, which reach the collection together or not at all."""

    def __init__(self, old: HashedCorpus, draft: Draft, work: Work) -> None:
        self._old, self._draft, self._work = old, draft, work
        self.history, self._n_items = old.corpus.history, len(old.corpus.items)
        self._removed = self._removed_before = self.history.removed()
        self._encoder = old.corpus.encoder
        self._deleted: list[int] = []  # the numbers of the items that are dropped or described anew
        self._new_texts: list[str] = []
        self._labels: set[str] = set()

    def describe(self, source: Source, rows: Rows) -> None:
        """Store rows as items, each in place of any with its id. Unusable rows are taken out of `rows`."""
        corpus, removed = self._old.corpus, self._removed
        fetch_if_needed(self._encoder, source, rows, self._work.progress)
        description = Description(source, rows, self._encoder, corpus, self._work)
        identities, words = keys_of(rows).tolist(), dict(removed.words)
        keyed = zip(identities, rows.values(), strict=True)
        if back := {row.text: words.pop(key) for key, row in keyed if key in words}:
            self._encoder = self._encoder.with_words_back(back)
        for batch in description.batches(self._encoder, self._new_ids()):
            self._draft.add_items(batch)
            self._draft.add_codes(encode_items(batch, self._old.model, np.arange(len(batch.items))))
            self._labels.update(batch.label_names)
        self._new_texts += (row.text for row in rows.values())
        ids = {row.id for row in rows.values() if row.id is not None}
        replaced = np.flatnonzero(np.isin(corpus.ids, list(ids))).tolist() if ids else []
        self._delete(replaced)
        self._n_items += len(rows) - len(replaced)
        self.history = replace(self.history, n_changed=self.history.n_changed + len(rows))
        taken = place_keys(origin for (digest, _), row in rows.items() if digest for origin in row.origins)
        self._removed = RemovedItems(
            {id: item for id, item in removed.departed.items() if id not in ids},
            removed.declined.difference(identities, keys_of(digest for digest, _ in rows).tolist()),
            {place: digest for place, digest in removed.places.items() if place not in taken},
            words,
        )

    def relist(self, items: Mapping[int, Item]) -> None:
        """Give items, by number, other names, labels or origins. Their features and codes stay."""
        numbers = np.array(list(items), dtype=np.intp)
        for part in batches(len(numbers)):
            batch = self._old.corpus.only(numbers[part])
            pairs = zip(numbers[part].tolist(), batch.items, strict=True)
            listed = [replace(items[number], picture=old.picture) for number, old in pairs]
            self._draft.add_items(replace(batch, items=listed))
            self._draft.add_codes(self._old.codes[:, numbers[part]])

    def drop(self, items: list[int], *, by_hand: bool = False) -> None:
        """Take items out, by number, and keep their ids for them. A sync leaves out those taken by hand."""
        check_some_are_left(self._n_items - len(items))
        corpus = self._old.corpus
        pictures = corpus.picture_of[items]
        picture_keys = np.append(corpus.picture_keys, np.uint64(0))[pictures]
        identities = corpus.identity_keys[items].tolist()
        left, leaving = {}, take(corpus.items, items)
        for item, key, picture in zip(leaving, identities, picture_keys.tolist(), strict=True):
            names = (place_key(origin.source, origin.name) for origin in item.origins if origin.has_caption)
            left[item.id] = Departed(key, picture, by_hand, next(names, 0))
        self._removed = replace(self._removed, departed={**self._removed.departed, **left})
        if by_hand:
            is_last = (pictures >= 0) & ~np.isin(pictures, np.delete(corpus.picture_of, items))
            lay_at: dict[int, str] = {}
            for item in compress(leaving, is_last):
                if keys := place_keys(item.origins):
                    lay_at |= dict.fromkeys(keys, self._perceptual_digest(item))
            self.decline([*identities, *picture_keys[is_last].tolist()], lay_at)
        self._delete(items)
        self._n_items -= len(items)
        self.history = replace(self.history, n_changed=self.history.n_changed + len(items))

    def decline(self, keys: Iterable[int], lay_at: Mapping[int, str]) -> None:
        """Keep a sync from bringing in these identities and pictures, and note where the pictures lie."""
        declined, known = self._removed.declined.union(keys), self._removed.places
        self._removed = replace(self._removed, declined=declined, places={**known, **lay_at})

    def put_notes(self, notes: dict[int, FileNotes]) -> None:
        """Remember what was read from some sources' files, in place of what was before."""
        self._draft.put_notes(notes)

    def advice(self) -> list[str]:
        """Return what the user should know of the new items."""
        notes = lookalike_labels([*self._old.corpus.label_names, *self._labels]) if self._labels else []
        unknown = (word for text in self._new_texts for word in self._encoder.unknown_words(text))
        if words := list(dict.fromkeys(unknown)):
            note = (
                f"{len(words):,} new word(s), such as {', '.join(words[:_WORDS_SHOWN])}, cannot be searched"
            )
            notes.append(hinted(f"{note} for yet. Retrain to learn them.", "crossbits retrain"))
        return notes

    def commit(self, target: Path) -> None:
        """Store it all."""
        if self._deleted and self._encoder.has_vocabularies:
            self._forget_words()
        if self._encoder is not self._old.corpus.encoder:
            self._draft.put_learned("encoder", self._encoder)
        if self._removed != self._removed_before:
            self._draft.put_removed(self._removed)
        self._draft.commit(self.history, target)

    def _delete(self, items: list[int]) -> None:
        self._deleted += items
        self._draft.drop(self._old.corpus.ids[items].tolist())

    def _forget_words(self) -> None:
        """Take out of the vocabulary the words that no text has any longer."""
        corpus, deleted = self._old.corpus, set(self._deleted)
        staying = [item.text for number, item in enumerate(corpus.items) if number not in deleted]
        texts = (item.text for item in take(corpus.items, self._deleted))
        leaving = dict(zip(corpus.identity_keys[self._deleted].tolist(), texts, strict=True))
        self._encoder, words = forget_words(self._encoder, staying + self._new_texts, leaving)
        self._removed = replace(self._removed, words={**self._removed.words, **words})

    def _perceptual_digest(self, item: Item) -> str:
        with suppress(ValueError):  # a missing or damaged thumbnail must not keep an item from being removed
            return perceptual_digest(self._old.corpus.thumbnails[item.picture or 0])
        return ""

    def _new_ids(self) -> Iterator[int]:
        while True:
            self.history = replace(self.history, next_id=self.history.next_id + 1)
            yield self.history.next_id - 1


class Editing:
    """A locked folder, and its latest state."""

    def __init__(self, folder: Path, stored: Stored) -> None:
        self.folder, self.stored = folder, stored

    @property
    def latest(self) -> HashedCorpus:
        """What the folder holds."""
        return self.stored.hashed

    @contextmanager
    def change(self, report: Report, progress: Progress) -> Iterator[Change]:
        """Yield a change, which is stored if the block ends well."""
        folder, base = self.folder, self.stored
        with ExitStack() as stack:
            checkpoint = stack.enter_context(checkpoint_at(folder / places.SCRATCH))
            if base.tables is None:  # an older format is copied first, and that counts only with the change
                write(self.latest, copy := checkpoint.folder / FILE, progress)
                stack.callback(copy.unlink)
                base = stored.read(stack.enter_context(closing(Database(copy, folder.name))))
            draft = stack.enter_context(new_draft(folder / places.DRAFT, folder.name, base))
            change = Change(self.latest, draft, Work(checkpoint, report, progress))
            yield change
            report.notes += change.advice()
            change.commit(folder / FILE)
        self.stored = opening.open_stored(folder).under(self.latest.hasher)

    def save(self, hashed: HashedCorpus, progress: Progress) -> None:
        """Store a whole new state."""
        write(hashed, self.folder / FILE, progress)
        self.stored = opening.open_stored(self.folder).under(hashed.hasher)


def write(
    hashed: HashedCorpus, file: Path, progress: Progress = silent, *, is_reproducible: bool = False
) -> None:
    """Make a whole collection the database `file`, in one step."""
    with new_draft(file.with_name(places.DRAFT), file.parent.name) as draft:
        draft.copy(hashed, progress)
        draft.commit(hashed.corpus.history, file, is_reproducible=is_reproducible)


def check_some_are_left(n_items: int) -> None:
    """Refuse to empty a collection."""
    if not n_items:
        raise ValueError("That would remove every item; delete the collection instead.")
