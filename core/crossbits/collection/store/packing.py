"""Arrays, items and models as bytes, without pickle: in the database's rows, and in a model's own file."""

import io
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbits.collection.model.history import Departed, History, Origin, RememberedSource, RemovedItems
from crossbits.collection.model.items import Item
from crossbits.collection.store.database import decoded, write_whole
from crossbits.features.encoder import Encoder
from crossbits.hashing.registry import method_name
from crossbits.hashing.stored import StoredModel, model_state
from crossbits.sources.archives import ZIP_DAMAGE
from crossbits.sources.rows import Layout
from crossbits.utils.serialise import deserialise, serialise

if TYPE_CHECKING:
    from crossbits.hashing.base import Hasher

# The rows of two tables, whose ids are their places here.
STATE = ("revision", "history", "settings", "removed")
LEARNED = ("encoder", "model", "means")
# A million rows take too long to read. So `entries`, `codes` and `tags` have one for each run of ids.
IDS_A_CHUNK = 1024
ENTRY = np.dtype(
    [
        *(("id", "<i8"), ("identity_key", "<u8"), ("name_key", "<u8"), ("picture_key", "<u8")),
        *(("picture", "<i4"), ("has_text", "?"), ("has_text_features", "?")),
    ]
)
MODEL_VERSION = 1


def pack_arrays(arrays: Mapping[str, Any], *, compress: bool = False) -> bytes:
    """Return arrays as the bytes of an .npz file."""
    buffer = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes | Path) -> dict[str, np.ndarray]:
    """Return the arrays in an .npz file, given its path or its bytes."""
    with np.load(data if isinstance(data, Path) else io.BytesIO(data), allow_pickle=False) as loaded:
        return dict(loaded)


def pack_state(value: Any, **arrays: np.ndarray) -> bytes:
    """Return anything that can be serialised as one .npz file, whose array "json" describes the others."""
    text = json.dumps(serialise(value, arrays))
    return pack_arrays({**arrays, "json": np.frombuffer(text.encode(), np.uint8)})


def unpack_serialised(data: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the JSON and the arrays that `pack_state` stored."""
    arrays = unpack_arrays(data)
    return json.loads(arrays["json"].tobytes()), arrays


def unpack_state(data: bytes) -> Any:
    """Undo `pack_state`."""
    return deserialise(*unpack_serialised(data))


def join_blobs(blobs: list[bytes]) -> dict[str, np.ndarray]:
    """Return byte strings as two arrays: all the bytes, and where each string ends."""
    return {
        "bytes": np.frombuffer(b"".join(blobs), np.uint8),
        "ends": np.cumsum([len(b) for b in blobs], dtype=np.int64),
    }


def split_blobs(arrays: Mapping[str, np.ndarray]) -> list[bytes]:
    """Undo `join_blobs`."""
    return [blob.tobytes() for blob in np.split(arrays["bytes"], arrays["ends"])[:-1]]


def to_json(value: Any) -> str:
    """Return JSON in ASCII, which also keeps a file name that is not valid Unicode."""
    return json.dumps(value, separators=(",", ":"))


def item_row(item: Item, picture: int | None, digest: str | None) -> tuple:
    """Return a row of `items`. Its picture's id and digest are repeated in it, for a repair."""
    told = item.image, item.text, to_json(item.labels), item.group, item.credit
    return item.id, *told, to_json(item.origins), to_json(item.copies), picture, digest


def item_from(id: int, values: tuple, picture: int | None) -> Item:
    """Undo `item_row`."""
    image, text, labels, group, credit, origins, copies = values[:7]
    labels, origins, copies = json.loads(b"[%b,%b,%b]" % (labels, origins, copies))
    told = decoded(image), decoded(text), tuple(labels), decoded(group)
    return Item(*told, picture, id, tuple(Origin(*one) for one in origins), decoded(credit), tuple(copies))


def history_json(history: History) -> dict[str, Any]:
    """Return the part of a history that is read on opening."""
    counts = {"next_id": history.next_id, "n_changed": history.n_changed}
    return {"lineage": history.lineage, **counts, "sources": [asdict(source) for source in history.sources]}


def history_from(state: Mapping[str, Any]) -> History:
    """Undo `history_json`."""
    sources = tuple(
        RememberedSource(**{**source, "layout": source["layout"] and Layout(**source["layout"])})
        for source in state["sources"]
    )
    return History(state["lineage"], state["next_id"], state["n_changed"], sources)


def removed_json(removed: RemovedItems) -> dict[str, Any]:
    """Return what is remembered of the items that have left."""
    keyed = {name: sorted(getattr(removed, name).items()) for name in ("departed", "places", "words")}
    return {**keyed, "declined": sorted(removed.declined)}


def removed_from(state: Mapping[str, Any]) -> RemovedItems:
    """Undo `removed_json`."""
    departed = {id: Departed(*keys) for id, keys in state["departed"]}
    return RemovedItems(departed, frozenset(state["declined"]), dict(state["places"]), dict(state["words"]))


def settings_json(encoder: Encoder, model: "Hasher") -> Any:
    """Return what it takes to learn both again."""
    own: Any = encoder  # a dataclass, whose learned fields start as None
    unlearned = replace(own, **{field.name: None for field in fields(own) if field.default is None})
    parameters = {
        name: value.tolist() if isinstance(value, np.ndarray) else value
        for name, value in model.get_params().items()
    }
    return serialise({"encoder": unlearned, "method": method_name(model), "parameters": parameters}, {})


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
