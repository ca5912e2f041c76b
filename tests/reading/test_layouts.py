"""A layout is worked out once, and then nothing is guessed again."""

import json
import os
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossbits.collection.search.hits import HIT_FIELDS
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Layout, Reading
from tests.reading.files import notes, read, tarred, write, zipped

TABLE = "image,text,label\na.jpg,a dog,pet\nb.jpg,a kite,toy\n"
FILES = {"t.csv": TABLE, "Images/a.jpg": "x", "Images/b.jpg": "x"}
ROWS = [("a.jpg", "a dog", ("pet",)), ("b.jpg", "a kite", ("toy",))]


def layout_of(path):
    """Return a source's layout as a collection stores and restores it."""
    with open_source(path, Reading()) as source:
        restored = Layout(**json.loads(json.dumps(asdict(source.reading.layout))))
        assert restored == source.reading.layout
        return restored


def test_a_layout_says_what_was_found(tmp_path):
    assert str(layout_of(write(tmp_path, FILES))) == (
        "Read as a folder: t.csv gives image from 'image', text from 'text', label from 'label', and its "
        "pictures are in Images; captions inside and beside pictures count; subfolders are labels, except "
        "'Images'."
    )
    assert read(tmp_path, layout=layout_of(tmp_path)) == read(tmp_path) == (ROWS, [])


def test_a_layout_names_three_of_each_and_counts_the_rest():
    table = {"columns": {"text": ["a"]}, "pictures": ["."], "has_text": True}
    assert str(Layout("table", dict.fromkeys("1234", table), list("vwxyz"))) == (
        "Read as a table: 1 gives text from 'a'; 2 gives text from 'a'; 3 gives text from 'a'; "
        "1 more table(s) are read; pictures are unpacked from v, w, x and 2 more."
    )


def test_a_new_table_is_named_and_not_read_but_new_texts_are(tmp_path):
    layout = layout_of(write(tmp_path, FILES))
    write(tmp_path, {"new.csv": "image,text\nImages/a.jpg,no", "Images/b.txt": "red", "lone.txt": "alone"})
    rows, _ = read(tmp_path, layout=layout)
    assert rows == [*ROWS, ("Images/b.jpg", "red", ("toy",)), (None, "alone", ())]
    assert notes(tmp_path, layout=layout)[0] == (
        "Passed over new.csv, which was not in use before. Adding the folder again will read it."
    )
    assert ("Images/a.jpg", "no", ()) in read(tmp_path)[0]


@pytest.mark.parametrize("source", [".", "t.csv"])
def test_columns_and_picture_folders_are_not_guessed_again(tmp_path, source):
    layout = layout_of(write(tmp_path, FILES | {"t.csv": "image,title\na.jpg,a dog"}) / source)
    write(tmp_path, {"t.csv": "text,Title,image\nother,a dog,a.jpg", "a.jpg": "y"})
    with open_source(tmp_path / source, Reading(layout=layout)) as found:
        assert (found.rows[0].path, found.rows[0].text) == (str(tmp_path / "Images/a.jpg"), "a dog")
        assert found.reading.layout == layout
        assert found.notes == ["t.csv has changed. Its column 'text' is read once the source is added again."]


@pytest.mark.parametrize("source", [".", "t.csv"])
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "is empty"),
        ("image,text,label\n", "no rows"),
        ("image,label\na.jpg,pet", "text column 'text' is gone"),
        ("image,text,label\na.jpg,,pet", "text column is empty"),
        ("image,text,label\nz.jpg,a dog,pet", "names no picture"),
        ('image,text\na.jpg,"open\nb.jpg,next', "quotation mark"),
    ],
)
def test_a_table_that_has_lost_what_it_gave_is_refused(tmp_path, source, table, cause):
    layout = layout_of(write(tmp_path, FILES) / source)
    with pytest.raises(ValueError, match=rf"The table t\.csv .*{cause}"):
        read(write(tmp_path, {"t.csv": table}) / source, layout=layout)


def test_a_missing_table_is_refused_and_a_missing_label_column_is_noted(tmp_path):
    layout = layout_of(write(tmp_path, FILES))
    write(tmp_path, {"t.csv": "image,text\na.jpg,a dog"})
    assert notes(tmp_path, layout=layout) == ["t.csv has changed. Its label column 'label' is gone."]
    (tmp_path / "t.csv").unlink()
    with pytest.raises(ValueError, match=r"The table t\.csv"):
        read(tmp_path, layout=layout)


def test_splits_and_classes_stay_what_they_were(tmp_path):
    splits = layout_of(write(tmp_path / "1", {"train/a.jpg": "x", "test/b.jpg": "x"}))
    rows, _ = read(write(tmp_path / "1", {"bus/c.jpg": "x", "val/d.jpg": "x"}), layout=splits)
    assert [labels for _, _, labels in rows] == [("bus",), (), (), ()]
    classes = layout_of(write(tmp_path / "2", {"train/a.jpg": "x", "bus/b.jpg": "x"}))
    (tmp_path / "2/bus/b.jpg").unlink()
    assert read(tmp_path / "2", layout=classes)[0] == [("train/a.jpg", "", ("train",))]


def test_a_layout_that_names_only_its_tables_is_completed(tmp_path):
    write(tmp_path, FILES | {"new.csv": "image,text\nImages/a.jpg,no"})
    named = Reading(layout=Layout(tables={"t.csv": {}}, is_complete=False))
    with open_source(tmp_path, named) as source:
        assert [row.text for row in source.rows] == ["a dog", "a kite"]
        assert list(source.reading.layout.tables) == ["t.csv"] and "new.csv" in source.notes[0]
    with open_source(tmp_path, Reading(layout=Layout(is_complete=False))) as source:
        assert not source.reading.layout.tables
    write(tmp_path, {"t.csv": "image,text\n"})
    with pytest.raises(ValueError, match=r"The table t\.csv"), open_source(tmp_path, named):
        pass


def test_a_table_adds_to_a_pictures_own_captions_and_labels(tmp_path):
    files = {"dogs/a.jpg": "x", "dogs/a.txt": "a dog\nRex", "toys/b.jpg": "x", "toys/b.txt": "a kite"}
    tables = {
        "1.csv": "image,text\ndogs/A.JPG,a dog\ndogs/a.jpg,runs",
        "2.csv": "image,label\ntoys/b.jpg,red",
    }
    assert read(write(tmp_path, files | tables | {"c.jpg": "x"}))[0] == [
        ("dogs/A.JPG", "a dog", ("dogs",)),
        ("dogs/a.jpg", "runs", ("dogs",)),
        ("c.jpg", "", ()),
        ("dogs/a.jpg", "Rex", ("dogs",)),
        ("toys/b.jpg", "a kite", ("red", "toys")),
    ]
    assert [text for _, text, _ in read(tmp_path / "1.csv")[0]] == ["a dog", "runs"]


@pytest.mark.parametrize("header", [",".join(HIT_FIELDS), "row,item,image,text,labels,id"])
def test_a_collections_own_exports_change_nothing(tmp_path, header):
    before, layout = read(write(tmp_path, {"a.jpg": "x", "a.txt": "new", "b.jpg": "x"})), layout_of(tmp_path)
    row = ",".join({"image": "a.jpg", "text": "old"}.get(name, "1") for name in header.split(","))
    write(tmp_path, {"hits.csv": f"\ufeff{header}\n{row}"})
    assert read(tmp_path) == read(tmp_path, layout=layout) == before
    assert "hits.csv" in notes(tmp_path)[0] and "hits.csv" in notes(tmp_path, layout=layout)[0]


def test_loose_pictures_are_followed_and_shards_are_read_once(tmp_path):
    write(tmp_path, {"teaser.jpg": "x", "teaser.txt": "a teaser"})
    pq.write_table(pa.table({"image": [b"x"], "text": ["a kite"]}), tmp_path / "0.parquet")
    tarred(tmp_path / "0.tar", {"1.jpg": "x", "1.txt": "a dog"})
    tarred(tmp_path / "backup.tar", {"teaser.jpg": "x", "teaser.txt": "older", "deleted.jpg": "x"})
    with open_source(tmp_path, Reading()) as source:
        packed = {row.text: row.is_packed for row in source.rows}
        assert (packed, source.path) == ({"a kite": True, "a teaser": False, "a dog": True}, tmp_path)
    assert read(tmp_path, layout=layout_of(tmp_path)) == ([("teaser.jpg", "a teaser", ())], [])


def test_a_readmes_picture_does_not_hide_zipped_ones(tmp_path):
    write(tmp_path, {"README.md": "![](teaser.jpg)", "teaser.jpg": "x", "t.csv": TABLE})
    zipped(tmp_path / "images.zip", {"a.jpg": "x", "b.jpg": "x"})
    assert read(tmp_path) == ([("teaser.jpg", "", ()), *ROWS], [])


@pytest.mark.parametrize(
    ("name", "sidecar"),
    [("Tom.JPG", "tom.txt"), ("a.jpg", "a.jpg.TXT"), ("caf\xe9.jpg", "cafe\u0301.caption")],
)
def test_one_picture_is_read_without_listing_its_folder(tmp_path, monkeypatch, name, sidecar):
    write(tmp_path, {name: "x", sidecar: "a cat"})
    with monkeypatch.context() as patch:
        patch.delattr(os, "scandir")
        patch.delattr(os, "listdir")
        assert read(tmp_path / name) == ([(name, "a cat", ())], [])
