"""Which of the files beside a picture belong to it."""

import os
import re
import unicodedata
from pathlib import Path

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.cells import CAPTION_KEYS
from crossbits.sources.listing import folded, last_part, suffix_of

SIDECAR_SUFFIXES = (".txt", ".caption", ".json", ".xmp", ".cls")  # an earlier one's caption is preferred
# Google Takeout names dog(1).jpg's file dog.jpg.supplemental-metadata(1).json, and cuts long names short.
_SUPPLEMENT, _LONGEST = ".supplemental-metadata", 46
_SUPPLEMENTED = re.compile(r"(.+)(\.(?!s)\w+)(\.[a-z-]*)?(\(\d+\))?")
_EDITED = re.compile(r"-[^-\d/.()_]+(?=(\(\d+\))?\.\w+$)")  # "-edited", in the account's language
_TWIN = re.compile(r"\(\d+\)(?=\.\w+$)")
_PART = re.compile(r"^(.*/)?takeout[^/]*/")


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
