"""OpenCV, imported on first use, since a search by words does without it."""

from importlib import import_module
from typing import Any


class _OpenCV:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("cv2"), name)


cv2 = _OpenCV()
