"""The playground's scores and pinned runs, with the noise between seeds on request, and its bits."""

from dataclasses import dataclass, field, replace

import pandas as pd
import streamlit as st

from crossbits.evaluation import PROTOCOLS
from crossbits.evaluation.splits import count_unlabelled
from crossbits.hashing.registry import method_title
from crossbits.ui.playground import figures
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import SPREAD_SEEDS, Measured, Run, Setup, measure, noise, seed_spread
from crossbits.ui.shared.charts import bars, show
from crossbits.ui.shared.collections import offered_collections
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.settings import Settings, spelled
from crossbits.ui.shared.visitors import current_visitor

_MOST_PINS = 8


@dataclass(frozen=True)
class Scored:
    """A run's held-out scores by direction, and what it takes to train it with other seeds."""

    inputs: RunInputs
    setup: Setup
    protocol: str
    metric: str
    values: dict[str, float] = field(compare=False)

    @classmethod
    def of(cls, trained: Run, protocol: str) -> "Scored":
        """Return a run's scores as the page shows them."""
        scores = measure(trained, protocol).held_out
        values = {score.direction: round(score.value, 3) for score in scores}
        return cls(trained.inputs, trained.setup, protocol, scores[0].metric, values)

    def spreads(self) -> dict[str, float]:
        """Return each direction's standard deviation over the seeds, or nothing if one cannot be trained."""
        spreads = seed_spread(self.inputs, self.setup, self.protocol)
        return dict(zip(self.values, spreads, strict=True)) if spreads else {}

    def change_from(self, other: "Scored", direction: str, *, compare_seeds: bool) -> tuple[str, str]:
        """Return the signed change of a score, if the two compare, and "noise" or "real" if that is known."""
        if other.metric != self.metric or direction not in other.values:
            return "", ""
        change, verdict = self.values[direction] - other.values[direction], ""
        if replace(other, setup=replace(other.setup, seed=self.setup.seed)) == self:
            verdict = "noise"  # only the seed has moved
        elif compare_seeds and self.spreads() and other.spreads():
            # Near chance, or near 1, the seeds agree more than elsewhere. So both ends count.
            spread = max(self.spreads()[direction], other.spreads()[direction])
            is_noise = abs(change) <= noise(spread, same_seed=other.setup.seed == self.setup.seed)
            verdict = "noise" if is_noise else "real"
        return f"{change:+.3f}", verdict


def offer_seeds(settings: Settings, place: str) -> None:
    """Draw the button that has the seeds compared, unless it has been pressed at these settings."""
    if settings.get("spread") != "on":
        label = f"Is it noise? Try {SPREAD_SEEDS} seeds"
        settings.button(label, f"seeds-{place}", {"spread": True}, icon=":material/casino:")


def show_scores(settings: Settings, trained: Run, protocol: str, *, compare_seeds: bool) -> None:
    """Draw the held-out scores, and how far they have moved since this tab's last different run."""
    now, measured = Scored.of(trained, protocol), measure(trained, protocol)
    history = st.session_state.setdefault("last_runs", [])
    if history[-1:] != [now]:
        history[:] = [*history[-1:], now]
    spreads = now.spreads() if compare_seeds else {}
    with st.container(horizontal=True, gap="small", vertical_alignment="center", key="scores"):
        for score, on_training in zip(measured.held_out, measured.training, strict=True):
            change, verdict = now.change_from(history[0], score.direction, compare_seeds=compare_seeds)
            delta = f"{change} from the last run: {verdict}".removesuffix(": ")
            seeds = f"seeds ±{spreads[score.direction]:.3f} · " if spreads else ""
            st.metric(
                plain(f"{score.direction}, held-out {score.metric} (chance {score.chance:.2f})"),
                f"{score.value:.3f}",
                delta if change and len(history) > 1 else None,
                delta_color="normal" if verdict == "real" else "off",
                delta_description=f"{seeds}training queries {on_training.value:.3f}",
                width="stretch",
            )
        offer_seeds(settings, "scores")
    queries, note = f"{len(trained.split.test):,} queries", ""
    if n_unlabelled := count_unlabelled(trained.inputs.data, trained.split):
        queries += f" ({n_unlabelled:,} with no label, which score 0)"
    if spreads:
        note = f"± is the standard deviation over {SPREAD_SEEDS} seeds at these settings."
    elif compare_seeds:
        note = "Not every seed can be trained at these settings, so the noise is unknown."
    used = measured.held_out[0].protocol
    st.html(
        f'<div class="run">{trained.model.title}, {trained.model.n_bits} bits, trained on '
        f"{len(trained.split.train):,} items in {trained.seconds:.2f} s. {queries}, "
        f'<abbr title="The database is {PROTOCOLS[used]}.">{used}</abbr> protocol. {note}</div>'
    )


def show_bits(trained: Run, measured: Measured) -> None:
    """Draw the bits' balance and correlation, and the distances of pairs."""
    panels = (
        ("Bit balance", figures.bit_balance(trained), "A bit says most when it splits the items in half."),
        (
            "Bit correlation",
            figures.bit_correlation(trained),
            "Colour off the diagonal means bits that repeat each other.",
        ),
        (
            "Distances",
            figures.distances(measured.curves),
            "Retrieval works as far as the two curves come apart.",
        ),
    )
    for (title, drawn, caption), column in zip(panels, st.columns(3), strict=True):
        with column:
            show(drawn, title, title, caption)


def show_pins(settings: Settings, trained: Run, protocol: str, *, compare_seeds: bool) -> None:
    """Draw the pinned runs, with the settings in which they differ and each score's change from the first."""
    pins = st.session_state.setdefault("pins", [])
    first = measure(trained, protocol).held_out[0]
    this = {
        **_data_settings(settings, trained.inputs),
        "method": method_title(trained.setup.method),
        **{name: spelled(value) for name, value in trained.setup.parameters.items()},
        "training size": str(len(trained.split.train)),
        "seed": str(trained.setup.seed),
    }
    facts = {
        "score": f"{first.metric}, {first.protocol}",
        "chance": round(first.chance, 3),
        "seconds": round(trained.seconds, 2),
    }

    def pin() -> None:
        pins[:] = [*pins[1 - _MOST_PINS :], (this, Scored.of(trained, protocol), facts)]

    with st.container(horizontal=True):
        settings.button(
            "Pin this run", f"pin:{this}:{facts['score']}", action=pin, icon=":material/push_pin:"
        )
        settings.button("Clear the pins", "clear-pins", action=pins.clear, disabled=not pins)
        if pins:
            offer_seeds(settings, "pins")
    if not pins:
        st.caption("Pin a run, move a slider, and pin again to set them side by side.")
        return
    chosen, scored, details = zip(*pins, strict=True)
    marks = [_marks(one, scored[0], compare_seeds=compare_seeds) for one in scored]
    setups, values, marked, more = (
        pd.DataFrame(list(part), index=range(1, len(pins) + 1))
        for part in (chosen, [one.values for one in scored], marks, details)
    )
    differing = [name for name in setups if name == "method" or setups[name].nunique() > 1]
    st.dataframe(pd.concat([setups[differing].fillna(""), values, marked.fillna(""), more], axis=1))
    series = {**values.fillna(0).to_dict("list"), "chance": more["chance"].tolist()}
    show(bars(series, [f"pin {i}" for i in values.index], "run", "held-out score"), "pinned")


def _marks(pin: Scored, first: Scored, *, compare_seeds: bool) -> dict[str, str]:
    """Return a pin's spread over the seeds and its change from the first pin, as far as they are known."""
    marks, spreads = {}, pin.spreads() if compare_seeds else {}
    for direction in pin.values:
        if spreads:
            marks[f"{direction}: seeds"] = f"±{spreads[direction]:.3f}"
        if pin is not first:
            change = pin.change_from(first, direction, compare_seeds=compare_seeds)
            marks[f"{direction}: from pin 1"] = " ".join(change).strip()
    return marks


def _data_settings(settings: Settings, inputs: RunInputs) -> dict[str, str]:
    """Return what chose the data. Defaults are spelled out, or a pin at one would seem not to differ."""
    if not inputs.paired:
        is_file = settings.get("data") == "file"
        named = {name: settings.get(name) or "" for name in ("file", "variables") if is_file}
        return {"data": inputs.data.name or "file", **named}
    chosen = {
        "data": settings.get("collection") or next(iter(offered_collections(current_visitor()))),
        "features": inputs.paired.encoder.title,
    }
    if inputs.paired.encoder.has_vocabularies:
        for title, name in (("visual words", "words"), ("topics", "topics")):
            chosen[title] = (settings.get(name) or "auto").replace("auto", "as built")
    return chosen
