"""A fit's time, without what only the first fit in a process pays: imports and compiling."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.splits import Split, fit_on
from crossbits.hashing.base import Hasher

_WARM_UP_ITEMS = 100
_warmed_up: set[tuple[object, ...]] = set()


def timed_fit(model: Hasher, data: Dataset, split: Split, clock: Callable[[], float]) -> tuple[Hasher, float]:
    """Return `fit_on`'s model, and its seconds by `clock`."""
    warm_up(model, data, split)
    started = clock()
    fitted = fit_on(model, data, split)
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
