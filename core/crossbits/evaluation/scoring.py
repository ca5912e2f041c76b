"""One fitted model, scored on one split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.metrics import Measure, Ranking
from crossbits.evaluation.protocols import rankings
from crossbits.evaluation.splits import Split, check_trial
from crossbits.hashing.base import Hasher

_METRIC_NAME = re.compile(r"map|(map|recall|precision)@[1-9]\d*")


@dataclass(frozen=True)
class Score:
    """A score in one direction. `metric` reads as in "mAP@50"; no `cutoff` means the whole database."""

    direction: str
    protocol: str
    metric: str
    cutoff: int | None
    value: float
    chance: float


@dataclass(frozen=True)
class Metric:
    kind: str
    cutoff: int | None

    @classmethod
    def named(cls, name: str | None, data: Dataset) -> "Metric":
        """Read "map@50", "map", "recall@10" or "precision@10"; None is the usual one for this data."""
        if name is None:
            return cls("recall", 10) if data.labels is None else cls("map", 50)
        if not isinstance(name, str) or not _METRIC_NAME.fullmatch(name.lower()):
            raise ValueError(
                f"The metric must be map@R, map (the whole database), recall@K or precision@N, got {name!r}."
            )
        kind, _, cutoff = name.lower().partition("@")
        return cls(kind, int(cutoff) if cutoff else None)

    @property
    def by_pairs(self) -> bool:
        return self.kind == "recall"

    @property
    def title(self) -> str:
        return self.kind.replace("map", "mAP") + (f"@{self.cutoff}" if self.cutoff else "")

    def measure(self, ranking: Ranking) -> Measure:
        if self.kind == "map" or self.cutoff is None:
            return ranking.mean_average_precision(self.cutoff)
        return ranking.recall_at(self.cutoff) if self.by_pairs else ranking.precision_at(self.cutoff)

    def scores(self, ranked: Sequence[Ranking]) -> list[Score]:
        """Return one score a direction; past two views, that is the mean over the views searched."""
        measures: dict[tuple[str, str], list[Measure]] = {}
        for ranking in ranked:
            measures.setdefault((ranking.direction, ranking.protocol), []).append(self.measure(ranking))
        return [
            Score(*names, self.title, self.cutoff, *np.mean(parts, axis=0).tolist())
            for names, parts in measures.items()
        ]


def score(
    model: Hasher,
    data: Dataset,
    split: Split,
    protocol: str | None = None,
    metric: str | None = None,
    *,
    on_training: bool = False,
) -> list[Score]:
    """Return one score for each query view, in the views' order, of a model fitted on `split.train`.

    The default is unified mAP@50, or without labels unseen recall@10. "map@R", "map" and "precision@N"
    match items by label, and "recall@K" by group. `on_training` takes the queries from the training items.
    """
    check_trial(model, data, split)
    chosen = Metric.named(metric, data)
    return chosen.scores(
        rankings(model, data, split, protocol, by_pairs=chosen.by_pairs, on_training=on_training)
    )
