"""How far a picture's perceptual digest moves when it is saved again, beside how far other pictures lie."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.common import report
from crossbits.features.pictures import (
    MOST_DIFFERING,
    decode_picture,
    differing_share,
    make_thumbnail,
    perceptual_digest,
)
from crossbits.utils.paths import SAMPLE_DATA
from harness.flickr import FLICKR

N_PICTURES, SHARES = 500, (0.05, MOST_DIFFERING, 0.15, 0.2)


def as_jpeg(picture: Image.Image, quality: int) -> Image.Image:
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return decode_picture(buffer.getvalue())


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "saved at JPEG quality 60": lambda picture: as_jpeg(picture, 60),
    "halved and saved": lambda picture: as_jpeg(picture.reduce(2), 85),
    "brightened by 10%": lambda picture: ImageEnhance.Brightness(picture).enhance(1.1),
}


def main() -> None:
    rows, rng = [], np.random.default_rng(0)
    for kind, folder in (("Photos", FLICKR / "images"), ("Emoji", SAMPLE_DATA / "images")):
        pictures = [decode_picture(file) for file in rng.permutation(sorted(folder.iterdir()))[:N_PICTURES]]
        own = [perceptual_digest(make_thumbnail(picture)) for picture in pictures]
        shares = {
            name: list(
                map(differing_share, own, (perceptual_digest(make_thumbnail(edit(p))) for p in pictures))
            )
            for name, edit in EDITS.items()
        }
        shares["a different one"] = [differing_share(a, b) for i, a in enumerate(own) for b in own[:i]]
        for name, found in shares.items():
            rows.append(
                [f"{kind}, {name}", *(f"{np.mean(np.less_equal(found, most)):.5f}" for most in SHARES)]
            )
    report("The share taken for the same picture, by the most bits that may differ", ["", *SHARES], rows)


if __name__ == "__main__":
    main()
