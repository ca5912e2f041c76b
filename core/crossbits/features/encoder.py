"""What every encoder does: turn pictures and texts into features, and compare those for re-ranking."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from PIL import Image

from crossbits.features.pictures import without_margin
from crossbits.features.reading import QueryReading
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.messages import Progress
from crossbits.utils.serialise import storable

PICTURES, TEXTS = 0, 1  # the views, in the order that models are given them
# `python -m benchmarks.tuning.classic` compares these three with others.
RIDGES = (0.002, 0.001)  # each a share of its view's variance
CORRELATION_POWER = 1.5
PICTURE_WEIGHT = 0.3  # beside its caption's 1. Only the picture shows the colour of a "red or green" apple

LostWords: TypeAlias = list[list[int]]  # for each, its place in a text and its number in the vocabulary


class Candidates(NamedTuple):
    """Items to re-rank, which all have the same views."""

    rows: Mapping[int, Matrix]  # their features, by view
    view: int  # whether they are to be shown as pictures or as texts
    means: Sequence[Matrix]  # of each view's features in the whole collection
    project: Callable[[Matrix, int], Matrix]  # the hashing model's


class Encoder(ABC):
    """Gives rows of unit length. A subclass is a frozen, `storable` dataclass; this base learns nothing."""

    name: ClassVar[str]  # in commands and links
    title: ClassVar[str]
    setting_names: ClassVar[tuple[str, ...]] = ()  # what `from_settings` takes
    default_method: ClassVar[str] = "cca"
    tuned: ClassVar[Mapping[str, Mapping[str, Any]]] = {}  # each method's parameters for these features
    shared_space: ClassVar[bool] = False  # a picture's and a text's features can be compared directly
    reads_queries: ClassVar[bool] = True  # it reads words and pictures, and not only vectors
    has_vocabularies: ClassVar[bool] = False  # it learns them from the collection, and so needs captions
    most_pairs: ClassVar[int] = 500  # about as many as `learn_pairs` is given
    trims_margins: bool = False
    space: "CommonSpace | None" = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return an untrained encoder with the user's settings."""
        return cls(**settings)

    @property
    def download_size(self) -> str:
        """How much `fetch` downloads, in words, or "" if there is never anything to download."""
        return ""

    def is_fetched(self) -> bool:
        return True

    def fetch(self, progress: Progress) -> None:  # noqa: B027
        """Download what the encoder needs, if that has not been done."""

    def for_many(self, count: int, *, pictures: bool) -> "Encoder":
        """Return the quickest encoder of these features for so many pictures or texts. Do not store it."""
        return self

    # Training, in the order of a build. Each step returns a new encoder, or this one if it learns nothing.

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        return self

    def learn_shortening(self, features: Iterable[Matrix], seed: int) -> Self:
        """Learn to reduce the dimension of picture features, given some of this encoder's."""
        return self

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        return self

    def learn_pairs(self, pictures: Matrix, texts: Matrix) -> "Encoder":
        return self

    # Feature extraction.

    def trimmed(self, picture: Image.Image) -> Image.Image:
        """Return the part of a whole picture to learn from, or to `prepare`."""
        return without_margin(picture) if self.trims_margins else picture

    def prepare(self, picture: Image.Image) -> Any:
        """Do the work that needs no batch. Raise ValueError if the picture has no features."""
        return picture

    @abstractmethod
    def picture_features(self, prepared: Sequence[Any]) -> Matrix: ...

    def shortened(self, features: Matrix) -> Matrix:
        """Return one picture's features from those that it had before `learn_shortening`."""
        return features

    @abstractmethod
    def text_features(self, texts: Sequence[str]) -> Matrix:
        """Return one row a text, however long the text is."""

    def read(self, query: str) -> QueryReading:
        """Return what typed words stand for. They may be read more freely than a caption."""
        return QueryReading(query)

    def query_features(self, reading: QueryReading) -> Matrix:
        return self.text_features([reading.text])[0]

    def similarity(self, view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
        """Return cosines within the query's view or, across views, in `space` or else the model's."""
        other, project = 1 - view, self.space.project if self.space else items.project

        def across() -> Matrix:
            return _cosines(project(items.rows[other], other), project(query[None], view)[0])

        if view not in items.rows:
            return across()
        within = _cosines(items.rows[view] - items.means[view], query - items.means[view])
        if other in items.rows and view == PICTURES and items.view == TEXTS:
            # Look-alike pictures predict a text worse than the model does, unless they are near copies.
            return within.clip(0) ** 4 + across()
        if other in items.rows and view == TEXTS and self.space:
            return (within + PICTURE_WEIGHT * across()) / (1 + PICTURE_WEIGHT)
        return within

    # The vocabulary of texts, for an encoder that learns one.

    def language_notes(self, texts: Sequence[str]) -> list[str]:
        """Return what the user should know of how these texts' language is read."""
        return []

    def unknown_words(self, text: str) -> list[str]:
        return []

    def has_learned(self, texts: Sequence[str]) -> bool:
        """Return whether `learn_texts` would teach it nothing new of these texts' words."""
        return True

    def forget_words(
        self, staying: Sequence[str], leaving: Mapping[int, str]
    ) -> tuple[Self, dict[int, LostWords]]:
        """Return an encoder that knows only the staying texts' words, and what each leaving text loses."""
        return self, {}

    def with_words_back(self, lost: Mapping[str, LostWords]) -> Self:
        """Return an encoder that knows again what `forget_words` took from some texts."""
        return self


class SharedSpaceEncoder(Encoder):
    """One whose pictures' and texts' features share their axes, as SigLIP's and CLIP's do."""

    shared_space = True
    # `python -m benchmarks.tuning.weighted` compares these with others. Fine-tuning the maps contrastively,
    # or learning the query's weights by regression, overfits a collection's few pairs and finds less.
    tuned: ClassVar[Mapping[str, Mapping[str, Any]]] = {"cca": {"ridge": 3.0, "power": 2.0, "refine": 12.0}}

    def similarity(self, view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
        """Return plain cosines. For typed words, blend in the model's, weighted by how well the two agree.

        An encoder misreads single pictures: a red bowl of rice passes for a red fruit. The model keeps only
        the directions that the collection's pictures and texts share, and so corrects that.
        """
        rows = items.rows[items.view]
        plain = rows @ query
        if not is_typed:
            return plain
        projected = _cosines(items.project(rows, items.view), items.project(query[None], view)[0])
        if not (plain.std() and projected.std()):
            return plain
        weight = max(np.corrcoef(plain, projected)[0, 1], 0) ** 2
        rescaled = plain.mean() + (projected - projected.mean()) * plain.std() / projected.std()
        return (plain + weight * rescaled) / (1 + weight)


@storable
@dataclass(frozen=True, eq=False)
class CommonSpace:
    """Ridge CCA of pictures and texts, for comparing features that share no axes.

    A hashing model's projections are worse at that: they are shaped for their signs, and UCMFH's follow the
    texts whether or not the pictures can predict them.
    """

    means: list[Matrix]  # (n_features,) a view
    directions: list[Matrix]  # (n_features, n_axes) a view, weighted by their correlations

    @classmethod
    def learn(cls, pictures: Matrix, texts: Matrix, n_axes: int) -> Self:
        means = [rows.mean(axis=0, dtype=np.float64).astype(np.float32) for rows in (pictures, texts)]
        views = [pictures - means[0], texts - means[1]]
        whiteners = list(map(_whitener, views, RIDGES))
        covariance = whiteners[0].T @ (views[0].T @ views[1] / len(texts)) @ whiteners[1]
        left, correlations, right = np.linalg.svd(covariance, full_matrices=False)
        weights = correlations[:n_axes] ** CORRELATION_POWER
        directions = [whiteners[0] @ left[:, :n_axes], whiteners[1] @ right[:n_axes].T]
        return cls(means, [(part * weights).astype(np.float32) for part in directions])

    def project(self, features: Matrix, view: int) -> Matrix:
        return (features - self.means[view]) @ self.directions[view]


def _whitener(centred: Matrix, ridge: float) -> Matrix:
    variances, axes = np.linalg.eigh((centred.T @ centred / len(centred)).astype(np.float64))
    return axes / np.sqrt(variances.clip(0) + ridge * variances.clip(0).sum() + 1e-12)


def _cosines(rows: Matrix, query: Matrix) -> Matrix:
    return rows @ unit_rows(query) / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-30)
