"""One picture's local descriptors: RootSIFT at keypoints and on a dense grid, and patches of colour."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from crossbits.features.pictures import cv2
from crossbits.utils.arrays import Matrix

_ORIENTATIONS = 8
_CELLS = 4
# Mean gradient, in grey levels a pixel, below which a patch is flat and its descriptor would be noise.
_FLAT = 0.15
_COLOUR_CELLS = 2


class Descriptors(NamedTuple):
    """Local patches of a picture at its working size."""

    values: Matrix  # (n, 128) for SIFT, at unit length
    places: Matrix  # (n, 3): x, y and the patch's width, in pixels


def at_working_size(picture: Image.Image, side: int) -> np.ndarray:
    """Return RGB pixels with `side` on the longer edge, since dense SIFT depends on the scale."""
    scale = side / max(picture.size)
    size = [max(round(length * scale), side // 4) for length in picture.size]
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(np.asarray(picture), size, interpolation=interpolation)


def keypoint_sift(grey: np.ndarray) -> Descriptors:
    """Return RootSIFT of the blobs that OpenCV's detector finds."""
    points, values = cv2.SIFT.create().detectAndCompute(grey, None)
    if not points:
        return Descriptors(np.zeros((0, 128), np.float32), np.zeros((0, 3), np.float32))
    # OpenCV's 4 cells are each 1.5 keypoint diameters wide.
    places = np.array([(*point.pt, 6 * point.size) for point in points], np.float32)
    return Descriptors(root_normalise(values), places)


def dense_sift(grey: np.ndarray, cell: int) -> Descriptors:
    """Return RootSIFT of upright patches of 4 x 4 cells, each `cell` pixels wide, leaving out flat ones.

    Neighbouring patches share cells, so each cell's histogram is pooled once for the whole picture
    (Vedaldi and Fulkerson's dense SIFT), not once a patch as `cv2.SIFT.compute` would.
    """
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), cell / 6)
    dx, dy = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, ksize=1), cv2.Sobel(smooth, cv2.CV_32F, 0, 1, ksize=1)
    magnitude, angle = cv2.cartToPolar(dx, dy)
    # Each gradient votes for its two nearest orientations, and each pixel for its nearest cells.
    turns = angle * np.float32(_ORIENTATIONS / (2 * np.pi))
    away = np.abs(turns - np.arange(_ORIENTATIONS, dtype=np.float32)[:, None, None])
    away[0] = np.minimum(away[0], _ORIENTATIONS - away[0])
    votes = np.maximum(1 - away, 0, out=away) * magnitude
    rows, columns = (_cell_weights(length, cell) for length in grey.shape)
    cells = rows @ votes @ columns.T

    windows = np.lib.stride_tricks.sliding_window_view(cells, (_CELLS, _CELLS), axis=(1, 2))
    values = windows.transpose(1, 2, 3, 4, 0).reshape(-1, 128)
    y, x = np.mgrid[: windows.shape[1], : windows.shape[2]].reshape(2, -1)
    places = np.stack([(x + 2) * cell, (y + 2) * cell, np.full(len(x), _CELLS * cell)], axis=1)
    textured = values.sum(axis=1) > _FLAT * _CELLS**2
    values = values[textured]
    # Lowe's clipping, so that one hard edge does not dominate the descriptor.
    values = np.minimum(values, 0.2 * np.linalg.norm(values, axis=1, keepdims=True))
    return Descriptors(root_normalise(values), places[textured].astype(np.float32))


def root_normalise(values: np.ndarray) -> Matrix:
    """Return square roots of shares, so that Euclidean distance compares rows as histograms."""
    total = np.maximum(values.sum(axis=-1, keepdims=True), 1e-12)
    return np.sqrt(values / total, dtype=np.float32)


def _cell_weights(length: int, cell: int) -> Matrix:
    centres = (np.arange(max(length // cell, _CELLS), dtype=np.float32) + 0.5) * cell - 0.5
    return np.maximum(1 - np.abs(np.arange(length, dtype=np.float32) - centres[:, None]) / cell, 0) / cell


def colour_patches(pixels: np.ndarray, cell: int) -> Descriptors:
    """Return overlapping patches of 2 x 2 cells, as each cell's mean and spread in CIELAB."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).astype(np.float32) - 128
    grid = [max(length // cell, _COLOUR_CELLS) for length in pixels.shape[1::-1]]
    means, squares = (cv2.resize(values, grid, interpolation=cv2.INTER_AREA) for values in (lab, lab * lab))
    variances = np.maximum(squares - means * means, 0)
    # Most colours in photos are dull, and roots spread those apart. The factors even out the three parts.
    lightness, hues = means[..., :1], np.sign(means[..., 1:]) * np.sqrt(np.abs(means[..., 1:]))
    cells = np.dstack([lightness / 2, 8 * hues, 6 * np.sqrt(np.sqrt(variances))]) / 255

    windows = np.lib.stride_tricks.sliding_window_view(cells, (_COLOUR_CELLS, _COLOUR_CELLS), axis=(0, 1))
    y, x = np.mgrid[: windows.shape[0], : windows.shape[1]].reshape(2, -1)
    places = np.stack([(x + 1) * cell, (y + 1) * cell, np.full(len(x), _COLOUR_CELLS * cell)], axis=1)
    return Descriptors(windows.reshape(len(x), -1), places.astype(np.float32))
