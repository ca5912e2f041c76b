"""A collection follows its folders and tables, and each item keeps its id."""

import os
import shutil

import pytest
from PIL import Image

from crossbits import Collection
from crossbits.collection.ingest import extraction, file_cache
from crossbits.sources import captions
from crossbits.utils.messages import hint_of
from tests.reading.files import tarred
from tests.sources import TITLES, blank, build, make_photos, make_source, picture, snapshot, write_table


@pytest.fixture
def photos(tmp_path):
    return make_photos(tmp_path / "photos")


@pytest.fixture
def collection(photos, tmp_path):
    return build(photos, tmp_path / "built")


def counts(report):
    return report.added, report.edited, report.moved, report.removed


def ids(collection):
    return {item.image: item.id for item in Collection.open(collection.path).items}


def move(old, new):
    new.parent.mkdir(exist_ok=True)
    for suffix in (".webp", ".txt"):
        old.with_suffix(suffix).rename(new.with_suffix(suffix))


def delete(file):
    for suffix in (".webp", ".txt"):
        file.with_suffix(suffix).unlink()


def test_each_kind_of_change_is_followed_and_counted(photos, collection):
    before = ids(collection)
    shutil.copy(picture("rose"), photos / "rose.webp")
    shutil.copy(picture("cat", "fluent3d"), photos / "animals/cat.webp")
    (photos / "animals/dog.txt").write_text("a yellow banana")
    move(photos / "food/lemon", photos / "sour/citrus")
    delete(photos / "travel/taxi")

    stored, files = snapshot(collection.path), snapshot(photos)
    assert counts(collection.sync(dry_run=True)) == (1, 2, 1, 1) and snapshot(collection.path) == stored
    assert str(collection.sync()) == "1 added, 2 edited, 1 moved, 1 removed" and snapshot(photos) == files

    del before["travel/taxi.webp"]
    before["sour/citrus.webp"] = before.pop("food/lemon.webp")
    assert ids(collection) == before | {"rose.webp": 12}
    (lemon,) = collection.search("lemon", k=1)
    assert (lemon.path, lemon.labels) == (photos / "sour/citrus.webp", ["sour"])
    assert "animals/dog.webp" in [hit.image for hit in collection.search("banana", k=2)]
    cat = collection.search(image=picture("cat", "fluent3d"), find="pictures", k=1)[0]
    assert cat.image == "animals/cat.webp"

    stored = snapshot(collection.path)
    assert counts(collection.sync()) == (0, 0, 0, 0) and snapshot(collection.path) == stored


def test_two_files_that_swap_names_keep_their_ids(photos, collection):
    before = ids(collection)
    move(photos / "animals/cat", photos / "spare")
    move(photos / "animals/dog", photos / "animals/cat")
    move(photos / "spare", photos / "animals/dog")
    assert counts(collection.sync()) == (0, 0, 2, 0)
    assert ids(collection)["animals/cat.webp"] == before["animals/dog.webp"]


def test_a_picture_moved_without_its_caption_keeps_its_id(photos, collection):
    before = ids(collection)
    (photos / "food/lemon.webp").rename(photos / "lemon.webp")
    (photos / "food/lemon.txt").unlink()
    assert counts(collection.sync()) == (0, 1, 0, 0)
    assert ids(collection)["lemon.webp"] == before["food/lemon.webp"]


def test_unchanged_files_are_not_read(photos, collection, monkeypatch):
    (photos / "broken.jpg").write_bytes(b"no picture")
    assert len(collection.sync().skipped) == 1
    read, digest, text = [], file_cache.file_digest, captions.read_text
    monkeypatch.setattr(file_cache, "file_digest", lambda path: read.append(path) or digest(path))
    monkeypatch.setattr(captions, "read_text", lambda path, *rest: read.append(path) or text(path, *rest))
    monkeypatch.setattr(captions, "read_embedded", lambda path, *_: read.append(path) or ("", []))
    monkeypatch.setattr(extraction, "decode_picture", read.append)
    assert len(collection.sync().skipped) == 1 and not read
    os.utime(photos / "animals/dog.webp", (1, 1))
    assert counts(collection.sync()) == counts(collection.sync()) == (0, 0, 0, 0)
    # For its caption, its keywords and its digest.
    assert list(map(str, read)) == [
        str(photos / "animals" / name) for name in ("dog.txt", "dog.webp", "dog.webp")
    ]


def test_a_picture_that_is_away_for_a_moment_is_not_remembered_as_unusable(tmp_path, photos, collection):
    def unplug(stage, *_):
        if stage.startswith("Extracting picture") and (photos / "new").exists():
            (photos / "new").rename(tmp_path / "away")

    (photos / "new").mkdir()
    shutil.copy(picture("rose"), photos / "new")
    assert "missing" in collection.sync(progress=unplug).skipped[0].cause
    (tmp_path / "away").rename(photos / "new")
    assert collection.sync().added == 1


def test_a_table_is_followed_row_by_row(tmp_path):
    table = make_source(tmp_path / "source")
    collection = build(table, tmp_path / "built")
    before = ids(collection)
    rows = [[item.image, item.text, ";".join(item.labels)] for item in collection.items]
    rows[1][1], rows[2][2] = "a red apple", "pet"
    write_table(table, [*reversed(rows[1:]), ("", "a bus on its own", "")])
    assert counts(collection.sync()) == (1, 2, 0, 1)
    del before["horse.webp"]
    assert ids(collection) == before | {None: 12}
    assert [hit.image for hit in collection.search("cat", labels="pet")] == ["cat.webp"]


@pytest.mark.parametrize("loss", ["absent", "empty", "captions alone"])
def test_a_source_that_is_gone_deletes_nothing_and_says_so(photos, collection, loss):
    for file in snapshot(photos):
        if loss != "captions alone" or file.suffix != ".txt":
            file.unlink()
    if loss == "absent":
        shutil.rmtree(photos)
    stored = snapshot(collection.path)
    report = collection.sync()
    assert counts(report) == (0, 0, 0, 0) and snapshot(collection.path) == stored
    assert report.notes[0].startswith(f"Nothing from {photos} was changed or deleted")


def test_the_other_sources_are_followed_while_one_is_unplugged(tmp_path, photos, collection):
    drive = make_photos(tmp_path / "drive", TITLES[12:])
    collection.add(drive)
    drive.rename(tmp_path / "unplugged")
    delete(photos / "travel/taxi")
    assert counts(collection.sync()) == (0, 0, 0, 1) and len(collection) == 15


def test_a_file_that_is_being_written_keeps_its_item(photos, collection):
    before = ids(collection)
    (photos / "animals/dog.webp").write_bytes(picture("dog").read_bytes()[:500])
    for _ in range(2):
        report = collection.sync()
        assert counts(report) == (0, 0, 0, 0) and report.skipped[0].name == "animals/dog.webp"
    assert ids(collection) == before


def test_it_can_be_pointed_to_a_folders_new_place(tmp_path, photos, collection):
    before, new = ids(collection), photos.rename(tmp_path / "elsewhere")
    wrong = make_photos(tmp_path / "wrong", TITLES[12:])
    with pytest.raises(ValueError, match="holds none of the items"):
        collection.sync(moved={photos: wrong})
    assert counts(collection.sync(moved={photos: new})) == (0, 0, 0, 0) and ids(collection) == before
    assert Collection.open(collection.path).search("lemon")[0].path == new / "food/lemon.webp"


def test_an_item_removed_by_hand_stays_out_until_it_is_added_by_hand(photos, collection):
    collection.remove(ids=[id := collection.search("lemon")[0].id])
    assert counts(collection.sync()) == (0, 0, 0, 0) and (photos / "food/lemon.webp").exists()
    assert collection.add(photos).added == 1 and ids(collection)["food/lemon.webp"] == id


def test_deleting_one_of_two_copies_leaves_the_item_with_the_other(photos, collection):
    before = ids(collection)
    shutil.copytree(photos / "food", photos / "backup")
    assert "gained or lost a copy" in collection.sync().notes[0] and len(collection) == 12
    assert collection.search("lemon", folder="backup")[0].path == photos / "backup/lemon.webp"
    shutil.rmtree(photos / "food")
    assert counts(collection.sync()) == (0, 0, 0, 0)
    hit = collection.search("lemon")[0]
    assert (hit.id, hit.path) == (before["food/lemon.webp"], photos / "backup/lemon.webp")


def test_it_says_when_retraining_would_help_and_that_it_teaches_new_words(photos, collection):
    (photos / "animals/dog.txt").write_text("a zzyzx")
    (note,) = collection.sync().notes
    assert "zzyzx" in note and "Retrain to learn them" in note and hint_of(note) == "crossbits retrain"
    with pytest.raises(ValueError, match="retrain"):
        collection.search("zzyzx")
    for title in ("taxi", "bus"):
        delete(photos / "travel" / title)
    assert "Retraining would help" in collection.sync().notes[-1]
    before = ids(collection)
    collection.retrain()
    assert not collection.sync().notes and ids(collection) == before
    assert collection.search("zzyzx")[0].path == photos / "animals/dog.webp"


def test_an_id_is_never_given_again_whatever_rewrites_the_files(tmp_path, collection):
    collection.remove(ids=range(6, 12))
    collection.retrain(bits=16)
    collection.save(tmp_path / "copy")
    copy = Collection.open(tmp_path / "copy")
    copy.add(picture("rose"))
    assert [item.id for item in copy.items] == [0, 1, 2, 3, 4, 5, 12]


def test_a_zip_gives_no_paths_and_nothing_to_follow(tmp_path, photos):
    collection = build(shutil.make_archive(tmp_path / "photos", "zip", photos), tmp_path / "built")
    assert [hit.path for hit in collection.search("lemon", folder="food")] == [None] * 4
    with pytest.raises(ValueError, match="remembers no folder or table"):
        collection.sync()


@pytest.fixture
def table(tmp_path):
    return make_source(
        tmp_path / "source", extra=[("cat.webp", "a second cat", ""), ("", "a bus on its own", "")]
    )


def by_text(collection):
    return {item.text: item.id for item in collection.items}


@pytest.mark.parametrize("given", ["the table", "its folder"])
def test_a_photo_renamed_before_its_rows_keeps_its_ids(tmp_path, table, given):
    collection = build(table if given == "the table" else table.parent, tmp_path / "built")
    before = by_text(collection)
    (table.parent / "cat.webp").rename(table.parent / "tom.webp")
    collection.sync()
    collection.retrain()  # which writes all the files again
    table.write_text(table.read_text(encoding="utf-8").replace("cat.webp", "tom.webp"), encoding="utf-8")
    collection.sync()
    assert by_text(collection) == before


def test_a_wrong_new_place_that_is_corrected_loses_no_id(tmp_path, photos, collection):
    before, wrong = ids(collection), make_photos(tmp_path / "wrong", TITLES[10:])
    assert counts(collection.sync(moved={photos: wrong}, confirm=bool)) == (4, 0, 0, 10)
    assert (
        counts(collection.sync(moved={wrong: photos}, confirm=bool)) == (10, 0, 0, 4)
        and ids(collection) == before
    )


@pytest.mark.parametrize("edited", ["a red bus on its own", "something else"])
def test_an_edited_lone_text_keeps_its_id(tmp_path, table, edited):
    collection = build(table, tmp_path / "built")
    id = by_text(collection)["a bus on its own"]
    text = table.read_text(encoding="utf-8").replace("a bus on its own", edited)
    table.write_text(text.replace("label\n", "label\n,a new first row,\n"), encoding="utf-8")
    assert counts(collection.sync()) == (1, 1, 0, 0) and by_text(collection)[edited] == id


def test_removing_one_caption_leaves_the_picture_free_to_gain_another(tmp_path, table):
    collection = build(table, tmp_path / "built")
    collection.remove(ids=[by_text(collection)["a second cat"]])
    table.write_text(table.read_text(encoding="utf-8") + "cat.webp,a third cat,\n", encoding="utf-8")
    assert counts(collection.sync()) == (1, 0, 0, 0) and by_text(collection)["a third cat"] == 14


def test_a_picture_in_two_sources_has_the_labels_of_both(tmp_path, photos, collection):
    (more := tmp_path / "more" / "sour").mkdir(parents=True)
    for file in photos.glob("food/lemon.*"):
        shutil.copy(file, more)
    collection.add(more.parent)
    for _ in range(2):  # and then with one of them unplugged
        assert collection.search("lemon")[0].labels == ["food", "sour"]
        assert counts(collection.sync()) == (0, 0, 0, 0)
        shutil.rmtree(more.parent, ignore_errors=True)
    assert collection.search("lemon")[0].labels == ["food", "sour"]


def test_a_new_table_waits_until_its_folder_is_added_again(photos, collection):
    shutil.copy(picture("rose"), photos / "rose.webp")
    collection.sync()
    write_table(photos / "new.csv", [("rose.webp", "a red flower")], ("image", "text"))
    report = collection.sync()
    assert counts(report) == (0, 0, 0, 0) and "new.csv" in report.notes[0]
    assert "new.csv gives" in collection.add(photos).layout and counts(collection.sync()) == (0, 0, 0, 0)
    assert (len(collection), by_text(collection)["a red flower"]) == (13, 12)


def test_a_sync_leaves_a_shard_among_the_photos_alone(tmp_path, photos):
    tarred(photos / "0.tar", {"a.webp": picture("rose").read_bytes(), "a.txt": "a rose"})
    collection = build(photos, tmp_path / "built")
    assert counts(collection.sync()) == (0, 0, 0, 0) and len(collection) == 13


def test_it_says_why_a_caption_became_a_lone_text(photos, collection):
    (photos / "food/lemon.webp").unlink()
    note = collection.sync().notes[0]
    assert "became lone texts because their pictures are gone" in note and note.endswith("food/lemon.txt.")


def test_a_dry_run_counts_no_picture_that_gives_no_features(photos, collection):
    (photos / "blank.png").write_bytes(blank())
    (photos / "animals/dog.webp").write_bytes(b"half written")
    dry, real = collection.sync(dry_run=True), collection.sync()
    assert counts(dry) == counts(real) == (0, 0, 0, 0) and dry.skipped == real.skipped != []


def test_an_edit_that_kept_the_size_and_the_time_is_found(photos, collection):
    status = (file := photos / "animals/dog.txt").stat()
    file.write_bytes(file.read_bytes().replace(b"Dog", b"Cat"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (collection.sync().edited, collection.sync(reread=True).edited) == (1, 0)


def test_it_asks_only_before_removing_much(photos, collection):
    asked = []
    delete(photos / "food/lemon")
    assert collection.sync(confirm=asked.append).removed == 1 and not asked
    shutil.rmtree(photos / "travel")
    with pytest.raises(ValueError, match="would remove 4 of 11"):
        collection.sync(confirm=asked.append)
    assert [item.labels for item in asked[0]] == [("travel",)] * 4 and len(collection) == 11
    assert collection.sync(confirm=lambda _: True).removed == 4


@pytest.mark.parametrize("loss", ["table cut short", "empty mount point", "captions deleted", "rows deleted"])
def test_a_large_loss_is_refused_whole_unless_it_is_confirmed(tmp_path, photos, table, loss):
    source = {"table cut short": table, "rows deleted": table.parent}.get(loss, photos)
    collection = build(source, tmp_path / "built")
    table.write_text("".join(table.read_text(encoding="utf-8").splitlines(True)[:3]), encoding="utf-8")
    for file in list(photos.glob("*/*.txt" if loss == "captions deleted" else "[ft]*/*")):
        file.unlink()
    shutil.copy(picture("rose"), photos)
    before = snapshot(collection.path)
    with pytest.raises(ValueError, match="nothing was changed") as raised:
        collection.sync()
    assert hint_of(raised.value) == "--yes" and snapshot(collection.path) == before
    report = collection.sync(confirm=lambda items: len(items) >= 8)
    assert report.removed + report.edited >= 8


def test_a_scan_that_is_renamed_over_another_takes_its_place(tmp_path, photos, collection):
    for title in ("rose", "tulip"):
        Image.open(picture(title)).convert("RGB").save(file := photos / f"{title}.bmp")
        os.utime(file, (10**9, 10**9))
    collection.sync()
    before = ids(collection)
    (photos / "rose.bmp").replace(photos / "tulip.bmp")
    assert counts(collection.sync()) == (0, 0, 1, 1) and ids(collection)["tulip.bmp"] == before["rose.bmp"]


def test_under_a_removed_photos_name_only_that_photo_stays_out(photos, collection):
    collection.remove(ids=[ids(collection)[name] for name in ("food/lemon.webp", "travel/bus.webp")])
    Image.open(picture("lemon")).resize((120, 120)).save(photos / "food/lemon.webp", quality=70)
    shutil.copy(picture("rose"), photos / "travel/bus.webp")
    report = collection.sync()
    again, different = (
        next(n for n in report.notes if words in n) for words in ("saved again", "Taken as new")
    )
    assert again.endswith(": food/lemon.webp.") and different.endswith(": travel/bus.webp.")
    assert counts(report) == (1, 0, 0, 0) and ids(collection)["travel/bus.webp"] == 12
    assert counts(collection.sync()) == (0, 0, 0, 0) and "food/lemon.webp" not in ids(collection)


def test_a_removed_photos_caption_does_not_come_back_as_a_lone_text(photos, collection):
    collection.remove(ids=[ids(collection)["food/lemon.webp"]])
    (photos / "food/lemon.webp").unlink()
    report = collection.sync()
    assert counts(report) == (0, 0, 0, 0) and "food/lemon.txt" in report.notes[0]
