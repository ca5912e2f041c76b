"""The search page's controls: its models, its order and filters, and its offer of better features."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st

from crossbits.collection import SIDES, Collection
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.registry import METHODS, method_class, method_name, method_title
from crossbits.ui.app import page_link
from crossbits.ui.loading import load_everything
from crossbits.ui.shared.collections import Target
from crossbits.ui.shared.fits import SEARCHING, Fits
from crossbits.ui.shared.job_controls import start_download
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.methods import SETUP_SETTINGS, choose_labels, search_title
from crossbits.ui.shared.query import COLLECTIONS_OWN
from crossbits.ui.shared.settings import Settings, cleared

PLAYGROUND = "playground"
_BESIDE_SETTINGS = ("beside", "beside_bits", "beside_labels")
MODEL_SETTINGS = ("method", "bits", "trained", *SETUP_SETTINGS, *_BESIDE_SETTINGS)
_LENGTHS = (8, 16, 32, 64, 128, 256)
_SLOW_SECONDS = 5
_TRAINED: Fits[Collection] = Fits(8, SEARCHING)
ORDERS = {"hamming": "Hamming", "weighted": "Weighted", "reranked": "Re-ranked"}
_ORDER_HELP = (
    "**Hamming** counts the bits in which two codes differ. **Weighted** reads the same codes, but a bit "
    "counts as much as the query is sure of it. **Re-ranked** orders the best of those by their features."
)
_ALL_FOLDERS = "."
_MOST_FOLDERS = 500


@dataclass(frozen=True)
class ChosenModel:
    """A model that may have yet to be trained, which waits until the page's controls have been drawn."""

    method: str
    n_bits: int
    collection: Callable[[], Collection]


def choose_models(settings: Settings, stored: Collection) -> list[ChosenModel]:
    """Draw the choice of the models, and return those that can be had."""
    load_everything()
    models = []
    with explained(settings.notices, stop=False):
        models.append(_choose_model(settings, stored))
        models += _choose_beside(settings, stored, models[0])
    return models


def _choose_model(settings: Settings, stored: Collection) -> ChosenModel:
    """Draw the choice of the visitor's model."""
    own_method, own_bits = method_name(stored.model), stored.model.n_bits
    method = settings.select(
        "Model",
        "method",
        [*_offered(stored, settings.get("method")), *([PLAYGROUND] if settings.get("trained") else [])],
        own_method,
        format_func=partial(_title, stored),
        also=cleared("trained", *SETUP_SETTINGS),
    )
    if method == PLAYGROUND:
        return _choose_trained(settings, stored)
    st.caption(method_class(method).summary)
    bits = settings.slider("Code length in bits", "bits", sorted({*_LENGTHS, own_bits}), own_bits)
    return _chosen(stored, method, bits, choose_labels(settings, method, stored))


def _choose_trained(settings: Settings, stored: Collection) -> ChosenModel:
    """Draw the playground's controls, which are imported only now."""
    from crossbits.ui.playground import controls, data, runs

    st.caption("As you trained it, on part of the items.")
    inputs = data.choose_vocabularies(settings, stored)
    setup = controls.choose_setup(settings, inputs, method_setting="trained")
    whole = controls.choose_step(settings, runs.run(inputs, setup)).whole
    return ChosenModel(setup.method, whole.model.n_bits, lambda: whole)


def _choose_beside(settings: Settings, stored: Collection, first: ChosenModel) -> list[ChosenModel]:
    """Draw the choice of the model beside it, if there is one."""
    method = settings.get("beside") and settings.select(
        "Model beside it",
        "beside",
        [None, *_offered(stored, settings.get("beside"))],
        None,
        format_func=lambda name: _title(stored, name) if name else "None",
        also=cleared("beside_labels"),
    )
    if not method:
        settings.forget(*_BESIDE_SETTINGS)
        return []
    lengths = sorted({*_LENGTHS, stored.model.n_bits, first.n_bits})
    bits = settings.slider("Its code length in bits", "beside_bits", lengths, first.n_bits)
    labels = choose_labels(settings, method, stored, "It learns from the labels", "beside_labels")
    return [_chosen(stored, method, bits, labels)]


def side_by_side_button(settings: Settings, models: list[ChosenModel]) -> None:
    """Draw the one click that sets the other paper's method beside the visitor's, or takes it away."""
    if len(models) > 1:
        settings.button("One model", "one-model", cleared(*_BESIDE_SETTINGS), icon=":material/crop_square:")
        return
    other = "ucmfh" if models[0].method == "plmh" else "plmh"
    label = f"Side by side with {method_title(other)}"
    settings.button(label, f"beside-{other}", {"beside": other}, icon=":material/compare:")


def _offered(stored: Collection, asked: str | None) -> list[str]:
    """Return the methods to list. A reconstruction is listed only for its link, or its collection."""
    wanted = (asked, method_name(stored.model))
    return [method for method in METHODS if method in wanted or not method_class(method).reconstructed]


def _title(stored: Collection, method: str) -> str:
    if method == PLAYGROUND:
        return "From the playground"
    is_slow = method != method_name(stored.model) and _is_slow(stored, method, stored.model.n_bits)
    return search_title(method) + " · slow to train" * is_slow


def _is_slow(stored: Collection, method: str, bits: int) -> bool:
    return (
        method_class(method).training_seconds * stored.n_training_rows() / 1000 * bits / 128 > _SLOW_SECONDS
    )


def _chosen(stored: Collection, method: str, bits: int, labels: dict[str, bool]) -> ChosenModel:
    own = stored.model.get_params() if method == method_name(stored.model) else {}
    parameters = {**own, **labels, "n_bits": bits}  # as a retraining keeps them
    if parameters == own:
        return ChosenModel(method, bits, lambda: stored)
    doing = f"Training {method_title(method)} with {bits} bits"
    if _is_slow(stored, method, bits):
        doing += ". That takes more than a few seconds, the first time"

    def collection() -> Collection:
        with st.spinner(doing, show_time=True):
            key = stored.key, method, repr(sorted(parameters.items()))
            return _TRAINED.get(key, partial(stored.with_method, method, bits, parameters))

    return ChosenModel(method, bits, collection)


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
        "labels": settings.several("Only these labels", "label", collection.label_names),
        "folder": _choose_folder(settings, collection),
        "find": settings.select(
            "Find", "find", [None, *SIDES], None, format_func=lambda side: side or "the other modality"
        ),
    }


@st.cache_resource(max_entries=8, show_spinner=False)
def _folders(key: str, _collection: Collection) -> list[str]:
    return _collection.subfolders()


def _choose_folder(settings: Settings, collection: Collection) -> str | None:
    """Draw the choice of a subfolder, if the collection has any."""
    folders, asked = _folders(collection.key, collection), settings.get("folder")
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


def offer_siglip(settings: Settings, collection: Collection, reason: str, *, photos: bool = False) -> None:
    """Draw the way to SigLIP, if this visitor has one. `photos` offers real ones in place of the sample."""
    if not collection.encoder.has_vocabularies:
        return
    siglip, is_sample = PretrainedEncoder(), collection.path is None
    cost = "" if siglip.is_fetched() else f" (downloads {siglip.download_size})"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="remedies"):
        st.caption(reason, width="content")
        if is_sample:
            start = partial(start_download, siglip)
            settings.button(f"Use SigLIP{cost}", "siglip", {"encoder": "siglip"}, start, type="primary")
        elif Target("", collection.path, "").can_change():
            retrain = {"task": "retrain", "features": "siglip"}
            page_link(settings, "collections", f"Describe this collection with SigLIP{cost}", retrain)
        if photos and is_sample:
            load_everything()
            from crossbits.ui.collections.forms import coco_button  # which the first hits need not wait for

            coco_button(settings, cleared(*COLLECTIONS_OWN, "label", "folder", "bits", "encoder"))
