"""Train a method on a corpus, and give every item its codes."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model import items
from crossbits.collection.model.items import MOST_TRAINING_ROWS, PICTURES, TEXTS, Corpus, HashedCorpus
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import CollapseError, Hasher, check_can_train
from crossbits.hashing.common.labels import label_matrix
from crossbits.hashing.registry import make_model, resolve_parameters
from crossbits.hashing.shared_space import with_made_up_pairs
from crossbits.utils.arrays import Matrix
from crossbits.utils.messages import Progress, hinted, silent

MIN_PAIRS = 5
MAX_BITS = 1024
DEFAULT_BITS = 128
# Plain photos and the words for them, whose mean stands for "a text" where a collection has none.
_STOCK_SUBJECTS = """a person, a child, a man, a woman, two people, a crowd, a dog, a cat, a bird, a
horse, a car, a bicycle, a boat, a train, a house, a street, a city, a kitchen, a table, a meal, a cake, a
flower, a tree, a forest, a mountain, a beach, a lake, snow, a sunset, a game, a party, a sign, a drawing,
a chair, a shirt, a toy"""
_STOCK_FRAMES = ("{}", "a photo of {}", "{} outside on a sunny day", "there is {} in the background .")
_STOCK_TEXTS = list(map(str.format, cycle(_STOCK_FRAMES), _STOCK_SUBJECTS.replace("\n", " ").split(", ")))


def new_model(
    encoder: Encoder,
    method: str | None,
    bits: int | None,
    seed: int,
    parameters: Mapping[str, Any] | None = None,
) -> Hasher:
    """Return an unfitted model with the settings that suit the encoder's features."""
    method, bits = method or encoder.default_method, DEFAULT_BITS if bits is None else bits
    if not 1 <= bits <= MAX_BITS:
        raise ValueError(f"A collection's code length must be from 1 to {MAX_BITS} bits, got {bits}.")
    if not 0 <= seed < 2**32:
        raise ValueError(f"The seed must be from 0 to {2**32 - 1}, got {seed}.")
    tuned = {**resolve_parameters(make_model(method), encoder.tuned), **(parameters or {})}
    return make_model(method, **{**tuned, "n_bits": bits, "random_state": seed})


def under_model(corpus: Corpus, model: Hasher) -> HashedCorpus:
    """Return the corpus under any model, which is fitted first unless it has been."""
    if not hasattr(model, "n_features_"):
        return train(corpus, model, labels_as_matrix=True)
    widths = [corpus.picture_features.shape[1], corpus.text_features.shape[1]]
    if list(model.n_features_) != widths:
        cause = f"model was fitted on views of {model.n_features_} features, but these have {widths}."
        raise ValueError(f"{cause} Fit it on collection.dataset(), or give it unfitted.")
    return HashedCorpus(corpus, model, items.encode_items(corpus, model, np.arange(len(corpus.items))))


def train(
    corpus: Corpus,
    model: Hasher,
    progress: Progress = silent,
    cluster: Any = None,
    *,
    labels_as_matrix: bool = False,
) -> HashedCorpus:
    """Fit `model` and return the corpus with its codes. A user's method is promised labels as a matrix."""
    ids, views = _shared_space_pairs(corpus) if corpus.encoder.shared_space else _own_pairs(corpus)
    labels = [item.labels for item in items.take(corpus.items, ids)]
    labelled = len({label for row in labels for label in row}) > 1
    check_can_train(model, labelled=labelled)
    if cluster and model.reads_blocks:
        import dask.array

        views = [dask.array.from_array(view, chunks=(items.BATCH, -1)) for view in views]
    stage = f"Training {model.title}"
    progress(stage, 0, 1)
    try:
        model.fit(
            views,
            (label_matrix(labels, len(ids)) if labels_as_matrix else labels) if labelled else None,
            callback=lambda done, most, _: progress(stage, done, most + 1),
        )
    except CollapseError as error:
        raise error.renamed(("the pictures", "the texts"), ids) from None
    progress(stage, 1, 1)
    return items.with_codes(corpus, model, ids, progress)


def check_enough_pairs(encoder: Encoder, n_pairs: int) -> None:
    if n_pairs < MIN_PAIRS:
        cause = f"Training needs at least {MIN_PAIRS} pictures with a text, and there are {n_pairs}."
        if encoder.has_vocabularies:
            cause = hinted(f"{cause} Pictures without captions need the encoder siglip.", "--encoder siglip")
        raise ValueError(cause)


def n_training_rows(corpus: Corpus) -> int:
    """Return about how many rows `train` fits on."""
    made_up = corpus.n_pictures + int(corpus.has_features[TEXTS].sum()) if corpus.encoder.shared_space else 0
    return min(len(corpus.pairs) + made_up, MOST_TRAINING_ROWS)


def _own_pairs(corpus: Corpus) -> tuple[NDArray[np.intp], list[Matrix]]:
    if not corpus.encoder.has_vocabularies and not corpus.has_features[TEXTS].any():
        ids = items.training_items(_enough(np.flatnonzero(corpus.has_features[PICTURES]), "vectors"))
        return ids, [corpus.features(PICTURES, ids)] * 2
    check_enough_pairs(corpus.encoder, len(corpus.pairs))
    ids = items.training_items(corpus.pairs)
    return ids, [corpus.features(view, ids) for view in (PICTURES, TEXTS)]


def _shared_space_pairs(corpus: Corpus) -> tuple[NDArray[np.intp], list[Matrix]]:
    """Return the item behind each training row, and both views' rows. shared_space.py explains them."""
    first_of_picture = np.unique(corpus.picture_of, return_index=True)[1]
    pictures = _enough(first_of_picture[corpus.picture_of[first_of_picture] >= 0], "pictures")
    texts = np.flatnonzero(corpus.has_features[TEXTS])
    pairs, pictures, texts = (_thinned(ids) for ids in (corpus.pairs, pictures, texts))
    text_mean = corpus.means[TEXTS]
    if corpus.encoder.reads_queries and len(texts) < len(_STOCK_TEXTS):
        total = len(texts) * text_mean + corpus.encoder.text_features(_STOCK_TEXTS).sum(axis=0)
        text_mean = total / (len(texts) + len(_STOCK_TEXTS))
    gap = text_mean - corpus.means[PICTURES]
    real = [corpus.features(view, pairs) for view in (PICTURES, TEXTS)]
    views = with_made_up_pairs(real, corpus.features(PICTURES, pictures), corpus.features(TEXTS, texts), gap)
    return np.concatenate([pairs, pictures, texts]), views


def _thinned(ids: NDArray[np.intp]) -> NDArray[np.intp]:
    return ids[:: -(-len(ids) // (MOST_TRAINING_ROWS // 3)) or 1]


def _enough(ids: NDArray[np.intp], what: str) -> NDArray[np.intp]:
    if len(ids) < MIN_PAIRS:
        raise ValueError(f"Training needs at least {MIN_PAIRS} {what}, and there are {len(ids)}.")
    return ids
