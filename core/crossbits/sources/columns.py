"""Decide which of a table's columns hold the picture, the text, the label, the group and the credit."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources.listing import suffix_of

ROLES = ("image", "text", "label", "group", "credit")
# Each role's usual names, without case or separators. An earlier pattern outranks a later one.
_USUAL = {
    "image": (
        "image",
        "(images?|img|picture|photo|file)(file)?(name|path|file)s?|filepath|path",
        "images|img|picture|photo|file",
    ),
    "text": (
        r"text\d*",
        r"(captions?|descriptions?|texts|sentences?)\d*",
        "txt",
        "alt|alttext|comment|title",
    ),
    "label": (r"label\d*", r"(labels|category|categories|class|classes|classname)\d*", "tags?"),
    "group": ("group", "groupid"),
    "credit": ("credit", "attribution"),
}


class UnclearColumns(ValueError):
    """The table can be read once the user says which of `columns` is which."""

    def __init__(self, problem: str, columns: Sequence[str]) -> None:
        self.columns = [name for name in columns if name]
        super().__init__(
            f"{problem} The columns are: {', '.join(self.columns[:30])}. "
            'Choose among them (--image-column, --text-column and --label-column; "" means none).'
        )


def plain(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def header_score(cells: Sequence[str], chosen: Mapping[str, str]) -> int:
    """Return for how many roles these cells name a column."""
    return sum(bool(columns_for(role, cells, chosen)) for role in ROLES)


def tells_more(header: Sequence[str], chosen: Mapping[str, str]) -> bool:
    """Return whether a table has a column for something beside its pictures, or the user says so."""
    return any(chosen.get(role) or columns_for(role, header, chosen) for role in ROLES[1:])


def assign_columns(
    header: Sequence[str], body: Collection[Sequence[str]], chosen: Mapping[str, str]
) -> dict[str, list[int]]:
    """Return each role's column numbers; `chosen` holds the user's choices, "" for none."""
    if unknown := set(chosen) - set(ROLES):
        raise ValueError(f"A column's role is one of {', '.join(ROLES)}, not {', '.join(sorted(unknown))}.")
    taken = {i for role in chosen for i in columns_for(role, header, chosen)}
    roles = {
        role: [i for i in columns_for(role, header, chosen) if role in chosen or i not in taken]
        for role in ROLES
    }
    for role, found in roles.items():
        if chosen.get(role) and not found:
            raise UnclearColumns(f"There is no column named {chosen[role]!r}.", header)
        # caption_1 and caption_2 are several captions; caption and description are a question.
        kinds = {plain(header[i]).rstrip("0123456789") for i in found}
        if len(kinds) > 1 or (len(found) > 1 and role in ("image", "group")):
            raise UnclearColumns(
                f"Either {' or '.join(header[i] for i in found)} could be the {role}.", header
            )

    used = {i for found in roles.values() for i in found}

    def cells(column: int) -> Iterator[str]:
        return (row[column] for row in body if column < len(row))

    spare = [i for i in range(len(header)) if i not in used and any(cells(i))]
    if not roles["image"] and "image" not in chosen:
        roles["image"] = [i for i in spare if any(map(names_picture, cells(i)))]
        spare = [i for i in spare if i not in roles["image"]]
        if len(roles["image"]) > 1:
            raise UnclearColumns("Several columns hold picture names.", header)
    if not roles["text"] and "text" not in chosen and (spare or not roles["image"]):
        raise UnclearColumns("No column has a usual name for text, such as text or caption.", header)
    if not roles["image"] and not roles["text"]:
        raise UnclearColumns("Choose a column of pictures, of texts, or both.", header)
    return roles


def names_picture(cell: str) -> bool:
    """Return whether a cell ends as a picture file's name does."""
    return suffix_of(cell) in PICTURE_SUFFIXES


def columns_for(role: str, cells: Sequence[str], chosen: Mapping[str, str]) -> list[int]:
    """Return the numbers of the cells that name a role's column, by the user's choice or as usual."""
    if role in chosen:
        exact = [i for i, cell in enumerate(cells) if cell and cell == chosen[role].strip()]
        return exact or [
            i for i, name in enumerate(map(plain, cells)) if name and name == plain(chosen[role])
        ]
    for pattern in _USUAL[role]:
        if found := [i for i, cell in enumerate(cells) if re.fullmatch(pattern, plain(cell))]:
            return found
    return []
