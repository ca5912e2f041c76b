import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crossbits import Collection
from crossbits.features.pictures import PICTURE_SUFFIXES, decode_picture
from tests.sources import blank, names, picture, saved

HORSE = Image.open(picture("horse")).convert("RGB").crop((0, 20, 160, 140))
UNDO = dict(enumerate((None, 0, 3, 1, 5, 2, 6, 4), 1))  # how a camera stores each EXIF orientation


def difference(file, expected=HORSE):
    return np.abs(np.asarray(decode_picture(file), float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("orientation", UNDO)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_every_orientation_comes_out_upright(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = HORSE if orientation == 1 else HORSE.transpose(UNDO[orientation])
    assert difference(saved(stored, kind, exif=exif)) < 4


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "GIF"), ("P", "PNG"), ("RGB", "BMP")]
)
def test_colour_modes_keep_their_colours(mode, kind):
    assert difference(saved(HORSE.quantize() if mode == "P" else HORSE.convert(mode), kind)) < 4


@pytest.mark.parametrize(
    ("dtype", "white", "kind"),
    [("u1", 255, "PNG"), ("u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("f4", 1, "TIFF")],
)
def test_grey_of_any_depth_keeps_its_shades(dtype, white, kind):
    grey = HORSE.convert("L")
    assert difference(saved(Image.fromarray((np.asarray(grey) / 255 * white).astype(dtype)), kind), grey) < 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_drawing_on_transparency_stays_visible(mode):
    drawing, expected = Image.new("RGBA", (40, 40)), Image.new("RGB", (40, 40), "white")
    for canvas in (drawing, expected):
        canvas.paste("black", (10, 10, 30, 30))
    assert difference(saved(drawing.convert(mode)), expected) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    assert difference(saved(HORSE, kind, save_all=True, append_images=[Image.new("RGB", HORSE.size)])) < 4


def test_48_megapixels_find_what_the_small_picture_does():
    large = saved(Image.open(picture("horse")).convert("RGB").resize((7000, 7000)), "JPEG")
    assert "images/noto_1f40e.webp" in names(Collection.sample().search(image=large, k=3))


def test_pictures_from_cameras_and_editors_open(shared_data):
    files = [file for file in (shared_data / "images").iterdir() if file.suffix.lower() in PICTURE_SUFFIXES]
    assert {".heic", ".avif"} <= {file.suffix.lower() for file in files}
    for file in files:
        assert np.asarray(decode_picture(file)).std() > 5, file.name
    upright = decode_picture(shared_data / "images" / "Landscape_1.jpg")
    assert all(difference(file, upright) < 6 for file in files if file.name.startswith("Landscape_"))


def claiming(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return blank()[:12] + header + struct.pack(">I", zlib.crc32(header)) + blank()[33:]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "empty"),
        ("nowhere.jpg", "missing"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not a readable picture"),
        (saved(HORSE, "JPEG")[:1500], "truncated"),
        (claiming(12_000, 11_000), "120 megapixels"),
        (claiming(90_000, 90_000), "120 megapixels"),
        (blank(), "no keypoints"),
        (saved(Image.new("RGB", (1, 1), "red")), "no keypoints"),
    ],
    ids=range(8),
)
def test_an_unusable_picture_is_told_why(file, cause):
    with pytest.raises(ValueError, match=cause):
        Collection.sample().search(image=file)


@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"]),
    st.integers(0, 400),
    st.binary(max_size=6),
    st.booleans(),
)
def test_a_damaged_file_gives_a_picture_or_a_message(kind, place, noise, cut):
    data = io.BytesIO(saved(HORSE.resize((24, 18)), kind))
    data.seek(place)
    data.write(noise)
    try:
        assert decode_picture(data.getvalue()[: place if cut else None]).mode == "RGB"
    except ValueError as error:
        assert "picture" in str(error)
