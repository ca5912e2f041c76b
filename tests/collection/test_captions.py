"""A caption belongs to its picture, wherever the file moves."""

import shutil

import pytest
from PIL import Image

from crossbits import Collection
from crossbits.sources.captions import read_embedded
from crossbits.sources.opening import Uploads
from tests.collection.test_sync import counts
from tests.sources import TITLES, build, make_photos, make_source, picture, snapshot, write_table


def texts_by_id(collection):
    return {item.id: item.text for item in Collection.open(collection.path).items}


def check_is_settled(collection):
    before = snapshot(collection.path)
    report = collection.sync()
    assert counts(report) == (0, 0, 0, 0) and not report.skipped and snapshot(collection.path) == before


@pytest.fixture(params=["a folder's table", "a table", "caption files"])
def world(request, tmp_path):
    """A collection, the folder of its 12 photos, and what changes the text that is given under a name."""
    table = make_source(folder := tmp_path / "source")
    rows = {f"{title}.webp": f"{title} photo" for title in TITLES[:12]}

    def caption(name=None, text=None):
        rows.update({name: text} if name else {})
        if request.param == "caption files":
            table.unlink(missing_ok=True)
            for own, words in rows.items():
                (folder / own).with_suffix(".txt").write_text(words)
        else:
            write_table(table, rows.items(), ("image", "text"))

    caption()
    return build(table if request.param == "a table" else folder, tmp_path / "built"), folder, caption


def sort_into(folder, titles, name="sorted"):
    (folder / name).mkdir(exist_ok=True)
    for title in titles:
        next(folder.rglob(f"{title}.webp")).rename(folder / name / f"{title}.webp")


@pytest.mark.parametrize("n_moved", [7, 12])
def test_sorted_photos_keep_their_captions_and_ids(world, n_moved):
    (collection, folder, _), before = world, texts_by_id(world[0])
    for name in ("sorted", "again", "."):
        sort_into(folder, TITLES[:n_moved], name)
        assert counts(collection.sync(dry_run=True)) == counts(collection.sync()) == (0, 0, n_moved, 0)
        assert (
            texts_by_id(collection) == before
            and collection.search("dog")[0].path == folder / name / "dog.webp"
        )
        check_is_settled(collection)


def test_only_an_edit_of_its_own_source_changes_a_moved_photos_caption(world):
    (collection, folder, caption), before = world, texts_by_id(world[0])
    id = collection.search("dog")[0].id
    (folder / "dog.webp").rename(folder / "rex.webp")
    assert counts(collection.sync()) == (0, 0, 1, 0)
    caption("dog.webp", "a red apple")
    assert counts(collection.sync()) == (0, 1, 0, 0) and texts_by_id(collection) == before | {
        id: "a red apple"
    }
    check_is_settled(collection)


def test_a_photo_that_is_copied_and_deleted_later_keeps_its_caption(world):
    (collection, folder, _), before = world, texts_by_id(world[0])
    shutil.copy(folder / "dog.webp", folder / "rex.webp")
    assert counts(collection.sync()) == (0, 0, 0, 0)
    (folder / "dog.webp").unlink()
    assert collection.sync().removed == 0 and texts_by_id(collection) == before
    assert collection.search("dog")[0].path == folder / "rex.webp"


def test_photos_that_swap_names_keep_their_own_captions(world):
    (collection, folder, _), before = world, texts_by_id(world[0])
    for old, new in (("dog", "spare"), ("cat", "dog"), ("spare", "cat")):
        (folder / f"{old}.webp").rename(folder / f"{new}.webp")
    assert counts(collection.sync()) == (0, 0, 2, 0) and texts_by_id(collection) == before
    assert collection.search("dog")[0].path == folder / "cat.webp"
    check_is_settled(collection)


def test_adding_the_source_again_after_a_move_adds_nothing(world):
    (collection, folder, _), before = world, texts_by_id(world[0])
    sort_into(folder, TITLES[:3])
    assert collection.add(collection._corpus.history.sources[0].path).added == 0
    assert collection.sync().removed == 0 and texts_by_id(collection) == before


def test_a_photo_keeps_its_caption_in_another_source(world, tmp_path):
    (collection, folder, _), before = world, texts_by_id(world[0])
    collection.add(other := make_photos(tmp_path / "other", ["rose"]))
    (folder / "dog.webp").rename(other / "dog.webp")
    assert counts(collection.sync()) == (0, 0, 1, 0) and texts_by_id(collection).items() >= before.items()
    other.rename(tmp_path / "unplugged")
    assert counts(collection.sync()) == (0, 0, 0, 0)


def test_a_caption_file_that_was_left_behind_still_outranks_the_embedded_one(tmp_path):
    photos, exif = make_photos(tmp_path / "photos"), Image.Exif()
    exif[270] = "what the camera said"
    Image.open(picture("rose")).convert("RGB").save(photos / "rose.jpg", exif=exif)
    (photos / "rose.txt").write_text("a rose\nwith thorns")
    before = texts_by_id(collection := build(photos, tmp_path / "built"))
    (photos / "rose.jpg").rename(photos / "food/rose.jpg")
    assert counts(collection.sync()) == (0, 0, 2, 0) and texts_by_id(collection) == before


@pytest.mark.parametrize("uploaded", [False, True])
def test_a_photo_that_is_added_again_without_its_caption_is_no_new_item(world, tmp_path, uploaded):
    (collection, folder, _), before = world, texts_by_id(world[0])
    (loose := tmp_path / "loose").mkdir()
    shutil.copy(folder / "dog.webp", loose / "rex.webp")
    report = collection.add(Uploads(loose) if uploaded else loose)
    assert (report.added, report.duplicates) == (0, 1) and len(collection.duplicates()) == 1
    assert counts(collection.sync()) == (0, 0, 0, 0) and texts_by_id(collection) == before


@pytest.mark.parametrize("how", ["beside the photo", "elsewhere", "uploaded"])
def test_a_table_alone_captions_a_photo_that_is_there(tmp_path, how):
    collection = build(photos := make_photos(tmp_path / "photos"), tmp_path / "built")
    shutil.copy(picture("rose"), photos / "food/rose.webp")
    collection.sync()
    before, folder = (
        texts_by_id(collection),
        photos / "food" if how == "beside the photo" else tmp_path / "mail",
    )
    folder.mkdir(exist_ok=True)
    rows = [("rose.webp", "a red flower"), ("rose.webp", "thorns"), ("lily.webp", "not there")]
    table = write_table(folder / "captions.csv", rows, ("image", "text"))
    report = collection.add(Uploads(folder) if how == "uploaded" else table)
    assert [skipped.name for skipped in report.skipped] == ["lily.webp"]
    assert texts_by_id(collection) == before | {12: "a red flower", 13: "thorns"}
    assert counts(collection.sync()) == (0, 0, 0, 0) and len(collection) == 14


def test_a_table_alone_captions_no_photo_whose_name_is_ambiguous(tmp_path):
    photos = make_photos(tmp_path / "photos")
    for title, folder in (("rose", "food"), ("tulip", "travel")):
        shutil.copy(picture(title), photos / folder / "1.webp")
    before = texts_by_id(collection := build(photos, tmp_path / "built"))
    (mail := tmp_path / "mail").mkdir()
    (skipped,) = collection.add(write_table(mail / "t.csv", [("1.webp", "a flower", "")])).skipped
    assert "2 of the collection's pictures" in skipped.cause and texts_by_id(collection) == before


def test_damaged_exif_is_read_without_a_warning(tmp_path, recwarn):
    cut_short = b"Exif\0\0II*\0\x08\0\0\0\x05\0"  # it announces five tags, and has none
    Image.open(picture("rose")).convert("RGB").save(tmp_path / "rose.jpg", exif=cut_short, dpi=(72, 72))
    assert read_embedded(tmp_path / "rose.jpg", None, True) == ("", []) and not recwarn.list
