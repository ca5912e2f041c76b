"""List the files under a folder, and compare their names.

Paths are plain strings here, because pathlib would take most of the time on a large folder.
"""

import math
import os
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.rows import Skipped, cause_of, tidy
from crossbits.utils.grouping import group_by

# What macOS, Windows, Linux, Synology and QNAP keep among a user's files.
_CLUTTER = {
    *("__macosx", "network trash folder", "temporary items", "icon\r"),
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "recycler", "system volume information"),
    *("lost+found", "@eadir", "#recycle", "#snapshot", "@tmp", "@sharebin", "@sharesnap"),
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),
}
_APPLE_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary")
_KINDS = {
    "RAW": ".arw .cr2 .cr3 .crw .dng .iiq .mrw .nef .nrw .orf .pef .raf .raw .rw2 .rwl .sr2 .srw .x3f",
    "video": ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv",
    "table(s) not in use": ".csv .jsonl .ndjson .parquet .tab .tsv .xlsm .xlsx",
    "archive": ".7z .gz .rar .tar .tgz .zip",
}
_KIND_OF = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|(?<=[^./])[. ](?=/|$)|(?<![^/])(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)).', re.I
)
_PRIVATE = 0xF000  # where in Unicode WSL and Cygwin move such characters
_FROM_PRIVATE = {_PRIVATE + code: code for code in range(128)}
_LONG_PART = re.compile(r"[^/\\]{58,}")
_ANY_PICTURE_SUFFIX = "|".join(map(re.escape, PICTURE_SUFFIXES))
# What a picture's name and its sidecars' may differ by: (1).jpg, .txt or .jpg.json
_ENDING = re.compile(rf"(?i)(\(\d+\))?(\.\w{{1,8}}|({_ANY_PICTURE_SUFFIX})\..{{,40}})?$")


def is_clutter(name: str) -> bool:
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower in _CLUTTER or lower.endswith(".lrdata")


def suffix_of(name: str) -> str:
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") else ""


def is_picture(name: str) -> bool:
    return suffix_of(name) in PICTURE_SUFFIXES


def folded(name: str) -> str:
    """Return what a file's name has in common with its other cases, forms of accents and portable form."""
    name = tidy(name if name.isascii() else name.translate(_FROM_PRIVATE))
    return (_LONG_PART.sub(_shortened, name) if len(name) > 57 else name).casefold()


def folded_path(name: str) -> str:
    """Fold a path as a table spells it."""
    return folded(name).replace("\\", "/").removeprefix("./")


def portable_name(name: str) -> str:
    """Return a name that every system can give a file. Different names stay different."""
    return _NOT_ON_WINDOWS.sub(lambda match: chr(_PRIVATE + ord(match[0])), _LONG_PART.sub(_shortened, name))


def _shortened(match: re.Match[str]) -> str:
    part = tidy(match[0])
    stem = _ENDING.sub("", part, count=1)
    if len(stem) <= 57 or len(stem.encode()) <= 100:
        return match[0]
    # 48 characters, since Takeout pairs files by their first 46.
    return f"{stem[:48]}~{zlib.crc32(stem.casefold().encode()):08x}{part[len(stem) :]}"


def list_files(folder: Path, deepest: float = math.inf) -> tuple[list[str], list[Skipped]]:
    """Return the names of the files under a folder, in a fixed order, and the unreadable subfolders.

    Links to folders are followed last, so that a folder is listed once, under its own name if it has one.
    """
    names, unreadable = [], []
    waiting = deque([(str(folder), "")])
    seen = {str(parent) for parent in folder.resolve().parents}  # a link upwards is a loop too

    def walk(path: str, prefix: str) -> None:
        if prefix.count("/") > deepest or (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
        try:
            with os.scandir(path) as listing:
                entries = sorted((e for e in listing if not is_clutter(e.name)), key=lambda e: e.name)
        except OSError as error:
            if not prefix:
                raise
            unreadable.append(Skipped(name := tidy(prefix[:-1]), name, cause_of(error)))
            return
        if path.lower().endswith(_APPLE_LIBRARIES):  # the rest are previews, and the program's own records
            entries = [entry for entry in entries if entry.name.lower() in ("originals", "masters")]
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                walk(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_symlink() and not os.path.isfile(entry.path):  # noqa: PTH113
                waiting.append((entry.path, f"{prefix}{entry.name}/"))  # a broken one is then reported
            else:
                names.append(prefix + entry.name)

    while waiting:
        walk(*waiting.popleft())
    return names, unreadable


def passed_over(names: Iterable[str]) -> list[str]:
    """Return a note that counts unused files by kind, if there are any."""
    by_kind = group_by((_KIND_OF.get(suffix, "other"), tidy(suffix)) for suffix in map(suffix_of, names))
    counts = []
    for kind in filter(by_kind.get, (*_KINDS, "other")):
        commonest = (suffix or "no suffix" for suffix, _ in Counter(by_kind[kind]).most_common(5))
        counts.append(f"{len(by_kind[kind]):,} {kind} ({', '.join(commonest)})")
    return [f"Passed over some files: {', '.join(counts)}."] if counts else []
