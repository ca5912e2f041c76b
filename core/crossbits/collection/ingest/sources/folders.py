"""A folder of pictures: captions from same-named .txt files, labels from subfolders."""

import os
from pathlib import Path

from crossbits.collection.ingest.records import Row, Skipped, Source, tidy
from crossbits.collection.ingest.sources.archives import is_clutter
from crossbits.collection.ingest.sources.text_files import read_text
from crossbits.features.pictures import PICTURE_SUFFIXES

_MOST_CAPTION_BYTES = 1_000_000
_PAPERWORK = ("readme", "license", "licence", "credits")


def list_files(folder: Path) -> list[Path]:
    """Return the files under a folder, in a fixed order and without clutter."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_clutter(name)]
        found += [Path(parent, name) for name in files if not is_clutter(name)]
    return sorted(found)


def read_files(files: list[Path], root: Path, encoding: str | None) -> Source:
    """Return a row for each caption (one a line), each picture without one, and each lone text."""
    texts = {_key(file.with_suffix("")): file for file in files if file.suffix.lower() == ".txt"}
    pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    captions = {file: texts.get(_key(file)) or texts.get(_key(file.with_suffix(""))) for file in pictures}
    claimed = set(captions.values())
    alone = [
        file for file in texts.values() if file not in claimed and not _key(file.stem).startswith(_PAPERWORK)
    ]

    source = Source()
    for picture, text_file in [*captions.items(), *((None, file) for file in alone)]:
        file = picture or text_file
        assert file is not None
        place = tidy(file.relative_to(root).as_posix())
        labels = tuple(dict.fromkeys(place.split("/")[:-1]))
        try:
            text = tidy(read_text(text_file, encoding, _MOST_CAPTION_BYTES)) if text_file else ""
        except (ValueError, OSError) as error:
            source.skipped.append(Skipped(place, place, str(error)))
            continue
        if picture:
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            source.rows += [Row(place, place, picture, line, labels) for line in lines or [""]]
        elif text:
            source.rows.append(Row(place, None, None, text, labels))
    if others := [file for file in files if file not in captions and file.suffix.lower() != ".txt"]:
        source.notes.append(
            f"Passed over {len(others):,} file(s) that are not pictures, such as {tidy(others[0].name)}."
        )
    return source


def _key(path: Path | str) -> str:
    return tidy(str(path)).casefold()
