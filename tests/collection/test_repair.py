"""Damage as backups and synced drives cause it, and its repair."""

import errno
import os
import shutil
import stat

import numpy as np
import pytest

from crossbits import Collection
from crossbits.collection import check_collection, named
from crossbits.collection.storage import checked_file, places
from tests.collection.test_durability import VERSION_1, VERSION_2, flipped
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


def harm(folder, part, how="flip"):
    data = (file := next(folder.glob(f"{part}*"))).read_bytes()
    file.unlink() if how == "delete" else file.write_bytes(flipped(data) if how == "flip" else data[:-9])


def contents(path):
    collection = Collection.open(path)
    hashed = collection.hashed
    history, items = hashed.corpus.history, [vars(item) | {"picture": None} for item in collection.items]
    thumbnails = [hashed.corpus.thumbnail(number) for number in range(len(collection))]
    settings = collection.model.get_params(), hashed.corpus.encoder.sift, hashed.corpus.encoder.topics
    return items, thumbnails, settings, history.sources, history.next_id, history.gone()


@pytest.mark.parametrize("how", ["flip", "cut", "delete"])
@pytest.mark.parametrize("part", [*(f"{part}-" for part in places.PARTS), "collection.json"])
@pytest.mark.slow
def test_any_one_file_is_rebuilt_from_the_others_and_the_originals(followed, tmp_path, part, how):
    harm(folder := shutil.copytree(followed, tmp_path / "harmed"), part, how)
    before = snapshot(folder)
    assert len(check_collection(folder).damage) == 1 and snapshot(folder) == before
    found = check_collection(folder, repair=True)
    assert found.is_repaired and not found.losses and not check_collection(folder).damage
    assert contents(folder) == contents(followed)
    repaired = Collection.open(folder)
    if part not in (
        "model-",
        "encoder-",
        "means-",
    ):  # which are learned again, from the items as they are now
        assert repaired.search("horse", k=99) == Collection.open(followed).search("horse", k=99)
    assert best(repaired, "lemon").image == "food/lemon.webp"
    assert str(repaired.sync()) == "0 added, 0 edited, 0 moved, 0 removed"


@pytest.fixture
def uploaded(tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", make_photos(tmp_path / "photos"))
    return build(archive, tmp_path / "uploaded")


def test_without_originals_it_says_exactly_what_is_lost(uploaded):
    before = uploaded.search("horse", k=99)
    for part in ("records", "thumbnails"):
        harm(uploaded.path, part)
    losses = check_collection(uploaded.path, repair=True).losses
    after = {hit.id: hit for hit in Collection.open(uploaded.path).search("horse", k=99)}
    changed = [
        hit.id
        for hit in before
        if hit.id not in after or (hit.text, hit.thumbnail) != (after[hit.id].text, after[hit.id].thumbnail)
    ]
    assert [int(loss.split()[1]) for loss in losses] == sorted(changed) and 1 < len(changed) < 6


def test_without_originals_pictures_are_described_from_their_thumbnails(uploaded):
    harm(uploaded.path, "encoder")
    (loss,) = check_collection(uploaded.path, repair=True).losses
    assert (
        "12 picture(s)" in loss
        and best(Collection.open(uploaded.path), image=picture("bus")).text[:3] == "Bus"
    )


def test_a_lost_vector_loses_only_the_items_in_its_block_and_they_get_their_ids_back(tmp_path):
    np.savez(tmp_path / "v.npz", image=(rows := np.random.default_rng(0).normal(size=(200, 64))), text=rows)
    before = Collection.build(tmp_path / "v.npz", tmp_path / "built", bits=16)
    harm(before.path, "picture_features")
    losses = check_collection(before.path, repair=True).losses
    after = Collection.open(before.path)
    assert 32 <= len(losses) == 200 - len(after) <= 33
    after.add(tmp_path / "v.npz")
    assert [(item.id, item.text) for item in after.items] == [(item.id, item.text) for item in before.items]


@pytest.mark.parametrize("rewritten", [False, True])
def test_an_older_manifest_is_noticed_and_no_later_item_is_lost(folder, rewritten):
    older, collection = (folder / "collection.json").read_bytes(), Collection.open(folder)
    collection.add(picture("rose"))
    if rewritten:
        collection.retrain(bits=16)
    (folder / "collection.json").write_bytes(older)
    before = snapshot(folder)
    for use in (lambda: Collection.open(folder), lambda: collection.add(picture("tulip"))):
        with pytest.raises(ValueError, match="older than the other files"):
            use()
    assert snapshot(folder) == before and not check_collection(folder, repair=True).losses
    assert Collection.open(folder).search("horse", k=99) == collection.search("horse", k=99)


@pytest.mark.parametrize(
    "part", ["picture_features", "thumbnails", "records", "items", "codes", "collection.json"]
)
@pytest.mark.parametrize("n_more", [0, 1])
def test_a_file_from_a_forked_copy_never_gives_wrong_hits(folder, tmp_path, monkeypatch, part, n_more):
    monkeypatch.setattr(checked_file, "MOST_HELD_BYTES", 0)
    fork = Collection.open(shutil.copytree(folder, tmp_path / "fork"))
    own, same_end = Collection.open(folder), make_photos(tmp_path / "both", TITLES[14:])
    for title in ("rose", "tulip"):
        own.add(picture(title))
        fork.add(picture(title, "fluent3d"))
    for collection in (own, fork):
        collection.add(same_end)
    for title in TITLES[:n_more]:
        fork.add(picture(title, "fluent3d"))
    expected = own.search("horse", k=99)
    shutil.copy(next(fork.path.glob(f"{part}*")), folder)
    if part == "codes":
        assert Collection.open(folder).search("horse", k=99) == expected
    else:
        with pytest.raises(ValueError, match="is damaged"):
            Collection.open(folder)
    assert not check_collection(folder, repair=True).losses
    assert Collection.open(folder).search("horse", k=99) == expected


@pytest.mark.parametrize("how", ["flip", "delete"])
def test_damaged_file_notes_stop_nothing(followed, tmp_path, how):
    harm(folder := shutil.copytree(followed, tmp_path / "harmed"), "file_notes", how)
    collection = Collection.open(folder)
    assert collection.add(picture("pizza")).added == 1 and collection.sync().removed == 0
    assert not check_collection(folder).damage


def test_a_removal_that_is_stored_does_not_fail_with_its_compaction(folder, monkeypatch):
    monkeypatch.setattr(checked_file, "MOST_HELD_BYTES", 0)
    harm(folder, "thumbnails")
    (collection := Collection.open(folder)).remove(ids=[0, 1, 10, 11])
    assert len(collection) == len(Collection.open(folder)) == 8


def test_a_change_that_meets_damage_changes_nothing(folder):
    collection = Collection.open(folder)
    harm(folder, "model")
    before = snapshot(folder)
    with pytest.raises(ValueError, match="is damaged"):
        collection.remove(ids=[0])
    assert snapshot(folder) == before and len(collection) == 12


@pytest.mark.parametrize("part", ["codes", "text_features", "pictures", "tagged", "file_notes"])
def test_version_2_is_repaired_too(tmp_path, part):
    harm(folder := shutil.copytree(VERSION_2, tmp_path / "old"), f"{part}-")
    assert not check_collection(folder, repair=True).losses
    assert Collection.open(folder).items == Collection.open(VERSION_2).items


@pytest.mark.parametrize(
    ("stored", "part"), [(VERSION_1, "codes"), (VERSION_2, "encoder"), (VERSION_2, "items")]
)
def test_what_cannot_be_repaired_is_left_as_it_is(tmp_path, stored, part):
    harm(folder := shutil.copytree(stored, tmp_path / "old"), part)
    before = snapshot(folder)
    with pytest.raises(ValueError, match="cannot be repaired"):
        check_collection(folder, repair=True)
    assert snapshot(folder) == before


def test_a_share_may_refuse_to_sync_a_folder(folder, monkeypatch):
    def fsync(handle):
        if stat.S_ISDIR(os.fstat(handle).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    assert Collection.open(folder).add(picture("rose")).added == 1


def test_macos_own_files_do_not_block_deletion(folder):
    (folder / "._collection.json").write_bytes(b"\0\5\26\7")
    named.delete(folder)
    assert not folder.exists()


def test_a_repair_that_fails_trusts_no_other_copys_manifest(folder, tmp_path):
    fork = Collection.open(shutil.copytree(folder, tmp_path / "fork"))
    Collection.open(folder).add(picture("rose"))
    for number in range(2):
        fork.remove(ids=[number])
    shutil.copy(fork.path / "collection.json", folder)
    before = snapshot(folder)

    def stop(stage, *_):
        if stage.startswith("Writing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check_collection(folder, repair=True, progress=stop)
    assert snapshot(folder) == before
    check_collection(folder, repair=True)
    assert Collection.open(folder).items[-1].image == picture("rose").name
