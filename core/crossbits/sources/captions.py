"""Captions and keywords that are kept inside a picture, or in a file beside it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin

from crossbits.features.pictures import PICTURE_FAULTS, open_picture
from crossbits.sources.cells import CAPTION_KEYS, LIST_SEPARATOR, cell_of
from crossbits.sources.json_tables import parse_json
from crossbits.sources.machine_text import is_machine_text
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import decode, read_text

Told: TypeAlias = tuple[str, list[str], list[str]]
"""What a file tells: its text with a caption a line, its labels, and doubts about its encoding."""

_MOST_SIDECAR_BYTES = 10_000_000
_DUBLIN_CORE = "{http://purl.org/dc/elements/1.1/}"
_IPTC_TITLE, _IPTC_KEYWORDS, _IPTC_HEADLINE, _IPTC_CAPTION = (2, 5), (2, 25), (2, 105), (2, 120)


def read_sidecar(path: Path, encoding: str | None) -> Told:
    """Return what a file beside a picture tells."""
    suffix = path.suffix.lower()
    text, doubts = read_text(path, None if suffix in (".json", ".xmp") else encoding, _MOST_SIDECAR_BYTES)
    if suffix == ".json":
        record = parse_json(text, path.name)
        keys = [key for key in (*CAPTION_KEYS, "captions") if isinstance(record, dict) and record.get(key)]
        captions = cell_of(record[keys[0]]).split(LIST_SEPARATOR) if keys else []
        return "\n".join(_caption([caption]) for caption in captions), [], doubts
    if suffix == ".xmp":
        xmp = _dublin_core(text)
        return _caption(xmp["description"][:1] + xmp["title"][:1]), xmp["subject"], doubts
    if suffix == ".cls":  # WebDataset's class
        return "", [tidy(text)] if tidy(text) else [], doubts
    return tidy(text), [], doubts


def read_embedded(path: str) -> Told:
    """Return what a picture's XMP, IPTC and EXIF tell. One that cannot be read is reported when described."""
    with suppress(*PICTURE_FAULTS), open(path, "rb") as file:  # noqa: PTH123
        return _told_by(open_picture(file), tidy(Path(path).name))
    return "", [], []


def _told_by(picture: Image.Image, name: str) -> Told:
    doubts = {}

    def texts(read: Callable[[], Any]) -> list[str]:
        with suppress(*PICTURE_FAULTS, KeyError, AttributeError):  # absent, or of the wrong type
            values = value if isinstance(value := read(), list) else [value]
            return [tidy(decoded(one) if isinstance(one, bytes) else one) for one in values]
        return []

    def decoded(value: bytes) -> str:
        text, doubt, _ = decode(value.rstrip(b"\0"))
        doubts[" ".join(tidy(text).split())] = doubt
        return text

    def exif(tag: int) -> list[str]:
        def read() -> str | bytes:
            # Not the PNG plugin's own, which decodes all the pixels to look behind them.
            value = Image.Image.getexif(picture)[tag]
            # Pillow decodes text as Latin-1, and leaves Windows' tags as bytes.
            return value.encode("latin-1") if isinstance(value, str) else bytes(value).decode("utf-16-le")

        return texts(read)

    def iptc(key: tuple[int, int]) -> list[str]:
        return texts(lambda: (IptcImagePlugin.getiptcinfo(picture) or {})[key])  # type: ignore[arg-type]

    tags, xmp = ExifTags.Base, _dublin_core(picture.info.get("xmp", ""))
    # Descriptions and then titles, each in the order that editors keep them up to date.
    places = [
        *(xmp["description"][:1], iptc(_IPTC_CAPTION), exif(tags.ImageDescription), exif(tags.XPTitle)),
        *(exif(tags.XPComment), texts(lambda: picture.info["Description"])),
        *(xmp["title"][:1], iptc(_IPTC_HEADLINE), iptc(_IPTC_TITLE), texts(lambda: picture.info["Title"])),
    ]
    make, model = "".join(exif(tags.Make)), "".join(exif(tags.Model))
    known = {name, name.rpartition(".")[0], make, model, f"{make} {model}"}  # which programs fill in
    caption = _caption(text for place in places for text in place if text not in known)
    keywords = xmp["subject"] or iptc(_IPTC_KEYWORDS) or "".join(exif(tags.XPKeywords)).split(";")
    labels = list(filter(None, map(tidy, keywords)))
    doubt = next(filter(None, map(doubts.get, [caption, *labels])), "")
    return caption, labels, [f"The caption in {name} {doubt}."] * bool(doubt)


def _dublin_core(xmp: Any) -> dict[str, list[str]]:
    """Return XMP's keywords, and its description and title in each language, the default first."""
    found: dict[str, list[str]] = {"description": [], "title": [], "subject": []}
    with suppress(SyntaxError, ValueError, TypeError, LookupError):
        packet = xmp.strip(b"\0 \r\n") if isinstance(xmp, bytes) else str(xmp).strip()
        for element in ElementTree.fromstring(packet).iter() if packet else ():
            for name, values in found.items():
                tag = _DUBLIN_CORE + name
                texts = element.itertext() if element.tag == tag else [element.get(tag, "")]
                values += filter(None, map(tidy, texts))
    return found


def _caption(descriptions: Iterable[str]) -> str:
    """Return the first description that a person wrote, on one line."""
    return next((" ".join(text.split()) for text in descriptions if not is_machine_text(text)), "")
