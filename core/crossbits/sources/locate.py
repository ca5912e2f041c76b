"""Find the file that a table's cell names."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from crossbits.sources.listing import folded, is_clutter, last_part
from crossbits.sources.rows import MISSING, tidy

_DEEPEST = 4  # folders below the one that is searched


class Locator:
    """Resolves names from a table's folder. With `fence` set, no name reaches outside that folder.

    If no picture is where the table says, they are looked for below its folder, and then below `wider`.
    """

    def __init__(
        self, table: Path, wider: Path | None = None, fence: Path | None = None, *, flat: bool = False
    ) -> None:
        self._table, self._folder, self._wider = table, table.parent, wider
        self._fence, self._flat = fence and fence.resolve(), flat
        self._listings: dict[Path, dict[str, list[str]]] = {}
        self._claims: dict[str, str] = {}
        self._elsewhere: dict[str, list[str]] = {}  # a name's likeliest files

    def find(self, name: str) -> str:
        """Return the named file, or raise ValueError with the cause."""
        if "://" in name:
            raise ValueError("The picture is a web address; download it and give the file's name.")
        if files := self._elsewhere.get(name):
            if len(files) > 1:
                one, other = (tidy(os.path.relpath(file, self._folder)) for file in files[:2])
                raise ValueError(f"It could be {one} or {other}; write its folder in the table.")
            return files[0]
        # As most names are, and quick, since a sync looks for every one.
        if not self._fence and os.path.isfile(plain := os.path.join(self._folder, name)):  # noqa: PTH113, PTH118
            return plain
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
            raise ValueError(MISSING)
        return str(found)

    def look_further(self, names: Sequence[str]) -> list[str]:
        """Search other folders if none of the names is found as it stands, and return a note on where."""
        if not names or any(map(self._is_found, names)):
            return []
        for root in filter(None, (self._folder, self._wider)):
            if files := _files_named(root, names):
                self._elsewhere = self._likeliest(files)
                folders = Counter(Path(found[0]).parent for found in self._elsewhere.values())
                where = tidy(os.path.relpath(folders.most_common(1)[0][0], self._folder))
                others = f" and {len(folders) - 1:,} other folder(s)" * (len(folders) > 1)
                return [f"The pictures that {self._table.name} names were found in {where}{others}."]
        return []

    def _is_found(self, name: str) -> bool:
        try:
            return bool(self.find(name))
        except ValueError:
            return False

    def _likeliest(self, files: dict[str, list[str]]) -> dict[str, list[str]]:
        """Prefer the folder with most of the pictures, then one in the table's name, then the highest."""
        counts = Counter(file.rpartition("/")[0] for found in files.values() for file in found)
        ranks = {at: (n, last_part(at) in self._table.stem, -at.count("/")) for at, n in counts.items()}
        likeliest = {}
        for name, found in files.items():
            own = [ranks[file.rpartition("/")[0]] for file in found]
            # Only a whole second set is a matter of choice. Two classes may each have a 1.jpg.
            best = max(own) if max(own)[0] > len(files) / 2 else min(own)
            likeliest[name] = [file for file, rank in zip(found, own, strict=True) if rank >= best]
        return likeliest

    def _inside(self, path: Path) -> bool:
        return self._fence is None or path.resolve().is_relative_to(self._fence)

    def _spelled_otherwise(self, given: PurePosixPath) -> Path | None:
        path = self._folder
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


def _files_named(root: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """Return for each name the files below `root` whose paths end in it."""
    wanted: dict[str, dict[str, str]] = {}
    for name in names:
        ending = "/" + folded(name).replace("\\", "/").removeprefix("./")
        wanted.setdefault(last_part(ending), {})[name] = ending
    files: dict[str, list[str]] = {}
    for path in _files_below(root):
        for name, ending in wanted.get(folded(last_part(path)), {}).items():
            if folded(path).endswith(ending):
                files.setdefault(name, []).append(path)
    return files


def _files_below(root: Path) -> Iterator[str]:
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        goes_on = is_new and len(Path(folder).parts) - len(root.parts) < _DEEPEST
        subfolders[:] = sorted(name for name in subfolders if goes_on and not is_clutter(name))
        prefix = Path(folder).as_posix()
        yield from (f"{prefix}/{file}" for file in files if is_new)
