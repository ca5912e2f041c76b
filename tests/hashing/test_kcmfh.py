import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.spatial.distance import pdist, squareform
from sklearn.kernel_ridge import KernelRidge

from crossbits import KCMFH, evaluation as ev
from crossbits.collection import Collection
from crossbits.collection.change.training import new_model
from crossbits.hashing.cmfh.kcmfh import RankingHash, expected_precision
from crossbits.hashing.common.hash_functions import fit_kernel_hash
from tests.hashing.synthetic import hamming, held_out_precision, make_views

VIEWS, LABELS = make_views()


def test_with_no_detail_an_item_has_its_classes_codeword():
    model = KCMFH(24, detail=0, random_state=0).fit(VIEWS, LABELS)
    np.testing.assert_array_equal(model.codes_, np.packbits(model.class_codes_ > 0, axis=1)[LABELS])


def test_codewords_are_balanced_and_far_apart():
    words = KCMFH(16, random_state=0).fit(*make_views(n_classes=10)).class_codes_
    assert not words.sum(axis=0).any()
    packed = np.packbits(words > 0, axis=1)
    assert hamming(packed, packed)[np.triu_indices(10, 1)].min() >= 7


def test_items_of_a_class_differ_and_the_nearer_codes_are_the_nearer_items():
    views, labels = make_views(n_classes=2, noise=0.1)
    codes = KCMFH(256, detail=0.5, random_state=0).fit(views, labels).codes_
    distances = hamming(codes[labels == 0], codes[labels == 0])
    assert len(np.unique(codes, axis=0)) > 80
    assert distances.max() < hamming(codes[labels == 0], codes[labels == 1]).min()
    assert np.corrcoef(squareform(distances), pdist(np.hstack(views)[labels == 0]))[0, 1] > 0.4


def test_the_kernel_separates_rings_that_no_line_can():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    angles = rng.uniform(0, 2 * np.pi, (2, 400))
    radii = 1 + 3 * labels + rng.normal(0, 0.15, (2, 400))
    views = [r[:, None] * np.column_stack([np.cos(a), np.sin(a)]) for r, a in zip(radii, angles, strict=True)]
    assert held_out_precision(KCMFH(8, random_state=0), views, labels, 300).min() > 0.95
    assert held_out_precision(KCMFH(8, hash_function="ridge", random_state=0), views, labels, 300).max() < 0.7


def test_the_kernel_hash_is_kernel_ridge_regression_on_signed_roots():
    features, targets = VIEWS[0][:100], VIEWS[1][:100]
    function = fit_kernel_hash(features, targets, np.arange(100), ridge=0.3, width=0.7)
    roots = np.sign(VIEWS[0]) * np.sqrt(np.abs(VIEWS[0]))
    mean_distance = np.mean(np.sum((roots[:100, None] - roots[:100]) ** 2, axis=2))
    peer = KernelRidge(alpha=0.3, kernel="rbf", gamma=1 / (0.7 * mean_distance))
    expected = peer.fit(roots[:100], targets - targets.mean(axis=0)).predict(roots[100:]) + targets.mean(
        axis=0
    )
    np.testing.assert_allclose(function(VIEWS[0][100:]), expected, atol=1e-5)


@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_landmarks_that_cover_every_distinct_row_lose_nothing(ridge):
    features = np.tile(VIEWS[0][:30], (80, 1))  # More rows than one block holds.
    targets = np.tile(VIEWS[1][:30], (80, 1))
    sparing = fit_kernel_hash(features, targets, np.arange(45), ridge * 80, width=0.5)
    exact = fit_kernel_hash(features[:30], targets[:30], np.arange(30), ridge, width=0.5)
    np.testing.assert_allclose(sparing(VIEWS[0]), exact(VIEWS[0]), atol=1e-4)


@pytest.mark.parametrize("hash_function", ["kernel", "ranking"])
@pytest.mark.slow
def test_a_stored_model_stops_growing_with_the_items(hash_function):
    model = KCMFH(8, hash_function=hash_function, random_state=0).fit(*make_views(2600, widths=(4, 3)))
    kernels = [getattr(function, "scores", function) for function in model.hash_functions_]
    assert [kernel.landmarks.shape for kernel in kernels] == [(2500, 4), (2500, 3)]


def test_auto_ranks_only_where_each_of_a_few_classes_is_one_code():
    def ranks(labels, **parameters):
        return isinstance(KCMFH(8, **parameters).fit(VIEWS, labels).hash_functions_[0], RankingHash)

    assert ranks(LABELS)
    assert ranks([None, *LABELS[1:].tolist()])
    assert not ranks(LABELS, detail=0.5)
    assert not ranks([[label, 4 + item % 3] for item, label in enumerate(LABELS.tolist())])
    assert not ranks(np.arange(160) % 33)
    with pytest.raises(ValueError, match="at most 32 classes, got 33"):
        ranks(np.arange(160) % 33, hash_function="ranking")


def test_the_expected_precision_is_that_of_shuffled_ties():
    agreements, sizes = np.array([4.0, 2, 2, -6]), np.array([200, 100, 300, 400])
    chances, rng = np.array([0.4, 0.3, 0.2, 0.1]), np.random.default_rng(0)
    stored = np.repeat(np.arange(4), sizes)
    hits = stored[np.argsort(rng.random(1000) - agreements[stored])] == np.arange(4)[:, None]
    precisions = (hits * hits.cumsum(axis=1) / np.arange(1, 1001)).sum(axis=1) / sizes
    expected = expected_precision(agreements, chances, sizes.astype(float))
    assert expected == pytest.approx(chances @ precisions, abs=0.01)


def ten_class_ranking(n_bits):
    return KCMFH(n_bits, random_state=0).fit(*make_views(n_classes=10)).hash_functions_[0]


def test_a_code_puts_the_likeliest_classes_in_order():
    function, rng = ten_class_ranking(64), np.random.default_rng(0)
    scores = rng.permuted(np.tile([0.5, 0.3, 0.15, 0.05, 0, 0, 0, 0, 0, 0], (200, 1)), axis=1)
    agreements = function.signs(scores) @ function.codewords.T
    by_score = np.take_along_axis(agreements, np.argsort(-scores, axis=1), axis=1)
    assert (
        np.mean((np.diff(by_score[:, :3]) < 0).all(axis=1) & (by_score[:, 2] > by_score[:, 3:].max(1))) > 0.95
    )


def test_a_surer_item_lies_nearer_its_codeword():
    function, sureness = ten_class_ranking(64), np.array([0.15, 0.25, 0.4, 1])
    scores = np.column_stack([sureness, np.tile((1 - sureness[:, None]) / 9, 9)])
    assert (np.diff(function.signs(scores) @ function.codewords[0]) > 0).all()


def test_the_search_that_stored_models_encode_by_does_not_change():
    function = RankingHash(None, hadamard(32, float)[[1, 6, 11, 21, 28]], np.array([10.0, 25, 30, 45, 70]))
    scores = np.array(
        [[0.5, 0.3, 0.1, 0.07, 0.03], [0.21, 0.17, 0.26, 0.13, 0.23], [-0.1, 0.02, 0.05, 0.9, 0.13]]
    )
    assert np.packbits(function.signs(scores) > 0).tobytes().hex() == "8aeac2abb126a3e2a5a55e5a"


def test_a_heavy_penalty_leaves_the_classes_apart():
    assert held_out_precision(KCMFH(16, ridge=1e6, random_state=0), VIEWS, LABELS, 120).min() > 0.9


def test_a_collection_keeps_the_detail_that_finds_single_items():
    collection = Collection.sample()
    codes = collection.with_model(new_model(collection._corpus.encoder, "kcmfh", 128, 0)).model.codes_
    assert len(np.unique(codes, axis=0)) > len(codes) / 2


@pytest.mark.parametrize(("n_bits", "floors"), [(16, (0.40, 0.77)), (128, (0.41, 0.77))])
@pytest.mark.slow
def test_wiki_with_a_random_quarter_as_queries(n_bits, floors, shared_data):
    wiki = ev.read_features(shared_data / "wiki" / "wiki.mat")
    results = ev.evaluate(wiki, ["kcmfh", "scratch"], [n_bits], runs=3, test_share=0.25, metrics=["map"])
    ours, theirs = np.reshape([one.mean for one in results], (2, 2))
    assert (ours >= floors).all() and (ours > theirs).all(), (ours, theirs)


@pytest.mark.slow
def test_wiki_texts_find_pictures_that_were_not_trained_on(shared_data):
    wiki = ev.read_features(shared_data / "wiki" / "wiki.mat")
    _, text_to_image = ev.evaluate(wiki, ["kcmfh"], [64], runs=3, protocols=["unseen"])
    assert text_to_image.mean >= 0.45
