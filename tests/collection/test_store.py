"""The database: its rows, its chunks, and what it refuses."""

import zipfile

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from crossbits import Collection
from crossbits.collection import check_collection
from crossbits.collection.store import packing
from crossbits.collection.store.database import Damaged
from crossbits.collection.store.draft import new_draft
from crossbits.collection.store.stored import StoredMatrix
from crossbits.utils.arrays import widened
from tests.collection.damage import flipped, sql
from tests.sources import TITLES, best, build, make_photos, picture

ROWS = np.random.default_rng(0).normal(size=(400, 768)).astype(np.float16)


@pytest.fixture
def database(tmp_path):
    with new_draft(tmp_path / "draft", "test") as draft:
        draft.database.put("text_features", enumerate(row.tobytes() for row in ROWS))
        yield draft.database


def damage_row_100(database):
    database.execute("UPDATE text_features SET vector = zeroblob(1536) WHERE id = 100")


def test_busy_features_give_the_same_rows_from_memory(database):
    matrix = StoredMatrix(database, "text_features", 768, np.append(np.arange(400), -1))
    for numbers in np.random.default_rng(1).integers(len(ROWS), size=(8, 6)):
        assert np.array_equal(matrix[numbers], ROWS[numbers]) and not matrix[[400]].any()
    damage_row_100(database)
    assert np.array_equal(matrix[np.array([100, 3, 100])], ROWS[[100, 3, 100]])


def test_damaged_features_are_never_held_and_their_other_rows_can_be_read(database):
    matrix = StoredMatrix(database, "text_features", 768, np.arange(400))
    damage_row_100(database)
    for _ in range(3):
        assert np.array_equal(matrix[np.arange(200, 400, 2)], ROWS[200::2])
        with pytest.raises(Damaged, match="checksum"):
            matrix[np.array([100])]


def test_a_row_fails_under_another_id(database):
    database.execute("UPDATE text_features SET id = 400 WHERE id = 100")
    assert not database.intact_rows("text_features", [100, 400])


def test_every_finite_stored_value_is_widened_as_numpy_does():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert widened(halves).tobytes() == halves.astype(np.float32).tobytes()


@settings(max_examples=30)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_reads_as_it_was_written(tmp_path_factory, text):
    with new_draft(tmp_path_factory.mktemp("texts") / "draft", "test") as draft:
        draft.database.put("tags", [(7, text)])
        assert draft.database.rows("tags", [7]) == [(text.encode(errors="surrogatepass"),)]


def test_any_sqlite_tool_reads_the_items(folder):
    listed = sql(folder, "SELECT id, image, text, json_extract(labels, '$[0]') FROM items")
    assert listed == [
        (item.id, item.image, item.text, *item.labels) for item in Collection.open(folder).items
    ]
    assert [file.name for file in folder.iterdir() if file.name != ".lock"] == ["collection.sqlite"]


def test_changes_across_chunks_keep_each_items_code_and_tags(tmp_path, monkeypatch):
    def listed(collection):
        found = {
            label: collection.search("dog", k=99, labels=label) for label in collection._corpus.label_names
        }
        return {hit.id: (label, hit.distance, hit.thumbnail) for label, hits in found.items() for hit in hits}

    monkeypatch.setattr(packing, "IDS_A_CHUNK", 4)
    collection = build(photos := make_photos(tmp_path / "photos"), tmp_path / "built")
    collection.add(make_photos(photos, TITLES[12:]))
    before, ids = listed(collection), [2, 4, 5, 6, 7, 15]
    collection.remove(ids=ids)
    assert listed(Collection.open(collection.path)) == {id: before[id] for id in before.keys() - ids}
    collection.add(photos)
    after = listed(Collection.open(collection.path))
    assert {id: after[id][::2] for id in after} == {id: before[id][::2] for id in range(16)}
    assert all(after[id] == before[id] for id in before.keys() - ids)
    assert not check_collection(collection.path).damage


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TRIGGER extra AFTER INSERT ON items BEGIN DELETE FROM pictures; END",
        "ALTER TABLE items ADD COLUMN extra",
        "DROP TABLE entries",
    ],
)
def test_a_database_with_other_tables_is_refused(folder, statement):
    sql(folder, statement)
    with pytest.raises(ValueError, match="not those of a collection"):
        Collection.open(folder)


def test_a_vacuumed_database_opens_as_it_did(folder):
    before = Collection.open(folder).search("horse", k=99)
    sql(folder, "VACUUM")
    assert Collection.open(folder).search("horse", k=99) == before and not check_collection(folder).damage


def test_a_folder_may_have_any_name(folder):
    collection = Collection.open(folder.rename(folder.with_name("50% é?mode=ro#1")))
    collection.add(picture("rose"))
    collection.remove(ids=[0])
    assert best(Collection.open(collection.path), "lemon").image == "lemon.webp"


def test_a_zip_that_is_cut_short_or_damaged_says_so(folder, tmp_path):
    Collection.open(folder).save(file := tmp_path / "whole.zip")
    assert zipfile.ZipFile(file).namelist() == ["collection.sqlite"]
    data = file.read_bytes()
    for harmed, message in (
        (data[: len(data) // 2], "only the start of a zip"),
        (flipped(data), "is damaged"),
    ):
        file.write_bytes(harmed)
        with pytest.raises(ValueError, match=message):
            Collection.open(file)


def test_a_collections_zip_is_no_source(folder, tmp_path):
    Collection.open(folder).save(file := tmp_path / "whole.zip")
    for use in (lambda: build(file, tmp_path / "new"), lambda: Collection.open(folder).add(file)):
        with pytest.raises(ValueError, match="Open a download"):
            use()
