"""Any picture-and-text model from transformers, run by torch, which is imported only when one is run."""

import logging
import threading
from functools import lru_cache
from typing import Any

from PIL import Image

from crossbits.features.download import DEFAULT_MODEL, download
from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import silent

# One forward pass already uses every core, and a tokenizer cannot be shared between threads.
_TURN = threading.Lock()


def describe(model: str, batch: list[Any], *, pictures: bool) -> Matrix:
    """Return one row for each picture or text."""
    with _TURN:
        network, processor = _load(model)
        _speed_up(network, pictures)
        return _forward(network, processor, batch, pictures)


def fits(model: str, text: str) -> bool:
    """Return whether all of a text is read."""
    with _TURN:
        network, processor = _load(model)
        most = _most_tokens(network.config.text_config)
        return len(processor.tokenizer(text.lower(), truncation=True, max_length=most + 1).input_ids) <= most


def _speed_up(network: Any, pictures: bool) -> None:
    """Convert a tower on its first use, so that a typed query neither waits for the other nor holds it."""
    from crossbits.features import bfloat16

    if network.config.model_type == "siglip" and network.device.type == "cpu" and bfloat16.is_native():
        bfloat16.convert(network.vision_model if pictures else network.text_model)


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
                max_length=_most_tokens(network.config.text_config),
                return_tensors="pt",
            )
            output = network.get_text_features(**tensors.to(network.device))
    return output.pooler_output.float().cpu().numpy()


def _most_tokens(config: Any) -> int:
    # RoBERTa, AltCLIP's text model, numbers its positions from past the padding token's id.
    unused = config.pad_token_id + 1 if config.model_type == "altclip_text_model" else 0
    return config.max_position_embeddings - unused


def _is_not_about_token_ids(record: logging.LogRecord) -> bool:
    return "_token_id must be" not in record.getMessage()


@lru_cache(maxsize=2)
def _load(model: str) -> tuple[Any, Any]:
    folder = download(model, silent)
    import torch
    from transformers import AutoModel, AutoProcessor

    # SigLIP's published configuration names two token ids that it never uses, and each load warns of them.
    logging.getLogger("transformers.configuration_utils").addFilter(_is_not_about_token_ids)
    device = torch.accelerator.current_accelerator(check_available=True)
    # Most CPUs are several times slower in half precision, whatever the checkpoint was saved in.
    dtype = "auto" if device else torch.float32
    try:
        # From its folder, since by name transformers asks the hub on every load, for minutes if offline.
        network = AutoModel.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, trust_remote_code=False
        )
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # transformers has a kind for each missing file, library and setting
        raise OSError(
            f"The model {model!r} could not be loaded. Give a name on Hugging Face, or a folder that "
            f"holds a whole model (--model). ({_first_line(error)})"
        ) from None
    network = network.to(device or "cpu").eval()
    if model != DEFAULT_MODEL:
        _check_shared_space(model, network, processor)
    return network, processor


def _check_shared_space(model: str, network: Any, processor: Any) -> None:
    """Each architecture takes and returns something of its own, and only a trial shows what."""
    try:
        picture = _forward(network, processor, [Image.new("RGB", (224, 224))], pictures=True)
        text = _forward(network, processor, ["a photo"], pictures=False)
        if picture.ndim != 2 or picture.shape != text.shape:
            raise ValueError(f"It gives shapes {picture.shape} and {text.shape}.")
    except Exception as error:
        raise ValueError(
            f"The model {model!r} does not read both pictures and texts into one space; choose a SigLIP, "
            f"CLIP or AltCLIP. ({_first_line(error)})"
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
