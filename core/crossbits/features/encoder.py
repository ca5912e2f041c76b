"""The one small protocol behind which SIFT and LDA, a pretrained model and users' own vectors stand."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Protocol, Self

from PIL import Image

from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import Progress


class Encoder(Protocol):
    """Turns pictures and texts into rows of unit length. Encoders are immutable and `storable`."""

    name: ClassVar[str]
    shared_space: ClassVar[bool]  # whether a picture's and a text's features can be compared directly

    def is_fetched(self) -> bool:
        """Return whether the encoder can run without a download."""
        return True

    def fetch(self, progress: Progress) -> None:
        """Download what the encoder needs, if that has not been done."""
        return

    def learn_pictures(self, pictures: Iterable[Image.Image], seed: int) -> Self:
        """Return an encoder that has learned what it needs from some of the pictures."""

    def learn_texts(self, texts: Sequence[str], seed: int) -> Self:
        """Return an encoder that has learned what it needs from the texts."""

    def prepare(self, picture: Image.Image) -> Any:
        """Do one picture's own work, raising ValueError if it cannot be described."""

    def picture_features(self, prepared: Sequence[Any]) -> Matrix:
        """Return one row for each prepared picture."""

    def text_features(self, texts: Sequence[str]) -> Matrix:
        """Return one row a text."""

    def unknown_words(self, text: str) -> list[str]:
        """Return the words that the features leave out."""

    def check_query(self, text: str) -> None:
        """Raise ValueError if nothing in the text can be searched for."""
