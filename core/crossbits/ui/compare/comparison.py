"""The Compare page: its controls, its runs, its table and its curves."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import streamlit as st
from threadpoolctl import threadpool_limits

from crossbits.evaluation import Curves, Result, Results, to_csv, to_json, to_latex
from crossbits.evaluation.comparison import Choice, Comparison, under_presets
from crossbits.evaluation.papers import Experiment, experiment_named
from crossbits.evaluation.results import rivals, what_was_measured
from crossbits.evaluation.runs import gathered
from crossbits.evaluation.tables import notes
from crossbits.hashing.registry import METHODS, method_title
from crossbits.ui.playground.controls import PRESETS, choose_protocol
from crossbits.ui.playground.data import NEW_DATA, RunInputs, choose_data_set, collection_inputs, wiki_inputs
from crossbits.ui.playground.runs import Run, Setup, run
from crossbits.ui.shared.charts import bars, lines, show
from crossbits.ui.shared.collections import choose_collection, offered_collections
from crossbits.ui.shared.fits import Fits
from crossbits.ui.shared.messages import download_button, plain, warn
from crossbits.ui.shared.settings import Settings, cleared
from crossbits.ui.shared.visitors import current_visitor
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

Cases = dict[tuple[Choice, int], Results]  # by method and code length


@dataclass(frozen=True)
class ComparisonOnData:
    """All that the page's controls choose."""

    inputs: RunInputs
    comparison: Comparison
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
        setup = Setup(choice.method, parameters, self.comparison.train_size)
        return run(self.inputs, replace(setup, with_made_up_pairs=self.comparison.makes_up_pairs(choice)))

    def command(self, settings: Settings, cases: Cases) -> str:
        """Return the command that prints the table of these cases."""
        words = list(self.inputs.arguments)
        if self.inputs.paired:
            visitor = current_visitor()
            offered = offered_collections(visitor)
            name = settings.get("collection") or next(iter(offered))
            if offered[name] is None:
                words = [name, "--encoder", self.inputs.paired.encoder.name, *words]
            else:  # a guest can download the zip
                words = [str(offered[name]) if visitor.is_host else f"./{name}.zip", *words]
            if not self.comparison.encoder:
                words.append("--library-defaults")
        return replace(self.comparison, choices=[choice for choice, _ in cases]).command(words)


def choose_comparison(settings: Settings) -> ComparisonOnData:
    """Draw the controls, which start from one of the papers' tables if the visitor chooses one."""
    also = {**NEW_DATA, **cleared("methods", "presets", "lengths", "bits")}
    table = settings.select("Start from", "table", list(_TABLES), None, format_func=_TABLES.get, also=also)
    paper = experiment_named(table) if table else None
    inputs = wiki_inputs(settings) if paper else choose_data_set(settings)
    inputs = inputs or collection_inputs(choose_collection(settings, NEW_DATA), _MOST_PAIRS)

    first_methods = paper.methods if paper else _METHODS
    methods = settings.several("Methods", "methods", METHODS, first_methods, method_title)
    first_presets = ("paper", "ours") if paper else ("ours",)
    presets = settings.several("Presets", "presets", list(PRESETS), first_presets, PRESETS.__getitem__)
    if presets == ["ours"]:  # which goes without saying
        presets = []
    lengths = settings.several("Code lengths", "lengths", _LENGTHS, paper.lengths[:1] if paper else (16, 32))
    runs = settings.slider("Runs", "runs", (1, 2, 3, 5, 10, 25), 1)
    if paper and methods:
        comparison = paper.comparison(methods, presets)
    else:
        comparison = Comparison([one for name in methods for one in under_presets(Choice(name), presets)], [])
    is_fixed = inputs.data.test is not None and not comparison.test_share
    draws = "only a new start, since this data has a fixed split" if is_fixed else "a new split and start"
    st.caption(f"Each run draws {draws}. From two on, the page says whether a lead is noise.")
    place_of_protocol = st.container()
    is_as_built = inputs.paired and settings.toggle("Train as a build does", "as_built", True)
    encoder = inputs.paired.encoder if inputs.paired and is_as_built else None
    comparison = replace(comparison, lengths=sorted(lengths), runs=runs, encoder=encoder)
    with place_of_protocol:
        protocol = choose_protocol(settings, inputs, *comparison.protocols_for(by_classes=True))
    if paper:
        st.caption(f"The paper has {len(paper.lengths)} lengths. `crossbits reproduce {table}` runs it all.")
    published = paper if paper and protocol == paper.protocol else None
    return ComparisonOnData(inputs, replace(comparison, protocols=[protocol]), published)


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


def show_scores(settings: Settings, chosen: ComparisonOnData, cases: Cases) -> None:
    """Draw each direction's table of methods by code lengths, its command, and the downloads."""
    if chosen.experiment:
        st.markdown(f"**{chosen.experiment.title}, on Wiki.** {chosen.experiment.note}")
    results = gathered(cases.values())
    n_across = 1 if chosen.experiment else 2  # a published value makes a cell too wide for two
    for place, direction in enumerate(dict.fromkeys(result.direction for result in results)):
        if place % n_across == 0:
            columns = st.columns(n_across)
        shown = [result for result in results if result.direction == direction]
        rows = {one.marked: {"protocol": one.protocol, "labels": one.cells[1]} for one in shown}
        for one in shown:
            rows[one.marked][f"{one.bits} bits"] = one.cells[0]
        with columns[place % n_across]:
            st.markdown(f"**{plain(direction)}**: {plain(shown[0].metric)}, chance {shown[0].chance:.3f}")
            st.dataframe(pd.DataFrame.from_dict(rows, orient="index"), height="content")
            if verdicts := " ".join(_leads(shown)):
                st.caption(plain(verdicts))
    parameters = chosen.comparison.about_parameters(chosen.inputs.data)
    remarks = " ".join([f"{what_was_measured(results[0])}.", *notes(results), *parameters])
    st.caption(plain(f"{remarks} This command prints the same scores:"))
    st.code(chosen.command(settings, cases), language=None, wrap_lines=True)
    with st.container(horizontal=True):
        download_button("Download CSV", to_csv(results), "comparison.csv", "text/csv")
        download_button("Download JSON", to_json(results), "comparison.json", "application/json")
        download_button("Download TeX", to_latex(results), "comparison.tex", "application/x-tex")


def _leads(results: list[Result]) -> Iterator[str]:
    """Yield, for each code length, whether the best method's lead is more than noise."""
    for group in rivals(results):
        best = max(group, key=lambda one: one.mean)
        if best.margin is not None:
            rival = next(one for one in group if one.title == best.versus)
            verdict = "within noise" if best.is_within_noise else "more than noise"
            lead = f"{best.difference:.3f} ± {best.margin:.3f} (paired 95% interval)"
            yield f"At {best.bits} bits, {_legend(best)} leads {_legend(rival)} by {lead}: {verdict}."


def _legend(result: Result) -> str:
    return f"{result.marked} ({result.supervision})"


def show_charts(settings: Settings, cases: Cases) -> int:
    """Draw the curves at one code length, which is returned. The lesser charts are folded away."""
    lengths = sorted({bits for _, bits in cases})
    left, right = st.columns(2)
    with left:
        label = "Curves and hits at"
        bits = settings.select(label, "bits", lengths, lengths[-1], format_func="{} bits".format)
    curves: dict[str, dict[str, Curves]] = {}  # by direction and method
    results = gathered(cases.values())
    for one in results:
        if one.bits == bits:
            curves.setdefault(one.direction, {})[_legend(one)] = results.curves[one.curve_key]
    with right:
        direction = settings.select("Direction of the curves", "direction", list(curves), next(iter(curves)))
    _show_curves(curves[direction], _CURVES[:2])
    with settings.expander("Hamming radius and training time", "charts") as is_open:
        if is_open:
            _show_curves(curves[direction], _CURVES[2:])
            seconds = {(_legend(one), one.bits): one.train_seconds for one in results}
            names = list(dict.fromkeys(name for name, _ in seconds))
            series = {f"{n} bits": [seconds.get((name, n), 0) for name in names] for n in lengths}
            note = "Processor time on one thread, without imports, compiling and the server's other work."
            show(bars(series, names, "method", "seconds"), "times", "Training time", note)
    return bits


def _show_curves(curves: dict[str, Curves], charts: Sequence[Sequence[str]]) -> None:
    for (title, xs, ys, x, y), column in zip(charts, st.columns(2), strict=True):
        series = {name: (getattr(curve, xs), getattr(curve, ys)) for name, curve in curves.items()}
        chance = next(iter(curves.values())).chance if y == "precision" else None
        axis = {"type": "log", "dtick": 1} if xs == "n" else {}
        with column:
            show(lines(series, x, y, chance, height=280, xaxis=axis), ys, title)
