"""Pictures with no table: captions from inside them or beside them, and labels from subfolders."""

import os
from functools import partial
from pathlib import Path

from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.sources import captions
from crossbits.sources.archives import is_archive
from crossbits.sources.file_memory import FileMemory
from crossbits.sources.listing import folded, last_part, passed_over, suffix_of
from crossbits.sources.rows import Row, Skipped, Source, tidy

_PAPERWORK = ("readme", "license", "licence", "credits")
_SPLITS = frozenset({"train", "training", "test", "testing", "val", "valid", "validation", "dev"})
_MOST_DOUBTS = 5


def pair_sidecars(names: list[str]) -> dict[str, list[str]]:
    """Return each picture with the files beside it that belong to it, the preferred first."""
    suffixes = list(map(suffix_of, names))
    kinds: dict[str, dict[str, str]] = {suffix: {} for suffix in captions.SIDECAR_SUFFIXES}
    for name, suffix in zip(names, suffixes, strict=True):
        if suffix in kinds:
            kinds[suffix].update(dict.fromkeys(captions.owners(name), name))
    present, paired = [files for files in kinds.values() if files], {}
    for name, suffix in zip(names, suffixes, strict=True):
        if suffix in PICTURE_SUFFIXES:
            keys = captions.owner_names(name) if present else []
            paired[name] = [
                file for files in present if (file := next(filter(None, map(files.get, keys)), ""))
            ]
    return paired


def read_files(
    pictures: dict[str, list[str]], others: list[str], folder: Path, encoding: str | None, memory: FileMemory
) -> Source:
    """Return a row for each caption, each picture without one, and each lone text among `others`."""
    source, prefix, doubts = Source(), os.path.join(folder, ""), []  # noqa: PTH118
    texts = {name for name in others if suffix_of(name) == ".txt"}
    texts -= {name for name in texts if folded(last_part(name)).startswith(_PAPERWORK)}
    labels = _folder_labels([*pictures, *texts])

    def read(file: str) -> str:
        path = prefix + file
        if file in pictures:
            text, notes = memory.recall("caption", path, partial(captions.read_embedded, path))
        else:
            text, notes = memory.recall("caption", path, lambda: captions.read_sidecar(Path(path), encoding))
        doubts.extend(notes)
        return text

    for name in [*pictures, *filter(texts.__contains__, others)]:
        place, own = tidy(name), labels[name.rpartition("/")[0]]
        classes = [file for file in pictures.get(name, ()) if suffix_of(file) == ".cls"]  # WebDataset's
        try:
            own += tuple(filter(None, map(read, classes)))
            files = [file for file in pictures.get(name, ()) if file not in classes]
            text = next(filter(None, map(read, [*files, name])), "")
        except (ValueError, OSError) as error:
            source.skipped.append(Skipped(place, place, str(error)))
            continue
        if name in pictures:
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            source.rows += [Row(place, place, prefix + name, line, own) for line in lines or [""]]
        elif text:
            source.rows.append(Row(place, None, None, text, own, text_file=prefix + name))
    source.notes += doubts[:_MOST_DOUBTS]
    if len(doubts) > _MOST_DOUBTS:
        source.notes.append(f"The encoding of {len(doubts) - _MOST_DOUBTS:,} more caption(s) is not certain.")
    source.notes += passed_over(name for name in others if name not in texts)
    return source


def _folder_labels(names: list[str]) -> dict[str, tuple[str, ...]]:
    """Return the labels of each folder: its name and those above it, but not an archive's or a split's."""
    parts = {
        folder: [part for part in tidy(folder).split("/") if part and not is_archive(part)]
        for folder in {name.rpartition("/")[0] for name in names}
    }
    is_split = all(found[0].lower() in _SPLITS for found in parts.values() if found)
    return {folder: tuple(dict.fromkeys(found[is_split:])) for folder, found in parts.items()}
