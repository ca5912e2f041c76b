"""The playground's set-up with some controls moved: sweeps, and training a slider's next stops ahead."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from itertools import product
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from crossbits.evaluation import Score
from crossbits.ui.playground.controls import is_idle, stops, training_sizes
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import (
    SPREAD_SEEDS,
    Run,
    Setup,
    held_out_scores,
    measure,
    noise,
    run,
    seed_spread,
)
from crossbits.ui.playground.scores import offer_seeds
from crossbits.ui.shared.cards import GREEN, VERMILION
from crossbits.ui.shared.charts import lines, show
from crossbits.ui.shared.fits import in_spare_time
from crossbits.ui.shared.messages import plain, show_progress
from crossbits.ui.shared.methods import PARAMETERS
from crossbits.ui.shared.settings import Settings, Slider, cleared, spelled
from crossbits.utils.paths import ASSETS

Cell = tuple[int, int]  # column, row
SWEEP_SETTINGS = ("sweep", "against", "cells")
_SEEDS = 8
_SECONDS_A_DRAWING = 0.5
_SCRIPT = "sweep-script"
_MOST_SECONDS = 1.5  # slower fits are left until they are asked for, as they are large ones too
_REACH = 12  # stops of the slider in use, which are all that most have


@dataclass(frozen=True)
class Grid:
    """The titles and stops of the columns and rows, and the cell of the page's own settings."""

    titles: Sequence[str]
    stops: Sequence[Sequence[str]]
    here: Cell

    def html(
        self, title: str, scores: Mapping[Cell, float | str], centre: float, noises: Mapping[Cell, float]
    ) -> str:
        """Return the table. A text in place of a score says why that cell has none."""
        (across, down), (columns, rows) = (map(escape, self.titles), self.stops)
        lines = [
            f'<tr><td></td><th colspan="{len(columns)}" class="axis">{across}</th></tr>',
            f'<tr><th class="axis">{down}</th>{"".join(f"<th>{escape(x)}</th>" for x in columns)}</tr>',
        ]
        for j, row in enumerate(rows):
            cells = (
                self._cell((i, j), scores.get((i, j)), centre, noises.get((i, j)))
                for i in range(len(columns))
            )
            lines.append(f"<tr><th>{escape(row)}</th>{''.join(cells)}</tr>")
        return f"<figure><figcaption>{escape(title)}</figcaption><table>{''.join(lines)}</table></figure>"

    def _cell(self, cell: Cell, score: float | str | None, centre: float, noise: float | None) -> str:
        where = ", ".join(f"{self.titles[axis]} {self.stops[axis][i]}" for axis, i in enumerate(cell))
        if isinstance(score, str):
            return f'<td title="{escape(f"{where}: {score}")}">×</td>'
        more, text = ' aria-current="true"' * (cell == self.here), ""
        if score is not None:
            text, where = f"{score:.2f}".lstrip("0"), f"{where}: {score:.3f}"
            verdict = "unjudged"
            if noise is not None:
                verdict = "noise" if abs(score - centre) <= noise else "real"
                where += f", {verdict} (luck reaches {noise:.3f})"
            more += f' class="{verdict}" style="--tint: {_tint(score - centre, noise or 0)}"'
        return (
            f'<td><button data-cell="{cell[0]},{cell[1]}" title="{escape(where)}"{more}>{text}</button></td>'
        )


def _tint(change: float, noise: float) -> str:
    # It grows from nothing at the threshold, or two scores a hair apart could lie across an edge.
    beyond = max(abs(change) - noise, 0) / max(3 * noise, 0.2)
    return f"{GREEN if change > 0 else VERMILION}{round(220 * min(beyond, 1) ** 0.7):02x}"


@dataclass(frozen=True)
class Axis:
    """A control that can be swept: its setting in the URL, its stops, and the one that it is at."""

    setting: str
    title: str
    values: list[Any]
    labels: list[str]
    now: int


@dataclass(frozen=True)
class Sweep:
    """The page's set-up, which is scored with some controls moved and all else as it is shown."""

    inputs: RunInputs
    setup: Setup  # before `step` stops it
    step: int | None
    protocol: str
    compare_seeds: bool

    @classmethod
    def of(cls, full: Run, shown: Run, protocol: str, *, compare_seeds: bool) -> "Sweep":
        """Return the set-up of a page that shows `shown`, which is `full` or a step of it."""
        step = None if shown is full else shown.setup.parameters[shown.setup.step_limit]
        return cls(full.inputs, full.setup, step, protocol, compare_seeds)

    @property
    def shown(self) -> Setup:
        """The set-up as `step` stops it."""
        if self.step is None:
            return self.setup
        return self.setup.after(min(self.step, self.setup.parameters[self.setup.step_limit]))

    def axes(self) -> dict[str, Axis]:
        """Return the controls by their names in `sweep` and `against`."""
        setup, found = self.setup, {}

        def axis(setting: str, title: str, values: list[Any], now: Any) -> Axis:
            values = values if now in values else sorted([*values, now])
            return Axis(setting, title, values, [spelled(value) for value in values], values.index(now))

        for name, now in setup.parameters.items():
            label, values = PARAMETERS[name]["label"], stops(setup.method, name)
            if name != "view_weights":
                found[name] = axis(name, label, values, now)
                continue
            views = self.inputs.data.view_names
            for i, view in enumerate(views):  # Links call the last view's `view_weights`.
                key = name if i == len(views) - 1 else f"weight{i}"
                found[key] = axis(f"weight{i}", f"{label}: {view}", values, now[i] if now else 1.0)
        sizes = training_sizes(self.inputs, setup.seed)
        size = axis("size", "Training size", sizes, setup.train_size)
        found["size"] = replace(size, values=[*sizes[:-1], None])
        return found | {"seed": axis("seed", "Seed", list(range(_SEEDS)), setup.seed)}

    def scores(self, moves: Mapping[str, Any]) -> list[Score] | str:
        """Return the held-out scores that the page would show after these moves, or why it has none."""
        try:
            return held_out_scores(self.inputs, self.moved(moves).shown, self.protocol)
        except ValueError as error:
            return str(error)

    def spreads(self, moves: Mapping[str, Any]) -> list[float] | None:
        """Return those scores' standard deviations over the seeds, if they are wanted and can be had."""
        if not self.compare_seeds:
            return None
        return seed_spread(self.inputs, self.moved(moves).shown, self.protocol)

    def moved(self, moves: Mapping[str, Any]) -> "Sweep":
        """Return it with these settings at these values."""
        setup, seed = self.setup, moves.get("seed", self.setup.seed)
        parameters = {name: moves.get(name, value) for name, value in setup.parameters.items()}
        if "view_weights" in parameters:
            before = parameters["view_weights"] or [1.0] * len(self.inputs.data.views)
            weights = tuple(moves.get(f"weight{i}", weight) for i, weight in enumerate(before))
            parameters["view_weights"] = None if set(weights) == {1.0} else weights
        # How many items "all" are changes with the seed.
        is_all = setup.train_size == training_sizes(self.inputs, setup.seed)[-1]
        size = moves.get("size", None if is_all else setup.train_size)
        size = size or training_sizes(self.inputs, seed)[-1]
        moved = replace(setup, parameters=parameters, train_size=size, seed=seed)
        return replace(self, setup=moved, step=moves.get("step", self.step))


def show_sweep(settings: Settings, sweep: Sweep) -> None:
    """Draw the scores over all the stops of one or two controls."""
    axes = sweep.axes()

    def choose(label: str, setting: str, names: list[str], none: str) -> str | None:
        titles = {None: none} | {name: axes[name].title for name in names}
        return settings.select(
            label, setting, list(titles), None, format_func=titles.get, also=cleared("cells")
        )

    with st.container(key="sweep", gap="xsmall"):
        left, right, asking, stopping = st.columns(4, vertical_alignment="bottom")
        with left:
            first = choose("Sweep", "sweep", list(axes), "nothing")
        if first is None:
            st.caption("Train at each value of a parameter, or of two, with the others as they are now.")
            return
        if settings.get("against") == first:
            settings.refuse("against", f"{axes[first].title} cannot be swept against itself.")
        with right:
            second = choose("Against", "against", [name for name in axes if name != first], "nothing")
        with asking:
            offer_seeds(settings, "sweep")
        chosen = [axes[name] for name in (first, second) if name]
        _run_script(settings, chosen)
        if second is None:
            _show_curve(sweep, *chosen)
        else:
            _show_heat_map(settings, sweep, chosen, stopping)
        for axis in chosen:
            if is_idle(sweep.setup.method, axis.setting, sweep.setup.parameters, sweep.inputs):
                st.caption(f"{axis.title} does nothing under the page's current settings.")


def _run_script(settings: Settings, axes: Sequence[Axis]) -> None:
    """Bring the sweep into view, and let a click on a cell move its two controls."""
    names = [axis.setting for axis in axes]

    def clicked() -> None:
        if (cell := st.session_state[_SCRIPT].cell) and cell["axes"] == names:
            moves = {axis.setting: spelled(axis.values[i]) for axis, i in zip(axes, cell["at"], strict=True)}
            settings.set(moves | (cleared("item") if "seed" in names else {}))

    js = (ASSETS / "sweep.js").read_text(encoding="utf-8")
    script = st.components.v2.component("sweep", js=js, isolate_styles=False)
    script(key=_SCRIPT, data={"axes": names}, on_cell_change=clicked)


def _show_curve(sweep: Sweep, axis: Axis) -> None:
    found, spreads, slot = {}, {}, st.empty()
    for done, (label, value) in enumerate(zip(axis.labels, axis.values, strict=True)):
        show_progress(slot, "Sweeping", done, len(axis.values))
        found[label] = sweep.scores({axis.setting: value})
        spreads[label] = sweep.spreads({axis.setting: value})
    slot.empty()
    points = {label: scores for label, scores in found.items() if not isinstance(scores, str)}
    if points:
        directions = list(zip(*points.values(), strict=True))
        series = {same[0].direction: (list(points), [score.value for score in same]) for same in directions}
        last = directions[0][-1]
        name = f"{last.metric}, {last.protocol}"
        drawn = lines(series, axis.title, name, last.chance, xaxis={"type": "category"})
        caption = ""
        if sweep.compare_seeds:
            caption = f"A bar is one standard deviation over {SPREAD_SEEDS} seeds at that value."
            for i, curve in enumerate(drawn.data[: len(series)]):
                curve.error_y = {"array": [spread[i] if (spread := spreads[at]) else None for at in points]}
        show(drawn, "swept", caption=caption)
    for label, failure in found.items():
        if isinstance(failure, str):
            st.caption(plain(f"At {label}: {failure}"))


def _draw_the_page_again_once() -> None:
    """While a script runs, the browser can leave a page's first widgets and its styles as placeholders."""
    if not st.session_state.get("drawn_again"):
        st.session_state["drawn_again"] = True
        st.rerun()


def _show_heat_map(settings: Settings, sweep: Sweep, axes: list[Axis], stopping: DeltaGenerator) -> None:
    """Fill the map in. Stop writes the number of finished cells to the URL, so a link shows the same ones."""
    across, down = axes
    grid = Grid([axis.title for axis in axes], [axis.labels for axis in axes], (across.now, down.now))
    # Every other row and column first, so that the shape shows early.
    cells = sorted(
        product(range(len(across.values)), range(len(down.values))),
        key=lambda cell: (cell[0] % 2 + cell[1] % 2, cell),
    )
    most = settings.read("The number of cells", "cells", range(len(cells) + 1), len(cells))
    own = held_out_scores(sweep.inputs, sweep.shown, sweep.protocol)
    same_seed = "seed" not in (across.setting, down.setting)
    own_spreads = sweep.spreads({})
    noises: dict[Cell, list[float]] = {}
    found: dict[Cell, list[Score] | str] = {}

    def tables() -> str:
        parts = (
            grid.html(
                f"{score.direction}, {score.metric}: the ringed cell scores {score.value:.2f}",
                {cell: one if isinstance(one, str) else one[i].value for cell, one in found.items()},
                score.value,
                {cell: one[i] for cell, one in noises.items()},
            )
            for i, score in enumerate(own)
        )
        return f'<div class="grids">{"".join(parts)}</div>'

    button, stop, slot, drawn = stopping.empty(), {"cells": 0}, None, time.monotonic()
    for i, j in cells[:most]:
        moves = {across.setting: across.values[i], down.setting: down.values[j]}
        found[i, j] = sweep.scores(moves)
        if own_spreads and (spreads := sweep.spreads(moves)):
            noises[i, j] = [noise(wider, same_seed=same_seed) for wider in map(max, own_spreads, spreads)]
        stop["cells"] = len(found)
        # Cached cells come at once, so a finished map is never shown half empty.
        if time.monotonic() - drawn > _SECONDS_A_DRAWING:
            if slot is None:
                _draw_the_page_again_once()
                with button:
                    settings.button("Stop the sweep", "stop-sweep", stop, icon=":material/stop:")
            slot, drawn = (slot or st).html(tables()), time.monotonic()
    (slot or st).html(tables())
    button.empty()
    if most < len(cells):
        with button:
            label = f"Go on: {most} of {len(cells)} are done"
            settings.button(label, "resume-sweep", cleared("cells"), icon=":material/play_arrow:")
    luck = "The seeds have not been compared, so any difference may be luck."
    if noises:
        luck = "A grey cell is within the seeds' noise, measured there and at the ringed one."
    st.caption(
        "Click a cell to move the controls there; the ringed one is where they are. Green scores higher than "
        f"that and orange lower. {luck}"
    )
    for failure in dict.fromkeys(one for one in found.values() if isinstance(one, str)):
        st.caption(plain(f"× {failure}"))


def prepare_neighbours(settings: Settings, full: Run, sweep: Sweep) -> None:
    """Have the spare time used for what the page would show after the likeliest moves of a slider."""

    def prepare(setting: str, value: Any) -> None:
        moved = sweep.moved({setting: value})
        run(moved.inputs, moved.setup)  # which the page trains too, even when it shows an earlier step
        measure(run(moved.inputs, moved.shown), moved.protocol)

    before, st.session_state["sliders"] = st.session_state.get("sliders", {}), settings.sliders
    if full.seconds <= _MOST_SECONDS:
        in_spare_time([partial(prepare, *move) for move in _likeliest_first(settings.sliders, before)])


def _likeliest_first(now: Mapping[str, Slider], before: Mapping[str, Slider]) -> Iterator[tuple[str, Any]]:
    """Yield the stops of a slider that has just moved, the nearest first, and then the others' neighbours."""
    moved = [name for name in now if name in before and before[name].place != now[name].place]
    for name in dict.fromkeys([*moved, *now]):
        stops, place = now[name]
        onwards = -1 if name in moved and place < before[name].place else 1
        distances = range(1, _REACH + 1 if name in moved else 2)
        places = [place + side * distance for distance in distances for side in (onwards, -onwards)]
        yield from [(name, stops[i]) for i in places if 0 <= i < len(stops)][:_REACH]
