import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st

from crossbits import HammingIndex
from crossbits.index import multi_index
from crossbits.index.multi_index import pairs_by_scan, pairs_by_tables, pairs_within, plan, split


def clustered(n_codes, width, n_clusters, noise, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.integers(256, size=(n_clusters, width), dtype=np.uint8)
    flipped = np.packbits(rng.random((n_codes, 8 * width)) < noise, axis=1)
    return centres[rng.integers(n_clusters, size=n_codes)] ^ flipped


def scanned(codes, radius):
    near = HammingIndex(codes).within(codes, radius)
    return sorted((row, other) for row, (_, ids) in enumerate(near) for other in ids.tolist() if row < other)


def listed(batches):
    """Return every pair, with any repeats, having checked that the progress only rises, to the end."""
    batches = list(batches)
    done = [batch.done for batch in batches]
    assert done == sorted(done) and done[-1:] in ([], [1])
    return sorted(
        pair for first, second, _ in batches for pair in zip(first.tolist(), second.tolist(), strict=True)
    )


some_codes = st.builds(
    clustered,
    n_codes=st.integers(1, 300),
    width=st.sampled_from([1, 2, 3, 8, 9, 16, 21, 128]),
    n_clusters=st.sampled_from([1, 5, 100]),
    noise=st.sampled_from([0, 0.01, 0.05, 0.5]),
    seed=st.integers(0, 99),
)


@given(some_codes, st.data())
def test_any_tables_find_the_scans_pairs_once_each(codes, data):
    n_bits = 8 * codes.shape[1]
    radius = data.draw(st.integers(0, min(n_bits, 40)))
    n_tables = data.draw(st.integers(1, min(radius + 1, n_bits)))
    substrings = split(n_bits, radius, n_tables, key_bits=data.draw(st.integers(1, 12)))
    assert listed(pairs_by_tables(codes, radius, substrings)) == scanned(codes, radius)


@given(some_codes, st.integers(0, 70))
def test_few_codes_give_the_scans_pairs_once_each(codes, radius):
    assert listed(pairs_within(codes, radius)) == scanned(codes, radius)


@pytest.mark.parametrize("n_tables", range(1, 9))
def test_a_pair_at_the_radius_is_found_however_its_bits_are_spread(n_tables):
    rng, radius = np.random.default_rng(n_tables), 7
    at_radius = rng.permuted(np.tile(np.arange(72) < radius, (400, 1)), axis=1)
    codes = np.packbits(np.vstack([np.zeros(72, bool), at_radius]), axis=1)
    found = listed(pairs_by_tables(codes, radius, split(72, radius, n_tables, key_bits=14)))
    assert [second for first, second in found if first == 0] == list(range(1, 401))


def test_planned_tables_are_exact_on_many_codes():
    codes = clustered(20_000, 16, 8_000, 0.03)
    assert plan(codes, 8, n_threads=1)
    found = listed(pairs_within(codes, 8, n_threads=1))
    assert len(found) > 1_000 and found == scanned(codes, 8)


def test_the_scan_is_chosen_where_tables_would_rule_out_little():
    spread = clustered(50_000, 16, 1, 0.5)
    assert plan(spread, 12, n_threads=1)
    assert not plan(spread, 48, n_threads=1)
    assert not plan(clustered(50_000, 16, 2, 0.02), 12, n_threads=1)


@pytest.mark.parametrize("by_tables", [True, False])
def test_memory_does_not_grow_with_the_pairs(by_tables, monkeypatch):
    monkeypatch.setattr(multi_index, "_PAIRS_AT_ONCE", 1_000)

    def count(codes):
        tables = split(64, 3, n_tables=2, key_bits=8)
        batches = pairs_by_tables(codes, 3, tables) if by_tables else pairs_by_scan(codes, 3, 1)
        return sum(len(batch.first) for batch in batches)

    count(np.zeros((600, 8), np.uint8))  # compiles
    tracemalloc.start()
    n_pairs = count(np.zeros((3_000, 8), np.uint8))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n_pairs == 3_000 * 2_999 // 2
    assert peak < n_pairs  # a sixteenth of what they would take


def test_no_codes_have_no_pairs():
    assert listed(pairs_within(np.zeros((0, 8), np.uint8), 3)) == []


def test_bad_arguments_are_refused_before_the_first_batch():
    with pytest.raises(ValueError, match="radius must be"):
        pairs_within(np.zeros((2, 8), np.uint8), -1)
    with pytest.raises(ValueError, match="packed uint8"):
        pairs_within(np.zeros((2, 8)), 1)
