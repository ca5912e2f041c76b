"""Whether one method's lead over another is more than the noise between runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from crossbits.evaluation.results import Result

CONFIDENCE = 0.95


def rivals(results: Sequence[Result]) -> list[list[Result]]:
    """Return the groups of results that a table sets side by side.

    Where "unified" was asked for, a method without such codes is set beside those with them, as in the
    papers. Where there are several, each protocol is a group of its own.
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
        for one in group:
            if others := [other for other in group if other is not one]:
                best = max(others, key=lambda other: other.mean)
                gaps = np.subtract(one.scores, best.scores)
                compared[id(one)] = replace(
                    one, versus=best.title, difference=float(gaps.mean()), margin=_margin(gaps)
                )
    return [compared.get(id(one), one) for one in results]


def _margin(gaps: Any) -> float | None:
    if len(gaps) < 2:
        return None
    return float(stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2) * gaps.std(ddof=1) / np.sqrt(len(gaps)))
