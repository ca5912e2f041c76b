"""The papers' SIFT bags of words and LDA topics, joined by default with colours, Fisher vectors and LSI."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from crossbits.features.encoder import CommonSpace, Encoder, LostWords
from crossbits.features.fisher import FisherVectors, fisher_patches
from crossbits.features.reading import QueryReading
from crossbits.features.topics import TopicModel, TopicSettings
from crossbits.features.visual_words import SiftSettings, VisualWords, extract_descriptors
from crossbits.features.words import ENGLISH, STEMMERS, UNSPACED, Vocabulary, language_name
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

_MIN_PICTURES = 100  # for Fisher vectors and for a common space, which overfit fewer
_PATCHES_A_PICTURE = 100


@storable
@dataclass(frozen=True, eq=False)
class ClassicEncoder(Encoder):
    """Learns its vocabularies from the collection. benchmarks/tuning/classic.py tests its defaults."""

    name = "classic"
    title = "Extended SIFT and LDA"
    setting_names = tuple("sampling visual_words colour fisher topics lsi".split())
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
        sampling, colour = settings.get("sampling", SiftSettings.sampling), settings.get("colour", True)
        n_words = settings.get("visual_words", SiftSettings.n_words)
        sift = SiftSettings(sampling, n_words, SiftSettings.colour_weight if colour else 0.0)
        n_topics = settings.get("topics", TopicSettings.n_topics)
        topics = TopicSettings(n_topics, settings.get("lsi", TopicSettings.n_lsi))
        allows_fisher = colour and sampling != "keypoint"
        n_fisher = settings.get("fisher", cls.n_fisher if allows_fisher else 0)
        if not 0 <= n_fisher <= 512:
            raise ValueError(f"The number of Fisher values must be from 0 to 512, got {n_fisher}.")
        if n_fisher and not allows_fisher:
            raise ValueError("Fisher vectors need the dense grid and colours; allow both or set fisher to 0.")
        return cls(sift, topics, n_fisher=n_fisher)

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        descriptors, patches, rng = [], [], np.random.default_rng(seed)
        for picture in pictures:
            with suppress(ValueError):  # reported when its features are extracted
                descriptors.append(extract_descriptors(picture, self.sift))
                if self.n_fisher:
                    kinds = fisher_patches(picture, self.sift.side)
                    patches.append([rows[rng.permutation(len(rows))[:_PATCHES_A_PICTURE]] for rows in kinds])
        fisher = FisherVectors.learn(patches, seed) if len(patches) >= _MIN_PICTURES else None
        return replace(self, visual_words=VisualWords.learn(descriptors, self.sift, seed), fisher=fisher)

    def learn_shortening(self, features: Iterable[Matrix], seed: int) -> Self:
        if self.fisher is None:
            return self
        vectors = np.array([row[-self.fisher.length :] for row in features])
        return replace(self, fisher=self.fisher.with_axes(vectors, self.n_fisher, seed))

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        return replace(self, topic_model=TopicModel.learn(texts, self.topics, seed), space=None)

    def learn_pairs(self, pictures: Matrix, texts: Matrix) -> Self:
        if not self.n_common_axes or len({row.tobytes() for row in pictures}) < _MIN_PICTURES:
            return replace(self, space=None)
        return replace(self, space=CommonSpace.learn(pictures, texts, self.n_common_axes))

    def prepare(self, picture: Image.Image) -> Matrix:
        assert self.visual_words is not None
        histogram = self.visual_words.histogram(extract_descriptors(picture, self.sift))
        if self.fisher is None:
            return histogram
        vector = self.fisher.whole_vector(fisher_patches(picture, self.sift.side))
        return self.shortened(np.concatenate([histogram, vector]))

    def picture_features(self, prepared: Sequence[Matrix]) -> Matrix:
        return np.stack(prepared)

    def shortened(self, features: Matrix) -> Matrix:
        if self.fisher is None or self.fisher.axes is None:
            return features
        # Rounded as a build keeps them meanwhile, so that a query gets the very features that were stored.
        histogram, vector = np.split(features.astype(np.float16), [-self.fisher.length])
        return unit_rows(np.concatenate([histogram, self.fisher_weight * self.fisher.shortened(vector)]))

    def text_features(self, texts: Sequence[str]) -> Matrix:
        return self._text_model.features(texts)

    def read(self, query: str) -> QueryReading:
        return self._text_model.reader.read(query)

    def query_features(self, reading: QueryReading) -> Matrix:
        return self._text_model.query_features(reading)

    def language_notes(self, texts: Sequence[str]) -> list[str]:
        language = self.topic_model.vocabulary.language if self.topic_model else ENGLISH
        if language == ENGLISH:
            return []
        note = f"The texts seem to be in {language_name(language)}, so search in that too."
        if language not in STEMMERS and language not in UNSPACED:
            note += " Its endings are not known: a word finds only texts that have it in the same form."
        return [note]

    def unknown_words(self, text: str) -> list[str]:
        return self._text_model.vocabulary.unknown_words(text)

    def has_learned(self, texts: Sequence[str]) -> bool:
        return self._text_model.text_counts is not None and not any(map(self.unknown_words, texts))

    def forget_words(
        self, staying: Sequence[str], leaving: Mapping[int, str]
    ) -> tuple[Self, dict[int, LostWords]]:
        old = self._text_model.vocabulary
        new, lost = old.limited_to(staying), dict[int, LostWords]()
        for key, text in leaving.items():
            for place, word in enumerate(old.split(text)):
                if not new.find(word) and (number := old.number(word)) is not None:
                    lost.setdefault(key, []).append([place, number])
        return self._with_vocabulary(new), lost

    def with_words_back(self, lost: Mapping[str, LostWords]) -> Self:
        vocabulary, numbers = self._text_model.vocabulary, dict[str, int]()
        for text, places in lost.items():
            words = vocabulary.split(text)
            numbers |= {words[place]: number for place, number in places if place < len(words)}
        return self._with_vocabulary(vocabulary.with_words(numbers))

    def _with_vocabulary(self, new: Vocabulary) -> Self:
        return replace(self, topic_model=replace(self._text_model, words=new.words, variants=new.variants))

    @property
    def _text_model(self) -> TopicModel:
        assert self.topic_model is not None
        return self.topic_model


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
    def within(cls, classic: ClassicEncoder, pictures: Matrix, texts: Matrix) -> tuple[Self, Matrix, Matrix]:
        """Return the encoder of a classic one's visual words and topics, and its share of some features."""
        words, model = classic.visual_words, classic.topic_model
        assert words and model
        sift, topics = replace(words.settings, colour_weight=0.0), replace(model.settings, n_lsi=0)
        model = replace(model, settings=topics, lsi_basis=model.lsi_basis[:, :0])
        encoder = cls(sift, topics, replace(words, settings=sift), model, n_fisher=0)
        counts, shares = pictures[:, : words.n_words], texts[:, : len(model.alpha)]
        return encoder, unit_rows(counts), unit_rows(shares)
