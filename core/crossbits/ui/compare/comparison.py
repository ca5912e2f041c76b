"""The Compare page: its controls, its runs, its table and its curves."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import streamlit as st
from threadpoolctl import threadpool_limits

from crossbits.evaluation import Dataset, Result, Results, to_csv, to_json, to_latex
from crossbits.evaluation.comparison import Choice, Comparison, gathered, under_presets
from crossbits.evaluation.papers import Experiment, experiment_named
from crossbits.evaluation.results import rivals, what_was_measured
from crossbits.evaluation.tables import notes
from crossbits.hashing.registry import METHODS, method_title
from crossbits.ui.playground.controls import PRESET_TITLES, choose_protocol
from crossbits.ui.playground.data import ABOUT_THE_DATA, RunInputs, choose_inputs, data_arguments, wiki_inputs
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.charts import bars, lines, show
from crossbits.ui.shared.fits import Fits
from crossbits.ui.shared.messages import download_button, plain, warn
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.utils.messages import Progress

_TABLES = {
    None: "Your own choice",
    "cmfh-table3": "The CMFH paper's Table III",
    "plmh-table1": "The PLMH paper's Table 1",
}
_METHODS, _LENGTHS = ("ucmfh", "plmh", "cca", "random"), (8, 16, 24, 32, 64, 128)
_MOST_PAIRS = 5_000
# A title, the attributes of `Curves` on the two axes, and the axes' names. The papers plot the first two.
_CURVES = (
    ("Precision by recall", "recall", "precision_at_recall", "recall", "precision"),
    ("Precision among the first N", "n", "precision_at_n", "N", "precision"),
    ("Precision within a Hamming radius", "radius", "precision_by_radius", "radius", "precision"),
    ("Recall within a Hamming radius", "radius", "recall_by_radius", "radius", "recall"),
)
_SCORED: Fits[Results] = Fits(300)

Cases = dict[tuple[Choice, int], Results]
"""Each method's results at each code length."""


@dataclass(frozen=True)
class ComparisonOnData:
    """What the page's controls describe."""

    inputs: RunInputs
    comparison: Comparison
    data_arguments: list[str]  # how `crossbits evaluate` names the data
    experiment: Experiment | None  # the paper's table, while its published values apply

    def score(self, choice: Choice, bits: int, progress: Progress) -> Results:
        """Return one case's results, which all visitors share."""
        case, data = replace(self.comparison, choices=[choice], lengths=[bits]), self.inputs.data
        score = partial(case.score, curves=True)
        if self.experiment:
            score = partial(replace(self.experiment, curves=True).score, case)

        def work(progress: Progress) -> Results:
            case.check(data)
            with threadpool_limits(1, "openmp"):  # so that this thread's clock sees all the work
                return score(data, choice, bits, on_step=progress, clock=time.thread_time)

        key = self.inputs.key, repr(replace(case, encoder=None)), not case.encoder, not self.experiment
        return _SCORED.get(key, work, progress)

    def first_run(self, choice: Choice, bits: int) -> Run:
        """Return one case's model, trained once more to search with."""
        by_classes = self.inputs.data.labels is not None
        parameters = {**self.comparison.parameters(choice, by_classes=by_classes), "n_bits": bits}
        made_up_pairs = self.comparison.makes_up_pairs(choice)
        return run(
            self.inputs, Setup(choice.method, parameters, self.comparison.train_size, 0, made_up_pairs)
        )

    def command(self, cases: Cases) -> str:
        """Return the command that prints the table of these cases."""
        choices = list(dict.fromkeys(choice for choice, _ in cases))
        has_built_settings = self.inputs.paired is not None
        defaults = ["--library-defaults"] if has_built_settings and not self.comparison.encoder else []
        return replace(self.comparison, choices=choices).command([*self.data_arguments, *defaults])


def choose_comparison(settings: Settings) -> ComparisonOnData:
    """Draw the controls, which start from one of the papers' tables if the visitor chooses one."""
    also = {**ABOUT_THE_DATA, **cleared("methods", "presets", "lengths", "bits")}
    table = settings.select("Start from", "table", list(_TABLES), None, format_func=_TABLES.get, also=also)
    paper = experiment_named(table) if table else None
    inputs = wiki_inputs(settings) if paper else choose_inputs(settings, most_pairs=_MOST_PAIRS)

    methods = settings.several(
        "Methods", "methods", METHODS, paper.methods if paper else _METHODS, method_title
    )
    first_presets = ("paper", "ours") if paper else ("ours",)
    presets = settings.several(
        "Presets", "presets", list(PRESET_TITLES), first_presets, PRESET_TITLES.__getitem__
    )
    if presets == ["ours"]:  # which goes without saying
        presets = []
    lengths = settings.several("Code lengths", "lengths", _LENGTHS, paper.lengths[:1] if paper else (16, 32))
    runs = settings.slider("Runs", "runs", (1, 2, 3, 5, 10, 25), 1)
    if paper and methods:
        comparison = paper.comparison(methods, presets)
    else:
        comparison = Comparison([one for name in methods for one in under_presets(Choice(name), presets)], [])
    st.caption(f"{about_runs(inputs.data, comparison)} From two on, the page says whether a lead is noise.")
    place_of_protocol = st.container()
    is_as_built = inputs.paired and settings.toggle("Train as a build does", "as_built", True)
    encoder = inputs.paired.encoder if inputs.paired and is_as_built else None
    comparison = replace(comparison, lengths=sorted(lengths), runs=runs, encoder=encoder)
    with place_of_protocol:
        protocol = choose_protocol(settings, inputs, *comparison.protocols_for(by_classes=True))
    if paper:
        st.caption(f"The paper has {len(paper.lengths)} lengths. `crossbits reproduce {table}` runs it all.")
    return ComparisonOnData(
        inputs,
        replace(comparison, protocols=[protocol]),
        ["wiki"] if paper else data_arguments(settings, inputs),
        paper if paper and protocol == paper.protocol else None,
    )


def score_all(chosen: ComparisonOnData) -> Cases:
    """Return the results of each case that can be trained, and explain those that cannot."""
    cases, scored, problems, slot = chosen.comparison.cases, {}, [], st.empty()

    def draw_bar(place: int, stage: str, done: int, total: int) -> None:
        share = (place + done / max(total, 1)) / len(cases)
        slot.progress(share, plain(f"Training {place + 1} of {len(cases)}: {stage}"))

    for place, case in enumerate(cases):
        try:
            scored[case] = chosen.score(*case, partial(draw_bar, place))
        except ValueError as error:
            problems.append(str(error))
    slot.empty()
    for problem in dict.fromkeys(problems):
        warn(problem)
    return scored


def _legend(results: Results) -> str:
    """Return a case's name, with whether it saw labels and the mark of a reconstruction."""
    return f"{results[0].marked}, {results[0].supervision}"


def about_runs(data: Dataset, comparison: Comparison) -> str:
    """Return a sentence on what differs between runs."""
    if data.test is None or comparison.test_share:
        return "Each run draws a new split and start."
    return "This data has a fixed split, so each run draws only a new start."


def show_scores(chosen: ComparisonOnData, cases: Cases) -> None:
    """Draw each direction's table of methods by code lengths, its command, and the downloads."""
    if chosen.experiment:
        st.markdown(f"**{chosen.experiment.title}, on Wiki.** {chosen.experiment.note}")
    results = gathered(cases.values())
    directions = list(dict.fromkeys(result.direction for result in results))
    for start in range(0, len(directions), 2):
        for direction, column in zip(directions[start:], st.columns(2), strict=False):
            rows: dict[str, dict[str, str]] = {}
            shown = [result for result in results if result.direction == direction]
            for result in shown:
                score, labels = result.cells
                about = {"protocol": result.protocol, "labels": labels}
                rows.setdefault(result.marked, about)[f"{result.bits} bits"] = score
            column.markdown(f"**{plain(direction)}**: {plain(shown[0].metric)}, chance {shown[0].chance:.3f}")
            column.dataframe(pd.DataFrame.from_dict(rows, orient="index"), height="content")
            if verdicts := list(_leads(shown)):
                column.caption(plain(" ".join(verdicts)))
    parameters = chosen.comparison.about_parameters(chosen.inputs.data)
    remarks = [
        f"{what_was_measured(results[0])}.",
        *notes(results),
        *parameters,
        "This command prints the same scores:",
    ]
    st.caption(plain(" ".join(remarks)))
    st.code(chosen.command(cases), language=None, wrap_lines=True)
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


def show_charts(settings: Settings, cases: Cases) -> int:
    """Draw the curves at one code length, which is returned. The lesser charts are folded away."""
    lengths = sorted({bits for _, bits in cases})
    left, right = st.columns(2)
    with left:
        bits = settings.select(
            "Curves and hits at", "bits", lengths, lengths[-1], format_func="{} bits".format
        )
    at_length = {case: results for case, results in cases.items() if case[1] == bits}
    with right:
        directions = list(dict.fromkeys(one.direction for results in at_length.values() for one in results))
        direction = settings.select("Direction of the curves", "direction", directions, directions[0])
    _show_curves(at_length, direction, _CURVES[:2])
    with settings.expander("Hamming radius and training time", "charts") as is_open:
        if is_open:
            _show_curves(at_length, direction, _CURVES[2:])
            _show_times(cases)
    return bits


def _show_curves(cases: Cases, direction: str, charts: Sequence[Sequence[str]]) -> None:
    """Draw two of `_CURVES`, with a line for each case."""
    curves = {
        _legend(results): results.curves[one.curve_key]
        for results in cases.values()
        for one in results
        if one.direction == direction
    }
    for (title, xs, ys, x, y), column in zip(charts, st.columns(2), strict=True):
        series = {name: (getattr(curve, xs), getattr(curve, ys)) for name, curve in curves.items()}
        chance = next(iter(curves.values())).chance if y == "precision" else None
        axis = {"type": "log", "dtick": 1} if xs == "n" else {}
        with column:
            show(lines(series, x, y, chance, height=280, xaxis=axis), ys, title)


def _show_times(cases: Cases) -> None:
    """Draw the training times."""
    names = {choice: _legend(results) for (choice, _), results in cases.items()}
    seconds = {
        f"{bits} bits": [cases[one, bits][0].train_seconds if (one, bits) in cases else 0 for one in names]
        for bits in dict.fromkeys(bits for _, bits in cases)
    }
    note = "Processor time on one thread, without imports and compiling, so other work here does not count."
    show(bars(seconds, list(names.values()), "method", "seconds"), "times", "Training time", note)
