import zipfile

import pytest

from crossbits.collection.ingest.sources import archives
from crossbits.collection.ingest.sources.opening import Reading, open_source

FILES = {
    "cats/Tom.JPG": "x",
    "cats/tom.txt": "a cat\r\n\r\nun café",
    "dogs/old/rex.png": "y",
    "note.txt": "alone",
    "README.txt": "no",
}
CLUTTER = {".DS_Store": "z", "cats/._Tom.JPG": "z", "__MACOSX/cats/._Tom.JPG": "z"}
EXPECTED = [
    ("cats/Tom.JPG", "a cat", ("cats",)),
    ("cats/Tom.JPG", "un café", ("cats",)),
    ("dogs/old/rex.png", "", ("dogs", "old")),
    (None, "alone", ()),
]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def read(path, **reading):
    with open_source(path, Reading(**reading)) as source:
        return [(row.name, row.text, row.labels) for row in source.rows], [
            one.cause for one in source.skipped
        ]


def test_a_folder_and_its_zips_give_the_same_rows(tmp_path):
    wrapped = {f"pets/{name}": text for name, text in FILES.items()}
    assert read(write(tmp_path / "pets", FILES | CLUTTER)) == (EXPECTED, [])
    assert read(zipped(tmp_path / "flat.zip", FILES | CLUTTER)) == (EXPECTED, [])
    assert read(zipped(tmp_path / "mac.zip", wrapped | {"__MACOSX/pets/._x": "z", ".DS_Store": "z"})) == (
        EXPECTED,
        [],
    )


def test_loose_uploads_are_matched_to_their_table_by_name(tmp_path):
    write(tmp_path, {"a.png": "x", "t.csv": "image,text\nC:\\Users\\me\\a.png,first"})
    assert read(tmp_path, uploaded=True) == ([("C:\\Users\\me\\a.png", "first", ())], [])


def test_no_path_leads_out_of_a_zip_or_an_upload(tmp_path):
    secret = write(tmp_path, {"secret.png": "x"}) / "secret.png"
    table = f"image,text\n{secret},a\n{'../' * 12}{secret},b\n..\\secret.png,c"
    rows, causes = read(
        zipped(
            tmp_path / "t.zip",
            {"t.csv": table, f"{'../' * 12}{tmp_path}/out.png": "x", f"{tmp_path}/abs.png": "x"},
        )
    )
    assert not rows and len(causes) == 5 and all("outside" in cause for cause in causes)
    assert {file.name for file in tmp_path.iterdir()} == {"secret.png", "t.zip"}
    assert not read(write(tmp_path / "uploads", {"t.csv": table}), uploaded=True)[0]


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_ENTRIES", "entries; the limit"), ("_ANY_EXPANSION_UNDER", "would unpack to")]
)
def test_a_zip_past_a_limit_is_refused_before_unpacking(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(ValueError, match=message):
        archives.unpack(zipped(tmp_path / "t.zip", {"a.txt": "0" * 10**6, "b.txt": ""}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
