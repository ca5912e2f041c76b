"""Find or download a pretrained model's files.

The default model's are fetched by address and checksum, which spares the base install Hugging Face's client.
They go where that client puts them, so a model that either has fetched serves both.
"""

import os
from pathlib import Path

from crossbits.features import hub
from crossbits.utils.progress import Progress

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_FILES = {
    "preprocessor_config.json": "d11ccb80f15d358a11bdb070e92e2d889005874b7db15823d5f10d9b2533b14a",
    "special_tokens_map.json": "2b6a1ff67a27e0df9ac0c7d93250fc0d87431c7b366b3d5669217104f9088a26",
    "config.json": "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688",
    "tokenizer_config.json": "d6423dae508cc3a129d22ea443841c111832a1a73125b8f25ea8736951698bcb",
    "spiece.model": "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
    "tokenizer.json": "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920",
    "model.safetensors": "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
}


def local_folder(model: str) -> Path | None:
    """Return the folder that holds the model, or None if it has to be downloaded. Asks no server."""
    if model != DEFAULT_MODEL:
        return hub.local_folder(model)
    folder = _default_folder()
    return folder if all((folder / name).is_file() for name in _FILES) else None


def download(model: str, progress: Progress) -> Path:
    """Return the model's folder, downloading what is missing. An exception from `progress` stops that."""
    if model != DEFAULT_MODEL:
        return hub.download(model, progress)
    if folder := local_folder(model):
        return folder
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "yes", "true"):
        raise OSError("SigLIP has not been downloaded, and HF_HUB_OFFLINE forbids that.")
    from crossbits.utils.download import address, fetch_file, locked  # requests is a slow import

    def report(done: int, total: int) -> None:
        progress("Downloading the model, in MB", done // 10**6, total // 10**6)

    url = f"{address('HF_ENDPOINT', 'https://huggingface.co')}/{model}/resolve/{_REVISION}"
    with locked(folder := _default_folder(), progress):
        for name, sha256 in _FILES.items():
            fetch_file(f"{url}/{name}", sha256, folder, report)
    return folder


def _default_folder() -> Path:
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()
    return cache / f"models--{DEFAULT_MODEL.replace('/', '--')}" / "snapshots" / _REVISION
