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
        if width and rows.min(initial=0) >= 0:
            return self._file.rows(rows, 2 * width).view("<f2")
        values = np.zeros((len(rows), width), np.float16)
        if width:
            values[rows >= 0] = self._file.rows(rows[rows >= 0], 2 * width).view("<f2")
        return values
