"""Encoders that learn nothing from a collection."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from PIL import Image

from crossbits.features.encoder import Encoder
from crossbits.utils.arrays import Matrix
from crossbits.utils.serialise import storable


class FixedEncoder(Encoder):
    """The learning half of the Encoder protocol, for features that come ready made."""

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        return self

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        return self

    def prepare(self, picture: Image.Image) -> Any:
        return picture

    def unknown_words(self, text: str) -> list[str]:
        return []

    def check_query(self, text: str) -> None:
        return None


@storable
@dataclass(frozen=True)
class OwnVectors(FixedEncoder):
    """Stands for a model that only the user has: pictures and texts must arrive as vectors."""

    name: ClassVar[str] = "vectors"
    shared_space: ClassVar[bool] = False

    def picture_features(self, prepared: Sequence[Any]) -> Matrix:
        raise _vectors_only("pictures")

    def text_features(self, texts: Sequence[str]) -> Matrix:
        raise _vectors_only("texts")


@storable
@dataclass(frozen=True)
class OwnSharedVectors(OwnVectors):
    """The user's vectors from a model such as CLIP, whose two sides share their axes."""

    shared_space: ClassVar[bool] = True


def _vectors_only(what: str) -> ValueError:
    return ValueError(
        f"This collection was built from your own vectors, so it cannot read {what}. "
        "Give vectors from the same model (--image-vector or --text-vector; in Python, an array)."
    )
