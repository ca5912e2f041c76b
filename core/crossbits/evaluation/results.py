"""Scores over repeated runs as plain records, and whether a lead among them is more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from crossbits.evaluation.protocols import is_by_pairs

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Result:
    """One method at one code length, in one direction. `parameter` and `value` are set by a sweep."""

    method: str
    bits: int
    protocol: str
    metric: str
    cutoff: int | None
    direction: str
    mean: float
    std: float | None  # The sample standard deviation over the runs; None for one run.
    chance: float
    runs: int
    split: str  # "standard", "random" or "fixed"
    train_size: int
    train_seconds: float
    train_steps: float  # Iterations, or 0 for a closed-form method.
    parameter: str | None = None
    value: Any = None
    scores: list[float] = field(default_factory=list, hash=False)  # One a run.
    # The mean less that of the best other method, `versus`, lies within difference ± margin (95%, paired).
    versus: str | None = None
    difference: float | None = None
    margin: float | None = None
    display_name: str = ""  # The method's title, or the name that the user gave it.
    saw_labels: bool | None = False  # None for codes from another program
    reconstructed: bool = False  # as `Hasher.reconstructed`
    unlabelled_queries: float = 0  # The mean over the runs. Each scores 0; recall needs no labels.
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)  # the model's, but for its seed
    published: float | None = None  # the paper's value, set by `crossbits reproduce`

    @property
    def title(self) -> str:
        return self.method if self.parameter is None else f"{self.method}, {self.parameter} = {self.value}"

    @property
    def shown(self) -> str:
        """`title`, by the name that tables show."""
        return replace(self, method=self.display_name).title if self.display_name else self.title

    @property
    def marked(self) -> str:
        """`shown`, with the mark of a reconstruction."""
        return f"{self.shown}*" if self.reconstructed else self.shown

    @property
    def supervision(self) -> str:
        return {True: "with labels", False: "no labels", None: "labels unknown"}[self.saw_labels]

    @property
    def cells(self) -> tuple[str, str]:
        """The score and `saw_labels`, as tables show them."""
        score = f"{self.mean:.3f}" if self.std is None else f"{self.mean:.3f} ({self.std:.3f})"
        if self.published is not None:
            score += f" [{self.published:.4f}{'' if self.mean >= self.published else ', not reached'}]"
        return score, {True: "yes", False: "no", None: "?"}[self.saw_labels]

    @property
    def by_pairs(self) -> bool:
        return is_by_pairs(self.metric)

    @property
    def curve_key(self) -> tuple[str, int, str, str, bool]:
        return self.title, self.bits, self.protocol, self.direction, self.by_pairs

    @property
    def is_within_noise(self) -> bool:
        """Whether the interval of the difference from `versus` includes 0."""
        return self.difference is not None and self.margin is not None and abs(self.difference) <= self.margin


def what_was_measured(result: Result, *, protocol: bool = False, spread: bool = True) -> str:
    """Return what was measured, as in "mAP@50, one run, on the standard split"."""
    metric = result.metric if result.cutoff else f"{result.metric} over the whole database"
    metric += f", {result.protocol} protocol" if protocol else ""
    mean = "mean (standard deviation)" if spread else "mean"
    runs = "one run" if result.runs == 1 else f"{mean} of {result.runs} runs"
    splits = {"standard": "the standard split", "fixed": "one seeded random split"}
    return f"{metric}, {runs}, on {splits.get(result.split, 'seeded random splits')}"


def rivals(results: Sequence[Result]) -> list[list[Result]]:
    """Return the groups of results that a table sets side by side.

    As in the papers, rows may differ in protocol. Only where a method has several is each a group of its own.
    """
    by_protocol = has_several_protocols(results)
    groups: dict[tuple[Any, ...], list[Result]] = {}
    for one in results:
        groups.setdefault((one.metric, one.bits, one.direction, by_protocol and one.protocol), []).append(one)
    return list(groups.values())


def has_several_protocols(results: Sequence[Result]) -> bool:
    """Return whether any method was scored by one metric under more than one protocol."""
    scored = {(one.title, one.metric, one.protocol) for one in results}
    return len(scored) > len({names[:2] for names in scored})


def with_differences(results: Sequence[Result]) -> list[Result]:
    """Return the results, each with its difference from its best rival and Student's t interval of that.

    Run r of every method had the same split, so the runs are paired, and a hard split counts against none.
    """
    compared = {}
    for group in rivals(results):
        for one in group if len(group) > 1 else ():
            best = max((other for other in group if other is not one), key=lambda other: other.mean)
            gaps, margin = np.subtract(one.scores, best.scores), None
            if len(gaps) > 1:
                t = stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2)
                margin = float(t * gaps.std(ddof=1) / np.sqrt(len(gaps)))
            compared[id(one)] = replace(one, versus=best.title, difference=float(gaps.mean()), margin=margin)
    return [compared.get(id(one), one) for one in results]
