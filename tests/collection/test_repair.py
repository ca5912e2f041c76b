"""Damage as backups and synced drives cause it, and its repair."""

import errno
import hashlib
import json
import os
import shutil
import stat
from dataclasses import replace

import numpy as np
import pytest

from crossbits import Collection
from crossbits.collection import check_collection, named
from crossbits.collection.store.database import FILE, PAGE_BYTES, TABLES
from tests.collection.damage import harm, harm_file, sql, zero_page
from tests.collection.test_durability import VERSION_1, VERSION_2, VERSION_3
from tests.sources import TITLES, best, build, make_photos, picture, snapshot


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """A collection with settings of its own, two sources, an edit, a removal and a file that is away."""
    root = tmp_path_factory.mktemp("followed")
    photos = make_photos(root / "photos", TITLES[:14])
    collection = build(photos, root / "built", method="cmfh", bits=40, seed=3, parameters={"gamma": 0.1})
    collection.add(make_photos(root / "more", TITLES[14:]))
    collection.remove(ids=[best(collection, "taxi").id])
    (photos / "animals/dog.txt").write_text("a yellow dog")
    for suffix in ("webp", "txt"):
        (photos / f"animals/pig.{suffix}").unlink()
    collection.sync()
    return collection.path


def contents(path):
    collection = Collection.open(path)
    hashed = collection._hashed
    history, items = hashed.corpus.history, [vars(item) | {"picture": None} for item in collection.items]
    thumbnails = [hashed.corpus.thumbnail(number) for number in range(len(collection))]
    settings = collection.model.get_params(), hashed.corpus.encoder.sift, hashed.corpus.encoder.topics
    return items, thumbnails, settings, history.sources, history.next_id, replace(history.removed(), words={})


def check_is_rebuilt(folder, followed):
    before = snapshot(folder)
    assert check_collection(folder).damage and snapshot(folder) == before
    found = check_collection(folder, repair=True)
    assert found.is_repaired and not found.losses and not check_collection(folder).damage
    assert contents(folder) == contents(followed) and list(snapshot(folder)) == [folder / FILE]
    repaired = Collection.open(folder)
    assert best(repaired, "lemon").image == "food/lemon.webp"
    assert str(repaired.sync()) == "0 added, 0 edited, 0 moved, 0 removed"


@pytest.mark.parametrize("how", ["flip", "page", "delete"])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.slow
def test_any_one_table_is_rebuilt_from_the_others_and_the_originals(followed, tmp_path, table, how):
    harm(folder := shutil.copytree(followed, tmp_path / "harmed"), table, how)
    if (table, how) != ("file_notes", "delete"):  # which a sync only finds slower
        check_is_rebuilt(folder, followed)
    if table != "learned":  # which is learned again, from the items as they are now
        assert Collection.open(folder).search("horse", k=99) == Collection.open(followed).search(
            "horse", k=99
        )


@pytest.mark.parametrize("how", ["header", "last page", "half"])
@pytest.mark.slow
def test_a_file_that_sqlite_cannot_open_is_rebuilt(followed, tmp_path, how):
    size = ((folder := shutil.copytree(followed, tmp_path / "harmed")) / FILE).stat().st_size
    if how == "header":
        zero_page(folder, 1)
    else:
        os.truncate(folder / FILE, size - PAGE_BYTES if how == "last page" else size // 2)
    check_is_rebuilt(folder, followed)


@pytest.mark.slow
def test_a_flipped_bit_anywhere_changes_no_hit_unnoticed(followed, tmp_path):
    data, expected = (followed / FILE).read_bytes(), Collection.open(followed).search("horse", k=99)
    random, n_found = np.random.default_rng(0), 0
    starts = [page + random.integers(40) for page in range(PAGE_BYTES, len(data), PAGE_BYTES)]
    for at in [*starts, *random.choice(np.flatnonzero(np.frombuffer(data, np.uint8)), 60)]:
        (folder := tmp_path / str(at)).mkdir(exist_ok=True)
        (folder / FILE).write_bytes(data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :])
        try:
            if Collection.open(folder).search("horse", k=99) != expected:  # the means are worked out again
                assert check_collection(folder).damage == [
                    "1 row(s) of learned are missing or not as written"
                ]
        except ValueError as error:
            assert "is damaged" in str(error) and check_collection(folder).damage
        n_found += bool(check_collection(folder).damage)
    assert n_found > 60


@pytest.mark.parametrize("table", ["items", "pictures", "picture_features"])
def test_it_waits_for_an_absent_source_and_without_it_the_next_sync_doubles_nothing(tmp_path, table):
    collection = build(photos := make_photos(tmp_path / "photos"), tmp_path / "built")
    items = collection.items
    harm(collection.path, table, "delete")
    photos.rename(tmp_path / "away")
    before = snapshot(collection.path)
    with pytest.raises(ValueError, match=f"needs the originals in {photos}"):
        check_collection(collection.path, repair=True)
    assert snapshot(collection.path) == before
    assert check_collection(collection.path, repair=True, without_sources=True).losses
    (tmp_path / "away").rename(photos)
    assert collection.sync().added == 0 and list(map(vars, collection.items)) == list(map(vars, items))


def test_a_repair_that_needs_no_original_does_not_wait_for_one(tmp_path):
    collection = build(photos := make_photos(tmp_path / "photos"), tmp_path / "built")
    harm(collection.path, "codes")
    shutil.rmtree(photos)
    assert not check_collection(collection.path, repair=True).losses


def test_it_says_when_it_has_lost_which_items_were_removed(followed, tmp_path):
    folder, older = (shutil.copytree(one, tmp_path / one.name) for one in (followed, VERSION_3))
    for table in ("state", "spare_state"):
        sql(folder, f"DELETE FROM {table} WHERE name = 'removed'")
    for part in ("declined", "departed"):
        harm_file(older, part)
    for harmed in (folder, older):
        assert "removed by hand" in check_collection(harmed, repair=True).losses[0]


@pytest.fixture
def uploaded(tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", make_photos(tmp_path / "photos"))
    return build(archive, tmp_path / "uploaded")


def test_without_originals_it_says_exactly_what_is_lost(uploaded):
    before = uploaded.search("horse", k=99)
    harm(uploaded.path, "items")
    sql(uploaded.path, "UPDATE pictures SET thumbnail = x'00' WHERE id < 2")
    losses = check_collection(uploaded.path, repair=True).losses
    after = {hit.id: hit for hit in Collection.open(uploaded.path).search("horse", k=99)}
    changed = [
        hit.id
        for hit in before
        if hit.id not in after or (hit.text, hit.thumbnail) != (after[hit.id].text, after[hit.id].thumbnail)
    ]
    assert [int(loss.split()[1]) for loss in losses] == sorted(changed) and len(changed) == 3


def test_without_originals_features_come_from_the_thumbnails(uploaded):
    sql(uploaded.path, "DELETE FROM learned WHERE name = 'encoder'")
    (loss,) = check_collection(uploaded.path, repair=True).losses
    assert (
        "12 picture(s)" in loss
        and best(Collection.open(uploaded.path), image=picture("bus")).text[:3] == "Bus"
    )


def test_a_lost_vector_loses_only_its_item_which_gets_its_id_back(tmp_path):
    np.savez(tmp_path / "v.npz", image=(rows := np.random.default_rng(0).normal(size=(200, 64))), text=rows)
    before = Collection.build(tmp_path / "v.npz", tmp_path / "built", bits=16)
    harm(before.path, "picture_features")
    losses = check_collection(before.path, repair=True).losses
    after = Collection.open(before.path)
    assert len(losses) == 200 - len(after) == 1
    after.add(tmp_path / "v.npz")
    assert [(item.id, item.text) for item in after.items] == [(item.id, item.text) for item in before.items]


def test_an_older_formats_manifest_that_was_put_back_is_noticed(tmp_path):
    folder = shutil.copytree(VERSION_3, tmp_path / "old")
    older = json.loads((folder / "collection.json").read_text())
    older = {name: value for name, value in older.items() if name != "checksum"} | {
        "generation": 1,
        "next_id": 3,
    }
    digest = hashlib.sha256(json.dumps(older, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    (folder / "collection.json").write_text(json.dumps(older | {"checksum": digest}))
    with pytest.raises(ValueError, match="older than the other files"):
        Collection.open(folder)
    assert not check_collection(folder, repair=True).losses and contents(folder) == contents(VERSION_3)


@pytest.mark.parametrize("how", ["flip", "delete"])
def test_damaged_file_notes_stop_nothing(followed, tmp_path, how):
    harm(folder := shutil.copytree(followed, tmp_path / "harmed"), "file_notes", how)
    collection = Collection.open(folder)
    assert collection.add(picture("pizza")).added == 1 and collection.sync().removed == 0
    assert not check_collection(folder).damage


@pytest.mark.parametrize("id", [0, 6])
def test_a_damaged_thumbnail_stops_no_removal_and_stays_known_as_damaged(folder, id):
    harm(folder, "pictures")
    (collection := Collection.open(folder)).remove(ids=[id])
    assert len(collection) == len(Collection.open(folder)) == 11
    assert bool(check_collection(folder).damage) == (id != 6)


def test_a_change_that_meets_damage_changes_nothing(folder):
    collection = Collection.open(folder)
    harm(folder, "learned")
    before = snapshot(folder)
    with pytest.raises(ValueError, match="is damaged"):
        collection.remove(ids=[0])
    assert snapshot(folder) == before and len(collection) == 12


@pytest.mark.parametrize("how", ["flip", "cut", "delete"])
@pytest.mark.parametrize(
    ("stored", "part"),
    [
        *(
            (VERSION_2, part)
            for part in ("codes", "text_features", "pictures", "tagged", "file_notes", "model")
        ),
        *((VERSION_3, part) for part in ("items", "dropped", "declined", "departed", "collection.json")),
    ],
)
def test_older_formats_are_repaired_too(tmp_path, stored, part, how):
    harm_file(folder := shutil.copytree(stored, tmp_path / "old"), part, how)
    losses = check_collection(folder, repair=True).losses
    assert len(losses) == ((stored, part) == (VERSION_2, "model"))  # its settings are stored nowhere else
    assert Collection.open(folder).items == Collection.open(stored).items
    assert contents(folder)[-1].declined == contents(stored)[-1].declined


@pytest.mark.parametrize(
    ("stored", "part"), [(VERSION_1, "codes"), (VERSION_2, "encoder"), (VERSION_2, "items")]
)
def test_what_cannot_be_repaired_is_left_as_it_is(tmp_path, stored, part):
    harm_file(folder := shutil.copytree(stored, tmp_path / "old"), part)
    before = snapshot(folder)
    with pytest.raises(ValueError, match="cannot be repaired"):
        check_collection(folder, repair=True, without_sources=True)
    assert snapshot(folder) == before


def test_a_share_may_refuse_to_sync_a_folder(folder, monkeypatch):
    def fsync(handle):
        if stat.S_ISDIR(os.fstat(handle).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    Collection.open(folder).remove(ids=[0])
    assert len(Collection.open(folder)) == 11


def test_macos_own_files_do_not_block_deletion(folder):
    (folder / "._collection.json").write_bytes(b"\0\5\26\7")
    named.delete(folder)
    assert not folder.exists()


def test_a_repair_that_is_interrupted_changes_nothing_and_leaves_nothing(folder):
    Collection.open(folder).add(picture("rose"))
    zero_page(folder, 1)
    before = snapshot(folder)

    def stop(stage, *_):
        if stage.startswith("Writing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_collection(folder, repair=True, progress=stop)
    assert snapshot(folder) == before
    check_collection(folder, repair=True)
    assert Collection.open(folder).items[-1].image == picture("rose").name
