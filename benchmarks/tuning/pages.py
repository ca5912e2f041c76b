"""Choose the settings from which the Playground and Compare start on the sample: a section of tuning.md.

The queries that the pages open with are set aside first, and are neither trained on nor scored here.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import table
from crossbits import Collection, evaluation as ev
from crossbits.hashing.registry import make_model, method_title
from crossbits.utils.reuse import Stages, reusing

BITS, TRAIN_SIZE, RUNS = 32, 400, 3
TIE = 0.01
# Stops of the Playground's sliders, from each default outwards.
_CMFH: dict[str, list[Any]] = {
    "view_weights": [None, (1.0, 3.0), (1.0, 10.0), (1.0, 100.0)],
    "gamma": [0.01, 0.1],
    "whiten": [0.0, 0.5],
}
GRIDS: dict[str, dict[str, list[Any]]] = {
    "ucmfh": {"mu": [100.0, 10.0, 1.0, 0.1], **_CMFH},
    "cmfh": _CMFH,
    "cca": {"ridge": [4.0, 10.0, 1.0, 100.0], "power": [1.0, 2.0, 0.0, 4.0]},
}
# Beside the grid: the paper's updates, a long fit, and what a build changes.
PROBES: dict[str, list[dict[str, Any]]] = {
    "ucmfh": [
        {"accelerate": False, "max_iter": 50},
        {"max_iter": 1000, "tol": 0},
        {"view_weights": (1.0, 10.0)},
    ],
    "cca": [{"power": 0.0}],
}


class Tried(NamedTuple):
    changes: dict[str, Any]
    scores: list[float]
    chance: float
    objective: list[float]  # on the first split


class Validation:
    """Random splits of the items that the pages train on when they open."""

    def __init__(self) -> None:
        sample = Collection.sample().dataset()
        self.data = sample.take(ev.make_split(sample, 0).database)
        self.splits = [ev.make_split(self.data, seed, train_size=TRAIN_SIZE) for seed in range(RUNS)]
        self._stages: list[Stages] = [{} for _ in self.splits]

    def tried(self, method: str, changes: dict[str, Any]) -> Tried:
        fits, scores = [], []
        for split, stages in zip(self.splits, self._stages, strict=True):
            model = make_model(method, n_bits=BITS, random_state=split.seed, **changes)
            with reusing(stages):
                fits.append(ev.fit_on(model, self.data, split))
            scores.append([(one.value, one.chance) for one in ev.score(fits[-1], self.data, split)])
        values, chances = np.mean(scores, axis=0).T
        return Tried(changes, values.tolist(), chances.mean(), fits[0].objective_)

    def search(self, method: str) -> tuple[Tried, Tried]:
        """Return the grid's best, and of those that tie with it the fewest steps from the defaults."""
        grid, found = GRIDS[method], []
        for steps in product(*(range(len(values)) for values in grid.values())):
            changes = {name: grid[name][step] for name, step in zip(grid, steps, strict=True) if step}
            one = self.tried(method, changes)
            found.append((sum(steps), float(np.mean(one.scores)), one))
        _, top, best = max(found, key=lambda entry: entry[1])
        ties = [entry for entry in found if entry[1] >= top - TIE]
        return best, min(ties, key=lambda entry: (entry[0], -entry[1]))[2]


def rows(validation: Validation) -> Iterator[list[str]]:
    for method in GRIDS:
        best, chosen = validation.search(method)
        probes = [validation.tried(method, changes) for changes in ({}, *PROBES.get(method, []))]
        for one in {repr(one.changes): one for one in (*probes, best, chosen)}.values():
            spelled = ", ".join(f"`{name}={value!r}`" for name, value in one.changes.items())
            marks = ", the grid's best" * (one is best) + ", **chosen**" * (one is chosen)
            yield [
                method_title(method),
                (spelled or "The defaults") + marks.replace(", the grid's best", "", best is chosen),
                " / ".join(f"{score:.3f}" for score in one.scores),
                f"{one.chance:.3f}",
                f"{one.objective[-1]:.1f} after {len(one.objective)}" if one.objective else "",
            ]


def section() -> Iterator[str]:
    validation = Validation()
    grids = "; ".join(f"{method_title(m)}: {', '.join(f'`{n}`' for n in grid)}" for m, grid in GRIDS.items())
    yield "## Where the Playground and Compare start"
    yield (
        "`python -m benchmarks.tuning.pages` chose the settings from which these pages start on the sample's "
        "default features. The queries that the pages open with are set aside, and the other "
        f"{len(validation.data):,} items are split {RUNS} times into {TRAIN_SIZE} training items and a "
        "quarter as queries. A page's other seeds do draw queries from those items. Scores are unified "
        f"mAP@50 at {BITS} bits (per-modality for CCA + ITQ), as image-to-text / text-to-image. Of a "
        f"grid's settings ({grids}) whose mean is within {TIE} of the best, the one nearest the defaults is "
        "chosen. Other methods keep their defaults."
    )
    yield table(["Method", "Settings", "Score", "Chance", "Objective, and rounds"], rows(validation))


if __name__ == "__main__":
    print("\n\n".join(section()))
