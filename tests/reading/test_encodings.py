"""Bytes become the right text, or nothing changes."""

import pytest
from PIL import Image

from crossbits import Collection
from crossbits.sources.text_files import WrongEncoding
from crossbits.utils.messages import hint_of
from tests.reading.files import read, write, zipped
from tests.sources import TITLES, build, make_photos, make_source, picture, snapshot, write_table


@pytest.mark.parametrize(
    ("text", "code_page"),
    [("£5", "cp1252"), ("it’s “good”", "cp1252"), ("кошка на диване", "cp1251"), ("海辺を走る犬", "cp932")],
)
@pytest.mark.parametrize(("name", "start"), [("x/t.csv", "image,text\r\na.jpg,"), ("x/a.txt", "\r")])
@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_code_page_is_read_only_if_it_is_named(tmp_path, text, code_page, name, start, is_zipped):
    files = {"x/a.jpg": "x", name: (start + text).encode(code_page), "b.jpg": "x"}
    files["good.csv"] = "image,text\nb.jpg,good"
    source = zipped(tmp_path / "t.zip", files) if is_zipped else write(tmp_path, files)
    with pytest.raises(WrongEncoding, match=f"{name}, line 2: .*CSV UTF-8.*such as cp1252") as raised:
        read(source)
    assert "--encoding" in hint_of(raised.value)
    assert raised.value.line.decode(code_page).endswith(text)
    assert {row[1] for row in read(source, encoding=code_page)[0]} == {"good", text}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_outranks_the_named_encoding(tmp_path, encoding):
    write(tmp_path, {"a.txt": "\ufeffCafé 猫".encode(encoding)})
    assert read(tmp_path, encoding="cp1251") == ([(None, "Café 猫", ())], [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_wide_characters_do_not_pass_for_narrow_ones(tmp_path, encoding):
    with pytest.raises(WrongEncoding, match=r"a\.txt, line 1"):
        read(write(tmp_path, {"a.txt": "a 猫".encode(encoding)}))


def test_a_stray_file_stops_no_build(tmp_path):
    files = {"a.jpg": "x", "notes.txt": b"\xa35", "bills.csv": b"what,cost\ntea,\xa35"}
    rows, causes = read(write(tmp_path, files | {"b.jpg": "x", "b.json": b'{"caption": "\xa35"}'}))
    assert rows == [("a.jpg", "", ())]
    assert [cause.partition(":")[0] for cause in causes] == ["b.json, line 1", "notes.txt, line 1"]


@pytest.mark.parametrize("name", ["cp-none", "hex"])
def test_an_unknown_encoding_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=f"{name} is not known"):
        read(write(tmp_path, {"a.jpg": "x"}), encoding=name)


@pytest.fixture
def table(tmp_path):
    path = make_source(tmp_path / "photos")
    return write_table(path, [(f"{title}.webp", f"Café with a {title}", "") for title in TITLES[:12]])


def texts(collection):
    return [item.text for item in Collection.open(collection.path).items]


def test_one_row_in_a_code_page_changes_no_caption(table, tmp_path):
    collection = build(table, tmp_path / "built")
    before = snapshot(collection.path)
    table.write_bytes(table.read_bytes() + b"horse.webp,a \xa35 ride,\r\n")
    assert "items.csv, line 14" in collection.sync().notes[0]
    with pytest.raises(ValueError, match="line 2: this is UTF-8"):
        collection.add(table, encoding="cp1252")
    assert snapshot(collection.path) == before


def test_a_sync_uses_the_stored_encoding_but_not_on_a_table_saved_as_utf8(table, tmp_path):
    text = table.read_text(encoding="utf-8")
    table.write_text(text, encoding="cp1252")
    collection = build(table, tmp_path / "built", encoding="cp1252")
    table.write_text(text := text + "horse.webp,a £5 ride,\n", encoding="cp1252")
    assert Collection.open(collection.path).sync().added == 1
    right = [*(f"Café with a {title}" for title in TITLES[:12]), "a £5 ride"]
    table.write_text(text, encoding="utf-8")
    assert "this is UTF-8" in collection.sync().notes[0] and texts(collection) == right
    assert collection.add(table).added == 0
    assert not collection.sync().notes and texts(collection) == right


def test_a_sync_keeps_the_caption_of_a_picture_whose_own_cannot_be_read(tmp_path):
    def save(encoding):
        (exif := Image.Exif())[0x010E] = "a £5 rose".encode(encoding)
        Image.open(picture("rose")).convert("RGB").save(photos / "rose.jpg", exif=exif)

    photos = make_photos(tmp_path / "photos")
    save("utf-8")
    collection = build(photos, tmp_path / "built")
    save("cp1252")
    (skipped,) = collection.sync().skipped
    assert skipped.name == "rose.jpg" and "--encoding" in hint_of(skipped)
    assert "a £5 rose" in texts(collection)


def test_a_sidecar_keeps_its_caption_until_the_folder_is_added_with_its_encoding(tmp_path):
    photos = make_photos(tmp_path / "photos")
    (photos / "animals/dog.txt").write_text("a Ł5 dog", encoding="utf-8")
    collection = build(photos, tmp_path / "built")
    before = texts(collection)
    (photos / "animals/dog.txt").write_text("a £5 dog", encoding="cp1252")
    assert "animals/dog.txt, line 1" in collection.sync().notes[0] and texts(collection) == before
    collection.add(photos, encoding="cp1252")
    collection.sync()
    assert sorted(texts(collection)) == sorted(text.replace("Ł", "£") for text in before)
