"""Protocols, which say what is searched and how its codes are made, and a fitted model's score under one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.metrics import Ranking
from crossbits.evaluation.splits import Split, check_arguments, check_data, whole_groups
from crossbits.hashing.base import Hasher
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.grouping import group_by
from crossbits.utils.validation import check_choice

PROTOCOLS = {  # what the database is under each
    "unified": "the training items, with one code from all their views",
    "per-modality": "the training items, encoded from the other view alone",
    "unseen": "the held-out items, encoded from the other view alone",
    "subset": "the data's own, or else all but the queries, with one code from all their views",
    "subset-per-modality": "the data's own, or else all but the queries, encoded from the other view alone",
}
_ROWS_AT_ONCE = 4096  # so that encoding a large database makes no copy of it
_WITHOUT_UNIFIED_CODES = {"unified": "per-modality", "subset": "subset-per-modality"}
_WITH_OWN_DATABASE = {"unified": "subset", "per-modality": "subset-per-modality"}
_METRIC_NAME = re.compile(r"map|(map|recall|precision)@[1-9]\d*")


def shared_protocol(models: Iterable[Hasher]) -> str:
    """Return the default protocol of a score by classes: one that all the models have."""
    return "unified" if all(model.unified for model in models) else "per-modality"


def resolve_protocol(protocol: str | None, data: Dataset, by_pairs: bool) -> str:
    """Return the protocol, or the default one, if it can be scored. Data's own database is searched whole."""
    if not by_pairs and data.labels is None:
        raise ValueError("mAP and precision need labels, and this data has none; score it by recall@10.")
    if protocol is None:
        protocol = "unseen" if by_pairs else "unified"
    check_choice("protocol", protocol, list(PROTOCOLS))
    if by_pairs and protocol != "unseen":
        cause = "Recall@k looks for a query's own pair, which is held out with it"
        raise ValueError(f"{cause}, so its protocol must be 'unseen', got {protocol!r}.")
    if data.train is None and data.database is None:
        return protocol
    return _WITH_OWN_DATABASE.get(protocol, protocol)


def rankings(
    model: Hasher,
    data: Dataset,
    split: Split,
    protocol: str | None = None,
    *,
    by_pairs: bool | None = None,
    on_training: bool = False,
    projections: Sequence[Matrix] | None = None,
) -> list[Ranking]:
    """Return a ranking for each ordered pair of views, from a model fitted on `split.train`.

    Items match when they share a label or, with `by_pairs` (the default without labels), a group. A method
    with no unified codes gets the per-modality protocol, and the ranking says so. `on_training` draws the
    queries from the training items. `projections`, each view's of all the items, saves encoding them again.
    """
    check_arguments(model, data, split)
    if not hasattr(model, "n_features_"):
        raise ValueError("model is not fitted; pass the one that fit_on(model, data, split) returns.")
    by_pairs = data.labels is None if by_pairs is None else by_pairs
    protocol = resolve_protocol(protocol, data, by_pairs)
    if not model.unified:
        protocol = _WITHOUT_UNIFIED_CODES.get(protocol, protocol)
    labels = data.group_ids if by_pairs or data.labels is None else data.labels
    queries = split.test
    if on_training:
        rng = np.random.default_rng(split.seed)
        queries = split.train[whole_groups(data.group_ids[split.train], len(split.test), rng)]
    database = split.database if protocol.startswith("subset") else split.train
    joint = _joint_codes(model, data, split, database) if protocol in _WITHOUT_UNIFIED_CODES else None

    @cache
    def encoded(view: int, of_queries: bool) -> tuple[Codes, NDArray[np.intp]]:
        rows = queries if of_queries else database
        if by_pairs:  # a group's identical rows count once, so a photo with five captions takes one place
            distinct = {(data.group_ids[row], data.views[view][row].tobytes()): row for row in rows}
            rows = np.array(list(distinct.values()))
        if projections is not None:
            return pack_signs(projections[view][rows]), rows
        return _in_blocks(rows, lambda some: model.encode(data.views[view][some], view)), rows

    ranked, names = [], data.view_names
    for source, target in permutations(range(len(names)), 2):
        if joint is not None and target != (source + 1) % len(names):
            continue  # Every target view has the same codes.
        query_codes, query_rows = encoded(source, True)
        codes, rows = encoded(target, protocol == "unseen") if joint is None else (joint, database)
        direction = f"{names[source]}-to-{names[target] if len(names) == 2 else 'others'}"
        sides = query_codes, codes, labels[query_rows], labels[rows]
        ranked.append(Ranking(*sides, split.seed, model.n_bits, direction, protocol))
    return ranked


def _joint_codes(model: Hasher, data: Dataset, split: Split, database: NDArray[np.intp]) -> Codes:
    """Return the learned codes of the training items, and joint codes for the rest of the database."""
    if len(model.codes_) != len(split.train):
        sizes = f"{len(model.codes_)} items but the split trains on {len(split.train)}"
        raise ValueError(f"The model was fitted on {sizes}; use fit_on(model, data, split).")
    codes = np.empty((len(data), model.codes_.shape[1]), dtype=np.uint8)
    codes[split.train] = model.codes_
    if (rest := np.setdiff1d(database, split.train)).size:
        codes[rest] = _in_blocks(rest, lambda some: model.encode_joint([view[some] for view in data.views]))
    return codes[database]


def _in_blocks(rows: NDArray[np.intp], encode: Callable[[NDArray[np.intp]], Codes]) -> Codes:
    return np.concatenate([encode(some) for some in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)])


@dataclass(frozen=True)
class Score:
    """A score in one direction. `metric` reads as in "mAP@50"; no `cutoff` means the whole database."""

    direction: str
    protocol: str
    metric: str
    cutoff: int | None
    value: float
    chance: float


def metric_named(name: str | None, data: Dataset) -> str:
    """Return "map@50", "map", "recall@10" or "precision@10" as records spell it. None is the usual one."""
    if name is None:
        return "recall@10" if data.labels is None else "mAP@50"
    if not isinstance(name, str) or not _METRIC_NAME.fullmatch(name.lower()):
        raise ValueError(f"The metric must be map@R, map, recall@K or precision@N, got {name!r}.")
    return name.lower().replace("map", "mAP")


def is_by_pairs(metric: str) -> bool:
    """Return whether a match is the query's own pair, and not any item of its class."""
    return metric.startswith("recall")


def plan_scores(
    data: Dataset, protocols: Sequence[str], metrics: Sequence[str], default: str = "unified"
) -> list[tuple[str, str]]:
    """Return each metric with each protocol. Where none is named, a score by classes gets the `default`."""
    return [
        (metric, resolve_protocol(protocol, data, is_by_pairs(metric)))
        for metric in [metric_named(name, data) for name in metrics or (None,)]
        for protocol in protocols or ["unseen" if is_by_pairs(metric) else default]
    ]


def measure(ranked: Sequence[Ranking], metric: str) -> list[Score]:
    """Return one score a direction; past two views, that is the mean over the views searched."""
    kind, _, depth = metric.partition("@")
    cutoff = int(depth) if depth else None
    method = "mean_average_precision" if kind == "mAP" else f"{kind}_at"
    measures = group_by(((one.direction, one.protocol), getattr(one, method)(cutoff)) for one in ranked)
    return [Score(*names, metric, cutoff, *np.mean(own, axis=0).tolist()) for names, own in measures.items()]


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

    The default is unified mAP@50, or without labels unseen recall@10. The arguments are as in `rankings`.
    """
    check_data(data)
    metric = metric_named(metric, data)
    ranked = rankings(model, data, split, protocol, by_pairs=is_by_pairs(metric), on_training=on_training)
    return measure(ranked, metric)
