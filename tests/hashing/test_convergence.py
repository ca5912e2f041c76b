"""A default fit ends near its objective's minimum, and not merely at its last round."""

from functools import cache

import numpy as np
import pytest

from crossbits import CMFH, KCMFH, SCMFH, UCMFH, Collection
from crossbits.baselines import MLBE
from crossbits.collection.change.training import new_model
from crossbits.collection.sample import SAMPLE_ENCODERS, load_sample
from crossbits.hashing.cmfh import reference
from crossbits.hashing.cmfh.gram_updates import balancing
from tests.hashing.synthetic import make_views


@cache
def sample(encoder="classic"):
    data = Collection(load_sample(encoder)).dataset()
    return data.take(np.random.default_rng(0).permutation(len(data))[:200])


@pytest.mark.parametrize("encoder", SAMPLE_ENCODERS)
@pytest.mark.parametrize("method", ["cmfh", "ucmfh", "scmfh", "kcmfh"])
@pytest.mark.parametrize("bits", [8, 64])
def test_a_builds_fit_stops_by_tol_and_near_where_a_long_one_does(encoder, method, bits):
    data = sample(encoder)
    model = new_model(load_sample(encoder).corpus.encoder, method, bits, 0).fit(data.views, data.labels)
    assert model.n_iter_ < model.max_iter
    stopped = model.objective_[-1]
    model.set_params(tol=0, max_iter=3 * model.n_iter_).fit(data.views, data.labels)
    assert stopped < (1.02 if method == "scmfh" else 1.005) * model.objective_[-1]


@pytest.mark.parametrize("Model", [CMFH, UCMFH, SCMFH, KCMFH, MLBE])
def test_a_default_fit_stops_before_its_last_round(Model):
    model = Model(16, random_state=0).fit(sample().views, sample().labels)
    assert len(model.objective_) < model.max_iter


def test_the_default_ucmfh_reaches_what_algorithm_1_takes_thousands_of_rounds_to():
    views = sample().views
    model = UCMFH(8, random_state=0).fit(views)
    plain = UCMFH(8, accelerate=False, tol=0, max_iter=4_000, random_state=0).fit(views).objective_
    assert model.objective_[-1] == pytest.approx(plain[-1], rel=0.005)
    assert plain[model.n_iter_] > 1.1 * plain[-1]


def test_the_shipped_model_had_converged():
    *_, before, last = load_sample().model.objective_
    assert before - last < 1e-4 * last


@pytest.mark.parametrize("widths", [(20, 12, 5), (200, 12, 5)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "more", [{}, {"mu": 0.0}, {"mu": 0.5, "gamma": 0.3, "whiten": 1.0}, {"scaling": "none"}], ids=str
)
def test_accelerated_rounds_never_rise_and_end_where_the_papers_updates_stand_still(widths, more):
    views, _ = make_views(widths=widths)
    model = UCMFH(4, view_weights=(1.0, 2.5, 0.5), tol=0, max_iter=300, random_state=0, **more).fit(views)
    assert (np.diff(model.objective_) <= 1e-9 * model.objective_[-1]).all()
    features = [model.preprocess(view, t) for t, view in enumerate(views)]
    terms = (model.view_weights, model.mu, model.gamma)
    plain = reference.ucmfh(features, model.bases_, model.embeddings_, *terms, rounds=20)
    np.testing.assert_allclose(plain.objective, model.objective_[-1], rtol=1e-6)


def test_balancing_evens_the_two_terms_and_leaves_unused_directions_alone():
    growing, shrinking = np.zeros((2, 5, 5))
    for matrix, rows in zip(
        (growing, shrinking), np.random.default_rng(0).normal(size=(2, 9, 3)), strict=True
    ):
        matrix[:3, :3] = rows.T @ rows
    scale = balancing(growing, 50 * shrinking)
    inverse = np.linalg.inv(scale)
    np.testing.assert_allclose(scale.T @ growing @ scale, 50 * inverse @ shrinking @ inverse.T, atol=0.01)
    np.testing.assert_allclose(scale[3:], np.eye(5)[3:], atol=1e-3)
    np.testing.assert_allclose(balancing(growing, growing), np.eye(5), atol=1e-3)
