"""The papers' SIFT bags of words and LDA topics, joined by default with colours, Fisher vectors and LSI."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from crossbits.features.encoder import Candidates, CommonSpace, Encoder, in_separate_spaces
from crossbits.features.fisher import FisherVectors, fisher_patches
from crossbits.features.pictures import without_margin
from crossbits.features.reading import QueryReading
from crossbits.features.topics import TopicModel, TopicSettings
from crossbits.features.visual_words import SiftSettings, VisualWords, extract_descriptors
from crossbits.features.words import ENGLISH, STEMMERS, UNSPACED, Vocabulary, language_name
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

_LEAST_PICTURES = 100  # for Fisher vectors and for a common space; fewer are only learned by heart
_PATCHES_A_PICTURE = 100


@storable
@dataclass(frozen=True, eq=False)
class ClassicEncoder(Encoder):
    """Learns both vocabularies from the collection itself.

    `python -m benchmarks.tuning.classic` compares its defaults with others.
    """

    name = "classic"
    title = "Extended SIFT and LDA"
    setting_names: ClassVar[tuple[str, ...]] = (
        "sampling",
        "visual_words",
        "colour",
        "fisher",
        "topics",
        "lsi",
    )
    # `python -m benchmarks.tuning.methods` compares these with others, on validation queries.
    default_method = "ucmfh"
    tuned: ClassVar = {"ucmfh": {"view_weights": (1.0, 10.0)}, "cmfh": {"view_weights": (1.0, 10.0)}}
    has_vocabularies = True
    most_pairs = 8_000

    sift: SiftSettings = field(default_factory=SiftSettings)
    topics: TopicSettings = field(default_factory=TopicSettings)
    visual_words: VisualWords | None = None
    topic_model: TopicModel | None = None
    n_fisher: int = 256  # the most values that the Fisher vectors are shortened to
    fisher_weight: float = 2.0  # beside the bag of words, which has unit length
    fisher: FisherVectors | None = None
    n_common_axes: int = 64
    space: CommonSpace | None = None
    trims_margins: bool = True

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        sift, topics = SiftSettings(), TopicSettings()
        sift = SiftSettings(
            settings.get("sampling", sift.sampling),
            settings.get("visual_words", sift.n_words),
            sift.colour_weight if settings.get("colour", True) else 0.0,
        )
        topics = replace(
            topics, n_topics=settings.get("topics", topics.n_topics), n_lsi=settings.get("lsi", topics.n_lsi)
        )
        return cls(sift, topics, n_fisher=_fisher_values(settings, sift))

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        descriptions, patches, rng = [], [], np.random.default_rng(seed)
        for picture in pictures:
            with suppress(ValueError):  # reported when its features are asked for
                descriptions.append(extract_descriptors(picture, self.sift))
                if self.n_fisher:
                    kinds = fisher_patches(picture, self.sift.side)
                    patches.append(
                        [found[rng.permutation(len(found))[:_PATCHES_A_PICTURE]] for found in kinds]
                    )
        fisher = FisherVectors.learn(patches, seed) if len(patches) >= _LEAST_PICTURES else None
        return replace(self, visual_words=VisualWords.learn(descriptions, self.sift, seed), fisher=fisher)

    def learn_shortening(self, features: Iterable[Matrix], seed: int) -> Self:
        if self.fisher is None:
            return self
        vectors = np.array([row[-self.fisher.length :] for row in features])
        return replace(self, fisher=self.fisher.with_axes(vectors, self.n_fisher, seed))

    def shortened(self, features: Matrix) -> Matrix:
        if self.fisher is None or self.fisher.axes is None:
            return features
        # Rounded as a build keeps them meanwhile, so that a query gets the very features that were stored.
        histogram, vector = np.split(features.astype(np.float16), [-self.fisher.length])
        return unit_rows(np.concatenate([histogram, self.fisher_weight * self.fisher.shortened(vector)]))

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        return replace(self, topic_model=TopicModel.learn(texts, self.topics, seed), space=None)

    def learn_pairs(self, pictures: Matrix, texts: Matrix) -> Self:
        if not self.n_common_axes or len({row.tobytes() for row in pictures}) < _LEAST_PICTURES:
            return replace(self, space=None)
        return replace(self, space=CommonSpace.learn(pictures, texts, self.n_common_axes))

    def framed(self, picture: Image.Image) -> Image.Image:
        return without_margin(picture) if self.trims_margins else picture

    def prepare(self, picture: Image.Image) -> Matrix:
        assert self.visual_words is not None
        histogram = self.visual_words.histogram(extract_descriptors(picture, self.sift))
        if self.fisher is None:
            return histogram
        vector = self.fisher.whole_vector(fisher_patches(picture, self.sift.side))
        return self.shortened(np.concatenate([histogram, vector]))

    def picture_features(self, prepared: Sequence[Matrix]) -> Matrix:
        return np.stack(prepared)

    def text_features(self, texts: Sequence[str]) -> Matrix:
        assert self.topic_model is not None
        return self.topic_model.features(texts)

    def similarity(self, view: int, query: Matrix, items: Candidates, *, is_typed: bool) -> Matrix:
        return in_separate_spaces(view, query, items, self.space)

    def language_notes(self, texts: Sequence[str]) -> list[str]:
        language = self.topic_model.language if self.topic_model else ENGLISH
        if language == ENGLISH:
            return []
        note = f"The texts seem to be in {language_name(language)}, so search in that too."
        if language not in STEMMERS and language not in UNSPACED:
            note += " Its endings are not known: a word finds only texts that have it in the same form."
        return [note]

    def unknown_words(self, text: str) -> list[str]:
        assert self.topic_model is not None
        return self.topic_model.unknown_words(text)

    def has_learned(self, texts: Sequence[str]) -> bool:
        assert self.topic_model is not None
        return self.topic_model.text_counts is not None and not any(map(self.unknown_words, texts))

    def without_words_missing_from(self, texts: Sequence[str]) -> Self:
        return self._with_vocabulary(self._vocabulary.limited_to(texts))

    def words_lost_since(self, before: Self, text: str) -> list[list[int]]:
        known, words = self._vocabulary, enumerate(self._vocabulary.split(text))
        lost = ((place, before._vocabulary.number(word)) for place, word in words if not known.find(word))
        return [[place, number] for place, number in lost if number is not None]

    def with_words_back(self, lost: Mapping[str, list[list[int]]]) -> Self:
        words = {text: self._vocabulary.split(text) for text in lost}
        numbers = {
            words[text][place]: n for text in lost for place, n in lost[text] if place < len(words[text])
        }
        return self._with_vocabulary(self._vocabulary.with_words(numbers))

    @property
    def _vocabulary(self) -> Vocabulary:
        assert self.topic_model is not None
        return self.topic_model.vocabulary

    def _with_vocabulary(self, known: Vocabulary) -> Self:
        assert self.topic_model is not None
        return replace(
            self, topic_model=replace(self.topic_model, words=known.words, variants=known.variants)
        )

    def read(self, query: str) -> QueryReading:
        assert self.topic_model is not None
        return self.topic_model.read(query)

    def query_features(self, query: str) -> Matrix:
        assert self.topic_model is not None
        return self.topic_model.query_features(query)


def _fisher_values(settings: Mapping[str, Any], sift: SiftSettings) -> int:
    allowed = sift.sampling != "keypoint" and sift.colour_weight > 0
    n_values = settings.get("fisher", ClassicEncoder.n_fisher if allowed else 0)
    if not 0 <= n_values <= 512:
        raise ValueError(f"The number of Fisher values must be from 0 to 512, got {n_values}.")
    if n_values and not allowed:
        raise ValueError("Fisher vectors need the dense grid and colours; allow both, or set fisher to 0.")
    return n_values


@storable
@dataclass(frozen=True, eq=False)
class PlainEncoder(ClassicEncoder):
    """The classic encoder without all that it adds to the papers' features."""

    name = "plain"
    title = "Plain SIFT and LDA"
    setting_names = ("sampling", "visual_words", "topics")

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        return super().from_settings({**settings, "colour": False, "lsi": 0})

    @classmethod
    def within(cls, classic: ClassicEncoder) -> Self:
        """Return the encoder of a trained classic one's visual words and topics."""
        words, model = classic.visual_words, classic.topic_model
        assert words and model
        sift, topics = replace(words.settings, colour_weight=0.0), replace(model.settings, n_lsi=0)
        model = replace(model, settings=topics, lsi_basis=model.lsi_basis[:, :0])
        return cls(sift, topics, replace(words, settings=sift), model, n_fisher=0)

    def from_classic(self, pictures: Matrix, texts: Matrix) -> tuple[Matrix, Matrix]:
        """Return the features that lead the rows of the encoder that this one is `within`."""
        assert self.visual_words and self.topic_model
        counts, shares = pictures[:, : self.visual_words.n_words], texts[:, : len(self.topic_model.alpha)]
        return unit_rows(counts.astype(np.float32)), unit_rows(shares.astype(np.float32))
