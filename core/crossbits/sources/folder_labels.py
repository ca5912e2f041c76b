"""Which of the folders that a picture lies in are its labels."""

import re
from collections.abc import Iterable

from crossbits.sources.archives import is_archive
from crossbits.sources.rows import Layout, tidy

_SPLIT = re.compile(r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?)([-_ ]?(set|data)|\d*)")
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
    splits = [i for i, part in enumerate(parts) if _SPLIT.fullmatch(part)]
    splits = [i for i in splits if "/".join(parts[:i]) in layout.splits_in]
    kept = (part for i, part in enumerate(parts) if i not in splits and part not in layout.containers)
    return tuple(dict.fromkeys(kept))


def _parts(folder: str) -> tuple[str, ...]:
    return tuple(part for part in tidy(folder).split("/") if part and not is_archive(part))
