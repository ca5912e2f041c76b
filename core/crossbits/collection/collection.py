"""The public face of a collection."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from crossbits.collection import building, edit
from crossbits.collection.ingest.encoders import choose_encoder
from crossbits.collection.ingest.records import Report
from crossbits.collection.ingest.sources.opening import Reading, Uploads
from crossbits.collection.items import HashedCorpus, Item
from crossbits.collection.sample import load_sample
from crossbits.collection.search import SIDES, Hit, PictureQuery, Term, TextQuery, answer, check_items
from crossbits.collection.storage import store
from crossbits.collection.training import new_model
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
from crossbits.utils.arrays import Codes
from crossbits.utils.progress import Progress, silent
from crossbits.utils.validation import check_choice

PathLike: TypeAlias = str | os.PathLike[str]


class Collection:
    """Pictures and texts with their features, a trained model and their codes.

    Get one from `open`, `build` or `sample`. `add`, `remove` and `retrain` store their change at once.
    `report` tells what `build` added and skipped.
    """

    def __init__(
        self, hashed: HashedCorpus, path: Path | None, report: Report | None = None, stamp: str | None = None
    ) -> None:
        self._hashed, self.path, self.report = hashed, path, report
        self._stamp = stamp  # of the stored state that `hashed` was read from

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Open a collection's folder, or a zip of one."""
        hashed, stamp = store.load_stamped(Path(path))
        return cls(hashed, Path(path).resolve(), stamp=stamp)

    @classmethod
    def sample(cls, encoder: str = "classic") -> Self:
        """Return the emoji sample, with "classic" or "siglip" features. It is read-only."""
        return cls(load_sample(encoder), None)

    @classmethod
    def build(
        cls,
        source: PathLike,
        path: PathLike,
        *,
        method: str | None = None,
        bits: int | None = None,
        seed: int = 0,
        parameters: Mapping[str, Any] | None = None,
        encoder: str | None = None,
        features: Mapping[str, Any] | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        image_vectors: PathLike | None = None,
        text_vectors: PathLike | None = None,
        overwrite: bool = False,
        scheduler: str | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Make a collection at `path` from a table, a folder, a zip or vectors (docs/library.md)."""
        reading = _reading(source, columns, encoding, image_vectors, text_vectors)
        chosen = choose_encoder(encoder, features or {}, Path(source), reading)
        model = new_model(chosen, method, bits, seed, parameters)
        hashed, report = building.build(
            Path(source),
            Path(path),
            chosen,
            model,
            reading,
            progress,
            overwrite=overwrite,
            scheduler=scheduler,
        )
        return cls(hashed, Path(path).resolve(), report)

    def __len__(self) -> int:
        return len(self._hashed.corpus.items)

    def __repr__(self) -> str:
        encoder, method = self._hashed.corpus.encoder.name, method_name(self.model)
        return f"<Collection of {len(self):,} items: {encoder}, {method}, {self.model.n_bits} bits>"

    @property
    def items(self) -> tuple[Item, ...]:
        """Each item's image name, text, labels and group, in the order that numbers them."""
        return self._hashed.corpus.items

    @property
    def model(self) -> Hasher:
        """The trained hashing model."""
        return self._hashed.model

    def search(
        self,
        text: TextQuery | None = None,
        image: PictureQuery | None = None,
        k: int = 10,
        *,
        terms: Sequence[Term] = (),
        find: str | None = None,
        labels: str | Sequence[str] = (),
        radius: int | None = None,
        rerank: bool = True,
    ) -> list[Hit]:
        """Return pictures for a text or a joint query, and texts for a picture; `find` asks for either."""
        wanted = [labels] if isinstance(labels, str) else labels
        return answer(
            self._hashed,
            [*_terms(text, image), *terms],
            k,
            find=find,
            labels=wanted,
            radius=radius,
            reranked=rerank,
        ).hits

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a query that a search leaves out, because no text taught them."""
        return self._hashed.corpus.encoder.unknown_words(text)

    def save(self, path: PathLike) -> None:
        """Copy the collection to a new folder, or to one file if `path` ends in .zip."""
        building.copy(self._hashed, Path(path))

    def codes(self, of: str = "pictures") -> tuple[Codes, np.ndarray]:
        """Return the packed codes of the items with "pictures" or "texts", and those items' numbers."""
        check_choice("of", of, SIDES)
        ids = np.flatnonzero(self._hashed.corpus.findable[SIDES.index(of)])
        return self._hashed.codes[SIDES.index(of), ids], ids

    def encode(self, text: TextQuery | None = None, image: PictureQuery | None = None) -> Codes:
        """Return a query's packed code, (1, bytes), to search exported codes with."""
        return answer(self._hashed, _terms(text, image), 1, reranked=False).code[None]

    def add(
        self,
        source: PathLike,
        *,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        image_vectors: PathLike | None = None,
        text_vectors: PathLike | None = None,
        progress: Progress = silent,
    ) -> Report:
        """Encode and append a source's items without retraining, skipping those already there."""
        reading = _reading(source, columns, encoding, image_vectors, text_vectors)
        with self._editing() as (folder, latest):
            hashed, report = edit.add(latest, Path(source), reading, folder / ".partial", progress)
            self._store(folder, latest, hashed)
        return report

    def remove(self, items: Iterable[int]) -> None:
        """Remove items by number. Later items move up."""
        numbers = list(items)
        check_items(self._hashed.corpus, numbers)
        # By identity, in case another writer has renumbered the items.
        unwanted = set(map(self._hashed.corpus.identity, numbers))
        with self._editing() as (folder, latest):
            self._store(folder, latest, edit.remove(latest, unwanted))

    def retrain(
        self,
        *,
        method: str | None = None,
        bits: int | None = None,
        seed: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        progress: Progress = silent,
    ) -> None:
        """Train again on the stored features; what is not given stays as it was."""
        with self._editing() as (folder, latest):
            self._store(folder, latest, edit.retrain(latest, method, bits, seed, parameters or {}, progress))

    @contextmanager
    def _editing(self) -> Iterator[tuple[Path, HashedCorpus]]:
        """Keep other writers out, and yield the folder and its state, read again only if it has changed."""
        if self.path is None:
            raise ValueError("The sample is read-only. Copy it first: crossbits copy sample my-sample")
        store.check_is_collection(self.path)
        if not self.path.is_dir():
            raise ValueError(
                f"{self.path.name} is a zip, which can be searched but not changed; unzip it first."
            )
        with store.locked(self.path):
            yield self.path, self._hashed if store.stamp(self.path) == self._stamp else store.load(self.path)

    def _store(self, folder: Path, old: HashedCorpus, new: HashedCorpus) -> None:
        if new is not old:
            store.save(new, folder)
        self._hashed, self._stamp = new, store.stamp(folder)


def _reading(
    source: PathLike, columns: Mapping[str, str] | None, encoding: str | None, *vectors: PathLike | None
) -> Reading:
    image_vectors, text_vectors = (Path(file) if file else None for file in vectors)
    return Reading(columns or {}, encoding, image_vectors, text_vectors, isinstance(source, Uploads))


def _terms(text: TextQuery | None, image: PictureQuery | None) -> list[Term]:
    return [Term(text=text)] * (text is not None) + [Term(image=image)] * (image is not None)
