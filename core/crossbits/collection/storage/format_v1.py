"""The parts of format version 1: a collection as JSON and arrays, and back. docs/format.md describes them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import crossbits.features.registry  # noqa: F401  (declares the classes that a stored encoder names)
from crossbits.collection.items import Corpus, HashedCorpus, Item
from crossbits.collection.storage.packing import join_blobs, pack_arrays, split_blobs, unpack_arrays
from crossbits.hashing.registry import model_state, restore_model
from crossbits.utils.serialise import deserialise, serialise


def to_parts(hashed: HashedCorpus) -> Iterator[tuple[str, bytes]]:
    """Yield each part's name and bytes."""
    corpus = hashed.corpus
    items = {"items": [vars(item) for item in corpus.items], "pictures": corpus.picture_digests}
    yield "items.json", _json(items)
    yield "thumbnails.npz", pack_arrays(join_blobs(corpus.thumbnails))
    features = {"pictures": corpus.picture_features, "texts": corpus.text_features}
    yield "features.npz", pack_arrays(features, compress=True)
    yield "codes.npz", pack_arrays({"pictures": hashed.codes[0], "texts": hashed.codes[1]})
    for name, state in (("encoder", corpus.encoder), ("model", model_state(hashed.model))):
        arrays: dict[str, np.ndarray] = {}
        yield f"{name}.json", _json(serialise(state, arrays))
        yield f"{name}.npz", pack_arrays(arrays, compress=True)


def from_parts(read: Callable[[str], bytes]) -> HashedCorpus:
    """Return the collection whose parts `read` gives by name."""
    listed = json.loads(read("items.json"))
    features, codes = unpack_arrays(read("features.npz")), unpack_arrays(read("codes.npz"))
    corpus = Corpus(
        encoder=deserialise(json.loads(read("encoder.json")), unpack_arrays(read("encoder.npz"))),
        items=tuple(Item(**{**item, "labels": tuple(item["labels"])}) for item in listed["items"]),
        picture_digests=listed["pictures"],
        thumbnails=split_blobs(unpack_arrays(read("thumbnails.npz"))),
        picture_features=features["pictures"],
        text_features=features["texts"],
    )
    model = restore_model(json.loads(read("model.json")), unpack_arrays(read("model.npz")))
    hashed = HashedCorpus(corpus, model, np.stack([codes["pictures"], codes["texts"]]))
    _check_shapes(hashed)
    return hashed


def _check_shapes(hashed: HashedCorpus) -> None:
    corpus, (picture_width, text_width) = hashed.corpus, hashed.model.n_features_
    n_items, n_pictures = len(corpus.items), len(corpus.picture_digests)
    if (
        corpus.picture_features.shape != (n_pictures, picture_width)
        or corpus.text_features.shape != (n_items, text_width)
        or hashed.codes.shape != (2, n_items, -(-hashed.model.n_bits // 8))
        or len(corpus.thumbnails) != n_pictures
        or corpus.picture_of.max(initial=-1) >= n_pictures
    ):
        raise ValueError("its parts do not fit together")


def _json(data: Any) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()
