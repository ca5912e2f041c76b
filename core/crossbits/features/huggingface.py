"""Find a model in Hugging Face's cache, or download it.

The hub's client cannot be interrupted from another thread, so a download runs this file as a child process.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub  # which imports each of its names on first use
from huggingface_hub import constants

from crossbits.utils.messages import Progress, hinted

DEFAULT_MODEL = "google/siglip-base-patch16-224"
_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_PATTERNS = ["*.safetensors", "*.json", "*.model", "*.txt"]  # not the older weight files, which are pickles
_USUAL_FILES = "model.safetensors config.json preprocessor_config.json tokenizer.json tokenizer_config.json"
_WAITS = (1, 2, 4, 8, 16)  # seconds. The client waits out a busy host for only some of its requests


def local_folder(model: str) -> Path | None:
    """Return the folder that holds the whole model, or None if it has to be downloaded. Asks no server."""
    if model == DEFAULT_MODEL:
        return _default_folder()
    if Path(model).is_dir():
        return Path(model)
    try:
        folder = Path(hub.snapshot_download(model, allow_patterns=_PATTERNS, local_files_only=True))
        if not all((folder / name).is_file() for name in _USUAL_FILES.split()):
            # The call above passes any folder unless the hub's list of files is cached, which this demands.
            hub.get_cached_repo_tree(model)
    except (OSError, ValueError, hub.errors.CachedRepoTreeNotFoundError):
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def _default_folder() -> Path | None:
    """Look by the cache's documented layout, which spares each search the import of the client."""
    cache = _cache_of(DEFAULT_MODEL)
    folder, ref = cache / "snapshots" / _REVISION, cache / "refs" / "crossbits"
    if not all((folder / name).is_file() for name in (*_USUAL_FILES.split(), "spiece.model")):
        return None
    with suppress(OSError):  # the cache may be read-only
        if not ref.is_file() or ref.read_text() != _REVISION:
            ref.parent.mkdir(exist_ok=True)
            ref.write_text(_REVISION)  # `hf cache prune` deletes a revision that no ref names
    return folder


def _cache_of(model: str) -> Path:
    return Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")


def download(model: str, progress: Progress) -> Path:
    """Return the model's folder, downloading what is missing. An exception from `progress` stops that."""
    if folder := local_folder(model):
        return folder
    cause = "Not all of its files arrived, or it has no safetensors weights."
    blobs = _cache_of(model) / "blobs"
    not_ours = set(blobs.glob("*.incomplete"))
    command = [sys.executable, "-m", __name__, model, *map(str, _WAITS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            for line in child.stdout or ():
                kind, _, rest = line.strip().partition(" ")
                if kind == "error":
                    cause = rest
                elif kind == "progress":
                    progress("Downloading the model, in MB", *map(int, rest.split()))
        finally:
            child.kill()
            child.wait()
            for file in set(blobs.glob("*.incomplete")) - not_ours:  # the client never resumes them
                file.unlink(missing_ok=True)
    if folder := local_folder(model):
        return folder
    message = f"The model {model!r} could not be downloaded. {cause} Or give a folder that holds it."
    raise OSError(hinted(message, "--model"))


def _download_and_report(model: str, waits: list[float]) -> None:
    """Print "progress DONE TOTAL" several times a second, even while no byte arrives, or "error CAUSE"."""
    from tqdm import tqdm

    from crossbits.utils.download import BUSY, explain, status_of

    revision = _REVISION if model == DEFAULT_MODEL else None
    byte_bars: list[tqdm] = []

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            if options.get("unit") == "B":
                byte_bars.append(self)

        def display(self, *_: Any, **__: Any) -> None:
            """Draw nothing: the parent process shows the progress."""

    def fetch() -> None:
        while True:
            byte_bars.clear()
            try:
                # The download's own first request has no time limit, and may hide why it failed.
                hub.model_info(model, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT)
                hub.snapshot_download(model, revision=revision, allow_patterns=_PATTERNS, tqdm_class=Bar)
                return
            except OSError as error:
                if status_of(error) not in BUSY or not waits:
                    raise
                time.sleep(waits.pop(0))

    hub.logging.set_verbosity_error()  # its warnings would tear the progress bar
    future = ThreadPoolExecutor(1).submit(fetch)
    while wait([future], 0.2).not_done:
        done, total = max(((bar.n, bar.total or 0) for bar in byte_bars), default=(0, 0))
        print("progress", int(done // 1e6), int(total // 1e6), flush=True)
    if not (error := future.exception()):
        return
    if isinstance(error, hub.errors.HFValidationError) or status_of(error) in (401, 404):
        print("error Check its name. If it is private or gated, set HF_TOKEN to a token that may read it.")
    else:
        print("error", explain(error, constants.ENDPOINT))


if __name__ == "__main__":
    _download_and_report(sys.argv[1], [float(seconds) for seconds in sys.argv[2:]])
