"""Captions inside a picture and beside it."""

import json
import struct

import pytest
from PIL import Image, PngImagePlugin

from crossbits.utils.messages import hint_of
from tests.reading.files import read, write, zipped
from tests.sources import saved

TEXT = "Café tables, 猫"
SMALL = Image.new("RGB", (16, 16), "red")


def xmp(text):
    return f"""<?xpacket begin="\ufeff" id="W5M0"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
    <rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:description> <rdf:Alt>
    <rdf:li xml:lang="x-default">{text}</rdf:li><rdf:li xml:lang="de">anders</rdf:li>
    </rdf:Alt></dc:description></rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


def with_exif(value, tag=0x010E, kind="JPEG", **options):
    exif = Image.Exif()
    exif[tag] = value
    return saved(SMALL, kind, exif=exif, **options)


def with_iptc(*texts, number=120):
    record = b"".join(struct.pack(">BBBH", 0x1C, 2, number, len(text)) + text for text in texts)
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + struct.pack(">I", len(record)) + record
    return b"\xff\xd8\xff\xed" + struct.pack(">H", len(block) + 2) + block + saved(SMALL, "JPEG")[2:]


def with_comment(value, endian=">"):
    exif = Image.Exif()
    exif.endian, exif[0x8769] = endian, {0x9286: value}
    return saved(SMALL, "JPEG", exif=exif)


def with_png_text(key, text):
    (info := PngImagePlugin.PngInfo()).add_itxt(key, text)
    return saved(SMALL, pnginfo=info)


def caption(folder, files):
    ((_, text, _),), skipped = read(write(folder, files))
    assert not skipped
    return text


INSIDE = {
    **{kind: with_exif(TEXT.encode(), kind=kind) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "HEIF")},
    "padded": with_exif(TEXT.encode() + b"   \0\0"),
    "Windows title": with_exif(f"{TEXT}\0".encode("utf-16-le"), 0x9C9B),
    "junk behind the end": with_exif(TEXT.encode() + b"\0\xff\xfe"),
    "Exif 3's UTF-8 type": with_exif(TEXT.encode()).replace(b"\x01\x0e\0\x02", b"\x01\x0e\0\x81"),
    "UserComment": with_comment(b"ASCII\0\0\0" + TEXT.encode() + b"  "),
    "UserComment, undefined": with_comment(bytes(8) + TEXT.encode()),
    "UserComment, big-endian": with_comment(b"UNICODE\0" + TEXT.encode("utf-16-be")),
    "UserComment, little-endian": with_comment(b"UNICODE\0" + TEXT.encode("utf-16-le"), "<"),
    "UserComment, marked": with_comment(b"UNICODE\0" + f"\ufeff{TEXT}".encode("utf-16-le")),
    "XMP over a code page": with_exif(b"caf\xe9", xmp=xmp(TEXT)),
    "IPTC": with_iptc(TEXT.encode()),
    "IPTC title": with_iptc(TEXT.encode(), number=5),
    "XMP title": with_exif("_cuva", xmp=xmp(TEXT).replace(b"dc:description", b"dc:title")),
    "EXIF over a title": with_exif(TEXT.encode(), xmp=xmp("no").replace(b"dc:description", b"dc:title")),
    "XMP over EXIF": with_exif("older", xmp=xmp(TEXT)),
    "XMP on two lines": saved(SMALL, "WEBP", xmp=xmp(TEXT.replace(" ", "\n", 1))),
    "XMP in PNG": with_png_text("XML:com.adobe.xmp", xmp(TEXT).decode()),
    "PNG's own": with_png_text("Description", TEXT),
    "EXIF under stock XMP": with_exif(TEXT.encode(), xmp=xmp("SONY DSC")),
    "EXIF under broken XMP": with_exif(TEXT.encode(), xmp=b"<open"),
}


@pytest.mark.parametrize("where", INSIDE)
def test_a_description_inside_a_picture_is_its_caption(tmp_path, where):
    assert caption(tmp_path, {"a.jpg": INSIDE[where]}) == TEXT


@pytest.mark.parametrize(
    ("comment", "text"),
    [
        (b"JIS\0\0\0\0\0" + "海辺の犬".encode("iso2022_jp")[3:-3], "海辺の犬"),
        *((junk, "") for junk in (bytes(264), b"ASCII\0\0\0   ", b"ASCII\0\0\0Screenshot")),
        *((junk, "") for junk in (bytes(8) + b"\xff\x81ab", b"\x12\xf8\x0f;", bytes(8) + b"\x01\x02ab")),
    ],
)
def test_a_user_comment_counts_only_if_it_is_text(tmp_path, comment, text):
    assert caption(tmp_path, {"a.jpg": with_comment(comment)}) == text


def test_a_placed_pictures_description_and_keywords_are_not_the_files_own(tmp_path):
    placed = b"""<mm:Pantry xmlns:mm="http://ns.adobe.com/xap/1.0/mm/"><rdf:Bag><rdf:li>
    <rdf:Description dc:title="stock"><dc:description>stock</dc:description><dc:subject>stock</dc:subject>
    </rdf:Description></rdf:li></rdf:Bag></mm:Pantry><dc:description>"""
    own = xmp(TEXT).replace(b"<dc:description>", placed)
    write(tmp_path, {"a.jpg": saved(SMALL, "JPEG", xmp=own), "b.jpg": "x", "b.xmp": own})
    assert read(tmp_path)[0] == [("a.jpg", TEXT, ()), ("b.jpg", TEXT, ())]


@pytest.mark.parametrize("make", [with_exif, with_iptc])
def test_a_code_page_inside_a_picture_must_be_named_and_spoils_no_utf8(tmp_path, make):
    old, new = make("£5".encode("cp1252")), make("£6".encode())
    write(tmp_path, {"a.jpg": old, "b.jpg": new, "c.jpg": old, "c.txt": "typed"})
    rows, (cause,) = read(tmp_path)
    assert rows == [("b.jpg", "£6", ()), ("c.jpg", "typed", ())] and "such as cp1252" in cause
    assert "--encoding" in hint_of(cause)
    assert read(tmp_path, encoding="cp1252") == ([("a.jpg", "£5", ()), *rows], [])


@pytest.mark.parametrize(
    "text",
    [
        *("OLYMPUS DIGITAL CAMERA         ", "KONICA MINOLTA DIGITAL CAMERA", "SONY DSC", "   ", "default"),
        *("SAMSUNG CAMERA PICTURES", "<KENOX S630  / Samsung S630>", "DCIM\\100GOPRO", "Created with GIMP"),
        *("_cuva", "HELLOMOTO", "rhdr", "cof_soft", "LEAD Technologies Inc. V1.01", '{"shape": [3, 4]}'),
        *("File written by Adobe Photoshop. 4.0", "User comments"),
        *("Type=N, Mode=P, DE=None", "ImageJ=1.53t\nunit=micron", "filter: 0; module: photo; touch: 1;"),
    ],
)
def test_a_cameras_stock_text_is_no_caption(tmp_path, text):
    assert (
        caption(tmp_path, {"a.jpg": with_exif(text), "a.jpg.json": json.dumps({"description": text})}) == ""
    )


@pytest.mark.parametrize(
    "text",
    [
        *("My new digital camera", "A digital camera", "Samsung store", "🐕", "sky", "BMW", "[1945, Berlin]"),
        *("Lead technician at work", "E=mc2 on a blackboard", "Left: Anna; middle: Bob; right: Carl"),
        *("Created with GIMP by my daughter", "Final score: 3, a good day"),
    ],
)
def test_a_caption_may_speak_of_cameras(tmp_path, text):
    assert caption(tmp_path, {"a.jpg": with_exif(text.encode())}) == text


@pytest.mark.parametrize(
    ("picture", "sidecar"),
    [
        ("a.jpg", "a.json"),
        ("a.JPG", "a.jpg.json"),
        ("a.jpg", "a.jpg.supplemental-metadata.json"),
        ("a.b.jpg", "a.b.jpg.supplemental-me.json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a (1).jpg", "a (1).jpg.supplemental-metadata.json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("a-1-modifié.jpg", "a-1.jpg.supplemental-metadata.json"),
        ("a-ha editado(1).jpg", "a.jpg(1).json"),
        ("a-編集済み.jpg", "a.jpg.json"),
        ("x" * 47 + ".jpg", "x" * 46 + ".json"),
    ],
)
def test_google_takeouts_file_is_found_under_each_of_its_names(tmp_path, picture, sidecar):
    record = json.dumps({"title": picture, "description": TEXT, "people": [{"name": "x"}]})
    album = json.dumps({"title": "Album", "description": "no"})
    assert caption(tmp_path, {picture: with_exif("older"), sidecar: record, "metadata.json": album}) == TEXT
    assert read(tmp_path / picture)[0] == [(picture, TEXT, ())]


@pytest.mark.parametrize("stem", [*("x" * length for length in range(18, 50)), "x" * 40 + ".app.shop"])
def test_takeouts_twins_keep_their_own_captions_wherever_the_name_is_cut(tmp_path, stem):
    cut = f"{stem}.jpg.supplemental-metadata"[:46]
    captions = {"": "first", "(1)": "second", "-edited(1)": "second", "(2)": ""}
    write(tmp_path, {f"{stem}{end}.jpg": "x" for end in captions})
    write(tmp_path, {f"{cut}{end}.json": json.dumps({"description": captions[end]}) for end in ("", "(1)")})
    expected = sorted((f"{stem}{end}.jpg", text, ()) for end, text in captions.items())
    assert sorted(read(tmp_path)[0]) == expected
    assert [read(tmp_path / name)[0][0] for name, _, _ in expected] == expected


@pytest.mark.parametrize("is_zipped", [True, False])
def test_takeouts_file_may_lie_in_another_part(tmp_path, is_zipped):
    record = json.dumps({"description": TEXT})
    parts = [{"2020/a.jpg": "x", "2021/a.jpg": "x"}, {"2020/a.jpg.json": record}]
    for number, part in enumerate(parts):
        files = {f"Takeout/Google Fotos/{name}": content for name, content in part.items()}
        zipped(tmp_path / f"{number}.zip", files) if is_zipped else write(tmp_path / str(number), files)
    assert [text for _, text, _ in read(tmp_path)[0]] == [TEXT, ""]


KEYWORDS = xmp("dog").replace(b"dc:description", b"dc:subject").replace(b"anders", "café".encode())


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": saved(SMALL, "JPEG", xmp=KEYWORDS)},
        {"a.jpg": with_iptc(b"dog", "café".encode(), number=25)},
        {"a.jpg": with_exif("dog; café\0".encode("utf-16-le"), 0x9C9E)},
        {"a.jpg": "x", "a.xmp": KEYWORDS},
    ],
)
def test_keywords_are_labels_wherever_the_caption_is(tmp_path, files):
    assert read(write(tmp_path, files | {"a.txt": "typed"}))[0] == [("a.jpg", "typed", ("dog", "café"))]


def test_a_typed_caption_comes_first_and_an_empty_one_gives_way(tmp_path):
    assert caption(tmp_path, {"a.jpg": with_exif("inside"), "a.jpg.json": '{"description": ""}'}) == "inside"
    assert caption(tmp_path, {"a.xmp": xmp("beside")}) == "beside"
    assert caption(tmp_path, {"a.txt": "typed"}) == "typed"
    assert read(tmp_path / "a.jpg") == ([("a.jpg", "typed", ())], [])
