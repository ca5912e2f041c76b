import csv
import io
import json
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, strategies as st

from crossbits.sources.grids import labels_in, values_in
from crossbits.sources.opening import open_source
from crossbits.sources.rows import Reading, tidy
from crossbits.utils.messages import hint_of

HEADER = ["image", "text", "label"]
ROWS = [
    ["pics/café.png", 'Crème, "brûlée";\ntwo lines', "NA"],
    ["pics/007.png", "007", "a"],
    ["pics/007.png", "null", "a|b"],
]
EXPECTED = [("café.png", ROWS[0][1], ("NA",)), ("007.png", "007", ("a",)), ("007.png", "null", ("a", "b"))]


def delimited(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def workbook(rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def read(folder, name, data, **reading):
    (folder / "pics").mkdir(exist_ok=True)
    for picture in ("café.png", "007.png"):
        (folder / "pics" / picture).touch()
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    with open_source(folder / name, Reading(**reading)) as source:
        return source


def found(source):
    return [(row.path and Path(row.path).name, row.text, row.labels) for row in source.rows]


CLEAN = delimited([HEADER, *ROWS])
ORDINARY = {
    "clean.csv": CLEAN,
    **{f"separator{i}.csv": delimited([HEADER, *ROWS], delimiter=mark) for i, mark in enumerate(";\t|")},
    "tabs.TSV": delimited([HEADER, *ROWS], delimiter="\t"),
    **{f"{code}.csv": CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le")},
    "mac.csv": CLEAN.replace("\r\n", "\r"),
    "header.csv": delimited([[" File Name ", "CAPTION", "Category"], *ROWS]),
    "title.csv": delimited(
        [["My pictures, 2024"], [], ["path", "description", "label"], [], *ROWS, ["", "", ""]]
    ),
    "sep.csv": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "backslash.csv": CLEAN.replace("pics/", ".\\pics\\"),
    "case.csv": CLEAN.replace("pics/007.png", "Pics/007.PNG"),
    "decomposed.csv": unicodedata.normalize("NFD", CLEAN),
    "index.csv": delimited([[i or "", *row] for i, row in enumerate([HEADER, *ROWS])]),
    "spaces.csv": CLEAN.replace("two lines", "two\xa0lines"),
    "leftovers.csv": CLEAN.replace("null", "\x1b[32mnull\x1b[0m\0"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "book.xlsx": workbook([["A title"], [], HEADER, *ROWS]),
    "array.jsonl": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1),
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_gives_the_clean_files_rows(tmp_path, name):
    source = read(tmp_path, name, ORDINARY[name], encoding="utf-16-le" if name == "utf-16-le.csv" else None)
    assert (found(source), source.skipped) == (EXPECTED, [])


@given(
    st.lists(
        st.text(
            st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('\n",;\t'), min_size=1
        ).filter(lambda text: tidy(text) and not tidy(text).startswith("[")),  # not a list
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_text_comes_back_as_typed(texts, separator, encoding):
    table = delimited([HEADER[:2], *(["pics/007.png", text] for text in texts)], delimiter=separator)
    with tempfile.TemporaryDirectory() as folder:
        assert [row.text for row in read(Path(folder), "t.csv", table.encode(encoding)).rows] == list(
            map(tidy, texts)
        )


@given(
    st.sampled_from([f"t.{kind}" for kind in "csv tsv json jsonl xlsx zip tar tgz parquet npz".split()]),
    st.binary(max_size=60),
    st.booleans(),
)
def test_noise_gives_rows_or_a_message(name, noise, headed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            source = read(Path(folder), name, b"image,text\n" * headed + noise)
        except ValueError as error:
            assert type(error).__module__.startswith(("builtins", "crossbits"))
            assert not isinstance(error, UnicodeError) and str(error).endswith(".")
        else:
            assert source.rows or source.skipped


def test_several_captions_come_from_lists_and_numbered_columns(tmp_path):
    line = json.dumps({"file_name": "pics/007.png", "captions": ["one", "two"], "labels": ["a, b", "c"]})
    assert found(read(tmp_path, "t.jsonl", line)) == [
        ("007.png", text, ("a, b", "c")) for text in ("one", "two")
    ]
    assert [
        row.text for row in read(tmp_path, "t.csv", "image,caption 1,caption 2\npics/007.png,one,two").rows
    ] == ["one", "two"]


def test_a_long_cell_is_read(tmp_path):
    assert read(tmp_path, "t.csv", f"text\n{'a' * 200_000}\n").rows[0].text == "a" * 200_000


@pytest.mark.slow
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 30_000_001), (1001, 30_000)])
def test_too_many_cells_are_refused_before_any_is_parsed(tmp_path, monkeypatch, separator, n_rows, n_columns):
    monkeypatch.setattr(csv, "reader", lambda *_, **__: pytest.fail("it was parsed"))
    with pytest.raises(ValueError, match="more than 30,000,000 cells"):
        read(tmp_path, "t.csv", f"text{separator * (n_columns - 1)}\n" * n_rows)


def test_a_list_of_one_label_is_not_split(tmp_path):
    line = json.dumps({"text": "a fish", "labels": ["tench, Tinca tinca"]})
    assert found(read(tmp_path, "t.jsonl", line)) == [(None, "a fish", ("tench, Tinca tinca",))]


def test_unclear_columns_are_asked_for_and_then_used(tmp_path):
    table = "image,caption,description\npics/007.png,short,long"
    with pytest.raises(ValueError, match="Either caption or description") as raised:
        read(tmp_path, "t.csv", table)
    assert "--text-column" in hint_of(raised.value)
    assert read(tmp_path, "t.csv", table, columns={"text": "Description"}).rows[0].text == "long"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "pics/007.png,a spy", "no header"),
        ("t.csv", 'image,text\npics/007.png,"open\npics/007.png,next\n', "row 2: a quotation mark"),
        ("t.jsonl", '{"text": "a"}\n{"text": ', "row 2: not valid JSON"),
        ("t.xlsx", "image,text", "not a readable workbook"),
        ("t.jsonl", '{"text": %s}' % ("[" * 600 + "]" * 600), "row 1: a value is nested more than 100 deep"),
        ("t.json", "[" * 10**5, "nested more than 100 deep"),
        ("t.jsonl", "\n".join(json.dumps({i: "a"}) for i in range(8000)), "row 1001: .* different keys"),
        ("t.json", '{"images": [], "annotations": [{"bbox": 1}]}', "no table of captions"),
        ("t.csv", b"text\n" + "un café noir\n".encode() * 200 + b"x\x92s", "line 202: not valid utf-8"),
        ("t.pdf", "%PDF", "not a source"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_table_names_its_fault(tmp_path, name, data, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, name, data)


def test_bad_rows_are_listed_by_the_editors_numbers(tmp_path):
    source = read(
        tmp_path, "t.csv", "Title\nimage,text\n\ngone.png,a\npics/007.png,b, unquoted\npics/007.png,c"
    )
    assert [(one.place, one.cause[:24]) for one in source.skipped] == [
        ("row 4", "The picture file is miss"),
        ("row 5", "The row has more cells t"),
    ]
    assert [row.text for row in source.rows] == ["c"]


def test_byte_captions_among_vectors_are_decoded(tmp_path):
    captions = ["un café", "", "猫\non two lines"]
    np.savez(buffer := io.BytesIO(), image=np.eye(3), caption=[text.encode() for text in captions])
    assert [row.text for row in read(tmp_path, "t.npz", buffer.getvalue()).rows] == captions


@pytest.mark.parametrize(
    ("separator", "texts"),
    [
        *((mark, ['"Stop" sign', '"Stop" and "Go"', 'a 12" record']) for mark in ",\t"),
        ("\t", ['"Unpaired', "plain", "plain too"]),
        ("\t", ['"Unpaired', "plain", 'a record of 12"']),
    ],
)
def test_quotes_in_a_table_written_without_quoting_stay(tmp_path, separator, texts):
    table = "\n".join([f"image{separator}text", *(f"pics/007.png{separator}{text}" for text in texts)])
    assert [row.text for row in read(tmp_path, "t.tsv", table).rows] == texts


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1).filter(tidy), max_size=4),
    st.sampled_from([repr, json.dumps, lambda texts: "[" + "\n ".join(map(repr, texts)) + "]"]),
)
def test_a_list_in_a_cell_is_several_captions_or_labels(texts, printed):
    assert values_in(printed(texts)) == labels_in(printed(texts)) == list(map(tidy, texts))


@pytest.mark.parametrize("text", ["[Untitled]", "[1945, Berlin]", "['tis the season]", "['a'] and more"])
def test_a_caption_in_brackets_stays_one(text):
    assert values_in(text) == [text]


@pytest.mark.parametrize(
    "table",
    [
        ",text,kind\n0,one,post\n1,two,comment",
        ",text,kind,medium\n0,one,post,film\n1,two,comment,photo",
        "text,kind\none,title\ntwo,photo",
        "My notes\ntext\none\ntwo",
        "Exported,2024\nid,text\n1,one\n2,two",
        "Title,Holidays\ntext,label\none,\ntwo,",
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(tmp_path, table):
    assert [row.text for row in read(tmp_path, "t.csv", table).rows] == ["one", "two"]


def test_a_cell_of_data_does_not_settle_an_unusual_header(tmp_path):
    with pytest.raises(ValueError, match="The columns are: post, kind"):
        read(tmp_path, "t.csv", "post,kind\none,reply\ntwo,comment\nthree,reply")
