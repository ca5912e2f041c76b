"""What was tried for the weighted search in a shared space, on Flickr8k's 1,500 training pairs alone.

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
from crossbits.collection.change.shared_space import TrainedWithMadeUpPairs
from crossbits.features.own_vectors import SHARED_SPACE_CCA
from crossbits.hashing.common import additive
from crossbits.hashing.common.hash_functions import LinearHash
from crossbits.utils.arrays import Matrix, unit_rows
from harness.flickr import Pairs, siglip_splits

BITS, FOLDS, K = 128, 3, 10
CONTRASTIVE_STEPS, TEMPERATURE, STEP_SHARE = (10, 40), 0.05, 0.03


def fitted(pairs: Pairs, **changes: Any) -> list[Any]:
    """Return the photos' and the captions' hash functions, trained as a collection trains them."""
    model = TrainedWithMadeUpPairs(CCAITQ(**{**SHARED_SPACE_CCA, **changes}), BITS, 0)
    return list(model.fit(pairs).fitted_.hash_functions_)


def signs(values: Matrix) -> Matrix:
    return np.where(values > 0, 1.0, -1.0)


def regressed(pairs: Pairs, of_photos: LinearHash) -> LinearHash:
    """Return the query's weights as what each stored bit predicts of the cosine."""
    bits = signs(of_photos(pairs.photos))
    centred = pairs.photos - pairs.photos.mean(axis=0)
    decoder = np.linalg.solve(bits.T @ bits + 100 * np.eye(BITS), bits.T @ centred)
    return LinearHash(pairs.captions.mean(axis=0), decoder.T)


def contrastive(pairs: Pairs, start: list[LinearHash]) -> Iterator[tuple[int, list[LinearHash]]]:
    """Fine-tune both maps so that each caption's weights pick its photo's code, straight through the sign."""
    import torch

    rows = [torch.tensor(view - one.mean) for view, one in zip(pairs, start, strict=True)]
    maps = [torch.tensor(one.weights / np.abs(one.weights).mean(), requires_grad=True) for one in start]
    optimiser, unit = torch.optim.Adam(maps, STEP_SHARE), torch.nn.functional.normalize
    for step in range(1, max(CONTRASTIVE_STEPS) + 1):
        photos, captions = (unit(view @ weights) for view, weights in zip(rows, maps, strict=True))
        codes = photos + (photos.sign() / BITS**0.5 - photos).detach()
        optimiser.zero_grad()
        logits = captions @ codes.T / TEMPERATURE
        torch.nn.functional.cross_entropy(logits, torch.arange(len(codes))).backward()
        optimiser.step()
        if step in CONTRASTIVE_STEPS:
            yield (
                step,
                [replace(one, weights=now.detach().numpy()) for one, now in zip(start, maps, strict=True)],
            )


def candidates(pairs: Pairs) -> Iterator[tuple[str, list[Any]]]:
    default = fitted(pairs)
    yield "**The default**", default
    plain = fitted(pairs, refine=0.0)
    yield "Plain signs (`refine=0`)", plain
    yield "Plain signs, the query's weights by regression", [plain[0], regressed(pairs, plain[0])]
    for steps, functions in contrastive(pairs, plain):
        yield f"Plain signs, {steps} contrastive steps on both maps", functions
    for stress in (3.0, 40.0):
        yield f"`refine={stress:g}`", [replace(one, stress=stress) for one in default]
    for factor in (0.85, 1.15):
        yield (
            f"The common length times {factor}",
            [replace(one, length=factor * one.length) for one in default],
        )
    with patch.object(additive, "ROUNDS", 3 * additive.ROUNDS):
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
