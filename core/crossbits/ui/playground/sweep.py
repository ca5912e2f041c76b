"""The playground's set-up with some controls moved: sweeps, and training a slider's next stops ahead."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from html import escape
from itertools import product
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.evaluation import Score
from crossbits.ui.playground.controls import is_idle, stops, training_sizes
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import SPREAD_SEEDS, Run, Setup, held_out_scores, noise, run, seed_spread
from crossbits.ui.playground.scores import compares_seeds, offer_seeds
from crossbits.ui.shared.cards import GREEN, VERMILION
from crossbits.ui.shared.charts import lines, show
from crossbits.ui.shared.fits import in_spare_time
from crossbits.ui.shared.messages import plain, show_progress
from crossbits.ui.shared.methods import PARAMETERS
from crossbits.ui.shared.settings import Settings, Slider, cleared, url_text
from crossbits.utils.paths import ASSETS

Cell = tuple[int, ...]  # the place of each swept control's stop: the column, and any row
_SEEDS = 8
_SECONDS_A_DRAWING = 0.5
_MOST_SECONDS = 1.5  # slower fits are left until they are asked for, as they are large ones too
_REACH = 12  # stops of the slider in use, which are all that most have


@dataclass(frozen=True)
class Axis:
    """A control that can be swept: its setting in the URL, its stops, and the place of the one it is at."""

    setting: str
    title: str
    values: list[Any]
    labels: list[str]
    now: int

    @classmethod
    def of(cls, setting: str, title: str, values: list[Any], now: Any) -> "Axis":
        values = values if now in values else sorted([*values, now])
        return cls(setting, title, values, [url_text(value) for value in values], values.index(now))


def axes_of(inputs: RunInputs, setup: Setup) -> dict[str, Axis]:
    """Return the controls by their names in the settings `sweep` and `against`."""
    axes = {}
    for name, now in setup.parameters.items():
        label, values = PARAMETERS[name]["label"], stops(setup.method, name)
        if name == "view_weights":
            for i, view in enumerate(inputs.data.view_names):
                axes[f"weight{i}"] = Axis.of(f"weight{i}", f"{label}: {view}", values, now[i] if now else 1.0)
        else:
            axes[name] = Axis.of(name, label, values, now)
    sizes = training_sizes(inputs, setup.seed)
    size = Axis.of("size", "Training size", sizes, setup.train_size)
    axes["size"] = replace(size, values=[*sizes[:-1], None])
    return axes | {"seed": Axis.of("seed", "Seed", list(range(_SEEDS)), setup.seed)}


def moved(inputs: RunInputs, setup: Setup, moves: Mapping[str, Any]) -> Setup:
    """Return the set-up that the page would have with these settings at these values."""
    parameters = {name: moves.get(name, value) for name, value in setup.parameters.items()}
    if "view_weights" in parameters:
        before = parameters["view_weights"] or [1.0] * len(inputs.data.views)
        weights = tuple(moves.get(f"weight{i}", weight) for i, weight in enumerate(before))
        parameters["view_weights"] = None if set(weights) == {1.0} else weights
    seed = moves.get("seed", setup.seed)
    # A size of None is all the items, and how many those are changes with the seed.
    is_all = setup.train_size == training_sizes(inputs, setup.seed)[-1]
    size = moves.get("size", None if is_all else setup.train_size) or training_sizes(inputs, seed)[-1]
    return replace(setup, parameters=parameters, train_size=size, seed=seed)


@dataclass
class Sweep:
    """The held-out scores so far with one or two controls moved."""

    shown: Run
    protocol: str
    axes: Sequence[Axis]
    with_seeds: bool
    scores: dict[Cell, list[Score]] = field(default_factory=dict)
    spreads: dict[Cell, list[float]] = field(default_factory=dict)
    errors: dict[Cell, str] = field(default_factory=dict)

    @cached_property
    def own_spreads(self) -> list[float]:
        return seed_spread(self.shown.inputs, self.shown.setup, self.protocol) if self.with_seeds else []

    def train(self, *cell: int) -> None:
        inputs = self.shown.inputs
        moves = {axis.setting: axis.values[i] for axis, i in zip(self.axes, cell, strict=True)}
        try:
            setup = moved(inputs, self.shown.setup, moves)
            self.scores[cell] = held_out_scores(inputs, setup, self.protocol)
            if self.with_seeds and (spreads := seed_spread(inputs, setup, self.protocol)):
                self.spreads[cell] = spreads
        except ValueError as error:
            self.errors[cell] = str(error)


def show_sweep(settings: Settings, shown: Run, protocol: str) -> None:
    """Draw the scores over all the stops of one or two controls."""
    axes = axes_of(shown.inputs, shown.setup)

    def choose(label: str, name: str, taken: str | None = None) -> str | None:
        titles = {None: "nothing"} | {key: axis.title for key, axis in axes.items() if key != taken}
        return settings.select(label, name, list(titles), None, format_func=titles.get, also=cleared("cells"))

    with st.container(key="sweep", gap="xsmall"):
        left, right, seeds_place, stop_place = st.columns(4, vertical_alignment="bottom")
        with left:
            first = choose("Sweep", "sweep")
        if first is None:
            st.caption("Train at each value of a parameter, or of two, with the others as they are now.")
            return
        if settings.get("against") == first:
            settings.refuse("against", f"{axes[first].title} cannot be swept against itself.")
        with right:
            second = choose("Against", "against", first)
        with seeds_place:
            offer_seeds(settings, "sweep")
        chosen = [axes[name] for name in (first, second) if name]
        sweep = Sweep(shown, protocol, chosen, compares_seeds(settings))
        _run_script(settings, sweep.axes)
        if second is None:
            _show_curve(sweep)
        else:
            _show_heat_maps(settings, sweep, stop_place.empty())
        for axis in sweep.axes:
            if is_idle(shown.setup.method, axis.setting, shown.setup.parameters, shown.inputs):
                st.caption(f"{axis.title} does nothing under the page's current settings.")


def _run_script(settings: Settings, axes: Sequence[Axis]) -> None:
    """Bring the sweep into view, and let a click on a cell move its two controls."""
    names = [axis.setting for axis in axes]

    def clicked() -> None:
        if (cell := st.session_state["sweep-script"].cell) and cell["axes"] == names:
            moves = {axis.setting: url_text(axis.values[i]) for axis, i in zip(axes, cell["at"], strict=True)}
            settings.set(moves | (cleared("item") if "seed" in names else {}))

    js = (ASSETS / "sweep.js").read_text(encoding="utf-8")
    script = st.components.v2.component("sweep", js=js, isolate_styles=False)
    script(key="sweep-script", data={"axes": names}, on_cell_change=clicked)


def _show_curve(sweep: Sweep) -> None:
    (axis,), slot = sweep.axes, st.empty()
    for place in range(len(axis.values)):
        show_progress(slot, "Sweeping", place, len(axis.values))
        sweep.train(place)
    slot.empty()
    if sweep.scores:
        labels = [axis.labels[place] for (place,) in sweep.scores]
        directions = list(zip(*sweep.scores.values(), strict=True))
        series = {same[0].direction: (labels, [score.value for score in same]) for same in directions}
        last, caption = directions[0][-1], ""
        metric = f"{last.metric}, {last.protocol}"
        drawn = lines(series, axis.title, metric, last.chance, xaxis={"type": "category"})
        if sweep.with_seeds:
            caption = f"A bar is one standard deviation over {SPREAD_SEEDS} seeds at that value."
            spreads = [sweep.spreads.get(place) for place in sweep.scores]
            for i, curve in enumerate(drawn.data[: len(series)]):
                curve.error_y = {"array": [spread and spread[i] for spread in spreads]}
        show(drawn, "swept", caption=caption)
    for (place,), error in sweep.errors.items():
        st.caption(plain(f"At {axis.labels[place]}: {error}"))


def _show_heat_maps(settings: Settings, sweep: Sweep, button: DeltaGenerator) -> None:
    """Fill the maps in. Stop writes the number of finished cells to the URL, so a link shows just those."""
    cells = list(product(*(range(len(axis.values)) for axis in sweep.axes)))
    cells.sort(key=lambda cell: cell[0] % 2 + cell[1] % 2)  # so that the shape shows early
    most = settings.read("The number of cells", "cells", range(len(cells) + 1), len(cells))
    stop, slot, drawn_at = {"cells": 0}, None, time.monotonic()
    for cell in cells[:most]:
        sweep.train(*cell)
        stop["cells"] += 1
        # Cached cells come at once, so a finished map is never shown half empty.
        if time.monotonic() - drawn_at > _SECONDS_A_DRAWING:
            if not st.session_state.get("drawn_again"):
                # While a script runs, the browser can leave the first widgets and styles as placeholders.
                st.session_state["drawn_again"] = True
                st.rerun()
            if slot is None:
                with button:
                    settings.button("Stop the sweep", "stop-sweep", stop, icon=":material/stop:")
            slot = (slot or st).html(_tables(sweep))
            drawn_at = time.monotonic()
    (slot or st).html(_tables(sweep))
    button.empty()
    if most < len(cells):
        with button:
            label = f"Go on: {most} of {len(cells)} are done"
            settings.button(label, "resume-sweep", cleared("cells"), icon=":material/play_arrow:")
    luck = "The seeds have not been compared, so any difference may be luck."
    if sweep.own_spreads and sweep.spreads:
        luck = "A grey cell is within the seeds' noise, measured there and at the ringed one."
    st.caption(
        "Click a cell to move the controls there; the ringed one is where they are. Green scores higher than "
        f"that and orange lower. {luck}"
    )
    for error in dict.fromkeys(sweep.errors.values()):
        st.caption(plain(f"× {error}"))


def _tables(sweep: Sweep) -> str:
    """Return each direction's heat map, as HTML."""
    across, down = sweep.axes
    header = (
        f'<tr><td></td><th colspan="{len(across.labels)}" class="axis">{escape(across.title)}</th></tr>'
        f'<tr><th class="axis">{escape(down.title)}</th>'
        f"{''.join(f'<th>{escape(label)}</th>' for label in across.labels)}</tr>"
    )
    figures = ""
    for direction, own in enumerate(sweep.shown.scores(sweep.protocol)):
        rows = header
        for j, label in enumerate(down.labels):
            cells = (_cell(sweep, (i, j), direction) for i in range(len(across.labels)))
            rows += f"<tr><th>{escape(label)}</th>{''.join(cells)}</tr>"
        title = escape(f"{own.direction}, {own.metric}: the ringed cell scores {own.value:.2f}")
        figures += f"<figure><figcaption>{title}</figcaption><table>{rows}</table></figure>"
    return f'<div class="grids">{figures}</div>'


def _cell(sweep: Sweep, cell: Cell, direction: int) -> str:
    (across, down), (i, j) = sweep.axes, cell
    title = escape(f"{across.title} {across.labels[i]}, {down.title} {down.labels[j]}")
    if cell in sweep.errors:
        return f'<td title="{title}: {escape(sweep.errors[cell])}">×</td>'
    ring = ' aria-current="true"' if cell == (across.now, down.now) else ""
    if cell not in sweep.scores:
        return f'<td><button data-cell="{i},{j}" title="{title}"{ring}></button></td>'
    score = sweep.scores[cell][direction].value
    change = score - sweep.shown.scores(sweep.protocol)[direction].value
    title, verdict, limit = f"{title}: {score:.3f}", "unjudged", 0.0
    if sweep.own_spreads and cell in sweep.spreads:
        spread = max(sweep.own_spreads[direction], sweep.spreads[cell][direction])
        limit = noise(spread, same_seed="seed" not in (across.setting, down.setting))
        verdict = "noise" if abs(change) <= limit else "real"
        title += f", {verdict} (luck reaches {limit:.3f})"
    # The tint grows from nothing at the limit, or two scores a hair apart could look quite different.
    beyond = max(abs(change) - limit, 0) / max(3 * limit, 0.2)
    tint = f"{GREEN if change > 0 else VERMILION}{round(220 * min(beyond, 1) ** 0.7):02x}"
    attributes = f'data-cell="{i},{j}" title="{title}"{ring} class="{verdict}" style="--tint: {tint}"'
    return f"<td><button {attributes}>{f'{score:.2f}'.lstrip('0')}</button></td>"


def prepare_neighbours(settings: Settings, full: Run, shown: Run, protocol: str) -> None:
    """Use spare time to train and score what the page would show after the likeliest moves of a slider."""

    def prepare(setting: str, value: Any) -> None:
        setup = moved(shown.inputs, shown.setup, {setting: value})
        run(shown.inputs, replace(setup, step=None))  # which the page trains even to show an earlier step
        for on_training in (False, True):
            run(shown.inputs, setup).scores(protocol, on_training=on_training)

    before, st.session_state["sliders"] = st.session_state.get("sliders", {}), settings.sliders
    if full.seconds <= _MOST_SECONDS:
        in_spare_time([partial(prepare, *move) for move in _likeliest_first(settings.sliders, before)])


def _likeliest_first(now: Mapping[str, Slider], before: Mapping[str, Slider]) -> Iterator[tuple[str, Any]]:
    """Yield the stops of a slider that has just moved, the nearest first, and then the others' neighbours."""
    used = [name for name in now if name in before and before[name].place != now[name].place]
    for name in dict.fromkeys([*used, *now]):
        stops, place = now[name]
        onwards = -1 if name in used and place < before[name].place else 1
        distances = range(1, _REACH + 1 if name in used else 2)
        places = [place + side * distance for distance in distances for side in (onwards, -onwards)]
        yield from [(name, stops[i]) for i in places if 0 <= i < len(stops)][:_REACH]
