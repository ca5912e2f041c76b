"""Regenerate docs/measurements/tuning.md: each default beside its alternatives, on validation data alone.

Wiki's test queries and the sample's titles, which the docs report, are never used here.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import MEASUREMENTS, table
from benchmarks.results.sections import FEW_RUNS, LATER_TEST_SHARE, both
from benchmarks.search import descriptive
from benchmarks.search.sample import K, read_items
from crossbits import Collection, HammingIndex, Hasher, evaluation as ev
from crossbits.collection.change.training import new_model, train
from crossbits.collection.sample import load_sample
from crossbits.hashing.registry import make_model, method_title
from harness import DATA

BITS, RUNS = 32, 3
ALTERNATIVES: dict[str, dict[str, list[Any]]] = {
    "ucmfh": {
        "scaling": ["views", "none"],
        "rotate": [False],
        "hash_function": ["projection"],
        "ridge": [0.1, 10],
    },
    "scmfh": {
        "hash_function": ["projection", "ridge"],
        "init": ["random"],
        "kernel_width": [0.25, 1],
    },
    "plmh": {"mu": [1], "n_nearest_anchors": [8], "ridge": [0.1, 2], "eta": [0.3, 1], "alpha": [0, 0.5]},
}
# The constants behind scaling="auto".
CONSTANTS = {
    "cmfh.base.CMFHBase._row_length": [0.05, 1],
    "common.pca._WIDEST_COLUMN": [1, 100],
    "common.pca._NARROW_VIEW_POWER": [0, 1],
}
SAMPLED_PAIRS: list[dict[str, Any]] = [
    {"pair_share": 0.001},
    {"pair_share": 0.001, "use_pairing": False},
    {"pair_share": 0.001, "ridge": 2},
    {"pair_share": 0.001, "eta": 0.5},
    {"use_labels": False, "ridge": (1, 12.8), "eta": 0.3},
    *({"pair_share": share, "use_pairing": used} for share in (0.01, 0.1) for used in (True, False)),
]
SCMFH_GAMMAS, GAMMA_RUNS = (0.01, 0.1, 0.3, 1.0), 10
KCMFH_BITS = (16, 64)
KCMFH_ALTERNATIVES: list[dict[str, Any]] = [
    {"hash_function": "kernel"},
    {"detail": 0.5},
    {"detail": 0.5, "hash_function": "ranking"},
    *({"kernel_width": width} for width in (0.125, 0.5)),
    *({"ridge": ridge} for ridge in (0.3, 3)),
]
KCMFH_CONSTANTS = {
    "kcmfh._SOFTENING": [0, 0.8],
    "kcmfh._SHARPNESS": [10.0, 40.0],
    "kcmfh._REACH": [3.0, 6.0],
    "kcmfh._CALIBRATION": [0.03, 1.0],
}


def spelled(parameters: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={value!r}`" for name, value in parameters.items())


def never_reported(wiki: ev.Dataset) -> NDArray[np.intp]:
    """Return the training items that no run of `later_methods` has as a query."""
    share = LATER_TEST_SHARE
    reported = [ev.make_split(wiki, seed, test_share=share).test for seed in range(FEW_RUNS)]
    return np.setdiff1d(ev.make_split(wiki).train, np.concatenate(reported))


def kcmfh_splits(wiki: ev.Dataset) -> list[ev.Split]:
    """Return four splits of the training items, each with half of `never_reported` as its queries."""
    training, splits = ev.make_split(wiki).train, list[ev.Split]()
    for seed in range(2):
        for queries in np.array_split(np.random.default_rng(seed).permutation(never_reported(wiki)), 2):
            rest = np.setdiff1d(training, queries)
            splits.append(ev.Split(rest, rest, np.sort(queries), len(splits)))
    return splits


def kcmfh_rows(wiki: ev.Dataset) -> Iterator[list[str]]:
    splits = kcmfh_splits(wiki)

    def cells(field: str = "value", **parameters: Any) -> Iterator[str]:
        for bits in KCMFH_BITS:
            model = make_model("kcmfh", n_bits=bits, **parameters)
            fits = [ev.fit_on(model.set_params(random_state=split.seed), wiki, split) for split in splits]
            for protocol, metric in (("unified", "map"), ("unseen", "map@50")):
                scores = [
                    [getattr(one, field) for one in ev.score(fitted, wiki, split, protocol, metric)]
                    for fitted, split in zip(fits, splits, strict=True)
                ]
                yield " / ".join(f"{mean:.3f}" for mean in np.mean(scores, axis=0))

    yield ["**The defaults**", *cells()]
    for parameters in KCMFH_ALTERNATIVES:
        yield [spelled(parameters), *cells(**parameters)]
    for path, values in KCMFH_CONSTANTS.items():
        for value in values:
            with patch(f"crossbits.hashing.cmfh.{path}", value):
                row = [f"`{path.partition('.')[2]}` = {value}", *cells()]
            yield row
    yield ["Chance", *cells("chance")]


def sampled_pairs_rows(wiki: ev.Dataset) -> Iterator[list[str]]:
    training = wiki.take(ev.make_split(wiki).train)
    for parameters in SAMPLED_PAIRS:
        model = {"plmh": make_model("plmh", **parameters)}
        found = ev.evaluate(training, model, [16], runs=RUNS, protocols=["per-modality", "unseen"])
        yield [spelled(parameters), both(found[:2]), both(found[2:]), both(found[:2], "chance")]


def scmfh_gamma_rows(wiki: ev.Dataset) -> Iterator[list[str]]:
    training = wiki.take(ev.make_split(wiki).train)
    for gamma in SCMFH_GAMMAS:
        found = ev.evaluate(training, {"scmfh": make_model("scmfh", gamma=gamma)}, [16], runs=GAMMA_RUNS)
        yield [f"{gamma:g}", both(found), both(found, "std"), both(found, "chance")]


def wiki_rows(wiki: ev.Dataset) -> Iterator[list[str]]:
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


def as_built(method: str, bits: int, parameters: dict[str, Any]) -> Hasher:
    """Return an unfitted model with a build's settings for the sample, and then `parameters`."""
    return new_model(load_sample().corpus.encoder, method, bits, 0, parameters)


def sample_rows(queries: dict[str, str]) -> Iterator[list[str]]:
    sample = Collection.sample()
    cases: list[tuple[str, dict[str, Any]]] = [
        *(("ucmfh", {"view_weights": (1, weight)}) for weight in (1, 3, 10, 30)),
        *(("cmfh", {"view_weights": (1, weight)}) for weight in (1, 10)),
        *(("plmh", {"use_labels": labels}) for labels in (False, True)),
        *(("kcmfh", {"detail": detail}) for detail in (0, 0.5, 1)),
        ("cca", {}),
    ]
    for method, parameters in cases:
        tried, recalls = sample.with_model(as_built(method, 128, parameters)), []
        for rerank in (False, True):
            hits = {group: tried.search(words, k=K, rerank=rerank) for group, words in queries.items()}
            found = [any(tried.items[hit.item].group == group for hit in own) for group, own in hits.items()]
            recalls.append(f"{np.mean(found):.3f}")
        yield [method_title(method), spelled(parameters), *recalls]


def shipped_model_rows(queries: dict[str, str]) -> Iterator[list[str]]:
    sample, described = Collection.sample(), descriptive.read_queries("tuning")
    cases = [(method, bits, {}) for method in ("ucmfh", "cmfh") for bits in (128, 256)]
    cases += [("ucmfh", 256, {"ridge": r, "whiten": w}) for r in (0.1, (1, 0.1)) for w in (0, 0.25, 0.5)]
    for method, bits, parameters in cases:
        tried = sample.with_model(as_built(method, bits, parameters))
        search = partial(descriptive.found_items, tried, rerank=False)
        first = np.mean([tried.items[search(words)[0]].group == group for group, words in queries.items()])
        gain = descriptive.scores(search, described)[:, 1].mean()
        scores = (first, gain, held_out_precision(as_built(method, bits, parameters)))
        yield [method_title(method), str(bits), spelled(parameters), *(f"{one:.3f}" for one in scores)]


def held_out_precision(model: Hasher) -> float:
    """Return precision@10 of pictures by label, for a fifth of the concepts that the docs do not report."""
    corpus = load_sample().corpus
    groups, labels = np.transpose([(item.group, item.labels[0]) for item in corpus.items])
    held = np.isin(groups, sorted(set(groups))[1::5])
    hashed = train(corpus.only(np.flatnonzero(~held)), model)
    _, found = HammingIndex(hashed.codes[1]).search(
        model.encode(corpus.features(0, np.flatnonzero(held)), 0), K
    )
    return float(np.mean(labels[~held][found] == labels[held][:, None]))


def sample_sections() -> Iterator[str]:
    yield "## A collection on the default features"
    queries, items = keyword_queries(), read_items()
    own = 2 / len(items)
    same_label = sum(n**2 for n in Counter(row["label"] for row in items).values()) / len(items) ** 2
    yield (
        f"Recall@{K} on the sample at 128 bits. Each of {len(queries)} concepts is sought by three of its "
        f"keywords that are not in its title. Chance is {K * own:.3f}. A build uses UCMFH with "
        "`view_weights=(1, 10)`, and gives KCMFH `detail=1`."
    )
    yield table(["Method", "Parameters", "Hamming alone", "Re-ranked"], sample_rows(queries))
    yield "## The sample's own model"
    described = descriptive.chance(descriptive.read_queries("tuning"), len(items))[:, 1].mean()
    yield (
        f"Hamming order, on those keywords (chance {own:.3f}), on the tuning half of the model-labelled "
        f"descriptive queries (chance {described:.3f}), and on held-out pictures by label (chance "
        f"{same_label:.2f}). The first row is a build's default. The sample ships the last: the best on "
        "keywords, at a small cost to descriptions and pictures."
    )
    header = [
        "Method",
        "Bits",
        "Parameters",
        "Keywords, recall@1",
        "Descriptions, nDCG@10",
        "Pictures, precision@10",
    ]
    yield table(header, shipped_model_rows(queries))


def page() -> Iterator[str]:
    wiki = ev.read_features(DATA / "wiki" / "wiki.mat")
    yield "# The defaults, on validation data"
    yield (
        "`python -m benchmarks.tuning.methods` wrote this page. SCMFH's gamma was chosen from its table. "
        "The other tables show how each default stands beside its alternatives, on queries that no other "
        "page reports. [features.md](features.md) does the same for the encoders."
    )
    yield "## The methods"
    yield (
        f"mAP@50 at {BITS} bits, as image-to-text / text-to-image. It is the mean over {RUNS} random splits "
        "of Wiki's 2,173 training items, with 25% as queries. Each row changes one thing. The last six "
        'change the constants behind `scaling="auto"`. The CMFH and PLMH papers\' tables in '
        "[results.md](results.md) split all of Wiki at random, so their queries include some of these items."
    )
    yield table(["Method", "Change", "Protocol", "Score", "Score, unseen", "Chance"], wiki_rows(wiki))
    yield "## SCMFH's gamma"
    yield f"Unified mAP@50 at 16 bits, where gamma matters most, over {GAMMA_RUNS} such splits."
    yield table(["gamma", "Score", "Standard deviation", "Chance"], scmfh_gamma_rows(wiki))
    yield "## PLMH on a sample of pairs"
    yield (
        "Per-modality mAP@50 at 16 bits, on the same splits. The row with `use_labels=False` has the first "
        "row's settings and no labelled pairs, so the gap between them is what those pairs add."
    )
    yield table(["Parameters", "Score", "Score, unseen", "Chance"], sampled_pairs_rows(wiki))
    yield "## KCMFH"
    pool = never_reported(wiki)
    digest = hashlib.sha256(",".join(map(str, pool)).encode()).hexdigest()[:16]
    yield (
        "[results.md](results.md#kcmfh-beside-later-methods) scores KCMFH on the standard split's queries, "
        f"and on {FEW_RUNS} random quarters of all Wiki. The validation queries are the "
        f"{len(pool)} items that are in none of those (`never_reported`; the SHA-256 of their row numbers, "
        f"joined by commas, begins `{digest}`). They are halved at random, twice, and each half searches a "
        "model of all the other training items. So some reported queries were trained on here, but none was "
        "scored. The kernel and the softening were chosen on the same queries, by leave-one-out and "
        "four-fold scores. Other tables' random splits, and further seeds, do include these items."
    )
    titles = ("unified mAP", "unseen mAP@50")
    yield table(["Change", *(f"{n} bits, {title}" for n in KCMFH_BITS for title in titles)], kcmfh_rows(wiki))
    yield from sample_sections()


if __name__ == "__main__":
    (MEASUREMENTS / "tuning.md").write_text("\n\n".join(page()) + "\n", encoding="utf-8")
