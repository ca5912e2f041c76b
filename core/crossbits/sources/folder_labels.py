"""Tell which of a picture's folders are its labels, and which name a data set's split."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from posixpath import dirname

from crossbits.sources.archives import is_archive
from crossbits.sources.rows import Layout, SourceRow, tidy
from crossbits.utils.grouping import group_by, union

SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_SPLIT = re.compile(r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?)([-_ ]?(set|data)|\d*)")
_CONTAINER = re.compile(r"(?i)(image|img|picture|pic|photo)s?|data")


def guess_folders(pictures: Iterable[str], *, has_tables: bool) -> tuple[list[str], list[str]]:
    """Return `Layout.splits_in` and `Layout.containers` for pictures with these names."""
    paths = set(filter(None, map(_parts, set(map(dirname, pictures)))))
    children = group_by((parts[:depth], part) for parts in paths for depth, part in enumerate(parts))
    shared = set.intersection(*map(set, paths)) if paths else set()
    # A train beside a bus is a class, and so is one inside a split, or alone in one of several folders.
    parents = [
        parent
        for parent, names in children.items()
        if all(map(_SPLIT.fullmatch, names))
        and (len(set(names)) > 1 or shared.issuperset(parent))
        and not any(map(_SPLIT.fullmatch, parent))
    ]
    containers = shared.intersection(union(*parents))
    if has_tables:  # whose pictures are kept in a folder such as Images
        containers |= shared.union(filter(_CONTAINER.fullmatch, union(*paths)))
    return sorted(map("/".join, parents)), sorted(containers)


def labels_of(folder: str, layout: Layout) -> tuple[str, ...]:
    """Return a folder's name and those above it, but not a split's or a container's."""
    parts, splits = _parts(folder), _splits(folder, layout.splits_in)
    return union(part for i, part in enumerate(parts) if i not in splits and part not in layout.containers)


@lru_cache
def split_named(name: str) -> str:
    """Return "train", "val" or "test", if a cell or a name such as captions_val2017.json says just one."""
    words = re.split(r"[\W_]+", name.lower().replace("restval", "train"))  # as Karpathy's splits are used
    kinds = {{"tr": "train", "te": "test"}.get(word[:2], "val") for word in words if _SPLIT.fullmatch(word)}
    return kinds.pop() if len(kinds) == 1 else ""


def splits_by_folder(rows: Sequence[SourceRow]) -> list[str]:
    """Return for each row the split that a folder or an archive above its picture names, or ""."""
    root = os.path.commonpath([Path(row.path).parent for row in rows if row.path] or [Path()])
    names = [Path(row.path).relative_to(root).as_posix() if row.path else "" for row in rows]
    splits_in, _ = guess_folders(names, has_tables=False)
    folders = list(map(dirname, names))
    named = (_splits(at, splits_in).values() or filter(is_archive, at.split("/")) for at in folders)
    return [split_named(" ".join(parts)) for parts in named]


def _splits(folder: str, splits_in: Sequence[str]) -> dict[int, str]:
    """Return, by depth, the parts of a folder's name that are splits."""
    parts = _parts(folder)
    return {i: at for i, at in enumerate(parts) if _SPLIT.fullmatch(at) and "/".join(parts[:i]) in splits_in}


def _parts(folder: str) -> tuple[str, ...]:
    return tuple(part for part in tidy(folder).split("/") if part and not is_archive(part))
