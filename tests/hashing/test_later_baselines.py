"""The later baselines against their equations written out plainly, and their least scores on Wiki."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from scipy.spatial.distance import cdist
from scipy.special import expit

from crossbits.baselines import BATCH, CHMIS, KSHCV, MLBE, MVSH, SMH
from crossbits.evaluation import Ranking, fit_on, make_split, rankings, read_features
from crossbits.hashing.baselines import batch, cbh, chmis, crh, dlfh, kshcv, mlbe, mvsh, qch
from crossbits.hashing.baselines.kernels import KernelFeatures
from crossbits.hashing.baselines.linear import unit_views
from crossbits.hashing.baselines.sampling import observe_pairs
from crossbits.hashing.common.algebra import signs
from crossbits.hashing.registry import make_model
from tests.hashing.synthetic import held_out_precision, make_views, precision

VIEWS, LABELS = make_views(80, noise=2.0)
MEMBERS = np.eye(4, dtype=bool)[LABELS]
SIMILAR = np.equal.outer(LABELS, LABELS).astype(float)
POINTS = [view.points for view in unit_views(VIEWS)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build(method, n_bits=8, **parameters):
    return make_model(method, n_bits=n_bits, random_state=0, **parameters)


@pytest.mark.parametrize("method", ["qch", "cbh", "kshcv", "crh", "mlbe", "chmis", "scratch", "batch"])
def test_the_objective_falls_and_never_rises(method):
    values = np.array(build(method).fit(VIEWS, LABELS).objective_)
    assert values[-1] < values[0]
    assert np.all(np.diff(values) <= 1e-7 * np.abs(values[1:]))


@pytest.mark.parametrize("method", ["kshcv", "crh"])
def test_a_shorter_boosted_code_is_the_start_of_a_longer_one(method):
    short, long = (build(method, n).fit(VIEWS, LABELS).project(VIEWS[0], 0) for n in (3, 8))
    np.testing.assert_allclose(short, long[:, :3], atol=1e-9)


@pytest.mark.parametrize("method", ["kshcv", "smh", "crh", "mlbe", "scratch", "batch", "dlfh"])
def test_unlabelled_items_are_not_trained_on(method):
    partial = [*LABELS[:60].tolist(), *[None] * 20]
    model, fewer = build(method).fit(VIEWS, partial), build(method).fit([v[:60] for v in VIEWS], LABELS[:60])
    np.testing.assert_array_equal(model.encode_joint(VIEWS), fewer.encode_joint(VIEWS))
    if model.unified:
        np.testing.assert_array_equal(model.codes_[60:], model.encode_joint(VIEWS)[60:])


@pytest.mark.parametrize("method", ["qch", "cbh", "chmis", "mvsh"])
def test_the_unsupervised_methods_ignore_labels(method):
    with_labels, without = (build(method).fit(VIEWS, labels).encode_joint(VIEWS) for labels in (LABELS, None))
    np.testing.assert_array_equal(with_labels, without)


@pytest.mark.parametrize("method", ["cbh", "chmis", "mvsh", "scratch", "batch"])
def test_three_views(method):
    assert held_out_precision(build(method), *make_views(widths=(20, 12, 9)), 120).min() > 0.7


@pytest.mark.parametrize("method", ["qch", "kshcv", "smh", "crh", "mlbe", "dlfh"])
def test_a_method_of_two_views_refuses_three(method):
    with pytest.raises(ValueError, match="exactly 2 views, got 3"):
        build(method).fit([*VIEWS, VIEWS[0]], LABELS)


@pytest.mark.parametrize("method", [KSHCV, MLBE, CHMIS, MVSH])
def test_n_by_n_methods_sample_a_large_set_and_refuse_to_take_it_whole(method):
    views, labels = make_views(10_001)
    model = method(8, max_items=200, random_state=0).fit(views, labels)
    queries, database = (model.encode(views[view][:300], view) for view in (0, 1))
    assert precision(queries, labels[:300], database, labels[:300]) > 0.7
    with pytest.raises(ValueError, match="at most 10,000 items, got 10,001; lower max_items"):
        method(max_items=10**6).fit(views, labels)


def test_a_stored_kernel_hash_gives_the_training_items_their_kernel_features(rng):
    kernel, weights = KernelFeatures(VIEWS[0], 30, 1.0, rng), rng.standard_normal((30, 5))
    np.testing.assert_allclose(kernel.hash_function(weights)(VIEWS[0]), kernel.values @ weights, atol=1e-6)


def test_qchs_cost_is_its_objective_over_all_pairs(rng):
    p, q = (rng.standard_normal(points.shape[1]) for points in POINTS)
    u, v = POINTS[0] @ p, POINTS[1] @ q
    similar = np.eye(80) + SIMILAR
    similar /= similar.sum(axis=1).mean()
    plain = u @ u + v @ v + 7 * np.sum(similar * (0.3 * np.add.outer(u**2, v**2) - 2 * np.outer(u, v)))
    joined = np.concatenate([p, q])
    assert joined @ qch.quadratic_cost(*POINTS, MEMBERS.astype(float), 7, 0.3) @ joined == pytest.approx(
        plain
    )


def test_cbhs_memberships_find_two_far_clusters(rng):
    sides = np.arange(40) % 2
    shares = cbh.memberships(rng.standard_normal((40, 3)) + 30 * sides[:, None], 2, rng)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert abs(np.corrcoef(shares[:, 0], sides)[0, 1]) > 0.99


@pytest.mark.parametrize("method", ["cbh", "smh"])
def test_a_median_cut_balances_every_bit(method):
    model = build(method).fit(VIEWS, LABELS)
    for view, rows in enumerate(VIEWS):
        np.testing.assert_array_equal(np.sum(model.project(rows, view) > 0, axis=0), 40)


def test_kshcvs_bits_are_the_top_singular_pairs_of_the_reweighted_affinities():
    model = KSHCV(3, alpha=0.7, ridge=0.3, n_landmarks=80, kernel_width=1.0, random_state=0).fit(
        VIEWS, LABELS
    )
    affinities, whitened = 0, []
    for rows, points in zip(VIEWS, POINTS, strict=True):
        distances = cdist(points, points, "sqeuclidean")
        scales = np.sqrt(np.median(distances, axis=1))
        np.testing.assert_allclose(
            kshcv.local_affinities(points), np.exp(-distances / np.outer(scales, scales))
        )
        affinities += (2 * SIMILAR - 1) * kshcv.local_affinities(points)
        values = KernelFeatures(rows, 80, 1.0, np.random.default_rng()).values
        gram = values.T @ values
        whitened.append(
            values @ np.linalg.inv(scipy.linalg.sqrtm(gram + 0.3 * gram.trace() / 80 * np.eye(80)))
        )
    weights = np.ones((80, 80))
    for bit in range(3):
        left, _, right = np.linalg.svd(whitened[0].T @ (affinities * weights) @ whitened[1])
        u, v = whitened[0] @ left[:, 0], whitened[1] @ right[0]
        ours = [model.project(rows, view)[:, bit] for view, rows in enumerate(VIEWS)]
        np.testing.assert_allclose(np.outer(*ours), np.outer(u, v), atol=1e-4)
        weights[np.outer(signs(u), signs(v)) == 2 * SIMILAR - 1] *= np.exp(-0.7)
        assert model.objective_[bit] == pytest.approx(weights.mean(), rel=1e-5)


def test_smh_solves_the_generalised_eigenproblem_with_the_whole_laplacian():
    model = SMH(3, label_weight=2.0, ridge=0.3, kernel_width=1.0, random_state=0).fit(VIEWS, LABELS)
    left, right = (KernelFeatures(rows, 80, 1.0, np.random.default_rng()).values for rows in VIEWS)
    laplacian = (np.diag(SIMILAR.sum(axis=1)) - SIMILAR) / SIMILAR.sum(axis=1).mean()
    within = [
        k.T @ (np.eye(80) + 2 * laplacian) @ k + 0.3 * np.sum(k**2) / 80 * np.eye(80) for k in (left, right)
    ]
    across = left.T @ right
    _, vectors = scipy.linalg.eigh(across @ np.linalg.solve(within[1], across.T), within[0])
    for bit, ours in enumerate(model.project(VIEWS[0], 0).T):
        assert abs(np.corrcoef(ours, left @ vectors[:, -1 - bit])[0, 1]) == pytest.approx(1)


def test_crhs_loss_is_its_objective_and_its_gradient_is_the_slope(rng):
    pairs, size = observe_pairs(MEMBERS, 3, rng), sum(points.shape[1] for points in POINTS)
    np.testing.assert_array_equal(pairs.signs, 2 * SIMILAR[pairs.rows, pairs.columns] - 1)
    weights, joined = rng.random(len(pairs.signs)), rng.standard_normal(size)
    problem = crh.BitProblem(*POINTS, pairs, weights, np.full(size, 0.01))
    u, v = problem.projections(joined)
    a, c = 3.7, 1 / 3.7
    plain = np.maximum(1 - abs(u), 0).mean() + np.maximum(1 - abs(v), 0).mean() + 0.005 * joined @ joined
    for i, j, sign, weight in zip(*pairs, weights, strict=True):
        d = abs(u[i] - v[j])
        apart = (a * c**2 - d**2) / 2 if d <= c else (a * c - d) ** 2 / (2 * (a - 1)) if d <= a * c else 0
        plain += weight * (d**2 if sign > 0 else apart)
    loss, gradient = problem.loss_and_gradient(joined)
    assert loss == pytest.approx(plain)
    slope = scipy.optimize.approx_fprime(joined, lambda point: problem.loss_and_gradient(point)[0])
    np.testing.assert_allclose(gradient, slope, atol=1e-4)


def test_mlbe_flips_until_no_single_flip_lowers_the_plain_objective(rng):
    pairs, (codes, others) = observe_pairs(MEMBERS, 3, rng), signs(rng.standard_normal((2, 80, 4)))
    factors = mlbe.ViewFactors(KernelFeatures(VIEWS[0], 80, 1.0, rng), codes, weight=5.0)
    links = mlbe.Links(pairs, codes, others)

    def plain(first):
        margins = pairs.signs * np.sum(first[pairs.rows] * others[pairs.columns], axis=1)
        misfit = np.mean((factors.similarities - first @ factors.mixing @ first.T) ** 2)
        return 5 * misfit + np.mean(np.log1p(np.exp(-links.slope * margins)))

    losses = [plain(codes)]
    while len(flipped := factors.flip(2, links.flip_costs(0, 2))):
        links.note_flips(0, 2, flipped)
        losses.append(plain(codes))
    assert len(losses) > 1 and np.all(np.diff(losses) < 0)
    for item in range(80):
        trial = codes.copy()
        trial[item, 2] *= -1
        assert plain(trial) > losses[-1] - 1e-11


def test_mlbes_mixing_is_the_ridge_regression_of_the_pairs_similarities(rng):
    codes = signs(rng.standard_normal((80, 4)))
    factors, design = (
        mlbe.ViewFactors(KernelFeatures(VIEWS[0], 80, 1.0, rng), codes, 1.0),
        np.kron(codes, codes),
    )
    plain = np.linalg.solve(design.T @ design + np.eye(16), design.T @ factors.similarities.ravel())
    np.testing.assert_allclose(factors.mixing.ravel(), plain, atol=1e-12)


def test_chmis_weighs_two_views_as_the_closed_form_does(rng):
    first, second, noise = rng.standard_normal((3, 50, 4))
    for share in (0.3, 1.5):
        codes, gap = share * first + (1 - share) * second + noise, first - second
        plain = np.clip(np.vdot(codes - second, gap) / np.vdot(gap, gap), 0, 1)
        found = chmis.best_shares([first, second], codes, np.full(2, 0.5))
        np.testing.assert_allclose(found, [plain, 1 - plain], atol=1e-5)


def test_mvshs_graph_joins_neighbours_under_the_geometric_mean_distance():
    merged = np.sqrt(cdist(POINTS[0], POINTS[0]) * cdist(POINTS[1], POINTS[1])) + np.diag(np.full(80, np.inf))
    near = merged <= np.sort(merged, axis=1)[:, [4]]
    plain = (near | near.T) * np.exp(-((merged / merged[near].mean()) ** 2))
    np.testing.assert_allclose(mvsh.merged_graph([POINTS[0], 9 * POINTS[1]], 5).toarray(), plain, atol=1e-9)


def test_strong_decorrelation_gives_mvsh_uncorrelated_projections():
    projections = MVSH(4, decorrelation=1e6, random_state=0).fit(VIEWS).project_joint(VIEWS)
    np.testing.assert_allclose(np.corrcoef(projections.T), np.eye(4), atol=1e-3)


@pytest.mark.parametrize("rank", [2, 6])
def test_batchs_latent_step_is_balanced_orthogonal_and_optimal(rng, rank):
    target = rng.standard_normal((30, rank)) @ rng.standard_normal((rank, 6))
    latent = batch.balanced_orthogonal(target, rng)
    np.testing.assert_allclose(latent.T @ latent, 30 * np.eye(6), atol=1e-9)
    np.testing.assert_allclose(latent.sum(axis=0), 0, atol=1e-9)
    assert np.vdot(latent, target) == pytest.approx(
        30**0.5 * np.linalg.norm(target - target.mean(axis=0), "nuc")
    )


def test_batch_gives_each_class_a_code_of_its_own():
    codes = BATCH(16, random_state=0).fit(VIEWS, LABELS).codes_
    assert precision(codes, LABELS, codes, LABELS, k=20) == 1


def test_dlfhs_pass_is_the_plain_update_and_lowers_the_loss(rng):
    codes, others = signs(rng.standard_normal((80, 8))), signs(rng.standard_normal((12, 8)))
    similar, scale, plain = SIMILAR[:, :12], 0.75, codes.copy()
    for bit in range(8):
        gradient = scale * (similar - expit(scale * plain @ others.T)) @ others[:, bit]
        plain[:, bit] = np.where(gradient + 12 * scale**2 / 4 * plain[:, bit] >= 0, 1, -1)
    np.testing.assert_array_equal(dlfh.update_codes(codes, others, similar, scale), plain)
    before, after = (scale * one @ others.T for one in (codes, plain))
    assert np.sum(np.logaddexp(0, after) - similar * after) < np.sum(
        np.logaddexp(0, before) - similar * before
    )


# Bits, protocol, mAP's cutoff, and the least score in each direction: 0.01 to 0.04 below the mean.
# Chance is 0.17 at a cutoff of 50, and 0.11 without one.
FLOORS = {
    "qch": (32, "per-modality", 50, (0.245, 0.35)),
    "cbh": (32, "per-modality", 50, (0.215, 0.32)),
    "kshcv": (32, "per-modality", 50, (0.255, 0.52)),
    "smh": (32, "per-modality", 50, (0.255, 0.50)),
    "crh": (24, "per-modality", 50, (0.23, 0.38)),
    "mlbe": (8, "per-modality", 50, (0.22, 0.52)),
    "chmis": (32, "joint", 50, (0.61,)),
    "mvsh": (32, "joint", 50, (0.60,)),
    "scratch": (32, "unified", None, (0.385, 0.745)),
    "batch": (32, "unified", None, (0.39, 0.745)),
    "dlfh": (32, "unified", None, (0.335, 0.69)),
}


@pytest.fixture(scope="module")
def wiki(shared_data):
    return read_features(shared_data / "wiki" / "wiki.mat")


def joint_ranking(model, data, split):
    sides = data.take(split.test), data.take(split.train)
    codes = (model.encode_joint(list(side.views)) for side in sides)
    return Ranking(*codes, *(side.labels for side in sides), split.seed)


@pytest.mark.slow
@pytest.mark.parametrize("method", FLOORS)
def test_the_defaults_reach_their_floor_on_wikis_standard_split(wiki, method):
    (n_bits, protocol, cutoff, floors), scores = FLOORS[method], []
    for seed in range(3):
        split = make_split(wiki, seed)
        model = fit_on(make_model(method, n_bits=n_bits, random_state=seed), wiki, split)
        found = (
            [joint_ranking(model, wiki, split)]
            if protocol == "joint"
            else rankings(model, wiki, split, protocol)
        )
        scores.append([one.mean_average_precision(cutoff)[0] for one in found])
    assert np.all(np.mean(scores, axis=0) >= floors), scores
