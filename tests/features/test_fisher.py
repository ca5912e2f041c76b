from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.special import logsumexp
from scipy.stats import norm

from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import CommonSpace
from crossbits.features.fisher import FisherVectors, PatchMixture, fisher_patches
from crossbits.utils.arrays import unit_rows


def test_a_fisher_vector_is_the_likelihoods_gradient():
    rng = np.random.default_rng(0)
    patches = np.hstack([rng.normal(size=(40, 3)), np.zeros((40, 2))])  # all in the middle, so weighted alike
    shares, means, spreads = np.array([0.3, 0.7]), rng.normal(size=(2, 5)), rng.uniform(1, 2, (2, 5))

    def log_likelihood(step):
        # Steps are in units of each spread, which is the Fisher information's scaling.
        shift, stretch = np.hsplit(step / np.sqrt(shares)[:, None], 2)
        logs = norm.logpdf(patches[:, None], means + shift * spreads, spreads * (1 + stretch / 2**0.5))
        return logsumexp(logs.sum(axis=2) + np.log(shares), axis=1).sum()

    steps = 1e-6 * np.eye(20).reshape(20, 2, 10)
    gradient = np.array([log_likelihood(step) - log_likelihood(-step) for step in steps])
    found = PatchMixture(np.zeros(5), np.eye(5), shares, means, spreads**2).fisher_vector(patches)
    np.testing.assert_allclose(found, unit_rows(np.sign(gradient) * np.sqrt(np.abs(gradient))), atol=1e-5)


def scene(seed, upper, lower):
    halves = np.repeat([upper, lower], 40, axis=0)[:, None]
    noise = np.random.default_rng(seed).normal(0, 12, (80, 80, 1))
    return Image.fromarray((halves + noise).clip(0, 255).astype(np.uint8))


def test_it_tells_where_the_colours_lie_which_a_histogram_cannot():
    blue, green = (60, 90, 220), (40, 150, 40)
    layouts = [(blue, green), (green, blue)] * 4
    patches = [fisher_patches(scene(seed, *layout), 80) for seed, layout in enumerate(layouts)]
    fisher = FisherVectors.learn(patches, seed=0)
    vectors = np.array([fisher.whole_vector(found) for found in patches])
    first_axis = fisher.with_axes(vectors, 8, seed=0).shortened(vectors)[:, 0]
    assert len(set(np.sign(first_axis) * np.tile([1, -1], 4))) == 1


@pytest.mark.parametrize("size", [(1, 1), (400, 3), (90, 60)])
def test_a_blank_or_thin_picture_has_a_finite_vector(size):
    fisher = FisherVectors.learn([fisher_patches(scene(0, (200, 0, 0), (0, 0, 200)), 160)], seed=0)
    vector = fisher.whole_vector(fisher_patches(Image.new("RGB", size, "white"), 160))
    assert vector.shape == (fisher.length,) and np.linalg.norm(vector) == pytest.approx(1)


def test_the_common_space_keeps_what_the_views_share_however_faint():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(600, 4))
    views = [np.hstack([shared, 3 * rng.normal(size=(600, width))]) + 5 for width in (10, 6)]
    space = CommonSpace.learn(*(view[:500] for view in views), n_axes=8)
    pictures, texts = (unit_rows(space.project(rows[500:], view)) for view, rows in enumerate(views))
    assert np.mean((texts @ pictures.T).argmax(axis=1) == np.arange(100)) > 0.9


def test_a_picture_with_many_captions_counts_once_towards_a_common_space():
    rng, encoder = np.random.default_rng(0), ClassicEncoder.from_settings({})
    pictures, texts = rng.normal(size=(2, 200, 6))
    assert encoder.learn_pairs(pictures, texts).space
    assert encoder.learn_pairs(pictures[np.arange(200) // 5], texts).space is None
    assert replace(encoder, n_common_axes=0).learn_pairs(pictures, texts).space is None


@pytest.mark.parametrize("settings", [{"fisher": 0}, {"colour": False}, {"sampling": "keypoint"}])
def test_the_papers_settings_leave_fisher_vectors_out(settings):
    assert ClassicEncoder.from_settings(settings).n_fisher == 0 < ClassicEncoder.from_settings({}).n_fisher


@pytest.mark.parametrize(
    ("settings", "message"), [({"fisher": -1}, "from 0 to 512"), ({"fisher": 8, "colour": False}, "colours")]
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        ClassicEncoder.from_settings(settings)
