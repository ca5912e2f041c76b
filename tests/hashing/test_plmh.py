import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from crossbits.hashing.plmh.model import PLMH
from crossbits.hashing.stored import StoredModel, model_state
from crossbits.utils.serialise import serialise
from tests.hashing.toy_views import classes, cross_map, held_out_map


def rings(n_items, rng):
    labels = rng.integers(3, size=n_items)
    angles = rng.uniform(0, 2 * np.pi, (2, n_items))
    radii = 1 + labels + 0.1 * rng.standard_normal((2, n_items))
    return list(np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=2)), labels


def xor(n_items, rng):
    labels = rng.integers(2, size=n_items)
    sides = rng.choice([-1, 1], (2, n_items))
    corners = np.stack([sides, sides * (2 * labels - 1)], axis=2)
    return list(corners + 0.3 * rng.standard_normal(corners.shape)), labels


@pytest.mark.parametrize("toy", [rings, xor])
def test_anchors_separate_what_one_linear_map_cannot(toy):
    views, labels = toy(600, np.random.default_rng(0))
    assert held_out_map(PLMH(8, random_state=0), views, labels) > 0.9
    assert held_out_map(PLMH(8, n_anchors=1, random_state=0), views, labels) < 0.7


@pytest.mark.parametrize("supervision", ["labels", "share", "pairing", "share of pairing", "half labelled"])
def test_each_kind_of_supervision_learns(supervision):
    views, labels = classes(600)
    given = {"labels": labels, "share": labels, "half labelled": [[y] if y < 3 else [] for y in labels]}
    share = {"share": 0.02, "share of pairing": 0.5}.get(supervision, 1.0)
    model = PLMH(16, pair_share=share, random_state=0)
    assert held_out_map(model, views, labels, given=given.get(supervision)) > 0.75


def test_a_hundred_classes_in_mixed_units():
    views, labels = classes(1500, n_classes=100, widths=(60, 40))
    rng = np.random.default_rng(0)
    views = [rows * 10 ** rng.uniform(-4, 4, rows.shape[1]) - 50 for rows in views]
    assert held_out_map(PLMH(64, random_state=0), views, labels) > 0.6


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y,
        lambda y: y[:, None],
        lambda y: [f"class {value}" for value in y],
        lambda y: [[value] for value in y.tolist()],
        lambda y: np.eye(6)[y],
        lambda y: scipy.sparse.csr_array(np.eye(6)[y]),
    ],
)
def test_unpaired_sets_of_different_sizes_share_their_classes(form):
    (images, texts), labels = classes(700)
    # Class 0 is missing on one side, so numbering each side's classes apart would shift them.
    left, right = np.arange(250), 250 + np.flatnonzero(labels[250:450] > 0)
    model = PLMH(16, random_state=0).fit(
        [images[left], texts[right]], [form(labels[left]), form(labels[right])]
    )
    new = 450 + np.flatnonzero(labels[450:] > 0)
    assert cross_map(model, [images[new], texts[new]], labels[new]) > 0.85


def test_three_views_meet_in_one_space():
    views, labels = classes(450, widths=(20, 12, 16))
    model = PLMH(16, random_state=0).fit([rows[:300] for rows in views], labels[:300])
    for pair in [(0, 1), (0, 2), (1, 2)]:
        assert cross_map(model, [rows[300:] for rows in views], labels[300:], pair) > 0.85


@pytest.mark.parametrize("labelled", [True, False])
def test_the_first_bits_are_the_shorter_code(labelled):
    views, labels = classes(300)
    long, short = (PLMH(bits, random_state=3).fit(views, labels if labelled else None) for bits in (24, 8))
    assert long.objective_[:8] == short.objective_
    for view in (0, 1):
        np.testing.assert_array_equal(long.encode(views[view], view)[:, :1], short.encode(views[view], view))


def test_settings_follow_the_supervision_unless_given():
    views, labels = classes(300)
    assert PLMH(1).fit(views, labels).settings_["ridge"] < PLMH(1).fit(views).settings_["ridge"]
    sampled = PLMH(1, pair_share=0.001)
    assert sampled.fit(views, labels).settings_["ridge"] == pytest.approx((1, 20 / 12))
    assert sampled.set_params(use_pairing=False).fit(views, labels).settings_ == PLMH(1).fit(views).settings_
    assert PLMH(1, ridge=(1, 30)).fit(views).settings_["ridge"] == (1, 30)


def test_pair_share_is_the_share_of_pairs_observed():
    views, labels = classes(100)
    model = PLMH(1, pair_share=0.1, use_pairing=False, random_state=0)
    weights = model.fit(views, labels).pair_weights(np.arange(100), 0)
    assert np.count_nonzero(weights) == 1000
    assert ((weights > 0) == (labels[:, None] == labels))[weights != 0].all()
    assert weights.sum() == pytest.approx(0, abs=1e-9)
    unbalanced = PLMH(1, balance=False).fit(views, labels).pair_weights(np.arange(100), 0)
    assert np.ptp(np.abs(unbalanced)) == 0


def test_the_pairing_adds_each_item_with_itself_and_each_pair_swapped():
    views, labels = classes(100)
    sampled, extended = (
        PLMH(1, pair_share=0.02, use_pairing=used, random_state=0)
        .fit(views, labels)
        .pair_weights(np.arange(100), 0)
        for used in (False, True)
    )
    np.testing.assert_array_equal(np.sign(extended), np.sign(np.sign(sampled + sampled.T) + np.eye(100)))
    assert np.ptp(extended[extended > 0]) == 0
    assert extended[extended > 0].sum() == pytest.approx(100)


def test_labels_beyond_the_sampled_pairs_change_nothing():
    views, labels = classes(200)
    model = PLMH(8, pair_share=0.002, random_state=0)
    expected = model.fit(views, labels).project_joint(views)
    weights = model.pair_weights(np.arange(200), 0)
    unobserved = np.count_nonzero(weights, axis=1) == 1  # paired with itself alone
    assert unobserved.sum() > 50
    changed = np.where(unobserved, (labels + 1) % 6, labels)
    np.testing.assert_array_equal(model.fit(views, changed).project_joint(views), expected)


def test_anchors_are_distinct_training_items():
    views, labels = classes(200)
    model = PLMH(2, n_anchors=9).fit([views[0] * 1000 + 7, np.tile(views[1][:4], (50, 1))], labels)
    assert [len(np.unique(anchors, axis=0)) for anchors in model.anchors_] == [9, 4]
    assert len(model.anchors_[1]) == 4
    assert all((views[0] * 1000 + 7 == anchor).all(axis=1).any() for anchor in model.anchors_[0])


def test_ten_items_get_codes_that_find_their_class():
    views, _ = classes(10)
    labels = np.arange(10) % 2
    assert cross_map(PLMH(64, random_state=0).fit(views, labels), views, labels) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "parameters",
    [
        {"n_anchors": 1000, "n_nearest_anchors": 1000, "n_neighbors": 1000},
        {"n_anchors": 1, "n_nearest_anchors": 1, "n_neighbors": 1, "max_iter": 1},
        {"mu": 0, "eta": 0, "alpha": 0, "tol": 0},
        {"mu": 1e6, "eta": 1e9, "alpha": 1e6},
        {"ridge": 1e-9, "pair_share": 1e-9},
        {"ridge": 1e12, "tol": 100},
    ],
)
@pytest.mark.parametrize("data", ["plain", "two items", "one feature"])
def test_extremes_give_finite_projections(parameters, data):
    views, labels = classes(2 if data == "two items" else 40)
    views[1] = views[1][:, :1] if data == "one feature" else views[1]
    model = PLMH(12, random_state=0, **parameters).fit(views, labels)
    assert np.isfinite(model.objective_).all()
    assert np.isfinite(model.project_joint(views)).all()


@pytest.mark.slow
def test_20000_items_train_and_encode_without_an_n_by_n_matrix():
    views, labels = classes(20_000, widths=(6, 5))
    tracemalloc.start()
    try:
        model = PLMH(8, n_anchors=10, random_state=0).fit(views, labels)
        model.encode(views[0], 0)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20_000**2  # less than a byte a pair
    assert cross_map(model, [rows[:600] for rows in views], labels[:600]) > 0.6


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_anchors": 0}, "n_anchors must be"),
        ({"n_nearest_anchors": 1.5}, "n_nearest_anchors must be"),
        ({"pair_share": 0}, "pair_share must be"),
        ({"pair_share": 2}, "at most 1"),
        ({"ridge": 0}, "ridge must be"),
        ({"ridge": 1e-20}, "singular"),
        ({"ridge": (1, 2, 3)}, "one a view"),
        ({"alpha": -1}, "alpha must be"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        PLMH(**parameters).fit(*classes(20))


def test_supervision_that_ties_nothing_is_explained():
    (images, texts), labels = classes(20)
    with pytest.raises(ValueError, match="one entry per view"):
        PLMH().fit([images, texts[:15]])
    with pytest.raises(ValueError, match=r"labels have \[20, 20\]"):
        PLMH().fit([images, texts[:15]], [labels, labels])
    with pytest.raises(ValueError, match="shares no label"):
        PLMH().fit([images, texts], [labels, labels + 10])
    with pytest.raises(ValueError, match="same columns"):
        PLMH().fit([images, texts], [np.eye(6)[labels], np.eye(7)[labels]])
    with pytest.raises(ValueError, match="pair_share asks for 12,500,000"):
        PLMH(pair_share=0.5).fit(*classes(5000))


def test_pair_weights_refuse_what_was_not_learned_or_kept():
    model = PLMH(4).fit(*classes(20))
    with pytest.raises(ValueError, match="at most 4"):
        model.pair_weights([0], 5)
    with pytest.raises(ValueError, match="from 0 to 19"):
        model.pair_weights([20], 1)
    arrays = {}
    with pytest.raises(ValueError, match="fit it again"):
        StoredModel(serialise(model_state(model), arrays), arrays).estimator.pair_weights([0], 1)


@pytest.mark.parametrize(("share", "floors"), [(1.0, (0.22, 0.66)), (0.001, (0.245, 0.51))])
@pytest.mark.slow
def test_wiki_at_16_bits(share, floors, shared_data):
    wiki = scipy.io.loadmat(shared_data / "wiki" / "wiki.mat")
    train, test = ([wiki[f"{view}_{part}"] for view in "IT"] for part in ("tr", "te"))
    database = train, wiki["L_tr"].ravel()
    models = [PLMH(16, pair_share=share, random_state=seed).fit(*database) for seed in range(3)]
    for pair, least in zip([(0, 1), (1, 0)], floors, strict=True):
        assert (
            np.mean([cross_map(model, test, wiki["L_te"].ravel(), pair, database) for model in models])
            >= least
        )
