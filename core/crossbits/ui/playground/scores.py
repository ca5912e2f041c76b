"""The playground's scores and pinned runs, with the noise between seeds on request, and its bits."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import streamlit as st

from crossbits.evaluation import PROTOCOLS, Score
from crossbits.evaluation.splits import count_unlabelled
from crossbits.ui.playground.data import RunInputs
from crossbits.ui.playground.runs import SPREAD_SEEDS, Run, Setup, noise, seed_spread
from crossbits.ui.shared.charts import bars, heat_map, lines, show
from crossbits.ui.shared.collections import offered_collections
from crossbits.ui.shared.messages import plain
from crossbits.ui.shared.settings import Settings, url_text
from crossbits.ui.shared.visitors import current_visitor

_MOST_PINS = 8


@dataclass(frozen=True)
class RunSummary:
    """A run's held-out scores by direction, and what it takes to train it again. It holds no model."""

    inputs: RunInputs
    setup: Setup
    protocol: str
    scores: dict[str, Score] = field(compare=False)

    @classmethod
    def of(cls, trained: Run, protocol: str) -> "RunSummary":
        scores = {score.direction: score for score in trained.scores(protocol)}
        return cls(trained.inputs, trained.setup, protocol, scores)

    def spreads(self, settings: Settings) -> dict[str, float]:
        """Return each direction's standard deviation over the seeds, if that is asked for and can be had."""
        spreads = seed_spread(self.inputs, self.setup, self.protocol) if compares_seeds(settings) else []
        return dict(zip(self.scores, spreads, strict=False))

    def change_from(self, other: "RunSummary", direction: str, settings: Settings) -> tuple[str, str]:
        """Return the signed change of a score, if the two compare, and "noise" or "real" if that is known."""
        now, before = self.scores[direction], other.scores.get(direction)
        if before is None or before.metric != now.metric:
            return "", ""
        change, verdict = round(now.value, 3) - round(before.value, 3), ""
        if replace(other, setup=replace(other.setup, seed=self.setup.seed)) == self:
            verdict = "noise"  # only the seed has moved
        elif self.spreads(settings) and other.spreads(settings):
            # Near chance, or near 1, the seeds agree more than elsewhere. So both ends count.
            spread = max(self.spreads(settings)[direction], other.spreads(settings)[direction])
            is_noise = abs(change) <= noise(spread, same_seed=other.setup.seed == self.setup.seed)
            verdict = "noise" if is_noise else "real"
        return f"{change:+.3f}", verdict


def compares_seeds(settings: Settings) -> bool:
    return settings.read("Comparing the seeds", "spread", (False, True), False)


def offer_seeds(settings: Settings, place: str) -> None:
    """Draw the button that has the seeds compared, unless it has been pressed at these settings."""
    if not compares_seeds(settings):
        label = f"Is it noise? Try {SPREAD_SEEDS} seeds"
        settings.button(label, f"seeds-{place}", {"spread": True}, icon=":material/casino:")


def show_scores(settings: Settings, trained: Run, protocol: str) -> None:
    """Draw the held-out scores, and how far they have moved since this tab's last different run."""
    now, history = RunSummary.of(trained, protocol), st.session_state.setdefault("last_runs", [])
    if history[-1:] != [now]:
        history[:] = [*history[-1:], now]
    spreads, on_training = now.spreads(settings), trained.scores(protocol, on_training=True)
    with st.container(horizontal=True, gap="small", vertical_alignment="center", key="scores"):
        for score, training in zip(now.scores.values(), on_training, strict=True):
            change, verdict = now.change_from(history[0], score.direction, settings)
            delta = f"{change} from the last run: {verdict}".removesuffix(": ")
            seeds = f"seeds ±{spreads[score.direction]:.3f} · " if spreads else ""
            st.metric(
                plain(f"{score.direction}, held-out {score.metric} (chance {score.chance:.2f})"),
                f"{score.value:.3f}",
                delta if change and len(history) > 1 else None,
                delta_color="normal" if verdict == "real" else "off",
                delta_description=f"{seeds}training queries {training.value:.3f}",
                width="stretch",
            )
        offer_seeds(settings, "scores")
    queries, note = f"{len(trained.split.test):,} queries", ""
    if n_unlabelled := count_unlabelled(trained.inputs.data, trained.split):
        queries += f" ({n_unlabelled:,} with no label, which score 0)"
    if spreads:
        note = f"± is the standard deviation over {SPREAD_SEEDS} seeds at these settings."
    elif compares_seeds(settings):
        note = "Not every seed can be trained at these settings, so the noise is unknown."
    st.html(
        f'<div class="run">{trained.model.title}, {trained.model.n_bits} bits, trained on '
        f"{len(trained.split.train):,} items in {trained.seconds:.2f} s. {queries}, "
        f'<abbr title="The database is {PROTOCOLS[score.protocol]}.">{score.protocol}</abbr> protocol. '
        f"{note}</div>"
    )


def show_bits(trained: Run, protocol: str) -> None:
    """Draw the held-out codes' balance and correlation, and the distances of matching and other pairs."""
    left, middle, right = st.columns(3)
    with left:
        views = zip(trained.inputs.data.view_names, trained.held_out, strict=True)
        series = {name: (range(1, rows.shape[1] + 1), (rows > 0).mean(axis=0)) for name, rows in views}
        drawn = lines(series, "bit", "share at +1", yaxis={"range": [0, 1]}, height=220)
        show(drawn, "balance", "Bit balance", "A bit says most when it splits the items in half.")
    with middle:
        bits = np.vstack(trained.held_out) > 0
        scaled = (bits - bits.mean(axis=0)) / np.maximum(bits.std(axis=0), 1e-9)
        drawn = heat_map(scaled.T @ scaled / len(bits), "bit", "bit", 1.0, scale=True, height=220)
        show(drawn, "repeats", "Bit correlation", "Colour off the diagonal marks bits that repeat others.")
    with right:
        curves = [ranking.curves() for ranking in trained.rankings(protocol)]
        matching, other = np.sum([(one.matching_pairs, one.other_pairs) for one in curves], axis=0)
        counts = {"matching": matching, "other": other}
        shares = {name: (curves[0].radius, count / max(np.sum(count), 1)) for name, count in counts.items()}
        drawn = lines(shares, "Hamming distance", "share of pairs", height=220)
        show(drawn, "distances", "Distances", "Retrieval works as far as the two curves come apart.")


def show_pins(settings: Settings, trained: Run, protocol: str) -> None:
    """Draw the pinned runs, with the settings in which they differ and each score's change from the first."""
    pins = st.session_state.setdefault("pins", [])
    chosen, score = _chosen_settings(settings, trained), trained.scores(protocol)[0]
    facts = {"score": f"{score.metric}, {score.protocol}", "chance": score.chance}
    this_run = chosen, RunSummary.of(trained, protocol), {**facts, "seconds": round(trained.seconds, 2)}

    def pin() -> None:  # a tab keeps its callbacks, so this one must not hold the model
        pins.append(this_run)
        del pins[:-_MOST_PINS]

    with st.container(horizontal=True):
        settings.button("Pin this run", f"pin:{chosen}:{facts}", action=pin, icon=":material/push_pin:")
        settings.button("Clear the pins", "clear-pins", action=pins.clear, disabled=not pins)
        if not pins:
            st.caption("Pin a run, move a slider, and pin again to set them side by side.")
            return
        offer_seeds(settings, "pins")
    choices, summaries, more = zip(*pins, strict=True)
    scores = [{name: score.value for name, score in one.scores.items()} for one in summaries]
    tables = choices, scores, [_changes(settings, one, summaries[0]) for one in summaries], more
    setups, values, marks, details = (pd.DataFrame(rows, range(1, len(pins) + 1)).round(3) for rows in tables)
    differing = [name for name in setups if name == "method" or setups[name].nunique() > 1]
    st.dataframe(pd.concat([setups[differing].fillna(""), values, marks.fillna(""), details], axis=1))
    series = {**values.fillna(0).to_dict("list"), "chance": details["chance"].tolist()}
    show(bars(series, [f"pin {i}" for i in values.index], "run", "held-out score"), "pinned")


def _changes(settings: Settings, pin: RunSummary, first: RunSummary) -> dict[str, str]:
    """Return a pin's spread over the seeds and its change from the first pin, as far as they are known."""
    cells = {f"{name}: seeds": f"±{spread:.3f}" for name, spread in pin.spreads(settings).items()}
    if pin is not first:
        for name in pin.scores:
            cells[f"{name}: from pin 1"] = " ".join(pin.change_from(first, name, settings)).strip()
    return cells


def _chosen_settings(settings: Settings, trained: Run) -> dict[str, str]:
    """Return all that chose a run. Defaults are spelled out, or a pin at one would seem not to differ."""
    paired, setup = trained.inputs.paired, trained.setup
    chosen = {"data": trained.inputs.data.name or "file"}
    if settings.get("data") == "file":
        chosen |= {name: settings.get(name) or "" for name in ("file", "variables")}
    if paired:
        chosen["data"] = settings.get("collection") or next(iter(offered_collections(current_visitor())))
        chosen["features"] = paired.encoder.title
    if paired and paired.encoder.has_vocabularies:
        for title, name in (("visual words", "words"), ("topics", "topics")):
            chosen[title] = (settings.get(name) or "auto").replace("auto", "as built")
    more = {"training size": len(trained.split.train), "seed": setup.seed, "step": setup.step or "end"}
    values = {"method": trained.model.title, **setup.parameters, **more}
    return chosen | {name: url_text(value) for name, value in values.items()}
