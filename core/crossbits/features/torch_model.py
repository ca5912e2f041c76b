"""A SigLIP, CLIP or AltCLIP model in torch, on a GPU if there is one. Importing this imports torch."""

import logging
import threading
from functools import lru_cache
from typing import Any

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from crossbits.features.huggingface import DEFAULT_MODEL, download
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import hinted, silent

# One forward pass already uses every core, and a tokenizer cannot be shared between threads.
_LOCK = threading.Lock()

# SigLIP's published configuration names two token ids that it never uses, and each load warns of them.
_LOG = logging.getLogger("transformers.configuration_utils")
_LOG.addFilter(lambda record: "_token_id must be" not in record.getMessage())


class TorchModel:
    """A network and its processor. It is called as `siglip.Siglip` is."""

    picture_batch = text_batch = 32

    def __init__(self, model: str) -> None:
        # From its folder, since by name transformers asks the hub on every load, for minutes if offline.
        folder = download(model, silent)
        device = torch.accelerator.current_accelerator(check_available=True)
        # Most CPUs are several times slower in half precision, whatever the checkpoint was saved in.
        options = {"dtype": "auto" if device else torch.float32, "use_safetensors": True}
        try:
            network = AutoModel.from_pretrained(folder, trust_remote_code=False, **options)
            self.processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # transformers has a kind for each missing file, library and setting
            cause = f"The model {model!r} could not be loaded ({_first_line(error)})."
            remedy = "Give a name on Hugging Face, or a folder that holds a whole model."
            raise OSError(hinted(f"{cause} {remedy}", "--model")) from None
        self.network = network.to(device or "cpu").eval()
        if model != DEFAULT_MODEL:
            self._check_shared_space(model)

    def vectors(self, batch: list[Any], *, pictures: bool) -> Matrix:
        """Return one row for each picture or text."""
        network = self.network
        with _LOCK:
            if network.config.model_type == "siglip" and network.device.type == "cpu" and has_bfloat16():
                # Only the tower in use, so that a typed query neither waits for the other nor holds it.
                _to_bfloat16(network.vision_model if pictures else network.text_model)
            return self._forward(batch, pictures=pictures)

    def fits(self, text: str) -> bool:
        """Return whether all of a text is read."""
        with _LOCK:
            tokens = self.processor.tokenizer(text.lower(), truncation=True, max_length=self._n_tokens + 1)
        return len(tokens.input_ids) <= self._n_tokens

    def _forward(self, batch: list[Any], *, pictures: bool) -> Matrix:
        if pictures:
            inputs = self.processor(images=batch, return_tensors="pt")
        else:
            # SigLIP reads its last position, and was trained on lower-case text padded to full length.
            padding = {"padding": "max_length", "truncation": True, "max_length": self._n_tokens}
            inputs = self.processor(text=[text.lower() for text in batch], return_tensors="pt", **padding)
        tower = self.network.get_image_features if pictures else self.network.get_text_features
        with torch.inference_mode():
            return tower(**inputs.to(self.network.device)).pooler_output.float().cpu().numpy()

    @property
    def _n_tokens(self) -> int:
        config = self.network.config.text_config
        # RoBERTa, AltCLIP's text model, numbers its positions from past the padding token's id.
        unused = config.pad_token_id + 1 if config.model_type == "altclip_text_model" else 0
        return config.max_position_embeddings - unused

    def _check_shared_space(self, model: str) -> None:
        """Architectures differ in their inputs and outputs, so only a trial run shows whether one will do."""
        try:
            picture = self._forward([Image.new("RGB", (224, 224))], pictures=True)
            text = self._forward(["a photo"], pictures=False)
            if picture.ndim != 2 or picture.shape != text.shape:
                raise ValueError(f"It gives shapes {picture.shape} and {text.shape}.")
        except Exception as error:
            raise ValueError(
                f"The model {model!r} does not read both pictures and texts into one space; choose a SigLIP, "
                f"CLIP or AltCLIP. ({_first_line(error)})"
            ) from None


_cached_model = lru_cache(maxsize=2)(TorchModel)


def load(model: str) -> TorchModel:
    with _LOCK:  # or two threads would each load a copy
        return _cached_model(model)


def has_bfloat16() -> bool:
    """Return whether this CPU multiplies it natively. Emulated, it is several times slower than float32."""
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _to_bfloat16(tower: Any) -> None:
    if next(tower.parameters()).dtype != torch.bfloat16:
        # The pooling head rounds differently in a batch, by enough to flip a bit of some codes.
        pool = tower.head.forward
        tower.head.forward = lambda batch: torch.cat([pool(one) for one in batch.split(1)])
        tower.to(torch.bfloat16)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
