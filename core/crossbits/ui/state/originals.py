"""An item's picture at its largest: read from the original file, where that is there."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

from crossbits.collection import Corpus
from crossbits.features.pictures import decode_picture, picture_bytes

_LONGEST_SIDE = 1600


@dataclass(frozen=True)
class LargePicture:
    """WebP bytes, or none, and what the visitor should know of them."""

    data: bytes
    remark: str = ""


def large_picture(corpus: Corpus, number: int, paths: list[Path]) -> LargePicture:
    """Return the first of an item's files that can be read, an unchanged one if any, or its thumbnail."""
    if (picture := corpus.items[number].picture) is None:
        return LargePicture(b"")
    thumbnail, digest = corpus.thumbnail(number), corpus.picture_digests[picture]
    edited, cause = None, ""
    for path in paths:
        try:
            data = picture_bytes(path)
            # A picture that is known only by its vector has no thumbnail, and no digest of a file.
            if not thumbnail or hashlib.sha256(data).hexdigest() == digest:
                return LargePicture(_shown(data))
            edited = edited or _shown(data)
        except ValueError as error:
            cause = str(error)
        except OSError as error:
            cause = f"The picture file cannot be read: {error.strerror}."
    if edited:
        return LargePicture(edited, "The file has changed since it was described. Sync describes it again.")
    return LargePicture(thumbnail, f"This is the thumbnail. {cause}".strip() if thumbnail else "")


def _shown(data: bytes) -> bytes:
    # Encoded again, since a browser reads neither HEIC nor TIFF, and an original may be huge.
    buffer = io.BytesIO()
    decode_picture(data, _LONGEST_SIDE).save(buffer, "WEBP", quality=85, method=0)
    return buffer.getvalue()
