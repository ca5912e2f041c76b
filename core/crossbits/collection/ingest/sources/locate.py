"""Find the file that a table's cell names."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath

from crossbits.collection.ingest.records import tidy


class Locator:
    """Resolves names from `folder`. With `root` set, no name reaches outside that folder."""

    def __init__(self, folder: Path, root: Path | None = None, *, flat: bool = False) -> None:
        self._folder, self._fence, self._flat = folder, root and root.resolve(), flat
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._claims: dict[str, str] = {}

    def find(self, name: str) -> Path:
        """Return the named file, or raise ValueError with the cause."""
        if "://" in name:
            raise ValueError("The picture is a web address; download it and give the file's name.")
        given = PurePosixPath(name.replace("\\", "/"))
        if self._flat:
            # Loose uploads lose their folders.
            if self._claims.setdefault(given.name, str(given)) != str(given):
                raise ValueError("Two pictures in different folders share this name; upload a zip instead.")
            given = PurePosixPath(given.name)
        path = self._folder / given
        if self._fence and ((PureWindowsPath(name).drive and not self._flat) or not self._inside(path)):
            raise ValueError("The path leads outside the uploaded files.")
        found = path if os.path.isfile(path) else self._spelled_otherwise(given)  # noqa: PTH113
        if found is None or not self._inside(found):
            raise ValueError("The picture file is missing.")
        return found

    def _inside(self, path: Path) -> bool:
        return self._fence is None or path.resolve().is_relative_to(self._fence)

    def _spelled_otherwise(self, given: PurePosixPath) -> Path | None:
        # Windows and macOS ignore case, and macOS stores accents decomposed.
        path = self._folder
        for part in given.parts:
            matches = self._listing(path).get(_folded(part), [])
            if len(matches) != 1:
                return None
            path /= matches[0]
        return path if path.is_file() else None

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = {}
            for entry in folder.iterdir() if folder.is_dir() else ():
                self._listings[folder].setdefault(_folded(entry.name), []).append(entry.name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return tidy(name).casefold()
