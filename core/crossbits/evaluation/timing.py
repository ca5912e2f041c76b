"""A fit's time, without what only the first fit in a process pays, and the time that is left."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.splits import Split, fit_on
from crossbits.hashing.base import Callback, Hasher
from crossbits.utils.progress import Progress

_WARM_UP_ITEMS = 100
_STEPS_A_ROW = 1000
_warmed_up: set[tuple[object, ...]] = set()


class Pace:
    """Reports one row's runs step by step. The time left is the row's: the next method may be any speed."""

    def __init__(self, report: Progress, name: str, row: int, n_rows: int, runs: int) -> None:
        self.report, self.name, self.row, self.n_rows, self.runs = report, name, row, n_rows, runs
        self.first: tuple[float, float] | None = None  # the time and share of the first step

    def step(self, run: int, done: int, most: int, objective: float = 0.0) -> None:
        share, now = (run + min(done / max(most, 1), 1)) / self.runs, time.monotonic()
        stage = f"{self.name}, run {run + 1} of {self.runs}" if self.runs > 1 else self.name
        if self.first is None:
            self.first = (now, share) if share else None  # what comes before the first step is not repeated
        elif now - self.first[0] >= 1 and self.first[1] < share < 1:
            left = (now - self.first[0]) * (1 - share) / (share - self.first[1])
            stage += f", about {left / 60:.0f} min" if left >= 100 else f", about {max(left, 1):.0f} s"
            stage += " left in this row"
        self.report(stage, int((self.row + share) * _STEPS_A_ROW), self.n_rows * _STEPS_A_ROW)


def timed_fit(
    model: Hasher, data: Dataset, split: Split, clock: Callable[[], float], callback: Callback | None = None
) -> tuple[Hasher, float]:
    """Return `fit_on`'s model, and its seconds by `clock`."""
    warm_up(model, data, split)
    started = clock()
    fitted = fit_on(model, data, split, callback=callback)
    return fitted, clock() - started


def warm_up(model: Hasher, data: Dataset, split: Split) -> None:
    """Fit on a few training items, unless this process has run that method already."""
    # Named choices, such as the solver, decide which code runs.
    choices = [value for value in model.get_params().values() if isinstance(value, str)]
    if (kind := (type(model), model.title, *choices)) not in _warmed_up:
        few = np.sort(np.random.default_rng(0).permutation(split.train)[:_WARM_UP_ITEMS])
        with suppress(Exception):  # they may be too few, and any other fault shows in the real fit
            fit_on(model, data, replace(split, train=few))
        _warmed_up.add(kind)
