"""The playground's panels."""

from dataclasses import replace
from functools import partial

import pandas as pd
import streamlit as st

from crossbits.evaluation import PROTOCOLS
from crossbits.hashing.registry import method_title
from crossbits.ui.figures import training
from crossbits.ui.figures.base import bars, lines, show
from crossbits.ui.parameters import PARAMETERS
from crossbits.ui.state.runs import Measured, Run, measure, run
from crossbits.ui.state.url import Settings, spelled
from crossbits.ui.widgets.cards import facts_line, item_card
from crossbits.ui.widgets.controls import stops, training_sizes
from crossbits.ui.widgets.messages import plain, progress_bar

_MOST_PINS = 8


def show_scores(trained: Run, measured: Measured) -> None:
    """Draw held-out scores beside training scores and chance, with the change from the last run."""
    values = [score.value for score in measured.held_out]
    first = measured.held_out[0]
    identity = (trained.inputs.key, repr(trained.setup), first.protocol)
    history = st.session_state.setdefault("last_runs", [])
    if not history or history[-1][0] != identity:
        history[:] = [*history[-1:], (identity, (first.metric, len(values)), values)]
    comparable = len(history) == 2 and history[0][1] == history[1][1]
    with st.container(horizontal=True, key="scores"):
        for i, (score, on_training) in enumerate(zip(measured.held_out, measured.training, strict=True)):
            with st.container(border=True, gap=None, width=290):
                change = f"{score.value - history[0][2][i]:+.3f} from the last run" if comparable else None
                st.metric(plain(f"{score.direction}, held-out {score.metric}"), f"{score.value:.3f}", change)
                st.caption(f"training queries **{on_training.value:.3f}** · chance **{score.chance:.3f}**")
        st.caption(
            f"{method_title(trained.setup.method)}, {trained.model.n_bits} bits, "
            f"trained on {len(trained.split.train):,} "
            f"items in {trained.seconds:.2f} s. {len(trained.split.test):,} held-out queries. Protocol "
            f"**{first.protocol}**: the database is {PROTOCOLS[first.protocol]}.",
            width=280,
        )


def show_objective(full: Run, shown: Run) -> None:
    """Draw the objective, with the step that is shown marked."""
    if not full.model.objective_:
        st.markdown("**Training**")
        st.caption(
            f"{method_title(full.setup.method)} is solved in one step, so there is no objective to follow."
        )
        return
    show(
        training.objective(full, len(shown.model.objective_)),
        "objective",
        f"Objective by {full.setup.step_name}",
    )


def show_space(settings: Settings, trained: Run) -> None:
    """Draw the shared space; a click makes that item the live query."""
    # A chart holds on to its selection, so each query gets a new one.
    key = f"space:{settings.get('item')}:{settings.get('view')}"

    def clicked() -> None:
        for point in st.session_state[key].selection.points[:1]:
            settings.set({"item": point["customdata"], "view": point["curve_number"], "q": None})

    caption = (
        "Some held-out items on their projections' two main axes. Click one to see it and search with it."
    )
    with st.container(key="space"):
        drawn = training.shared_space(trained)
        show(drawn, key, "The shared space", caption, on_select=clicked, selection_mode="points")
    row = next((row for row in trained.split.test if str(row) == settings.get("item")), None)
    if trained.inputs.paired and row is not None:
        st.html(item_card(trained.subset, row, facts_line(f"Item {row}"), wide=True))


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
        drawn = training.distances(list(measured.curves.values()))
        show(drawn, "distances", "Distances", "Retrieval works as far as the two curves come apart.")


def show_planes(settings: Settings, trained: Run) -> None:
    """Draw one bit's boundary in each view, if the views are two-dimensional."""
    data = trained.inputs.data
    if any(rows.shape[1] != 2 for rows in data.views):
        return
    bit = settings.slider("Show the boundary of bit", "bit", range(1, trained.model.n_bits + 1), 1)
    for view, column in enumerate(st.columns(len(data.views))):
        with column:
            title = plain(f"Bit {bit} in the {data.view_names[view]} view: blue is −1, orange +1")
            show(training.toy_plane(trained, view, bit - 1), f"plane{view}", title)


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
    show(bars(series, [f"pin {i}" for i in values.index], "held-out score"), "pinned")


def show_sweep(settings: Settings, full: Run, protocol: str) -> None:
    """Draw the scores over all of one parameter's stops."""
    setup, inputs = full.setup, full.inputs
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
