from .dataset import Dataset as Dataset
from .metrics import Curves as Curves, Measure as Measure, Ranking as Ranking
from .papers import convergence as convergence, lipschitz_errors as lipschitz_errors
from .protocols import PROTOCOLS as PROTOCOLS, Score as Score, rankings as rankings, score as score
from .reading.files import read_codes as read_codes, read_features as read_features
from .results import Result as Result
from .runs import evaluate as evaluate
from .splits import Split as Split, fit_on as fit_on, make_split as make_split
from .tables import (
    Results as Results,
    to_csv as to_csv,
    to_json as to_json,
    to_latex as to_latex,
    to_table as to_table,
)
from .tuning import (
    Scorer as Scorer,
    Views as Views,
    parameter_sensitivity as parameter_sensitivity,
    sweep as sweep,
    training_size as training_size,
    tune as tune,
)
