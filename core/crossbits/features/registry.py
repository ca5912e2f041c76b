"""Encoders by name, among them the one that stands for the user's own vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crossbits.features.classic import ClassicEncoder, PlainEncoder
from crossbits.features.encoder import Encoder, SharedSpaceEncoder
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.messages import hinted
from crossbits.utils.serialise import storable

_MIN_PAIRS = 30


@storable
@dataclass(frozen=True)
class OwnVectors(Encoder):
    """Stands for a model that only the user has: pictures and texts must arrive as vectors."""

    name = "vectors"
    title = "your own vectors"
    reads_queries = False

    def learn_pairs(self, pictures: Matrix, texts: Matrix) -> Encoder:
        """The sides share a space if a text is nearly always nearer to its own picture than to another."""
        if len(pictures) < _MIN_PAIRS or pictures.shape != texts.shape:
            return self
        cosines = unit_rows(texts - texts.mean(axis=0)) @ unit_rows(pictures - pictures.mean(axis=0)).T
        return OwnSharedVectors() if np.mean(cosines < cosines.diagonal()[:, None]) > 0.9 else self

    def picture_features(self, prepared: Sequence[Any]) -> Matrix:
        raise _vectors_only("pictures")

    def text_features(self, texts: Sequence[str]) -> Matrix:
        raise _vectors_only("texts")


@storable
@dataclass(frozen=True)
class OwnSharedVectors(OwnVectors, SharedSpaceEncoder):
    """The user's vectors from a model such as CLIP, whose two sides share their axes."""


def _vectors_only(what: str) -> ValueError:
    cause = f"This collection was built from your own vectors, so it cannot read {what}."
    return ValueError(hinted(f"{cause} Give vectors from the same model.", "--image-vector or --text-vector"))


_CLASSES: tuple[type[Encoder], ...] = (ClassicEncoder, PlainEncoder, PretrainedEncoder, OwnVectors)
ENCODERS = {encoder.name: encoder for encoder in _CLASSES}
