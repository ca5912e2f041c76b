"""Which of the folders that a picture lies in are its labels, and which a data set's split."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from crossbits.sources.archives import is_archive
from crossbits.sources.rows import Layout, Row, tidy

_SPLIT = re.compile(r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?)([-_ ]?(set|data)|\d*)")
SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_CONTAINER = re.compile(r"(?i)(image|img|picture|pic|photo)s?|data")


def guess_folders(pictures: Iterable[str], *, has_tables: bool) -> tuple[list[str], list[str]]:
    """Return `Layout.splits_in` and `Layout.containers` for pictures with these names."""
    paths = {parts for folder in {name.rpartition("/")[0] for name in pictures} if (parts := _parts(folder))}
    below: dict[tuple[str, ...], set[str]] = {}
    for parts in paths:
        for depth, part in enumerate(parts):
            below.setdefault(parts[:depth], set()).add(part)
    shared = set.intersection(*map(set, paths)) if paths else set()
    # A train beside a bus is a class, and so is one inside a split, or alone in one of several folders.
    parents = [
        parent
        for parent, names in below.items()
        if all(map(_SPLIT.fullmatch, names))
        and (len(names) > 1 or shared.issuperset(parent))
        and not any(map(_SPLIT.fullmatch, parent))
    ]
    containers = shared.intersection(part for parent in parents for part in parent)
    if has_tables:  # whose pictures are kept in a folder such as Images
        containers |= shared | {part for parts in paths for part in parts if _CONTAINER.fullmatch(part)}
    return sorted(map("/".join, parents)), sorted(containers)


def labels_of(folder: str, layout: Layout) -> tuple[str, ...]:
    """Return a folder's name and those above it, but not a split's or a container's."""
    parts = _parts(folder)
    splits = _split_depths(parts, layout.splits_in)
    kept = (part for i, part in enumerate(parts) if i not in splits and part not in layout.containers)
    return tuple(dict.fromkeys(kept))


@lru_cache
def split_named(name: str) -> str:
    """Return "train", "val" or "test", if a cell or a name such as captions_val2017.json says just one."""
    words = re.split(r"[\W_]+", name.lower().replace("restval", "train"))  # as Karpathy's splits are used
    kinds = {{"tr": "train", "te": "test"}.get(word[:2], "val") for word in words if _SPLIT.fullmatch(word)}
    return kinds.pop() if len(kinds) == 1 else ""


def splits_by_folder(rows: Sequence[Row]) -> list[str]:
    """Return for each row the split that a folder or an archive above its picture names, or ""."""
    root = os.path.commonpath([Path(row.path).parent for row in rows if row.path] or [Path()])
    names = [Path(row.path).relative_to(root).as_posix() if row.path else "" for row in rows]
    splits_in, _ = guess_folders(filter(None, names), has_tables=False)

    def split_of(folder: str) -> str:
        parts = _parts(folder)
        named = [parts[depth] for depth in _split_depths(parts, splits_in)]
        return split_named(" ".join(named or filter(is_archive, folder.split("/"))))

    return [split_of(name.rpartition("/")[0]) for name in names]


def _split_depths(parts: Sequence[str], splits_in: Sequence[str]) -> list[int]:
    return [i for i, part in enumerate(parts) if _SPLIT.fullmatch(part) and "/".join(parts[:i]) in splits_in]


def _parts(folder: str) -> tuple[str, ...]:
    return tuple(part for part in tidy(folder).split("/") if part and not is_archive(part))
