"""The public face of a collection."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from crossbits.collection import building, edit
from crossbits.collection.copies import duplicate_groups
from crossbits.collection.ingest.encoders import choose_encoder
from crossbits.collection.items import HashedCorpus, Item
from crossbits.collection.query import PictureQuery, Term, TextQuery, check_items
from crossbits.collection.report import Report
from crossbits.collection.sample import load_sample
from crossbits.collection.search import SIDES, Hit, answer
from crossbits.collection.storage import store
from crossbits.collection.sync import SyncReport, follow_sources
from crossbits.collection.training import new_model
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_name
from crossbits.sources.opening import Uploads
from crossbits.sources.rows import Reading
from crossbits.utils.arrays import Codes
from crossbits.utils.progress import Progress, silent
from crossbits.utils.validation import check_choice

PathLike: TypeAlias = str | os.PathLike[str]


class Collection:
    """Pictures and texts with their features, a trained model and their codes.

    Get one from `open`, `build` or `sample`. `add`, `remove`, `sync` and `retrain` store their change at
    once. `report` tells what `build` added and skipped.
    """

    def __init__(
        self, hashed: HashedCorpus, path: Path | None, report: Report | None = None, stamp: str | None = None
    ) -> None:
        self._hashed, self.path, self.report = hashed, path, report
        self._stamp = stamp  # of the stored state that `hashed` was read from
        self._items: tuple[Item, ...] | None = None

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
        report = building.build(
            Path(source),
            Path(path),
            chosen,
            model,
            reading,
            progress,
            overwrite=overwrite,
            scheduler=scheduler,
            chosen=parameters or {},
        )
        hashed, stamp = store.load_stamped(Path(path))
        # The model as it was fitted, with the attributes that are not stored.
        return cls(replace(hashed, model=model), Path(path).resolve(), report, stamp)

    def __len__(self) -> int:
        return len(self._hashed.corpus.items)

    def __repr__(self) -> str:
        encoder, method = self._hashed.corpus.encoder.name, method_name(self.model)
        return f"<Collection of {len(self):,} items: {encoder}, {method}, {self.model.n_bits} bits>"

    @property
    def items(self) -> tuple[Item, ...]:
        """Each item's image name, text, labels, group and id, in the order that numbers them."""
        if self._items is None:
            self._items = tuple(self._hashed.corpus.items)
        return self._items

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
        offset: int = 0,
        folder: PathLike | None = None,
        weighted: bool = False,
    ) -> list[Hit]:
        """Return pictures for a text or a joint query, and texts for a picture; `find` asks for either.

        Without `rerank` the order is by Hamming distance or, if `weighted`, by the query's real projections.
        """
        wanted = [labels] if isinstance(labels, str) else labels
        return answer(
            self._hashed,
            [*_terms(text, image), *terms],
            k,
            find=find,
            labels=wanted,
            folder=folder,
            offset=offset,
            radius=radius,
            reranked=rerank,
            weighted=weighted,
        ).hits

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a query that a search leaves out, because no text taught them."""
        return self._hashed.corpus.encoder.unknown_words(text)

    def duplicates(self, *, progress: Progress = silent) -> list[list[Path]]:
        """Return groups of copies and near copies. A picture with no file of its own is given by its name."""
        return [[copy.path for copy in group] for group in duplicate_groups(self._hashed, progress)]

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
        with self._editing() as folder:
            return edit.add(folder, self._hashed, Path(source), reading, progress)

    def remove(self, items: Iterable[int]) -> None:
        """Remove items by number. Later items move up. Their files stay, and a sync leaves them out."""
        numbers = list(items)
        check_items(self._hashed.corpus, numbers)
        chosen = edit.Chosen.among(self._hashed.corpus, list(map(int, numbers)))
        with self._editing() as folder:
            edit.remove(folder, self._hashed, chosen.places_in(self._hashed.corpus), silent)

    def sync(
        self,
        *,
        dry_run: bool = False,
        moved: Mapping[Any, PathLike] | None = None,
        progress: Progress = silent,
    ) -> SyncReport:
        """Follow the folders and tables that it came from. `moved` maps old places of those to new ones."""
        places = {Path(old): Path(new) for old, new in (moved or {}).items()}
        if dry_run:
            return follow_sources(None, self._latest(), places, progress)
        with self._editing() as folder:
            return follow_sources(folder, self._hashed, places, progress)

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
        with self._editing() as folder:
            self._hashed = edit.retrain(self._hashed, method, bits, seed, parameters or {}, progress)
            store.save(self._hashed, folder, progress)

    def _latest(self) -> HashedCorpus:
        """Return the stored state, read again only if another writer has changed it."""
        if self.path is None or store.stamp(self.path) == self._stamp:
            return self._hashed
        return store.load(self.path)

    @contextmanager
    def _editing(self) -> Iterator[Path]:
        """Keep other writers out, catch up with them, and yield the folder. Then take on what it holds."""
        if self.path is None:
            raise ValueError(
                "The sample is read-only; change a copy of it (crossbits copy sample my-sample)."
            )
        store.check_is_collection(self.path)
        if not self.path.is_dir():
            raise ValueError(
                f"{self.path.name} is a zip, which can be searched but not changed; unzip it first."
            )
        with store.locked(self.path):
            before = self._hashed, self._stamp
            self._hashed, self._stamp = self._latest(), store.stamp(self.path)
            try:
                yield self.path
            except BaseException:
                self._hashed, self._stamp = before  # its numbers must mean what the caller last saw
                raise
            del before  # Windows cannot delete the old files while they are open
            self._items = None
            if store.stamp(self.path) != self._stamp:
                self._reopen(self.path)

    def _reopen(self, folder: Path) -> None:
        self._hashed = replace(store.load(folder), model=self.model)
        if store.is_worth_compacting(self._hashed.corpus):
            with suppress(OSError):  # the change is stored, and a later one will try again
                store.save(self._hashed, folder)
                self._hashed = replace(store.load(folder), model=self.model)
        store.tidy(folder)
        self._stamp = store.stamp(folder)


def _reading(
    source: PathLike, columns: Mapping[str, str] | None, encoding: str | None, *vectors: PathLike | None
) -> Reading:
    image_vectors, text_vectors = (Path(file) if file else None for file in vectors)
    return Reading(columns or {}, encoding, image_vectors, text_vectors, uploaded=isinstance(source, Uploads))


def _terms(text: TextQuery | None, image: PictureQuery | None) -> list[Term]:
    return [Term(text=text)] * (text is not None) + [Term(image=image)] * (image is not None)
