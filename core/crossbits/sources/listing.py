"""The files under a folder.

Paths are plain strings here, because a sync passes over every file, and pathlib would take most of its time.
"""

import math
import os
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.rows import Skipped, tidy

# What macOS, Windows, Linux, Synology and QNAP keep among a user's files.
_CLUTTER = frozenset(
    {
        *("__macosx", "network trash folder", "temporary items", "icon\r"),
        *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "recycler", "system volume information"),
        *("lost+found", "@eadir", "#recycle", "#snapshot", "@tmp", "@sharebin", "@sharesnap"),
        *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),
    }
)
_LIBRARIES = (".photoslibrary", ".photolibrary", ".migratedphotolibrary", ".aplibrary")  # Apple's
_KINDS = {
    "RAW": ".arw .cr2 .cr3 .crw .dng .iiq .mrw .nef .nrw .orf .pef .raf .raw .rw2 .rwl .sr2 .srw .x3f",
    "video": ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .webm .wmv",
    "table(s) not in use": ".csv .jsonl .ndjson .parquet .tab .tsv .xlsm .xlsx",
    "archive": ".7z .gz .rar .tar .tgz .zip",
}
_KIND_OF = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}
_SUFFIXES_SHOWN = 5
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|(?<=[^./])[. ](?=/|$)|(?<![^/])(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:[./]|$)).', re.I
)
_PRIVATE = 0xF000  # where in Unicode WSL and Cygwin move such characters
_FROM_PRIVATE = {_PRIVATE + code: code for code in range(128)}
_LONG_PART = re.compile(r"[^/\\]{58,}")
# What a picture's name and its sidecars' may differ by: (1).jpg, .txt or .jpg.json
_ENDING = re.compile(
    rf"(?i)(\(\d+\))?(\.\w{{1,8}}|({'|'.join(map(re.escape, PICTURE_SUFFIXES))})\..{{,40}})?$"
)


def is_clutter(name: str) -> bool:
    """Return whether a system or an editor, not the user, put this file or folder there."""
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower in _CLUTTER or lower.endswith(".lrdata")


def last_part(name: str) -> str:
    """Return a file's name without its folders."""
    return name.rpartition("/")[2]


def suffix_of(name: str) -> str:
    """Return the end of a file's name, from its last dot, in lower case."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") else ""


def folded(name: str) -> str:
    """Return a name as files' names are compared: in any case or form of accents, and `storable` or not."""
    name = tidy(name if name.isascii() else name.translate(_FROM_PRIVATE))
    return (_LONG_PART.sub(_shortened, name) if len(name) > 57 else name).casefold()


def storable(name: str) -> str:
    """Return a path's name in a form that every system can give a file. Different names stay different."""
    return _NOT_ON_WINDOWS.sub(lambda match: chr(_PRIVATE + ord(match[0])), _LONG_PART.sub(_shortened, name))


def _shortened(match: re.Match[str]) -> str:
    part = tidy(match[0])
    stem = _ENDING.sub("", part, count=1)
    if len(stem) <= 57 or len(stem.encode()) <= 100:
        return match[0]
    # 48 characters, since Takeout pairs files by their first 46.
    return f"{stem[:48]}~{zlib.crc32(stem.casefold().encode()):08x}{part[len(stem) :]}"


def list_files(folder: Path, deepest: float = math.inf) -> tuple[list[str], list[Skipped]]:
    """Return the names of the files under a folder, in a fixed order, and what could not be looked into.

    Links to folders are followed last, so that a folder is listed once, under its own name if it has one.
    """
    names, closed, waiting = [], [], deque([(str(folder), "")])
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
            closed.append(Skipped(name := tidy(prefix[:-1]), name, f"{error.strerror}."))
            return
        if path.lower().endswith(_LIBRARIES):  # the rest are previews, and the program's own records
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
    return names, closed


def passed_over(names: Iterable[str]) -> list[str]:
    """Return a note that counts unused files by kind, if there are any."""
    kinds: dict[str, Counter[str]] = {}
    for suffix in map(suffix_of, names):
        kinds.setdefault(_KIND_OF.get(suffix, "other"), Counter())[tidy(suffix) or "no suffix"] += 1
    counts = [
        f"{found.total():,} {kind} ({', '.join(suffix for suffix, _ in found.most_common(_SUFFIXES_SHOWN))})"
        for kind in (*_KINDS, "other")
        if (found := kinds.get(kind))
    ]
    return [f"Passed over some files: {', '.join(counts)}."] if counts else []
