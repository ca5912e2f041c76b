import numpy as np
import pytest
from hypothesis import given, strategies as st

from crossbits.index import HammingIndex
from crossbits.index.codes import quantise


def rounded(projections):
    weights, exponents = quantise(projections)
    return np.ldexp(weights.astype(float), exponents)[:, : projections.shape[1]]


def plain_search(projections, codes, k, allowed=None):
    ids = np.arange(len(codes)) if allowed is None else np.flatnonzero(allowed)
    scores = projections @ (2.0 * np.unpackbits(codes[ids], axis=1, count=projections.shape[1]) - 1).T
    order = np.argsort(-scores, kind="stable")[:, :k]
    return np.take_along_axis(scores, order, axis=1), ids[order]


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1], strict=True)
    np.testing.assert_array_equal(found[0], expected[0], strict=True)


PROJECTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_cauchy(size=shape) ** 3,
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.03),
    "one-sided": lambda rng, shape: rng.random(shape) + 5,
    "any scale": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-300, 300, (shape[0], 1)),
}


@st.composite
def cases(draw):
    """Codes around a few centres, so that scores tie, with junk in their padding, and a filter."""
    width = draw(st.sampled_from([1, 2, 3, 4, 6, 8, 12, 13, 16, 24, 32, 64, 96]))
    n_codes, n_queries = draw(st.integers(0, 3000)), draw(st.integers(0, 9))
    noise = draw(st.sampled_from([0, 0.02, 0.5]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    bits = (rng.random((3, 8 * width)) < np.array([[0], [0.5], [1]]))[rng.integers(3, size=n_codes)]
    codes = np.packbits(bits ^ (rng.random(bits.shape) < noise), axis=1)
    shape = n_queries, 8 * width - draw(st.integers(0, 7))
    share = draw(st.sampled_from([None, None, 0, 0.02, 0.6]))
    projections = PROJECTIONS[draw(st.sampled_from(list(PROJECTIONS)))](rng, shape)
    return projections, codes, None if share is None else rng.random(n_codes) < share


@given(cases(), st.sampled_from([1, 2, 10, 50, 400, 5000]))
def test_search_is_exact_for_the_rounded_query(make_index, case, k):
    projections, codes, allowed = case
    found = make_index(codes).search_weighted(projections, k, allowed=allowed)
    assert_same(found, plain_search(rounded(projections), codes, k, allowed))


@given(cases(), st.sampled_from([1, 10, 400]))
def test_a_copy_gives_the_same_hits_whatever_becomes_of_the_codes(make_index, case, k):
    projections, codes, allowed = case
    expected = plain_search(rounded(projections[:1]), codes, k, allowed)
    index = make_index(codes, copy=True)
    codes[:] = 0
    assert_same(index.search_weighted(projections[:1], k, allowed=allowed), expected)


def test_without_a_copy_a_change_to_the_codes_is_seen(make_index):
    codes = np.zeros((5_000, 16), np.uint8)
    index = make_index(codes)
    assert index.search_weighted(np.ones(128), 1)[1] == 0
    codes[1_234] = 1
    assert index.search_weighted(np.ones(128), 1)[1] == 1_234


@given(cases())
def test_rounding_moves_a_projection_by_no_more_than_is_promised(case):
    projections, _, _ = case
    most = np.abs(projections).sum(axis=1, keepdims=True) / 2**22
    assert (np.abs(rounded(projections) - projections) <= most).all()


@pytest.mark.parametrize("width", [*range(1, 19), 24, 31, 32, 33, 48, 63, 64, 65, 96, 257, 4_000])
@pytest.mark.parametrize(("n_queries", "copy"), [(1, False), (1, True), (6, False)])
def test_whole_numbers_lose_nothing_at_any_width_and_an_odd_address(make_index, width, n_queries, copy):
    n_codes, rng = 110_001 // width + 7, np.random.default_rng(width)
    codes = rng.integers(256, size=n_codes * width + 1, dtype=np.uint8)[1:].reshape(n_codes, width)
    projections = rng.integers(-100, 101, size=(n_queries, 8 * width))
    found = make_index(codes, copy=copy).search_weighted(projections, 9)
    assert_same(found, plain_search(projections, codes, 9))


def test_a_sample_that_holds_only_the_best_codes_does_not_cut_the_hits_short(make_index):
    rng = np.random.default_rng(0)
    codes, projections = rng.integers(256, size=(9_000, 8), dtype=np.uint8), rng.integers(-99, 99, (2, 64))
    codes[::100] = np.packbits(projections[1] > 0)  # the rows that are sampled for 400 hits
    assert_same(make_index(codes).search_weighted(projections, 400), plain_search(projections, codes, 400))


def test_signs_alone_give_the_hamming_order(make_index):
    codes = np.random.default_rng(0).integers(256, size=(5_000, 8), dtype=np.uint8)
    index = make_index(codes)
    distances, ids = index.search(codes[:4], 100)
    assert_same(
        index.search_weighted(2.0 * np.unpackbits(codes[:4], axis=1) - 1, 100), (64.0 - 2 * distances, ids)
    )


def test_the_unrounded_sum_has_the_same_top_ten(make_index):
    rng = np.random.default_rng(0)
    codes, projections = rng.integers(256, size=(5_000, 16), dtype=np.uint8), rng.normal(size=(20, 128))
    scores, ids = make_index(codes).search_weighted(projections)
    plain_scores, plain_ids = plain_search(projections, codes, 10)
    assert np.mean(ids == plain_ids) >= 0.99
    np.testing.assert_allclose(scores, plain_scores, rtol=1e-4)


def test_a_flat_query_gives_one_row():
    codes = np.packbits([[0, 0, 0], [1, 0, 1], [1, 1, 0]], axis=1)
    scores, ids = HammingIndex(codes).search_weighted([0.5, 2, -1])
    assert (scores.tolist(), ids.tolist()) == ([[3.5, -1.5, -2.5]], [[2, 0, 1]])


CODES, ONES = np.zeros((5, 4), dtype=np.uint8), np.ones((2, 32))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"projections": CODES}, "needs 25 to 32 projections, got 4"),
        ({"projections": np.ones(33)}, "needs 25 to 32 projections, got 33"),
        ({"projections": ONES > 0}, "real numbers, got bool"),
        ({"projections": "a dog"}, "real numbers"),
        ({"projections": ONES[None]}, "one query per row"),
        ({"projections": ONES * [[1], [np.nan]]}, "NaN or infinity, first in row 1"),
        ({"projections": ONES, "k": 0}, "k must be .* at least 1, got 0"),
        ({"projections": ONES, "allowed": [True]}, r"shape \(5,\)"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        HammingIndex(CODES).search_weighted(**arguments)


def test_a_result_past_the_limit_is_refused():
    with pytest.raises(ValueError, match=r"would take 48\.0 GB, and the limit is 8 GB; lower k"):
        HammingIndex(np.zeros((1_000_000, 1), np.uint8)).search_weighted(np.ones((3_000, 8)), 1_000_000)
