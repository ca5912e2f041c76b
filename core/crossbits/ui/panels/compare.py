"""The comparison page's runs, table and curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import streamlit as st

from crossbits.evaluation import Curves, Result, Split, evaluate, rankings, to_csv, to_json
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_title
from crossbits.ui.figures.base import bars, lines, show
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import Setup
from crossbits.ui.widgets.messages import plain, progress_bar


@dataclass(frozen=True)
class Entry:
    """One method at one code length: its results, and the first run's curves by direction."""

    results: list[Result]
    curves: dict[str, Curves]


Entries = dict[tuple[str, int], Entry]


def run_all(
    inputs: RunInputs,
    methods: Sequence[str],
    lengths: Sequence[int],
    protocol: str,
    runs: int,
    as_built: bool,
) -> Entries:
    """Return an entry for each method and length that can be trained, explaining those that cannot."""
    cases, entries, problems = [(method, bits) for method in methods for bits in lengths], {}, {}
    with progress_bar() as progress:
        for done, (method, bits) in enumerate(cases):
            progress(f"Training {method_title(method)} at {bits} bits", done, len(cases))
            try:
                entries[method, bits] = _entry(inputs.key, method, bits, protocol, runs, as_built, inputs)
            except ValueError as error:
                problems[method] = str(error)
    for problem in problems.values():
        st.warning(plain(problem), icon=":material/info:")
    return entries


def settings_used(inputs: RunInputs, entries: Entries, as_built: bool) -> str:
    """Return a sentence on the parameters that the methods were trained with."""
    if not (as_built and inputs.paired):
        return "Each method has its default parameters."
    methods = dict.fromkeys(method for method, _ in entries)
    used = "; ".join(
        f"{method_title(method)}: {inputs.paired.settings_as_built(method)}" for method in methods
    )
    return f"Each method is trained as a build on {inputs.paired.encoder.title} trains it ({used})."


def show_table(entries: Entries) -> None:
    """Draw each direction's table of methods by code lengths, and the downloads."""
    results = [result for entry in entries.values() for result in entry.results]
    directions = list(dict.fromkeys(result.direction for result in results))
    for start in range(0, len(directions), 2):
        for direction, column in zip(directions[start:], st.columns(2), strict=False):
            rows: dict[str, dict[str, str]] = {}
            chosen = [result for result in results if result.direction == direction]
            for result in chosen:
                spread = "" if result.std is None else f" ± {result.std:.3f}"
                rows.setdefault(result.method, {"protocol": result.protocol})[f"{result.bits} bits"] = (
                    f"{result.mean:.3f}{spread}"
                )
            column.markdown(
                f"**{plain(direction)}**: {plain(chosen[0].metric)}, chance {chosen[0].chance:.3f}"
            )
            column.dataframe(pd.DataFrame.from_dict(rows, orient="index"))
    with st.container(horizontal=True):
        for name, text, kind in (
            ("CSV", to_csv(results), "text/csv"),
            ("JSON", to_json(results), "application/json"),
        ):
            st.download_button(
                f"Download {name}",
                text,
                f"comparison.{name.lower()}",
                kind,
                icon=":material/download:",
                on_click="ignore",
            )


def show_curves(entries: Entries, bits: int, direction: str) -> None:
    """Draw the papers' curves at one code length, and the training times."""
    curves = {
        method_title(method): entry.curves[direction]
        for (method, length), entry in entries.items()
        if length == bits and direction in entry.curves
    }
    chance = next(iter(curves.values())).chance
    panels = (
        ("Precision by recall", "recall", "precision_at_recall", "recall", "precision", chance),
        ("Precision among the first N", "n", "precision_at_n", "N", "precision", chance),
        ("Precision within a Hamming radius", "radius", "precision_by_radius", "radius", "precision", chance),
        ("Recall within a Hamming radius", "radius", "recall_by_radius", "radius", "recall", None),
    )
    for (title, xs, ys, x, y, level), column in zip(panels, (*st.columns(2), *st.columns(2)), strict=True):
        series = {name: (getattr(curve, xs), getattr(curve, ys)) for name, curve in curves.items()}
        with column:
            show(
                lines(
                    series, x, y, level, height=280, xaxis={"type": "log", "dtick": 1} if xs == "n" else {}
                ),
                ys,
                title,
            )


def show_times(entries: Entries) -> None:
    """Draw the training times."""
    methods, lengths = (list(dict.fromkeys(part)) for part in zip(*entries, strict=True))
    seconds = {
        f"{bits} bits": [
            entries[m, bits].results[0].train_seconds if (m, bits) in entries else 0 for m in methods
        ]
        for bits in lengths
    }
    show(bars(seconds, [method_title(method) for method in methods], "seconds"), "times", "Training time")


@st.cache_resource(max_entries=300, show_spinner=False)
def _entry(
    key: str, method: str, bits: int, protocol: str, runs: int, as_built: bool, _inputs: RunInputs
) -> Entry:
    curves: dict[str, Curves] = {}

    def keep_curves(title: str, model: Hasher, split: Split) -> None:
        if not curves:
            curves.update(
                {
                    ranking.direction: ranking.curves()
                    for ranking in rankings(model, _inputs.data, split, protocol)
                }
            )

    models = {method_title(method): Setup(method, {"n_bits": bits}, as_built=as_built).model(_inputs)}
    return Entry(
        evaluate(_inputs.data, models, [bits], runs=runs, protocols=[protocol], on_fit=keep_curves), curves
    )
