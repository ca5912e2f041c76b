"""The papers' SIFT bags of words and LDA topics, joined by default with colours and with LSI."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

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

    name = "classic"
    title = "SIFT and LDA"
    setting_names = ("sampling", "visual_words", "colour", "topics", "lsi")
    # `python -m benchmarks.tuning` compares these with others, on validation queries.
    default_method = "ucmfh"
    tuned: ClassVar = {"ucmfh": {"view_weights": (1.0, 10.0)}, "cmfh": {"view_weights": (1.0, 10.0)}}
    has_vocabularies = True
    caveat = (
        "SIFT features match shapes and colours, not subjects: with this encoder a photo will not find an "
        "emoji of its subject. The SigLIP features do."
    )

    sift: SiftSettings = field(default_factory=SiftSettings)
    topics: TopicSettings = field(default_factory=TopicSettings)
    visual_words: VisualWords | None = None
    topic_model: TopicModel | None = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        sift, topics = SiftSettings(), TopicSettings()
        return cls(
            SiftSettings(
                settings.get("sampling", sift.sampling),
                settings.get("visual_words", sift.n_words),
                sift.colour_weight if settings.get("colour", True) else 0.0,
            ),
            TopicSettings(settings.get("topics", topics.n_topics), settings.get("lsi", topics.n_lsi)),
        )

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
