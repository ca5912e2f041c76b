"""Decode a picture, however it was saved, to upright RGB; trim its margins, and hash its look."""

import hashlib
import io
import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageSequence, ImageStat, PngImagePlugin, UnidentifiedImageError

from crossbits.utils.arrays import Matrix
from crossbits.utils.validation import short_repr

PictureFile: TypeAlias = str | os.PathLike[str] | bytes

MAX_PICTURE_BYTES = 400_000_000
_MAX_PIXELS = 260_000_000
_MAX_METADATA_MB = 64
_MAX_FRAMES = 300
THUMBNAIL_SIDE = 224
PICTURE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .gif .webp .avif .tif .tiff .bmp .heic .heif .hif".split()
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
# Microscopes and industrial cameras save 10, 12 or 14 bits in a 16-bit file, and do not say so.
_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_BLANK_LEVELS = 16  # of 255; a picture that spans less shows nothing

_NOISE_LEVELS = 24  # of 255; in a margin, less is taken for the noise of compression
_SUBJECT_SHARE = 0.9  # of the side of the square that a cut-out subject is centred in
_MIN_SHARE = 0.8  # a subject that fills less of either side has a wide margin
_MIN_SIDE = 16

_SIDE, _FREQUENCIES, _BITS = 32, 16, 256  # of the perceptual digest
MOST_DIFFERING = 0.1  # `python -m benchmarks.tuning.perceptual_digest` shows what other shares let through

pillow_heif.register_heif_opener()
_lock, _readers, _undo = threading.Lock(), list[None](), ExitStack()


class _OpenCV:
    """Imports cv2 on first use, since a typed query does not need it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("cv2"), name)


cv2 = _OpenCV()


@contextmanager
def pillow_settings() -> Iterator[None]:
    """Set our limits while a picture is read. The last of overlapping readers restores the host program's."""
    with _lock:
        if not _readers:
            _undo.callback(_set_limits, Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK)
            _set_limits(_MAX_PIXELS // 2, _MAX_METADATA_MB * 10**6)  # Pillow refuses twice its pixel limit
            # Pillow warns of large pictures and damaged tags. The file then either decodes or gets an error.
            _undo.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"PIL\.")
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


def as_picture_file(image: Any) -> PictureFile:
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
            image.seek(0)
        return image.read(MAX_PICTURE_BYTES + 1)
    kinds = "a path, bytes, a binary file, a Pillow picture or a vector"
    raise ValueError(f"image must be {kinds}, got {short_repr(image)}.")


def picture_bytes(file: PictureFile) -> bytes:
    if isinstance(file, str | os.PathLike) and not Path(file).is_file():
        raise ValueError("The picture file is missing.")
    n_bytes = Path(file).stat().st_size if isinstance(file, str | os.PathLike) else len(file)
    if n_bytes == 0:
        raise ValueError("The picture file is empty.")
    if n_bytes > MAX_PICTURE_BYTES:
        raise ValueError(f"The picture file is larger than {MAX_PICTURE_BYTES // 10**6} MB.")
    return Path(file).read_bytes() if isinstance(file, str | os.PathLike) else bytes(file)


@pillow_settings()
def open_picture(file: IO[bytes]) -> Image.Image:
    """Return a picture of which only the header has been read."""
    return Image.open(file, formats=_FORMATS)


def decode_picture(file: PictureFile, side: int = 448) -> Image.Image:
    """Return the first frame as upright sRGB on white, at most `side` pixels on its longer side.

    Where that shows nothing, return the frame with the most contrast, on black if white hides it.
    """
    data = picture_bytes(file)
    try:
        return _decode(data, side)
    except Image.DecompressionBombError:
        message = f"The picture has more than {_MAX_PIXELS // 10**6} megapixels; scale it down."
    except UnidentifiedImageError:
        message = "The file is not a readable picture (JPEG, PNG, WebP, GIF, AVIF, HEIC, TIFF or BMP)."
    except PICTURE_FAULTS as error:
        if picture := _jpeg_without_end_marker(data, side):
            return picture
        message = f"The picture is truncated or damaged ({str(error).strip()})."
        if "MAX_TEXT" in str(error):
            message = f"The picture has more than {_MAX_METADATA_MB} MB of metadata."
    raise ValueError(message)


@pillow_settings()
def _decode(data: bytes, side: int) -> Image.Image:
    picture = open_picture(io.BytesIO(data))
    picture.draft(None, (side, side))
    small = _srgb_on_white(_eight_bits(picture, data), picture.info.get("icc_profile"), side)
    if _is_blank(small):
        small = max(_visible_frames(data, side), key=lambda one: sum(ImageStat.Stat(one).var), default=small)
    # Read only now, since Pillow turns a TIFF as it loads it, and then forgets the tag.
    with suppress(*PICTURE_FAULTS, KeyError):
        return small.transpose(_TO_UPRIGHT[int(picture.getexif()[ExifTags.Base.Orientation])])
    return small


def _eight_bits(picture: Image.Image, data: bytes) -> Image.Image:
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


def _scaled(values: np.ndarray) -> Image.Image:
    white = next((limit for limit in _WHITES if values.max() <= limit), values.max())
    return Image.fromarray((values.clip(0).astype(np.float32) * (255 / white)).round().astype(np.uint8))


def _srgb_on_white(picture: Image.Image, profile: bytes | None, side: int) -> Image.Image:
    mode = picture.mode if profile and picture.mode in ("L", "CMYK") else "RGB"  # that the profile is for
    if picture.has_transparency_data:
        mode = "RGBA"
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
    with suppress(ImageCms.PyCMSError, OSError):  # viewers too ignore a damaged or unsuitable profile
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(source, target, mode, "RGBA" if mode == "RGBA" else "RGB")
    return None


def _is_blank(picture: Image.Image) -> bool:
    return all(high - low < _BLANK_LEVELS for low, high in ImageStat.Stat(picture).extrema)


def _visible_frames(data: bytes, side: int) -> Iterator[Image.Image]:
    picture = open_picture(io.BytesIO(data))
    if picture.format in ("JPEG", "MPO"):  # never transparent, and any further frame is a depth or gain map
        return
    profile, n_pixels = picture.info.get("icc_profile"), 0
    with suppress(*PICTURE_FAULTS):  # the frames before a damaged one still count
        for frame in islice(ImageSequence.Iterator(picture), _MAX_FRAMES):
            n_pixels += frame.width * frame.height
            if n_pixels > _MAX_PIXELS:
                return
            pixels = _eight_bits(frame, data).convert("RGBA")
            pixels.thumbnail((side, side), Image.Resampling.BILINEAR)
            for colour in ("white", "black"):
                opaque = Image.alpha_composite(Image.new("RGBA", pixels.size, colour), pixels)
                if not _is_blank(shown := _srgb_on_white(opaque, profile, side)):
                    yield shown
                    break


def _jpeg_without_end_marker(data: bytes, side: int) -> Image.Image | None:
    """Return a JPEG whose pixels are all there, as they are if different paddings give the same picture."""
    if data.startswith(b"\xff\xd8"):
        with suppress(*PICTURE_FAULTS):
            completed = (data.rstrip(b"\xff") + 256 * padding + b"\xff\xd9" for padding in (b"\0", b"Z"))
            one, other = (_decode(file, side) for file in completed)
            return one if one.tobytes() == other.tobytes() else None
    return None


def make_thumbnail(picture: Image.Image) -> bytes:
    small, buffer = picture.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    small.save(buffer, "WEBP", quality=60, method=2)
    return buffer.getvalue()


def without_margin(picture: Image.Image) -> Image.Image:
    """Return a photo without its margin, or a cut-out subject with only a narrow one."""
    # Twice, for a subject on white that has itself been pasted onto another colour.
    return _trimmed(_trimmed(picture))


def _trimmed(picture: Image.Image) -> Image.Image:
    pixels = np.asarray(picture, np.int16)
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]]
    if np.ptp(corners, axis=0).max() >= _NOISE_LEVELS:
        return picture
    colour = np.median(corners, axis=0).astype(np.int16)
    # Channel by channel, since NumPy is many times slower along an axis of three.
    differs = np.any([np.abs(pixels[..., i] - colour[i]) >= _NOISE_LEVELS for i in range(3)], axis=0)
    rows, columns = np.flatnonzero(differs.any(axis=1)), np.flatnonzero(differs.any(axis=0))
    if min(len(rows), len(columns)) < _MIN_SIDE:
        return picture
    # Pillow's own crop would apply the host program's limit on pixels.
    subject = Image.fromarray(np.asarray(picture)[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    shares = subject.width / picture.width, subject.height / picture.height
    # A little inside its edge, which compression blurs.
    inside = differs[rows[0] + 2 : rows[-1] - 1, columns[0] + 2 : columns[-1] - 1]
    edges = inside[0], inside[-1], inside.T[0], inside.T[-1]
    if np.mean([edge.mean() for edge in edges]) > 0.75:  # the subject is a rectangle, and so a photo
        return subject if min(shares) < _MIN_SHARE else picture
    if max(shares) >= _MIN_SHARE:
        return picture
    side = round(max(subject.size) / _SUBJECT_SHARE)
    square = Image.new("RGB", (side, side), tuple(colour.tolist()))
    square.paste(subject, ((side - subject.width) // 2, (side - subject.height) // 2))
    return square


def perceptual_digest(thumbnail: bytes) -> str:
    """Return the signs of fixed random projections of a thumbnail's low frequencies, in hexadecimal."""
    small = np.asarray(decode_picture(thumbnail).convert("YCbCr").resize((_SIDE, _SIDE)), np.float64)
    cosines = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5) / _SIDE)
    spectrum = (cosines @ small.transpose(2, 0, 1) @ cosines.T).reshape(3, -1)[:, 1:]  # less the mean colour
    return np.packbits(_projections() @ spectrum.ravel() > 0).tobytes().hex()


def differing_share(one: str, other: str) -> float:
    return (int(one, 16) ^ int(other, 16)).bit_count() / _BITS


@cache
def _projections() -> Matrix:
    # Digests are stored, and NumPy does not promise the same random numbers in its next release.
    data = hashlib.shake_128(b"crossbits").digest(_BITS * 3 * (_FREQUENCIES**2 - 1) // 8)
    return 2.0 * np.unpackbits(np.frombuffer(data, np.uint8)).reshape(_BITS, -1) - 1
