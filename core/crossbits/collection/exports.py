"""Codes and features as files for other programs."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from crossbits.collection.collection import Collection
from crossbits.collection.model.items import take
from crossbits.collection.model.pathless import pathless_item
from crossbits.collection.store.database import write_whole
from crossbits.utils.arrays import Codes
from crossbits.utils.output import to_csv


def export_codes(collection: Collection, file: Path, of: str) -> Codes:
    """Write the packed codes to a new .npy, and their items to a .csv beside it: both or neither."""
    codes, numbers = collection.codes(of)
    table = file.with_suffix(".csv")
    if file.suffix != ".npy" or file.exists() or table.exists():
        raise ValueError(f"Give a name that ends in .npy, where neither it nor {table.name} exists yet.")
    np.save(packed := io.BytesIO(), codes, allow_pickle=False)
    items = map(pathless_item, take(collection._corpus.items, numbers))
    records = ({"row": row, "item": numbers[row], **vars(item)} for row, item in enumerate(items))
    try:
        write_whole(table, to_csv(records, ("row", "item", "image", "text", "labels", "id")))
        write_whole(file, packed.getvalue())
    except BaseException:
        table.unlink(missing_ok=True)
        file.unlink(missing_ok=True)
        raise
    return codes


def export_features(collection: Collection, file: Path) -> int:
    """Write its pairs to a new .npz or .mat file that `read_features` reads, and return their number."""
    if file.suffix not in (".npz", ".mat") or file.exists():
        raise ValueError("Give a name that ends in .npz or .mat, where there is no file yet.")
    pairs, packed = collection.pairs(), io.BytesIO()
    data = pairs.dataset(file.stem)
    arrays: dict[str, Any] = dict(zip(data.view_names, data.views, strict=True))
    arrays |= {"groups": data.group_ids, "ids": pairs.full_corpus.ids[pairs.items]}
    if data.labels is not None:
        arrays["labels"] = data.labels
        arrays["label_names"] = np.array(pairs.label_names, object if file.suffix == ".mat" else str)
    if file.suffix == ".npz":
        np.savez(packed, allow_pickle=False, **arrays)
    elif max(rows.nbytes for rows in data.views) >= 2**31:
        raise ValueError("A .mat file holds at most 2 GB a matrix; give a name that ends in .npz.")
    else:
        scipy.io.savemat(packed, arrays, oned_as="column")
    write_whole(file, packed.getvalue())
    return len(data)
