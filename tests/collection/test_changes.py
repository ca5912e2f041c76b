import os
import shutil

import numpy as np
import pytest

from crossbits import Collection, Term
from crossbits.collection import named, places
from crossbits.collection.store.draft import Draft
from crossbits.hashing.registry import METHODS
from crossbits.utils.messages import hint_of
from tests.sources import TITLES, best, blank, build, make_source, names, picture, snapshot, write_table


def test_bad_pictures_are_reported_and_the_source_is_left_alone(tmp_path):
    bad = {
        "gone.png": None,
        "empty.png": b"",
        "cut.webp": picture("rose").read_bytes()[:900],
        "blank.png": blank(),
    }
    source = make_source(tmp_path / "source", extra=[(name, "some words", "") for name in bad])
    for name, data in list(bad.items())[1:]:
        (source.parent / name).write_bytes(data)
    before = snapshot(source.parent)
    collection = build(source, tmp_path / "built")
    assert len(collection) == 12 and snapshot(source.parent) == before
    causes = ("missing", "empty", "picture", "no keypoints")
    for row, (skipped, name, cause) in enumerate(
        zip(collection.report.skipped, bad, causes, strict=True), 14
    ):
        assert (skipped.place, skipped.name) == (f"row {row}", name) and cause in skipped.cause
    assert sorted(file.name for file in tmp_path.iterdir()) == ["built", "source"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_ten_items_build_with_every_method(tmp_path, method):
    collection = Collection.build(make_source(tmp_path, TITLES[:10]), tmp_path / "built", method=method)
    hits = Collection.open(collection.path).search("banana", k=99)
    assert hits == collection.search("banana", k=99) and len(hits) == 10 and hits[0].image == "banana.webp"


def test_too_few_items_are_told_how_many_are_needed(tmp_path):
    with pytest.raises(ValueError, match="at least 5 pictures with a text, and there are 3"):
        build(make_source(tmp_path / "source", TITLES[:3]), tmp_path / "built")
    assert not (tmp_path / "built").exists()


def test_labels_that_look_alike_are_pointed_out(tmp_path, folder):
    report = Collection.open(folder).add(write_table(tmp_path / "t.csv", [("", "a horse", "Mammal.")]))
    assert len(report.notes) == 1 and "'Mammal.' and 'mammal' count as different" in report.notes[0]


def test_one_seed_gives_one_collection(tmp_path, built):
    again, other = (
        build(make_source(tmp_path), tmp_path / str(seed), seed=seed).codes()[0] for seed in (0, 1)
    )
    assert np.array_equal(again, Collection.open(built).codes()[0]) and not np.array_equal(again, other)


def test_build_overwrites_only_a_collection_and_only_when_told(tmp_path, folder):
    source, before = make_source(tmp_path / "source", TITLES[:6]), snapshot(folder)
    with pytest.raises(FileExistsError, match="already exists") as raised:
        build(source, folder)
    assert "--overwrite" in hint_of(raised.value)
    with pytest.raises(FileExistsError, match="not a collection"):
        build(source, source.parent, overwrite=True)
    assert snapshot(folder) == before
    build(source, folder, overwrite=True)
    assert len(Collection.open(folder)) == 6 and len(snapshot(folder)) == len(before)


def test_add_encodes_without_retraining_and_skips_what_is_there(tmp_path, folder):
    collection = Collection.open(folder)
    old, horse = collection.codes()[0], collection.items[0].text
    rows = [
        (picture("horse"), horse, ""),
        (picture("horse"), "a pony", ""),
        (picture("bus", "fluent3d"), "", "new"),
        ("", "yellow banana fruit", ""),
    ]
    more = write_table(tmp_path / "more.csv", rows)
    first, second = collection.add(more), collection.add(more)
    assert (first.added, first.duplicates, second.added, second.duplicates) == (3, 1, 0, 4)
    collection = Collection.open(folder)
    assert np.array_equal(collection.codes()[0][:12], old)
    assert collection.search("bus", labels="new")[0].item == 13
    assert 14 in [hit.item for hit in collection.search(image=picture("banana"), k=2)]
    assert len(collection.search("horse", k=99)) == 13  # the horse once, and no text without a picture
    assert all(hit.text for hit in collection.search(image=picture("bus"), k=99))


def test_retrain_learns_added_words_with_no_source_at_hand(tmp_path, folder):
    collection = Collection.open(folder)
    report = collection.add(
        write_table(tmp_path / "more.csv", [(shutil.copy(picture("rose"), tmp_path / "r.webp"), "zzyzx", "")])
    )
    (tmp_path / "r.webp").unlink()
    assert "Retrain" in report.notes[0] and collection.unknown_words("zzyzx horse") == ["zzyzx"]
    collection.retrain(method="plmh", bits=24)
    collection = Collection.open(folder)
    assert best(collection, "zzyzx").item == 12 and collection.codes()[0].shape == (13, 3)


def test_remove_finds_its_items_after_another_writer_renumbers_them(folder):
    first, second = Collection.open(folder), Collection.open(folder)
    first.remove(ids=[0])
    second.remove(ids=[5])
    left = Collection.open(folder)
    assert {"horse.webp", "banana.webp"}.isdisjoint(names(left.search("dog", k=99))) and len(left) == 10
    assert best(left, "bus").thumbnail == best(first, "bus").thumbnail
    for ids, message in (([5], "No item has the id 5"), ([item.id for item in left.items], "every item")):
        with pytest.raises(ValueError, match=message):
            left.remove(ids=ids)


def test_a_position_is_refused_and_never_read_as_an_id(folder):
    collection = Collection.open(folder)
    for call in (lambda: collection.remove([3]), lambda: collection.remove(items=[3]), lambda: Term(item=3)):
        with pytest.raises(TypeError):
            call()
    assert len(Collection.open(folder)) == 12


def test_a_moved_or_zipped_collection_searches_and_shows_thumbnails(tmp_path, folder):
    collection = Collection.open(folder)
    expected = collection.search("a red fruit")
    collection.save(tmp_path / "copy.zip")
    by_hand = shutil.make_archive(tmp_path / "by-hand", "zip", folder.parent, folder.name)
    for path in (folder.rename(tmp_path / "moved"), tmp_path / "copy.zip", by_hand):
        assert Collection.open(path).search("a red fruit") == expected
    assert expected[0].thumbnail[8:12] == b"WEBP"


def test_saving_a_zip_writes_the_database_once(tmp_path, folder, monkeypatch):
    commits, commit = [], Draft.commit
    monkeypatch.setattr(Draft, "commit", lambda *given, **options: commits.append(commit(*given, **options)))
    Collection.open(folder).save(tmp_path / "copy.zip")
    assert len(commits) == 1 and len(Collection.open(tmp_path / "copy.zip")) == 12


def test_delete_spares_a_folder_that_holds_other_files(folder):
    (folder / "thesis.txt").write_text("mine")
    with pytest.raises(ValueError, match=r"thesis\.txt"):
        named.delete(folder)
    (folder / "thesis.txt").unlink()
    named.delete(folder)
    assert not list(folder.parent.iterdir())


def test_the_sample_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        Collection.sample().remove(ids=[0])


def test_a_writer_gives_up_on_a_lock_that_is_never_freed(folder, monkeypatch):
    monkeypatch.setattr(places, "WAIT_SECONDS", 0.05)
    before = snapshot(folder)
    with places.locked(folder), pytest.raises(OSError, match="Another process is writing"):
        Collection.open(folder).remove(ids=[0])
    assert snapshot(folder) == before


def test_an_add_writes_into_the_file_that_is_there(folder):
    before = (folder / "collection.sqlite").stat()
    Collection.open(folder).add(picture("rose"))
    assert (folder / "collection.sqlite").stat().st_ino == before.st_ino


def test_a_removal_leaves_the_other_items_as_they_were_and_the_file_as_private(folder):
    collection = Collection.open(folder)
    (folder / "collection.sqlite").chmod(0o600)
    kept = [(hit.id, hit.distance, hit.thumbnail) for hit in collection.search("bus", k=99) if hit.id > 5]
    collection.remove(ids=range(6))
    found = Collection.open(folder).search("bus", k=99)
    assert sorted(kept) == sorted((hit.id, hit.distance, hit.thumbnail) for hit in found)
    assert os.name != "posix" or (folder / "collection.sqlite").stat().st_mode & 0o777 == 0o600


def test_an_open_collection_takes_on_another_writers_removal_but_waits_to_be_told_of_an_add(folder):
    reader, writer = Collection.open(folder), Collection.open(folder)
    before = reader.search("horse", k=99, labels="mammal")
    writer.add(picture("rose"))
    assert reader.search("horse", k=99, labels="mammal") == before and len(reader) == 12
    writer.remove(ids=[0])
    assert reader.search("bus", k=99) == writer.search("bus", k=99) and reader.items == writer.items


def test_a_backup_made_of_hard_links_is_not_changed_with_the_original(folder, tmp_path):
    backup = shutil.copytree(folder, tmp_path / "backup", copy_function=os.link)
    Collection.open(folder).add(picture("rose"))
    Collection.open(backup).add(picture("tulip"))
    last = [Collection.open(path).items[-1].image for path in (folder, backup)]
    assert last == [picture("rose").name, picture("tulip").name]


def test_ids_name_the_same_items_after_a_removal(folder):
    collection = Collection.open(folder)
    bus, lemon = best(collection, "bus"), best(collection, "lemon")
    collection.remove(ids=[lemon.id])
    assert best(collection, terms=[Term(id=bus.id)]).image == "bus.webp"
    collection.remove(ids=[bus.id])
    assert {"bus.webp", "lemon.webp"}.isdisjoint(item.image for item in collection.items)
    with pytest.raises(ValueError, match=f"No item has the id {bus.id}"):
        collection.remove(ids=[bus.id])
    assert len(collection) == 10


def test_items_read_during_a_change_are_not_kept_past_it(folder, monkeypatch):
    collection, commit = Collection.open(folder), Draft.commit
    monkeypatch.setattr(Draft, "commit", lambda *given: (collection.items, commit(*given), collection.items))
    for count in range(11, 5, -1):
        collection.remove(ids=[count])
        assert collection.items == Collection.open(folder).items and len(collection.items) == count


def test_refresh_takes_on_another_writers_change(folder):
    collection = Collection.open(folder)
    assert not collection.refresh() and len(collection.items) == 12
    Collection.open(folder).remove(ids=[0])
    assert collection.refresh() and len(collection.items) == 11 and not collection.refresh()


def test_a_length_or_a_seed_among_the_parameters_counts(folder):
    collection = Collection.open(folder)
    collection.retrain(parameters={"n_bits": 16, "random_state": 3})
    assert (Collection.open(folder).model.n_bits, collection.model.random_state) == (16, 3)
    with pytest.warns(UserWarning, match="bits=24 is used, and not the parameter n_bits=16"):
        collection.retrain(bits=24, parameters=collection.model.get_params())
    assert collection.model.n_bits == 24
