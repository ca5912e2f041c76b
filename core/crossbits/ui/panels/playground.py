"""The playground's tabs: the bits, the pinned runs and a sweep."""

from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from crossbits.hashing.registry import method_title
from crossbits.ui.figures import training
from crossbits.ui.figures.base import bars, lines, show
from crossbits.ui.parameters import PARAMETERS
from crossbits.ui.state.runs import Measured, Run, measure, run
from crossbits.ui.state.url import Settings, spelled
from crossbits.ui.widgets.controls import stops, training_sizes
from crossbits.ui.widgets.messages import plain, progress_bar

_MOST_PINS = 8


def show_bits(trained: Run, measured: Measured) -> None:
    """Draw the bits' balance and correlation, and the distances of pairs."""
    balance, correlation, distances = st.columns(3)
    with balance:
        show(
            training.bit_balance(trained),
            "balance",
            "Bit balance",
            "A bit says most when it splits the items in half.",
        )
    with correlation:
        show(
            training.bit_correlation(trained),
            "correlation",
            "Bit correlation",
            "Colour off the diagonal means bits that repeat each other.",
        )
    with distances:
        drawn = training.distances(measured.curves)
        show(drawn, "distances", "Distances", "Retrieval works as far as the two curves come apart.")


def show_pins(settings: Settings, trained: Run, measured: Measured) -> None:
    """Draw the pinned runs, with the settings in which they differ."""
    pins = st.session_state.setdefault("pins", [])
    first = measured.held_out[0]
    this = {
        "data": trained.inputs.data.name or "file",
        "method": method_title(trained.setup.method),
        **{name: spelled(value) for name, value in trained.setup.parameters.items()},
        **{
            name: value
            for name in ("collection", "encoder", "words", "topics")
            if (value := settings.get(name))
        },
        "training size": str(len(trained.split.train)),
        "seed": str(trained.setup.seed),
    }
    scores = {score.direction: round(score.value, 3) for score in measured.held_out}
    facts = {
        "score": f"{first.metric}, {first.protocol}",
        "chance": round(first.chance, 3),
        "seconds": round(trained.seconds, 2),
    }

    def pin() -> None:
        pins[:] = [*pins[1 - _MOST_PINS :], (this, scores, facts)]

    with st.container(horizontal=True):
        settings.button(
            "Pin this run", f"pin:{this}:{facts['score']}", action=pin, icon=":material/push_pin:"
        )
        settings.button("Clear the pins", "clear-pins", action=pins.clear, disabled=not pins)
    if not pins:
        st.caption("Pin a run, move a slider, and pin again to set them side by side.")
        return
    setups, values, more = (
        pd.DataFrame(list(part), index=range(1, len(pins) + 1)) for part in zip(*pins, strict=True)
    )
    differing = [name for name in setups if name == "method" or setups[name].nunique() > 1]
    st.dataframe(pd.concat([setups[differing].fillna(""), values, more], axis=1))
    series = {**values.fillna(0).to_dict("list"), "chance": more["chance"].tolist()}
    show(bars(series, [f"pin {i}" for i in values.index], "run", "held-out score"), "pinned")


def show_sweep(settings: Settings, trained: Run, protocol: str) -> None:
    """Draw the scores over all of one parameter's stops, with all else, the step included, as it is shown."""
    setup, inputs = trained.setup, trained.inputs
    titles = {name: PARAMETERS[name]["label"] for name in setup.parameters}
    titles |= {"size": "Training size", "seed": "Seed"}
    if "view_weights" in titles:
        titles["view_weights"] = "Weight of the last view"
    name = settings.select("Sweep", "sweep", [None, *titles], None, format_func=partial(_title, titles))
    if name is None:
        st.caption("Choose a parameter to train once at each of its values, with the others as they are now.")
        return
    if name == "size":
        setups = {size: replace(setup, train_size=size) for size in training_sizes(inputs, setup.seed)}
    elif name == "seed":
        setups = {seed: replace(setup, seed=seed) for seed in range(8)}
    else:
        ones = (1.0,) * (len(inputs.data.views) - 1)
        setups = {
            value: replace(
                setup,
                parameters={**setup.parameters, name: (*ones, value) if name == "view_weights" else value},
            )
            for value in stops(setup.method, name)
        }
    points, failures = {}, []
    with progress_bar() as progress:
        for done, (value, varied) in enumerate(setups.items()):
            progress("Sweeping", done, len(setups))
            try:
                points[spelled(value)] = measure(run(inputs, varied), protocol).held_out
            except ValueError as error:
                failures.append(f"At {spelled(value)}: {error}")
    if points:
        scores = list(zip(*points.values(), strict=True))
        series = {same[0].direction: (list(points), [score.value for score in same]) for same in scores}
        last = scores[0][-1]
        show(
            lines(
                series,
                titles[name],
                f"{last.metric}, {last.protocol}",
                last.chance,
                xaxis={"type": "category"},
            ),
            "swept",
        )
    for failure in failures:
        st.caption(plain(failure))


def _title(titles: dict[str, str], name: str | None) -> str:
    return "nothing" if name is None else titles[name]
