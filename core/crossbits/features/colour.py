"""A picture's pixels, at any depth and in any colour space, as 8-bit sRGB."""

import io
from contextlib import suppress
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from crossbits.features.opencv import cv2

# Microscopes and industrial cameras save 10, 12 or 14 bits in a 16-bit file, and do not say so.
_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)


def to_eight_bits(picture: Image.Image, data: bytes) -> Image.Image:
    """Load a picture that was opened from `data`, and scale deep pixels to the depth that they use."""
    tiles = getattr(picture, "tile", ())
    is_deep_colour = picture.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in tiles)
    picture.load()
    if picture.mode.startswith(("I", "F")):  # a plain convert clips everything above 255 to white
        return _scaled(np.nan_to_num(np.asarray(picture)))
    if is_deep_colour and picture.mode in ("RGB", "RGBA") and np.asarray(picture).max() < 2**6:
        # Pillow keeps only each value's upper byte.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
        if (values := cv2.imdecode(np.frombuffer(data, np.uint8), flags)) is not None:
            return _scaled(values[..., ::-1])
    return picture


def to_srgb_on_white(picture: Image.Image, profile: bytes | None, side: int) -> Image.Image:
    """Return an 8-bit picture as RGB, at most `side` pixels long, with its colour profile applied."""
    own_modes = ("L", "CMYK") if profile else ()  # which a profile describes as they are
    mode = "RGBA" if picture.has_transparency_data else picture.mode if picture.mode in own_modes else "RGB"
    if picture.mode != mode:
        picture = picture.convert(mode)
    picture.thumbnail((side, side), Image.Resampling.BILINEAR)
    if isinstance(profile, bytes) and (transform := _to_srgb(profile, mode)):
        picture = transform.apply(picture)
    if mode == "RGBA":
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert("RGB")


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    with suppress(
        ImageCms.PyCMSError, OSError
    ):  # viewers too ignore a profile that is damaged or does not fit
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, target, mode, "RGBA" if mode == "RGBA" else "RGB")
    return None


def _scaled(values: np.ndarray) -> Image.Image:
    white = next((limit for limit in _WHITES if values.max() <= limit), values.max())
    return Image.fromarray((values.clip(0).astype(np.float32) * (255 / white)).round().astype(np.uint8))
