"""The papers' features and nothing else: SIFT bags of visual words, and LDA topics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from crossbits.features.classic import ClassicEncoder
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable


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
