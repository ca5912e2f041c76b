"""The papers' features: SIFT bags of words for pictures, LDA topics for texts."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from PIL import Image

from crossbits.features.encoder import Encoder
from crossbits.features.topics import TopicModel, TopicSettings
from crossbits.features.visual_words import SiftSettings, VisualWords, describe
from crossbits.utils.arrays import Matrix
from crossbits.utils.serialise import storable


@storable
@dataclass(frozen=True, eq=False)
class ClassicEncoder(Encoder):
    """Learns both vocabularies from the collection itself."""

    name: ClassVar[str] = "classic"
    shared_space: ClassVar[bool] = False

    sift: SiftSettings = field(default_factory=SiftSettings)
    topics: TopicSettings = field(default_factory=TopicSettings)
    visual_words: VisualWords | None = None
    topic_model: TopicModel | None = None

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        descriptions = []
        for picture in pictures:
            with suppress(ValueError):  # reported when its features are asked for
                descriptions.append(describe(picture, self.sift))
        return replace(self, visual_words=VisualWords.learn(descriptions, self.sift, seed))

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        return replace(self, topic_model=TopicModel.learn(texts, self.topics, seed))

    def prepare(self, picture: Image.Image) -> Matrix:
        assert self.visual_words is not None
        return self.visual_words.histogram(describe(picture, self.sift))

    def picture_features(self, prepared: Sequence[Matrix]) -> Matrix:
        return np.stack(prepared)

    def text_features(self, texts: Sequence[str]) -> Matrix:
        assert self.topic_model is not None
        return self.topic_model.features(texts)

    def unknown_words(self, text: str) -> list[str]:
        assert self.topic_model is not None
        return self.topic_model.unknown_words(text)

    def check_query(self, text: str) -> None:
        assert self.topic_model is not None
        self.topic_model.check_query(text)
