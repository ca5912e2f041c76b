"""Find the file that a table's cell names."""

import os
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from crossbits.sources.listing import folded, last_part, list_files, storable
from crossbits.sources.rows import MISSING, tidy

DEEPEST = 4  # folders below the one that is searched


class Locator:
    """Resolves a table's names from `folders`, which start at its own. No name reaches outside `fence`."""

    def __init__(
        self, table: Path, folders: Sequence[str], fence: Path | None, listed: Container[str], *, flat: bool
    ) -> None:
        self._table, self._fence, self._flat = table, fence and fence.resolve(), flat
        self._folders = [Path(os.path.normpath(table.parent / folder)) for folder in folders or ["."]]
        self._first, self._listed = str(self._folders[0]), listed
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._claims: dict[str, str] = {}
        self._holders: dict[str, list[Path]] = {}  # by a file's or a subfolder's name
        for folder in self._folders if len(folders) > 1 else ():
            for entry in self._listing(folder):
                self._holders.setdefault(entry, []).append(folder)

    def find(self, name: str) -> str:
        """Return the named file, or raise ValueError with the cause."""
        if "://" in name:
            raise ValueError("The picture is a web address; download it and give the file's name.")
        # As most names are, and quick, since a sync looks for every one.
        plain = os.path.join(self._first, name)  # noqa: PTH118
        if not (self._fence or self._holders) and (plain in self._listed or os.path.isfile(plain)):  # noqa: PTH113
            return plain
        given = PurePosixPath(name.replace("\\", "/"))
        if self._flat:
            # Loose uploads lose their folders.
            if self._claims.setdefault(given.name, str(given)) != str(given):
                raise ValueError("Two pictures in different folders share this name; upload a zip instead.")
            given = PurePosixPath(given.name)
        folders = self._holders.get(folded("".join(given.parts[:1])), self._folders[:1])
        has_drive = bool(self._fence and not self._flat and PureWindowsPath(name).is_absolute())
        if has_drive or not self._inside(folders[0] / storable(str(given))):
            raise ValueError("The path leads outside the uploaded files.")
        found = [file for folder in folders if (file := self._file(folder, given)) and self._inside(file)]
        if len(found) > 1:
            one, other = (tidy(os.path.relpath(file, self._table.parent)) for file in found[:2])
            raise ValueError(f"It could be {one} or {other}; write its folder in the table.")
        if not found:
            raise ValueError(MISSING)
        return str(found[0])

    def finds(self, name: str) -> bool:
        """Return whether the named file is there."""
        with suppress(ValueError):
            return bool(self.find(name))
        return False

    def _inside(self, path: Path) -> bool:
        return self._fence is None or path.resolve().is_relative_to(self._fence)

    def _file(self, path: Path, given: PurePosixPath) -> Path | None:
        """Return a file in a folder, however its name's case and accents are spelled."""
        if os.path.isfile(path / given):  # noqa: PTH113
            return path / given
        for part in given.parts:
            matches = self._listing(path).get(folded(part), [])
            if len(matches) != 1:
                return None
            path /= matches[0]
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for entry in folder.iterdir() if folder.is_dir() else ():
                self._listings[folder].setdefault(folded(entry.name), []).append(entry.name)
        return self._listings[folder]


def folders_holding(table: Path, names: Sequence[str], root: Path) -> list[str]:
    """Return the folders from which a table's names lead to files below `root`, starting at the table's."""
    wanted: dict[str, set[str]] = {}
    for name in names:
        ending = "/" + folded(name).replace("\\", "/").removeprefix("./")
        wanted.setdefault(last_part(ending), set()).add(ending)
    held: dict[str, set[str]] = {}
    for file in list_files(root, DEEPEST)[0] if os.access(root, os.R_OK) else ():
        path = f"{root.as_posix()}/{file}"
        for ending in filter(folded(path).endswith, wanted.get(folded(last_part(file)), ())):
            held.setdefault(path.rsplit("/", ending.count("/"))[0] or "/", set()).add(ending)
    if not held:
        return []
    # Of two whole sets, prefer the fuller, then the one in the table's name, then the higher. Smaller
    # folders all stay, since two classes may each have a 1.jpg.
    best = max(held, key=lambda at: (len(held[at]), last_part(at) in table.stem, -at.count("/")))
    if len(held[best]) > len(set().union(*held.values())) / 2:
        held = {at: own for at, own in held.items() if at == best or len(own - held[best]) > len(own) / 2}
    return sorted(Path(os.path.relpath(at, table.parent)).as_posix() for at in held)
