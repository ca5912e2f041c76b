"""Captions and keywords that are kept inside a picture, or in a file beside it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin, TiffImagePlugin, TiffTags

from crossbits.features.pictures import PICTURE_FAULTS, open_picture
from crossbits.sources.cells import CAPTION_KEYS, LIST_SEPARATOR, cell_of
from crossbits.sources.json_tables import parse_json
from crossbits.sources.machine_text import is_machine_text
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import NAME_IT, WrongEncoding, decode, is_utf8, read_text

Told: TypeAlias = tuple[str, list[str]]
"""A file's text, with a caption a line, and its labels."""

_MOST_SIDECAR_BYTES = 10_000_000
_DUBLIN_CORE, _RDF = "{http://purl.org/dc/elements/1.1/}", "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_IPTC_TITLE, _IPTC_KEYWORDS, _IPTC_HEADLINE, _IPTC_CAPTION = (2, 5), (2, 25), (2, 105), (2, 120)

# Pillow drops tags of Exif 3's UTF-8 type, 129, and has no public way to add it. It is stored as ASCII is.
_LOADERS = TiffImagePlugin.ImageFileDirectory_v2._load_dispatch
_LOADERS.setdefault(129, _LOADERS[TiffTags.ASCII])


def read_sidecar(path: Path, name: str, encoding: str | None) -> Told:
    """Return the captions and labels in a file beside a picture, which messages call `name`."""
    suffix = path.suffix.lower()
    if suffix not in (".json", ".xmp"):
        text = tidy(read_text(path, encoding, name, _MOST_SIDECAR_BYTES))
        return ("", [text]) if text and suffix == ".cls" else (text, [])  # .cls is WebDataset's class
    try:
        text = read_text(path, None, name, _MOST_SIDECAR_BYTES)
    except WrongEncoding as error:
        raise ValueError(
            f"{name}, line {error.number}: not valid UTF-8, which its format requires."
        ) from None
    if suffix == ".xmp":
        xmp = _dublin_core(text)
        return _caption(xmp["description"][:1] + xmp["title"][:1]), xmp["subject"]
    record = parse_json(text, path.name)
    keys = [key for key in (*CAPTION_KEYS, "captions") if isinstance(record, dict) and record.get(key)]
    captions = cell_of(record[keys[0]]).split(LIST_SEPARATOR) if keys else []
    return "\n".join(_caption([caption]) for caption in captions), []


def read_embedded(path: str, encoding: str | None, needs_caption: bool) -> Told:
    """Return a picture's caption and keywords. One that cannot be read is reported when it is described."""
    captions, keywords = list[str | bytes](), list[str | bytes]()
    with suppress(*PICTURE_FAULTS), open(path, "rb") as file:  # noqa: PTH123
        captions, keywords = _fields(open_picture(file), tidy(Path(path).name))

    def decoded(fields: list[str | bytes]) -> Iterator[str]:  # lazily, so an unused field cannot fail
        for field in fields:
            try:
                yield tidy(field if isinstance(field, str) else field.decode(encoding or "utf-8"))
            except UnicodeError:
                raise ValueError(
                    f"The caption or a keyword inside it is not valid {encoding or 'utf-8'}. "
                    f"Save it again in a photo editor, or {NAME_IT}."
                ) from None

    return _caption(decoded(captions)) if needs_caption else "", list(filter(None, decoded(keywords)))


def _fields(picture: Image.Image, name: str) -> tuple[list[str | bytes], list[str | bytes]]:
    """Return a picture's possible captions, the best first, and its keywords. What is not UTF-8 is bytes."""

    def texts(read: Callable[[], Any]) -> list[Any]:
        with suppress(*PICTURE_FAULTS, KeyError, AttributeError):  # absent, or of the wrong type
            values = value if isinstance(value := read(), list) else [value]
            return [tidy(one) if isinstance(one, str) else unmarked(one) for one in values]
        return []

    def unmarked(value: bytes) -> str | bytes:
        value = value.partition(b"\0")[0]  # cameras leave anything behind the end
        return tidy(value.decode()) if is_utf8(value) else value

    def exif(tag: int) -> list[Any]:
        def read() -> str | bytes:
            # Not the PNG plugin's own, which decodes all the pixels to look behind them.
            value = Image.Image.getexif(picture)[tag]
            # Pillow decodes text as Latin-1, and leaves Windows' tags as bytes.
            return value.encode("latin-1") if isinstance(value, str) else bytes(value).decode("utf-16-le")

        return texts(read)

    def iptc(key: tuple[int, int]) -> list[Any]:
        return texts(lambda: (IptcImagePlugin.getiptcinfo(picture) or {})[key])  # type: ignore[arg-type]

    tags, xmp = ExifTags.Base, _dublin_core(picture.info.get("xmp", ""))
    # Descriptions and then titles, each in the order that editors keep them up to date.
    places = [
        *(xmp["description"][:1], iptc(_IPTC_CAPTION), exif(tags.ImageDescription), exif(tags.XPTitle)),
        *(exif(tags.XPComment), texts(lambda: picture.info["Description"])),
        *(xmp["title"][:1], iptc(_IPTC_HEADLINE), iptc(_IPTC_TITLE), texts(lambda: picture.info["Title"])),
        texts(lambda: _user_comment(Image.Image.getexif(picture))),  # last, as programs write most of these
    ]
    make, model = ("".join(map(str, exif(tag))) for tag in (tags.Make, tags.Model))
    known = {name, name.rpartition(".")[0], make, model, f"{make} {model}"}  # which programs fill in
    keywords = xmp["subject"] or iptc(_IPTC_KEYWORDS) or "".join(map(str, exif(tags.XPKeywords))).split(";")
    return [text for place in places for text in place if text not in known], list(keywords)


def _user_comment(exif: Image.Exif) -> str:
    """Return EXIF's UserComment, whose first eight bytes name its encoding."""
    value = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment]
    value = value.encode("latin-1") if isinstance(value, str) else value
    code, data = value[:8].rstrip(b"\0 "), value[8:]
    if code == b"UNICODE":
        text = decode(data, "UserComment", "utf-16-le" if exif.endian == "<" else "utf-16-be")
    elif code == b"JIS":
        text = (b"\x1b$B" + data.rstrip(b"\0 ")).decode("iso2022_jp")  # the escape selects JIS X 0208
    else:
        text = (data if code in (b"ASCII", b"") else value).partition(b"\0")[0].decode()
    text = text.partition("\0")[0]
    return "" if re.search(r"[\x01-\x08\x0e-\x1f]", text) else text  # a camera's own data


def _dublin_core(xmp: Any) -> dict[str, list[str]]:
    """Return XMP's keywords, and its description and title in each language, the default first."""
    found: dict[str, list[str]] = {"description": [], "title": [], "subject": []}
    with suppress(SyntaxError, ValueError, TypeError, LookupError):
        packet = xmp.strip(b"\0 \r\n") if isinstance(xmp, bytes) else str(xmp).strip()
        # Only the top level is the file's own. Deeper ones describe the pictures that were placed in it.
        for own in next(ElementTree.fromstring(packet).iter(_RDF + "RDF"), ()) if packet else ():
            for name, values in found.items():
                element = own.find(tag := _DUBLIN_CORE + name)
                texts = [own.get(tag, "")] if element is None else element.itertext()
                values += filter(None, map(tidy, texts))
    return found


def _caption(descriptions: Iterable[str]) -> str:
    """Return the first description that a person wrote, on one line."""
    return next((" ".join(text.split()) for text in descriptions if not is_machine_text(text)), "")
