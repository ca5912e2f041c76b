"""The playground's scores, each beside its last value and, on request, the noise between seeds."""

from dataclasses import dataclass, field, replace

import streamlit as st

from crossbits.evaluation import PROTOCOLS
from crossbits.evaluation.splits import count_unlabelled
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import SPREAD_SEEDS, Run, Setup, measure, noise, seed_spread
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.messages import plain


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
