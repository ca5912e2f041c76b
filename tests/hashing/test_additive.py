"""Codes whose bits are flipped to suit a weighted search."""

import numpy as np
import pytest

from crossbits import load_model, save_model
from crossbits.baselines import CCAITQ
from crossbits.utils.arrays import unit_rows

rng = np.random.default_rng(0)
shared = rng.standard_normal((900, 24)) * np.geomspace(1, 0.1, 24)
VIEWS = [shared @ rng.standard_normal((24, 40)) + rng.standard_normal((900, 40)) for _ in range(2)]
TRAINED, UNSEEN = [view[:300] for view in VIEWS], VIEWS[0][300:]
model = CCAITQ(32, refine=12.0, random_state=0).fit(TRAINED)
function = model.hash_functions_[0]
points = unit_rows(function.embedding(UNSEEN))
bits, plain_bits = np.sign(model.project(UNSEEN, 0)), np.sign(points @ function.directions.T)


def error(codes):
    sums, length = codes @ function.directions, function.length
    along = np.sum(sums * points, axis=1)
    return np.sum((length * points - sums) ** 2, axis=1) + function.stress * (length - along) ** 2


def test_no_single_flip_lowers_the_error_and_plain_signs_do_not_either():
    assert np.all(error(bits) <= error(plain_bits)) and 0 < np.mean(bits != plain_bits) < 0.15
    for flip in 1 - 2 * np.eye(32):
        assert np.all(error(bits * flip) >= error(bits) - 1e-8)


def test_a_flipped_bit_has_next_to_no_say_in_a_query():
    sizes = np.abs(model.project(UNSEEN, 0))
    assert sizes[bits != plain_bits].max() < 0.05 * sizes.mean()


def test_an_items_code_depends_neither_on_its_batch_nor_on_being_stored(tmp_path):
    save_model(model, tmp_path / "model.npz")
    stored = load_model(tmp_path / "model.npz")
    assert np.array_equal(np.vstack([stored.encode(row[None], 0) for row in UNSEEN]), model.encode(UNSEEN, 0))


@pytest.mark.parametrize(("n_items", "n_bits"), [(5, 1), (5, 128), (300, 3)])
def test_few_items_or_bits_and_the_mean_item_give_finite_projections(n_items, n_bits):
    views = [view[:n_items] for view in TRAINED]
    small = CCAITQ(n_bits, refine=12.0, random_state=0).fit(views)
    assert np.isfinite(small.project(np.vstack([UNSEEN, small.hash_functions_[0].embedding.mean]), 0)).all()
