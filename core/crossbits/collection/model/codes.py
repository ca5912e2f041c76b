"""Give every item its codes, under a model that has been fitted."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.model.items import BATCH, PICTURES, TEXTS, Corpus, HashedCorpus
from crossbits.utils.arrays import Codes, code_bytes, evenly_spread
from crossbits.utils.progress import Progress, silent

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher

MOST_TRAINING_ROWS = 30_000


def training_items(ids: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return those of some items that a model is trained on: all, or of many a part that is spread evenly."""
    return ids[evenly_spread(len(ids), MOST_TRAINING_ROWS)]


def with_codes(
    corpus: Corpus, model: "Hasher", trained: NDArray[np.intp], progress: Progress = silent
) -> HashedCorpus:
    """Return the corpus under a model that was fitted on the items `trained`."""
    codes = np.zeros((2, len(corpus.items), code_bytes(model.n_bits)), np.uint8)
    rest = np.arange(len(corpus.items))
    if _unifies(corpus, model):
        codes[:, trained], rest = model.codes_, np.setdiff1d(rest, trained)
    codes[:, rest] = encode_items(corpus, model, rest, progress)
    return HashedCorpus(corpus, model, codes)


def codes_again(corpus: Corpus, model: "Hasher", progress: Progress = silent) -> HashedCorpus:
    """Return a corpus's codes from its features and its trained model."""
    # The model's own codes are those of the items that it was trained on, while nothing has changed.
    trained = corpus.pairs[:0] if corpus.history.n_changed else training_items(corpus.pairs)
    if _unifies(corpus, model) and len(trained) == len(model.codes_):
        return with_codes(corpus, model, trained, progress)
    return HashedCorpus(corpus, model, encode_items(corpus, model, np.arange(len(corpus.items)), progress))


def encode_items(
    corpus: Corpus, model: "Hasher", ids: NDArray[np.intp], progress: Progress = silent
) -> Codes:
    """Return (2, len(ids), bytes): the codes by which items are found as pictures, and as texts."""
    codes = np.zeros((2, len(ids), code_bytes(model.n_bits)), np.uint8)
    for start in range(0, len(ids), BATCH):
        block, out = ids[start : start + BATCH], codes[:, start : start + BATCH]
        has = corpus.described[:, block]
        joint = has.all(axis=0) & _unifies(corpus, model)
        if joint.any():
            out[:, joint] = model.encode_joint(
                [corpus.features(view, block[joint]) for view in (PICTURES, TEXTS)]
            )
        for view in (PICTURES, TEXTS):
            if (alone := has[view] & ~joint).any():
                out[view, alone] = model.encode(corpus.features(view, block[alone]), view)
        # A caption with no known word is still found through its picture.
        out[TEXTS, ~has[TEXTS]] = out[PICTURES, ~has[TEXTS]]
        progress("Encoding the items", start + len(block), len(ids))
    return codes


def _unifies(corpus: Corpus, model: "Hasher") -> bool:
    # In a shared space a caption would pull its picture's code towards every text, past uncaptioned ones.
    return model.unified and not corpus.encoder.shared_space
