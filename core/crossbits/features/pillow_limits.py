"""Pillow's limits are below a phone's photo, and a PNG with an editor's history. They are also global."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, PngImagePlugin

MAX_PIXELS = 260_000_000
MAX_METADATA_BYTES = 64_000_000

_lock, _readers, _undo = threading.Lock(), list[None](), ExitStack()


@contextmanager
def our_limits() -> Iterator[None]:
    """Apply them while a picture is read. The last of overlapping readers puts the host program's back."""
    with _lock:
        if not _readers:
            _undo.callback(_set_limits, Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK)
            _undo.enter_context(
                warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
            )
            _set_limits(MAX_PIXELS // 2, MAX_METADATA_BYTES)  # it warns past the first, and refuses twice it
        _readers.append(None)
    try:
        yield
    finally:
        with _lock:
            _readers.pop()
            if not _readers:
                _undo.close()


def _set_limits(n_pixels: int | None, n_bytes: int) -> None:
    Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = n_pixels, n_bytes
