"""From the preset `paper` to ours, one repair at a time, as a section of results.md.

Every set of repairs is scored on Wiki's training items alone. The test queries meet only what those chose.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from benchmarks.common import table
from benchmarks.results.sections import FEW_RUNS, both, evaluate
from crossbits import PLMH, SCMFH, Hasher, evaluation
from crossbits.evaluation.papers import experiment_named
from harness import DATA

Repair = tuple[str, Any]
Repairs = tuple[Repair, ...]
Results = list[evaluation.Result]
RIDGE, KERNEL = ("hash_function", "ridge"), ("hash_function", "kernel")


@dataclass(frozen=True)
class Study:
    method: type[Hasher]
    repairs: Repairs
    bits: int  # the length at which the repairs are chosen
    table: str  # the experiment with the published values
    beyond: Repairs  # what the defaults add last
    why_beyond: str

    @property
    def published(self) -> list[float]:
        return experiment_named(self.table).published[self.method.title.lower()][str(self.bits)]

    def subsets(self) -> list[Repairs]:
        """Return every set of repairs. A kernel regression is a regression first, so it counts as two."""
        sets = (one for size in range(len(self.repairs) + 1) for one in combinations(self.repairs, size))
        return [one for one in sets if KERNEL not in one or RIDGE in one]

    def score(self, data: evaluation.Dataset, repairs: Repairs, **options: Any) -> Results:
        model = self.method.preset("paper", **dict(repairs))
        return evaluate(data, {model.title: model}, [self.bits], **options)

    def leads(self, results: Results) -> np.ndarray:
        """Return each score less the published one."""
        return np.array([one.mean for one in results]) - self.published

    def merit(self, results: Results) -> tuple[float, float]:
        """Return minus the summed shortfall from the published figures, and then the mean lead."""
        leads = self.leads(results)
        return np.minimum(leads, 0).sum(), leads.mean()

    def cells(self, results: Results) -> list[str]:
        leads = self.leads(results)
        return [both(results), f"{np.sum(leads >= 0)} of {len(leads)}"]


STUDIES = (
    Study(
        SCMFH,
        (RIDGE, KERNEL, ("scaling", "auto"), ("rotate", True), ("init", "labels")),
        64,
        "cmfh-table3",
        (("accelerate", True), ("gamma", 0.3), ("max_iter", 200)),
        "training to convergence",
    ),
    Study(
        PLMH,
        (("use_pairing", True), ("balance", True), ("mu", 0.1)),
        16,
        "plmh-table1",
        (("pair_share", 1.0), ("n_nearest_anchors", None)),
        "every label, which is no repair",
    ),
)


def spelled(repairs: Sequence[Repair]) -> str:
    return ", ".join(f"`{name}={value!r}`" for name, value in dict(repairs).items())


def greedy_path(study: Study, validation: dict[Repairs, Results]) -> list[Repairs]:
    """Return the sets from no repair to all, each the best that adds one to the last."""
    path: list[Repairs] = [()]
    for size in range(1, len(study.repairs) + 1):
        steps = [one for one in validation if len(one) == size and set(path[-1]) < set(one)]
        path.append(max(steps, key=lambda one: study.merit(validation[one])))
    return path


def at_every_length(study: Study, wiki: evaluation.Dataset, repairs: Repairs) -> str:
    cases = [replace(study, bits=bits) for bits in experiment_named(study.table).lengths]
    cells = [(case.bits, *case.cells(case.score(wiki, repairs))) for case in cases]
    listed = ", ".join(f"{scores} at {bits} bits ({reached})" for bits, scores, reached in cells)
    return f"On the test queries it scores {listed}."


def rows_and_verdict(study: Study, wiki: evaluation.Dataset) -> tuple[list[list[str]], str]:
    training, title = wiki.take(evaluation.make_split(wiki).train), study.method.title
    validation = {one: study.score(training, one, test_share=0.25) for one in study.subsets()}
    path = greedy_path(study, validation)
    enough = [one for one, results in validation.items() if study.leads(results).min() >= 0]
    fewest = max(enough, key=lambda one: (-len(one), study.merit(validation[one])), default=None)
    n_sets = len(validation)
    path.append(path[-1] + study.beyond)
    validation[path[-1]] = study.score(training, path[-1], test_share=0.25)
    test = {one: study.score(wiki, one) for one in path}

    first = test[()][0]
    figures = " / ".join(f"{figure:.3f}" for figure in study.published)
    rows = [[f"**{title}**, {first.protocol}, {study.bits} bits: published", "", "", figures, ""]]
    for before, after in zip([(), *path], path, strict=False):
        added = spelled([repair for repair in after if repair not in before])
        name = f"+ {added}" if after else "The preset `paper`"
        name += "" if set(after) <= set(study.repairs) else f": {study.why_beyond}"
        rows.append([name, *study.cells(validation[after]), *study.cells(test[after])])
    rows.append(["Chance", f"{validation[()][0].chance:.3f}", "", f"{first.chance:.3f}", ""])
    if fewest is None:
        most = max(np.sum(study.leads(validation[one]) >= 0) for one in study.subsets())
        return rows, (
            f"- {title}: none of the {n_sets} sets of repairs reaches both figures on validation. "
            f"The most that any reaches is {most}."
        )
    return rows, (
        f"- {title}: of the {n_sets} sets of repairs, the smallest that reaches both figures on "
        f"validation has {len(fewest)}: {spelled(fewest)}. {at_every_length(study, wiki, fewest)}"
    )


def section(wiki: evaluation.Dataset) -> Iterator[str]:
    yield "## From the paper to ours"
    yield (
        f"Wiki, mAP@50, mean of {FEW_RUNS} runs; `python -m benchmarks.results.repairs` prints this. "
        "Each row adds one repair to the row above: the one that leaves the least shortfall from the "
        "published figures on validation, or with none left, the highest mean. A validation run holds out a "
        "random quarter of the standard split's training items. The test is that split's queries, which "
        "chose nothing here. The papers used random splits instead, so a narrow miss or lead says little. "
        "Reached counts the two published figures at that one code length."
    )
    parts, verdicts = zip(*(rows_and_verdict(study, wiki) for study in STUDIES), strict=True)
    yield table(["Step", "Validation", "Reached", "Test", "Reached"], [row for rows in parts for row in rows])
    yield "\n".join(verdicts)
    yield (
        "The kernel hash function counts as two repairs: a regression in place of Eq. 33, and then its "
        "kernel. PLMH's preset `paper` already has [the repairs](../methods.md#plmh) "
        "without which it cannot be solved, and `use_pairing` tells it more than the paper's 0.1% of pairs."
    )


if __name__ == "__main__":
    print(*section(evaluation.read_features(DATA / "wiki" / "wiki.mat")), sep="\n\n")
