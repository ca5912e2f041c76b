import numpy as np
import pytest
import scipy.linalg

from crossbits.hashing.baselines.cca import CCAITQ
from crossbits.hashing.common.algebra import itq_rotation
from tests.hashing.synthetic import held_out_precision, make_views

VIEWS, _ = make_views(noise=3)


def test_without_a_ridge_the_correlations_are_the_cosines_of_the_principal_angles():
    model = CCAITQ(5, ridge=0, power=0, random_state=0).fit(VIEWS)
    angles = scipy.linalg.subspace_angles(*(view - view.mean(axis=0) for view in VIEWS))
    expected = np.cos(angles[::-1][:5])
    np.testing.assert_allclose(model.correlations_, expected)
    reached = scipy.linalg.subspace_angles(model.project(VIEWS[0], 0), model.project(VIEWS[1], 1))
    np.testing.assert_allclose(np.cos(reached[::-1]), expected)


def test_n_components_bounds_the_rank_of_a_longer_code():
    projections = CCAITQ(32, n_components=3, random_state=0).fit(VIEWS).project(VIEWS[0], 0)
    assert np.linalg.matrix_rank(projections, tol=1e-8) == 3


def test_any_number_of_views_share_the_space():
    assert held_out_precision(CCAITQ(8, random_state=0), *make_views(widths=(20, 9, 12)), 120).min() > 0.9


@pytest.mark.parametrize("n_bits", [6, 15])
def test_the_rotation_keeps_distances_and_each_round_loses_less_to_the_sign(n_bits):
    values = VIEWS[0][:, :6] - VIEWS[0][:, :6].mean(axis=0)
    rotations = [itq_rotation(values, n_bits, np.random.default_rng(0), rounds) for rounds in (0, 1, 30)]
    np.testing.assert_allclose(rotations[-1] @ rotations[-1].T, np.eye(6), atol=1e-12)
    losses = [np.sum((np.sign(values @ rotation) - values @ rotation) ** 2) for rotation in rotations]
    assert losses[0] > losses[1] > losses[2]
