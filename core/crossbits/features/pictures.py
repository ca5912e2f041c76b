"""Decode a picture, however it was saved, to upright RGB."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, TypeAlias

import pillow_heif
from PIL import ExifTags, Image, ImageSequence, ImageStat, UnidentifiedImageError

from crossbits.features.colour import to_eight_bits, to_srgb_on_white
from crossbits.features.pillow_limits import MAX_METADATA_BYTES, MAX_PIXELS, our_limits
from crossbits.utils.arguments import described

MAX_PICTURE_BYTES = 400_000_000
DECODED_SIDE = 448
THUMBNAIL_SIDE = 224
PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in """jpg jpeg jpe jfif mpo png apng gif webp avif tif tiff bmp heic heif hif""".split()
)
# Named, because Pillow would otherwise hand EPS files to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP")

# What Pillow raises for a file that it cannot read.
PICTURE_FAULTS = (
    *(OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError),
    *(struct.error, Image.DecompressionBombError),
)
# By EXIF orientation. Pillow's own exif_transpose writes every tag again, and so fails on a mistyped one.
_TO_UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))
_END_OF_JPEG = b"\xff\xd9"
_FAINTEST = 16  # A picture whose levels span less than this, of 255, shows nothing.
_MOST_FRAMES = 300

PictureFile: TypeAlias = str | os.PathLike[str] | bytes

pillow_heif.register_heif_opener()


def as_picture_file(image: object) -> PictureFile:
    """Return a path or bytes as they are, and an open file or a Pillow picture as bytes."""
    if isinstance(image, str | os.PathLike | bytes | bytearray | memoryview):
        return image  # type: ignore[return-value]
    if isinstance(image, Image.Image):
        # TIFF holds every mode, a colour profile and an orientation, but no palette's transparency.
        picture = image.convert("RGBA") if "transparency" in image.info or image.mode == "PA" else image
        tags = {ExifTags.Base.Orientation: image.getexif().get(ExifTags.Base.Orientation, 1)}
        picture.save(buffer := io.BytesIO(), "TIFF", compression="raw", tiffinfo=tags)
        return buffer.getvalue()
    if hasattr(image, "read") and not isinstance(image, io.TextIOBase):
        with suppress(OSError, AttributeError):  # so that a second search reads it too
            image.seek(0)  # type: ignore[attr-defined]
        return image.read(MAX_PICTURE_BYTES + 1)
    raise ValueError(
        f"image must be a path, bytes, a binary file, a Pillow picture or a vector, got {described(image)}."
    )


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


@our_limits()
def open_picture(file: IO[bytes]) -> Image.Image:
    """Return a picture of which only the header has been read."""
    return Image.open(file, formats=_FORMATS)


def decode_picture(file: PictureFile, side: int = DECODED_SIDE) -> Image.Image:
    """Return the first frame as upright sRGB on white, at most `side` pixels on its longer side.

    Where that shows nothing, return the frame with the most contrast, on black if white hides it.
    """
    data = picture_bytes(file)
    try:
        return _decoded(data, side)
    except Image.DecompressionBombError:
        raise ValueError(
            f"The picture has more than {MAX_PIXELS // 10**6} megapixels; scale it down."
        ) from None
    except UnidentifiedImageError:
        raise ValueError(
            "The file is not a readable picture (JPEG, PNG, WebP, GIF, AVIF, HEIC, TIFF or BMP)."
        ) from None
    except PICTURE_FAULTS as error:
        if "MAX_TEXT" in str(error):
            raise ValueError(
                f"The picture has more than {MAX_METADATA_BYTES // 10**6} MB of metadata."
            ) from None
        if picture := _if_only_the_end_marker_is_missing(data, side):
            return picture
        raise ValueError(f"The picture is truncated or damaged ({str(error).strip()}).") from None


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


@our_limits()
def _decoded(data: bytes, side: int) -> Image.Image:
    picture = open_picture(io.BytesIO(data))
    if picture.width * picture.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    picture.draft(None, (side, side))
    small = to_srgb_on_white(to_eight_bits(picture, data), picture.info.get("icc_profile"), side)
    if _is_blank(small):
        small = max(_visible_frames(data, side), key=_contrast, default=small)
    # Read only now, since Pillow turns a TIFF as it loads it, and then forgets the tag.
    with suppress(*PICTURE_FAULTS, KeyError):
        return small.transpose(_TO_UPRIGHT[int(picture.getexif()[ExifTags.Base.Orientation])])
    return small


def _visible_frames(data: bytes, side: int) -> Iterator[Image.Image]:
    picture = open_picture(io.BytesIO(data))
    if picture.format in ("JPEG", "MPO"):  # never transparent, and any further frame is a depth or gain map
        return
    profile, n_pixels = picture.info.get("icc_profile"), 0
    with suppress(*PICTURE_FAULTS):  # the frames before a damaged one still count
        for frame in islice(ImageSequence.Iterator(picture), _MOST_FRAMES):
            if (n_pixels := n_pixels + frame.width * frame.height) > MAX_PIXELS:
                return
            pixels = to_eight_bits(frame, data).convert("RGBA")
            pixels.thumbnail((side, side), Image.Resampling.BILINEAR)
            for colour in ("white", "black"):
                laid = Image.alpha_composite(Image.new("RGBA", pixels.size, colour), pixels)
                if not _is_blank(shown := to_srgb_on_white(laid, profile, side)):
                    yield shown
                    break


def _is_blank(picture: Image.Image) -> bool:
    return all(high - low < _FAINTEST for low, high in ImageStat.Stat(picture).extrema)


def _contrast(picture: Image.Image) -> float:
    return sum(ImageStat.Stat(picture).var)


def _if_only_the_end_marker_is_missing(data: bytes, side: int) -> Image.Image | None:
    """Return a JPEG whose pixels are all there, which shows in their not depending on what follows."""
    if data.startswith(b"\xff\xd8"):
        with suppress(*PICTURE_FAULTS):
            one, other = (
                _decoded(data.rstrip(b"\xff") + 256 * pad + _END_OF_JPEG, side) for pad in (b"\0", b"Z")
            )
            return one if one.tobytes() == other.tobytes() else None
    return None
