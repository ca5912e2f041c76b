import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageCms, PngImagePlugin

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
    [
        ("u1", 255, "PNG"),
        ("u2", 65535, "PNG"),
        (">u2", 65535, "TIFF"),
        ("u2", 4095, "PNG"),
        ("u2", 1023, "TIFF"),
        ("f4", 1, "TIFF"),
    ],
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


@pytest.mark.parametrize("shade", [255, 250])
@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("P", "GIF"), ("RGBA", "TIFF")])
def test_a_white_drawing_on_transparency_is_laid_on_black(mode, kind, shade):
    drawing, expected = Image.new("RGBA", (40, 40)), Image.new("RGB", (40, 40), "black")
    for canvas in (drawing, expected):
        canvas.paste((shade, shade, shade, 255), (10, 10, 30, 30))
    assert difference(saved(drawing.convert(mode), kind), expected) == 0


@pytest.mark.parametrize("start", ["white", "black"])
@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_that_fades_in_and_out_gives_its_clearest_frame(kind, start):
    empty = Image.new("RGB", HORSE.size, start)
    frames = [Image.blend(empty, HORSE, share) for share in (0.02, 0.3, 1, 0.3, 0)]
    assert difference(saved(empty, kind, save_all=True, append_images=frames, lossless=True)) < 4


def test_a_picture_with_nothing_in_it_stays_white():
    assert difference(saved(Image.new("RGBA", (40, 40))), Image.new("RGB", (40, 40), "white")) == 0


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
        (claiming(17_000, 16_000), "260 megapixels"),
        (claiming(90_000, 90_000), "260 megapixels"),
        (blank(), "no keypoints"),
        (saved(Image.new("RGB", (1, 1), "red")), "no keypoints"),
    ],
    ids=range(8),
)
def test_an_unusable_picture_is_told_why(file, cause):
    with pytest.raises(ValueError, match=cause):
        Collection.sample().search(image=file)


@pytest.mark.filterwarnings("error")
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


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_colour_keeps_its_shades(white, suffix):
    _, data = cv2.imencode(suffix, (np.asarray(HORSE)[..., ::-1] / 255 * white).astype(np.uint16))
    assert difference(data.tobytes()) < 1


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_colour_profile_is_applied_and_a_damaged_one_ignored(kind):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = Image.merge("RGB", HORSE.split()[::-1])
    assert difference(saved(swapped, kind, icc_profile=red_is_blue)) < 4 < difference(saved(swapped, kind))
    assert difference(saved(HORSE, kind, icc_profile=b"damaged")) < 4


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(progressive):
    whole = saved(HORSE, "JPEG", progressive=progressive)
    assert difference(whole[:-2], decode_picture(whole)) == difference(whole[:-1], decode_picture(whole)) == 0
    for cut in (100, 1000):
        with pytest.raises(ValueError, match="truncated"):
            decode_picture(whole[:-cut])


def test_a_mistyped_exif_tag_leaves_the_picture_upright():
    # Orientation 6, and XResolution as text where a fraction belongs.
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert difference(saved(HORSE.transpose(UNDO[6]), "JPEG", exif=exif)) < 4


def test_a_png_may_hold_megabytes_of_metadata():
    (info := PngImagePlugin.PngInfo()).add_text("history", "step " * 10**6, zip=True)
    assert difference(saved(HORSE, pnginfo=info)) == 0


def test_a_200_megapixel_photo_opens():
    assert decode_picture(saved(Image.new("L", (16_320, 12_240), 90), "JPEG")).getpixel((0, 0)) == (90,) * 3


def test_the_host_programs_limits_and_warnings_stay_as_it_set_them(tmp_path):
    program = """
import csv, sys, warnings
from PIL import Image, PngImagePlugin
Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = 1000, 1000
def state():
    about_pictures = [one for one in warnings.filters if one[2] is Image.DecompressionBombWarning]
    return Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, csv.field_size_limit(), about_pictures
before = state()
from crossbits import Collection
assert Collection.sample().search(image=sys.argv[1], k=1)[0].text.startswith("Dog") and state() == before"""
    subprocess.run([sys.executable, "-c", program, picture("dog")], check=True)
