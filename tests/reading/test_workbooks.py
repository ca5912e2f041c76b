import io
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font

from tests.reading.files import notes, read, write, zipped

pytestmark = pytest.mark.filterwarnings("error")

ROWS = [["a.jpg", "a dog", "pets"], ["b.jpg", "a cat", "pets"]]
EXPECTED = ([(name, text, (label,)) for name, text, label in ROWS], [])
STRICT = {
    f"schemas.openxmlformats.org/{kind}/2006/{part}": f"purl.oclc.org/ooxml/{kind}/{part}"
    for kind, part in (("spreadsheetml", "main"), ("officeDocument", "relationships"))
}


def workbook(folder, change=lambda sheet: None, replaced=None, **cells):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in [["image", "text", "label"], *ROWS]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    change(book.active)
    book.save(buffer)
    with zipfile.ZipFile(buffer) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in (replaced or {}).items():
        assert any(old in xml for xml in parts.values())
        parts = {name: xml.replace(old, new) for name, xml in parts.items()}
    return zipped(write(folder, {"a.jpg": "x", "b.jpg": "x"}) / "t.xlsx", parts)


@pytest.mark.parametrize(
    "options",
    [
        {"change": lambda sheet: sheet.merge_cells("C2:C3")},
        {"change": lambda sheet: setattr(sheet["XFD1000"], "font", Font(bold=True))},
        pytest.param(
            {"change": lambda sheet: setattr(sheet["A1048576"], "font", Font(bold=True))},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"change": lambda sheet: setattr(sheet["XFD1048576"], "font", Font(bold=True))},
            marks=pytest.mark.slow,
        ),
        {"change": lambda sheet: sheet.move_range("A1:C3", rows=3, cols=2)},
        {"replaced": {"</fills>": "<fill/></fills>"}},
        {"replaced": {'<family val="2" />': '<family val="34" />'}},
        {"replaced": {'ref="A1:C3"': 'ref="A1"'}},
        {"replaced": STRICT},
        {"change": lambda sheet: sheet.parent.create_sheet("Empty", 0)},
    ],
)
def test_an_ordinary_workbook_gives_the_clean_ones_rows(tmp_path, options):
    assert read(workbook(tmp_path, **options)) == EXPECTED


def test_numbers_are_read_as_they_are_shown(tmp_path):
    path = workbook(tmp_path, lambda sheet: setattr(sheet["C2"], "number_format", "000"), C2=7, C3=7, B2=1.5)
    assert read(path)[0] == [("a.jpg", "1.5", ("007",)), ("b.jpg", "a cat", ("7",))]


def test_errors_and_formulas_without_a_result_are_reported(tmp_path):
    path = workbook(tmp_path, B2="#N/A", A3='="b"&".jpg"')
    rows, (cause,) = read(path)
    assert rows == [("a.jpg", "", ("pets",))] and "image cell holds a formula with no saved result" in cause
    assert notes(path) == ["1 cell(s) were taken as empty: in row 2, the text cell holds the error #N/A."]


def test_a_formula_gives_its_saved_result_even_if_that_is_empty(tmp_path):
    saved = {
        '"B2"><f>X1</f><v />': '"B2" t="str"><f>X1</f><v>one_x000D_\ntwo</v>',
        '"B3"><f>X2</f><v />': '"B3" t="str"><f>X2</f><v></v>',
    }
    path = workbook(tmp_path, replaced=saved, B2="=X1", B3="=X2")
    assert [text for _, text, _ in read(path)[0]] == ["one\ntwo", ""] and not notes(path)


@pytest.mark.slow
def test_a_stray_value_in_the_far_corner_is_refused_before_the_sheet_is_filled(tmp_path):
    with pytest.raises(ValueError, match="as far as row 1,048,576 and column 16,384"):
        read(workbook(tmp_path, XFD1048576="x"))
