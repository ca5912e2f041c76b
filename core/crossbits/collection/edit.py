"""The changes to a collection's folder. Each is given its latest state, by a caller that holds the lock."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.history import FileNotes, RememberedSource
from crossbits.collection.ingest.checkpoint import checkpoint_at
from crossbits.collection.ingest.pipeline import (
    Description,
    Work,
    describe_texts,
    fetch_if_needed,
    learn_pairs,
)
from crossbits.collection.ingest.selection import Rows, distinct_rows, lookalike_labels, pooled
from crossbits.collection.items import Corpus, HashedCorpus, Item, batches, keys_of, look_up
from crossbits.collection.report import Report
from crossbits.collection.storage import store
from crossbits.collection.storage.writer import Writer
from crossbits.collection.training import encode_items, new_model, train
from crossbits.hashing.registry import method_name
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading, Source
from crossbits.utils.progress import Progress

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
        self._unknown_words: dict[str, None] = {}
        self._labels: set[str] = set()

    def describe(self, source: Source, rows: Rows) -> None:
        """Store rows as items; one with an id replaces that item. Unusable rows are taken out of `rows`."""
        corpus = self._old.corpus
        fetch_if_needed(corpus.encoder, source, rows, self._work.progress)
        description = Description(source, rows, corpus.encoder, corpus, self._work)
        for batch in description.batches(corpus.encoder, self._new_ids()):
            self._writer.add_items(batch)
            self._writer.add_codes(encode_items(batch, self._old.model, np.arange(len(batch.items))))
            self._labels.update(batch.label_names)
            for item in batch.items:
                self._unknown_words |= dict.fromkeys(corpus.encoder.unknown_words(item.text))
        replaced = np.searchsorted(corpus.ids, [row.id for row in rows.values() if row.id is not None])
        self._writer.drop(replaced)
        self.n_items += len(rows) - len(replaced)
        declined = self.history.declined - set(keys_of(rows).tolist())
        self.history = replace(self.history, n_changed=self.history.n_changed + len(rows), declined=declined)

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

    def drop(self, items: Sequence[int]) -> None:
        """Take items out, by number."""
        if len(items) == self.n_items:
            raise ValueError("That would remove every item; delete the collection instead.")
        self._writer.drop(items)
        self.n_items -= len(items)
        self.history = replace(self.history, n_changed=self.history.n_changed + len(items))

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

    def _new_ids(self) -> Iterator[int]:
        while True:
            self.history = replace(self.history, next_id=self.history.next_id + 1)
            yield self.history.next_id - 1


@contextmanager
def changing(folder: Path, old: HashedCorpus, report: Report, progress: Progress) -> Iterator[Change]:
    """Yield a change, which is stored if the block ends well."""
    with checkpoint_at(folder / ".partial") as checkpoint, store.changing(folder, old, progress) as writer:
        change = Change(old, writer, Work(checkpoint, report, progress))
        yield change
        report.notes += change.advice()
        store.commit(writer, change.history)


def retraining_advice(n_changed: int, n_items: int) -> list[str]:
    """Return a note if so much has changed since training that retraining would help."""
    if n_changed < _CHANGED_SHARE * n_items:
        return []
    return [
        f"{n_changed:,} item(s) have been added, edited or removed since the model was trained, and there "
        f"are now {n_items:,}. Retraining would help (crossbits retrain)."
    ]


def add(folder: Path, old: HashedCorpus, path: Path, reading: Reading, progress: Progress) -> Report:
    """Append a source's new items, and remember the source as an origin of all that it holds."""
    corpus, report = old.corpus, Report()
    with open_source(path, reading) as source:
        sources = list(corpus.history.sources)
        paths = [known.path for known in sources]
        own = RememberedSource.of(source)
        number = paths.index(own.path) if own and own.path in paths else len(sources)
        rows = distinct_rows(source, number, report, progress)
        if own and rows:
            sources[number : number + 1] = [own]
        relisted = _take_out_present(corpus, rows, report)
        if rows or relisted or tuple(sources) != corpus.history.sources:
            with changing(folder, old, report, progress) as change:
                change.describe(source, rows)
                change.relist(relisted)
                if own and (rows or report.duplicates):
                    change.history = replace(change.history, sources=tuple(sources))
                    change.add_notes(number, source.memory.notes)
    report.added = len(rows)
    report.sort_skipped()
    return report


def remove(folder: Path, old: HashedCorpus, items: NDArray[np.intp], progress: Progress) -> None:
    """Take items out, and keep a sync from bringing them back."""
    if not len(items):
        return
    corpus = old.corpus
    with changing(folder, old, Report(), progress) as change:
        change.drop(items.tolist())
        if corpus.history.sources:
            declined = change.history.declined.union(corpus.identity_keys[items].tolist())
            change.history = replace(change.history, declined=declined)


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
    """Leave only new rows, and return by number the items for which the others are further origins."""
    relisted = {}
    for identity, place in zip(
        list(rows), look_up(corpus.identity_keys, keys_of(rows)).tolist(), strict=True
    ):
        if place >= 0:
            report.duplicates += 1
            found = rows.pop(identity).origins
            if found and not set(found) <= set((item := corpus.items[place]).origins):
                relisted[place] = replace(item, origins=pooled(item.origins, found))
    return relisted
