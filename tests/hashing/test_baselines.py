"""Each baseline against its definition, written out with every matrix formed."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
import scipy.linalg

from crossbits.hashing.baselines.cmssh import CMSSH, best_thresholds
from crossbits.hashing.baselines.cvh import CVH
from crossbits.hashing.baselines.imh import IMH
from crossbits.hashing.baselines.random_codes import RandomCodes
from crossbits.hashing.baselines.sampling import observe_pairs
from crossbits.hashing.baselines.scm import SCM
from crossbits.hashing.common.algebra import neighbor_graph
from tests.hashing.toy_views import classes, cross_map, held_out_map

LEARNED = [CVH(), CVH(use_labels=True), IMH(), CMSSH(), CMSSH(use_labels=True), SCM()]


def standard_views(n_items, widths):
    """Return views that the methods' own centring and scaling leave unchanged, and several labels an item."""
    views, labels = classes(n_items, n_classes=4, widths=widths)
    members = np.eye(4, dtype=bool)[labels] | (np.random.default_rng(0).random((n_items, 4)) < 0.15)
    return [(rows - rows.mean(axis=0)) / rows.std(axis=0) / np.sqrt(rows.shape[1]) for rows in views], members


def cosines(members):
    unit = members / np.linalg.norm(members, axis=1, keepdims=True)
    return unit @ unit.T


def assert_same_directions(found, expected):
    correlations = [
        abs(np.corrcoef(left, right)[0, 1]) for left, right in zip(found.T, expected.T, strict=True)
    ]
    np.testing.assert_allclose(correlations, 1, atol=1e-7)


@pytest.mark.parametrize("widths", [(7, 5), (7, 5, 6)])
@pytest.mark.parametrize("use_labels", [False, True])
def test_cvh_minimises_the_cumulative_distance(widths, use_labels):
    views, members = standard_views(40, widths)
    similarity = np.eye(40) + use_labels * cosines(members)
    padded = np.split(scipy.linalg.block_diag(*views), len(views))
    cost = 0
    for left, right in combinations_with_replacement(padded, 2):
        differences = left[:, None] - right
        cost += np.einsum("ij,ija,ijb->ab", similarity, differences, differences)
    _, vectors = scipy.linalg.eigh(cost, sum(rows.T @ rows for rows in padded))
    model = CVH(5, ridge=0, use_labels=use_labels, skip_opposed=False).fit(views, members)
    for view, rows in enumerate(views):
        assert_same_directions(model.project(rows, view), padded[view] @ vectors[:, :5])


def test_imh_regresses_onto_the_bottom_eigenvectors():
    views, _ = standard_views(61, (7, 5))
    hats = [x @ np.linalg.solve(x.T @ x + 0.5 * 61 / x.shape[1] * np.eye(x.shape[1]), x.T) for x in views]
    graphs = [neighbor_graph(rows, 4).toarray() for rows in views]
    cost = sum(
        np.eye(61) - hat + 0.2 * (np.diag(g.sum(axis=1)) - g) for hat, g in zip(hats, graphs, strict=True)
    )
    centred = scipy.linalg.null_space(np.ones((1, 61)))
    codes = centred @ np.linalg.eigh(centred.T @ cost @ centred)[1][:, :4]
    model = IMH(4, n_neighbors=4, graph_weight=0.2, ridge=0.5, skip_opposed=False).fit(views)
    for view, rows in enumerate(views):
        assert_same_directions(model.project(rows, view), hats[view] @ codes)
        assert (model.project(rows, view) > 0).sum(axis=0).tolist() == [31] * 4


def test_scm_fits_each_bit_to_the_residual_similarity():
    (x, y), members = standard_views(80, (7, 5))
    model = SCM(4, ridge=0).fit([x, y], members)
    residual = 4 * (2 * cosines(members) - 1)
    for bit in range(4):
        cross = x.T @ residual @ y
        left = scipy.linalg.eigh(cross @ np.linalg.solve(y.T @ y, cross.T), x.T @ x)[1][:, -1]
        u, v = x @ left, y @ np.linalg.solve(y.T @ y, cross.T @ left)
        assert_same_directions(model.project(x, 0)[:, [bit]], u[:, None])
        assert_same_directions(model.project(y, 1)[:, [bit]], v[:, None])
        residual -= np.outer(np.sign(u), np.sign(v))
        assert model.objective_[bit] == pytest.approx(np.mean((residual / 4) ** 2))


def test_cmssh_is_adaboost_on_singular_pairs():
    (x, y), _ = standard_views(60, (7, 5))
    model = CMSSH(5, random_state=0).fit([x, y])
    rng = np.random.default_rng(0)
    rng.permutation(60)
    rows, columns, signs = observe_pairs(np.zeros((60, 0), dtype=bool), 10, rng)
    weights = np.where(signs > 0, 0.5 / np.sum(signs > 0), 0.5 / np.sum(signs < 0))
    for bit in range(5):
        left, _, right = np.linalg.svd((x[rows].T * weights * signs) @ y[columns])
        u, v = model.project(x, 0)[:, bit], model.project(y, 1)[:, bit]
        assert_same_directions(np.column_stack([u, v]), np.column_stack([x @ left[:, 0], y @ right[0]]))
        correct = signs * np.sign(u[rows] * v[columns])
        error = weights[correct < 0].sum() / weights.sum()
        weights = weights * np.exp(-np.log((1 - error) / error) / 2 * correct)
        assert model.objective_[bit] == pytest.approx(weights.sum())
    assert (np.diff(model.objective_) < 0).all()


def test_cmssh_thresholds_are_the_best_pair():
    rng = np.random.default_rng(0)
    left, right, signed = (
        rng.integers(9, size=200) * 1.0,
        rng.integers(9, size=200) * 1.0,
        rng.standard_normal(200),
    )
    cuts = product(np.arange(8) + 0.5, repeat=2)
    best = max(cuts, key=lambda cut: signed @ (np.sign(left - cut[0]) * np.sign(right - cut[1])))
    assert best_thresholds(left, right, signed) == best


def test_cmssh_pairs_follow_the_labels():
    members = np.random.default_rng(0).random((50, 5)) < 0.25
    rows, columns, signs = observe_pairs(members, 10, np.random.default_rng(1))
    similar = (members[rows] & members[columns]).any(axis=1) | (rows == columns)
    np.testing.assert_array_equal(similar, signs > 0)
    assert 0.5 < np.mean(rows[similar] != columns[similar]) < 1


@pytest.mark.parametrize("model", LEARNED, ids=repr)
def test_more_bits_than_features_in_mixed_units(model):
    views, labels = classes(600, widths=(40, 5))
    views = [rows * np.logspace(-4, 4, rows.shape[1]) - 9 for rows in views]
    assert held_out_map(model.set_params(n_bits=24, random_state=0), views, labels) > 0.4  # chance is 0.23


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", LEARNED, ids=repr)
@pytest.mark.parametrize(
    ("n_items", "n_classes", "widths"), [(2, 6, (3, 2)), (10, 2, (50, 1)), (50, 50, (60, 70))]
)
def test_tiny_and_degenerate_sets_give_finite_projections(model, n_items, n_classes, widths):
    views, labels = classes(n_items, n_classes, widths)
    projections = model.set_params(n_bits=70, random_state=0).fit(views, labels).project_joint(views)
    assert projections.shape == (n_items, 70)
    assert np.isfinite(projections).all()


def test_opposed_bits_cancel_the_good_ones_unless_skipped():
    views, labels = classes(600, widths=(20, 20))
    kept, skipped = (
        held_out_map(CVH(10, use_labels=True, skip_opposed=s), views, labels) for s in (False, True)
    )
    assert skipped > kept + 0.3


@pytest.mark.parametrize("method", [IMH, CMSSH])
def test_a_large_set_sorted_by_class_is_sampled_across_it(method):
    views, labels = classes(20_000)
    order = np.argsort(labels)
    model = method(8, max_items=400, random_state=0).fit([rows[order] for rows in views])
    assert cross_map(model, [rows[:500] for rows in views], labels[:500]) > 0.6


def test_unusable_input_is_explained():
    views, labels = classes(30, widths=(4, 4, 4))
    for method in (SCM, CMSSH):
        with pytest.raises(ValueError, match="exactly 2 views, got 3"):
            method().fit(views, labels)
    with pytest.raises(ValueError, match="labels on at least 2 items"):
        SCM().fit(views[:2], [["a"]] + [[]] * 29)
    with pytest.raises(ValueError, match="needs labels"):
        CVH(use_labels=True).fit(views)


def test_random_codes_depend_on_the_row_alone():
    views, _ = classes(50)
    model = RandomCodes(20, random_state=0).fit(views)
    codes = model.encode(views[0], 0)
    np.testing.assert_array_equal(model.encode(views[0][::-1].astype(np.float32), 0), codes[::-1])
    np.testing.assert_array_equal(model.encode(np.zeros((1, 20)), 0), model.encode(-np.zeros((1, 20)), 0))
    assert (RandomCodes(20, random_state=1).fit(views).encode(views[0], 0) != codes).any()


def test_random_codes_are_unrelated_across_views_joint_codes_and_near_rows():
    rows = classes(500)[0][0]
    model = RandomCodes(64, random_state=0).fit([rows, rows])
    bits = model.project(rows, 0) > 0
    for other in (
        model.project(rows, 1),
        model.project_joint([rows, rows]),
        model.project(rows + 1e-3, 0),
        1,
    ):
        assert np.mean(bits == (other > 0)) == pytest.approx(0.5, abs=0.015)
