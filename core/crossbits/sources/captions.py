"""Captions and keywords that are kept inside a picture, or in a file beside it."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin, TiffImagePlugin, TiffTags

from crossbits.features.pictures import PICTURE_FAULTS, PICTURE_SUFFIXES, open_picture
from crossbits.sources.grids import CAPTION_KEYS, LIST_SEPARATOR, cell_of
from crossbits.sources.listing import folded, last_part, suffix_of
from crossbits.sources.rows import tidy
from crossbits.sources.text_files import NAME_IT, WrongEncoding, decode, is_utf8, read_text
from crossbits.sources.text_tables import parse_json

SIDECAR_SUFFIXES = (".txt", ".caption", ".json", ".xmp", ".cls")  # an earlier one's caption is preferred
# Google Takeout names dog(1).jpg's file dog.jpg.supplemental-metadata(1).json, and cuts long names short.
_SUPPLEMENT, _LONGEST = ".supplemental-metadata", 46
_SUPPLEMENTED = re.compile(r"(.+)(\.(?!s)\w+)(\.[a-z-]*)?(\(\d+\))?")
_EDITED = re.compile(r"-[^-\d/.()_]+(?=(\(\d+\))?\.\w+$)")  # "-edited", in the account's language
_TWIN = re.compile(r"\(\d+\)(?=\.\w+$)")
_PART = re.compile(r"^(.*/)?takeout[^/]*/")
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
Told: TypeAlias = tuple[str, list[str]]
"""A file's text, with a caption a line, and its labels."""

_MOST_SIDECAR_BYTES = 10_000_000
_DUBLIN_CORE, _RDF = "{http://purl.org/dc/elements/1.1/}", "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_IPTC_TITLE, _IPTC_KEYWORDS, _IPTC_HEADLINE, _IPTC_CAPTION = (2, 5), (2, 25), (2, 105), (2, 120)

# Pillow drops tags of Exif 3's UTF-8 type, 129, and has no public way to add it. It is stored as ASCII is.
_LOADERS = TiffImagePlugin.ImageFileDirectory_v2._load_dispatch


def pair_sidecars(names: list[str], *, in_tar: bool = False) -> dict[str, list[str]]:
    """Return each picture with the files that belong to it, the preferred first."""
    suffixes = list(map(suffix_of, names))
    paired: dict[str, list[str]] = {}
    kinds: dict[str, dict[str, str]] = {suffix: {} for suffix in SIDECAR_SUFFIXES}
    for name, suffix in zip(names, suffixes, strict=True):
        if suffix in PICTURE_SUFFIXES:
            paired[name] = []
        elif suffix in kinds:
            kinds[suffix][folded(name).rpartition(".")[0]] = name
    takeout = {key: name for stem, name in kinds[".json"].items() for key in _takeout_keys(_in_export(stem))}
    present = [(files, suffix == ".json") for suffix, files in kinds.items() if files]
    for picture, own in paired.items() if present else ():
        key = folded(picture)
        for files, is_json in present:
            file = files.get(key) or (is_json and takeout.get(_in_export(key)))
            file = file or files.get(key.rpartition(".")[0])
            if file := file or (is_json and _takeout_file(_in_export(key), takeout)):
                own.append(file)
    if in_tar:
        _pair_by_first_dot(paired, [name for files in kinds.values() for name in files.values()])
    return paired


def sidecars_of(picture: Path) -> list[str]:
    """Return one picture's files. Their names are tried in turn, since its folder may hold thousands."""
    stems = {picture.name, picture.stem}
    stems |= {unicodedata.normalize(form, stem) for stem in stems for form in ("NFC", "NFD")}
    stems |= {stem.lower() for stem in stems}
    tried = {stem + end for stem in stems for suffix in SIDECAR_SUFFIXES for end in (suffix, suffix.upper())}
    for name in {picture.name, _EDITED.sub("", picture.name)}:
        for number in {"", *_TWIN.findall(name)}:
            whole = name.replace(f"{number}.", ".") + _SUPPLEMENT
            lengths = {*range(len(whole) - len(_SUPPLEMENT), len(whole) + 1), _LONGEST}
            tried |= {f"{whole[:length]}{number}.json" for length in lengths}
    prefix = os.path.join(picture.parent, "")  # noqa: PTH118
    found = sorted(name for name in tried if os.access(prefix + name, os.F_OK))
    return pair_sidecars([picture.name, *found])[picture.name]


def _in_export(name: str) -> str:
    """Return a name from its Takeout folder on, since a photo and its JSON may lie in different parts."""
    return _PART.sub("/", name) if "takeout" in name else name


def _takeout_keys(stem: str) -> list[str]:
    """Return the name of a JSON file of Takeout, as it is and without what is left of the supplement."""
    if (match := _SUPPLEMENTED.fullmatch(stem)) and _SUPPLEMENT.startswith(match[3] or ""):
        return [stem, f"{match[1]}{match[2]}{match[4] or ''}"]
    return [stem]


def _takeout_file(picture: str, files: dict[str, str]) -> str | None:
    """Return the file of a picture, or of the one that it was edited from. The number follows the cut."""
    end = picture.rfind("/") + 1 + _LONGEST
    for name in (picture, _EDITED.sub("", picture)):
        cut, number = _TWIN.sub("", name)[:end], "".join(_TWIN.findall(name))
        if file := files.get(cut + number):
            return file
        # The number may be part of the photo's own name. If it is cut off, though, the file is its twin's.
        if name[:end] != cut and (file := files.get(name[:end])):
            return file
    return None


def _pair_by_first_dot(paired: dict[str, list[str]], sidecars: list[str]) -> None:
    """Hand out the files that are left by WebDataset's rule: a sample's key ends at the first dot."""

    def key(name: str) -> str:
        return name.removesuffix(last_part(name).partition(".")[2])

    taken, left = {file for files in paired.values() for file in files}, dict[str, list[str]]()
    for name in sorted(sidecars, key=lambda name: not any(f".{word}" in name for word in CAPTION_KEYS)):
        if name not in taken:
            left.setdefault(key(name), []).append(name)
    for picture, own in paired.items():
        own += left.get(key(picture), [])


def is_machine_text(text: str) -> bool:
    """Return whether a description is structured data, a list of settings, or stock words."""
    fields = [field.strip() for field in re.split(r"[;,|\n]|\s(?=[\w.]+=)", text) if field.strip()]
    n_settings = sum(bool(_SETTING.fullmatch(field)) for field in fields)
    line = " ".join(text.split())
    return n_settings > max(1, len(fields) / 2) or bool(_STRUCTURED.fullmatch(line) or _STOCK.fullmatch(line))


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
