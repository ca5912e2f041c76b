"""The field's data sets, laid out as they are downloaded."""

import json
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossbits import Collection
from crossbits.features.pictures import decode_picture
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading
from tests.reading.files import read, tarred, write, zipped
from tests.sources import TITLES, build, make_source, picture, sample_row

CAPTIONS = {"a.jpg": ["A dog runs.", 'Two kites, one "red"'], "b.jpg": ["Café tables"]}
PAIRS = [(name, text) for name, texts in CAPTIONS.items() for text in texts]
RECORDS = [{"file_name": name, "text": texts} for name, texts in CAPTIONS.items()]
COCO = {
    "images": [{"id": name[0], "file_name": name} for name in CAPTIONS],
    "annotations": [{"image_id": name[0], "caption": f"{text} \n"} for name, text in PAIRS],
    "licenses": [],
}
KARPATHY = {
    "dataset": "coco",
    "images": [
        {"filepath": "val", "filename": name, "sentences": [{"tokens": ["x"], "raw": text} for text in texts]}
        for name, texts in CAPTIONS.items()
    ],
}
TOKENS = "".join(f"{name}#{i}\t{text}\r\n" for i, (name, text) in enumerate(PAIRS))


def pictures_in(folder):
    return {f"{folder}{name}": name for name in CAPTIONS}  # each file holds its own name


def pairs(path, **reading):
    with open_source(path, Reading(**reading)) as source:
        assert not source.skipped
        return sorted((Path(row.path).read_text(), row.text) for row in source.rows)


# The first file of each is its table.
LAYOUTS = {
    "coco": {
        "annotations/captions_val2017.json": json.dumps(COCO),
        "annotations/captions_train2017.json": json.dumps(COCO).replace(".jpg", "0.jpg"),
        "annotations/instances_val2017.json": json.dumps(COCO).replace("caption", "bbox"),
        **pictures_in("images/val2017/"),
    },
    "karpathy": {"dataset_coco.json": json.dumps(KARPATHY, indent=1), **pictures_in("val/")},
    "array": {"t.json": json.dumps(RECORDS, indent=1), **pictures_in("")},
    "wrapped array": {"t.json": json.dumps({"version": 1, "data": RECORDS}), **pictures_in("")},
    "lines in .json": {"t.json": "\n".join(map(json.dumps, RECORDS)), **pictures_in("")},
    "by name": {"t.json": json.dumps(CAPTIONS), **pictures_in("")},
    "flickr8k": {
        "Flickr8k_text/Flickr8k.token.txt": TOKENS,
        "Flickr8k_text/Flickr8k.lemma.token.txt": TOKENS.replace("runs", "run"),
        "Flickr8k_text/Flickr_8k.trainImages.txt": "a.jpg\nb.jpg",
        "Flickr8k_text/ExpertAnnotations.txt": "a.jpg\tb.jpg#2\t1\t1\t1",
        **pictures_in("Flickr8k_Dataset/Flicker8k_Dataset/"),
    },
    "flickr30k": {"results_20130124.token": TOKENS, **pictures_in("flickr30k-images/")},
    "kaggle": {
        "captions.txt": "image|caption\n" + "\n".join(map("|".join, PAIRS)),
        **pictures_in("Images/"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_data_set_is_read_from_its_table_its_folder_or_its_zip(tmp_path, layout):
    folder = write(tmp_path / "set", LAYOUTS[layout])
    archive = zipped(tmp_path / "set.zip", LAYOUTS[layout])
    assert pairs(folder / next(iter(LAYOUTS[layout]))) == pairs(folder) == pairs(archive) == PAIRS


def test_split_folders_are_read_together_and_are_no_labels(tmp_path):
    files = {"train/a.jpg": "a.jpg", "train/metadata.jsonl": json.dumps(RECORDS[0]), "test/b.jpg": "b.jpg"}
    assert pairs(write(tmp_path / "1", files | {"test/metadata.jsonl": json.dumps(RECORDS[1])})) == PAIRS
    rows, _ = read(write(tmp_path / "2", {"train/train/a.jpg": "x", "test/bus/b.jpg": "x"}))
    assert [labels for _, _, labels in rows] == [("bus",), ("train",)]
    rows, _ = read(write(tmp_path / "3", {"train/a.jpg": "x", "bus/b.jpg": "x"}))
    assert [labels for _, _, labels in rows] == [("bus",), ("train",)]


@pytest.mark.parametrize("uploaded", [False, True])
def test_a_table_may_lie_beside_zipped_pictures(tmp_path, uploaded):
    zipped(write(tmp_path, {"metadata.json": json.dumps(RECORDS)}) / "images.zip", pictures_in(""))
    assert pairs(tmp_path, uploaded=uploaded) == PAIRS


def test_a_name_that_two_folders_hold_is_not_guessed(tmp_path):
    table = "image,text\n1.jpg,either\n2.jpg,a cat\n3.jpg,a dog\n4.jpg,a dog\n5.jpg,a pig"
    files = ["cats/1.jpg", "cats/2.jpg", "dogs/1.jpg", "pigs/3.jpg", "pigs/4.jpg", "hens/5.jpg"]
    rows, causes = read(write(tmp_path, {"t.csv": table} | dict.fromkeys(files, "x")) / "t.csv")
    assert (len(rows), causes) == (
        4,
        ["It could be cats/1.jpg or dogs/1.jpg; write its folder in the table."],
    )


def test_a_missing_picture_is_not_taken_from_another_folder(tmp_path):
    files = {"set/t.csv": "image,text\na.jpg,one\nb.jpg,two", "set/a.jpg": "x", "set/backup/b.jpg": "x"}
    write(tmp_path, files | {"lone/t.csv": "image,text\na.jpg,one"})
    assert read(tmp_path / "set/t.csv") == ([("a.jpg", "one", ())], ["The picture file is missing."])
    assert read(tmp_path / "lone/t.csv") == ([], ["The picture file is missing."])


def test_webdataset_shards_give_captions_and_classes(tmp_path):
    tarred(tmp_path / "0.tar", {"a.jpg": "x", "a.txt": "a dog", "a.json": '{"caption": "no"}', "a.cls": "3"})
    tarred(tmp_path / "1.tar.gz", {"a.jpg": "y", "a.json": '{"caption": "a cat", "url": "x"}'})
    assert read(tmp_path / "0.tar") == ([("a.jpg", "a dog", ("3",))], [])
    assert read(tmp_path) == ([("0.tar/a.jpg", "a dog", ("3",)), ("1.tar.gz/a.jpg", "a cat", ())], [])


def test_parquet_gives_embedded_pictures_lists_and_class_names(tmp_path):
    features = {"info": {"features": {"label": {"names": ["dog", "cafe"], "_type": "ClassLabel"}}}}
    columns = {
        "jpg": [{"bytes": b"a.jpg", "path": "a.jpg"}, {"bytes": b"b.jpg", "path": None}],
        "captions": list(CAPTIONS.values()),
        "label": [1, -1],
        "embedding": [[0.5], [1.0]],
    }
    (tmp_path / "data").mkdir()
    pq.write_table(
        pa.table(columns, metadata={"huggingface": json.dumps(features)}), tmp_path / "data/0.parquet"
    )
    assert pairs(tmp_path) == pairs(tmp_path / "data/0.parquet") == PAIRS
    assert [row[::2] for row in read(tmp_path)[0][1:]] == [("a.jpg", ("cafe",)), ("0.parquet, row 2", ())]


def test_embedded_pictures_build_and_have_no_path(tmp_path):
    columns = {
        "image": [picture(title).read_bytes() for title in TITLES[:8]],
        "text": [sample_row(title)["text"] for title in TITLES[:8]],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    (hit,) = build(tmp_path / "t.parquet", tmp_path / "built").search("banana", k=1)
    assert (hit.text, hit.path) == (sample_row("banana")["text"], None)


def test_a_sync_keeps_the_captions_of_a_table_that_has_become_unreadable(tmp_path):
    table = make_source(tmp_path / "photos")
    before = build(table.parent, tmp_path / "built").items
    table.write_bytes(b"")
    report = (collection := Collection.open(tmp_path / "built")).sync()
    assert collection.items == before and "items.csv is empty" in report.notes[0]


@pytest.mark.parametrize("start", ["{}#0 ", "{} #0\t", "{}#zhb#0 ", "{}#pt-BR#12\t", "{} ", "{}\t"])
def test_a_token_file_may_part_its_columns_by_a_space(tmp_path, start):
    tokens = "\n".join(start.format(name) + text for name, text in PAIRS)
    write(tmp_path, {"tokens.txt": tokens, **pictures_in("")})
    assert pairs(tmp_path) == pairs(tmp_path / "tokens.txt") == PAIRS


def test_a_webdataset_key_ends_at_the_first_dot(tmp_path):
    files = {
        "1.left.jpg": "x",
        "1.right.jpg": "x",
        "1.address.txt": "no",
        "1.caption.txt": "a",
        "1.n.cls": "3",
    }
    rows = [("1.left.jpg", "a", ("3",)), ("1.right.jpg", "a", ("3",))]
    assert read(tarred(tmp_path / "0.tar", files)) == (rows, [])
    assert read(write(tmp_path / "dated", {"2020.05.jpg": "x", "2020.plans.txt": "a"}))[0][0][1] == ""


CLASSES = {"names": ["dog", "kite"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    "kind", [[CLASSES], *({"feature": CLASSES, "_type": t} for t in ("Sequence", "List"))]
)
def test_hugging_faces_schema_says_which_columns_hold_pictures_and_classes(tmp_path, kind):
    features = {"sound": {"_type": "Audio"}, "views": [{"_type": "Image"}], "objects": kind}
    columns = {
        "sound": [{"bytes": b"wav", "path": "a.wav"}],
        "views": [[{"bytes": name.encode(), "path": name} for name in CAPTIONS]],
        "objects": [[1, 0]],
        "text": ["both"],
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, tmp_path / "0.parquet")
    assert pairs(tmp_path) == [(name, "both") for name in CAPTIONS]
    assert read(tmp_path)[0] == [(name, "both", ("kite", "dog")) for name in CAPTIONS]


def test_a_class_name_may_hold_a_comma_and_txt_is_text(tmp_path):
    features = {"info": {"features": {"cls": {"names": ["tench, Tinca tinca"], "_type": "ClassLabel"}}}}
    columns = {"__key__": ["0"], "jpg": [{"bytes": b"x", "path": "a.jpg"}], "txt": ["a fish"], "cls": [0]}
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(features)}), tmp_path / "0.parquet")
    assert read(tmp_path) == ([("a.jpg", "a fish", ("tench, Tinca tinca",))], [])


@pytest.mark.parametrize("listed", [False, True])
def test_parquets_view_types_are_read(tmp_path, listed):
    pictures = pa.array([name.encode() for name in CAPTIONS], pa.binary_view())
    columns = {
        "image": pa.ListArray.from_arrays([0, 1, 2], pictures) if listed else pictures,
        "text": pa.array(CAPTIONS.values(), pa.list_view(pa.string_view())),
    }
    pq.write_table(pa.table(columns), tmp_path / "0.parquet")
    assert pairs(tmp_path) == PAIRS


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**62], pa.timestamp("ms")),
        pa.array([0], pa.timestamp("ms", "Nowhere/Else")),
        pa.array([2**31 - 1], pa.date32()),
        pa.array([b"\xff"]).view(pa.string()),
    ],
    ids=lambda column: str(column.type),
)
def test_a_parquet_column_that_is_not_used_cannot_stop_a_build(tmp_path, column):
    pq.write_table(pa.table({"other": column, "image": [b"a.jpg"], "text": ["a"]}), tmp_path / "0.parquet")
    assert pairs(tmp_path) == [("a.jpg", "a")]


def test_parquet_columns_with_unusual_names_are_found_or_asked_for(tmp_path):
    pq.write_table(pa.table({"n": [1], "shot": ["a.jpg"], "story": ["a"]}), path := tmp_path / "0.parquet")
    write(tmp_path, pictures_in(""))
    with pytest.raises(ValueError, match="The columns are: shot, story, n"):
        read(path)
    assert pairs(path, columns={"text": "story"}) == [("a.jpg", "a")]


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize(
    "stem",
    ["a:b", "at 12:30:05", 'why? "so"*', "x" * 300, "x." * 99 + "x", "Ж: " * 90, "犬" * 90],
    ids=lambda stem: stem[:12],
)
def test_a_name_that_windows_cannot_store_still_gives_its_picture(tmp_path, pack, in_table, stem):
    names = [f"b/{stem}1.jpg", f"aux/{stem}./{stem}2.jpg"]
    table = {"t.jsonl": "\n".join(json.dumps({"image": name, "text": name[-5]}) for name in names)}
    sidecars = {f"b/{stem}1.txt": "1", f"{names[1]}.txt": "2"}
    files = {name: name[-5] for name in names} | (table if in_table else sidecars)
    with open_source(pack(tmp_path / ("t.zip" if pack is zipped else "t.tar"), files), Reading()) as source:
        found = {row.name: (row.text, Path(row.path).read_text(), row.labels) for row in source.rows}
        assert found == {names[0]: ("1", "1", ("b",)), names[1]: ("2", "2", ("aux", f"{stem}."))}
        for row in source.rows:
            stored = Path(row.path).parts[-1 - row.name.count("/") :]
            assert len("/".join(stored)) < 190 and "aux" not in stored
            assert not any(set(part) & set(':?*"') or part.endswith(".") for part in stored)


def test_a_colon_after_one_letter_is_no_drive(tmp_path):
    files = {"a:b.jpg": "x", "C:/c.jpg": "x", "t.csv": "image,text\na:b.jpg,a dog"}
    causes = ["The path leads outside t.zip."]
    assert read(zipped(tmp_path / "t.zip", files)) == ([("a:b.jpg", "a dog", ())], causes)


def test_a_record_may_name_several_pictures(tmp_path):
    record = json.dumps({"file_names": list(CAPTIONS), "text": "both"})
    assert pairs(write(tmp_path, {"metadata.jsonl": record, **pictures_in("")})) == [
        (name, "both") for name in CAPTIONS
    ]


@pytest.mark.parametrize(("cases", "count"), [("sources.zip", 14), ("more_sources.zip", 12)])
def test_the_shared_sources_give_their_items(shared_data, tmp_path, cases, count):
    with zipfile.ZipFile(shared_data / cases) as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_bytes())
    assert len(expected) == count
    for name, case in expected.items():
        reading = Reading(encoding="cp932" if name == "japanese-excel" else None)
        with open_source(tmp_path / case["source"], reading) as source:
            assert all(decode_picture(row.path).mode == "RGB" for row in source.rows if row.name)
            found = sorted([Path(row.name or "").name, row.text, sorted(row.labels)] for row in source.rows)
        items = sorted(case["items"])
        assert [row[:2] for row in found] == [item[:2] for item in items], name
        assert all(item[2:] in ([], [None], row[2:]) for row, item in zip(found, items, strict=True)), name
