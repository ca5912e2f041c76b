"""A control for every parameter of a method."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.evaluation import PROTOCOLS, make_split
from crossbits.evaluation.protocols import resolve_protocol
from crossbits.hashing.registry import METHODS, make_model, method_class, method_title
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.methods import METHODS_OWN, PARAMETERS, parameter_line
from crossbits.ui.shared.settings import Settings, cleared, url_text

PRESETS = {"ours": "ours", "paper": "the paper's"}
FIRST_BITS = 32
FIRST_SIZE = 400  # so that every method answers a slider within a second
_SIZES = (5, 10, 20, 50, 100, 200, 400, 600, 800, 1000, 1500, 2000, 3000)


@cache
def stops(method: str, name: str) -> list[Any]:
    """Return the values on offer for a parameter, the method's default among them."""
    model = make_model(method)
    default = model.get_params()[name]
    if name == "hash_function":
        return list(model.hash_function_choices)
    if isinstance(default, bool):
        return [False, True]
    values = PARAMETERS[name]["values"]
    if name == "view_weights" or isinstance(default, str):
        return values
    return [None, *values] if default is None else sorted({*values, default})


def is_idle(method: str, name: str, parameters: Mapping[str, Any], inputs: RunInputs) -> bool:
    """Return whether a parameter does nothing beside these others, by parameters.toml's `idle`."""
    facts = {**parameters, "method": method, "labelled": "none"}
    if inputs.data.labels is not None:
        facts["labelled"] = "all" if inputs.data.labels.any(axis=1).all() else "some"
    cases = PARAMETERS.get(name, {}).get("idle", ())
    return any(all(facts.get(fact) in values for fact, values in case.items()) for case in cases)


def training_sizes(inputs: RunInputs, seed: int) -> list[int]:
    most = min(len(make_split(inputs.data, seed).train), _SIZES[-1])
    return [*(size for size in _SIZES if size < most), most]


def choose_setup(
    settings: Settings, inputs: RunInputs, method_setting: str = "method", more: DeltaGenerator | None = None
) -> Setup:
    """Draw the method and its parameters; the rarer ones in `more`, if a place is given for them."""
    method, preset = _choose_method(settings, method_setting)
    start = make_model(method, **inputs.starting_parameters(method, preset), n_bits=FIRST_BITS).get_params()
    parameters: dict[str, Any] = {}
    idle: list[str] = []

    def draw(*, main: bool) -> None:
        for name, entry in PARAMETERS.items():
            if name not in start or entry.get("main", False) != main:
                continue
            if is_idle(method, name, parameters, inputs):
                # The URL keeps its value for when it counts again, as it may in a sweep.
                offered = {url_text(value): value for value in stops(method, name)}
                parameters[name] = offered.get(settings.get(name) or "", start[name])
                idle.append(entry["label"])
            else:
                parameters[name] = _control(settings, method, name, start[name], inputs)
                settings.caption(parameter_line(method, name))

    draw(main=True)
    left, right = st.columns(2, gap="small")
    with right:
        seed = settings.slider("Seed", "seed", range(100), 0, also=cleared("item"))
    with left:
        # The last stop is None, for all, because how many that is changes with the seed.
        *fewer, most = training_sizes(inputs, seed)
        titles = {size: str(size or most) for size in (*fewer, None)}
        usual = FIRST_SIZE if FIRST_SIZE in fewer else None
        if settings.get("size") == str(most):  # as it is when a new seed leaves just that many
            settings.values["size"] = url_text(None)
        size = settings.slider("Training size", "size", list(titles), usual, format_func=titles.get)
    st.caption("The seed draws the split and the random start. Every size has the same held-out queries.")
    with more or st.container(), settings.expander("More parameters", "more"):
        draw(main=False)
        if idle:
            settings.caption(f"Left out, as they do nothing under these settings: {', '.join(idle)}.")
    return Setup(method, parameters, size or most, seed)


def choose_step(settings: Settings, full: Run, *, draw: bool = True) -> Run:
    """Return the run as it was at the chosen step. The playground's map draws a slider of its own."""
    label = f"Step through training: the model after this {full.step_name}"
    last = len(full.model.objective_)
    titles = {step: str(step) for step in range(1, last)} | {None: f"{last} (end)"}
    choose = settings.slider if draw else settings.read
    step = choose(label, "step", list(titles), None, format_func=titles.__getitem__)
    return run(full.inputs, replace(full.setup, step=step)) if step else full


def choose_protocol(settings: Settings, inputs: RunInputs, default: str = "unified") -> str:
    """Draw the choice of protocol, where there are labels to score by."""
    if inputs.data.labels is None:
        return "unseen"
    protocol = settings.select("Protocol", "protocol", ("unified", "per-modality", "unseen"), default)
    protocol = resolve_protocol(protocol, inputs.data, by_pairs=False)
    st.caption(f"The database is {PROTOCOLS[protocol]}.")
    return protocol


def _choose_method(settings: Settings, name: str) -> tuple[str, str | None]:
    left, right = st.columns(2, gap="xsmall")
    also, preset = cleared(*METHODS_OWN, "preset"), None
    with left:
        method = settings.select("Method", name, METHODS, "ucmfh", format_func=method_title, also=also)
    if presets := list(method_class(method).presets):
        with right:
            preset = settings.select("Preset", "preset", presets, "ours", format_func=PRESETS.get, also=also)
    st.caption(method_class(method).summary)
    return method, preset


def _control(settings: Settings, method: str, name: str, default: Any, inputs: RunInputs) -> Any:
    label, values = PARAMETERS[name]["label"], stops(method, name)
    if name == "view_weights":
        weights, columns = [], st.columns(2, gap="small")
        for i, view in enumerate(inputs.data.view_names):
            with columns[i % 2]:
                start = default[i] if default else 1.0
                weights.append(settings.slider(plain(f"{label}: {view}"), f"weight{i}", values, start))
        return None if set(weights) == {1.0} else tuple(weights)
    if isinstance(default, bool):
        return settings.toggle(label, name, default)
    if default not in values:  # a preset or the features start it between two stops
        values = sorted([*values, default], key=lambda stop: (stop is not None, stop))
    return (settings.select if isinstance(default, str) else settings.slider)(label, name, values, default)
