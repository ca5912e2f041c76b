"""PLMH's fast forms against the paper's equations, written out with every matrix formed."""

from itertools import islice

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

from crossbits.hashing.common.algebra import neighbor_graph
from crossbits.hashing.plmh import eigensolver, reference, supervision
from crossbits.hashing.plmh.anchors import fit_coder, k_median
from crossbits.hashing.plmh.eigensolver import best_bit
from crossbits.hashing.plmh.model import PLMH

EXACT = {"n_anchors": 4, "n_nearest_anchors": 2, "n_neighbors": 3, "mu": 0.4, "ridge": 0.3, "eta": 0.8}
EXACT |= {"alpha": 0.5, "tol": 1e-12, "max_iter": 3000, "random_state": 0}


def plain_algorithm_2(model, views, cross):
    """Yield each of the reference's bits: its rho, its projections, and S^xy after it."""
    coders = [function.coder for function in model.hash_functions_]
    points = [coder.scaled(rows) for coder, rows in zip(coders, views, strict=True)]
    X, Y = (
        reference.lift(x, reference.local_coding(x, coder.anchors, coder.n_nearest))
        for x, coder in zip(points, coders, strict=True)
    )
    graphs = [reference.intra_similarity(x, model.n_neighbors) for x in points]
    bits = reference.plmh(X, Y, *graphs, cross, model.mu, model.ridge, model.eta, model.alpha)
    for bit in islice(bits, model.n_bits):
        projections = [w @ A - np.mean(w @ A) for w, A in ((bit.w_x, X), (bit.w_y, Y))]
        yield bit.rho, projections, bit.S_xy


def supervised_case(kind):
    rng = np.random.default_rng(1)
    sizes = (40, 33) if kind == "unpaired" else (40, 40)
    views = [rng.standard_normal((size, width)) for size, width in zip(sizes, (5, 3), strict=True)]
    if kind == "pairing":
        return views, None, np.eye(40)
    if kind == "single":
        member = np.eye(3, dtype=bool)[rng.integers(3, size=40)]
        return views, member.argmax(axis=1), reference.inter_similarity(member, member)
    left, right = (rng.random((size, 4)) < 0.3 for size in sizes)
    assert not left.any(axis=1).all()
    if kind == "unpaired":
        return views, [left, right], reference.inter_similarity(left, right)
    return views, left, reference.inter_similarity(left, left) + np.diag(~left.any(axis=1))


@pytest.mark.parametrize("kind", ["single", "several and none", "unpaired", "pairing"])
def test_every_bit_agrees_with_eigh_on_the_formed_matrices(kind):
    views, labels, cross = supervised_case(kind)
    model = PLMH(4, **EXACT).fit(views, labels)
    rows, columns = (np.arange(size) for size in cross.shape)
    np.testing.assert_allclose(model.pair_weights(rows, 0, columns), cross, atol=1e-12)
    for bit, (rho, projections, weights) in enumerate(plain_algorithm_2(model, views, cross)):
        assert model.objective_[bit] == pytest.approx(rho, abs=1e-8 if bit == 0 else 1e-6)
        found = np.concatenate([model.project(views[view], view)[:, bit] for view in (0, 1)])
        expected = np.concatenate(projections)
        np.testing.assert_allclose(found * np.sign(found @ expected), expected, atol=1e-4)
        np.testing.assert_allclose(model.pair_weights(rows, bit + 1, columns), weights, atol=1e-4)
        split = (projections[0] > 0)[:, None] != (projections[1] > 0)
        joined = (~split[cross < 0]).mean() if (cross < 0).any() else 0
        np.testing.assert_allclose(model.violations_[bit], [split[cross > 0].mean(), joined])


def test_algorithm_1_finds_the_eigenvalue_and_the_eigenvector_to_1e_8():
    rng = np.random.default_rng(0)
    z, s = rng.standard_normal((45, 30)), rng.standard_normal((30, 30))
    s, f = s + s.T, z @ z.T + 0.5 * np.eye(45)
    smoother = z.T @ np.linalg.solve(f, z)
    rho, targets, _ = best_bit(lambda u: s @ u, lambda g: smoother @ g, rng.standard_normal(30), 1e-12, 2000)
    values, vectors = scipy.linalg.eigh(z @ s @ z.T, f)
    w = np.linalg.solve(f, z @ targets)
    assert rho == pytest.approx(values[-1], abs=1e-8)
    np.testing.assert_allclose(w * np.sign(w @ vectors[:, -1]), vectors[:, -1], atol=1e-8)


def test_landmarks_that_span_the_lifted_space_give_the_exact_model(monkeypatch):
    views, labels, _ = supervised_case("single")
    exact = PLMH(3, **EXACT).fit(views, labels)
    monkeypatch.setattr(eigensolver, "MOST_EXACT", 10)
    by_landmarks = PLMH(3, **EXACT).fit(views, labels)
    np.testing.assert_allclose(by_landmarks.objective_, exact.objective_, atol=1e-6)
    found, expected = (np.abs(model.project(views[0] + 0.1, 0)) for model in (by_landmarks, exact))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_listing_every_pair_gives_the_model_of_the_summed_form(monkeypatch):
    views, labels, _ = supervised_case("several and none")
    summed = PLMH(3, **EXACT).fit(views, labels)
    monkeypatch.setattr(supervision, "_MOST_OVERLAPS", 0)
    listed = PLMH(3, **EXACT).fit(views, labels)
    np.testing.assert_allclose(listed.objective_, summed.objective_, atol=1e-6)
    np.testing.assert_allclose(listed.violations_, summed.violations_)


def test_the_graph_joins_nearest_neighbours_by_a_gaussian():
    points = np.random.default_rng(0).standard_normal((700, 4)) / 2
    graph = neighbor_graph(points, 8).toarray()
    np.testing.assert_allclose(700 * graph / graph.sum(), reference.intra_similarity(points, 8), atol=1e-6)


def test_weights_are_inverse_distances_to_the_nearest_anchors():
    rng = np.random.default_rng(0)
    coder, points, rows = fit_coder(rng.standard_normal((80, 3)), 7, 3, rng)
    np.testing.assert_allclose(coder.weights(points[rows]), np.eye(7), atol=1e-4)
    queries = rng.standard_normal((20, 3))
    distances = cdist(queries, points[rows])
    inverse = np.where(distances <= np.sort(distances, axis=1)[:, 2:3], 1 / distances, 0)
    np.testing.assert_allclose(coder.weights(queries), inverse / inverse.sum(axis=1)[:, None], atol=1e-5)


def test_each_anchor_is_the_median_of_its_cluster():
    rng = np.random.default_rng(0)
    clusters = [rng.exponential(0.1, (30, 2)) + centre for centre in (-4, 0, 4)]
    medians = [30 * index + cdist(rows, rows).sum(axis=1).argmin() for index, rows in enumerate(clusters)]
    assert k_median(np.vstack(clusters), 3, rng).tolist() == medians
