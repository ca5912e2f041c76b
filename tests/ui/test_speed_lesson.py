"""The lesson "Why hash?": its race, and what it says of buckets and of random hyperplanes."""

import json
import re
import threading
import tracemalloc
from itertools import count

import numpy as np
import pytest

from crossbits.evaluation import evaluate
from crossbits.hashing.registry import make_model
from crossbits.index import hamming_distances
from crossbits.ui.lessons import speed
from crossbits.ui.playground.data import toy_inputs
from crossbits.ui.shared import jobs
from crossbits.utils.messages import silent
from tests.ui.pages import finish, html, press, visit


@pytest.fixture(autouse=True)
def no_race_yet(monkeypatch):
    monkeypatch.setattr(speed, "TIMINGS", {})
    monkeypatch.setattr(jobs, "_jobs", {})


@pytest.mark.slow
def test_the_race_keeps_to_its_memory_and_extrapolates_only_what_would_not(monkeypatch):
    monkeypatch.setattr(speed, "_MOST_SECONDS", np.inf)
    tracemalloc.start()
    try:
        speed.race(silent)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    cosine, hamming = speed.TIMINGS.values()
    assert cosine[-2].n_bytes < peak < 400e6
    assert [one.is_measured for one in cosine + hamming] == [True] * 4 + [False] + [True] * 5
    assert cosine[-1].seconds == pytest.approx(10 * cosine[-2].seconds)
    assert (cosine[-1].n_bytes, hamming[-1].n_bytes) == (10**7 * 64 * 4, 10**7 * 8)


def test_a_slow_server_extrapolates_the_rest(monkeypatch):
    monkeypatch.setattr(speed, "monotonic", count(0, 3).__next__)  # each size takes 6 seconds
    speed.race(silent)
    _, hamming = speed.TIMINGS.values()
    assert [one.is_measured for one in hamming] == [True] + [False] * 4
    assert hamming[-1].seconds == pytest.approx(10_000 * hamming[0].seconds)


@pytest.mark.slow
def test_one_race_serves_all_who_press_and_outlasts_those_who_leave(monkeypatch):
    timed, may_end = [], threading.Event()

    def held(size, rng):
        timed.append(size)
        return may_end.wait(120) and 0.001

    monkeypatch.setattr(speed, "_MOST_SECONDS", np.inf)
    monkeypatch.setattr(speed, "_cosine_seconds", held)
    monkeypatch.setattr(speed, "_hamming_seconds", lambda *_: 0.002)
    first, second = (visit("how_it_works", lesson="speed") for _ in range(2))
    assert not timed
    for app in (first, second):
        assert press(app, "Run the race").get("progress")
    visit("how_it_works", visitor=first, lesson="idea")
    may_end.set()
    assert "10.00 ms* · 2.56 GB" in html(finish(second))
    assert "2.00 ms · 80 MB" in html(press(visit("how_it_works", lesson="speed"), "Run the race"))
    assert timed == list(speed.SIZES[:-1])


@pytest.mark.parametrize("radius", [0, 1, 3, 8])
def test_the_addresses_within_a_radius_are_counted(radius):
    every_byte = np.arange(256, dtype=np.uint8)
    assert speed.addresses_within(8, radius) == np.sum(np.bitwise_count(every_byte) <= radius)


@pytest.mark.parametrize(("bits", "radius"), [(8, 0), (16, 2), (32, 7), (64, 12)])
def test_multi_index_hashing_compares_few_codes_and_misses_none(bits, radius):
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(1000, bits // 8), dtype=np.uint8)
    flips = rng.permuted(np.tile(np.arange(bits) < radius, (200, 1)), axis=1)
    queries = codes[:200] ^ np.packbits(flips, axis=1)  # each just within the radius of a code
    _, n_addresses, n_compared, share_found = speed.multi_index_lookup(queries, codes, radius)
    n_within = np.sum(hamming_distances(queries, codes) <= radius) / len(queries)
    assert share_found == 1 and n_within <= n_compared < 150 and n_addresses < 200


@pytest.mark.slow
def test_signs_cost_recall_and_one_table_stops_working_as_codes_grow():
    app = visit("how_it_works", lesson="speed")
    cosine, hamming, chance = (t["y"] for t in json.loads(app.get("plotly_chart")[0].proto.spec)["data"])
    assert np.all(np.array(cosine) > hamming) and hamming[-1] > hamming[0] > 5 * chance[0]
    single, several = (
        np.array(re.findall(r"<td>(\d+)", table.replace(",", "")), float).reshape(len(speed.LENGTHS), -1)
        for table in re.findall("<table>.*?</table>", html(app))
    )
    assert single[0, 2] < 10 and single[2, 2] > 10**6 and np.all(several[:, 2:4] < 1000)

    def empty(**url):
        words = " ".join(block.value for block in visit("how_it_works", lesson="speed", **url).markdown)
        return int(re.search(r"\*\*(\d+)%\*\* find nothing", words)[1])

    assert empty() < 10 and empty(address=32) > 80 and empty(address=32, radius=8) < 10


def test_random_hyperplanes_keep_neighbours_within_a_view_and_not_across_views():
    data = toy_inputs("blobs").data
    models = {"random": speed.RandomHyperplanes(), "learned": make_model("cca", n_bits=8)}
    random, _, learned, _ = evaluate(data, models, runs=10, protocols=["unseen"])
    assert random.mean < random.chance + 0.15 and learned.mean > 0.95
    codes = speed.RandomHyperplanes(random_state=0).fit(data.views).encode(data.views[0], 0)
    distances, is_same = hamming_distances(codes, codes), data.labels @ data.labels.T > 0
    assert distances[is_same].mean() < distances[~is_same].mean() / 3
