"""CCA + ITQ's settings for the weighted search in a shared space, on Flickr8k's 1,500 training pairs alone.

Each third in turn is held out, and its 500 captions must find their photos under a model of the rest.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import report
from crossbits.baselines import CCAITQ
from crossbits.features.encoder import SharedSpaceEncoder
from crossbits.hashing.common import hash_functions
from crossbits.hashing.shared_space import TrainedWithMadeUpPairs
from crossbits.utils.arrays import Matrix, unit_rows
from harness.flickr import Pairs, siglip_splits

BITS, FOLDS, K = 128, 3, 10


def fitted(pairs: Pairs, **changes: Any) -> list[Any]:
    """Return the photos' and the captions' hash functions, trained as a collection trains them."""
    model = TrainedWithMadeUpPairs(CCAITQ(**{**SharedSpaceEncoder.tuned["cca"], **changes}), BITS, 0)
    return list(model.fit(pairs).fitted_.hash_functions_)


def signs(values: Matrix) -> Matrix:
    return np.where(values > 0, 1.0, -1.0)


def candidates(pairs: Pairs) -> Iterator[tuple[str, list[Any]]]:
    default = fitted(pairs)
    yield "**The default**", default
    yield "Plain signs (`refine=0`)", fitted(pairs, refine=0.0)
    for stress in (3.0, 40.0):
        yield f"`refine={stress:g}`", [replace(one, stress=stress) for one in default]
    for factor in (0.85, 1.15):
        yield (
            f"The common length times {factor}",
            [replace(one, length=factor * one.length) for one in default],
        )
    with patch.object(hash_functions, "ROUNDS", 3 * hash_functions.ROUNDS):
        longer = fitted(pairs)
    yield "Three times the rounds", longer
    for changes in ({"ridge": 1.0}, {"ridge": 10.0}, {"power": 1.0}, {"n_components": 192}):
        yield ", ".join(f"`{name}={value:g}`" for name, value in changes.items()), fitted(pairs, **changes)


def recalls(scores: Matrix) -> list[float]:
    """Return recall at 1 and at K, where query i belongs to item i. Ties fall at random."""
    scores = scores + 1e-9 * np.random.default_rng(0).random(scores.shape)
    ranks = np.sum(scores > scores.diagonal()[:, None], axis=1)
    return [float(np.mean(ranks < k)) for k in (1, K)]


def main() -> None:
    pairs, results = siglip_splits()[0], defaultdict(list)
    for fold in range(FOLDS):
        is_held = np.arange(len(pairs.photos)) % FOLDS == fold
        trained, held = (Pairs(*(view[rows] for view in pairs)) for rows in (~is_held, is_held))
        for title, (of_photos, of_captions) in candidates(trained):
            codes, weights = signs(of_photos(held.photos)), of_captions(held.captions)
            results[title].append([*recalls(weights @ codes.T), *recalls(signs(weights) @ codes.T)])
        photos, captions = (
            unit_rows(one.embedding(rows)) for one, rows in zip(fitted(trained), held, strict=True)
        )
        results["CCA's 128 real values, unhashed"].append(recalls(captions @ photos.T))
        results["The vectors"].append(recalls(held.captions @ held.photos.T))
    rows = []
    for title, folds in results.items():
        cells = [f"{first:.3f} / {top:.3f}" for first, top in np.mean(folds, axis=0).reshape(-1, 2)]
        rows.append([title, *cells, ""][:3])
    n_held = len(held.photos)
    chance = f"chance is {1 / n_held:g} / {K / n_held:g}"
    title = f"Recall@1 / @{K} among {n_held} unseen photos, {BITS} bits; {chance}"
    report(title, ["CCA + ITQ", "Weighted", "Hamming"], rows)


if __name__ == "__main__":
    main()
