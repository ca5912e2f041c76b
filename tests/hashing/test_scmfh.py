import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import SVC

from crossbits import SCMFH
from crossbits.hashing.cmfh import reference
from crossbits.hashing.cmfh.scmfh_solvers import Classifiers, solve_rows
from tests.hashing.synthetic import make_views

VIEWS, LABELS = make_views(noise=3)
SIGNS = np.where(LABELS[:, None] == np.arange(4), 1.0, -1.0)


def hinge_losses(latent, signs, weights, bias):
    return np.maximum(0, 1 - signs * (latent @ weights.T + bias))


@pytest.mark.parametrize(("n_bits", "n_classes"), [(16, 5), (4, 12)], ids=["regular", "singular"])
@pytest.mark.parametrize("mu", [0.05, 1.0, 30.0])
def test_the_batched_rows_are_cvxopts(n_bits, n_classes, mu):
    pytest.importorskip("cvxopt")
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((n_bits, 30)) / 5
    curvature = basis @ basis.T + 0.02 * np.eye(n_bits)
    free = rng.standard_normal((40, n_bits))
    signs = np.where(rng.random((40, n_classes)) < 0.3, 1.0, -1.0)
    svms = Classifiers(signs, n_bits, C=1.0)
    svms.weights, svms.bias = rng.standard_normal((n_classes, n_bits)) / 2, rng.standard_normal(n_classes)

    def objectives(rows):
        distances = np.sum((rows - free) @ curvature * (rows - free), axis=1)
        return distances + mu * hinge_losses(rows, signs, svms.weights, svms.bias).sum(axis=1)

    batched, exact = (
        solve_rows(free, np.linalg.inv(curvature), svms, mu, solver)[0] for solver in ("batched", "cvxopt")
    )
    np.testing.assert_allclose(batched, exact, atol=2e-4)
    np.testing.assert_allclose(objectives(batched), objectives(exact), rtol=1e-6)
    # Both solve one dual; no small step improving Eq. 26 shows that it is the right dual.
    for _ in range(20):
        assert (objectives(batched + 1e-3 * rng.standard_normal(free.shape)) > objectives(batched)).all()


def test_a_whole_fit_is_the_same_with_either_solver():
    pytest.importorskip("cvxopt")
    views = [view[:60] for view in VIEWS]
    batched, exact = (
        SCMFH(8, solver=solver, max_iter=2, random_state=0).fit(views, LABELS[:60])
        for solver in ("batched", "cvxopt")
    )
    np.testing.assert_allclose(batched.objective_, exact.objective_, rtol=1e-4)
    np.testing.assert_allclose(batched.latent_, exact.latent_, atol=1e-2)


@pytest.mark.parametrize("C", [0.2, 1.0, 20.0])
def test_the_classifiers_are_libsvms_with_a_free_bias(C):
    latent = VIEWS[1][:, :4] / 5 + 2  # Off centre, so that a penalised bias would show.
    classifiers = Classifiers(SIGNS, 4, C)
    classifiers.refit(latent, np.random.default_rng(0), tol=1e-7, most_sweeps=100_000)
    for j, loss in enumerate(classifiers.losses(latent)):
        peer = SVC(kernel="linear", C=1 / (2 * C), tol=1e-7).fit(latent, SIGNS[:, j])
        slack = hinge_losses(latent, SIGNS[:, [j]], peer.coef_, peer.intercept_).sum()
        assert loss == pytest.approx(slack + C * np.sum(peer.coef_**2), rel=1e-4)
        np.testing.assert_allclose(classifiers.weights[j], peer.coef_[0], atol=5e-3)


def test_each_round_is_the_references(monkeypatch):
    monkeypatch.setattr(Classifiers.refit, "__defaults__", (1e-8, 100_000))  # solve each SVM exactly
    views, signs = [view[:60] / 10 for view in VIEWS], SIGNS[:60]
    settings = {"mu": 0.7, "C": 2.0, "gamma": 0.05, "view_weights": (1, 3), "max_iter": 3, "tol": 0}
    model = SCMFH.preset("paper", n_bits=8, init="labels", random_state=0, **settings).fit(views, LABELS[:60])
    X, start = [view - view.mean(axis=0) for view in views], model._start(signs > 0, np.random.default_rng(0))
    plain = reference.scmfh(X, signs, start, (1, 3), mu=0.7, gamma=0.05, C=2.0, rounds=3)
    np.testing.assert_allclose(model.objective_, plain.objective, rtol=1e-4)
    np.testing.assert_allclose(model.latent_, plain.V, atol=1e-3)
    np.testing.assert_allclose(model.svm_weights_, plain.w, atol=1e-3)
    np.testing.assert_allclose(model.project(views[0], 0), X[0] @ plain.P[0], atol=1e-3)


def test_the_recorded_objective_is_eq_24():
    model = SCMFH(8, mu=0.7, C=2.0, gamma=0.05, view_weights=(1, 3), random_state=0).fit(VIEWS, LABELS)
    V, weights = model.latent_, model.svm_weights_
    expected = 0.7 * (
        np.maximum(0, 1 - SIGNS * (V @ weights.T + model.svm_bias_)).sum() + 2 * np.sum(weights**2)
    )
    for t, (alpha, U) in enumerate(zip((1, 3), model.bases_, strict=True)):
        X = model.preprocess(VIEWS[t], t)
        expected += alpha * (np.sum((X - V @ U) ** 2) + 0.05 * (np.sum(U**2) + np.sum(V**2)))
    assert model.objective_[-1] == pytest.approx(expected, rel=1e-9)


def test_the_papers_variant_hashes_by_eq_33():
    model = SCMFH.preset("paper", n_bits=8, random_state=0).fit(VIEWS, LABELS)
    X, U = VIEWS[0] - VIEWS[0].mean(axis=0), model.bases_[0]
    expected = X @ U.T @ np.linalg.inv(U @ U.T + 0.01 * np.eye(8))
    np.testing.assert_allclose(model.project(VIEWS[0], 0), expected, atol=1e-8)


def test_mu_buys_margin():
    def slack(mu):
        model = SCMFH(8, mu=mu, random_state=0).fit(VIEWS, np.random.default_rng(0).permutation(LABELS))
        signs = np.random.default_rng(0).permutation(SIGNS)
        return hinge_losses(model.latent_, signs, model.svm_weights_, model.svm_bias_).mean()

    assert slack(1.0) < slack(0.0) / 4


def test_a_missing_cvxopt_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxopt", None)
    with pytest.raises(ValueError, match=r'needs the package cvxopt.*solver="batched"'):
        SCMFH(4, solver="cvxopt").fit(VIEWS, LABELS)


@pytest.mark.slow
def test_cvxopt_is_not_loaded_unless_it_is_chosen():
    script = (
        "import sys, numpy as np; from crossbits import SCMFH;"
        "SCMFH(4).fit([np.eye(6), np.eye(6)], [0, 1] * 3); sys.exit('cvxopt' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
