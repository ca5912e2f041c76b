"""Decode a picture, however it was saved, to upright RGB; trim its margins, and recognise it again."""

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

MAX_PIXELS = 260_000_000
MAX_METADATA_BYTES = 64_000_000

_lock, _readers, _undo = threading.Lock(), list[None](), ExitStack()
# Microscopes and industrial cameras save 10, 12 or 14 bits in a 16-bit file, and do not say so.
_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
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
_NOISE_LEVELS = 24  # of 255; less is taken for the noise of compression
_SUBJECT_SHARE = 0.9  # of the side of the square that a cut-out subject is centred in
_LEAST_SHARE = 0.8  # a subject that fills less of either side has a wide margin
_LEAST_SIDE = 16
_SIDE, _FREQUENCIES, _BITS = 32, 16, 256
# `python -m benchmarks.tuning.perceptual_digest` shows what other shares let through.
MOST_DIFFERING = 0.1


class _OpenCV:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("cv2"), name)


cv2 = _OpenCV()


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
        f"image must be a path, bytes, a binary file, a Pillow picture or a vector, got {short_repr(image)}."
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
    differs = np.abs(pixels - colour).max(axis=2) >= _NOISE_LEVELS
    rows, columns = np.flatnonzero(differs.any(axis=1)), np.flatnonzero(differs.any(axis=0))
    if min(len(rows), len(columns)) < _LEAST_SIDE:
        return picture
    # Pillow's own crop would apply the host program's limit on pixels.
    subject = Image.fromarray(np.asarray(picture)[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
    shares = subject.width / picture.width, subject.height / picture.height
    # A little inside its edge, which compression blurs.
    inside = differs[rows[0] + 2 : rows[-1] - 1, columns[0] + 2 : columns[-1] - 1]
    is_rectangle = (
        np.mean([edge.mean() for edge in (inside[0], inside[-1], inside.T[0], inside.T[-1])]) > 0.75
    )
    if is_rectangle:
        return subject if min(shares) < _LEAST_SHARE else picture
    if max(shares) >= _LEAST_SHARE:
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
    """Return the share of their bits in which two digests differ."""
    return (int(one, 16) ^ int(other, 16)).bit_count() / _BITS


@cache
def _projections() -> Matrix:
    # Digests are stored, and NumPy does not promise the same random numbers in its next release.
    data = hashlib.shake_128(b"crossbits").digest(_BITS * 3 * (_FREQUENCIES**2 - 1) // 8)
    return 2.0 * np.unpackbits(np.frombuffer(data, np.uint8)).reshape(_BITS, -1) - 1
