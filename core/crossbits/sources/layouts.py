"""Work out a folder's layout: which tables describe its pictures, and what must be unpacked."""

import re
from collections.abc import Iterable
from contextlib import suppress

from crossbits.sources.archives import first_names, is_archive, is_tar
from crossbits.sources.captions import pair_sidecars
from crossbits.sources.folder_labels import guess_folders
from crossbits.sources.folders import Folder
from crossbits.sources.grids import (
    Grid,
    NotATable,
    UnclearColumns,
    captions_in,
    names_picture,
    plain,
    tells_more,
)
from crossbits.sources.listing import folded, last_part
from crossbits.sources.rows import Layout, TableLayout, tidy
from crossbits.sources.tables import Table, relied_on
from crossbits.sources.text_files import WrongEncoding, start_of

TABLE_USE = "use"  # what a file memory calls the verdict on a table
# Beside their captions, COCO ships these large files without any, and Flickr8k a lemmatised copy.
_NOT_CAPTIONS = re.compile(
    r"(instances|person_keypoints|stuff|panoptic)_\w+\d{4}\.json|.*\.lemma\.token\.txt"
)
# The columns by which hits and exported lists are known. They repeat captions, which may since have changed.
_EXPORTS = ({"rank", "distance"}, {"row", "item", "image", "text", "labels", "id"})
_NOTES = {
    "export": "Passed over {}: it holds hits or items that were saved from a collection.",
    "list": "Passed over {}: it names pictures, but no column looks like captions; name its text column.",
    "captions": "Passed over {}, which was not in use before. Adding the folder again will read it.",
}


def guess_archives(folder: Folder) -> list[str]:
    """Return the archives to unpack. Among loose pictures, all but a data set's shards are backups."""
    archives = list(filter(is_archive, folder.others))
    readmes = [name for name in folder.others if archives and name.lower() == "readme.md"]
    shown = "".join(start_of(folder.path / name) for name in readmes)
    if all(name in shown for name in folder.pictures):
        return archives
    own = _last_parts(folder.pictures) if archives else set()

    def is_shard(name: str) -> bool:
        samples = pair_sidecars(first_names(folder.path / name), in_tar=True)
        return any(samples.values()) and own.isdisjoint(_last_parts(samples))

    return [name for name in archives if is_tar(name) and is_shard(name)]


def guess_layout(folder: Folder) -> tuple[Layout, list[str]]:
    """Return a folder's layout, and notes on the tables that are no part of it."""
    tables, notes, faults, own = {}, [], [], _last_parts(folder.pictures)
    for name in _candidates(folder):
        try:
            if (use := _use_of(folder, name, own)) == "captions":
                tables[name] = folder.table(name).guess_layout(folder.path)
            elif use:
                notes.append(_NOTES[use].format(tidy(name)))
        except (ValueError, OSError) as error:
            # It stops the build only if it was meant as the pictures' table, and no other serves.
            if not own or isinstance(error, UnclearColumns) or _mentions_any(folder.table(name), own):
                if isinstance(error, WrongEncoding):  # or if naming its encoding is all that it needs
                    raise
                faults.append(error)
            notes.append(f"Passed over {tidy(name)}: {error}")
    if faults and not tables:
        raise faults[0]
    return _with_folders(folder, tables, [name for name in tables if folder.table(name).grid.embedded]), notes


def completed(layout: Layout, folder: Folder) -> Layout:
    """Return the whole of a folder's layout, of which only the tables' names are known."""
    tables = {}
    for name in layout.tables:
        with relied_on(name):
            tables[name] = as_before(folder.table(name).guess_layout(folder.path))
    return _with_folders(folder, tables, [])


def as_before(guessed: TableLayout) -> TableLayout:
    """Return the layout of a table that was read before, and so had what its columns are for."""
    pictures = guessed["pictures"] or ["."] * ("image" in guessed["columns"])
    return {**guessed, "pictures": pictures, "has_text": "text" in guessed["columns"]}


def unread_tables(folder: Folder, layout: Layout) -> list[str]:
    """Return a note on each table that is no part of a layout, but would be if it were worked out now."""
    names = [name for name in _candidates(folder) if name not in layout.tables and name not in layout.shards]
    own, notes = _last_parts(folder.pictures) if names else set(), []
    for name in names:
        with suppress(ValueError, OSError):
            if (use := _use_of(folder, name, own)) in ("captions", "export"):
                notes.append(_NOTES[use].format(tidy(name)))
    return notes


def _with_folders(folder: Folder, tables: dict[str, TableLayout], shards: list[str]) -> Layout:
    texts = [name for name, kind in folder.kinds.items() if kind == "text"]
    has_tables = len(tables) > len(shards)
    splits_in, containers = guess_folders(folder.pictures or texts, has_tables=has_tables)
    return Layout("folder", tables, shards, splits_in, containers)


def _candidates(folder: Folder) -> list[str]:
    tables = (name for name, kind in folder.kinds.items() if kind == "table")
    return [name for name in tables if not _NOT_CAPTIONS.fullmatch(last_part(name))]


def _use_of(folder: Folder, name: str, pictures: set[str]) -> str:
    """Return what a table is to a folder with these pictures: one of the keys of _NOTES, or ""."""
    use = folder.memory.recall(TABLE_USE, str(folder.path / name), lambda: _judge(folder, name, pictures))
    if use != "captions":
        folder.opened.pop(name, None)  # it may be large
    return use


def _judge(folder: Folder, name: str, pictures: set[str]) -> str:
    try:
        grid, reading = folder.table(name).grid, folder.reading
    except NotATable:
        return ""
    if grid.embedded:
        return "captions"
    if any(columns <= set(map(plain, grid.header)) for columns in _EXPORTS):
        return "export"
    cells = (cell for row in grid.body.values() for cell in row if "://" not in cell)
    names = (name for cell in cells for name in captions_in(cell))
    if not pictures:  # so its own may lie elsewhere, or it may be all that there is
        return "captions" if "text" not in folder.kinds.values() or any(map(names_picture, names)) else ""
    if not any(folded(last_part(name.replace("\\", "/"))) in pictures for name in names):
        return ""
    is_meant = reading.uploaded or tells_more(grid.header, reading.columns) or _has_prose(grid)
    return "captions" if is_meant else "list"


def _has_prose(grid: Grid) -> bool:
    """Return whether a column could be captions, as against an inventory's dates, flags and checksums."""
    for column in range(len(grid.header)):
        cells = [cell for cell in grid.cells([column]) if not names_picture(cell)]
        prose = [cell for cell in cells if re.search(r"[^!-~]", cell) and not re.search(r"\d[:/.-]\d", cell)]
        if len(prose) > len(cells) / 2:
            return True
    return False


def _mentions_any(table: Table, pictures: set[str]) -> bool:
    with suppress(OSError):
        start = start_of(table.path).casefold()
        return any(name.encode("ascii", "ignore").decode() in start for name in pictures)
    return False


def _last_parts(names: Iterable[str]) -> set[str]:
    return {folded(last_part(name)) for name in names}
