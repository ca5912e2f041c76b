"""One trained model in one file, without pickle."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from crossbits.collection.store.atomic import write_whole
from crossbits.collection.store.packing import pack_state, unpack_serialised
from crossbits.hashing.stored import StoredModel, model_state
from crossbits.sources.archives import ZIP_DAMAGE

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher

MODEL_VERSION = 1


def model_bytes(model: "Hasher") -> bytes:
    """Return the .npz file that `load_model` reads."""
    return pack_state({"version": MODEL_VERSION, **model_state(model)})


def save_model(model: "Hasher", path: str | os.PathLike[str]) -> None:
    """Store what a fitted model needs in order to encode."""
    write_whole(Path(path), model_bytes(model))


def load_model(path: str | os.PathLike[str]) -> "Hasher":
    """Return the model that `save_model` or the playground stored."""
    data = Path(path).read_bytes()
    try:
        state, arrays = unpack_serialised(data)
        if (version := state["dict"]["version"]) <= MODEL_VERSION:
            return StoredModel(state, arrays).estimator
    except (ValueError, LookupError, TypeError, *ZIP_DAMAGE):
        raise ValueError(f"{Path(path).name} is damaged, or is not a crossbits model.") from None
    raise ValueError(f"{Path(path).name} has a newer format (version {version}); upgrade crossbits.")
