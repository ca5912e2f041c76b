"""What CMFH, UCMFH, SCMFH and KCMFH promise beyond the contract of every method."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io
from threadpoolctl import threadpool_info, threadpool_limits

from crossbits import CMFH, KCMFH, SCMFH, UCMFH
from crossbits.collection import model_bytes
from crossbits.collection.store.packing import unpack_serialised
from crossbits.hashing.stored import StoredModel
from tests.hashing.synthetic import held_out_precision, make_views, precision, ranked

FAMILY = (CMFH, UCMFH, SCMFH, KCMFH)
every_member = pytest.mark.parametrize("Model", FAMILY)
supervised = pytest.mark.parametrize("Model", [SCMFH, KCMFH])
VIEWS, LABELS = make_views()


@every_member
def test_the_objective_never_rises_and_a_short_fit_is_the_start_of_a_long_one(Model):
    short, long = (Model(8, max_iter=steps, tol=0, random_state=0).fit(VIEWS, LABELS) for steps in (3, 25))
    assert (short.n_iter_, long.n_iter_) == (3, 25)
    assert short.objective_ == long.objective_[:3]
    assert (np.diff(long.objective_) <= 1e-9 * long.objective_[0]).all()
    assert long.objective_[-1] < long.objective_[0]


@every_member
def test_tol_stops_at_the_first_small_step(Model):
    objective = np.array(Model(8, max_iter=200, tol=0.02, random_state=0).fit(VIEWS, LABELS).objective_)
    falls = -np.diff(objective) / objective[1:]
    assert falls[-1] < 0.02 <= falls[:-1].min(initial=1)


@pytest.mark.parametrize(
    ("Model", "hash_function"), [(Model, name) for Model in FAMILY for name in Model.hash_function_choices]
)
@pytest.mark.parametrize("rotate", [True, False])
def test_every_hash_function_reaches_the_unified_codes_from_any_of_three_views(Model, hash_function, rotate):
    views, labels = make_views(widths=(20, 12, 15))
    model = Model(6, hash_function=hash_function, rotate=rotate, random_state=0)
    model.fit([view[:120] for view in views], labels[:120])
    model = StoredModel(*unpack_serialised(model_bytes(model))).estimator
    first, second, third = (view[120:] for view in views)
    for given in ([first, None, None], [None, second, None], [first, None, third]):
        assert precision(model.encode_joint(given), labels[120:], model.codes_, labels[:120]) > 0.8


@every_member
def test_a_views_unit_does_not_change_the_codes(Model):
    rescaled = [VIEWS[0] * 2.0**60, VIEWS[1] * 2.0**-60]
    expected = Model(16, random_state=0).fit(VIEWS, LABELS)
    model = Model(16, random_state=0).fit(rescaled, LABELS)
    np.testing.assert_array_equal(model.codes_, expected.codes_)
    np.testing.assert_array_equal(model.encode(rescaled[0], 0), expected.encode(VIEWS[0], 0))


@every_member
def test_one_wild_column_and_a_huge_offset_do_not_drown_the_rest(Model):
    noise = 1e9 * np.random.default_rng(0).standard_normal((160, 1))
    views = [np.hstack([VIEWS[0], noise]), VIEWS[1] + 1e9]
    assert held_out_precision(Model(16, random_state=0), views, LABELS, 120).min() > 0.9


@every_member
def test_a_hundred_classes_of_four_items(Model):
    views, labels = make_views(600, widths=(80, 40), n_classes=100, noise=3)
    assert held_out_precision(Model(random_state=0), views, labels, 400, k=4).min() > 0.85


EXTREMES = [
    {"gamma": 0},
    {"gamma": 1e6, "max_iter": 3, "tol": 0},
    {"mu": 0, "gamma": 0},
    {"mu": 1e8},
    {"mu": 1e-8},
    {"C": 1e-8},
    {"C": 1e8},
    {"ridge": 0, "hash_function": "kernel", "kernel_width": 1e6},
    {"ridge": 0, "hash_function": "ridge"},
    {"ridge": 1e9, "kernel_width": 1e-9},
    {"view_weights": (1e-6, 1e6)},
    {"view_weights": (0, 1), "gamma": 0},
    {"whiten": 1, "scaling": "columns"},
    {"detail": 1e6},
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("Model", "settings"),
    [
        (Model, extreme)
        for Model in FAMILY
        for extreme in EXTREMES
        if set(extreme) <= set(Model().get_params())
    ],
)
def test_extreme_settings_give_finite_values(Model, settings):
    views = [view[:40] for view in VIEWS]
    model = Model(48, random_state=0, **settings).fit(views, LABELS[:40])
    assert np.isfinite(model.objective_).all()
    assert np.isfinite(model.project_joint(views)).all()
    assert np.isfinite(model.project(views[0], 0)).all()


@pytest.mark.parametrize(
    ("Model", "name", "value"),
    [
        (UCMFH, "mu", -1),
        (UCMFH, "gamma", float("nan")),
        (UCMFH, "view_weights", (1, 2, 3)),
        (UCMFH, "view_weights", (1, -1)),
        (UCMFH, "view_weights", (0, 0)),
        (UCMFH, "whiten", 2),
        (UCMFH, "scaling", "standard"),
        (UCMFH, "max_iter", 0),
        (UCMFH, "rotate", "no"),
        (UCMFH, "random_state", -1),
        (SCMFH, "C", 0),
        (SCMFH, "solver", "quadprog"),
        (SCMFH, "init", "svd"),
        (SCMFH, "hash_function", "w"),
        (KCMFH, "detail", -0.5),
        (KCMFH, "kernel_width", 0),
    ],
)
def test_a_bad_parameter_is_named(Model, name, value):
    with pytest.raises(ValueError, match=f"{name} must .* got"):
        Model(**{name: value}).fit(VIEWS, LABELS)


@supervised
def test_unlabelled_items_join_their_class(Model):
    labels = [[label] if item < 60 else [] for item, label in enumerate(LABELS)]
    codes = Model(16, random_state=0).fit(VIEWS, labels).codes_
    assert precision(codes[60:], LABELS[60:], codes[:60], LABELS[:60]) > 0.9


@supervised
def test_an_item_of_two_classes_lies_near_both(Model):
    rng = np.random.default_rng(0)
    members = np.eye(6, dtype=int)[np.arange(150) % 6]
    members[:12] = [1, 1, 0, 0, 0, 0]
    codes = Model(64, random_state=0).fit([rng.standard_normal((150, 5)) for _ in range(2)], members).codes_
    neighbours = members[12:][ranked(codes[:12], codes[12:])[:, :40]]
    assert neighbours[..., :2].sum(axis=2).mean() > 0.8
    assert neighbours[..., :2].mean(axis=(0, 1)).min() > 0.2


@supervised
@pytest.mark.parametrize("labels", [["cat"] * 160, [[]] * 160])
def test_labels_that_tell_nothing_apart_are_refused(Model, labels):
    with pytest.raises(ValueError, match="at least 2 classes"):
        Model().fit(VIEWS, labels)


def test_an_interrupted_fit_leaves_the_earlier_model_whole():
    def stop(done, most, objective):
        raise KeyboardInterrupt

    model = UCMFH(8, random_state=0).fit(VIEWS)
    with pytest.raises(KeyboardInterrupt):
        model.fit(VIEWS[::-1], callback=stop)
    np.testing.assert_array_equal(model.encode_joint(VIEWS), model.codes_)


def test_overlapping_fits_agree_and_give_the_blas_threads_back():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        codes = list(pool.map(lambda _: SCMFH(8, random_state=0).fit(VIEWS, LABELS).codes_, range(8)))
        after = threadpool_info()
    assert all(library in after for library in before)
    assert len(np.unique(codes, axis=0)) == 1


def test_scipys_blas_is_limited_too_though_it_is_loaded_later():
    script = """
from threadpoolctl import threadpool_info
import numpy
from crossbits.utils.threads import one_blas_thread
with one_blas_thread():
    import scipy.linalg
    with one_blas_thread():
        print({library["num_threads"] for library in threadpool_info()})
print(len({library["num_threads"] for library in threadpool_info()}))
"""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["{1}", "1"], done.stderr


@every_member
@pytest.mark.slow
def test_all_six_handwritten_views_find_the_digit_from_300_items(Model, shared_data):
    stored = scipy.io.loadmat(next((shared_data / "handwritten").glob("*.mat")))
    order = np.random.default_rng(0).permutation(2000)
    seen, unseen, digits = order[:300], order[300:600], stored["y"].ravel()
    views = list(stored["X"].ravel())
    model = Model(32, random_state=0).fit([view[seen] for view in views], digits[seen])
    scores = [
        precision(model.encode(view[unseen], t), digits[unseen], model.codes_, digits[seen])
        for t, view in enumerate(views)
    ]
    # Chance is 0.1. The weakest view has six features.
    assert min(scores) > 0.35
    assert np.mean(scores) > 0.6


@pytest.mark.parametrize(
    ("model", "cutoff", "floors"),
    [
        (UCMFH(16), 50, (0.23, 0.585)),
        (UCMFH(64), 50, (0.235, 0.615)),
        (SCMFH(64), 50, (0.24, 0.65)),
        (KCMFH(16), None, (0.40, 0.76)),
        (KCMFH(128), None, (0.41, 0.76)),
    ],
    ids=str,
)
@pytest.mark.slow
def test_wiki_mean_average_precision_on_the_unified_codes(model, cutoff, floors, shared_data):
    wiki = scipy.io.loadmat(shared_data / "wiki" / "wiki.mat")
    scores = np.zeros((3, 2))
    for seed in range(3):
        model.set_params(random_state=seed).fit([wiki["I_tr"], wiki["T_tr"]], wiki["L_tr"].ravel())
        for view, name in enumerate(["I_te", "T_te"]):
            order = ranked(model.encode(wiki[name], view), model.codes_)[:, :cutoff]
            hits = wiki["L_tr"].ravel()[order] == wiki["L_te"].reshape(-1, 1)
            precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
            scores[seed, view] = np.mean((precisions * hits).sum(axis=1) / np.maximum(hits.sum(axis=1), 1))
    assert (scores.mean(axis=0) >= floors).all(), scores
