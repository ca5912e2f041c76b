"""Read a folder by its layout: all its pictures and lone texts, with what its tables add to them."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

from crossbits.sources import captions
from crossbits.sources.archives import Scratch
from crossbits.sources.captions import pair_sidecars
from crossbits.sources.folder_labels import labels_of
from crossbits.sources.grids import names_picture
from crossbits.sources.listing import folded, last_part, passed_over, suffix_of
from crossbits.sources.rows import FileMemory, Layout, Reading, Row, Skipped, Source, tidy
from crossbits.sources.tables import TABLE_SUFFIXES, Table, relied_on
from crossbits.sources.text_files import WrongEncoding, start_of
from crossbits.sources.text_tables import starts_as_table

_PAPERWORK = ("readme", "license", "licence", "credits")


@dataclass
class Folder:
    """A folder's files, by their names from it. None of its tables' paths reaches outside `fence`."""

    path: Path
    pictures: dict[str, list[str]]  # each with its sidecars
    others: list[str]
    reading: Reading
    memory: FileMemory
    scratch: Scratch
    fence: Path | None = None
    opened: dict[str, Table] = field(default_factory=dict)

    def table(self, name: str) -> Table:
        """Return a table, which is parsed only once."""
        table = Table(self.path / name, self.reading, self.scratch, self.fence, self._paths, tidy(name))
        return self.opened.setdefault(name, table)

    @cached_property
    def _paths(self) -> frozenset[str]:
        prefix = os.path.join(self.path, "")  # noqa: PTH118
        return frozenset(prefix + name for name in self.pictures)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Whether each of the other files is a "text", may be a "table", or is neither."""
        return {name: self._kind(name) for name in self.others}

    def read(self, layout: Layout, *, again: bool = False) -> Source:
        """Return the folder's rows. If it is read `again`, each table must give what it gave before."""
        source = Source()
        for name, own in layout.tables.items():
            table, prefix = self.table(name), f"{tidy(name)}, " * (len(layout.tables) > 1)
            if again:
                with relied_on(name):
                    source.extend(table.read_again(own, prefix))
            else:
                source.extend(table.read(own, prefix))
        unused = [name for name in self.others if name not in layout.tables and name not in layout.shards]
        files = self._files([name for name in unused if self.kinds[name] == "text"], layout)
        rows = _merged(source.rows, files.rows) if source.rows else files.rows
        files.notes += passed_over(name for name in unused if self.kinds[name] != "text")
        files.left_behind = self._left_behind(unused)
        return replace(source.extend(files), rows=rows)

    def _kind(self, name: str) -> str:
        def kind_of_text() -> str:
            start = start_of(path)
            if starts_as_table(start, self.reading.columns):
                return "table"
            # Such as a data set's splits. A sentence may begin with a picture's name too.
            lines = start.strip().splitlines()[:10]
            firsts = [re.split(r"[\t, ]" if len(lines) > 1 else r"\t", line)[0] for line in lines if line]
            is_list = firsts and all(names_picture(first) and " " not in first for first in firsts)
            return "list of pictures" if is_list else "text"

        if suffix_of(name) != ".txt":
            return "table" if suffix_of(name) in TABLE_SUFFIXES else "other"
        try:
            kind = self.memory.recall("kind", path := f"{self.path}{os.sep}{name}", kind_of_text)
        except OSError:  # reported when it is read as a text
            kind = "text"
        return "other" if kind == "text" and folded(last_part(name)).startswith(_PAPERWORK) else kind

    def _files(self, texts: list[str], layout: Layout) -> Source:
        """Return a row for each of a picture's own captions, each picture without one, and each text."""
        source, prefix = Source(), os.path.join(self.path, "")  # noqa: PTH118
        labels_in = cache(partial(labels_of, layout=layout))
        for name, sidecars in (self.pictures | dict.fromkeys(texts, ())).items():
            place, read = tidy(name), partial(self._told, (*sidecars, name))
            try:
                told = self.memory.recall(
                    "captions", prefix + name, read, [prefix + file for file in sidecars]
                )
            except (ValueError, OSError) as error:
                is_stray = self.pictures and name not in self.pictures  # such as notes among photos
                if isinstance(error, WrongEncoding) and not is_stray:
                    raise
                source.skipped.append(Skipped(place, place, str(error)))
                continue
            text, keywords, is_embedded = told or ("", (), False)
            labels = _pooled(labels_in(name.rpartition("/")[0]), keywords)
            if name in self.pictures:
                for line in caption_lines(text) or [""]:
                    source.rows.append(
                        Row(place, place, prefix + name, line, labels, is_embedded=is_embedded)
                    )
            elif text:
                source.rows.append(Row(place, None, None, text, labels, text_file=prefix + name))
        return source

    def _left_behind(self, files: list[str]) -> list[Row]:
        """Return the captions among some files that lie where a known picture did."""
        absent, rows = self.reading.known_pictures - self.pictures.keys(), list[Row]()
        for name, sidecars in pair_sidecars([*sorted(absent), *files]).items() if absent else ():
            with suppress(ValueError, OSError):  # reported if it is read as a lone text
                text, keywords, _ = self._told(sidecars) or ("", (), False)
                file = sidecars and os.path.join(self.path, sidecars[0])  # noqa: PTH118
                rows += (
                    Row(name, name, None, line, keywords, text_file=str(file)) for line in caption_lines(text)
                )
        return rows

    def _told(self, files: Sequence[str]) -> tuple[str, tuple[str, ...], bool] | None:
        """Return the first text in some files, all their keywords, and whether a picture gave it.

        Most tell nothing, and None keeps their notes small.
        """
        text, keywords, is_embedded, encoding = "", tuple[str, ...](), False, self.reading.encoding
        for file in files:
            if file in self.pictures:
                own = captions.read_embedded(os.path.join(self.path, file), encoding, not text)  # noqa: PTH118
            elif not text or suffix_of(file) in (".xmp", ".cls"):  # the others have no labels to add
                own = captions.read_sidecar(self.path / file, tidy(file), encoding)
            else:
                continue
            is_embedded |= bool(own[0] and not text and file in self.pictures)
            text, keywords = text or own[0], _pooled(keywords, own[1])
        return (text, keywords, is_embedded) if text or keywords else None


def caption_lines(text: str) -> list[str]:
    """Return the captions in a text that has one on each line."""
    return list(filter(None, map(str.strip, text.split("\n"))))


def _merged(listed: list[Row], own: list[Row]) -> list[Row]:
    """Return the tables' rows, then the files' own, with each caption of a picture once."""
    rows_of: dict[str, list[Row]] = {row.path: [] for row in own if row.path}
    spelled = cache(lambda: {folded(path): path for path in rows_of})
    for row in listed:
        if path := row.path:
            path = path if path in rows_of else os.path.normpath(path)
            if path not in rows_of:  # named through a link, or in another case
                path = spelled().get(folded(path)) or spelled().get(folded(os.path.realpath(path)), path)
            rows_of.setdefault(path, []).append(row)
    added, dropped = [], set[int]()
    for row in own:
        if not (named := rows_of.get(row.path or "")):
            added.append(row)
            continue
        if not row.text and not row.labels and len(named) == 1:  # as for most
            continue
        if row.text and all(row.text != other.text for other in named):
            labels = _pooled(*(other.labels for other in named), row.labels)
            first = named[0]
            added.append(
                replace(row, labels=labels, group=first.group, credit=first.credit, split=first.split)
            )
        bare = [other for other in named if not other.text]  # which give only labels
        for other in named if bare or row.labels else ():
            other.labels = _pooled(other.labels, *(one.labels for one in bare), row.labels)
        dropped.update(map(id, bare if row.text or len(bare) < len(named) else ()))
    return [row for row in listed if id(row) not in dropped] + added


def _pooled(*labels: tuple[str, ...] | list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label for some in labels for label in some))
