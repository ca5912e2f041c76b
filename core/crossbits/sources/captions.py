"""Read a picture's captions and keywords, from inside it and from its sidecars, the files beside it."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from posixpath import basename
from typing import Any

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin, TiffImagePlugin, TiffTags

from crossbits.features.pictures import PICTURE_FAULTS, open_picture, pillow_settings
from crossbits.sources.grids import CAPTION_KEYS, LIST_SEPARATOR, cell_of, parse_json
from crossbits.sources.listing import folded, is_picture, suffix_of
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import WrongEncoding, decode, is_utf8, read_text
from crossbits.utils.grouping import group_by, union
from crossbits.utils.messages import hinted

_SIDECAR_SUFFIXES = (".txt", ".caption", ".json", ".xmp", ".cls")  # an earlier one's caption is preferred
_MOST_SIDECAR_BYTES = 10_000_000
# Google Takeout names dog(1).jpg's file dog.jpg.supplemental-metadata(1).json, and cuts long names short.
_SUPPLEMENT = ".supplemental-metadata"
_LONGEST = 46
_SUPPLEMENTED = re.compile(r"(.+)(\.(?!s)\w+)(\.[a-z-]*)?(\(\d+\))?")
_EDITED = re.compile(r"-[^-\d/.()_]+(?=(\(\d+\))?\.\w+$)")  # "-edited", in the account's language
_COPY_NUMBER = re.compile(r"\(\d+\)(?=\.\w+$)")
_TAKEOUT_PART = re.compile(r"^(.*/)?takeout[^/]*/")  # a photo and its JSON may be in different parts
# What cameras and programs write in place of a caption.
_STRUCTURED = re.compile(r"""(?s)\{\s*(["'].*)?\}|\[\s*[\[{"\d].*[\]}"\d]\s*\]|<.*>""")  # JSON or XML
_SETTING = re.compile(r"[\w.-]+ ?=.*|[\w .-]+: ?[-(\[]?(\d[^a-zA-Z]*|null|true|false)")
_STOCK = re.compile(
    r"""(?ix)
      (?-i:([A-Z]{2,}\s){0,2}) digital\s(still\s?)?(camera|image)(\s[\w-]*\d[\w-]*)? | sony\sdsc | hellomoto
    | samsung(\s(csc|camera\spictures|techwin.*|digimax.*))? | (back|front)\scamera | my\sbeautiful\spicture
    | dcim[\\/].* | default | screenshot | untitled | (binary|user)\scomments? | applemark | [-.?\s]*
    | lead\stechnologies\sinc\.\sv[\d.]+ | created\swith\s(the\s)?gimp(\son\sa\smac)?
    | processed\swith\s(vsco|snapseed|moldiv).* | exif_jpeg_\w+ | (img|dsc[fn]?|pxl)_?\d[\d_]*(\.\w+)?
    | _[a-z\d_]+ | [\w.-]+=\S+ | file\swritten\sby\sadobe\sphotoshop.*
    # The codes of phones' shooting modes, most of which have no vowel.
    | (?-i: [b-df-hj-np-tv-xz]{3,6} | (dav|cof|mde|bty|nor|edf|dig)(_\w+)? | oz(nor|edf)\w* )
    """
)
_DUBLIN_CORE, _RDF = "{http://purl.org/dc/elements/1.1/}", "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_IPTC_TITLE, _IPTC_KEYWORDS, _IPTC_HEADLINE, _IPTC_CAPTION = (2, 5), (2, 25), (2, 105), (2, 120)

# Pillow drops tags of Exif 3's UTF-8 type, 129, and has no public way to add it. It is stored as ASCII is.
_LOADERS = TiffImagePlugin.ImageFileDirectory_v2._load_dispatch
_LOADERS.setdefault(129, _LOADERS[TiffTags.ASCII])


def pair_sidecars(names: Sequence[str], *, in_tar: bool = False) -> dict[str, list[str]]:
    """Return each picture among the names with its sidecars, the preferred first."""
    paired: dict[str, list[str]] = {name: [] for name in names if is_picture(name)}
    by_suffix = group_by((suffix_of(name), name) for name in names if name not in paired)
    sidecars: list[str] = []
    for suffix in filter(by_suffix.get, _SIDECAR_SUFFIXES):
        by_stem = {folded(name).rpartition(".")[0]: name for name in by_suffix[suffix]}
        sidecars += by_stem.values()
        takeout = _takeout_index(by_stem) if suffix == ".json" else {}
        for picture, own in paired.items():
            key = folded(picture)
            exported = _TAKEOUT_PART.sub("/", key) if takeout else key
            file = by_stem.get(key) or takeout.get(exported) or by_stem.get(key.rpartition(".")[0])
            if file := file or (_takeout_file(exported, takeout) if takeout else ""):
                own.append(file)
    if in_tar:  # the files that are left go by WebDataset's rule
        taken = set().union(*paired.values())
        sidecars.sort(key=lambda name: not any(f".{word}" in name for word in CAPTION_KEYS))
        left = group_by((_sample_key(name), name) for name in sidecars if name not in taken)
        for picture, own in paired.items():
            own += left.get(_sample_key(picture), [])
    return paired


def _sample_key(name: str) -> str:
    return name.removesuffix(basename(name).partition(".")[2])  # which ends at the first dot


def _takeout_index(by_stem: dict[str, str]) -> dict[str, str]:
    """Return JSON files by their names, with and without what is left of the supplement."""
    index = {}
    for whole, name in by_stem.items():
        stem = _TAKEOUT_PART.sub("/", whole)
        index[stem] = name
        if (match := _SUPPLEMENTED.fullmatch(stem)) and _SUPPLEMENT.startswith(match[3] or ""):
            index[f"{match[1]}{match[2]}{match[4] or ''}"] = name
    return index


def _takeout_file(picture: str, index: dict[str, str]) -> str:
    """Return the file of a picture, or of the one that it was edited from. The number follows the cut."""
    end = picture.rfind("/") + 1 + _LONGEST
    for name in (picture, _EDITED.sub("", picture)):
        cut = _COPY_NUMBER.sub("", name)[:end]
        if file := index.get(cut + "".join(_COPY_NUMBER.findall(name))):
            return file
        # The number may be part of the photo's own name. If it is cut off, though, the file is another's.
        if name[:end] != cut and (file := index.get(name[:end])):
            return file
    return ""


def sidecars_of(picture: Path) -> list[str]:
    """Return one picture's sidecars. Their names are tried in turn, since its folder may hold thousands."""
    stems = {picture.name, picture.stem}
    stems |= {unicodedata.normalize(form, stem) for stem in stems for form in ("NFC", "NFD")}
    stems |= {stem.lower() for stem in stems}
    tried = {stem + end for stem in stems for suffix in _SIDECAR_SUFFIXES for end in (suffix, suffix.upper())}
    for name in {picture.name, _EDITED.sub("", picture.name)}:
        for number in {"", *_COPY_NUMBER.findall(name)}:
            whole = name.replace(f"{number}.", ".") + _SUPPLEMENT
            lengths = {*range(len(whole) - len(_SUPPLEMENT), len(whole) + 1), _LONGEST}
            tried |= {f"{whole[:length]}{number}.json" for length in lengths}
    found = sorted(name for name in tried if os.access(picture.parent / name, os.F_OK))
    return pair_sidecars([picture.name, *found])[picture.name]


def read_captions(folder: Path, files: Sequence[str], encoding: str | None) -> tuple[str, tuple, bool] | None:
    """Return the first text in some files, all their keywords, and whether the text is inside a picture.

    None means that they have neither, as most photos do.
    """
    text, keywords = "", tuple[str, ...]()
    is_embedded = False
    for file in files:
        if is_picture(file):
            own, labels = read_embedded(folder / file, encoding, not text)
            is_embedded = bool(own)
        elif not text or suffix_of(file) in (".xmp", ".cls"):  # the others have no keywords to add
            own, labels = _read_sidecar(folder / file, tidy(file), encoding)
        else:
            continue
        text, keywords = text or own, union(keywords, labels)
    return (text, keywords, is_embedded) if text or keywords else None


def caption_lines(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split("\n"))))


def _read_sidecar(path: Path, name: str, encoding: str | None) -> tuple[str, list[str]]:
    suffix = path.suffix.lower()
    if suffix not in (".json", ".xmp"):
        text = tidy(read_text(path, encoding, name, _MOST_SIDECAR_BYTES))
        return ("", [text]) if text and suffix == ".cls" else (text, [])  # .cls is WebDataset's class
    try:
        text = read_text(path, None, name, _MOST_SIDECAR_BYTES)
    except WrongEncoding as error:
        raise ValueError(f"{name}, line {error.number}: not valid UTF-8, as its format requires.") from None
    if suffix == ".xmp":
        xmp = _dublin_core(text)
        return _first_caption(xmp["description"][:1] + xmp["title"][:1]), xmp["subject"]
    record = parse_json(text, path.name)
    keys = [key for key in (*CAPTION_KEYS, "captions") if isinstance(record, dict) and record.get(key)]
    captions = cell_of(record[keys[0]]).split(LIST_SEPARATOR) if keys else []
    return "\n".join(_first_caption([caption]) for caption in captions), []


def read_embedded(path: Path, encoding: str | None, needs_caption: bool) -> tuple[str, list[str]]:
    """Return the caption and keywords inside a picture. A damaged one is reported by feature extraction."""
    captions, keywords = list[str | bytes](), list[str | bytes]()
    with suppress(*PICTURE_FAULTS), pillow_settings(), path.open("rb") as file:
        captions, keywords = _metadata(open_picture(file), tidy(path.name))

    def decoded(fields: list[str | bytes]) -> Iterator[str]:  # lazily, so an unused field cannot fail
        return (tidy(one if isinstance(one, str) else one.decode(encoding or "utf-8")) for one in fields)

    try:
        caption = _first_caption(decoded(captions)) if needs_caption else ""
        return caption, list(filter(None, decoded(keywords)))
    except UnicodeError:
        cause = f"The caption or a keyword inside it is not valid {encoding or 'utf-8'}."
        remedy = "Save it again in a photo editor, or name its encoding, such as cp1252."
        raise ValueError(hinted(f"{cause} {remedy}", WrongEncoding.hint)) from None


def _metadata(picture: Image.Image, name: str) -> tuple[list[str | bytes], list[str | bytes]]:
    """Return a picture's possible captions, the best first, and its keywords. What is not UTF-8 is bytes."""

    def texts(read: Callable[[], Any]) -> list[Any]:
        with suppress(*PICTURE_FAULTS, KeyError, AttributeError):  # absent, or of the wrong type
            values = read()
            return [_as_text(value) for value in (values if isinstance(values, list) else [values])]
        return []

    def exif(tag: int) -> list[Any]:
        return texts(lambda: _exif_text(picture, tag))

    def iptc(key: tuple[int, int]) -> list[Any]:
        return texts(lambda: (IptcImagePlugin.getiptcinfo(picture) or {})[key])  # type: ignore[arg-type]

    tags = ExifTags.Base
    xmp = _dublin_core(picture.info.get("xmp", ""))
    # Descriptions and then titles, each in the order that editors keep them up to date.
    captions = xmp["description"][:1] + iptc(_IPTC_CAPTION) + exif(tags.ImageDescription)
    captions += exif(tags.XPTitle) + exif(tags.XPComment) + texts(lambda: picture.info["Description"])
    captions += xmp["title"][:1] + iptc(_IPTC_HEADLINE) + iptc(_IPTC_TITLE)
    captions += texts(lambda: picture.info["Title"])
    captions += texts(lambda: _user_comment(picture))  # last, as programs write most of these
    make, model = ("".join(map(str, exif(tag))) for tag in (tags.Make, tags.Model))
    filled_in = {name, name.rpartition(".")[0], make, model, f"{make} {model}"}  # by programs
    keywords = xmp["subject"] or iptc(_IPTC_KEYWORDS) or "".join(map(str, exif(tags.XPKeywords))).split(";")
    return [text for text in captions if text not in filled_in], list(keywords)


def _as_text(value: str | bytes) -> str | bytes:
    if isinstance(value, str):
        return tidy(value)
    value = value.partition(b"\0")[0]  # cameras leave anything behind the end
    return tidy(value.decode()) if is_utf8(value) else value


def _exif_text(picture: Image.Image, tag: int) -> str | bytes:
    value = Image.Image.getexif(picture)[tag]  # the PNG plugin's own would decode all the pixels
    # Pillow decodes text as Latin-1, and leaves Windows' tags as bytes.
    return value.encode("latin-1") if isinstance(value, str) else bytes(value).decode("utf-16-le")


def _user_comment(picture: Image.Image) -> str:
    """Return EXIF's UserComment, whose first eight bytes name its encoding."""
    exif = Image.Image.getexif(picture)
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
        # Only the top level is the file's own. Deeper ones are about the pictures that were placed in it.
        for own in next(ElementTree.fromstring(packet).iter(_RDF + "RDF"), ()) if packet else ():
            for name, values in found.items():
                element = own.find(tag := _DUBLIN_CORE + name)
                texts = [own.get(tag, "")] if element is None else element.itertext()
                values += filter(None, map(tidy, texts))
    return found


def _first_caption(texts: Iterable[str]) -> str:
    """Return on one line the first text that is not structured data, a list of settings or stock words."""
    for text in texts:
        line = " ".join(text.split())
        fields = [field.strip() for field in re.split(r"[;,|\n]|\s(?=[\w.]+=)", text) if field.strip()]
        is_settings = sum(bool(_SETTING.fullmatch(field)) for field in fields) > max(1, len(fields) / 2)
        if not (is_settings or _STRUCTURED.fullmatch(line) or _STOCK.fullmatch(line)):
            return line
    return ""
