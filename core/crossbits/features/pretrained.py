"""A pretrained picture-and-text model from transformers. torch is imported only when one is run."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from crossbits.features.download import download, local_folder
from crossbits.features.encoder import Encoder
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.extras import require_extra
from crossbits.utils.progress import Progress, silent
from crossbits.utils.serialise import storable

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_BATCH = 32
# One forward pass already uses every core, and a tokenizer cannot be shared between threads.
_TURN = threading.Lock()


@storable
@dataclass(frozen=True)
class PretrainedEncoder(Encoder):
    """SigLIP, or any model with `get_image_features` and `get_text_features`, by name or folder."""

    name = "siglip"
    title = "SigLIP"
    setting_names = ("model",)
    # `python -m benchmarks.encoders --validation` compares these with the methods' defaults.
    tuned: ClassVar = {"cca": {"ridge": 3.0, "power": 2.0}, "ucmfh": {"whiten": 0.5, "mu": 1.0}}
    shared_space = True

    model: str = DEFAULT_MODEL

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        model = str(settings.get("model", DEFAULT_MODEL))
        return cls(str(Path(model).resolve()) if Path(model).is_dir() else model)

    def is_fetched(self) -> bool:
        _check_installed()
        return local_folder(self.model) is not None

    def fetch(self, progress: Progress) -> None:
        _check_installed()
        download(self.model, progress)

    def picture_features(self, prepared: Sequence[Image.Image]) -> Matrix:
        return self._run(prepared, pictures=True)

    def text_features(self, texts: Sequence[str]) -> Matrix:
        return self._run(texts, pictures=False)

    def _run(self, inputs: Sequence[Any], *, pictures: bool) -> Matrix:
        rows = []
        for start in range(0, len(inputs), _BATCH):
            with _TURN:
                rows.append(_forward(*_load(self.model), list(inputs[start : start + _BATCH]), pictures))
        return unit_rows(np.vstack(rows))


def _check_installed() -> None:
    require_extra("siglip", "The siglip encoder", ("torch", "transformers"))


def _forward(network: Any, processor: Any, batch: list[Any], pictures: bool) -> Matrix:
    import torch

    with torch.inference_mode():
        if pictures:
            tensors = processor(images=batch, return_tensors="pt")
            output = network.get_image_features(**tensors.to(network.device))
        else:
            # SigLIP reads its last position, and was trained on lower-case text padded to full length.
            tensors = processor(
                text=[text.lower() for text in batch],
                padding="max_length",
                truncation=True,
                max_length=network.config.text_config.max_position_embeddings,
                return_tensors="pt",
            )
            output = network.get_text_features(**tensors.to(network.device))
    return output.pooler_output.float().cpu().numpy()


def _is_not_about_token_ids(record: logging.LogRecord) -> bool:
    return "_token_id must be" not in record.getMessage()


@lru_cache(maxsize=2)
def _load(model: str) -> tuple[Any, Any]:
    _check_installed()
    folder = download(model, silent)
    import torch
    from transformers import AutoModel, AutoProcessor

    # SigLIP's published configuration names two token ids that it never uses, and each load warns of them.
    logging.getLogger("transformers.configuration_utils").addFilter(_is_not_about_token_ids)
    try:
        # From its folder, since by name transformers asks the hub on every load, for minutes if offline.
        network = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise OSError(
            f"The model {model!r} could not be loaded. Give --model a name on Hugging Face, or a folder "
            f"that holds a whole model. ({str(error).splitlines()[0]})"
        ) from None
    if not (hasattr(network, "get_image_features") and hasattr(network, "get_text_features")):
        raise ValueError(
            f"The model {model!r} does not read both pictures and texts; choose a SigLIP or CLIP."
        )
    return network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval(), processor
