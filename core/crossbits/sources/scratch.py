"""A temporary folder for what a source holds packed, filled within stated limits."""

import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from crossbits.sources.limits import check_unpacked_size


class Scratch:
    """One source's folder. It is made when first needed, and deleted when `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._packed, self._unpacked, self._n_kept = stack, 0, 0, 0
        self.is_used = False
        self.given_names: dict[str, str] = {}  # of files and folders, by the names they were unpacked under

    @cached_property
    def folder(self) -> Path:
        """Where files go."""
        self.is_used = True
        return Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="crossbits-"))).resolve()

    def as_given(self, name: str) -> str:
        """Return an unpacked path's name as its archive has it."""
        return "/".join(self.given_names.get(part, part) for part in name.split("/"))

    def admit(self, packed: Path) -> None:
        """Allow for a file that is about to be unpacked. One that came out of another earns nothing."""
        if not (self.is_used and packed.is_relative_to(self.folder)):
            self._packed += packed.stat().st_size

    def charge(self, packed: Path, n_bytes: int) -> None:
        """Count bytes that come out of a file, and refuse them past the limits."""
        self._unpacked += n_bytes
        check_unpacked_size(packed.name, self._unpacked, self._packed)

    def keep(self, packed: Path, data: bytes) -> str:
        """Write a file that has no name of its own, and return its path."""
        self.charge(packed, len(data))
        self._n_kept += 1
        (path := self.folder / f".embedded-{self._n_kept}").write_bytes(data)
        return str(path)
