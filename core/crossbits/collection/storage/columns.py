"""Lists and matrices that stay on the disk until some of their rows are asked for."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.storage.checked_file import CheckedFile

T = TypeVar("T")


class LazyList(Sequence[T]):
    """A list whose elements are made when they are asked for."""

    def __init__(self, length: int, element: Callable[[int], T]) -> None:
        self._places, self._element = range(length), element

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        chosen = self._places[place]
        return list(map(self._element, chosen)) if isinstance(chosen, range) else self._element(chosen)


class StoredMatrix:
    """Float16 features. Row i is row `rows[i]` of the file, or zeros where that is -1."""

    def __init__(self, file: CheckedFile, width: int, rows: NDArray[np.integer]) -> None:
        self._file, self._rows, self.shape = file, rows, (len(rows), width)

    def __getitem__(self, chosen: Any) -> NDArray[np.float16]:
        rows, width = self._rows[chosen], self.shape[1]
        values = np.zeros((len(rows), width), np.float16)
        places = np.flatnonzero(rows >= 0)
        places = places[np.argsort(rows[places], kind="stable")]
        # Neighbours in the file are read together.
        wanted = rows[places].astype(np.int64)
        firsts, lasts = wanted[np.diff(wanted, prepend=-2) != 1], wanted[np.diff(wanted, append=-2) != 1]
        spans = (2 * width * np.column_stack([firsts, lasts + 1])).tolist()
        data = b"".join(self._file.read(start, stop) for start, stop in spans)
        values[places] = np.frombuffer(data, "<f2").reshape(len(places), width)
        return values
