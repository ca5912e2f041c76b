"""Codes and features for other programs."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from crossbits.collection.collection import Collection
from crossbits.collection.model.items import take
from crossbits.collection.model.pathless import pathless_item
from crossbits.collection.store.database import write_together, write_whole
from crossbits.utils.arrays import Codes
from crossbits.utils.output import to_csv


def export_codes(collection: Collection, file: Path, of: str) -> Codes:
    """Write the packed codes to a new .npy, and their items to a .csv beside it: both or neither."""
    (codes, numbers), listing = collection.codes(of), file.with_suffix(".csv")
    corpus = collection._corpus
    if file.suffix != ".npy" or file.exists() or listing.exists():
        raise ValueError(f"Give a name that ends in .npy, where neither it nor {listing.name} exists yet.")
    packed = io.BytesIO()
    np.save(packed, codes, allow_pickle=False)
    listed = enumerate(zip(numbers, map(pathless_item, take(corpus.items, numbers)), strict=True))
    records = ({"row": row, "item": number, **vars(item)} for row, (number, item) in listed)
    write_together(
        {listing: to_csv(records, ("row", "item", "image", "text", "labels", "id")), file: packed.getvalue()}
    )
    return codes


def export_features(collection: Collection, file: Path) -> int:
    """Write its pairs to a new .npz or .mat file that `read_features` reads, and return their number."""
    if file.suffix not in (".npz", ".mat") or file.exists():
        raise ValueError("Give a name that ends in .npz or .mat, where there is no file yet.")
    data, packed = collection.dataset(), io.BytesIO()
    corpus = collection._corpus
    arrays: dict[str, Any] = dict(zip(data.view_names, data.views, strict=True))
    arrays |= {"groups": data.group_ids, "ids": corpus.ids[corpus.pairs]}
    if data.labels is not None:
        names = sorted({label for item in take(corpus.items, corpus.pairs) for label in item.labels})
        arrays |= {
            "labels": data.labels,
            "label_names": np.array(names, object if file.suffix == ".mat" else str),
        }
    if file.suffix == ".npz":
        np.savez(packed, allow_pickle=False, **arrays)
    elif max(rows.nbytes for rows in data.views) >= 2**31:
        raise ValueError("A .mat file holds at most 2 GB a matrix; give a name that ends in .npz.")
    else:
        scipy.io.savemat(packed, arrays, oned_as="column")
    write_whole(file, packed.getvalue())
    return len(data)
