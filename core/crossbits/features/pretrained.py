"""The encoder for a pretrained picture-and-text model. The default model runs in NumPy, others in torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import regex
from PIL import Image

from crossbits.features.encoder import Encoder, SharedSpaceEncoder
from crossbits.features.huggingface import DEFAULT_MODEL, download, local_folder
from crossbits.features.reading import QueryReading, with_emoji_named
from crossbits.features.siglip import Siglip
from crossbits.features.words import ENGLISH, SENTENCE_ENDS, detect_language, language_name
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.messages import Progress, hinted, silent
from crossbits.utils.serialise import storable
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import require_extra

_TORCH_MODULES = ("torch", "transformers")
# Loading torch costs as much as 10 to 20 photos or 30 to 60 texts do in NumPy, and it is quicker only with
# bfloat16 or a GPU. From these counts it gains much there, and loses little elsewhere.
_MANY_PICTURES, _MANY_TEXTS = 100, 300
_MAX_PIECES = 16  # of a long text, since each is one more pass through the model
_SURELY_FITS = 60  # bytes, none of which takes more than a token
_BREAKS = SENTENCE_ENDS, regex.compile(r"[\s，、]+")  # sentences, and then words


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

    def picture_features(self, prepared: Sequence[Image.Image]) -> Matrix:
        return self._run(prepared, pictures=True)

    def text_features(self, texts: Sequence[str]) -> Matrix:
        """Give a text that is too long for the model the mean of its pieces' vectors, weighted by length."""
        pieces = list(map(self._pieces, texts))
        inputs, features = [piece for own in pieces for piece in own], []
        # A second thread gains little on one text, and may spin for long.
        with one_blas_thread(when=len(inputs) == 1):
            rows = iter(self._run(inputs, pictures=False))
        for own in pieces:
            vectors = np.array(list(islice(rows, len(own))))
            lengths = np.array(list(map(len, own)), vectors.dtype)
            features.append(vectors[0] if len(own) == 1 else unit_rows(lengths @ vectors))
        return np.array(features)

    def read(self, query: str) -> QueryReading:
        reading = with_emoji_named(query)
        reading.is_empty = not any(map(str.isalnum, reading.text))
        if not reading.is_empty and len(pieces := self._pieces(reading.text)) > 1:
            reading.notes.append(f"The text is long, so it was read in {len(pieces)} pieces.")
            if (n_read := sum(map(len, pieces))) < len(reading.text):
                reading.notes.append(f"All after its first {n_read:,} characters was left out.")
        return reading

    def language_notes(self, texts: Sequence[str]) -> list[str]:
        if self.model != DEFAULT_MODEL or (language := detect_language(texts)) == ENGLISH:
            return []
        note = (
            f"The texts seem to be in {language_name(language)}. SigLIP reads English best: other languages "
            "find less. The classic encoder learns the texts' own words, and a multilingual model reads more."
        )
        return [hinted(note, "--encoder classic, or --model")]

    def _pieces(self, text: str) -> list[str]:
        if len(text.encode()) <= _SURELY_FITS:
            return [text]
        return list(islice(split_to_fit(text, self._load().fits), _MAX_PIECES))

    def _run(self, inputs: Sequence[Any], *, pictures: bool) -> Matrix:
        model = self._load()
        size = model.picture_batch if pictures else model.text_batch
        batches = (list(inputs[start : start + size]) for start in range(0, len(inputs), size))
        return unit_rows(np.vstack([model.vectors(batch, pictures=pictures) for batch in batches]))

    def _load(self) -> Any:
        """Return a `Siglip` or a `TorchModel`."""
        if not self._uses_torch():
            return _default_model()
        self._check_installed()
        from crossbits.features import torch_model

        return torch_model.load(self.model)

    def _uses_torch(self) -> bool:
        return self.model != DEFAULT_MODEL

    def _check_installed(self) -> None:
        if self.model != DEFAULT_MODEL:
            require_extra("siglip", "The siglip encoder", _TORCH_MODULES)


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
    ends = ([match.end() for match in kind.finditer(text, middle // 2, middle * 3 // 2)] for kind in _BREAKS)
    cut = min(next(filter(None, ends), [middle]), key=lambda end: abs(end - middle))
    yield from split_to_fit(text[:cut], fits)
    yield from split_to_fit(text[cut:], fits)


@cache
def _default_model() -> Siglip:
    folder = download(DEFAULT_MODEL, silent)
    try:
        return Siglip(folder)
    except (OSError, ValueError, RuntimeError, KeyError):
        remedy = f"Delete the folder {folder.parents[1]}, and download the model again."
        raise OSError(f"The files of the model {DEFAULT_MODEL!r} are damaged. {remedy}") from None
