"""Captions that are kept inside a picture, or in a file beside it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin

from crossbits.features.pictures import PICTURE_FAULTS, open_picture
from crossbits.sources.cells import CAPTION_KEYS, LIST_SEPARATOR, cell_of
from crossbits.sources.json_tables import parse_json
from crossbits.sources.listing import folded, suffix_of
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import decode, read_text

SIDECAR_SUFFIXES = (".txt", ".caption", ".json", ".xmp", ".cls")  # an earlier one's caption is preferred
_MOST_SIDECAR_BYTES = 10_000_000
_IPTC_CAPTION = (2, 120)
_XMP_DESCRIPTION = "{http://purl.org/dc/elements/1.1/}description"
# Google Takeout names dog(1).jpg's file dog.jpg.supplemental-metadata(1).json, and cuts long names short.
_TAKEOUT = re.compile(r"(.+)(\.\w+)\.([a-z-]*)(\(\d+\))?|(.+)(\.\w+)()(\(\d+\))")
_TAKEOUT_LENGTH = 46
_STOCK_TEXT = re.compile(
    r"""(?ix)
      (?-i:([A-Z]{2,}\s){0,2}) digital\s(still\s?)?(camera|image)(\s[\w-]*\d[\w-]*)? | sony\sdsc | <[^>]*>
    | samsung(\s(csc|camera\spictures|techwin.*|digimax.*))? | (back|front)\scamera | my\sbeautiful\spicture
    | dcim[\\/].* | exif_jpeg_\w+ | default | screenshot | untitled | binary\scomment
    | applemark | lead\stech.*
    | created\swith\s(the\s)?gimp.* | processed\swith\s(vsco|snapseed|moldiv).* | (img|dsc[fn]?)_?\d+(\.\w+)?
    | dav | sdr | cof | mde | btr | bty | rbt | ptr | hdr(pl)? | nor | edf | dig | fbt | oznor\w* | [-.?\s]*
    """
)


def owners(sidecar: str) -> list[str]:
    """Return the folded names, with or without a suffix, of the pictures that a file may belong to."""
    stem = folded(sidecar).rpartition(".")[0]
    if suffix_of(sidecar) == ".json" and (match := _TAKEOUT.fullmatch(stem)):
        name, suffix, kind, number = match.groups("")[:4] if match[1] else match.groups("")[4:]
        if "supplemental-metadata".startswith(kind):
            return [stem, f"{name}{number}{suffix}"]
    return [stem]


def owner_names(picture: str) -> list[str]:
    """Return what `owners` may call a picture, the most exact first."""
    name = folded(picture)
    stem, start = name.rpartition(".")[0], name.rfind("/") + 1
    return [name, stem, name[: start + _TAKEOUT_LENGTH], stem.removesuffix("-edited") + name[len(stem) :]]


def read_sidecar(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    """Return the text in a file beside a picture, a caption a line, and notes on it."""
    suffix = path.suffix.lower()
    text, notes = read_text(path, None if suffix in (".json", ".xmp") else encoding, _MOST_SIDECAR_BYTES)
    if suffix == ".json":
        record = parse_json(text, path.name)
        keys = [key for key in (*CAPTION_KEYS, "captions") if isinstance(record, dict) and record.get(key)]
        captions = cell_of(record[keys[0]]).split(LIST_SEPARATOR) if keys else []
        return "\n".join(map(_caption, captions)), notes
    return (_caption(_xmp_description(text)) if suffix == ".xmp" else tidy(text)), notes


def read_embedded(path: str) -> tuple[str, list[str]]:
    """Return a picture's XMP, IPTC or EXIF description, and notes on it."""
    # A picture that cannot be read is reported when it is described.
    with suppress(*PICTURE_FAULTS), open(path, "rb") as file:  # noqa: PTH123
        for value in _descriptions(open_picture(file)):
            text, doubt, _ = decode(value.rstrip(b"\0")) if isinstance(value, bytes) else (value, "", False)
            if isinstance(text, str) and (caption := _caption(text)):
                return caption, [f"The caption in {tidy(Path(path).name)} {doubt}."] * bool(doubt)
    return "", []


def _descriptions(picture: Image.Image) -> Iterator[Any]:
    """Yield each place's value, in the order that editors keep them up to date."""

    def exif(tag: int) -> Any:
        # Not the PNG plugin's own, which decodes all the pixels to look behind them.
        return Image.Image.getexif(picture).get(tag)

    places: tuple[Callable[[], Any], ...] = (
        lambda: _xmp_description(picture.info["xmp"].rstrip(b"\0 ")),
        lambda: (IptcImagePlugin.getiptcinfo(picture) or {})[_IPTC_CAPTION],  # type: ignore[arg-type]
        lambda: exif(ExifTags.Base.ImageDescription).encode("latin-1"),  # as Pillow decoded it
        lambda: bytes(exif(ExifTags.Base.XPTitle)).decode("utf-16-le"),
        lambda: bytes(exif(ExifTags.Base.XPComment)).decode("utf-16-le"),
        lambda: picture.info["Description"],  # PNG's own
    )
    for read in places:
        with suppress(*PICTURE_FAULTS, KeyError, AttributeError):  # absent, or of the wrong type
            yield read()


def _xmp_description(xml: str | bytes) -> str:
    with suppress(SyntaxError, ValueError):
        for element in ElementTree.fromstring(xml.strip()).iter():
            if element.tag == _XMP_DESCRIPTION:  # one text for each language, the default first
                return next(filter(str.strip, element.itertext()), "")
            if _XMP_DESCRIPTION in element.attrib:
                return element.get(_XMP_DESCRIPTION)
    return ""


def _caption(description: str) -> str:
    """Return a description on one line, or nothing if a camera or a program wrote it."""
    text = " ".join(tidy(description).split())
    return "" if _STOCK_TEXT.fullmatch(text) else text
