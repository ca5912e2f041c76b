"""The contract that every method in the registry keeps."""

import json

import numpy as np
import pytest
from sklearn.base import clone

from crossbits import check_hasher
from crossbits.hashing.registry import METHODS, make_model
from crossbits.hashing.stored import StoredModel, model_state
from crossbits.utils.serialise import serialise
from tests.hashing.synthetic import hamming, held_out_precision, make_views, precision

VIEWS, LABELS = make_views()
LEARNERS = [method for method in METHODS if method != "random"]
every_learner = pytest.mark.parametrize("method", LEARNERS)
# One method for each way in which the base classes take views: whole and paired, in blocks, and unpaired.
every_base = pytest.mark.parametrize("method", ["cvh", "ucmfh", "plmh"])
# Four classes: chance is 0.25.
WELL_ABOVE_CHANCE = 0.7


def build(method, n_bits=8, seed=0):
    return make_model(method, n_bits=n_bits, random_state=seed)


@pytest.fixture(scope="module", params=METHODS)
def fitted(request):
    return build(request.param, 12).fit(VIEWS, LABELS)


@pytest.mark.parametrize("method", METHODS)
def test_the_public_contract_holds(method):
    check_hasher(build(method, 12), learns=method in LEARNERS)


def test_stored_state_gives_the_same_projections(fitted, tmp_path):
    arrays = {}
    text = json.dumps(serialise(model_state(fitted), arrays), allow_nan=False)
    np.savez(tmp_path / "model.npz", **arrays)
    with np.load(tmp_path / "model.npz", allow_pickle=False) as stored:
        restored = StoredModel(json.loads(text), stored).estimator
    assert type(restored) is type(fitted)
    for given in ([VIEWS[0], None], [None, VIEWS[1]], VIEWS):
        np.testing.assert_allclose(restored.project_joint(given), fitted.project_joint(given), atol=1e-12)
    if fitted.unified:
        np.testing.assert_array_equal(restored.codes_, fitted.codes_)


def test_class_names_give_the_codes_of_class_numbers(fitted):
    model = clone(fitted).fit(VIEWS, [f"class {label}" for label in LABELS])
    np.testing.assert_array_equal(model.encode_joint(VIEWS), fitted.encode_joint(VIEWS))


def test_the_callback_hears_each_objective(fitted):
    calls = []
    model = clone(fitted).fit(VIEWS, LABELS, callback=lambda *call: calls.append(call))
    assert [objective for _, _, objective in calls] == model.objective_
    assert all(done == step + 1 <= most for step, (done, most, _) in enumerate(calls))


def with_nan(view):
    spoiled = view.copy()
    spoiled[7, 2] = np.nan
    return spoiled


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (VIEWS[0], "list of two or more views"),
        (VIEWS[:1], "list of two or more views"),
        ([VIEWS[0], with_nan(VIEWS[1])], "View 1 holds NaN or infinity, first in row 7"),
        ([VIEWS[0][:, 0], VIEWS[1]], "View 0 must be a matrix"),
        ([VIEWS[0][:, :0], VIEWS[1]], "View 0 must be a matrix"),
        ([VIEWS[0], None], "View 1 must be a matrix"),
        ([VIEWS[0], [["a cat"]] * 160], "View 1 must be a matrix of numbers"),
        ([VIEWS[0][:1], VIEWS[1][:1]], "at least 2 items, got 1"),
    ],
)
@every_base
def test_bad_training_views_are_explained(method, views, message):
    with pytest.raises(ValueError, match=message):
        build(method).fit(views, LABELS)


@every_base
def test_rows_that_do_not_pair_up_are_refused(method):
    with pytest.raises(ValueError, match=r"\[160, 150\] rows"):
        build(method).fit([VIEWS[0], VIEWS[1][:150]], LABELS)


@pytest.mark.parametrize("n_bits", [0, -8, 2.5, "8", None])
def test_a_bad_code_length_is_refused(n_bits):
    with pytest.raises(ValueError, match="n_bits must be a whole number"):
        build("cvh", n_bits).fit(VIEWS, LABELS)


@pytest.mark.parametrize("method", METHODS)
def test_every_bad_parameter_is_refused_by_name(method):
    for name in build(method).get_params():
        with pytest.raises(ValueError, match=name):
            build(method).set_params(**{name: -1}).fit(VIEWS, LABELS)


def test_bad_queries_are_explained():
    fitted = build("cvh").fit(VIEWS)
    for query, message in [
        (lambda: fitted.encode(VIEWS[0], 1), "fitted with 12 features but got 20"),
        (lambda: fitted.encode(VIEWS[0], 2), "view must be from 0 to 1"),
        (lambda: fitted.encode(with_nan(VIEWS[0]), 0), "first in row 7"),
        (lambda: fitted.encode(VIEWS[0][0], 0), "one item a row"),
        (lambda: fitted.encode_joint([None, None]), "Every view is None"),
        (lambda: fitted.encode_joint(VIEWS[:1]), "pass None for a missing view"),
        (lambda: fitted.encode_joint([VIEWS[0], VIEWS[1][:3]]), r"\[160, 3\] rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            query()


@pytest.mark.parametrize("method", METHODS)
def test_labels_are_demanded_only_where_they_are_needed(method):
    model = build(method)
    if model.needs_labels:
        with pytest.raises(ValueError, match="needs labels"):
            model.fit(VIEWS)
        with pytest.raises(ValueError, match="160 items but 10 labels"):
            model.fit(VIEWS, LABELS[:10])
    else:
        assert model.fit(VIEWS).encode(VIEWS[0], 0).shape == (160, 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n_items", "n_bits"), [(160, 1), (160, 37), (10, 3), (10, 64)])
def test_any_number_of_bits_even_past_the_features_or_items(method, n_items, n_bits):
    views = [view[:n_items] for view in VIEWS]
    model = build(method, n_bits).fit(views, LABELS[:n_items])
    projections = model.project(views[0], 0)
    assert projections.shape == (n_items, n_bits)
    assert np.isfinite(projections).all()
    assert len(np.unique(model.encode(views[0], 0), axis=0)) > 1
    if model.unified:
        assert model.codes_.shape == (n_items, -(-n_bits // 8))


@every_learner
def test_ten_items_lie_nearer_their_own_pair_than_the_others(method):
    views = [view[:10] for view in VIEWS]
    model = build(method, 16).fit(views, LABELS[:10])
    distances = hamming(model.encode(views[0], 0), model.encode(views[1], 1))
    assert np.diag(distances).mean() < 0.75 * distances.mean()


def with_constant_columns(view):
    return np.hstack([view, np.full((len(view), 1), 0.1), np.zeros((len(view), 1))])


AWKWARD = {
    "plain": lambda first, second: [first, second],
    "odd scales": lambda first, second: [first * 1e7, second * 1e-7],
    "constant columns": lambda first, second: [with_constant_columns(first), with_constant_columns(second)],
    "repeated columns": lambda first, second: [np.tile(first, 2), second],
    "more features than items": lambda first, second: [np.tile(first, 7), second],
    "whole numbers": lambda first, second: [first.astype(np.int16), second.astype(np.float32)],
}


@every_learner
@pytest.mark.parametrize("case", AWKWARD)
def test_unseen_queries_find_their_class(method, case):
    scores = held_out_precision(build(method), AWKWARD[case](*VIEWS), LABELS, 120)
    assert scores.min() > (0.5 if method in ("cvh", "imh") else WELL_ABOVE_CHANCE)


@every_learner
def test_duplicate_rows_train_and_share_their_code(method):
    views, labels = [np.tile(view[:16], (6, 1)) for view in VIEWS], np.tile(LABELS[:16], 6)
    model = build(method).fit(views, labels)
    queries, database = model.encode(views[0], 0), model.encode(views[1], 1)
    np.testing.assert_array_equal(queries[:16], queries[-16:])
    assert precision(queries, labels, database, labels) > 0.5


def test_shuffled_labels_score_at_chance():
    """This checks the score that the other tests use, on the method that best memorises its labels."""
    views, labels = make_views(500)
    shuffled = np.random.default_rng(1).permutation(labels)
    scores = held_out_precision(build("kcmfh"), views, shuffled, 200)
    np.testing.assert_allclose(scores, 0.25, atol=0.06)


def test_random_codes_score_at_chance():
    np.testing.assert_allclose(held_out_precision(build("random"), *make_views(500), 200), 0.25, atol=0.06)


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(ValueError, match="choose from ucmfh, cmfh"):
        make_model("lsh")
