"""The comparison page's runs, table and curves."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
import streamlit as st
from threadpoolctl import threadpool_limits

from crossbits.evaluation import Curves, Dataset, Result, evaluate, to_csv, to_json, to_latex
from crossbits.evaluation.reports.differences import rivals, with_differences
from crossbits.evaluation.reports.table import notes
from crossbits.hashing.registry import labels_are_optional, method_class, method_title
from crossbits.ui.figures.base import bars, lines, show
from crossbits.ui.state.datasets import RunInputs
from crossbits.ui.state.runs import Setup
from crossbits.ui.state.starting import starting_note, starting_parameters, why_defaults_trail
from crossbits.ui.state.training import Fits
from crossbits.ui.widgets.messages import download_button, plain, warn
from crossbits.utils.progress import Progress


@dataclass(frozen=True)
class Row:
    """A method under one of its presets."""

    method: str
    preset: str | None = None

    @property
    def title(self) -> str:
        """How tables and legends name it."""
        return method_title(self.method) + (f" ({self.preset})" if self.preset else "")

    def setup(self, inputs: RunInputs, bits: int, as_built: bool) -> Setup:
        """Return its set-up. A build's settings are ours, so the paper's preset takes none of them."""
        changes = method_class(self.method).presets.get(self.preset or "", {})
        start = changes or ({} if as_built else starting_parameters(inputs, self.method))
        if not as_built and _gives_labels(inputs) and labels_are_optional(self.method):
            start = {"use_labels": True, **start}
        return Setup(self.method, {**start, "n_bits": bits}, as_built=as_built and not changes)


@dataclass(frozen=True)
class Entry:
    """One row at one code length: its results, and the first run's curves by direction."""

    results: list[Result]
    curves: dict[str, Curves]

    @property
    def legend(self) -> str:
        """Its name, with whether it saw labels and the mark of a reconstruction."""
        return f"{self.results[0].marked}, {self.results[0].supervision}"


Entries = dict[tuple[Row, int], Entry]
_ENTRIES: Fits[Entry] = Fits(300)


def _gives_labels(inputs: RunInputs) -> bool:
    """Return whether this is a collection scored by classes. On a benchmark the papers' defaults stand."""
    return inputs.paired is not None and inputs.data.labels is not None


def rows_of(methods: Sequence[str], presets: Sequence[str]) -> list[Row]:
    """Return each method under each preset, if it has them. Our preset alone goes without saying."""
    named = [] if list(presets) == ["ours"] else presets
    rows = []
    for method in methods:
        rows += [Row(method, name) for name in named if name in method_class(method).presets] or [Row(method)]
    return rows


def run_all(
    inputs: RunInputs, rows: Sequence[Row], lengths: Sequence[int], protocol: str, runs: int, as_built: bool
) -> Entries:
    """Return an entry for each row and length that can be trained, explaining those that cannot."""
    cases, entries, problems = [(row, bits) for row in rows for bits in lengths], {}, {}
    slot = st.empty()

    def draw_bar(place: int, stage: str, done: int, total: int) -> None:
        share = (place + done / max(total, 1)) / len(cases)
        slot.progress(share, plain(f"Training {place + 1} of {len(cases)}: {stage}"))

    for place, (row, bits) in enumerate(cases):
        case = row.title, row.setup(inputs, bits, as_built), protocol, runs
        try:
            work = partial(_entry, inputs, *case)
            entries[row, bits] = _ENTRIES.get((inputs.key, repr(case)), work, partial(draw_bar, place))
        except ValueError as error:
            problems[row] = str(error)
    slot.empty()
    for problem in dict.fromkeys(problems.values()):
        warn(problem)
    return entries


def about_runs(data: Dataset) -> str:
    """Return a sentence on what differs between runs."""
    if data.test is None:
        return "Each run draws a new split and start."
    return "This data has a fixed split, so each run draws only a new start."


def settings_used(inputs: RunInputs, entries: Entries, as_built: bool) -> str:
    """Return a sentence on the parameters that the methods were trained with."""
    rows = dict.fromkeys(row for row, _ in entries)
    paper = " The preset “paper” has the paper's instead." * any(row.preset == "paper" for row in rows)
    paper += " Every method that can use the labels is given them." * _gives_labels(inputs)
    if not (as_built and inputs.paired):
        if note := starting_note(inputs, (row.method for row in rows if row.preset != "paper")):
            return f"{note} Any other method has its default parameters.{paper}"
        return f"Each method has its default parameters.{paper}"
    methods = dict.fromkeys(row.method for row in rows)
    used = "; ".join(
        f"{method_title(method)}: {inputs.paired.settings_as_built(method, by_classes=True)}"
        for method in methods
    )
    built = f"as a build on {inputs.paired.encoder.title} trains it"
    why = why_defaults_trail(inputs) * ("ucmfh" in methods)
    made_up = " Trained with made-up pairs, none has unified codes." * inputs.paired.encoder.shared_space
    return f"Each method is trained {built} ({used}).{made_up}{paper} {why}".rstrip()


def show_table(entries: Entries) -> None:
    """Draw each direction's table of methods by code lengths, and the downloads."""
    results = with_differences([result for entry in entries.values() for result in entry.results])
    directions = list(dict.fromkeys(result.direction for result in results))
    for start in range(0, len(directions), 2):
        for direction, column in zip(directions[start:], st.columns(2), strict=False):
            rows: dict[str, dict[str, str]] = {}
            chosen = [result for result in results if result.direction == direction]
            for result in chosen:
                spread = "" if result.std is None else f" ± {result.std:.3f}"
                about = {"protocol": result.protocol, "labels": "yes" if result.saw_labels else "no"}
                rows.setdefault(result.marked, about)[f"{result.bits} bits"] = f"{result.mean:.3f}{spread}"
            column.markdown(
                f"**{plain(direction)}**: {plain(chosen[0].metric)}, chance {chosen[0].chance:.3f}"
            )
            column.dataframe(pd.DataFrame.from_dict(rows, orient="index"))
            if verdicts := list(_leads(chosen)):
                column.caption(plain(" ".join(verdicts)))
    st.caption(plain(" ".join(notes(results))))
    with st.container(horizontal=True):
        for name, text, kind in (
            ("CSV", to_csv(results), "text/csv"),
            ("JSON", to_json(results), "application/json"),
            ("TeX", to_latex(results), "application/x-tex"),
        ):
            download_button(f"Download {name}", text, f"comparison.{name.lower()}", kind)


def _leads(results: list[Result]) -> Iterator[str]:
    """Yield, for each code length, whether the best method's lead is more than noise."""
    for group in rivals(results):
        best = max(group, key=lambda one: one.mean)
        if best.margin is not None:
            rival = next(one for one in group if one.title == best.versus)
            verdict = "within noise" if best.is_within_noise else "more than noise"
            yield (
                f"At {best.bits} bits, {best.marked} ({best.supervision}) leads {rival.marked} "
                f"({rival.supervision}) by {best.difference:.3f} ± {best.margin:.3f} "
                f"(paired 95% interval): {verdict}."
            )


def show_curves(entries: Entries, bits: int, direction: str) -> None:
    """Draw the papers' curves at one code length, and the training times."""
    curves = {
        entry.legend: entry.curves[direction]
        for (_, length), entry in entries.items()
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
        axis = {"type": "log", "dtick": 1} if xs == "n" else {}
        with column:
            show(lines(series, x, y, level, height=280, xaxis=axis), ys, title)


def show_times(entries: Entries) -> None:
    """Draw the training times."""
    rows, lengths = (list(dict.fromkeys(part)) for part in zip(*entries, strict=True))
    seconds = {
        f"{bits} bits": [
            entries[row, bits].results[0].train_seconds if (row, bits) in entries else 0 for row in rows
        ]
        for bits in lengths
    }
    note = "Processor time on one thread, without imports and compiling, so other work here does not count."
    names = {row: entry.legend for (row, _), entry in entries.items()}
    show(bars(seconds, [names[row] for row in rows], "method", "seconds"), "times", "Training time", note)


def _entry(
    inputs: RunInputs, title: str, setup: Setup, protocol: str, runs: int, progress: Progress
) -> Entry:
    models = {title: setup.model(inputs)}
    with threadpool_limits(1, "openmp"):  # so that this thread's clock sees all the work
        results = evaluate(
            inputs.data,
            models,
            runs=runs,
            protocols=[protocol],
            curves=True,
            on_step=progress,
            clock=time.thread_time,
        )
    return Entry(results, {one.direction: results.curves[one.curve_key] for one in results})
