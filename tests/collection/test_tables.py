import csv
import io
import json
import tempfile
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossbits.collection.ingest.records import tidy
from crossbits.collection.ingest.sources.opening import Reading, open_source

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
    return [(row.path and row.path.name, row.text, row.labels) for row in source.rows]


CLEAN = delimited([HEADER, *ROWS])
ORDINARY = {
    "clean.csv": CLEAN,
    **{f"separator{i}.csv": delimited([HEADER, *ROWS], delimiter=mark) for i, mark in enumerate(";\t|")},
    "tabs.TSV": delimited([HEADER, *ROWS], delimiter="\t"),
    **{f"{code}.csv": CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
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
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_gives_the_clean_files_rows(tmp_path, name):
    source = read(tmp_path, name, ORDINARY[name])
    assert (found(source), source.skipped) == (EXPECTED, [])


@given(
    st.lists(
        st.text(
            st.characters(exclude_categories=["Cs", "Cc"]) | st.sampled_from('\n",;\t'), min_size=1
        ).filter(tidy),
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
    st.sampled_from(["t.csv", "t.jsonl", "t.xlsx", "t.zip", "t.npz"]), st.binary(max_size=60), st.booleans()
)
def test_noise_gives_rows_or_a_message(name, noise, headed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            source = read(Path(folder), name, b"image,text\n" * headed + noise)
        except ValueError as error:
            assert type(error).__module__ in ("builtins", "crossbits.collection.ingest.sources.columns")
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


def test_unclear_columns_are_asked_for_and_then_used(tmp_path):
    table = "image,caption,description\npics/007.png,short,long"
    with pytest.raises(ValueError, match=r"Either caption or description.*--text-column"):
        read(tmp_path, "t.csv", table)
    assert read(tmp_path, "t.csv", table, columns={"text": "Description"}).rows[0].text == "long"


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "pics/007.png,a spy", "no header"),
        ("t.csv", 'image,text\npics/007.png,"open\npics/007.png,next\n', "row 2: a quotation mark"),
        ("t.jsonl", '{"text": "a"}\n{"text": ', "row 2: not valid JSON"),
        ("t.xlsx", "image,text", "xlsx|workbook"),
        ("t.pdf", "%PDF", "not a source"),
    ],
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
