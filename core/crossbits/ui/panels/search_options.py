"""The search page's order and filters."""

import posixpath
import re
from typing import Any

import streamlit as st

from crossbits.collection import SIDES, Collection, Corpus, subfolders
from crossbits.ui.state.url import Settings

ORDERS = {"hamming": "Hamming", "weighted": "Weighted", "reranked": "Re-ranked"}
_ORDER_HELP = (
    "**Hamming** counts the bits in which two codes differ. **Weighted** reads the same codes, but a bit "
    "counts as much as the query is sure of it. **Re-ranked** orders the best of those by their features."
)
_ALL_FOLDERS = "."
_MOST_FOLDERS = 500


def rename_old_switches(settings: Settings) -> None:
    """Read the two switches by which older links name an order."""
    rerank, weighted = settings.get("rerank"), settings.get("weighted")
    if rerank or weighted == "on":
        order = "reranked" if rerank == "on" else "weighted" if weighted == "on" else "hamming"
        settings.values.setdefault("order", order)
    settings.forget("rerank", "weighted")


def choose_order(settings: Settings, collection: Collection) -> str:
    """Draw what orders the hits. The sample is there to show the codes, and a collection to find things."""
    default = "hamming" if collection.path is None else "reranked"
    return settings.segments(
        "Order", "order", list(ORDERS), default, format_func=ORDERS.get, help=_ORDER_HELP
    )


def choose_filters(settings: Settings, collection: Collection, n_bits: int) -> dict[str, Any]:
    """Draw how many hits are sought, and among what. Return that as a search's arguments."""
    if re.fullmatch("[0-9]{1,9}", radius := settings.get("radius") or "") and int(radius) >= n_bits:
        settings.refuse(
            "radius", f"A radius of {radius} holds every code of {n_bits} bits, so it is now off."
        )
    return {
        "k": settings.slider("Number of hits", "k", range(1, 101), 12),
        "radius": settings.slider(
            "Hamming radius",
            "radius",
            [*range(n_bits), None],
            None,
            format_func=lambda radius: "any" if radius is None else str(radius),
        ),
        "labels": settings.several("Only these labels", "label", collection.corpus.label_names),
        "folder": _choose_folder(settings, collection.corpus),
        "find": settings.select(
            "Find", "find", [None, *SIDES], None, format_func=lambda side: side or "the other modality"
        ),
    }


@st.cache_resource(max_entries=8, show_spinner=False)
def _folders(key: str, _corpus: Corpus) -> list[str]:
    return subfolders(_corpus)


def _choose_folder(settings: Settings, corpus: Corpus) -> str | None:
    """Draw the choice of a subfolder, if the collection has any."""
    folders, asked = _folders(corpus.key, corpus), settings.get("folder")
    if not folders and asked is None:
        return None
    if len(folders) > _MOST_FOLDERS:  # then the list opens one level at a time
        way = f"{asked}/"
        folders = [
            name for name in folders if "/" not in name or way.startswith(f"{posixpath.dirname(name)}/")
        ]
    folder = settings.select(
        "Only in this folder",
        "folder",
        [_ALL_FOLDERS, *folders],
        _ALL_FOLDERS,
        format_func=lambda name: "all folders" if name == _ALL_FOLDERS else name,
    )
    return None if folder == _ALL_FOLDERS else folder
