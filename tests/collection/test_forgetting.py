"""What is removed is gone from the bytes, and a zip names no path."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from crossbits import Collection
from crossbits.collection import export_codes
from tests.sources import TITLES, best, build, make_photos, make_source, picture, snapshot, write_table

CAPTION = "door code 48151623 for the horses"


def all_bytes(path):
    if path.is_dir():
        return b"".join(snapshot(path).values())
    with zipfile.ZipFile(path) as archive:
        return path.read_bytes() + b"".join(map(archive.read, archive.namelist()))


def traces(collection, id):
    """Return pieces of all that is stored of an item. A long value is split among pages."""
    corpus, place = collection._corpus, collection._corpus.number_of(id)
    values = [
        corpus.thumbnail(place),
        *(corpus.features(v, np.array([place])).astype("<f2").tobytes() for v in (0, 1)),
    ]
    return [b"48151623", b"door", b"horses", b"keycard", *(value[len(value) // 4 :][:24] for value in values)]


@pytest.fixture
def photos(tmp_path):
    photos = make_photos(tmp_path / "private-photos")
    shutil.copy(picture("rose"), photos / "keycard.webp")
    (photos / "keycard.txt").write_text(CAPTION)
    return photos


@pytest.mark.parametrize("how", ["by hand", "by a sync", "by hand, and moved"])
def test_no_byte_of_a_removed_item_is_left(photos, tmp_path, how):
    collection = build(photos, tmp_path / "built")
    collection.add(picture("tulip"))
    id = best(collection, "48151623").id
    pieces = traces(collection, id)
    assert all(piece in all_bytes(collection.path) for piece in pieces[:2] + pieces[3:])
    if how == "by a sync":
        for file in list(photos.glob("keycard.*")):
            file.unlink()
    else:
        collection.remove(ids=[id])
        assert not [piece for piece in pieces if piece in all_bytes(collection.path)]
    if how.endswith("moved"):
        (photos / "keycard.webp").rename(photos / "food/keycard.webp")
    for step in (collection.sync, collection.retrain):
        step()
        collection.save(shared := tmp_path / f"{step.__name__}.zip")
        assert not [piece for piece in pieces if piece in all_bytes(collection.path) + all_bytes(shared)]
        assert tmp_path.name.encode() not in all_bytes(shared) and b"sample_data" not in all_bytes(shared)
        with pytest.raises(ValueError, match="No known word") as refusal:
            Collection.open(shared).search("48151624")
        assert "48151623" not in str(refusal.value)
        assert "animals/horse.webp" in [hit.image for hit in collection.search("horses", k=2)]


def test_a_word_that_is_edited_out_is_forgotten_and_returns_with_its_caption(photos, tmp_path):
    collection = build(photos, tmp_path / "built")
    id = best(collection, "48151623").id
    (photos / "keycard.txt").write_text("a door")
    collection.sync()
    assert b"48151623" not in all_bytes(collection.path) and collection.search("door")[0].id == id
    (photos / "keycard.txt").write_text(CAPTION)
    assert not collection.sync().notes and best(Collection.open(collection.path), "48151623").id == id


def test_forgetting_leaves_the_other_texts_features_as_they_were(photos, tmp_path):
    collection = build(photos, tmp_path / "built")
    texts = [item.text for item in collection.items if item.id % 2]
    before = collection._corpus.encoder.text_features(texts)
    collection.remove(ids=range(0, 13, 2))
    assert np.array_equal(Collection.open(collection.path)._corpus.encoder.text_features(texts), before)


def test_a_zip_has_no_name_of_a_picture_that_was_added_alone_and_removed(folder, tmp_path):
    collection = Collection.open(folder)
    collection.add(shutil.copy(picture("rose"), tmp_path / "keycard.webp"))
    collection.remove(ids=[12])
    collection.save(tmp_path / "shared.zip")
    assert b"keycard" not in all_bytes(tmp_path / "shared.zip")


@pytest.mark.parametrize("version", ["version2", "version3"])
def test_a_migration_drops_what_was_removed_earlier(tmp_path, version):
    old = Path(__file__).parent / version / "classic"
    collection = Collection.open(shutil.copytree(old, tmp_path / "old"))
    word = b"animals/pig"
    assert word in all_bytes(collection.path) and collection.unknown_words("pig") == ["pig"]
    collection.add(picture("cactus", "fluent3d"))
    assert word not in all_bytes(collection.path) and b'"pig"' not in all_bytes(collection.path)


def test_absolute_names_reach_neither_a_zip_nor_an_export(tmp_path):
    table = write_table(tmp_path / "t.csv", [(picture(title), f"a {title}", "") for title in TITLES[:8]])
    collection = build(table, tmp_path / "built")
    build(table, tmp_path / "built.zip")
    export_codes(collection, tmp_path / "codes.npy", "pictures")
    for data in (all_bytes(tmp_path / "built.zip"), (tmp_path / "codes.csv").read_bytes()):
        assert picture("dog").name.encode() in data
        assert str(picture("dog").parent).encode() not in data and tmp_path.name.encode() not in data


def test_a_zip_is_joined_to_each_of_its_sources_again(photos, tmp_path):
    collection = build(photos, tmp_path / "built")
    collection.add(table := make_source(tmp_path / "listed", TITLES[13:]))
    collection.add(more := make_source(tmp_path / "3d", ["cat"], "fluent3d").parent)
    collection.remove(ids=[best(collection, "48151623").id])
    collection.save(tmp_path / "shared.zip")
    Collection.open(tmp_path / "shared.zip").save(tmp_path / "unpacked")
    unpacked = Collection.open(tmp_path / "unpacked")
    assert not any(hit.path for hit in unpacked.search("horse", k=99))
    with pytest.raises(ValueError, match="holds none"):
        unpacked.sync(moved={"": make_source(tmp_path / "wrong", ["bus"], "fluent3d").parent})
    for place in (more, table, photos):
        assert str(unpacked.sync(moved={place: place})) == "0 added, 0 edited, 0 moved, 0 removed"
    assert [hit.path for hit in unpacked.search("horse", k=99)] == [
        hit.path for hit in collection.search("horse", k=99)
    ]
