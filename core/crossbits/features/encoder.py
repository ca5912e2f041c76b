"""What turns pictures and texts into features, and all that the rest of the package knows of it.

A hashing model's projections give one too, but they are shaped for their signs, and UCMFH's follow the texts
whether or not the pictures can predict them. This keeps only what the two views agree on.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from PIL import Image

from crossbits.features.reading import QueryReading
from crossbits.features.words import detect_language, language_name
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.messages import Progress, hinted
from crossbits.utils.serialise import storable

# `python -m benchmarks.tuning.classic photos` compares these with others.
RIDGES = (0.002, 0.001)  # each a share of its view's variance
CORRELATION_POWER = 1.5
PICTURES, TEXTS = 0, 1  # the views, in the order that models are given them
# Beside its caption's 1. Only the picture knows which of "red, yellow or green" this apple is.
_PICTURES_SAY = 0.3


@storable
@dataclass(frozen=True, eq=False)
class CommonSpace:
    """Each view's mean, (n_features,), and canonical directions, (n_features, n_axes)."""

    means: list[Matrix]
    directions: list[Matrix]

    @classmethod
    def learn(cls, pictures: Matrix, texts: Matrix, n_axes: int) -> Self:
        """Find the directions in which paired rows agree most, weighted by how well they do."""
        means = [rows.mean(axis=0, dtype=np.float64).astype(np.float32) for rows in (pictures, texts)]
        views = [pictures - means[0], texts - means[1]]
        whiteners = [_whitener(rows, ridge) for rows, ridge in zip(views, RIDGES, strict=True)]
        agreement = whiteners[0].T @ (views[0].T @ views[1] / len(texts)) @ whiteners[1]
        left, correlations, right = np.linalg.svd(agreement, full_matrices=False)
        emphasis = correlations[:n_axes] ** CORRELATION_POWER
        directions = [whiteners[0] @ left[:, :n_axes], whiteners[1] @ right[:n_axes].T]
        return cls(means, [(part * emphasis).astype(np.float32) for part in directions])

    def project(self, features: Matrix, view: int) -> Matrix:
        """Return rows of pictures' (view 0) or texts' (view 1) features in the space."""
        return (features - self.means[view]) @ self.directions[view]


def _whitener(centred: Matrix, ridge: float) -> Matrix:
    variances, axes = np.linalg.eigh((centred.T @ centred / len(centred)).astype(np.float64))
    return axes / np.sqrt(variances.clip(0) + ridge * variances.clip(0).sum() + 1e-12)


class Candidates(NamedTuple):
    """Some items that all have the same views, and what their collection knows."""

    rows: Mapping[int, Matrix]  # their features, by view
    side: int  # whether they are to be shown as pictures or as texts
    means: Sequence[Matrix]  # of each view's features
    project: Callable[[Matrix, int], Matrix]  # the hashing model's


def in_separate_spaces(view: int, query: Matrix, items: Candidates, common: CommonSpace | None) -> Matrix:
    """Return cosines within the query's view or, across views, in a `common` space or else the model's."""

    def across() -> Matrix:
        return _projected_cosines(common.project if common else items.project, view, query, 1 - view, items)

    if view not in items.rows:
        return across()
    within = _cosines(items.rows[view] - items.means[view], query - items.means[view])
    if 1 - view not in items.rows:
        return within
    if view == PICTURES and items.side == TEXTS:
        # Look-alike pictures predict a text worse than the model does, unless they are near copies.
        return within.clip(0) ** 4 + across()
    if view == TEXTS and common:
        return (within + _PICTURES_SAY * across()) / (1 + _PICTURES_SAY)
    return within


def in_a_shared_space(view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
    """Return the plain cosines. For typed words, move them towards the model's as far as the two agree.

    An encoder misreads single pictures: a red bowl of rice passes for a red fruit. The model keeps only the
    directions that the collection's pictures and texts share, where such a picture lies with its own kind.
    A model that has learned little agrees little, and so has no say.
    """
    own = items.rows[items.side] @ query
    if not is_typed:
        return own
    models = _projected_cosines(items.project, view, query, items.side, items)
    if not (own.std() and models.std()):
        return own
    say = max(np.corrcoef(own, models)[0, 1], 0) ** 2
    rescaled = own.mean() + (models - models.mean()) * own.std() / models.std()
    return (own + say * rescaled) / (1 + say)


def _projected_cosines(
    project: Callable[[Matrix, int], Matrix], view: int, query: Matrix, stored: int, items: Candidates
) -> Matrix:
    return _cosines(project(items.rows[stored], stored), project(query[None], view)[0])


def _cosines(rows: Matrix, query: Matrix) -> Matrix:
    return rows @ unit_rows(query) / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-30)


class Encoder(ABC):
    """Gives rows of unit length. A subclass is a frozen, `storable` dataclass; this base learns nothing."""

    name: ClassVar[str]  # in commands and links
    title: ClassVar[str]
    setting_names: ClassVar[tuple[str, ...]] = ()  # what `from_settings` takes
    # The method that a build uses unless told otherwise, and each method's parameters for these features.
    default_method: ClassVar[str] = "cca"
    tuned: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    shared_space: ClassVar[bool] = False  # a picture's and a text's features can be compared directly
    reads_queries: ClassVar[bool] = True  # it reads words and pictures, and not only vectors
    has_vocabularies: ClassVar[bool] = False  # it learns them from the collection, and so needs captions
    most_pairs: ClassVar[int] = 500  # about as many as `learn_pairs` is shown

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return an encoder with the user's settings, which has learned nothing yet."""
        return cls(**settings)

    @property
    def languages(self) -> tuple[str, ...]:
        """The ISO 639 codes of the languages that it reads best, if it has any and they are known."""
        return ()

    @property
    def download_size(self) -> str:
        """How much `fetch` downloads, in words, or "" if there is never anything to download."""
        return ""

    def is_fetched(self) -> bool:
        """Return whether the encoder can run without a download."""
        return True

    def fetch(self, progress: Progress) -> None:
        """Download what the encoder needs, if that has not been done."""
        return

    def for_many(self, count: int, *, pictures: bool) -> "Encoder":
        """Return the quickest encoder of these features for so many pictures or texts. Do not store it."""
        return self

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        """Return an encoder that has learned what it needs from some of the pictures."""
        return self

    def learn_shortening(self, features: Iterable[Matrix], seed: int) -> Self:
        """Return an encoder whose picture features are shorter, given some of this one's, or this one."""
        return self

    def shortened(self, features: Matrix) -> Matrix:
        """Return one picture's features from those that it had before `learn_shortening`."""
        return features

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        """Return an encoder that has learned what it needs from the texts."""
        return self

    def learn_pairs(self, pictures: Matrix, texts: Matrix) -> "Encoder":
        """Return an encoder that has learned what it needs from some pairs' features."""
        return self

    def framed(self, picture: Image.Image) -> Image.Image:
        """Return the part of a whole picture to learn from, or to `prepare`."""
        return picture

    def prepare(self, picture: Image.Image) -> Any:
        """Do one picture's own work, raising ValueError if it cannot be described."""
        return picture

    @abstractmethod
    def picture_features(self, prepared: Sequence[Any]) -> Matrix:
        """Return one row for each prepared picture."""

    @abstractmethod
    def text_features(self, texts: Sequence[str]) -> Matrix:
        """Return one row a text."""

    def caption_features(self, texts: Sequence[str]) -> Matrix:
        """Return one row a text, to be stored, however long the text is."""
        return self.text_features(texts)

    def similarity(self, view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
        """Return how alike each item is to one part of a query, for re-ranking."""
        return in_separate_spaces(view, query, items, None)

    def language_notes(self, texts: Sequence[str]) -> list[str]:
        """Return what the user should know of how these texts' language is read."""
        if not self.languages or (language := detect_language(texts)) in self.languages:
            return []
        note = (
            f"The texts seem to be in {language_name(language)}. {self.title} reads "
            f"{' and '.join(map(language_name, self.languages))} best: other languages find less. "
            "The classic encoder learns the texts' own words, and a multilingual model reads more."
        )
        return [hinted(note, "--encoder classic, or --model")]

    def unknown_words(self, text: str) -> list[str]:
        """Return the words that the features leave out."""
        return []

    def has_learned(self, texts: Sequence[str]) -> bool:
        """Return whether it knows all that `learn_texts` would teach it of these texts' words."""
        return True

    def without_words_missing_from(self, texts: Sequence[str]) -> Self:
        """Return an encoder that spells out no word but these texts', and gives them the same features."""
        return self

    def words_lost_since(self, before: Self, text: str) -> list[list[int]]:
        """Return for each word of a text that only `before` knows its place there, and in the vocabulary."""
        return []

    def with_words_back(self, lost: Mapping[str, list[list[int]]]) -> Self:
        """Return an encoder that knows again what `words_lost_since` gave for some texts."""
        return self

    def read(self, query: str) -> QueryReading:
        """Return how `query_features` reads some typed words."""
        return QueryReading(query)

    def query_features(self, query: str) -> Matrix:
        """Return the features of some typed words, which may be read more freely than a caption."""
        return self.text_features([query])[0]


class SharedSpaceEncoder(Encoder):
    """One whose pictures' and texts' features share their axes, as SigLIP's and CLIP's do."""

    shared_space = True
    # `python -m benchmarks.tuning.weighted` compares these with others. Fine-tuning the maps contrastively,
    # or learning the query's weights by regression, overfits a collection's few pairs and finds less.
    tuned: ClassVar[Mapping[str, Mapping[str, Any]]] = {"cca": {"ridge": 3.0, "power": 2.0, "refine": 12.0}}

    def similarity(self, view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
        return in_a_shared_space(view, query, items, is_typed=is_typed)


def forget_words(
    encoder: Encoder, staying: Sequence[str], leaving: Mapping[int, str]
) -> tuple[Encoder, dict[int, list[list[int]]]]:
    """Return an encoder that knows only the staying texts' words, and where the leaving ones' had been."""
    limited = encoder.without_words_missing_from(staying)
    lost = {key: limited.words_lost_since(encoder, text) for key, text in leaving.items()}
    return limited, {key: places for key, places in lost.items() if places}
