import numpy as np
import pytest

from crossbits.features.pictures import decode_picture
from crossbits.features.sift import dense_sift
from crossbits.features.visual_words import SiftSettings, VisualWords, extract_descriptors
from tests.sources import TITLES, picture


@pytest.mark.parametrize("orientation", range(8))
def test_a_ramp_votes_for_its_own_orientation(orientation):
    y, x = np.mgrid[:96, :96]
    angle = orientation * np.pi / 4
    found = dense_sift(128 + np.cos(angle) * (x - 48) + np.sin(angle) * (y - 48), cell=8)
    middle = found.values[np.abs(found.places[:, :2] - 48).max(axis=1).argmin()].reshape(16, 8)
    np.testing.assert_allclose(middle[:, orientation], 1 / 4, atol=2e-3)


def test_moving_a_picture_by_a_cell_moves_its_descriptors():
    grey = np.pad(np.random.default_rng(0).uniform(0, 255, (24, 24)), 48)
    before, after = dense_sift(grey, 8), dense_sift(np.roll(grey, 8, axis=1), 8)
    np.testing.assert_allclose(after.values, before.values, atol=1e-3)
    np.testing.assert_array_equal(after.places, before.places + np.array([8, 0, 0]))


@pytest.mark.parametrize(
    ("sampling", "colour", "width"), [("both", 1, 140), ("dense", 0, 16), ("keypoint", 1, 124)]
)
def test_a_histogram_counts_nearest_words_and_ignores_the_pictures_size(sampling, colour, width):
    settings = SiftSettings(sampling, 16, colour)
    pictures = [decode_picture(picture(title)) for title in TITLES]
    descriptions = [extract_descriptors(one, settings) for one in pictures]
    words = VisualWords.learn(descriptions, settings, seed=0)
    distances = np.linalg.norm(descriptions[0].patches[-1].values[:, None] - words.vocabularies[-1], axis=2)
    np.testing.assert_array_equal(words.nearest_words(descriptions[0])[-1], distances.argmin(axis=1))
    histograms = np.array([words.histogram(description) for description in descriptions])
    assert histograms.shape == (len(TITLES), width)
    assert (
        histograms @ words.histogram(extract_descriptors(pictures[3].resize((400, 400)), settings))
    ).argmax() == 3
