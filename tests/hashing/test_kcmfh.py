import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.kernel_ridge import KernelRidge

from crossbits import KCMFH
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
    codes = KCMFH(256, random_state=0).fit(views, labels).codes_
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


def test_a_stored_model_stops_growing_with_the_items():
    model = KCMFH(8, random_state=0).fit(*make_views(2600, widths=(4, 3)))
    assert [function.landmarks.shape for function in model.hash_functions_] == [(2500, 4), (2500, 3)]
