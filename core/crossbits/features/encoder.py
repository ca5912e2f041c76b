"""What turns pictures and texts into features, and all that the rest of the package knows of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from PIL import Image

from crossbits.features.languages import detect_language, language_name
from crossbits.features.reading import QueryReading
from crossbits.features.similarity import Candidates, in_a_shared_space, in_separate_spaces
from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import Progress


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
        return [
            f"The texts seem to be in {language_name(language)}. {self.title} reads "
            f"{' and '.join(map(language_name, self.languages))} best: other languages find less. "
            "The classic encoder learns the texts' own words (--encoder classic), and a multilingual model "
            "reads more (--model)."
        ]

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
