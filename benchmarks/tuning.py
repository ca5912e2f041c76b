"""Regenerate docs/tuning.md: each default beside its alternatives, on validation data alone.

Wiki's test queries and the sample's titles, which the docs report, are never used here.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import DATA, ROOT, table
from benchmarks.papers import both
from benchmarks.sample import K, read_items
from crossbits import evaluation as ev
from crossbits.collection import InspectableCollection
from crossbits.hashing.registry import make_model, method_title

BITS, RUNS = 32, 3
ALTERNATIVES: dict[str, dict[str, list[Any]]] = {
    "ucmfh": {
        "scaling": ["views", "none"],
        "rotate": [False],
        "hash_function": ["projection"],
        "ridge": [0.1, 10],
    },
    "scmfh": {"hash_function": ["projection", "ridge"], "init": ["random"], "kernel_width": [0.25, 1]},
    "kcmfh": {"detail": [0.25, 1]},
    "plmh": {"mu": [1], "n_nearest_anchors": [8], "ridge": [0.1, 2], "eta": [0.3, 1], "alpha": [0, 0.5]},
}
# The constants behind scaling="auto".
CONSTANTS = {
    "cmfh.base.CMFHBase._row_length": [0.05, 1],
    "common.scaling._WIDEST_COLUMN": [1, 100],
    "common.scaling._NARROW_VIEW_POWER": [0, 1],
}


def wiki_rows() -> Iterator[list[str]]:
    wiki = ev.read_features(DATA / "wiki" / "wiki.mat")
    training = wiki.take(ev.make_split(wiki).train)

    def row(method: str, change: str, setting: Any = None, **parameters: Any) -> list[str]:
        with setting or nullcontext():
            model = {method: make_model(method, **parameters)}
            found = ev.evaluate(training, model, [BITS], runs=RUNS, protocols=["unified", "unseen"])
        return [
            method_title(method),
            change,
            found[0].protocol,
            both(found[:2]),
            both(found[2:]),
            both(found[:2], "chance"),
        ]

    for method, alternatives in ALTERNATIVES.items():
        yield row(method, "**The defaults**")
        for name, values in alternatives.items():
            yield from (row(method, f"`{name}={value!r}`", **{name: value}) for value in values)
    for path, values in CONSTANTS.items():
        for value in values:
            yield row(
                "ucmfh", f"`{path.rpartition('.')[2]}` = {value}", patch(f"crossbits.hashing.{path}", value)
            )


def keyword_queries() -> dict[str, str]:
    """Return, for each concept, its first three keywords that are not in its title."""
    queries = {}
    for row in read_items():
        sentences = row["text"].split(". ")
        keywords = max(sentences, key=lambda sentence: sentence.count(",")).lower().split(", ")
        if len(kept := [word for word in keywords if word not in row["title"].lower()]) >= 3:
            queries[row["group"]] = " ".join(kept[:3])
    return queries


def sample_rows(queries: dict[str, str]) -> Iterator[list[str]]:
    sample = InspectableCollection.sample()
    cases: list[tuple[str, dict[str, Any]]] = [
        *(("ucmfh", {"view_weights": (1, weight)}) for weight in (1, 3, 10, 30)),
        *(("cmfh", {"view_weights": (1, weight)}) for weight in (1, 10)),
        *(("plmh", {"use_labels": labels}) for labels in (False, True)),
        ("cca", {}),
    ]
    for method, parameters in cases:
        tried, recalls = sample.with_model(method, 128, parameters), []
        for rerank in (False, True):
            hits = {group: tried.search(words, k=K, rerank=rerank) for group, words in queries.items()}
            found = [any(tried.items[hit.item].group == group for hit in own) for group, own in hits.items()]
            recalls.append(f"{np.mean(found):.3f}")
        yield [
            method_title(method),
            ", ".join(f"`{name}={value}`" for name, value in parameters.items()),
            *recalls,
        ]


def page() -> Iterator[str]:
    yield "# The defaults, on validation data"
    yield (
        "`python -m benchmarks.tuning` wrote this page. No script chose the defaults. "
        "These tables show how each stands beside its alternatives, on queries that no other page reports. "
        "[encoders.md](encoders.md#siglip) does the same for SigLIP."
    )
    yield "## The methods"
    yield (
        f"mAP@50 at {BITS} bits, as image-to-text / text-to-image. It is the mean over {RUNS} random splits "
        "of Wiki's 2,173 training items, with 25% as queries. Each row changes one thing. The last six "
        'change the constants behind `scaling="auto"`. The CMFH and PLMH papers\' tables in '
        "[results.md](results.md) split all of Wiki at random, so their queries include some of these items."
    )
    yield table(["Method", "Change", "Protocol", "Score", "Score, unseen", "Chance"], wiki_rows())
    yield "## A collection on SIFT and LDA"
    queries = keyword_queries()
    yield (
        f"Recall@{K} on the sample at 128 bits. Each of {len(queries)} concepts is sought by three of its "
        "keywords that are not in its title. Chance is 0.016. A build uses UCMFH with `view_weights=(1, 10)`."
    )
    yield table(["Method", "Parameters", "Hamming alone", "Re-ranked"], sample_rows(queries))


if __name__ == "__main__":
    (ROOT / "docs" / "tuning.md").write_text("\n\n".join(page()) + "\n", encoding="utf-8")
