"""A control for every parameter of a method."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.evaluation import PROTOCOLS, make_split
from crossbits.evaluation.protocols import check_protocol
from crossbits.hashing.registry import (
    METHODS,
    make_model,
    method_class,
    method_title,
)
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.methods import METHODS_OWN, PARAMETERS, parameter_line
from crossbits.ui.shared.settings import Settings, cleared, spelled

PRESET_TITLES = {"ours": "ours", "paper": "the paper's"}
_FIRST_BITS = 32
_SIZES = (5, 10, 20, 50, 100, 200, 400, 600, 800, 1000, 1500, 2000, 3000)
FIRST_SIZE = 400  # so that every method answers a slider within a second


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
    if default is None:
        return values if name == "view_weights" else [None, *values]
    return values if isinstance(default, str) else sorted({*values, default})


def is_idle(method: str, name: str, parameters: Mapping[str, Any], inputs: RunInputs) -> bool:
    """Return whether a parameter does nothing beside these others, by parameters.toml's `idle`."""
    labels = inputs.data.labels
    labelled = "none" if labels is None else "all" if labels.any(axis=1).all() else "some"
    facts = {**parameters, "method": method, "labelled": labelled}
    return any(
        all(fact in facts and facts[fact] in values for fact, values in case.items())
        for case in PARAMETERS.get(name, {}).get("idle", ())
    )


def training_sizes(inputs: RunInputs, seed: int) -> list[int]:
    """Return the training sizes that the data allows."""
    most = min(len(make_split(inputs.data, seed).train), _SIZES[-1])
    return [*(size for size in _SIZES if size < most), most]


def choose_setup(
    settings: Settings, inputs: RunInputs, method_setting: str = "method", more: DeltaGenerator | None = None
) -> Setup:
    """Draw the method and its parameters; the rarer ones in `more`, if a place is given for them."""
    left, right = st.columns(2, gap="xsmall")
    with left:
        also = cleared(*METHODS_OWN, "preset")
        method = settings.select(
            "Method", method_setting, METHODS, "ucmfh", format_func=method_title, also=also
        )
    with right:
        preset = _choose_preset(settings, method)
    st.caption(method_class(method).summary)
    start = inputs.starting_parameters(method, preset)
    defaults = {**make_model(method, **start).get_params(), "n_bits": _FIRST_BITS}
    parameters: dict[str, Any] = {}
    idle: list[str] = []

    def draw(*, main: bool) -> None:
        for name, described in PARAMETERS.items():
            if name in defaults and described.get("main", False) == main:
                if is_idle(method, name, parameters, inputs):
                    # The URL keeps its value for when it counts again, as it may in a sweep.
                    offered = {spelled(value): value for value in stops(method, name)}
                    parameters[name] = offered.get(settings.get(name) or "", defaults[name])
                    idle.append(described["label"])
                    continue
                parameters[name] = _control(settings, method, name, defaults[name], inputs)
                settings.caption(parameter_line(method, name))

    draw(main=True)
    sizing, seeding = st.columns(2, gap="small")
    with seeding:
        seed = settings.slider("Seed", "seed", range(100), 0, also=cleared("item"))
    with sizing:
        size = _choose_size(settings, training_sizes(inputs, seed))
    st.caption(
        "The seed draws the split and the random start. The size leaves the held-out queries the same."
    )
    with more or st.container(), settings.expander("More parameters", "more"):
        draw(main=False)
        if idle:
            settings.caption(f"Left out, as they do nothing under these settings: {', '.join(idle)}.")
    return Setup(method, parameters, size, seed)


def choose_step(settings: Settings, full: Run, *, draw: bool = True) -> Run:
    """Return the run as it was at the chosen step. The playground's map draws a slider of its own."""
    steps = len(full.model.objective_)
    step = (settings.slider if draw else settings.read)(
        f"Step through training: the model after this {full.setup.step_name}",
        "step",
        [*range(1, steps), None],
        None,
        format_func=lambda step: f"{steps} (end)" if step is None else str(step),
    )
    return full if step is None else run(full.inputs, full.setup.after(step))


def choose_protocol(settings: Settings, inputs: RunInputs, default: str = "unified") -> str:
    """Draw the choice of protocol, where there are labels to score by."""
    if inputs.data.labels is None:
        return "unseen"
    protocol = settings.select("Protocol", "protocol", ("unified", "per-modality", "unseen"), default)
    protocol = check_protocol(protocol, inputs.data, by_pairs=False)
    st.caption(f"The database is {PROTOCOLS[protocol]}.")
    return protocol


def _choose_preset(settings: Settings, method: str) -> str | None:
    if not (presets := method_class(method).presets):
        return None
    also = cleared(*METHODS_OWN)
    return settings.select(
        "Preset", "preset", list(presets), "ours", format_func=PRESET_TITLES.get, also=also
    )


def _choose_size(settings: Settings, sizes: list[int]) -> int:
    # The last stop is "all", because how many that is changes with the seed. A link may hold the number.
    *fewer, most = sizes
    if settings.get("size") == str(most):
        settings.values["size"] = spelled(None)
    size = settings.slider(
        "Training size",
        "size",
        [*fewer, None],
        FIRST_SIZE if FIRST_SIZE in fewer else None,
        format_func=lambda size: str(size or most),
    )
    return size or most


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
