"""The public face of a collection. Methods import what a search does not need, so that it need not wait."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast

import numpy as np

from crossbits.collection import named, opening, places
from crossbits.collection.model.items import SIDES, Corpus, HashedCorpus, Item
from crossbits.collection.model.pathless import without_paths
from crossbits.collection.sample import load_sample
from crossbits.collection.search import steps
from crossbits.collection.search.hits import Hits
from crossbits.collection.search.influence import Influence, influences
from crossbits.collection.search.query import (
    PictureQuery,
    Query,
    Term,
    TextQuery,
    place_of,
    project,
    read_query,
)
from crossbits.collection.search.request import Request, subfolders
from crossbits.collection.store.database import Damaged
from crossbits.collection.store.stored import Stored
from crossbits.hashing.registry import METHODS, method_class, method_name
from crossbits.sources.rows import Reading
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.messages import Progress, hinted, silent
from crossbits.utils.validation import check_choice, check_kind, check_type, short_repr

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from crossbits.collection.change.edit import Editing
    from crossbits.collection.change.sync import SyncReport
    from crossbits.collection.duplicates.copies import DuplicateSearch
    from crossbits.collection.ingest.selection import Report
    from crossbits.collection.model.history import History
    from crossbits.collection.pairs import PairedFeatures
    from crossbits.evaluation import Dataset
    from crossbits.features.encoder import Encoder
    from crossbits.hashing.base import Hasher

PathLike: TypeAlias = str | os.PathLike[str]

_Read = TypeVar("_Read", bound=Callable[..., Any])


def _without_removed(read: _Read) -> _Read:
    """Have a method first take on what another writer has removed, and so neither show that nor fail."""

    @wraps(read)
    def up_to_date(self: Collection, *arguments: Any, **options: Any) -> Any:
        self._take_on_removals()
        try:
            return read(self, *arguments, **options)
        except Damaged:
            if not self._take_on_removals():
                raise
            return read(self, *arguments, **options)

    return cast(_Read, up_to_date)


class Collection:
    """Pictures and texts with their features, a trained model and their codes.

    Get one from `open`, `build` or `sample`. `add`, `remove`, `sync` and `retrain` store their change at
    once. `report` tells what `build` added and skipped. An item's number is its place in `items`.

    docs/library.md lists what programs may rely on. The other members serve the app and the commands.
    """

    def __init__(self, hashed: HashedCorpus, path: Path | None = None) -> None:
        self._hashed, self.path = hashed, path
        self.report: Report | None = None
        self._stored: Stored | None = None  # the state that it was read from
        self._items: tuple[str, tuple[Item, ...]] = ("", ())  # with the key of the state that they are of

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Open a collection's folder or zip, or else the collection of that name in the data folder."""
        check_kind("a path", optional=False, path=path)
        if named.is_sample(os.fspath(path)):
            return cls.sample()
        place = named.locate(os.fspath(path))
        return cls._from_disk(place, opening.open_stored(place))

    @classmethod
    def sample(cls, encoder: str = "classic") -> Self:
        """Return the emoji sample, with "classic", "plain" or "siglip" features. It is read-only."""
        return cls(load_sample(encoder))

    @classmethod
    def build(
        cls,
        source: PathLike,
        path: PathLike,
        *,
        method: str | None = None,
        bits: int | None = None,
        seed: int | None = None,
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
        from crossbits.collection.change import building
        from crossbits.collection.change.training import new_model
        from crossbits.collection.ingest.pipeline import choose_encoder

        check_kind("a path", optional=False, path=path)
        check_kind("a dict", features=features)
        check_kind("a string", encoder=encoder, scheduler=scheduler)
        _check_training(method, bits, seed, parameters, progress)
        bits, seed = _given_once(parameters, bits, seed)
        reading = _reading(source, columns, encoding, image_vectors, text_vectors)
        chosen = choose_encoder(encoder, features or {}, Path(source), reading)
        make_model = partial(new_model, method=method, bits=bits, seed=seed or 0, parameters=parameters)
        report, model = building.build(
            Path(source),
            Path(path),
            building.Choice(chosen, make_model, parameters or {}, is_open=not (encoder or features)),
            reading,
            progress,
            overwrite=overwrite,
            scheduler=scheduler,
        )
        built = cls._from_disk(Path(path), opening.open_stored(Path(path)).under(model))
        built.report = report
        return built

    @classmethod
    def under_pairs_model(cls, pairs: PairedFeatures, model: Hasher, trained: NDArray[np.intp]) -> Self:
        """Return all the items that some pairs came from, under a model fitted on the rows `trained`."""
        return cls(pairs.hashed(model, trained))

    @classmethod
    def of_codes(cls, model: Hasher, codes: Codes, pairs: PairedFeatures | None = None) -> Self:
        """Return one item for each code: a row of `pairs`, or else a text that gives its number."""
        from crossbits.collection.pairs import numbered_items

        corpus = pairs.corpus if pairs else numbered_items(len(codes))
        return cls(HashedCorpus(corpus, model, np.stack([codes, codes])))

    @classmethod
    def _from_disk(cls, path: Path, stored: Stored) -> Self:
        opened = cls(stored.hashed, path.resolve())
        opened._stored = stored
        return opened

    @_without_removed
    def __len__(self) -> int:
        return len(self._corpus.items)

    def __repr__(self) -> str:
        is_ours = any(type(self.model) is method_class(name) for name in METHODS)
        method = method_name(self.model) if is_ours else self.model.title
        encoder, n_bits = self._corpus.encoder.name, self.model.n_bits
        return f"<Collection of {len(self):,} items: {encoder}, {method}, {n_bits} bits>"

    @property
    def _corpus(self) -> Corpus:
        return self._hashed.corpus

    @property
    @_without_removed
    def items(self) -> tuple[Item, ...]:
        """Each item's image name, text, labels, group and id, in the order that numbers them."""
        corpus, (key, items) = self._corpus, self._items
        if key != corpus.key:
            self._items = corpus.key, (items := tuple(corpus.items))
        return items

    @property
    def model(self) -> Hasher:
        """The trained hashing model."""
        return self._hashed.model

    @property
    def n_bits(self) -> int:
        """The code length. Unlike `model`, it does not import scikit-learn."""
        return self._hashed.hasher.n_bits

    @property
    def n_features(self) -> list[int]:
        """The number of a picture's features, and of a text's."""
        return self._hashed.hasher.n_features_

    @property
    def encoder(self) -> Encoder:
        """What extracts the features."""
        return self._corpus.encoder

    @property
    def key(self) -> str:
        """Tells these items and features from any others, for caches."""
        return self._corpus.key

    @property
    def history(self) -> History:
        """Its sources, and the lineage in which an id means one item."""
        return self._corpus.history

    @property
    def label_names(self) -> list[str]:
        """Its labels, in order."""
        return self._corpus.label_names

    @property
    def n_pictures(self) -> int:
        """The number of distinct pictures."""
        return self._corpus.n_pictures

    @property
    def picture_of(self) -> NDArray[np.integer]:
        """For each item, a number that those with the same picture share, or -1."""
        return self._corpus.picture_of

    @property
    def has_features(self) -> NDArray[np.bool_]:
        """(2, n_items): whether each item has picture features, and text features."""
        return self._corpus.described

    def __getitem__(self, number: int) -> Item:
        return self._corpus.items[number]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._corpus.items)

    def number_of(self, id: int) -> int | None:
        """Return the number of the item with this id, if it is there."""
        return self._corpus.place_of(id)

    def named(self, names: Iterable[str]) -> list[Item]:
        """Return the items whose picture has one of these names."""
        return [self[number] for number in self._corpus.named(names)]

    def thumbnail(self, number: int) -> bytes:
        """Return an item's thumbnail as WebP, or no bytes."""
        return self._corpus.thumbnail(number)

    def picture_digest(self, item: Item) -> str | None:
        """Return the SHA-256 of the file that an item's picture came from."""
        return None if item.picture is None else self._corpus.picture_digests[item.picture]

    def paths(self, item: Item) -> list[Path]:
        """Return the files that an item came from."""
        return self._corpus.paths(item)

    def subfolders(self) -> list[str]:
        """Return the folders that a search can be kept to."""
        return subfolders(self._corpus)

    def features(self, view: int, numbers: NDArray[np.intp]) -> Matrix:
        """Return some items' features in one view."""
        return self._corpus.features(view, numbers)

    def code(self, view: int, number: int) -> Codes:
        """Return the code by which an item is found in one view."""
        return self._hashed.codes[view, number]

    @_without_removed
    def read_query(self, terms: Sequence[Term]) -> Query:
        """Return a query's features. `search` takes them as `terms`, and then extracts none."""
        return read_query(self._corpus, terms)

    def influences(self, terms: Sequence[Term]) -> list[Influence]:
        """Return a query's features with each word or region left out in turn."""
        return influences(self._corpus, terms)

    @_without_removed
    def search(
        self,
        text: TextQuery | None = None,
        image: PictureQuery | None = None,
        k: int = 10,
        *,
        terms: Sequence[Term] | Query = (),
        find: str | None = None,
        labels: str | Sequence[str] = (),
        radius: int | None = None,
        rerank: bool = True,
        offset: int = 0,
        folder: PathLike | None = None,
        weighted: bool = False,
    ) -> Hits:
        """Return pictures for a text or a joint query, and texts for a picture; `find` asks for either.

        Without `rerank` the order is by Hamming distance or, if `weighted`, by the query's real projections.
        """
        if not isinstance(terms, Query):
            check_kind("a list", optional=False, terms=terms)
        check_kind("a list", labels=labels)
        check_kind("a path", folder=folder)
        labels = [labels] if isinstance(labels, str) else list(() if labels is None else labels)
        request = Request(k, offset, find, labels, folder, radius, reranked=rerank, weighted=weighted)
        hashed = self._hashed
        query = (
            terms if isinstance(terms, Query) else read_query(hashed.corpus, [*_terms(text, image), *terms])
        )
        return steps.search(hashed, query, request)

    def search_many(self, queries: Iterable[Any], k: int = 10, **options: Any) -> list[Hits]:
        """Return what `search` does for each query, with the same options.

        A query is words, a picture (a `Path`, not a string), a `Term` or a list of them.
        """
        if isinstance(queries, str | bytes) or not isinstance(queries, Iterable):
            raise ValueError(
                f'queries must be a list, such as ["horse", "train"], got {short_repr(queries)}.'
            )
        check_kind("a list", optional=False, terms=(shared := options.pop("terms", ())))
        return [self.search(k=k, terms=[*_as_terms(query), *shared], **options) for query in queries]

    @_without_removed
    def pairs(self) -> PairedFeatures:
        """Return the items that have both a picture and a text."""
        from crossbits.collection.pairs import PairedFeatures

        return PairedFeatures(self._corpus, self._corpus.pairs)

    def dataset(self) -> Dataset:
        """Return the features, labels and groups of those pairs."""
        return self.pairs().dataset(self.path.stem if self.path else "collection")

    def with_method(
        self, method: str, bits: int, parameters: Mapping[str, Any], progress: Progress = silent
    ) -> Self:
        """Return the same items, read-only, under a method that is trained as a build trains it."""
        from crossbits.collection.change.training import new_model, train

        return type(self)(train(self._corpus, new_model(self.encoder, method, bits, 0, parameters), progress))

    def n_training_rows(self) -> int:
        """Return about how many rows such a method is trained on."""
        from crossbits.collection.change.training import n_training_rows

        return n_training_rows(self._corpus)

    def without_paths(self) -> Self:
        """Return the same collection with nothing that leads to a file of this machine."""
        return type(self)(without_paths(self._hashed), self.path)

    @_without_removed
    def with_model(self, model: Hasher) -> Self:
        """Return the same items, read-only, under `model`, which is fitted unless it has been."""
        from crossbits.collection.change.training import under_model
        from crossbits.hashing.base import Hasher

        check_type("model", model, Hasher, "a Hasher, such as UCMFH(n_bits=64)")
        return type(self)(under_model(self._corpus, model))

    @_without_removed
    def unknown_words(self, text: str) -> list[str]:
        """Return a query's words that no text taught. A search reads them as others, or leaves them out."""
        check_kind("a string", optional=False, text=text)
        return self._corpus.encoder.unknown_words(text)

    @_without_removed
    def duplicates(self, *, progress: Progress = silent) -> list[list[Path]]:
        """Return groups of copies and near copies. A picture with no file of its own is given by its name."""
        groups = self.duplicate_search(progress).listing(progress).groups
        return [[copy.path for copy in group] for group in groups]

    def duplicate_search(self, progress: Progress = silent) -> DuplicateSearch:
        """Return that search, which can be listed again as files change."""
        from crossbits.collection.duplicates.copies import DuplicateSearch

        return DuplicateSearch(self._hashed, progress)

    @_without_removed
    def save(self, path: PathLike) -> None:
        """Copy the collection to a new folder, or to one file if `path` ends in .zip."""
        from crossbits.collection.change import building

        check_kind("a path", optional=False, path=path)
        building.copy(self._hashed, Path(path))

    def zip_bytes(self) -> bytes:
        """Return what `save` would write to a .zip."""
        from crossbits.collection.change import building

        return building.zip_bytes(self._hashed)

    @_without_removed
    def codes(self, of: str = "pictures") -> tuple[Codes, np.ndarray]:
        """Return the packed codes of the items with "pictures" or "texts", and those items' numbers."""
        check_choice("of", of, SIDES)
        ids = np.flatnonzero(self._corpus.findable[SIDES.index(of)])
        return self._hashed.codes[SIDES.index(of), ids], ids

    @_without_removed
    def encode(self, text: TextQuery | None = None, image: PictureQuery | None = None) -> Codes:
        """Return a query's packed code, (1, bytes), to search exported codes with."""
        hashed = self._hashed
        query = read_query(hashed.corpus, _terms(text, image))
        return pack_signs(project(hashed.hasher, query.parts)[None])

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
        from crossbits.collection.change import add_remove

        check_kind("a function", optional=False, progress=progress)
        reading = _reading(source, columns, encoding, image_vectors, text_vectors)
        with self._editing() as editing:
            return add_remove.add(editing, Path(source), reading, progress)

    def remove(self, *, ids: Iterable[int]) -> None:
        """Remove items, and all that is stored of them. Their files stay, and a sync leaves them out."""
        from crossbits.collection.change import add_remove

        check_kind("a list", optional=False, ids=ids)
        chosen = add_remove.Chosen.among(self._corpus, [place_of(self._corpus, id) for id in ids])
        with self._editing() as editing:
            add_remove.remove(editing, chosen)

    def sync(
        self,
        *,
        dry_run: bool = False,
        moved: Mapping[Any, PathLike] | None = None,
        reread: bool = False,
        confirm: Callable[[list[Item]], bool] | None = None,
        progress: Progress = silent,
    ) -> SyncReport:
        """Follow the folders and tables that it came from. `moved` maps old places of those to new ones.

        `reread` reads unchanged files too. If many items would be removed or lose their captions, the sync
        is refused unless `confirm`, which is given those items, returns true.
        """
        from crossbits.collection.change.sync import Sync

        check_kind("a dict", moved=moved)
        check_kind("a function", confirm=confirm, progress=progress)
        new_places = {os.fspath(old): Path(new) for old, new in (moved or {}).items()}
        if dry_run:
            latest = self._latest(self.path).hashed if self.path else self._hashed
            return Sync(latest.corpus, new_places, reread, progress).count()
        with self._editing() as editing:
            return Sync(editing.latest.corpus, new_places, reread, progress).store(editing, confirm)

    def refresh(self) -> bool:
        """Take on what other writers have changed since it was opened, and return whether they had."""
        if self.path is None:
            return False
        if (latest := self._latest(self.path)) is self._stored:
            return False
        self._hashed, self._stored = latest.hashed, latest
        return True

    def retrain(
        self,
        *,
        method: str | None = None,
        bits: int | None = None,
        seed: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        encoder: str | None = None,
        features: Mapping[str, Any] | None = None,
        progress: Progress = silent,
    ) -> Report:
        """Train again; what is not given stays as it was.

        With `encoder` or `features`, the features are first extracted again, and the items keep their ids.
        """
        from crossbits.collection.change import retraining
        from crossbits.collection.ingest.pipeline import encoder_named

        check_kind("a string", encoder=encoder)
        check_kind("a dict", features=features)
        _check_training(method, bits, seed, parameters, progress)
        bits, seed = _given_once(parameters, bits, seed)
        new = encoder_named(encoder, features or {}) if encoder or features else None
        with self._editing() as editing:
            old = editing.latest
            model = retraining.model_like(
                old, new or old.corpus.encoder, method, bits, seed, parameters or {}
            )
            return retraining.retrain(editing, new, model, progress)

    def _take_on_removals(self) -> bool:
        return bool(
            self.path and self._stored and opening.has_lost_rows(self._stored, self.path) and self.refresh()
        )

    def _latest(self, path: Path) -> Stored:
        """Return the stored state, read again only if another writer has changed it."""
        places.check_is_collection(path)
        known = self._stored
        return known if known and known.stamp == places.stamp(path) else opening.open_stored(path)

    @contextmanager
    def _editing(self) -> Iterator[Editing]:
        """Keep other writers out, catch up with them, and if the block ends well take on its changes."""
        from crossbits.collection.change import edit

        if self.path is None:
            cause = "The sample, like any collection in memory, is read-only; save a copy, and change that."
            raise ValueError(hinted(cause, "crossbits copy sample my-sample"))
        places.check_is_collection(self.path)
        if not self.path.is_dir():
            raise ValueError(
                f"{self.path.name} is a zip, which can be searched but not changed; unzip it first."
            )
        with places.locked(self.path):
            editing = edit.Editing(self.path, self._latest(self.path))
            yield editing
            self._hashed, self._stored = editing.latest, editing.stored
            places.tidy(self.path)


def _reading(
    source: PathLike, columns: Mapping[str, str] | None, encoding: str | None, *vectors: PathLike | None
) -> Reading:
    from crossbits.sources.opening import Uploads

    check_kind("a path", optional=False, source=source)
    check_kind("a path", image_vectors=vectors[0], text_vectors=vectors[1])
    check_kind("a dict", columns=columns)
    check_kind("a string", encoding=encoding)
    places.check_is_source(Path(source), uploaded=isinstance(source, Uploads))
    image_vectors, text_vectors = (Path(file) if file else None for file in vectors)
    return Reading(columns or {}, encoding, image_vectors, text_vectors, uploaded=isinstance(source, Uploads))


def _check_training(method: object, bits: object, seed: object, parameters: object, progress: object) -> None:
    if hasattr(method, "fit"):
        raise ValueError('method must be a name, such as "ucmfh". To search under a model, use with_model.')
    check_kind("a string", method=method)
    check_kind("a whole number", bits=bits, seed=seed)
    check_kind("a dict", parameters=parameters)
    check_kind("a function", optional=False, progress=progress)


def _given_once(parameters: Mapping[str, Any] | None, bits: int | None, seed: int | None) -> list[int | None]:
    """Return the code length and the seed, which may also be given by a model's names for them."""
    found = []
    for argument, value, name in (("bits", bits, "n_bits"), ("seed", seed, "random_state")):
        own = (parameters or {}).get(name)
        check_type(name, own, Integral | None, "a whole number")
        if None not in (value, own) and value != own:
            warnings.warn(f"{argument}={value} is used, and not the parameter {name}={own}.", stacklevel=3)
        found.append(own if value is None else value)
    return found


def _as_terms(query: Any) -> list[Term]:
    if isinstance(query, Term):
        return [query]
    if isinstance(query, list | tuple):
        return list(query)
    if isinstance(query, np.ndarray):
        raise ValueError("Say what a vector is, with Term(text=vector) or Term(image=vector).")
    return [Term(text=query) if isinstance(query, str) else Term(image=query)]


def _terms(text: TextQuery | None, image: PictureQuery | None) -> list[Term]:
    terms = [] if text is None else [Term(text=text)]
    return terms if image is None else [*terms, Term(image=image)]
