"""Download any model from Hugging Face, with progress. The client comes with the extra crossbits[siglip].

The hub's client cannot be interrupted from another thread, so it runs in a child process, which can.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from crossbits.utils.progress import Progress

# Safetensors only: the older weight files are pickles.
_FILES = ["*.safetensors", "*.json", "*.model", "*.txt"]
_REPORT_SECONDS = 0.2


def local_folder(model: str) -> Path | None:
    """Return the folder that holds the model, or None if it has to be downloaded. Asks no server."""
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(model, allow_patterns=_FILES, local_files_only=True))
    except (OSError, ValueError):
        return None
    return folder if any(folder.glob("*.safetensors")) else None


def download(model: str, progress: Progress) -> Path:
    """Return the model's folder, downloading what is missing. An exception from `progress` stops that."""
    if folder := local_folder(model):
        return folder
    cause = "It has no safetensors weights."
    others = _unfinished_files(model)
    with subprocess.Popen(
        [sys.executable, "-m", __name__, model], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            for line in child.stdout or ():
                kind, _, rest = line.strip().partition(" ")
                if kind == "error":
                    cause = rest
                else:
                    done, total = map(int, rest.split())
                    progress("Downloading the model, in MB", done, total)
        finally:
            child.kill()
            child.wait()
            for file in _unfinished_files(model) - others:  # the client never resumes them
                file.unlink(missing_ok=True)
    if folder := local_folder(model):
        return folder
    raise OSError(
        f"The model {model!r} could not be downloaded from Hugging Face. Check its name and the network, "
        f"or give a folder that holds it (--model). ({cause})"
    )


def _unfinished_files(model: str) -> set[Path]:
    from huggingface_hub.constants import HF_HUB_CACHE

    return set(Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}", "blobs").glob("*.incomplete"))


def _download_and_report(model: str) -> None:
    """Print "progress DONE TOTAL" several times a second, even while no byte arrives, or "error CAUSE"."""
    from huggingface_hub import constants, model_info, snapshot_download
    from tqdm import tqdm

    byte_bars: list[tqdm] = []

    class UnseenBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            if options.get("unit") == "B":
                byte_bars.append(self)

        def display(self, *_: Any, **__: Any) -> None:
            return None

    def fetch() -> None:
        # The download's own first request has no time limit, and a network may drop it without a word.
        model_info(model, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        snapshot_download(model, allow_patterns=_FILES, tqdm_class=UnseenBar)

    work = ThreadPoolExecutor(1).submit(fetch)
    while wait([work], _REPORT_SECONDS).not_done:
        done, total = max(((bar.n, bar.total or 0) for bar in byte_bars), default=(0, 0))
        print("progress", int(done // 1e6), int(total // 1e6), flush=True)
    if error := work.exception():
        print("error", str(error).partition("\n")[0], flush=True)


if __name__ == "__main__":
    _download_and_report(sys.argv[1])
