import numpy as np
import pytest
from hypothesis import given, strategies as st

from crossbits.index import HammingIndex, hamming_distances


def plain_distances(queries, codes):
    return np.unpackbits(queries[:, None] ^ codes[None], axis=2).sum(axis=2, dtype=int)


@st.composite
def cases(draw):
    """Codes around a few centres, so that distances tie, with queries among them and a filter."""
    width = draw(st.sampled_from([1, 2, 3, 4, 6, 8, 12, 13, 16, 24, 32, 64, 96]))
    n_codes, n_queries = draw(st.integers(0, 1500)), draw(st.integers(0, 12))
    noise = draw(st.sampled_from([0, 0.02, 0.5]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    centres = rng.random((3, 8 * width)) < np.array([[0], [0.5], [1]])
    bits = centres[rng.integers(3, size=n_codes + n_queries)]
    packed = np.packbits(bits ^ (rng.random(bits.shape) < noise), axis=1)
    share = draw(st.sampled_from([None, None, 0, 0.02, 0.6]))
    return packed[:n_queries], packed[n_queries:], None if share is None else rng.random(n_codes) < share


def ranked(queries, codes, allowed):
    ids = [i for i in range(len(codes)) if allowed is None or allowed[i]]
    return [sorted((row[i], i) for i in ids) for row in plain_distances(queries, codes).tolist()]


@given(cases())
def test_distances_count_differing_bits(case):
    queries, codes, _ = case
    assert np.array_equal(hamming_distances(queries, codes), plain_distances(queries, codes))


@given(cases(), st.sampled_from([1, 2, 10, 50, 2000]), st.none() | st.integers(0, 300))
def test_search_equals_brute_force(make_index, case, k, radius):
    queries, codes, allowed = case
    distances, ids = make_index(codes).search(queries, k, radius=radius, allowed=allowed)
    n_allowed = len(codes) if allowed is None else allowed.sum()
    assert distances.shape == ids.shape == (len(queries), min(k, n_allowed))
    for row, pairs in enumerate(ranked(queries, codes, allowed)):
        expected = [pair if radius is None or pair[0] <= radius else (-1, -1) for pair in pairs[:k]]
        assert list(zip(distances[row], ids[row], strict=True)) == expected


@given(cases(), st.integers(0, 300))
def test_within_equals_brute_force(make_index, case, radius):
    queries, codes, allowed = case
    found = make_index(codes).within(queries, radius, allowed=allowed)
    for (distances, ids), pairs in zip(found, ranked(queries, codes, allowed), strict=True):
        assert list(zip(distances, ids, strict=True)) == [pair for pair in pairs if pair[0] <= radius]


@pytest.mark.parametrize("width", [*range(1, 19), 24, 31, 32, 33, 48, 63, 64, 65, 96, 257, 4_000])
def test_every_width_across_blocks_at_an_odd_address(make_index, width):
    n_codes = 110_001 // width + 7
    data = np.random.default_rng(width).integers(256, size=n_codes * width + 1, dtype=np.uint8)
    codes = data[1:].reshape(n_codes, width)
    queries = np.stack([codes[0], codes[-1], ~codes[n_codes // 2]])
    expected = plain_distances(queries, codes)
    distances, ids = make_index(codes).search(queries, 9)
    assert np.array_equal(ids, np.argsort(expected, kind="stable")[:, :9])
    assert np.array_equal(distances, np.sort(expected)[:, :9])


def test_strided_codes_and_queries_are_read_as_their_values(make_index):
    codes = np.random.default_rng(0).integers(256, size=(16, 600), dtype=np.uint8).T[::-2]
    _, ids = make_index(codes).search(codes[::50], 1)
    assert ids.ravel().tolist() == list(range(0, 300, 50))


def test_a_flat_query_gives_one_row():
    codes = np.array([[0, 0], [255, 1], [0, 1]], dtype=np.uint8)
    distances, ids = HammingIndex(codes).search(codes[2])
    assert (distances.tolist(), ids.tolist()) == ([[0, 1, 8]], [[2, 0, 1]])


CODES = np.zeros((5, 4), dtype=np.uint8)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: HammingIndex(CODES.astype(bool)), "packed uint8, got bool.*packbits"),
        (lambda: HammingIndex(CODES[0]), "one code per row"),
        (lambda: HammingIndex(CODES).search(CODES.astype(float)), "queries must be packed uint8"),
        (lambda: HammingIndex(CODES).search(CODES[:, :3]), "4 bytes each but the queries have 3"),
        (lambda: HammingIndex(CODES).search(CODES, k=0), "k must be .* at least 1, got 0"),
        (lambda: HammingIndex(CODES).search(CODES, k=2.5), "k must be a whole number"),
        (lambda: HammingIndex(CODES).within(CODES, -1), "radius must be .* at least 0"),
        (lambda: HammingIndex(CODES).search(CODES, allowed=[0, 1, 2, 3, 4]), "boolean mask"),
        (lambda: HammingIndex(CODES).search(CODES, allowed=[True]), r"shape \(5,\)"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
