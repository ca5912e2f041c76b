"""How items, a history and a model are laid out in rows."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from crossbits.collection.model.history import Departed, History, Origin, RememberedSource, RemovedItems
from crossbits.collection.model.items import Item
from crossbits.collection.store.database import decoded
from crossbits.features.encoder import Encoder
from crossbits.hashing.registry import method_name
from crossbits.sources.rows import Layout
from crossbits.utils.serialise import serialise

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
