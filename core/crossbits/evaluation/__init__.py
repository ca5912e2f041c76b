"""Retrieval scores under named protocols, repeated runs, and the field's feature files."""

from crossbits.evaluation.dataset import Dataset
from crossbits.evaluation.metrics import Curves, Measure, Ranking
from crossbits.evaluation.protocols import PROTOCOLS, rankings
from crossbits.evaluation.reading.files import read_features
from crossbits.evaluation.reports.latex import to_latex
from crossbits.evaluation.reports.table import Results, to_table
from crossbits.evaluation.results import Result, to_csv, to_json
from crossbits.evaluation.runs import evaluate, sweep
from crossbits.evaluation.scoring import Score, score
from crossbits.evaluation.splits import Split, fit_on, make_split
from crossbits.evaluation.studies import (
    LipschitzErrors,
    convergence,
    lipschitz_errors,
    parameter_sensitivity,
    training_size,
)
from crossbits.evaluation.tuning import Scorer, Tuned, Views, tune

__all__ = [
    "PROTOCOLS",
    "Curves",
    "Dataset",
    "LipschitzErrors",
    "Measure",
    "Ranking",
    "Result",
    "Results",
    "Score",
    "Scorer",
    "Split",
    "Tuned",
    "Views",
    "convergence",
    "evaluate",
    "fit_on",
    "lipschitz_errors",
    "make_split",
    "parameter_sensitivity",
    "rankings",
    "read_features",
    "score",
    "sweep",
    "to_csv",
    "to_json",
    "to_latex",
    "to_table",
    "training_size",
    "tune",
]
