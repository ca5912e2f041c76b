"""Decode a picture, however it was saved, to upright RGB on white."""

import io
import os
import struct
import warnings
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 120_000_000
MAX_PICTURE_BYTES = 400_000_000
DECODED_SIDE = 448
THUMBNAIL_SIDE = 224
PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in """jpg jpeg jpe jfif mpo png apng gif webp avif tif tiff bmp heic heif hif""".split()
)
# Named, because Pillow would otherwise hand EPS files to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP")

PictureFile: TypeAlias = str | os.PathLike[str] | bytes

pillow_heif.register_heif_opener()
# MAX_PIXELS is the limit here; Pillow would warn about ordinary 108-megapixel photos.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def picture_bytes(file: PictureFile) -> bytes:
    """Return a picture file's bytes, refusing one that is missing, empty or too large."""
    if isinstance(file, bytes | bytearray | memoryview):
        _check_length(len(file))
        return bytes(file)
    path = Path(file)
    if not path.is_file():
        raise ValueError("The picture file is missing.")
    _check_length(path.stat().st_size)
    return path.read_bytes()


def decode_picture(file: PictureFile) -> Image.Image:
    """Return the first frame as upright RGB, at most DECODED_SIDE pixels on its longer side."""
    data = picture_bytes(file)
    too_large = ValueError(f"The picture has more than {MAX_PIXELS // 10**6} megapixels; scale it down.")
    try:
        picture: Image.Image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if picture.width * picture.height <= MAX_PIXELS:
            picture.draft(None, (DECODED_SIDE, DECODED_SIDE))
            ImageOps.exif_transpose(picture, in_place=True)
            return _on_white(picture)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ValueError(
            "The file is not a readable picture (JPEG, PNG, WebP, GIF, AVIF, HEIC, TIFF or BMP)."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error) as error:
        raise ValueError(f"The picture is truncated or damaged ({str(error).strip()}).") from None
    raise too_large


def make_thumbnail(picture: Image.Image) -> bytes:
    """Return a small WebP copy."""
    small = picture.copy()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    small.save(buffer, "WEBP", quality=60, method=2)
    return buffer.getvalue()


def _check_length(n_bytes: int) -> None:
    if n_bytes == 0:
        raise ValueError("The picture file is empty.")
    if n_bytes > MAX_PICTURE_BYTES:
        raise ValueError(f"The picture file is larger than {MAX_PICTURE_BYTES // 10**6} MB.")


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        picture = _to_eight_bits(picture)
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    if picture.mode != mode:
        picture = picture.convert(mode)
    picture.thumbnail((DECODED_SIDE, DECODED_SIDE), Image.Resampling.BILINEAR)
    if mode == "RGBA":
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert("RGB")


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    # A plain convert clips everything above 255 to white.
    values = np.nan_to_num(np.asarray(picture))
    white = next((limit for limit in (1, 255, 65535) if values.max() <= limit), values.max())
    return Image.fromarray((values.clip(0).astype(np.float32) * (255 / white)).round().astype(np.uint8))
