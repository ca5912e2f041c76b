"""The public face of a collection. Methods import what a search does not need, so that it need not wait."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, wraps
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast

import numpy as np

from crossbits.collection import named, opening, places
from crossbits.collection.model.items import SIDES, Corpus, HashedCorpus, Item, keys_of, take, with_codes
from crossbits.collection.model.pathless import without_paths
from crossbits.collection.sample import load_sample
from crossbits.collection.search import filters, influence, steps
from crossbits.collection.search.hits import Hits
from crossbits.collection.search.query import PictureQuery, Query, Term, TextQuery, project, read_query
from crossbits.collection.store.database import Damaged
from crossbits.features.registry import OwnVectors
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
_Method = TypeVar("_Method", bound=Callable[..., Any])

# What the documented calls' arguments must be, by their names.
_ARGUMENT_KINDS = {
    "a path": ("path", "source", "folder", "image_vectors", "text_vectors"),
    "a string": ("method", "encoder", "encoding", "scheduler"),
    "a whole number": ("bits", "seed"),
    "a dict": ("parameters", "features", "columns", "moved"),
    "a list": ("labels", "ids"),
    "a function": ("progress", "confirm"),
}
_NEVER_NONE = ("path", "source", "ids", "progress")


def _up_to_date(method: _Method) -> _Method:
    """Refresh first if another writer has deleted rows, so that `method` neither shows them nor fails."""

    @wraps(method)
    def refreshing(self: Collection, *arguments: Any, **options: Any) -> Any:
        self._refresh_after_removals()
        try:
            return method(self, *arguments, **options)
        except Damaged:
            if not self._refresh_after_removals():
                raise
            return method(self, *arguments, **options)

    return cast(_Method, refreshing)


def _forward(attribute: str) -> Any:
    return property(attrgetter(attribute))


class Collection:
    """Pictures and texts with their features, a trained model and their codes.

    Get one from `open`, `build` or `sample`. `add`, `remove`, `sync` and `retrain` store their change at
    once. `report` says what `build` added and skipped. An item's number is its index in `items`.

    docs/library.md lists what programs may rely on. The other members serve the app and the commands.
    """

    def __init__(self, hashed: HashedCorpus, path: Path | None = None) -> None:
        self._hashed, self.path = hashed, path
        self.report: Report | None = None

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Open a collection's folder or zip, or else the collection of that name in the data folder."""
        _check_arguments(locals())
        if named.is_sample(os.fspath(path)):
            return cls.sample()
        path = named.locate(os.fspath(path))
        return cls(opening.load(path), path.resolve())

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

        _check_arguments(locals())
        bits, seed = _bits_and_seed(bits, seed, parameters or {})
        reading = _reading(source, columns, encoding, image_vectors, text_vectors)
        source, path = Path(source), Path(path)
        chosen = choose_encoder(encoder, features or {}, source, reading)
        make_model = partial(new_model, method=method, bits=bits, seed=seed or 0, parameters=parameters)
        is_open = not (encoder or features)
        settings = building.TrainingSettings(chosen, make_model, is_open, scheduler)
        report, model = building.build(source, path, settings, reading, progress, overwrite=overwrite)
        # As it was fitted, the model also has the attributes that are not stored.
        built = cls(replace(opening.load(path), hasher=model), path.resolve())
        built.report = report
        return built

    @_up_to_date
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
        _check_arguments(locals())
        labels = [labels] if isinstance(labels, str) else list(() if labels is None else labels)
        request = steps.Request(k, offset, find, labels, folder, radius, reranked=rerank, weighted=weighted)
        hashed = self._hashed  # once, since another thread may refresh it
        query = terms if isinstance(terms, Query) else read_query(hashed.corpus, _terms(text, image, terms))
        return steps.search(hashed, query, request)

    def search_many(self, queries: Iterable[Any], k: int = 10, **options: Any) -> list[Hits]:
        """Return what `search` does for each query, with the same options.

        A query is words, a picture (a `Path`, not a string), a `Term` or a list of them.
        """
        if isinstance(queries, str | bytes) or not isinstance(queries, Iterable):
            raise ValueError(f'queries must be a list, such as ["cat", "bus"], got {short_repr(queries)}.')
        shared = _terms(None, None, options.pop("terms", ()))
        return [self.search(k=k, terms=[*_as_terms(query), *shared], **options) for query in queries]

    @_up_to_date
    def encode(self, text: TextQuery | None = None, image: PictureQuery | None = None) -> Codes:
        """Return a query's packed code, (1, bytes), to search exported codes with."""
        hashed = self._hashed
        query = read_query(hashed.corpus, _terms(text, image))
        return pack_signs(project(hashed.hasher, query.vectors)[None])

    @_up_to_date
    def codes(self, of: str = "pictures") -> tuple[Codes, np.ndarray]:
        """Return the packed codes of the items with "pictures" or "texts", and those items' numbers."""
        check_choice("of", of, SIDES)
        numbers = np.flatnonzero(self._corpus.findable[SIDES.index(of)])
        return self._hashed.codes[SIDES.index(of), numbers], numbers

    @_up_to_date
    def unknown_words(self, text: str) -> list[str]:
        """Return a query's words that no text has. A search reads them as others, or leaves them out."""
        check_kind("a string", optional=False, text=text)
        return self.encoder.unknown_words(text)

    @_up_to_date
    def duplicates(self, *, progress: Progress = silent) -> list[list[Path]]:
        """Return groups of copies and near copies. A picture with no file of its own is given by its name."""
        groups = self.duplicate_search(progress).listing(progress).groups
        return [[copy.path for copy in group] for group in groups]

    def dataset(self) -> Dataset:
        """Return the features, labels and groups of the items that have both a picture and a text."""
        return self.pairs().dataset(self.path.stem if self.path else "collection")

    @_up_to_date
    def with_model(self, model: Hasher) -> Self:
        """Return the same items, read-only, under `model`, which is fitted unless it has been."""
        from crossbits.collection.change.training import under_model
        from crossbits.hashing.base import Hasher

        check_type("model", model, Hasher, "a Hasher, such as UCMFH(n_bits=64)")
        return type(self)(under_model(self._corpus, model))

    @_up_to_date
    def save(self, path: PathLike) -> None:
        """Copy the collection to a new folder, or to one file if `path` ends in .zip."""
        from crossbits.collection.change import building

        _check_arguments(locals())
        building.copy(self._hashed, Path(path))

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

        _check_arguments(locals())
        reading = _reading(source, columns, encoding, image_vectors, text_vectors)
        with self._editing() as editing:
            return add_remove.add(editing, Path(source), reading, progress)

    def remove(self, *, ids: Iterable[int]) -> None:
        """Remove items, and all that is stored of them. Their files stay, and a sync leaves them out."""
        from crossbits.collection.change import add_remove

        _check_arguments(locals())
        seen = self._corpus
        chosen = list(map(seen.check_id, ids))
        with self._editing() as editing:
            add_remove.remove(editing, seen, chosen)

    def sync(
        self,
        *,
        dry_run: bool = False,
        moved: Mapping[Any, PathLike] | None = None,
        reread: bool = False,
        confirm: Callable[[list[Item]], bool] | None = None,
        progress: Progress = silent,
    ) -> SyncReport:
        """Follow the folders and tables that it came from. `moved` maps their old paths to new ones.

        `reread` reads unchanged files too. If many items would be removed or lose their captions, the sync
        is refused unless `confirm`, which is given those items, returns true.
        """
        from crossbits.collection.change.sync import Sync

        _check_arguments(locals())
        new_paths = {os.fspath(old): Path(new) for old, new in (moved or {}).items()}
        if dry_run:
            latest = opening.load(self.path, self._hashed) if self.path else self._hashed
            return Sync(latest.corpus, new_paths, reread, progress).count()
        with self._editing() as editing:
            return Sync(editing.latest.corpus, new_paths, reread, progress).store(editing, confirm)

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
        from crossbits.collection.change.retraining import model_like, retrain
        from crossbits.collection.ingest.pipeline import encoder_named

        _check_arguments(locals())
        bits, seed = _bits_and_seed(bits, seed, parameters or {})
        new = encoder_named(encoder, features or {}) if encoder or features else None
        with self._editing() as editing:
            old = editing.latest
            model = model_like(old, new or old.corpus.encoder, method, bits, seed, parameters or {})
            return retrain(editing, new, model, progress)

    def refresh(self) -> bool:
        """Read what other writers have changed since it was opened, and return whether they had."""
        known = self._hashed
        latest = opening.load(self.path, known) if self.path else known
        if latest is not known:
            self._hashed = latest
        return latest is not known

    @property
    @_up_to_date
    def items(self) -> tuple[Item, ...]:
        """Each item's image name, text, labels, group and id, in the order that numbers them."""
        return self._corpus.items_in_memory

    @property
    def model(self) -> Hasher:
        """The trained hashing model."""
        return self._hashed.model

    @_up_to_date
    def __len__(self) -> int:
        return len(self._corpus.items)

    def __repr__(self) -> str:
        is_ours = any(type(self.model) is method_class(name) for name in METHODS)
        method = method_name(self.model) if is_ours else self.model.title
        return f"<Collection of {len(self):,} items: {self.encoder.name}, {method}, {self.n_bits} bits>"

    # The rest is for the app and the commands.

    _corpus: Corpus = _forward("_hashed.corpus")
    n_bits: int = _forward("_hashed.hasher.n_bits")  # unlike `model`, these do not import scikit-learn
    n_features: list[int] = _forward("_hashed.hasher.n_features_")
    encoder: Encoder = _forward("_corpus.encoder")
    key: str = _forward("_corpus.key")
    history: History = _forward("_corpus.history")
    label_names: list[str] = _forward("_corpus.label_names")
    n_pictures: int = _forward("_corpus.n_pictures")
    picture_of: NDArray[np.integer] = _forward("_corpus.picture_of")
    has_features: NDArray[np.bool_] = _forward("_corpus.has_features")
    features: Callable[[int, NDArray[np.intp]], Matrix] = _forward("_corpus.features")
    number_of: Callable[[int], int | None] = _forward("_corpus.number_of")
    thumbnail: Callable[[int], bytes] = _forward("_corpus.thumbnail")
    paths: Callable[[Item], list[Path]] = _forward("_corpus.paths")

    @classmethod
    def under_pairs_model(cls, pairs: PairedFeatures, model: Hasher, trained: NDArray[np.intp]) -> Self:
        """Return all the items that some pairs came from, under a model fitted on the rows `trained`."""
        return cls(with_codes(pairs.full_corpus, model, pairs.items[trained]))

    @classmethod
    def of_codes(cls, model: Hasher, codes: Codes, pairs: PairedFeatures | None = None) -> Self:
        """Return one item for each code: a row of `pairs`, or else a text that gives its number."""
        if pairs:
            corpus = pairs.corpus
        else:
            items = [Item(None, f"item {row}", (), None, None, id=row) for row in range(len(codes))]
            corpus = Corpus(OwnVectors(), items, [], [], np.zeros((0, 0)), np.zeros((len(codes), 0)))
        return cls(HashedCorpus(corpus, model, np.stack([codes, codes])))

    def __getitem__(self, number: int) -> Item:
        return self._corpus.items[number]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._corpus.items)

    def named(self, names: Iterable[str]) -> list[Item]:
        """Return the items whose picture has one of these names."""
        is_named = np.isin(self._corpus.name_keys, keys_of(filter(None, names)))
        return take(self._corpus.items, np.flatnonzero(is_named))

    def picture_digest(self, item: Item) -> str | None:
        return None if item.picture is None else self._corpus.picture_digests[item.picture]

    def subfolders(self) -> list[str]:
        return filters.subfolders(self._corpus)

    def code(self, view: int, number: int) -> Codes:
        return self._hashed.codes[view, number]

    @_up_to_date
    def read_query(self, terms: Sequence[Term]) -> Query:
        """Return a query's features. `search` takes them as `terms`, and then extracts none."""
        return read_query(self._corpus, terms)

    def influences(self, terms: Sequence[Term]) -> list[influence.Influence]:
        return influence.influences(self._corpus, terms)

    @_up_to_date
    def pairs(self) -> PairedFeatures:
        from crossbits.collection.pairs import PairedFeatures

        return PairedFeatures(self._corpus, self._corpus.pairs)

    def with_method(
        self, method: str, bits: int, parameters: Mapping[str, Any], progress: Progress = silent
    ) -> Self:
        """Return the same items, read-only, under a method that is trained as a build trains it."""
        from crossbits.collection.change.training import new_model, train

        return type(self)(train(self._corpus, new_model(self.encoder, method, bits, 0, parameters), progress))

    def n_training_rows(self) -> int:
        from crossbits.collection.change.training import n_training_rows

        return n_training_rows(self._corpus)

    def without_paths(self) -> Self:
        return type(self)(without_paths(self._hashed), self.path)

    def duplicate_search(self, progress: Progress = silent) -> DuplicateSearch:
        from crossbits.collection.duplicates.copies import DuplicateSearch

        return DuplicateSearch(self._hashed, progress)

    def zip_bytes(self) -> bytes:
        from crossbits.collection.change import building

        return building.zip_bytes(self._hashed)

    def _refresh_after_removals(self) -> bool:
        path, hashed = self.path, self._hashed
        return bool(path and hashed.stamp and opening.has_lost_rows(hashed, path) and self.refresh())

    @contextmanager
    def _editing(self) -> Iterator[Editing]:
        """Lock other writers out, start from the latest state, and adopt the new one unless that raises."""
        from crossbits.collection.change.edit import Editing

        path = self.path
        if path is None:
            cause = "The sample, like any collection in memory, is read-only; save a copy, and change that."
            raise ValueError(hinted(cause, "crossbits copy sample my-sample"))
        places.check_is_collection(path)
        if not path.is_dir():
            raise ValueError(f"{path.name} is a zip, which can be searched but not changed; unzip it first.")
        with places.locked(path):
            editing = Editing(path, opening.load(path, self._hashed))
            yield editing
            self._hashed = editing.latest
            places.tidy(path)


def _check_arguments(arguments: Mapping[str, Any]) -> None:
    if hasattr(arguments.get("method"), "fit"):
        raise ValueError('method must be a name, such as "ucmfh". To search under a model, use with_model.')
    for kind, names in _ARGUMENT_KINDS.items():
        for name in filter(arguments.__contains__, names):
            check_kind(kind, optional=name not in _NEVER_NONE, **{name: arguments[name]})


def _reading(
    source: PathLike, columns: Mapping[str, str] | None, encoding: str | None, *vectors: PathLike | None
) -> Reading:
    from crossbits.sources.opening import Uploads

    places.check_is_source(Path(source), uploaded=isinstance(source, Uploads))
    image_vectors, text_vectors = (Path(file) if file else None for file in vectors)
    return Reading(columns or {}, encoding, image_vectors, text_vectors, uploaded=isinstance(source, Uploads))


def _bits_and_seed(bits: int | None, seed: int | None, parameters: Mapping[str, Any]) -> Iterator[int | None]:
    """Yield the code length and the seed, which may also be given among the model's parameters."""
    for argument, value, name in (("bits", bits, "n_bits"), ("seed", seed, "random_state")):
        own = parameters.get(name)
        check_kind("a whole number", optional=True, **{name: own})
        if None not in (value, own) and value != own:
            warnings.warn(f"{argument}={value} is used, and not the parameter {name}={own}.", stacklevel=3)
        yield own if value is None else value


def _terms(text: TextQuery | None, image: PictureQuery | None, others: Iterable[Term] = ()) -> list[Term]:
    check_kind("a list", optional=False, terms=others)
    texts = [] if text is None else [Term(text=text)]
    pictures = [] if image is None else [Term(image=image)]
    return [*texts, *pictures, *others]


def _as_terms(query: Any) -> list[Term]:
    if isinstance(query, Term):
        return [query]
    if isinstance(query, list | tuple):
        return list(query)
    if isinstance(query, np.ndarray):
        raise ValueError("Say what a vector is, with Term(text=vector) or Term(image=vector).")
    return [Term(text=query) if isinstance(query, str) else Term(image=query)]
