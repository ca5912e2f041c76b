"""The changes to a collection's folder. Each goes through an `Editing`, whose maker holds the lock."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.change.training import new_model, train
from crossbits.collection.ingest.checkpoint import checkpoint_at
from crossbits.collection.ingest.pipeline import (
    Description,
    Work,
    describe_texts,
    fetch_if_needed,
    learn_pairs,
)
from crossbits.collection.ingest.report import Report
from crossbits.collection.ingest.selection import Rows, distinct_rows, lookalike_labels, pooled
from crossbits.collection.model.codes import encode_items
from crossbits.collection.model.history import Departed, FileNotes, Gone, RememberedSource
from crossbits.collection.model.items import Corpus, HashedCorpus, Item, batches, keys_of, look_up
from crossbits.collection.storage import store
from crossbits.collection.storage.checked_file import Damaged
from crossbits.collection.storage.tables import Stored
from crossbits.collection.storage.writer import Writer
from crossbits.hashing.registry import method_name
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading, Source
from crossbits.utils.progress import Progress, silent

_WORDS_SHOWN = 5
_CHANGED_SHARE = 0.2  # of the items; past it, the model has seen too few of them


class Chosen(NamedTuple):
    """Some items, known so that they can be found after another writer has renumbered or rebuilt them."""

    lineage: str
    ids: NDArray[np.int64]
    identity_keys: NDArray[np.uint64]

    @classmethod
    def among(cls, corpus: Corpus, numbers: list[int]) -> "Chosen":
        """Return the items that have these numbers now."""
        return cls(corpus.history.lineage, corpus.ids[numbers], corpus.identity_keys[numbers])

    def places_in(self, corpus: Corpus) -> NDArray[np.intp]:
        """Return the numbers of those that are still there."""
        if corpus.history.lineage == self.lineage:
            return np.flatnonzero(np.isin(corpus.ids, self.ids))
        return np.flatnonzero(np.isin(corpus.identity_keys, self.identity_keys))


class Change:
    """Some items appended, listed anew or dropped, which reach the collection together or not at all."""

    def __init__(self, old: HashedCorpus, writer: Writer, work: Work) -> None:
        self._old, self._writer, self._work = old, writer, work
        self.history, self.n_items = old.corpus.history, len(old.corpus.items)
        self.gone = self._gone_before = self.history.gone()
        self._unknown_words: dict[str, None] = {}
        self._labels: set[str] = set()

    def describe(self, source: Source, rows: Rows) -> None:
        """Store rows as items, each in place of any with its id. Unusable rows are taken out of `rows`."""
        corpus = self._old.corpus
        fetch_if_needed(corpus.encoder, source, rows, self._work.progress)
        description = Description(source, rows, corpus.encoder, corpus, self._work)
        for batch in description.batches(corpus.encoder, self._new_ids()):
            self._writer.add_items(batch)
            self._writer.add_codes(encode_items(batch, self._old.model, np.arange(len(batch.items))))
            self._labels.update(batch.label_names)
            for item in batch.items:
                self._unknown_words |= dict.fromkeys(corpus.encoder.unknown_words(item.text))
        ids = {row.id for row in rows.values() if row.id is not None}
        replaced = np.flatnonzero(np.isin(corpus.ids, list(ids)))
        self._writer.drop(replaced)
        self.n_items += len(rows) - len(replaced)
        self.history = replace(self.history, n_changed=self.history.n_changed + len(rows))
        keys = keys_of([*rows, *(digest for digest, _ in rows)]).tolist()
        departed = {id: item for id, item in self.gone.departed.items() if id not in ids}
        self.gone = Gone(departed, self.gone.declined.difference(keys))

    def relist(self, items: Mapping[int, Item]) -> None:
        """Give items, by number, other names, labels or origins. Their features and codes stay."""
        places = np.array(list(items), dtype=np.intp)
        for part in batches(len(places)):
            batch = self._old.corpus.only(places[part])
            pairs = zip(places[part].tolist(), batch.items, strict=True)
            listed = [replace(items[place], picture=old.picture) for place, old in pairs]
            self._writer.add_items(replace(batch, items=listed))
            self._writer.add_codes(self._old.codes[:, places[part]])
        self._writer.drop(places)

    def drop(self, items: list[int], *, by_hand: bool = False) -> None:
        """Take items out, by number, and keep their ids for them."""
        check_some_are_left(self.n_items - len(items))
        corpus = self._old.corpus
        picture_keys = np.append(corpus.picture_keys, np.uint64(0))[corpus.picture_of[items]]
        known = (corpus.ids[items].tolist(), corpus.identity_keys[items].tolist(), picture_keys.tolist())
        left = {id: Departed(key, picture, by_hand) for id, key, picture in zip(*known, strict=True)}
        self.gone = replace(self.gone, departed={**self.gone.departed, **left})
        if by_hand:
            kept = np.delete(corpus.picture_of, items)
            self.decline(declined_keys(left.values(), corpus.picture_keys[kept[kept >= 0]]))
        self._writer.drop(items)
        self.n_items -= len(items)
        self.history = replace(self.history, n_changed=self.history.n_changed + len(items))

    def decline(self, keys: Iterable[int]) -> None:
        """Keep a sync from bringing in these identities and pictures."""
        self.gone = replace(self.gone, declined=self.gone.declined.union(keys))

    def add_notes(self, source: int, notes: FileNotes) -> None:
        """Remember what was read from some of a source's files."""
        self._writer.add_notes(source, notes)

    def replace_notes(self, notes: dict[int, FileNotes]) -> None:
        """Remember what was read from all the sources' files, and forget the rest."""
        self._writer.replace_notes(notes)

    def advice(self) -> list[str]:
        """Return what the user should know of the new items."""
        notes = lookalike_labels([*self._old.corpus.label_names, *self._labels]) if self._labels else []
        if words := list(self._unknown_words):
            notes.append(
                f"{len(words):,} new word(s), such as {', '.join(words[:_WORDS_SHOWN])}, cannot be searched "
                "for yet. Retrain to learn them (crossbits retrain)."
            )
        return notes

    def commit(self) -> Stored:
        """Store it all, and return the new state."""
        if self.gone != self._gone_before:
            self._writer.replace_gone(self.gone)
        return store.commit(self._writer, self.history)

    def _new_ids(self) -> Iterator[int]:
        while True:
            self.history = replace(self.history, next_id=self.history.next_id + 1)
            yield self.history.next_id - 1


class Editing:
    """A locked folder, and its latest state. Once a change has been stored, nothing here raises."""

    def __init__(self, folder: Path, stored: Stored) -> None:
        self.folder, self.stored = folder, stored

    @property
    def latest(self) -> HashedCorpus:
        """What the folder holds."""
        return self.stored.hashed

    @contextmanager
    def change(self, report: Report, progress: Progress) -> Iterator[Change]:
        """Yield a change, which is stored if the block ends well."""
        with (
            checkpoint_at(self.folder / ".partial") as checkpoint,
            store.changing(self.folder, self.stored, progress) as writer,
        ):
            change = Change(self.latest, writer, Work(checkpoint, report, progress))
            yield change
            report.notes += change.advice()
            self.stored = change.commit().under(self.latest.hasher)
        if store.is_worth_compacting(self.stored):
            with suppress(OSError, Damaged):  # a later change will try again
                self.save(self.latest)

    def save(self, hashed: HashedCorpus, progress: Progress = silent) -> None:
        """Store a whole new state."""
        self.stored = store.save(hashed, self.folder, progress).under(hashed.hasher)


def check_some_are_left(n_items: int) -> None:
    """Refuse to empty a collection."""
    if not n_items:
        raise ValueError("That would remove every item; delete the collection instead.")


def declined_keys(removed: Iterable[Departed], pictures_left: NDArray[np.uint64]) -> set[int]:
    """Return the identities of items removed by hand, and the pictures that have no item left."""
    identities, pictures = np.array([item[:2] for item in removed], np.uint64).reshape(-1, 2).T
    return {*identities.tolist(), *pictures[~np.isin(pictures, pictures_left)].tolist()} - {0}


def retraining_advice(n_changed: int, n_items: int) -> list[str]:
    """Return a note if so much has changed since training that retraining would help."""
    if n_changed < _CHANGED_SHARE * n_items:
        return []
    return [
        f"{n_changed:,} item(s) have been added, edited or removed since the model was trained, and there "
        f"are now {n_items:,}. Retraining would help (crossbits retrain)."
    ]


def add(editing: Editing, path: Path, reading: Reading, progress: Progress) -> Report:
    """Append a source's new items, and remember the source as an origin of all that it holds."""
    corpus, report = editing.latest.corpus, Report()
    with open_source(path, reading) as source:
        report.note_layout(source)
        sources = list(corpus.history.sources)
        paths = [known.path for known in sources]
        own = RememberedSource.of(source)
        number = paths.index(own.path) if own and own.path in paths else len(sources)
        rows = distinct_rows(source, number, report, progress)
        if own and rows:
            sources[number : number + 1] = [own]
        relisted = _take_out_present(corpus, rows, report)
        _give_back_ids(corpus, rows)
        if rows or relisted or tuple(sources) != corpus.history.sources:
            with editing.change(report, progress) as change:
                change.describe(source, rows)
                change.relist(relisted)
                if own and (rows or report.duplicates):
                    change.history = replace(change.history, sources=tuple(sources))
                    change.add_notes(number, source.memory.notes)
    report.added = len(rows)
    report.sort_skipped()
    return report


def remove(editing: Editing, chosen: Chosen) -> None:
    """Take items out, and keep a sync from bringing them back."""
    if items := chosen.places_in(editing.latest.corpus).tolist():
        with editing.change(Report(), silent) as change:
            change.drop(items, by_hand=True)


def retrain(
    old: HashedCorpus,
    method: str | None,
    bits: int | None,
    seed: int | None,
    parameters: Mapping[str, Any],
    progress: Progress,
) -> HashedCorpus:
    """Return the collection trained again on its stored features; what is None stays as it was."""
    stored, own, now = old.corpus, method_name(old.model), old.model.get_params()
    name, state = (method or own).lower(), now["random_state"] if seed is None else seed
    kept = {**(now if name == own else {}), **parameters}
    encoder, text_features = stored.encoder, stored.text_features
    model = new_model(encoder, name, now["n_bits"] if bits is None else bits, state, kept)
    texts = [item.text for item in stored.items] if encoder.has_vocabularies else []
    if any(map(encoder.unknown_words, texts)):  # added texts brought new words
        encoder = encoder.learn_texts(texts, state)
        read = describe_texts(encoder, texts, None, progress)
        text_features = np.array([read[text] for text in texts])
    # Not a stored corpus, so that its means are worked out afresh.
    pictures = (stored.picture_digests, stored.thumbnails, stored.picture_features)
    corpus = Corpus(encoder, stored.items, *pictures, text_features, replace(stored.history, n_changed=0))
    return train(learn_pairs(corpus) if encoder.has_vocabularies else corpus, model, progress)


def _take_out_present(corpus: Corpus, rows: Rows, report: Report) -> dict[int, Item]:
    """Leave only new rows, and return by number the items of which the others tell more."""
    relisted = {}
    places = look_up(corpus.identity_keys, keys_of(rows)).tolist()
    for identity, place in [found for found in zip(rows, places, strict=True) if found[1] >= 0]:
        report.duplicates += 1
        row, item = rows.pop(identity), corpus.items[place]
        # A file that has no origin is known only by its name.
        names = (row.name, *row.copies) if row.path and not row.origins else ()
        known = {item.image, *item.copies}
        more = replace(
            item,
            labels=pooled(item.labels, row.labels),
            origins=pooled(item.origins, row.origins),
            copies=(*item.copies, *(name for name in names if name and name not in known)),
        )
        if vars(more) != vars(item):
            relisted[place] = more
    return relisted


def _give_back_ids(corpus: Corpus, rows: Rows) -> None:
    """Give a row the id that it had before, or that of its own file's item if that had no caption."""
    departed = corpus.history.gone().ids_by_identity()
    uncaptioned = look_up(corpus.identity_keys, keys_of((digest, "") for digest, _ in rows)).tolist()
    taken = {-1}
    for row, key, place in zip(rows.values(), keys_of(rows).tolist(), uncaptioned, strict=True):
        row.id = departed.get(key)
        if row.id is None and place not in taken and row.origins:
            item = corpus.items[place]
            if {(source, file) for source, _, file in item.origins} == {(s, f) for s, _, f in row.origins}:
                row.id = item.id
                taken.add(place)
