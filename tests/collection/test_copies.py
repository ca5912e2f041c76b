"""Which files are listed as copies. Users delete what is listed, so most of these must not be."""

import os
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont

from crossbits import Collection
from crossbits.collection.duplicates import copies as duplicates
from crossbits.collection.duplicates.copies import DuplicateSearch
from crossbits.collection.duplicates.same_picture import PictureComparison
from crossbits.collection.model.items import Item
from crossbits.features.pictures import decode_picture
from crossbits.utils.messages import silent
from tests.collection.test_duplicates import copy_of, corpus_of, files_with_copies, hashed_of, near_groups
from tests.sources import TITLES, build, make_photos, picture, saved


def scene(seed=0, size=(960, 640), colour=60):
    rng = np.random.default_rng(seed)
    cells = rng.integers(70, 180, (12, 16, 1)) + rng.integers(-colour, colour + 1, (12, 16, 3))
    return Image.fromarray(cells.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def written(image, words, size, ink="black"):
    ImageDraw.Draw(image).text((500, 310), words, ink, ImageFont.load_default(size))
    return image


def form(words, ink="black"):
    page = Image.new("RGB", (1240, 1754), "white")
    for top in range(100, 1600, 70):
        ImageDraw.Draw(page).text((100, top), "Name and number:", "black", ImageFont.load_default(22))
    return written(page, words, 16, ink)


def animation(kind, last):
    frames = [scene(seed, (200, 150)) for seed in (0, last)]
    return saved(frames[0], kind, save_all=True, append_images=frames[1:])


def shot(second):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2020:01:01 12:00:{second}"
    return saved(scene(), "JPEG", exif=exif)


@pytest.fixture
def photos(tmp_path):
    return make_photos(tmp_path / "photos", TITLES[:5])


def built(photos, files=None, zipped=False):
    for name, data in (files or {}).items():
        (photos / name).write_bytes(data)
    source = shutil.make_archive(photos, "zip", photos) if zipped else photos
    return build(source, photos.with_name("built"))


def listed(collection):
    return [sorted(path.name for path in group) for group in collection.duplicates()]


DIFFERENT = {
    "grey": lambda: (".jpg", [saved(scene(colour=6).convert(mode), "JPEG") for mode in ("RGB", "L")]),
    "digit": lambda: (".jpg", [saved(form(words), "JPEG") for words in ("1038", "1088")]),
    "pencil": lambda: (".png", [saved(form(words, "silver")) for words in ("Ann Lee", "Bob Ray")]),
    "wallpaper": lambda: (".jpg", [saved(written(scene(), day, 20), "JPEG") for day in ("Monday", "Friday")]),
    "faint words": lambda: (
        ".jpg",
        [saved(written(scene(1), day, 16, "white"), "JPEG") for day in ("May", "June")],
    ),
    **{
        kind: lambda kind=kind: (f".{kind}", [animation(kind, last) for last in (1, 2)])
        for kind in ("gif", "tiff", "webp", "png")
    },
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.slow
def test_pictures_that_differ_where_thumbnails_hardly_show_it_are_not_copies(photos, zipped):
    files = {"photo.png": saved(scene(5)), "photo small.jpg": copy_of(scene(5), 0.5)}
    for kind, make in DIFFERENT.items():
        suffix, pair = make()
        files |= {f"{kind} {number}{suffix}": data for number, data in enumerate(pair)}
    assert listed(built(photos, files, zipped)) == ([] if zipped else [["photo small.jpg", "photo.png"]])


def test_a_form_is_grouped_with_its_own_copy_and_a_tiny_one_links_no_two(photos):
    files = {f"{words}.png": saved(form(words)) for words in ("1038", "1088", "1033")}
    files |= {"0.jpg": copy_of(form("1088"), 0.2, quality=90), "1038 half.jpg": copy_of(form("1038"), 0.5)}
    groups = listed(built(photos, files))
    assert all(sum(name.endswith(".png") for name in group) == 1 for group in groups)
    assert any({"1038 half.jpg", "1038.png"} <= set(group) for group in groups)


def test_frames_that_differ_in_one_digit_of_their_clock_are_not_copies(photos):
    frames = {
        f"{digit}.jpg": saved(written(scene(), f"12:0{digit}", 10, "white"), "JPEG") for digit in "035689"
    }
    assert listed(built(photos, frames)) == []


@pytest.mark.parametrize("zipped", [False, True])
def test_shots_taken_at_different_moments_are_not_copies(photos, zipped):
    assert listed(built(photos, {"a.jpg": shot(10), "b.jpg": shot(17)}, zipped)) == []


def horses():
    """Return two more files of the photos' horse: an identical one, and a smaller one."""
    horse = picture("horse")
    return {"same.webp": horse.read_bytes(), "small.jpg": copy_of(decode_picture(horse), 0.5)}


def names(listing):
    return [sorted(copy.path.name for copy in group) for group in listing.groups]


@pytest.mark.parametrize("case", ["zipped", "away", "empty mount point"])
def test_without_originals_only_identical_files_are_listed_and_the_rest_are_counted(photos, case):
    collection = built(photos, horses(), zipped=case == "zipped")
    photos.rename(photos.with_name("elsewhere"))
    if case == "empty mount point":
        photos.mkdir()
    listing = DuplicateSearch(collection._hashed, silent).listing()
    assert names(listing) == [["horse.webp", "same.webp"]]
    assert listing.caveat.startswith("6 of the 6 pictures could not be compared")


def test_an_upload_is_no_near_copy_of_a_file_nor_the_spare_of_a_deleted_one(photos, tmp_path):
    collection = built(photos)
    with zipfile.ZipFile(path := tmp_path / "more.zip", "w") as archive:
        for name, data in horses().items():
            archive.writestr(name, data)
    collection.add(path)
    search = DuplicateSearch(collection._hashed, silent)
    assert (names(search.listing()), search.listing().n_uncompared) == ([["horse.webp", "same.webp"]], 1)
    (photos / "animals" / "horse.webp").unlink()
    assert search.listing() == DuplicateSearch(collection._hashed, silent).listing() == ([], 2, 6)


def test_equal_vectors_are_not_identical_files(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(8, 16))
    vectors[7] = vectors[0]
    np.savez(
        tmp_path / "own.npz",
        image=vectors,
        name=[f"{number}.jpg" for number in range(8)],
        caption=list("abcdefgh"),
        text=vectors,
    )
    collection = Collection.build(tmp_path / "own.npz", tmp_path / "built", bits=8)
    assert DuplicateSearch(collection._hashed, silent).listing() == ([], 7, 7)


def test_a_search_that_is_listed_again_follows_the_disk(photos):
    search = DuplicateSearch(built(photos, horses())._hashed, silent)
    assert names(search.listing()) == [["horse.webp", "same.webp", "small.jpg"]]
    assert not search.listing().caveat
    (photos / "same.webp").unlink()
    assert [[copy.kind for copy in group] for group in search.listing().groups] == [["near copy"] * 2]
    before = (small := photos / "small.jpg").stat()
    small.write_bytes(small.read_bytes()[::-1])
    os.utime(small, ns=(before.st_atime_ns, before.st_mtime_ns + 1_000_000_000))
    assert search.listing() == ([], 1, 6)
    small.write_bytes(horses()["small.jpg"])
    assert names(search.listing()) == [["horse.webp", "small.jpg"]]


def test_two_copies_of_a_deleted_picture_stay_together_only_if_they_agree_with_each_other(photos):
    files = {
        f"{name}.png": saved(scene().point(lambda level, shift=shift: level + shift))
        for name, shift in (("dark", -12), ("light", 12))
    }
    search = DuplicateSearch(
        built(photos, {"a.png": saved(scene(size=(1200, 800))), **files})._hashed, silent
    )
    assert names(search.listing()) == [["a.png", "dark.png", "light.png"]]
    (photos / "a.png").unlink()
    assert names(search.listing()) == []


def test_a_copy_without_a_time_links_no_two_shots(photos):
    files = {"a.jpg": shot(10), "b.jpg": shot(17), "export.png": saved(scene(size=(1200, 800)))}
    assert listed(built(photos, files)) == [["a.jpg", "export.png"]]


@pytest.mark.parametrize("moved", ["", "small.jpg"])
def test_a_search_is_outdated_when_an_original_comes_back(photos, moved):
    collection = built(photos, horses())
    away = (photos / moved).rename(photos.with_name("elsewhere"))
    search = DuplicateSearch(collection._hashed, silent)
    assert not search.is_outdated()
    away.rename(photos / moved)
    assert search.is_outdated()


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_no_copy_of_its_target(photos, link):
    horse = photos / "animals" / "horse.webp"
    try:
        link(horse, photos / "a link.webp")
    except OSError:
        pytest.skip("This file system has no such links.")
    collection = built(photos)
    assert listed(collection) == []
    collection.add(shutil.copy(horse, photos / "real.webp"))
    (group,) = collection.duplicates()
    assert len(group) == 2 and not group[0].samefile(group[1]) and not any(map(os.path.islink, group))


@pytest.mark.parametrize("mishap", [os.remove, lambda path: path.write_bytes(picture("bus").read_bytes())])
def test_a_copy_that_has_gone_or_changed_does_not_make_the_last_file_look_spare(photos, mishap):
    collection = built(photos, {"copy.webp": picture("horse").read_bytes()})
    assert listed(collection) == [["copy.webp", "horse.webp"]]
    mishap(photos / "copy.webp")
    assert listed(collection) == []


def test_identical_files_are_marked_apart_from_near_copies_and_have_their_sizes(photos):
    files = horses()
    (group,) = built(photos, files).duplicate_search().listing().groups
    whole = ("identical", f"160 × 160 pixels, {len(files['same.webp']):,} bytes")
    half = ("near copy", f"80 × 80 pixels, {len(files['small.jpg']):,} bytes")
    found = {copy.path.name: (copy.kind, copy.size) for copy in group}
    assert found == {"horse.webp": whole, "same.webp": whole, "small.jpg": half}


def test_zipped_files_are_told_by_their_bytes_and_not_by_their_names(photos, tmp_path):
    collection, horse = built(photos), scene(7)
    additions = [{"a.png": saved(horse), "b.png": saved(horse)}, {"a.png": saved(horse.reduce(2))}]
    for number, entries in enumerate(additions):
        with zipfile.ZipFile(path := tmp_path / f"{number}.zip", "w") as archive:
            for name, data in entries.items():
                archive.writestr(name, data)
        collection.add(path)
    assert listed(collection) == [["a.png", "b.png"]]


@pytest.mark.parametrize("copies", [(), ("a.png",), ("b.png", "b.png")])
def test_a_file_with_several_captions_is_one_file(copies):
    hashed = hashed_of(np.eye(8), files_with_copies(8, 0))
    items = [Item("a.png", text, (), None, 0, copies=copies) for text in ("one", "two")]
    corpus = replace(hashed.corpus, items=[*items, *hashed.corpus.items[1:]])
    groups = DuplicateSearch(replace(hashed, corpus=corpus), silent).listing().groups
    assert [[copy.path.name for copy in group] for group in groups] == [["a.png", *copies]] * bool(copies)


@pytest.mark.parametrize("least_lookalikes", [16, 1_024])
@pytest.mark.slow
def test_a_fixed_cameras_frames_take_a_few_comparisons_each(monkeypatch, least_lookalikes, tmp_path):
    compared, gap, frames = [], PictureComparison.gap, []
    monkeypatch.setattr(PictureComparison, "gap", lambda *pair: compared.append(pair) or gap(*pair))
    monkeypatch.setattr(duplicates, "_SPARE_REFUSALS", 0)
    monkeypatch.setattr(duplicates, "_LEAST_LOOKALIKES", least_lookalikes)
    for left, top in np.ndindex(20, 15):
        frames.append(frame := scene(size=(200, 150)))
        ImageDraw.Draw(frame).rectangle((10 * left, 10 * top, 10 * left + 4, 10 * top + 4), "black")
    # JPEG would err only around the figure, which can look like a changed detail.
    files = [*map(saved, frames), *(copy_of(frame, 0.8, "PNG") for frame in frames[100:110])]
    hashed = replace(hashed_of(np.eye(8)), corpus=corpus_of(np.ones((len(files), 8)), files, tmp_path))
    assert near_groups(hashed) == [[100 + n, 300 + n] for n in range(10)]
    assert len(compared) <= 4 * len(files)
