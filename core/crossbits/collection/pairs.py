"""A collection's or a source's pairs as plain matrices, for evaluation."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from crossbits.collection import named
from crossbits.collection.ingest.checkpoint import Workshop
from crossbits.collection.ingest.pipeline import Intake
from crossbits.collection.ingest.sources.opening import Reading, open_source
from crossbits.collection.items import PICTURES, TEXTS, Holdings
from crossbits.collection.sample import SAMPLE_FOLDER
from crossbits.collection.storage import store
from crossbits.features.classic import ClassicEncoder
from crossbits.utils.arrays import Matrix
from crossbits.utils.progress import Progress, silent


@dataclass(frozen=True)
class Paired:
    """One row for each item that has both a picture and a text."""

    views: list[Matrix]
    labels: list[tuple[str, ...]] | None
    groups: NDArray[np.int32]
    items: NDArray[np.intp]
    warnings: tuple[str, ...] = ()


def paired_features(path: str | Path, progress: Progress | None = None) -> Paired:
    """Return the pairs of a stored collection, or those of a source under SIFT and LDA."""
    path = SAMPLE_FOLDER if named.is_sample(str(path)) else named.locate(str(path))
    if store.is_collection(path):
        return pairs_of(store.load(path).holdings)
    with open_source(path, Reading()) as source, tempfile.TemporaryDirectory() as scratch:
        intake = Intake(source, Workshop(Path(scratch)), progress or silent)
        holdings = intake.start(ClassicEncoder(), seed=0)
    return pairs_of(holdings, tuple(f"Skipped {skipped}" for skipped in intake.report.skipped))


def pairs_of(holdings: Holdings, warnings: tuple[str, ...] = ()) -> Paired:
    """Return the holdings' pairs. Items that share a picture or a group share a group number."""
    ids = holdings.pairs
    if not len(ids):
        raise ValueError(
            "No item has both a picture and a text, so there are no pairs to learn from or score."
        )
    items = [holdings.items[i] for i in ids]
    pictures = holdings.picture_of[ids]
    first: dict[str, int] = {}
    partners = [
        first.setdefault(item.group, p) if item.group else p for item, p in zip(items, pictures, strict=True)
    ]
    links = scipy.sparse.coo_array(
        (np.ones(len(ids)), (pictures, partners)), shape=(len(holdings.thumbnails),) * 2
    )
    labels = [item.labels for item in items]
    return Paired(
        [holdings.features(view, ids) for view in (PICTURES, TEXTS)],
        labels if len({label for row in labels for label in row}) > 1 else None,
        connected_components(links, directed=False)[1][pictures],
        ids,
        warnings,
    )
