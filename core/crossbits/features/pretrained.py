"""A pretrained picture-and-text model. The default one runs in NumPy, and any other in torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import regex
from PIL import Image

from crossbits.features import huggingface
from crossbits.features.encoder import Encoder, SharedSpaceEncoder
from crossbits.features.huggingface import DEFAULT_MODEL, download, local_folder
from crossbits.features.pictures import without_margin
from crossbits.features.reading import QueryReading, with_emoji_named
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.messages import Progress, silent
from crossbits.utils.serialise import storable
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import require_extra

if TYPE_CHECKING:
    from crossbits.features.siglip import Siglip

_TORCH_MODULES = ("torch", "transformers")
_TORCH_BATCH = 32
_PICTURE_BATCH, _TEXT_BATCH = 2, 8  # in NumPy; more gain little, and take memory
# Loading torch costs as much as 10 to 20 photos or 30 to 60 texts do in NumPy, and it is quicker only with
# bfloat16 or a GPU. From these counts it gains much there, and loses little elsewhere.
_MANY_PICTURES, _MANY_TEXTS = 100, 300
_MOST_PIECES = 16  # of a long text, since each is one more pass through the model
_SURELY_FITS = 60  # bytes, none of which takes more than a token
_BREAKS = regex.compile(r"[.!?]\s+|[\n。！？]"), regex.compile(r"[\s，、]+")  # sentences, and then words


@storable
@dataclass(frozen=True)
class PretrainedEncoder(SharedSpaceEncoder):
    """SigLIP, or any model with `get_image_features` and `get_text_features`, by name or folder."""

    name = "siglip"
    title = "SigLIP"
    setting_names = ("model",)
    # `python -m benchmarks.tuning.siglip` compares these with the methods' defaults.
    tuned: ClassVar = {**SharedSpaceEncoder.tuned, "ucmfh": {"whiten": 0.5, "mu": 1.0}}

    model: str = DEFAULT_MODEL
    trims_margins: bool = True

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        model = str(settings.get("model", DEFAULT_MODEL))
        return cls(str(Path(model).resolve()) if Path(model).is_dir() else model)

    @property
    def languages(self) -> tuple[str, ...]:
        return ("en",) if self.model == DEFAULT_MODEL else ()

    @property
    def download_size(self) -> str:
        return "0.8 GB" if self.model == DEFAULT_MODEL else "some GB"

    def is_fetched(self) -> bool:
        self._check_installed()
        return local_folder(self.model) is not None

    def fetch(self, progress: Progress) -> None:
        self._check_installed()
        download(self.model, progress)

    def for_many(self, count: int, *, pictures: bool) -> Encoder:
        many = count >= (_MANY_PICTURES if pictures else _MANY_TEXTS)
        return _PreferringTorch(self.model, self.trims_margins) if many else self

    def framed(self, picture: Image.Image) -> Image.Image:
        return without_margin(picture) if self.trims_margins else picture

    def picture_features(self, prepared: Sequence[Image.Image]) -> Matrix:
        return self._run(prepared, pictures=True)

    def text_features(self, texts: Sequence[str]) -> Matrix:
        with one_blas_thread(
            when=len(texts) == 1
        ):  # a second thread gains little on it, and may spin for long
            return self._run(texts, pictures=False)

    def read(self, query: str) -> QueryReading:
        reading = with_emoji_named(query)
        reading.is_empty = not any(map(str.isalnum, reading.text))
        if not reading.is_empty and len(pieces := self._pieces(reading.text)) > 1:
            reading.notes.append(f"The text is long, so it was read in {len(pieces)} pieces.")
            if (n_read := sum(map(len, pieces))) < len(reading.text):
                reading.notes.append(f"All after its first {n_read:,} characters was left out.")
        return reading

    def query_features(self, query: str) -> Matrix:
        return self.caption_features([with_emoji_named(query).text])[0]

    def caption_features(self, texts: Sequence[str]) -> Matrix:
        """Give a text that is too long for the model the mean of its pieces' vectors, by their lengths."""
        pieces = list(map(self._pieces, texts))
        rows, features = iter(self.text_features([piece for own in pieces for piece in own])), []
        for own in pieces:
            vectors = np.array(list(islice(rows, len(own))))
            lengths = np.array(list(map(len, own)), vectors.dtype)
            features.append(vectors[0] if len(own) == 1 else unit_rows(lengths @ vectors))
        return np.array(features)

    def _pieces(self, text: str) -> list[str]:
        if len(text.encode()) <= _SURELY_FITS:
            return [text]
        self._check_installed()
        fits = partial(huggingface.fits, self.model) if self._uses_torch() else _default_model().fits
        return list(islice(split_to_fit(text, fits), _MOST_PIECES))

    def _uses_torch(self) -> bool:
        return self.model != DEFAULT_MODEL

    def _check_installed(self) -> None:
        if self.model != DEFAULT_MODEL:
            require_extra("siglip", "The siglip encoder", _TORCH_MODULES)

    def _run(self, inputs: Sequence[Any], *, pictures: bool) -> Matrix:
        describe: Callable[[list[Any]], Matrix]
        if self._uses_torch():
            self._check_installed()
            describe, size = partial(huggingface.describe, self.model, pictures=pictures), _TORCH_BATCH
        elif pictures:
            describe, size = _default_model().picture_vectors, _PICTURE_BATCH
        else:
            describe, size = _default_model().text_vectors, _TEXT_BATCH
        batches = (list(inputs[start : start + size]) for start in range(0, len(inputs), size))
        return unit_rows(np.vstack([describe(batch) for batch in batches]))


class _PreferringTorch(PretrainedEncoder):
    """Never stored. It looks for torch where it runs, since a cluster's worker may lack it."""

    def _uses_torch(self) -> bool:
        return super()._uses_torch() or all(map(find_spec, _TORCH_MODULES))


def split_to_fit(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """Yield a text in pieces that fit, halving it at the best break in its middle half."""
    if len(text) < 2 or fits(text):
        yield text
        return
    middle = len(text) // 2
    ends = ([found.end() for found in kind.finditer(text, middle // 2, middle * 3 // 2)] for kind in _BREAKS)
    cut = min(next(filter(None, ends), [middle]), key=lambda end: abs(end - middle))
    yield from split_to_fit(text[:cut], fits)
    yield from split_to_fit(text[cut:], fits)


@cache
def _default_model() -> "Siglip":
    from crossbits.features.siglip import Siglip

    folder = download(DEFAULT_MODEL, silent)
    try:
        return Siglip(folder)
    except (OSError, ValueError, RuntimeError):
        raise OSError(
            f"The files of the model {DEFAULT_MODEL!r} are damaged. Delete the folder {folder.parents[1]}, "
            "and download the model again."
        ) from None
