import numpy as np
import pytest

from crossbits import Collection
from crossbits.collection.search import chance
from crossbits.collection.search.chance import SampledDistances

ORDERS = [{"rerank": False}, {"rerank": False, "weighted": True}, {}]


def found(text, **options):
    return Collection.sample().search(text, **options)


def coin_tosses(rng, n_codes, differing=0.5):
    return rng.binomial(128, differing, n_codes).astype(np.float32)


def line_of(distances):
    return SampledDistances(distances, np.ones(128), len(distances), False).threshold()


@pytest.mark.parametrize("order", ORDERS)
def test_the_first_hits_stand_out_whatever_the_page(order):
    sample = Collection.sample()
    flags = [hit.stands_out for hit in sample.search("horse", k=60, **order)]
    assert flags == sorted(flags, reverse=True) and flags[3] and not flags[-1]
    pages = (sample.search("horse", k=3, offset=offset, **order) for offset in range(0, 60, 3))
    assert [hit.stands_out for page in pages for hit in page] == flags


def test_in_hamming_order_a_hit_stands_out_by_its_distance_and_no_filter_moves_the_line():
    whole, filtered = (found("horse", k=30, rerank=False, labels=labels) for labels in ((), ["mammal"]))
    assert whole.trace.sampled.threshold() == filtered.trace.sampled.threshold()
    for hit in (*whole, *filtered):
        assert hit.stands_out == (hit.distance < whole.trace.sampled.threshold())


@pytest.mark.parametrize("weighted", [False, True])
def test_the_crowd_is_measured_as_the_scan_measures(weighted, monkeypatch):
    monkeypatch.setattr(chance, "_MOST_MEASURED", len(Collection.sample()))
    one = found("horse", k=50, rerank=False, weighted=weighted)
    assert np.sort(one.trace.sampled.distances)[:50] == pytest.approx(one.trace.nearest[:50], abs=0.02)


def test_a_sample_of_the_codes_gives_nearly_the_same_line(monkeypatch):
    whole = found("horse")
    monkeypatch.setattr(chance, "_MOST_MEASURED", 400)
    sampled = found("horse")
    assert len(sampled.trace.sampled.distances) == 400 and sampled.trace.sampled.threshold() == pytest.approx(
        whole.trace.sampled.threshold(), abs=4
    )


def test_the_sample_holds_only_codes_that_can_be_found():
    findable = np.arange(10_000) % 4 == 1  # which even steps would miss altogether
    items = chance._sampled(findable)
    assert len(items) == 2_500 and findable[items].all()


@pytest.mark.parametrize("n_codes", [5, 100, 20_000])
def test_unrelated_codes_seldom_stand_out_at_any_size(n_codes):
    rng = np.random.default_rng(0)
    crowds = [coin_tosses(rng, n_codes) for _ in range(200)]
    assert np.mean([distances.min() < line_of(distances) for distances in crowds]) < 0.2


def test_a_query_may_fit_half_the_collection():
    rng = np.random.default_rng(0)
    right, wrong = coin_tosses(rng, 500, 0.2), coin_tosses(rng, 500)
    line = line_of(np.concatenate([right, wrong]))
    assert np.mean(right < line) > 0.95 and np.mean(wrong < line) < 0.01


def test_nothing_stands_out_under_random_codes():
    from crossbits.hashing.registry import make_model

    shuffled = Collection.sample().with_model(make_model("random", n_bits=64, random_state=0))
    words = ("horse", "train", "apple", "rain", "bird", "hat", "ball", "fish", "moon", "tree")
    assert np.mean([hit.stands_out for word in words for hit in shuffled.search(word)]) < 0.1
