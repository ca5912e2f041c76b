"""Arrays, items and models as bytes, without pickle: in the database's rows, and in a model's own file."""

import io
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbits.collection.model.history import History, Origin, RememberedSource, RemovedItem, RemovedItems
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

# The rows of two tables, whose ids are their indices here.
STATE = ("revision", "history", "settings", "removed")
LEARNED = ("encoder", "model", "means")
# A million rows take too long to read. So `entries`, `codes` and `tags` have one for each chunk of ids.
IDS_A_CHUNK = 1024
_ENTRY_FIELDS = ("id", "identity_key", "name_key", "picture_key", "picture", "has_text", "has_text_features")
ENTRY = np.dtype({"names": _ENTRY_FIELDS, "formats": ("<i8", "<u8", "<u8", "<u8", "<i4", "?", "?")})
MODEL_VERSION = 1


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, np.ndarray]:
    with np.load(io.BytesIO(data), allow_pickle=False) as loaded:
        return dict(loaded)


def pack_state(value: Any, **arrays: np.ndarray) -> bytes:
    """Return anything that can be serialised as one .npz file, whose array "json" names the others."""
    text = json.dumps(serialise(value, arrays))
    return pack_arrays({**arrays, "json": np.frombuffer(text.encode(), np.uint8)})


def unpack_serialised(data: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the JSON and the arrays that `pack_state` stored."""
    arrays = unpack_arrays(data)
    return json.loads(arrays["json"].tobytes()), arrays


def unpack_state(data: bytes) -> Any:
    return deserialise(*unpack_serialised(data))


def join_blobs(blobs: list[bytes]) -> dict[str, np.ndarray]:
    """Return byte strings as two arrays: all the bytes, and where each string ends."""
    ends = np.cumsum([len(blob) for blob in blobs], dtype=np.int64)
    return {"bytes": np.frombuffer(b"".join(blobs), np.uint8), "ends": ends}


def split_blobs(arrays: Mapping[str, np.ndarray]) -> list[bytes]:
    return [blob.tobytes() for blob in np.split(arrays["bytes"], arrays["ends"])[:-1]]


def to_json(value: Any) -> str:
    """Return JSON in ASCII, which also keeps a file name that is not valid Unicode."""
    return json.dumps(value, separators=(",", ":"))


def item_row(item: Item, picture: int | None, digest: str | None) -> tuple:
    """Return a row of `items`. Its picture's id and digest are repeated in it, for a repair."""
    labels, origins, copies = to_json(item.labels), to_json(item.origins), to_json(item.copies)
    return item.id, item.image, item.text, labels, item.group, item.credit, origins, copies, picture, digest


def item_from(id: int, values: tuple, picture: int | None) -> Item:
    image, text, labels, group, credit, origins, copies = map(decoded, values[:7])
    labels, origins, copies = json.loads(f"[{labels},{origins},{copies}]")  # quicker than one by one
    origins = tuple(Origin(*origin) for origin in origins)
    return Item(image, text, tuple(labels), group, picture, id, origins, credit, tuple(copies))


def history_json(history: History) -> dict[str, Any]:
    """Return the part of a history that is read on opening."""
    counts = {"next_id": history.next_id, "n_changed": history.n_changed}
    return {"lineage": history.lineage, **counts, "sources": [asdict(source) for source in history.sources]}


def history_from(state: Mapping[str, Any], **others: Any) -> History:
    sources = []
    for source in state["sources"]:
        layout = Layout(**source["layout"]) if source.get("layout") else None
        sources.append(RememberedSource(**{**source, "layout": layout}))
    return History(state["lineage"], state["next_id"], state["n_changed"], tuple(sources), **others)


def removed_json(removed: RemovedItems) -> dict[str, Any]:
    keyed = {name: sorted(getattr(removed, name).items()) for name in ("departed", "places", "words")}
    return {**keyed, "declined": sorted(removed.declined)}


def removed_from(state: Mapping[str, Any]) -> RemovedItems:
    departed = {id: RemovedItem(*keys) for id, keys in state["departed"]}
    return RemovedItems(departed, frozenset(state["declined"]), dict(state["places"]), dict(state["words"]))


def settings_json(encoder: Encoder, model: "Hasher") -> Any:
    """Return what a repair needs in order to train both again."""
    own: Any = encoder  # a dataclass, whose learned fields start as None
    unlearned = replace(own, **{field.name: None for field in fields(own) if field.default is None})
    given = model.get_params().items()
    parameters = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in given}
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
