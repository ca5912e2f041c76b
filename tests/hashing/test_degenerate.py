"""Input that would give useless codes, or fill the memory, is trained on well or refused by name."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from crossbits import CMFH, KCMFH, PLMH, UCMFH
from crossbits.baselines import CVH, IMH, SCRATCH
from crossbits.evaluation import Dataset, evaluate
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import METHODS, make_model
from tests.hashing.synthetic import held_out_precision, make_views

VIEWS, LABELS = make_views(200)


class OwnMethod(Hasher):
    """Random projections, written with no help from the package."""

    def __init__(self, n_bits=16, offset=0.0):
        self.n_bits, self.offset = n_bits, offset

    def fit(self, views, labels=None):
        rng = np.random.default_rng(0)
        self.maps_ = [
            (rows.mean(axis=0), rng.standard_normal((rows.shape[1], self.n_bits))) for rows in views
        ]
        return self

    def project(self, features, view):
        mean, weights = self.maps_[view]
        return (features - mean) @ weights + self.offset


MODELS = [make_model(method, n_bits=16, random_state=0) for method in METHODS]
every_model = pytest.mark.parametrize("model", [*MODELS, OwnMethod()], ids=[*METHODS, "own"])
label_users = pytest.mark.parametrize(
    "model",
    [
        *(model for model in MODELS if model.needs_labels),
        *(clone(model).set_params(use_labels=True) for model in MODELS if hasattr(model, "use_labels")),
    ],
    ids=lambda model: model.title,
)


def with_row(view, row, value=-9999):
    spoiled = view.copy()
    spoiled[row] = value
    return spoiled


@every_model
@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([VIEWS[0], np.full((200, 4), 0.1)], "same in view 1.*constant"),
        ([np.tile(view[0], (200, 1)) for view in VIEWS], "same in view 0.*identical"),
        ([VIEWS[0], with_row(VIEWS[1], 57)], r"view 1, row 57 \(from 0\) is far"),
        ([with_row(view, [31, 90, 150]) for view in VIEWS], "view 0, row 31 "),
    ],
    ids=["constant view", "identical rows", "far row", "far rows"],
)
def test_the_cause_of_useless_codes_is_named(model, views, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(views, LABELS)


def test_a_far_row_is_found_past_the_sample_and_the_first_block():
    views, _ = make_views(5_000)
    with pytest.raises(ValueError, match="view 0, row 4321 "):
        UCMFH(8).fit([scipy.sparse.csr_array(with_row(views[0], 4_321)), views[1]])


def test_evaluation_names_the_row_of_the_data_set_and_not_of_the_split():
    data = Dataset([VIEWS[0], with_row(VIEWS[1], 157)], LABELS, test=np.arange(200) < 50)
    with pytest.raises(ValueError, match=r"view 1 \(text\), row 157 "):
        evaluate(data, runs=1)


def test_long_tails_and_one_stray_value_are_no_far_row():
    rng = np.random.default_rng(0)
    rates = rng.dirichlet(np.full(300, 0.05), 4)[LABELS] * rng.lognormal(4, 1, (200, 1))
    views = [with_row(VIEWS[0], (7, 3)), rng.poisson(rates)]
    assert held_out_precision(UCMFH(16, random_state=0), views, LABELS, 150).min() > 0.8


@pytest.mark.parametrize("model", [OwnMethod(offset=1e6), CMFH(8, gamma=1e6, max_iter=300, tol=0)])
def test_settings_that_give_one_code_are_refused(model):
    with pytest.raises(ValueError, match="every item gets the same code in view 0"):
        model.fit(VIEWS)


def test_a_refused_fit_leaves_the_model_as_it_was():
    model, spoiled = UCMFH(8, random_state=0), [with_row(VIEWS[0], 7), VIEWS[1]]
    with pytest.raises(ValueError, match="row 7"):
        model.fit(spoiled)
    with pytest.raises(NotFittedError):
        model.encode(VIEWS[0], 0)
    codes = model.fit(VIEWS).encode(VIEWS[0], 0)
    with pytest.raises(ValueError, match="row 7"):
        model.fit(spoiled)
    np.testing.assert_array_equal(model.encode(VIEWS[0], 0), codes)


def test_a_fit_that_extends_another_is_checked_when_it_is_whole():
    class Recentred(OwnMethod):
        def fit(self, views, labels=None):
            super().fit(views)
            self.shift_ = self.offset
            return self

        def project(self, features, view):
            return super().project(features, view) - self.shift_

    assert len(np.unique(Recentred(offset=1e6).fit(VIEWS).encode(VIEWS[0], 0), axis=0)) > 4
    assert list(inspect.signature(Recentred().fit).parameters) == ["views", "labels"]


@pytest.mark.parametrize("kind", [UCMFH, CVH, PLMH])
def test_a_fit_that_extends_a_built_in_one_is_checked_when_it_is_whole(kind):
    class Shifted(kind):
        shift = 0.0

        def fit(self, views, labels=None, *, callback=None):
            super().fit([rows.tolist() for rows in views], labels, callback=callback)
            self.shift_ = self.shift

        def project(self, features, view):
            return super().project(features, view) + self.shift_

    steps, plain = [], kind(8, random_state=0).fit(VIEWS)
    model = Shifted(8, random_state=0).fit(VIEWS, callback=lambda *step: steps.append(step[2]))
    np.testing.assert_array_equal(model.encode(VIEWS[0], 0), plain.encode(VIEWS[0], 0))
    assert steps == model.objective_ == plain.objective_
    model.shift = 1e6
    with pytest.raises(ValueError, match="every item gets the same code"):
        model.fit(VIEWS)
    assert model.shift_ == 0


@pytest.mark.parametrize("kind", [UCMFH, SCRATCH])
def test_a_subclass_keeps_the_checks_on_its_parents_parameters_and_gets_none_on_its_own(kind):
    @dataclass(eq=False, repr=False, kw_only=True)
    class Extended(kind):
        shift: float = -1.0

    model = Extended(8, random_state=0).fit(VIEWS, LABELS)
    np.testing.assert_array_equal(model.codes_, kind(8, random_state=0).fit(VIEWS, LABELS).codes_)
    objective = model.objective_
    with pytest.raises(ValueError, match="gamma must be a number"):
        model.set_params(gamma=None).fit(VIEWS, LABELS)
    assert model.objective_ == objective != []


def test_a_class_with_no_fit_is_told_so():
    with pytest.raises(ValueError, match=r"Idle needs a method fit\(views, labels\)"):
        type("Idle", (Hasher,), {"n_bits": 8})().fit(VIEWS)


@label_users
@pytest.mark.parametrize("untagged", [[], [5]])
def test_a_tag_on_every_item_or_nearly_changes_nothing(model, untagged):
    tagged = [[str(label)] + ["photo"] * (item not in untagged) for item, label in enumerate(LABELS)]
    found, expected = (clone(model).fit(VIEWS, labels).encode(VIEWS[0], 0) for labels in (tagged, LABELS))
    np.testing.assert_array_equal(found, expected)


@label_users
@pytest.mark.parametrize("labels", [[3] * 200, [["photo", "2020"]] * 200, np.ones((200, 1), bool)])
def test_one_class_is_refused(model, labels):
    with pytest.raises(ValueError, match="only one class"):
        clone(model).fit(VIEWS, labels)


@pytest.mark.parametrize(("model", "most"), [(OwnMethod(), "32,000"), (UCMFH(), "8,192")])
def test_a_code_too_long_to_search_or_train_is_refused(model, most):
    with pytest.raises(ValueError, match=f"n_bits must be at most {most}, got 3,000,000"):
        clone(model).set_params(n_bits=3_000_000).fit(VIEWS, LABELS)


@pytest.mark.parametrize("model", [CVH(), UCMFH(), KCMFH()], ids=repr)
def test_a_sparse_view_too_large_to_hold_is_refused(model):
    views = [scipy.sparse.eye_array(2_000, 1_000_000), np.tile(VIEWS[1], (10, 1))]
    with pytest.raises(ValueError, match=r"2,000 items by 1,000,000 features would take 16\.0 GB"):
        clone(model).fit(views, np.tile(LABELS, 10))


@pytest.mark.parametrize(
    ("model", "n_items", "message"),
    [
        (CVH(use_labels=True), 100_000, "100,000 items with 100,000 different labels"),
        (KCMFH(), 12_001, "at most 12,000 different labels"),
        (IMH(max_items=10**6), 20_001, "at most 20,000 items"),
        (PLMH(), 300_001, "at most 300,000 items"),
    ],
)
@pytest.mark.slow
def test_more_than_a_method_can_train_on_is_refused(model, n_items, message):
    rows = np.arange(n_items)[:, None]
    with pytest.raises(ValueError, match=message):
        model.fit([rows, rows], rows)
