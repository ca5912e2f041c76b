"""Small patches of one picture, described by their colours as dense SIFT describes them by their edges."""

import numpy as np

from crossbits.features.opencv import cv2
from crossbits.features.sift import Descriptors

_CELLS = 2


def colour_patches(pixels: np.ndarray, cell: int) -> Descriptors:
    """Describe patches of 2 x 2 cells, one patch a cell, by each cell's mean and spread in CIELAB."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).astype(np.float32) - 128
    grid = [max(length // cell, _CELLS) for length in pixels.shape[1::-1]]
    means, squares = (cv2.resize(values, grid, interpolation=cv2.INTER_AREA) for values in (lab, lab * lab))
    variances = np.maximum(squares - means * means, 0)
    # Most colours in photos are dull, and roots spread those apart. The factors even out the three parts.
    lightness, hues = means[..., :1], np.sign(means[..., 1:]) * np.sqrt(np.abs(means[..., 1:]))
    cells = np.dstack([lightness / 2, 8 * hues, 6 * np.sqrt(np.sqrt(variances))]) / 255

    windows = np.lib.stride_tricks.sliding_window_view(cells, (_CELLS, _CELLS), axis=(0, 1))
    y, x = np.mgrid[: windows.shape[0], : windows.shape[1]].reshape(2, -1)
    places = np.stack([(x + 1) * cell, (y + 1) * cell, np.full(len(x), _CELLS * cell)], axis=1)
    return Descriptors(windows.reshape(len(x), -1), places.astype(np.float32))
