"""Hugging Face's models: find or download one, and run it with torch, which is imported only then.

The hub's client cannot be interrupted from another thread, so it runs in a child process, which can.
"""

import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import huggingface_hub as hub  # which imports each of its names on first use
from huggingface_hub import constants
from PIL import Image

from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress, hinted, silent

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
# Safetensors only: the older weight files are pickles.
_PATTERNS = ["*.safetensors", "*.json", "*.model", "*.txt"]
_USUAL_FILES = "model.safetensors config.json preprocessor_config.json tokenizer.json tokenizer_config.json"
_WAITS = (1, 2, 4, 8, 16)  # seconds. The client waits out a busy host for only some of its requests
# One forward pass already uses every core, and a tokenizer cannot be shared between threads.
_TURN = threading.Lock()


def local_folder(model: str) -> Path | None:
    """Return the folder that holds the whole model, or None if it has to be downloaded. Asks no server."""
    if model == DEFAULT_MODEL:
        return _default_folder()
    if Path(model).is_dir():
        return Path(model)
    try:
        folder = Path(hub.snapshot_download(model, allow_patterns=_PATTERNS, local_files_only=True))
        if not _holds(folder, _USUAL_FILES):
            # The call above passes any folder unless the hub's list of files is cached, which this demands.
            hub.get_cached_repo_tree(model)
    except (OSError, ValueError, hub.errors.CachedRepoTreeNotFoundError):
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def download(model: str, progress: Progress) -> Path:
    """Return the model's folder, downloading what is missing. An exception from `progress` stops that."""
    if folder := local_folder(model):
        return folder
    cause = "Not all of its files arrived, or it has no safetensors weights."
    blobs = _cache_of(model) / "blobs"
    others = set(blobs.glob("*.incomplete"))
    command = [sys.executable, "-m", __name__, model, *map(str, _WAITS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            for line in child.stdout or ():
                kind, _, rest = line.strip().partition(" ")
                if kind == "error":
                    cause = rest
                elif kind == "progress":
                    done, total = map(int, rest.split())
                    progress("Downloading the model, in MB", done, total)
        finally:
            child.kill()
            child.wait()
            for file in set(blobs.glob("*.incomplete")) - others:  # the client never resumes them
                file.unlink(missing_ok=True)
    if folder := local_folder(model):
        return folder
    raise OSError(
        hinted(
            f"The model {model!r} could not be downloaded. {cause} Or give a folder that holds it.", "--model"
        )
    )


def _holds(folder: Path, names: str) -> bool:
    return all((folder / name).is_file() for name in names.split())


def _cache_of(model: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")


def _default_folder() -> Path | None:
    """Look by the cache's documented layout, which spares each search the import of the client."""
    cache = _cache_of(DEFAULT_MODEL)
    folder, ref = cache / "snapshots" / _REVISION, cache / "refs" / "crossbits"
    if not _holds(folder, f"{_USUAL_FILES} spiece.model"):
        return None
    with suppress(OSError):  # the cache may be read-only
        if not ref.is_file() or ref.read_text() != _REVISION:
            ref.parent.mkdir(exist_ok=True)
            ref.write_text(_REVISION)  # `hf cache prune` deletes a revision that no ref names
    return folder


def _download_and_report(model: str, waits: list[float]) -> None:
    """Print "progress DONE TOTAL" several times a second, even while no byte arrives, or "error CAUSE"."""
    from tqdm import tqdm

    from crossbits.utils.download import BUSY, explain, status_of

    revision = _REVISION if model == DEFAULT_MODEL else None
    byte_bars: list[tqdm] = []

    class UnseenBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            if options.get("unit") == "B":
                byte_bars.append(self)

        def display(self, *_: Any, **__: Any) -> None:
            return None

    def fetch() -> None:
        while True:
            byte_bars.clear()
            try:
                # The download's own first request has no time limit, and may hide why it failed.
                hub.model_info(model, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
                hub.snapshot_download(
                    model, revision=revision, allow_patterns=_PATTERNS, tqdm_class=UnseenBar
                )
                return
            except OSError as error:
                if status_of(error) not in BUSY or not waits:
                    raise
                time.sleep(waits.pop(0))

    hub.logging.set_verbosity_error()  # its warnings would tear the progress bar
    work = ThreadPoolExecutor(1).submit(fetch)
    while wait([work], 0.2).not_done:
        done, total = max(((bar.n, bar.total or 0) for bar in byte_bars), default=(0, 0))
        print("progress", int(done // 1e6), int(total // 1e6), flush=True)
    if not (error := work.exception()):
        return
    if isinstance(error, hub.errors.HFValidationError) or status_of(error) in (401, 404):
        print("error Check its name. If it is private or gated, set HF_TOKEN to a token that may read it.")
    else:
        print("error", explain(error, constants.ENDPOINT))


if __name__ == "__main__":
    _download_and_report(sys.argv[1], [float(seconds) for seconds in sys.argv[2:]])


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
        cause = f"The model {model!r} could not be loaded ({_first_line(error)})."
        remedy = "Give a name on Hugging Face, or a folder that holds a whole model."
        raise OSError(hinted(f"{cause} {remedy}", "--model")) from None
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
