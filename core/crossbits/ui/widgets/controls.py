"""A control for every parameter of a method."""

from typing import Any

import streamlit as st

from crossbits.evaluation import PROTOCOLS, make_split
from crossbits.hashing.registry import METHODS, make_model
from crossbits.ui.methods import PARAMETERS, method_summary, method_title, parameter_line
from crossbits.ui.state.datasets import Material
from crossbits.ui.state.runs import Setup
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.messages import explained, plain

_FIRST_BITS = 32
_SIZES = (5, 10, 20, 50, 100, 200, 400, 600, 800, 1000, 1500, 2000, 3000)
_FIRST_SIZE = 1000


def stops(method: str, name: str) -> list[Any]:
    """Return the values on offer for a parameter, the method's default among them."""
    model = make_model(method)
    default = model.get_params()[name]
    if name == "hash_function":
        return list(model.hash_function_choices)
    if isinstance(default, bool):
        return [False, True]
    values = PARAMETERS[name]["values"]
    if default is None:
        return values if name == "view_weights" else [None, *values]
    return values if isinstance(default, str) else sorted({*values, default})


def training_sizes(material: Material, seed: int) -> list[int]:
    """Return the training sizes that the data allows."""
    most = min(len(make_split(material.data, seed).database), _SIZES[-1])
    return [*(size for size in _SIZES if size < most), most]


def choose_setup(settings: Settings, material: Material) -> Setup:
    """Draw the method and its parameters."""
    # One name means different things in different methods, so a new method starts from its own defaults.
    own = [name for name in PARAMETERS if name != "n_bits"]
    method = settings.select(
        "Method", "method", METHODS, "ucmfh", format_func=method_title, resets=(*own, "step")
    )
    st.caption(method_summary(method))
    defaults = {**make_model(method).get_params(), "n_bits": _FIRST_BITS}
    main, rest = st.container(), st.container()
    more = st.expander("More parameters")
    parameters = {}
    for name in (name for name in PARAMETERS if name in defaults):
        with main if PARAMETERS[name].get("main") else more:
            parameters[name] = _control(settings, method, name, defaults[name], material)
            st.caption(parameter_line(method, name))
    seed = settings.number("seed", 100) or 0
    with rest, explained(settings.notices):
        sizes = training_sizes(material, seed)
        size = settings.slider(
            "Training size", "size", sizes, max(size for size in sizes if size <= _FIRST_SIZE)
        )
        st.caption("Items to learn from. The held-out queries stay the same.")
        settings.slider("Seed", "seed", range(100), 0)
        st.caption("Draws the split and the random start. Changes smaller than this one's are noise.")
    return Setup(method, parameters, size, seed)


def choose_protocol(settings: Settings, material: Material) -> str:
    """Draw the choice of protocol, where there are labels to score by."""
    if material.data.labels is None:
        return "unseen"
    protocol = settings.select("Protocol", "protocol", ("unified", "per-modality", "unseen"), "unified")
    st.caption(f"The database is {PROTOCOLS[protocol]}.")
    return protocol


def _control(settings: Settings, method: str, name: str, default: Any, material: Material) -> Any:
    label, values = PARAMETERS[name]["label"], stops(method, name)
    if name == "view_weights":
        views = enumerate(material.data.view_names)
        weights = tuple(
            settings.slider(plain(f"{label}: {view}"), f"weight{i}", values, 1.0) for i, view in views
        )
        return None if set(weights) == {1.0} else weights
    if isinstance(default, bool):
        return settings.toggle(label, name, default)
    return (settings.select if isinstance(default, str) else settings.slider)(label, name, values, default)
