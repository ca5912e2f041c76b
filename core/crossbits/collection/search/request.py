"""What a search is to return, beside its query."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import SIDES
from crossbits.utils.validation import check_choice, check_count


@dataclass(frozen=True, eq=False)
class Request:
    """Which hits, among which items, and in which order. `Collection.search` explains the names."""

    k: int = 10
    offset: int = 0
    find: str | None = None
    labels: Sequence[str] = ()
    folder: str | os.PathLike[str] | None = None
    radius: int | None = None
    among: NDArray[np.bool_] | None = None  # narrows it to some items
    reranked: bool = True
    weighted: bool = False

    def __post_init__(self) -> None:
        check_count("k", self.k)
        check_count("offset", self.offset, 0)
        if self.find is not None:
            check_choice("find", self.find, SIDES)
        if self.radius is not None:
            check_count("radius", self.radius, 0)

    @property
    def page(self) -> range:
        """The hits' ranks, counted from 0."""
        return range(int(self.offset), int(self.offset) + int(self.k))

    @property
    def is_scan_weighted(self) -> bool:
        """A shortlist is always a weighted one."""
        return self.weighted or self.reranked
