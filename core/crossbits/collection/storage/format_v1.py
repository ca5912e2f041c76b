"""Read format version 1, whose parts are JSON and arrays that are read whole. docs/format.md describes it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

import crossbits.features.registry  # noqa: F401  (declares the classes that a stored encoder names)
from crossbits.collection.model.history import History
from crossbits.collection.model.items import Corpus, HashedCorpus, Item
from crossbits.collection.storage.packing import split_blobs, unpack_arrays
from crossbits.collection.storage.places import VERSION_1_FILE
from crossbits.hashing.stored import StoredModel
from crossbits.utils.arrays import code_bytes
from crossbits.utils.serialise import deserialise


def file_names(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Return each part's file."""
    names = {part: part.replace(".", f"-{digest[:16]}.") for part, digest in manifest["parts"].items()}
    if not all(map(VERSION_1_FILE.fullmatch, names.values())):
        raise ValueError("collection.json names a file that is not its own")
    return names


def read(manifest: Mapping[str, Any], open_file: Callable[[str], IO[bytes]]) -> HashedCorpus:
    """Return the collection whose files `open_file` gives by name. An item's id is its number."""
    names = file_names(manifest)

    def part(name: str) -> bytes:
        with open_file(names[name]) as file:
            data = file.read()
        if hashlib.sha256(data).hexdigest() != manifest["parts"][name]:
            raise ValueError(f"{names[name]} does not match its checksum")
        return data

    listed = json.loads(part("items.json"))
    features, codes = unpack_arrays(part("features.npz")), unpack_arrays(part("codes.npz"))
    items = tuple(
        Item(**{**item, "labels": tuple(item["labels"])}, id=id) for id, item in enumerate(listed["items"])
    )
    corpus = Corpus(
        encoder=deserialise(json.loads(part("encoder.json")), unpack_arrays(part("encoder.npz"))),
        items=items,
        picture_digests=listed["pictures"],
        thumbnails=split_blobs(unpack_arrays(part("thumbnails.npz"))),
        picture_features=features["pictures"],
        text_features=features["texts"],
        history=History(lineage=manifest["parts"]["items.json"][:16], next_id=len(items)),
    )
    model = StoredModel(json.loads(part("model.json")), unpack_arrays(part("model.npz")))
    hashed = HashedCorpus(corpus, model, np.stack([codes["pictures"], codes["texts"]]))
    _check_shapes(hashed)
    return hashed


def _check_shapes(hashed: HashedCorpus) -> None:
    corpus, (picture_width, text_width) = hashed.corpus, hashed.hasher.n_features_
    n_items, n_pictures = len(corpus.items), len(corpus.picture_digests)
    if (
        corpus.picture_features.shape != (n_pictures, picture_width)
        or corpus.text_features.shape != (n_items, text_width)
        or hashed.codes.shape != (2, n_items, code_bytes(hashed.hasher.n_bits))
        or len(corpus.thumbnails) != n_pictures
        or corpus.picture_of.max(initial=-1) >= n_pictures
    ):
        raise ValueError("its parts do not fit together")
