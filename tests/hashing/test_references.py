"""From features to codes with one reference.py alone."""

import inspect

import numpy as np
import pytest
import scipy.linalg

from crossbits.hashing.cmfh import reference as cmfh
from crossbits.hashing.plmh import reference as plmh
from tests.hashing.synthetic import make_views, precision

VIEWS, LABELS = make_views(120, widths=(8, 6))
VIEWS = [VIEWS[0] + 50, VIEWS[1] - 20]  # off centre, so that `encode` must centre as `fit` did
SEEN, NEW = slice(80), slice(80, None)


def precision_of_bits(queries, query_labels, database, labels):
    return precision(np.packbits(queries, axis=1), query_labels, np.packbits(database, axis=1), labels)


@pytest.mark.parametrize("module", [cmfh, plmh])
def test_a_reference_needs_nothing_else_of_the_package(module):
    assert "crossbits" not in inspect.getsource(module)


@pytest.mark.parametrize(
    "options", [{}, {"mu": 0}, {"labels": LABELS[SEEN], "rounds": 3}], ids=["ucmfh", "cmfh", "scmfh"]
)
def test_the_cmfh_familys_new_items_find_their_class(options):
    model = cmfh.fit([view[SEEN] for view in VIEWS], n_bits=4, **options)
    assert (np.diff(model.objective) < 1e-6 * model.objective[0]).all()
    assert (model.w is None) == (len(model.W) == 2) == ("labels" not in options)
    for t, view in enumerate(VIEWS):
        queries = cmfh.encode(model, view[NEW], t)
        assert queries.shape == (40, 4)
        assert precision_of_bits(queries, LABELS[NEW], model.V > 0, LABELS[SEEN]) > 0.7  # chance is 0.25


def plmh_bits(**options):
    model = plmh.fit(VIEWS[0][SEEN], VIEWS[1][SEEN], n_bits=6, n_anchors=6, **options)
    return model, *(plmh.encode(model, view[NEW], t) for t, view in enumerate(VIEWS))


def test_with_labels_plmhs_new_items_find_their_class_in_the_other_view():
    model, first, second = plmh_bits(labels=LABELS[SEEN])
    assert precision_of_bits(first, LABELS[NEW], second, LABELS[NEW]) > 0.8  # chance is 0.25
    np.testing.assert_array_equal(plmh.encode(model, VIEWS[0][NEW][:1], 0), first[:1])


def test_without_labels_plmh_gives_a_new_items_two_views_like_codes():
    _, first, second = plmh_bits(ridge=2, eta=0.5, alpha=0)
    assert np.mean(first == second) > 0.8 and np.mean(first[:, None] == second) < 0.6


def test_plmhs_anchors_part_rings_that_one_line_cannot():
    rng, labels = np.random.default_rng(0), np.arange(240) % 2
    angles = rng.uniform(0, 2 * np.pi, (2, 240))
    x, y = ((1 + 2 * labels[:, None]) * np.column_stack([np.cos(a), np.sin(a)]) for a in angles)

    def found(n_anchors):
        model = plmh.fit(x[:160], y[:160], labels[:160], n_bits=1, n_anchors=n_anchors, n_nearest=2)
        bits = plmh.encode(model, x[160:], 0), plmh.encode(model, y[160:], 1)
        return precision_of_bits(bits[0], labels[160:], bits[1], labels[160:])

    assert found(1) < 0.65 and found(20) > 0.9  # chance is 0.5


def test_each_plain_anchor_is_the_median_of_the_items_nearest_to_it():
    anchors = plmh.k_median(VIEWS[0], 5, np.random.default_rng(0))
    nearest = plmh.distances(VIEWS[0], anchors).argmin(axis=1)
    assert len(anchors) == 5
    for k, anchor in enumerate(anchors):
        items = VIEWS[0][nearest == k]
        assert plmh.distances(anchor[None], items).sum() <= plmh.distances(items, items).sum(axis=1).min()


def test_the_plain_algorithm_1_climbs_to_the_top_eigenvector():
    rng = np.random.default_rng(0)
    z, s = rng.standard_normal((45, 30)), rng.standard_normal((30, 30))
    E, F = z @ (s + s.T) @ z.T, z @ z.T + 0.5 * np.eye(45)
    w, rho = plmh.one_bit(E, F, rng.standard_normal(45))
    values, vectors = scipy.linalg.eigh(E, F)
    assert rho == pytest.approx(values[-1], abs=1e-10)
    np.testing.assert_allclose(w * np.sign(w @ vectors[:, -1]), vectors[:, -1], atol=1e-7)
