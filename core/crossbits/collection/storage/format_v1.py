"""The parts of format version 1: contents as JSON and arrays, and back. docs/format.md describes them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

# Importing these registers the classes that a stored encoder or model may name.
import crossbits.features.classic
import crossbits.features.pretrained
import crossbits.hashing.common.hash_functions
import crossbits.hashing.plmh.anchors  # noqa: F401
from crossbits.collection.items import Contents, Holdings, Item
from crossbits.collection.storage.atomic import join_blobs, pack_arrays, split_blobs, unpack_arrays
from crossbits.hashing.registry import model_state, restore_model
from crossbits.utils.serialise import freeze, thaw


def to_parts(contents: Contents) -> Iterator[tuple[str, bytes]]:
    """Yield each part's name and bytes."""
    holdings = contents.holdings
    items = {"items": [vars(item) for item in holdings.items], "pictures": holdings.picture_digests}
    yield "items.json", _json(items)
    yield "thumbnails.npz", pack_arrays(join_blobs(holdings.thumbnails))
    features = {"pictures": holdings.picture_features, "texts": holdings.text_features}
    yield "features.npz", pack_arrays(features, compress=True)
    yield "codes.npz", pack_arrays({"pictures": contents.codes[0], "texts": contents.codes[1]})
    for name, state in (("encoder", holdings.encoder), ("model", model_state(contents.model))):
        arrays: dict[str, np.ndarray] = {}
        yield f"{name}.json", _json(freeze(state, arrays))
        yield f"{name}.npz", pack_arrays(arrays, compress=True)


def from_parts(read: Callable[[str], bytes]) -> Contents:
    """Return the contents whose parts `read` gives by name."""
    listed = json.loads(read("items.json"))
    features, codes = unpack_arrays(read("features.npz")), unpack_arrays(read("codes.npz"))
    holdings = Holdings(
        encoder=thaw(json.loads(read("encoder.json")), unpack_arrays(read("encoder.npz"))),
        items=[Item(**{**item, "labels": tuple(item["labels"])}) for item in listed["items"]],
        picture_digests=listed["pictures"],
        thumbnails=split_blobs(unpack_arrays(read("thumbnails.npz"))),
        picture_features=features["pictures"],
        text_features=features["texts"],
    )
    model = restore_model(thaw(json.loads(read("model.json")), unpack_arrays(read("model.npz"))))
    contents = Contents(holdings, model, np.stack([codes["pictures"], codes["texts"]]))
    _check_shapes(contents)
    return contents


def _check_shapes(contents: Contents) -> None:
    holdings, (picture_width, text_width) = contents.holdings, contents.model.n_features_
    n_items, n_pictures = len(holdings.items), len(holdings.picture_digests)
    if (
        holdings.picture_features.shape != (n_pictures, picture_width)
        or holdings.text_features.shape != (n_items, text_width)
        or contents.codes.shape != (2, n_items, -(-contents.model.n_bits // 8))
        or len(holdings.thumbnails) != n_pictures
        or holdings.picture_of.max(initial=-1) >= n_pictures
    ):
        raise ValueError("its parts do not fit together")


def _json(data: Any) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()
