"""The playground's scores, each beside its last value and the noise between seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import streamlit as st

from crossbits.evaluation import PROTOCOLS
from crossbits.evaluation.splits import count_unlabelled
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import SPREAD_SEEDS, Measured, Run, Setup, noise, seed_spread
from crossbits.ui.widgets.messages import plain


@dataclass(frozen=True)
class _Seen:
    settings: object  # all but the seed
    seed: int
    kind: object  # scores of different kinds do not compare
    values: list[float]


def show_scores(trained: Run, measured: Measured, spread_at: tuple[RunInputs, Setup], protocol: str) -> None:
    """Draw the held-out scores. `spread_at` is the data and set-up on which the seeds are compared."""
    first = measured.held_out[0]
    spreads: Sequence[float | None] = seed_spread(*spread_at, protocol) or [None for _ in measured.held_out]
    changes = _changes(trained, measured, spreads)
    rows = zip(measured.held_out, measured.training, changes, spreads, strict=True)
    with st.container(horizontal=True, gap="small", key="scores"):
        for score, on_training, (change, is_noise), spread in rows:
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
    queries = f"{len(trained.split.test):,} queries"
    if n_unlabelled := count_unlabelled(trained.inputs.data, trained.split):
        queries += f" ({n_unlabelled:,} with no label, which score 0)"
    st.html(
        f'<div class="run">{trained.model.title}, {trained.model.n_bits} bits, trained on '
        f"{len(trained.split.train):,} items in {trained.seconds:.2f} s. "
        f"{queries}, "
        f'<abbr title="The database is {PROTOCOLS[first.protocol]}.">{first.protocol}</abbr> protocol. '
        f"± is the standard deviation over {SPREAD_SEEDS} seeds at {where} settings.</div>"
    )


def _changes(
    trained: Run, measured: Measured, spreads: Sequence[float | None]
) -> list[tuple[float | None, bool]]:
    """Return how far each score has moved since this tab's last different run, and whether that is noise."""
    first, values = measured.held_out[0], [round(score.value, 3) for score in measured.held_out]
    settings = trained.inputs.key, replace(trained.setup, seed=0), first.protocol
    now = _Seen(settings, trained.setup.seed, (first.metric, len(values)), values)
    history = st.session_state.setdefault("last_runs", [])
    if history[-1:] != [now]:
        history[:] = [*history[-1:], now]
    last = history[0]
    if len(history) < 2 or last.kind != now.kind:
        return [(None, False)] * len(values)

    def is_noise(change: float, spread: float | None) -> bool:
        if last.settings == now.settings:  # only the seed has moved
            return True
        return spread is not None and abs(change) <= noise(spread, same_seed=last.seed == now.seed)

    changes = [value - before for value, before in zip(values, last.values, strict=True)]
    return [(change, is_noise(change, spread)) for change, spread in zip(changes, spreads, strict=True)]
