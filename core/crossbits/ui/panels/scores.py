"""The playground's scores, each beside its last value and the noise between seeds."""

import streamlit as st

from crossbits.evaluation import PROTOCOLS
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import SPREAD_SEEDS, Measured, Run, Setup, seed_spread
from crossbits.ui.widgets.messages import plain

# A change of under this many standard deviations is one that a new seed often makes too.
_NOISE = 2


def show_scores(trained: Run, measured: Measured, spread_at: tuple[RunInputs, Setup], protocol: str) -> None:
    """Draw the held-out scores. `spread_at` is the data and set-up on which the seeds are compared."""
    first = measured.held_out[0]
    try:
        spreads: list[float | None] = [*seed_spread(*spread_at, protocol)]
    except ValueError:  # another seed's split cannot be trained on
        spreads = [None] * len(measured.held_out)
    rows = zip(measured.held_out, measured.training, _changes(trained, measured), spreads, strict=True)
    with st.container(horizontal=True, gap="small", key="scores"):
        for score, on_training, change, spread in rows:
            is_noise = change is not None and spread is not None and abs(change) <= _NOISE * spread
            seeds = "" if spread is None else f"seeds ±{spread:.3f}"
            st.metric(
                plain(f"{score.direction}, held-out {score.metric} (chance {score.chance:.2f})"),
                f"{score.value:.3f}",
                None if change is None else f"{change:+.3f} from the last run" + ": noise" * is_noise,
                delta_color="off" if is_noise else "normal",
                delta_description=f"{seeds} · training queries {on_training.value:.3f}".lstrip(" ·"),
                width="stretch",
            )
    where = "these" if spread_at == (trained.inputs, trained.setup) else "the starting"
    st.html(
        f'<div class="run">{trained.model.title}, {trained.model.n_bits} bits, trained on '
        f"{len(trained.split.train):,} items in {trained.seconds:.2f} s. "
        f"{len(trained.split.test):,} queries, "
        f'<abbr title="The database is {PROTOCOLS[first.protocol]}.">{first.protocol}</abbr> protocol. '
        f"± is the standard deviation over {SPREAD_SEEDS} seeds at {where} settings.</div>"
    )


def _changes(trained: Run, measured: Measured) -> list[float | None]:
    """Return how far each score has moved since this tab's last different run, if that compares."""
    values, first = [score.value for score in measured.held_out], measured.held_out[0]
    identity, kind = (trained.key, first.protocol), (first.metric, len(values))
    history = st.session_state.setdefault("last_runs", [])
    if not history or history[-1][0] != identity:
        history[:] = [*history[-1:], (identity, kind, values)]
    if len(history) < 2 or history[0][1] != kind:
        return [None] * len(values)
    return [round(now, 3) - round(before, 3) for now, before in zip(values, history[0][2], strict=True)]
