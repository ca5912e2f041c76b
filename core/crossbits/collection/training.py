"""Train a method on a collection's holdings, and give every item its codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.items import PICTURES, TEXTS, Contents, Holdings
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import labels_are_optional, make_model, method_name
from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.progress import Progress, silent

MIN_PAIRS = 5
MAX_BITS = 1024
_MOST_TRAINING_ROWS = 30_000
_ENCODED_AT_ONCE = 4096
_STREAMING_METHODS = ("ucmfh", "cmfh", "cca")

# Chosen on validation queries; docs/search.md and docs/encoders.md give the measurements.
DEFAULT_METHOD = {"classic": "ucmfh", "siglip": "cca", "vectors": "cca"}
DEFAULT_BITS = 128
_TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("classic", "ucmfh"): {"view_weights": (1.0, 10.0)},
    ("classic", "cmfh"): {"view_weights": (1.0, 10.0)},
    ("siglip", "cca"): {"ridge": 3.0, "power": 2.0},
    ("siglip", "ucmfh"): {"whiten": 0.5, "mu": 1.0},
}
# Plain photos and the words for them, whose mean stands for "a text" where a collection has none.
_STOCK_SUBJECTS = """a person, a child, a man, a woman, two people, a crowd, a dog, a cat, a bird, a
horse, a car, a bicycle, a boat, a train, a house, a street, a city, a kitchen, a table, a meal, a cake, a
flower, a tree, a forest, a mountain, a beach, a lake, snow, a sunset, a game, a party, a sign, a drawing,
a chair, a shirt, a toy"""
_STOCK_FRAMES = ("{}", "a photo of {}", "{} outside on a sunny day", "there is {} in the background .")


def new_model(
    encoder: str, method: str | None, bits: int | None, seed: int, parameters: Mapping[str, Any] | None = None
) -> Hasher:
    """Return an unfitted model with the settings that suit the encoder's features."""
    method, bits = (method or DEFAULT_METHOD[encoder]).lower(), DEFAULT_BITS if bits is None else bits
    if not 1 <= bits <= MAX_BITS:
        raise ValueError(f"A collection's code length must be from 1 to {MAX_BITS} bits, got {bits}.")
    if not 0 <= seed < 2**32:
        raise ValueError(f"The seed must be from 0 to {2**32 - 1}, got {seed}.")
    # Labels give a whole class nearly one code, and a search is for single items.
    from_pairs = {"use_labels": False} if labels_are_optional(method) else {}
    tuned = {**from_pairs, **_TUNED.get((encoder, method), {}), **(parameters or {})}
    return make_model(method, **{**tuned, "n_bits": bits, "random_state": seed})


def train(holdings: Holdings, model: Hasher, progress: Progress = silent, cluster: Any = None) -> Contents:
    """Fit `model` and return the holdings with its codes."""
    ids, views = _shared_space_pairs(holdings) if holdings.encoder.shared_space else _own_pairs(holdings)
    labels = [holdings.items[i].labels for i in ids]
    labelled = len({label for row in labels for label in row}) > 1
    name = method_name(model)
    if model.needs_labels and not labelled:
        raise ValueError(
            f"{name.upper()} learns from labels, and this collection has fewer than two. "
            "Choose another method."
        )
    if cluster and name in _STREAMING_METHODS:
        import dask.array

        views = [dask.array.from_array(view, chunks=(_ENCODED_AT_ONCE, -1)) for view in views]
    stage = f"Training {name.upper()}"
    progress(stage, 0, 1)
    model.fit(
        views, labels if labelled else None, callback=lambda done, most, _: progress(stage, done, most + 1)
    )
    contents = with_codes(holdings, model, ids)
    progress(stage, 1, 1)
    return contents


def with_codes(holdings: Holdings, model: Hasher, trained: NDArray[np.intp]) -> Contents:
    """Return the holdings under a model that was fitted on the items `trained`."""
    codes = np.zeros((2, len(holdings.items), -(-model.n_bits // 8)), np.uint8)
    rest = np.arange(len(holdings.items))
    if _unifies(holdings, model):
        codes[:, trained], rest = model.codes_, np.setdiff1d(rest, trained)
    codes[:, rest] = encode_items(holdings, model, rest)
    return Contents(holdings, model, codes)


def encode_items(holdings: Holdings, model: Hasher, ids: NDArray[np.intp]) -> Codes:
    """Return (2, len(ids), bytes): the codes by which items are found as pictures, and as texts."""
    codes = np.zeros((2, len(ids), -(-model.n_bits // 8)), np.uint8)
    for start in range(0, len(ids), _ENCODED_AT_ONCE):
        block, out = ids[start : start + _ENCODED_AT_ONCE], codes[:, start : start + _ENCODED_AT_ONCE]
        has = holdings.described[:, block]
        joint = has.all(axis=0) & _unifies(holdings, model)
        if joint.any():
            out[:, joint] = model.encode_joint(
                [holdings.features(view, block[joint]) for view in (PICTURES, TEXTS)]
            )
        for view in (PICTURES, TEXTS):
            if (alone := has[view] & ~joint).any():
                out[view, alone] = model.encode(holdings.features(view, block[alone]), view)
        # A caption with no known word is still found through its picture.
        out[TEXTS, ~has[TEXTS]] = out[PICTURES, ~has[TEXTS]]
    return codes


def _unifies(holdings: Holdings, model: Hasher) -> bool:
    # In a shared space a caption would pull its picture's code towards every text, past uncaptioned ones.
    return model.unified and not holdings.encoder.shared_space


def _own_pairs(holdings: Holdings) -> tuple[NDArray[np.intp], list[Matrix]]:
    if holdings.encoder.name == "vectors" and not holdings.described[TEXTS].any():
        ids = _enough(np.flatnonzero(holdings.described[PICTURES]), "vectors")
        return ids, [holdings.features(PICTURES, ids)] * 2
    advice = " Pictures without captions need --encoder siglip." if holdings.encoder.name == "classic" else ""
    ids = _enough(holdings.pairs, "pictures with a text", advice)
    return ids, [holdings.features(view, ids) for view in (PICTURES, TEXTS)]


def _shared_space_pairs(holdings: Holdings) -> tuple[NDArray[np.intp], list[Matrix]]:
    """Return the real pairs, and each picture and text paired with itself moved across to the other side.

    The made-up pairs tell a method what the encoder already knows, that the two sides share their axes.
    They carry a collection with few captions or none.
    """
    first_of_picture = np.unique(holdings.picture_of, return_index=True)[1]
    pictures = _enough(first_of_picture[holdings.picture_of[first_of_picture] >= 0], "pictures")
    texts = np.flatnonzero(holdings.described[TEXTS])
    pairs, pictures, texts = (_thinned(ids) for ids in (holdings.pairs, pictures, texts))
    text_mean = holdings.means[TEXTS]
    if holdings.encoder.name == "siglip" and len(texts) < len(stock := _stock_texts()):
        text_mean = (len(texts) * text_mean + holdings.encoder.text_features(stock).sum(axis=0)) / (
            len(texts) + len(stock)
        )
    gap = text_mean - holdings.means[PICTURES]
    seen, read = holdings.features(PICTURES, pictures), holdings.features(TEXTS, texts)
    return np.concatenate([pairs, pictures, texts]), [
        np.vstack([holdings.features(PICTURES, pairs), seen, read - gap]),
        np.vstack([holdings.features(TEXTS, pairs), seen + gap, read]),
    ]


def _stock_texts() -> list[str]:
    subjects = " ".join(_STOCK_SUBJECTS.split()).split(", ")
    return [_STOCK_FRAMES[i % len(_STOCK_FRAMES)].format(subject) for i, subject in enumerate(subjects)]


def _thinned(ids: NDArray[np.intp]) -> NDArray[np.intp]:
    return ids[:: -(-len(ids) // (_MOST_TRAINING_ROWS // 3)) or 1]


def _enough(ids: NDArray[np.intp], what: str, advice: str = "") -> NDArray[np.intp]:
    if len(ids) < MIN_PAIRS:
        raise ValueError(f"Training needs at least {MIN_PAIRS} {what}, and there are {len(ids)}.{advice}")
    return ids
