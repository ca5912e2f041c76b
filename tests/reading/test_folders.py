import errno
import io
import os
import struct
import tarfile
import zipfile
import zlib

import inflate64
import pytest

from tests.reading.files import notes, read, tarred, write, zipped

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


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_ENTRIES", "entries; the limit"), ("_ANY_EXPANSION_UNDER", "would unpack to")],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, pack, limit, message):
    monkeypatch.setattr(f"crossbits.sources.archives.{limit}", 1)
    path = pack(tmp_path / ("t.zip" if pack is zipped else "t.tgz"), {"a.txt": "0" * 10**6, "b.txt": ""})
    with pytest.raises(ValueError, match=message):
        read(path)


def test_a_tar_writes_no_link_and_nothing_outside(tmp_path):
    secret = write(tmp_path, {"secret.png": "x"}) / "secret.png"
    with tarfile.open(tmp_path / "t.tar", "w") as archive:
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(secret)
        for entry in (link, tarfile.TarInfo(f"{tmp_path}/out.png"), tarfile.TarInfo("a.png")):
            archive.addfile(entry, io.BytesIO())
    causes = ["It is a link or a device, not a file.", "The path leads outside t.tar."]
    assert read(tmp_path / "t.tar") == ([("a.png", "", ())], causes)
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize(
    ("name", "code_page", "named"),
    [
        *(
            ("кошка.jpg", "cp866", "cp1251"),
            ("São.jpg", "cp850", "cp1252"),
            ("海辺の犬.jpg", "cp932", "cp932"),
        ),
        *(("é.jpg", "utf-8", None), ("é.jpg", "utf-8", "cp1252"), ("é.jpg", "cp437", None)),
    ],
)
def test_names_in_a_zip_may_be_in_a_code_page(tmp_path, name, code_page, named):
    spelled, table = name.encode(code_page), f"image,text\n{name},a cat".encode(named or "utf-8")
    path = zipped(tmp_path / "t.zip", {"#" * len(spelled): "x", "t.csv": table})
    path.write_bytes(path.read_bytes().replace(b"#" * len(spelled), spelled))
    assert read(path, encoding=named) == ([(name, "a cat", ())], [])
    assert (name in "".join(notes(path, encoding=named))) == (code_page != "utf-8")


@pytest.mark.parametrize("is_whole", [True, False])
def test_deflate64_is_unpacked_and_checked(tmp_path, is_whole):
    text, deflater = "a long caption " * 5000 + "ends", inflate64.Deflater()
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.txt", deflater.deflate(text.encode()) + deflater.flush())
        entry = archive.getinfo("a.txt")
        entry.compress_type, entry.file_size, entry.CRC = 9, len(text), zlib.crc32(text.encode()) * is_whole
    damaged = ([], ["The archive's copy of this file is damaged."])
    assert read(tmp_path / "t.zip") == (([(None, text, ())], []) if is_whole else damaged)


def test_a_systems_own_folders_are_not_photos(tmp_path):
    own = ("@eaDir/a.jpg", "#recycle", "$RECYCLE.BIN", "x/@Recycle", "System Volume Information", "My.lrdata")
    write(tmp_path, {"a.jpg": "x"} | {f"{folder}/b.jpg": "x" for folder in own})
    assert read(tmp_path) == ([("a.jpg", "", ())], [])


def test_linked_folders_are_followed_once_and_loops_end(tmp_path):
    write(tmp_path, {"photos/real/a.jpg": "x", "drive/b.jpg": "x", "neighbour/c.jpg": "x"})
    links = {
        "alias": "real",
        "drive": "../drive",
        "real/loop": "..",
        "up": "..",
        "../drive/back": "../photos",
    }
    for name, target in (links | {"unplugged": "../gone", "self": "self"}).items():
        (tmp_path / "photos" / name).symlink_to(target)
    rows, causes = read(tmp_path / "photos")
    assert rows == [("real/a.jpg", "", ("real",)), ("drive/b.jpg", "", ("drive",))]
    assert causes == [f"{os.strerror(code)}." for code in (errno.ELOOP, errno.ENOENT)]


def test_files_that_are_passed_over_are_counted_by_kind(tmp_path):
    write(tmp_path, dict.fromkeys(["a.jpg", "a.CR2", "b.nef", "x/c.cr2", "d.mov", "e.pdf", "old.zip"], "x"))
    assert notes(tmp_path) == [
        "Passed over some files: 3 RAW (.cr2, .nef), 1 video (.mov), 1 archive (.zip), 1 other (.pdf)."
    ]


@pytest.mark.parametrize(
    "stray",
    [
        {"expenses.csv": "date,description,amount\n2024-05-01,Hotel,80"},
        {"other.csv": "image,text\nelsewhere.jpg,a dog"},
        {"budget.xlsx": "locked", "open.csv": 'a,b\n"1,2\n3,4', "empty.csv": ""},
        {"package.json": '{"name": "a.jpg"}', "list.json": "[1, 2]", "broken.json": "{"},
    ],
)
def test_a_table_counts_only_if_it_names_the_pictures(tmp_path, stray):
    assert read(write(tmp_path, {"a.jpg": "x"} | stray)) == ([("a.jpg", "", ())], [])
    assert read(write(tmp_path, {"t.csv": "image,text\na.jpg,a cat"})) == ([("a.jpg", "a cat", ())], [])


def test_a_broken_table_of_the_pictures_stops_the_build(tmp_path):
    with pytest.raises(ValueError, match="row 2: a quotation mark"):
        read(write(tmp_path, {"a.jpg": "x", "t.csv": 'image,text\na.jpg,"open\na.jpg,next'}))


def test_a_table_hides_no_picture(tmp_path):
    write(tmp_path, {"trip/t.csv": "image,text\na.jpg,a cat"})
    write(tmp_path, dict.fromkeys(["trip/a.jpg", "trip/unnamed.jpg", "home/b.jpg"], "x"))
    rows = [("a.jpg", "a cat", ("trip",)), ("home/b.jpg", "", ("home",)), ("trip/unnamed.jpg", "", ("trip",))]
    assert (read(tmp_path), notes(tmp_path)) == ((rows, []), [])


def test_apples_tables_and_previews_are_no_items(tmp_path):
    files = {
        "Photo Details.csv": 'imgName,favorite,importDate\na.jpg,no,"Sunday July 4,2021 3:12 PM GMT"',
        "Albums/Trip.csv": "Images\na.jpg",
        "My.photoslibrary/resources/derivatives/b_4_5005_c.jpeg": "x",
        "My.photoslibrary/originals/b.heic": "x",
    }
    rows, _ = read(write(tmp_path, files | {"a.jpg": "x"}))
    assert [row[:2] for row in rows] == [("My.photoslibrary/originals/b.heic", ""), ("a.jpg", "")]
    assert "Photo Details.csv: it names pictures" in notes(tmp_path)[1]


def test_captions_under_an_unusual_name_are_asked_about(tmp_path):
    write(tmp_path, {"a.jpg": "x", "t.csv": "Datei,Beschreibung\na.jpg,ein Hund"})
    with pytest.raises(ValueError, match="The columns are: Datei, Beschreibung"):
        read(tmp_path)
    assert read(tmp_path, columns={"text": "Beschreibung"})[0] == [("a.jpg", "ein Hund", ())]


@pytest.mark.parametrize(
    "labels",
    [
        {"data/train/dog": ("dog",), "data/test/kite": ("kite",)},
        {"dog/train": ("dog",), "dog/val": ("dog",), "cat/train": ("cat",), "cat/val": ("cat",)},
        {"train2017": (), "val2017": ()},
        {"rail/train": ("rail", "train"), "road/bus": ("road", "bus")},
    ],
)
def test_splits_are_no_labels_at_any_depth(tmp_path, labels):
    rows, _ = read(write(tmp_path, {f"{folder}/a.jpg": "x" for folder in labels}))
    assert {name.removesuffix("/a.jpg"): own for name, _, own in rows} == labels


@pytest.mark.parametrize("is_current", [True, False])
def test_a_zip_may_state_a_name_in_a_field(tmp_path, is_current):
    entry, name = zipfile.ZipInfo("ni_o.jpg"), "niño.jpg".encode()
    entry.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(b"ni_o.jpg") * is_current) + name
    path = zipped(tmp_path / "t.zip", {entry: "x"})
    assert read(path) == ([("niño.jpg" if is_current else "ni_o.jpg", "", ())], [])


def test_one_unusable_entry_is_skipped_and_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_BZIP2) as archive:
        for name in ("damaged.jpg", "locked.jpg", "x/" * 2500 + "x.jpg", "a.jpg"):
            archive.writestr(name, "x")
        archive.getinfo("locked.jpg").flag_bits |= 1
    (tmp_path / "t.zip").write_bytes((tmp_path / "t.zip").read_bytes().replace(b"BZh", b"BZ?", 1))
    causes = ["The archive's copy of this file is damaged.", "It has a password."]
    assert read(tmp_path / "t.zip") == ([("a.jpg", "", ())], [*causes, "No file can have this name here."])


def test_a_zip_with_every_file_locked_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.jpg", "x")
        archive.getinfo("a.jpg").flag_bits |= 1
    with pytest.raises(ValueError, match=r"t\.zip has a password"):
        read(tmp_path / "t.zip")


@pytest.mark.parametrize("length", [1024, 1100, 1540])  # before a header, in one, and in a file
def test_a_cut_shard_gives_its_whole_files_and_is_named(tmp_path, length):
    tarred(tmp_path / "0.tar", {"a.jpg": "x"})
    shard = tarred(tmp_path / "1.tar", {"b.jpg": "x", "c.jpg": "x" * 600})
    shard.write_bytes(shard.read_bytes()[:length])
    write(tmp_path, {"2.zip": "not a zip"})
    rows, causes = read(tmp_path)
    assert [name for name, _, _ in rows] == ["0.tar/a.jpg", "1.tar/b.jpg"]
    assert [cause[:27] for cause in causes[-2:]] == [
        "1.tar is not a readable tar",
        "2.zip is not a readable zip",
    ]
    with pytest.raises(ValueError, match="not a readable zip"):
        read(tmp_path / "2.zip")
