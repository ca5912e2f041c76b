"""The search page's controls: its models, its order and filters, and its offer of better features."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from crossbits.collection import SIDES, Collection
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.registry import METHODS, method_class, method_name, method_title
from crossbits.ui.app import page_link
from crossbits.ui.loading import load_everything
from crossbits.ui.shared.collections import cached, can_change
from crossbits.ui.shared.fits import SEARCHING, Fits
from crossbits.ui.shared.job_controls import start_download
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.methods import SETUP_SETTINGS, choose_labels, search_title
from crossbits.ui.shared.query import ITEM_PARTS
from crossbits.ui.shared.settings import Settings, cleared

PLAYGROUND = "playground"
_BESIDE_SETTINGS = ("beside", "beside_bits", "beside_labels")
MODEL_SETTINGS = ("method", "bits", "trained", *SETUP_SETTINGS, *_BESIDE_SETTINGS)
_LENGTHS = (8, 16, 32, 64, 128, 256)
_SLOW_SECONDS = 5
_TRAINED: Fits[Collection] = Fits(8, SEARCHING)
_ORDERS = {"hamming": "Hamming", "weighted": "Weighted", "reranked": "Re-ranked"}
_ORDER_HELP = (
    "**Hamming** counts the bits in which two codes differ. **Weighted** reads the same codes, but a bit "
    "counts as much as the query is sure of it. **Re-ranked** orders the best of those by their features."
)
_MOST_FOLDERS = 500

_folders = cached(max_entries=8)(Collection.subfolders)


class ChosenModel(NamedTuple):
    method: str
    n_bits: int
    collection: Callable[[], Collection]  # may train, so it is called after the page's controls are drawn


def choose_models(settings: Settings, stored: Collection) -> list[ChosenModel]:
    """Draw the choice of one model or two, and return those that can be had."""
    load_everything()
    models = []
    with explained(settings.notices, stop=False):
        models.append(_choose_first(settings, stored))
        models += _choose_beside(settings, stored, models[0].n_bits)
    return models


def _choose_first(settings: Settings, stored: Collection) -> ChosenModel:
    titles = _method_titles(stored, settings.get("method"))
    if settings.get("trained"):
        titles[PLAYGROUND] = "From the playground"
    also = cleared("trained", *SETUP_SETTINGS)
    method = settings.select("Model", "method", titles, method_name(stored.model), also=also)
    if method == PLAYGROUND:
        from crossbits.ui.playground import controls, data, runs  # which the first hits need not wait for

        st.caption("As you trained it, on part of the items.")
        inputs = data.choose_vocabularies(settings, stored)
        setup = controls.choose_setup(settings, inputs, method_setting="trained")
        trained = controls.choose_step(settings, runs.run(inputs, setup)).full_collection
        return ChosenModel(setup.method, trained.n_bits, lambda: trained)
    st.caption(method_class(method).summary)
    bits = settings.slider("Code length in bits", "bits", sorted({*_LENGTHS, stored.n_bits}), stored.n_bits)
    labels = choose_labels(settings, method, stored, "use_labels", "Learn from the labels")
    return ChosenModel(method, bits, partial(_under_model, stored, method, bits, labels))


def _choose_beside(settings: Settings, stored: Collection, first_bits: int) -> list[ChosenModel]:
    method = settings.get("beside")
    if method:
        titles = {None: "None"} | _method_titles(stored, method)
        method = settings.select("Model beside it", "beside", titles, None, also=cleared("beside_labels"))
    if not method:
        settings.forget(*_BESIDE_SETTINGS)
        return []
    lengths = sorted({*_LENGTHS, stored.n_bits, first_bits})
    bits = settings.slider("Its code length in bits", "beside_bits", lengths, first_bits)
    labels = choose_labels(settings, method, stored, "beside_labels", "It learns from the labels")
    return [ChosenModel(method, bits, partial(_under_model, stored, method, bits, labels))]


def _method_titles(stored: Collection, linked: str | None) -> dict[str, str]:
    """Return the methods to list. A reconstructed baseline is listed only for its link, or its collection."""
    own = method_name(stored.model)
    titles = {}
    for method in METHODS:
        if method in (own, linked) or not method_class(method).reconstructed:
            is_slow = method != own and _is_slow(stored, method, stored.n_bits)
            titles[method] = search_title(method) + (" · slow to train" if is_slow else "")
    return titles


def _is_slow(stored: Collection, method: str, bits: int) -> bool:
    seconds = method_class(method).training_seconds * stored.n_training_rows() / 1000 * bits / 128
    return seconds > _SLOW_SECONDS


def _under_model(stored: Collection, method: str, bits: int, labels: dict[str, bool]) -> Collection:
    """Return the collection under a model, which is trained unless it is the stored one."""
    own = stored.model.get_params() if method == method_name(stored.model) else {}
    parameters = {**own, **labels, "n_bits": bits}  # as a retraining keeps them
    if parameters == own:
        return stored
    status = f"Training {method_title(method)} with {bits} bits"
    if _is_slow(stored, method, bits):
        status += ". That takes more than a few seconds, the first time"
    with st.spinner(status, show_time=True):
        key = stored.key, method, repr(sorted(parameters.items()))
        return _TRAINED.get(key, partial(stored.with_method, method, bits, parameters))


def side_by_side_button(settings: Settings, models: list[ChosenModel]) -> None:
    """Draw the one click that sets the other paper's method beside the visitor's, or takes it away."""
    if len(models) > 1:
        settings.button("One model", "one-model", cleared(*_BESIDE_SETTINGS), icon=":material/crop_square:")
    elif models:
        other = "ucmfh" if models[0].method == "plmh" else "plmh"
        label = f"Side by side with {method_title(other)}"
        settings.button(label, f"beside-{other}", {"beside": other}, icon=":material/compare:")


def choose_order(settings: Settings, collection: Collection) -> str:
    """Draw what orders the hits. The sample is there to show the codes, and a collection to find things."""
    default = "hamming" if collection.path is None else "reranked"
    return settings.segments("Order", "order", _ORDERS, default, help=_ORDER_HELP)


def choose_filters(settings: Settings, collection: Collection, n_bits: int) -> dict[str, Any]:
    """Draw how many hits are sought, and among what. Return that as a search's arguments."""
    radius = settings.values.get("radius", "")
    if re.fullmatch("[0-9]{1,9}", radius) and int(radius) >= n_bits:
        settings.refuse("radius", f"A radius of {radius} holds every code of {n_bits} bits, so it is off.")
    radii = {radius: str(radius) for radius in range(n_bits)} | {None: "any"}
    sides = {None: "the other modality"} | {side: side for side in SIDES}
    return {
        "k": settings.slider("Number of hits", "k", range(1, 101), 12),
        "radius": settings.slider("Hamming radius", "radius", list(radii), None, format_func=radii.get),
        "labels": settings.several("Only these labels", "label", collection.label_names, ()),
        "folder": _choose_folder(settings, _folders(collection)),
        "find": settings.select("Find", "find", sides, None),
    }


def _choose_folder(settings: Settings, folders: list[str]) -> str | None:
    linked = settings.get("folder")
    if not folders and linked is None:
        return None
    if len(folders) > _MOST_FOLDERS:  # then the list opens one level at a time
        path = f"{linked}/"
        folders = [one for one in folders if "/" not in one or path.startswith(f"{posixpath.dirname(one)}/")]
    titles = {".": "all folders"} | {folder: folder for folder in folders}
    folder = settings.select("Only in this folder", "folder", titles, ".")
    return None if folder == "." else folder


def offer_siglip(settings: Settings, collection: Collection, reason: str, *, photos: bool = False) -> None:
    """Draw the way to SigLIP, if this visitor has one. `photos` offers real ones in place of the sample."""
    if not collection.encoder.has_vocabularies:
        return
    siglip = PretrainedEncoder()
    cost = "" if siglip.is_fetched() else f" (downloads {siglip.download_size})"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="remedies"):
        st.caption(reason, width="content")
        if collection.path is None:
            start = partial(start_download, siglip)
            settings.button(f"Use SigLIP{cost}", "siglip", {"encoder": "siglip"}, start, type="primary")
        elif can_change(collection.path):
            retrain = {"task": "retrain", "features": "siglip"}
            page_link(settings, "collections", f"Retrain this collection with SigLIP{cost}", retrain)
        if photos and collection.path is None:
            load_everything()
            from crossbits.ui.collections.forms import coco_button  # which the first hits need not wait for

            coco_button(settings, cleared(*ITEM_PARTS, "label", "folder", "bits", "encoder"))
