"""The search page's models: the visitor's, and one beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import streamlit as st

from crossbits import collection as library  # its training names import scikit-learn when they are first used
from crossbits.collection import Collection
from crossbits.hashing.registry import METHODS, method_class, method_name, method_title
from crossbits.ui.loading import load_everything
from crossbits.ui.parameters import SETUP_SETTINGS
from crossbits.ui.state.training import SEARCHING, Fits
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.messages import explained
from crossbits.ui.widgets.methods import choose_labels, search_title
from crossbits.utils.progress import Progress

PLAYGROUND = "playground"
_BESIDE_SETTINGS = ("beside", "beside_bits", "beside_labels")
MODEL_SETTINGS = ("method", "bits", "trained", *SETUP_SETTINGS, *_BESIDE_SETTINGS)
_LENGTHS = (8, 16, 32, 64, 128, 256)
_SLOW_SECONDS = 5
_TRAINED: Fits[Collection] = Fits(8, SEARCHING)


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
    from crossbits.ui.state import datasets, runs
    from crossbits.ui.widgets import controls

    st.caption("As you trained it, on part of the items.")
    inputs = datasets.choose_vocabularies(settings, stored)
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
        method_class(method).training_seconds * library.n_training_rows(stored.corpus) / 1000 * bits / 128
        > _SLOW_SECONDS
    )


def _chosen(stored: Collection, method: str, bits: int, labels: dict[str, bool]) -> ChosenModel:
    own = stored.model.get_params() if method == method_name(stored.model) else {}
    parameters = {**own, **labels, "n_bits": bits}  # as a retraining keeps them
    if parameters == own:
        return ChosenModel(method, bits, lambda: stored)
    doing = f"Training {method_title(method)} with {bits} bits"
    if _is_slow(stored, method, bits):
        doing += ". That takes more than a few seconds, the first time"

    def work(progress: Progress) -> Collection:
        model = library.new_model(stored.corpus.encoder, method, bits, 0, parameters)
        return Collection(library.train(stored.corpus, model, progress))

    def collection() -> Collection:
        with st.spinner(doing, show_time=True):
            key = stored.corpus.key, method, repr(sorted(parameters.items()))
            return _TRAINED.get(key, work)

    return ChosenModel(method, bits, collection)
