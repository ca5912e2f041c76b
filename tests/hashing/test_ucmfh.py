import numpy as np
import pytest

from crossbits import CMFH, UCMFH
from crossbits.hashing.cmfh import reference
from tests.hashing.synthetic import make_views, ranked

VIEWS, _ = make_views(widths=(20, 12, 5))
SETTINGS = {"n_bits": 6, "view_weights": (1.0, 2.5, 0.5), "tol": 0, "random_state": 0}


@pytest.mark.parametrize("widths", [(20, 12, 5), (200, 12, 5)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "more", [{}, {"mu": 0.0}, {"mu": 0.5, "gamma": 0.3, "whiten": 1.0}, {"scaling": "none"}], ids=str
)
def test_each_iteration_is_the_papers_updates_written_plainly(widths, more):
    views, _ = make_views(widths=widths)
    first, last = (UCMFH(max_iter=steps, accelerate=False, **SETTINGS, **more).fit(views) for steps in (1, 6))
    features = [last.preprocess(view, t) for t, view in enumerate(views)]
    terms = (last.view_weights, last.mu, last.gamma)
    plain = reference.ucmfh(features, first.bases_, first.embeddings_, *terms, rounds=5)
    np.testing.assert_allclose(last.objective_[1:], plain.objective, rtol=1e-7)
    for ours, theirs in zip(last.bases_ + last.embeddings_, [*plain.U, *plain.W], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(last.latent(views), plain.V, atol=1e-6)


@pytest.mark.parametrize("method", [UCMFH, CMFH])
def test_with_the_papers_settings_a_new_items_code_is_the_references(method):
    first, last = (method.preset("paper", max_iter=steps, **SETTINGS).fit(VIEWS) for steps in (1, 4))
    X, alpha = [view - view.mean(axis=0) for view in VIEWS], last.view_weights
    if method is CMFH:
        plain = reference.cmfh(X, first.bases_, alpha, last.gamma, rounds=3)
    else:
        plain = reference.ucmfh(X, first.bases_, first.embeddings_, alpha, last.mu, last.gamma, rounds=3)
    for t, view in enumerate(VIEWS):
        np.testing.assert_allclose(last.project(view + 1, t), (X[t] + 1) @ plain.P[t], atol=1e-6)


def test_the_papers_hash_functions_are_eq_18_and_w():
    paper = {"scaling": "none", "rotate": False, **SETTINGS}
    model = UCMFH(hash_function="projection", **paper).fit(VIEWS)
    X, U, W = VIEWS[1] - VIEWS[1].mean(axis=0), model.bases_[1], model.embeddings_[1]
    np.testing.assert_allclose(model.preprocess(VIEWS[1], 1), X, atol=1e-10)
    projection = (U.T + 100 * W) @ np.linalg.inv(U @ U.T + 100.01 * np.eye(6))
    np.testing.assert_allclose(model.project(VIEWS[1], 1), X @ projection, atol=1e-10)
    np.testing.assert_allclose(
        UCMFH(hash_function="w", **paper).fit(VIEWS).project(VIEWS[1], 1), X @ W, atol=1e-10
    )


def test_the_ridge_hash_function_regresses_the_rotated_latent_values():
    model = UCMFH(ridge=3.0, **SETTINGS).fit(VIEWS)
    X, targets = model.preprocess(VIEWS[0], 0), model.latent(VIEWS) @ model.rotation_
    weights = np.linalg.solve(X.T @ X + 3.0 * X.var(axis=0).sum() * np.eye(20), X.T @ targets)
    np.testing.assert_allclose(model.project(VIEWS[0], 0), X @ weights, atol=1e-10)


def test_two_views_of_three_are_joined_by_eq_11_over_those_two():
    model = UCMFH(**SETTINGS).fit(VIEWS)
    features = [model.preprocess(VIEWS[t], t) for t in (1, 2)]
    expected = reference.update_V(features, model.bases_[1:], model.embeddings_[1:], (2.5, 0.5), 100, 0.01)
    np.testing.assert_allclose(model.latent([None, *VIEWS[1:]]), expected, atol=1e-10)


@pytest.mark.parametrize("hash_function", UCMFH.hash_function_choices)
def test_the_joint_code_of_the_training_items_is_their_unified_code(hash_function):
    model = UCMFH(20, hash_function=hash_function, random_state=0).fit(VIEWS)
    np.testing.assert_array_equal(model.encode_joint(VIEWS), model.codes_)


def test_cmfh_is_ucmfh_with_no_mu_and_reaches_the_shrunk_svd():
    model = CMFH(4, gamma=0.5, tol=0, max_iter=400, random_state=0).fit(VIEWS[:2])
    twin = UCMFH(4, mu=0, gamma=0.5, tol=0, max_iter=400, random_state=0).fit(VIEWS[:2])
    assert model.objective_ == twin.objective_
    values = np.linalg.svd(np.hstack([model.preprocess(VIEWS[t], t) for t in (0, 1)]), compute_uv=False)
    # V is penalised once for each view, so the singular values shrink by gamma * sqrt(2).
    kept = np.maximum(values[:4] - 0.5 * np.sqrt(2), 0)
    assert model.objective_[-1] == pytest.approx(np.sum(values**2) - np.sum(kept**2), rel=1e-6)


@pytest.mark.parametrize("build", [lambda: UCMFH(mu=0, hash_function="w"), lambda: CMFH(hash_function="w")])
def test_w_is_no_hash_function_without_mu(build):
    with pytest.raises(ValueError, match="'w'"):
        build().fit(VIEWS)


def test_a_view_of_weight_zero_leaves_the_codes_alone_and_still_gets_a_hash_function():
    model = UCMFH(8, view_weights=(1, 1, 0), random_state=0).fit(VIEWS)
    np.testing.assert_array_equal(model.encode_joint([*VIEWS[:2], -VIEWS[2]]), model.codes_)
    assert np.unpackbits(model.encode(VIEWS[2], 2) ^ model.codes_).mean() < 0.2


def test_whitening_helps_where_the_loudest_directions_are_not_shared():
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((900, 8))
    views = [
        np.hstack([shared + rng.standard_normal((900, 8)) / 5, 2.9 * rng.standard_normal((900, 8))])
        for _ in range(2)
    ]

    def recall(whiten):
        model = CMFH(8, whiten=whiten, random_state=0).fit([view[:700] for view in views])
        order = ranked(model.encode(views[0][700:], 0), model.encode(views[1][700:], 1))
        return np.mean((order[:, :10] == np.arange(200)[:, None]).any(axis=1))

    assert recall(1.0) > recall(0.0) + 0.4


def test_each_view_may_have_its_own_ridge():
    views = [np.random.default_rng(width).normal(size=(60, width)) for width in (9, 7)]
    mixed, *alike = (UCMFH(8, ridge=ridge, random_state=0).fit(views) for ridge in ((5, 0.1), 5, 0.1))
    for view, rows in enumerate(views):
        np.testing.assert_allclose(mixed.project(rows, view), alike[view].project(rows, view))
        assert not np.allclose(mixed.project(rows, view), alike[1 - view].project(rows, view))
