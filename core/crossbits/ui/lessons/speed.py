"""The lesson "Why hash?": the race and its price, buckets, and random hyperplanes beside learned ones."""

import timeit
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb
from time import monotonic
from typing import Any, NamedTuple, Self

import numpy as np
import streamlit as st

from crossbits.collection import PICTURES, TEXTS, Collection
from crossbits.evaluation import fit_on, score
from crossbits.hashing.base import Hasher
from crossbits.index import HammingIndex, hamming_distances
from crossbits.ui.lessons.bits import recall
from crossbits.ui.lessons.common import LessonText, lesson_inputs, lesson_run, sample_inputs
from crossbits.ui.lessons.methods import toy_plane
from crossbits.ui.playground.data import toy_inputs
from crossbits.ui.playground.live_query import row_card
from crossbits.ui.playground.runs import Run, too_small_to_score
from crossbits.ui.shared.cards import byte_size, facts_line, show_cards, show_table
from crossbits.ui.shared.charts import lines, show
from crossbits.ui.shared.job_controls import done_once
from crossbits.ui.shared.jobs import Outcome
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.messages import Progress
from crossbits.utils.threads import one_blas_thread

SIZES = (1_000, 10_000, 100_000, 1_000_000, 10_000_000)
LENGTHS = (8, 16, 32, 64)
_RACE_BITS, _HITS, _REPEATS, _TOY_BITS = 64, 10, 5, 8
_MOST_BYTES, _MOST_SECONDS = 300_000_000, 5  # a size that would start past either is extrapolated


class Timing(NamedTuple):
    """One query's search among the items of one size."""

    seconds: float
    n_bytes: int
    is_measured: bool


TIMINGS: dict[str, list[Timing]] = {}  # the one race that all visitors share


def _cosine_seconds(n_items: int, rng: np.random.Generator) -> float:
    items = rng.standard_normal((n_items, _RACE_BITS), np.float32)
    items /= np.sqrt(np.einsum("ij,ij->i", items, items))[:, None]  # in place, so that the memory holds
    return min(timeit.repeat(lambda: np.argpartition(items @ -items[0], _HITS), number=1, repeat=_REPEATS))


def _hamming_seconds(n_items: int, rng: np.random.Generator) -> float:
    codes = rng.integers(256, size=(n_items, _RACE_BITS // 8), dtype=np.uint8)
    index = HammingIndex(codes, n_threads=1)
    return min(timeit.repeat(lambda: index.search(codes[0], _HITS), number=1, repeat=_REPEATS))


@one_blas_thread()
def race(progress: Progress) -> Outcome:
    """Time both searches at each of `SIZES` on made-up items, and fill `TIMINGS`."""
    if TIMINGS:  # another visitor's race ended as this one was asked for
        return Outcome("")
    rng, started = np.random.default_rng(0), monotonic()
    searches = {"cosine": (_cosine_seconds, 4 * _RACE_BITS), "Hamming": (_hamming_seconds, _RACE_BITS // 8)}
    timings: dict[str, list[Timing]] = {name: [] for name in searches}
    for done, size in enumerate(SIZES):
        progress("Sizes", done, len(SIZES))
        for name, (seconds, item_bytes) in searches.items():
            n_bytes = size * item_bytes
            if done and (n_bytes > _MOST_BYTES or monotonic() - started > _MOST_SECONDS):
                expected = timings[name][-1].seconds * size / SIZES[done - 1]
                timings[name].append(Timing(expected, n_bytes, False))
            else:
                timings[name].append(Timing(seconds(size, rng), n_bytes, True))
    TIMINGS.update(timings)
    return Outcome("")


def addresses_within(n_bits: int, radius: int) -> int:
    """Return how many codes differ from a given one in at most `radius` bits."""
    return sum(comb(n_bits, flipped) for flipped in range(radius + 1))


def multi_index_lookup(queries: Codes, codes: Codes, radius: int) -> tuple[int, int, float, float]:
    """Return the tables, the addresses, the codes compared a query, and the share found within the radius.

    Codes of at most 64 bits are cut into substrings with about as many addresses as there are items.
    """
    from crossbits.index.multi_index import split  # it loads numba, which no other lesson should wait for

    n_bits, key_bits = 8 * codes.shape[1], len(codes).bit_length()
    parts = split(n_bits, radius, min(-(-n_bits // key_bits), radius + 1), key_bits)
    xor = (queries[:, None] ^ codes).reshape(-1, codes.shape[1])
    words = np.pad(xor, ((0, 0), (0, 8 - codes.shape[1]))).view("<u8").T
    compared = np.any([part.finds(words) for part in parts], axis=0)
    n_addresses = sum(addresses_within(part.length, part.radius) for part in parts)
    found = compared[np.bitwise_count(words[0]) <= radius]
    return len(parts), n_addresses, float(compared.sum() / len(queries)), float(found.mean())


@dataclass(eq=False, repr=False)
class RandomHyperplanes(Hasher):
    """Locality-sensitive hashing (Charikar, STOC 2002): random planes through each view's mean."""

    title = "Random hyperplanes"

    n_bits: int = _TOY_BITS
    random_state: int | None = None

    def fit(self, views: Sequence[Matrix], labels: Any = None) -> Self:  # type: ignore[override]
        rng = np.random.default_rng(self.random_state)
        self.means_ = [rows.mean(axis=0) for rows in views]
        self.normals_ = [rng.normal(size=(rows.shape[1], self.n_bits)) for rows in views]
        return self

    def project(self, features: Matrix, view: int) -> Matrix:
        return (features - self.means_[view]) @ self.normals_[view]


def speed(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Race the two searches beside what the codes lose, and then look codes up without a scan."""
    lesson.show("opening", n_bits=_RACE_BITS, vector=4 * _RACE_BITS, code=_RACE_BITS // 8)
    racing, price = st.columns(2, gap="large")
    with racing:
        lesson.show("race", n_hits=_HITS, n_repeats=_REPEATS)
        if not settings.get("race"):
            settings.button("Run the race", "race", {"race": True}, type="primary")
        elif done_once(settings, "race", "The race", race, lambda: bool(TIMINGS), "Run it again"):
            _show_race()
    with price, st.spinner("Training at each length"):
        inputs = lesson_inputs(collection)
        if too_small_to_score(inputs.data, by_recall=True):
            st.caption("This collection is too small to score, so the lesson uses the sample.")
            inputs = sample_inputs()
        runs = {bits: lesson_run(inputs, "cca", n_bits=bits) for bits in LENGTHS}
        real, hashed = ([recall(one, weights).value for one in runs.values()] for weights in (None, "signs"))
        chance = recall(runs[LENGTHS[0]], None).chance
        lesson.show("price", n_items=len(runs[LENGTHS[0]].split.test), chance=chance)
        series = {"cosine": (LENGTHS, real), "Hamming": (LENGTHS, hashed)}
        show(lines(series, "values or bits", "unseen recall@10", chance, xaxis={"type": "category"}), "price")
        lesson.show("loss", n_bits=LENGTHS[-1], real=real[-1], hashed=hashed[-1])
    _show_buckets(lesson, settings, runs)
    _show_hyperplanes(lesson, settings)


def _show_race() -> None:
    def written(one: Timing) -> str:
        return f"{1000 * one.seconds:,.2f} ms{'' if one.is_measured else '*'} · {byte_size(one.n_bytes)}"

    series = {name: (SIZES, [1000 * one.seconds for one in row]) for name, row in TIMINGS.items()}
    log = {"type": "log", "dtick": 1}
    drawn = lines(series, "made-up items", "milliseconds a query", xaxis=log, yaxis=log)
    for trace, row in zip(drawn.data, TIMINGS.values(), strict=True):
        trace.marker = {"size": 9, "symbol": ["circle" if one.is_measured else "circle-open" for one in row]}
    show(drawn, "race-times")
    rows = zip(SIZES, *TIMINGS.values(), strict=True)
    show_table(["items", *TIMINGS], ([f"{size:,}", *map(written, both)] for size, *both in rows))
    st.caption("\\* and a hollow point: not run, but extrapolated in proportion from the last size that was.")


def _show_buckets(lesson: LessonText, settings: Settings, runs: dict[int, Run]) -> None:
    lesson.show("buckets", n_items=len(runs[LENGTHS[0]].split.train))
    left, right = st.columns(2)
    with left:
        trained = runs[settings.slider("Bits in the address", "address", LENGTHS, LENGTHS[0])]
    with right:
        radius = settings.slider("Radius", "radius", range(9), 0)
    queries = pack_signs(trained.held_out[TEXTS])
    distances = hamming_distances(queries, trained.database(PICTURES))
    counts = (distances <= radius).sum(axis=1)
    shown = len(queries) // 3
    address = "".join(map(str, np.unpackbits(queries[shown])))
    st.text(f"“{trained.inputs.caption(trained.split.test[shown])}” → {address}")
    n_addresses, empty = addresses_within(trained.model.n_bits, radius), np.mean(counts == 0)
    lesson.show("lookup", radius=radius, n_addresses=n_addresses, n_found=counts[shown], empty=empty)
    nearest = np.argsort(distances[shown], kind="stable")[: min(counts[shown], 8)]
    facts = {trained.split.train[i]: facts_line(f"distance {distances[shown, i]}") for i in nearest}
    show_cards((row_card(trained.inputs, row, line) for row, line in facts.items()), 96)

    single, several = [], []
    for bits, trained in runs.items():
        queries, codes = pack_signs(trained.held_out[TEXTS]), trained.database(PICTURES)
        radius = int(np.median(np.sort(hamming_distances(queries, codes))[:, _HITS - 1]))
        n_tables, n_addresses, n_compared, found = multi_index_lookup(queries, codes, radius)
        single.append([str(bits), str(radius), f"{addresses_within(bits, radius):,}"])
        several.append([str(bits), str(n_tables), f"{n_addresses:,}", f"{n_compared:.0f}", f"{found:.0%}"])
    lesson.show("growth", n_hits=_HITS, n_items=len(codes))
    show_table(["bits", "radius", "addresses to look up"], single)
    lesson.show("multi_index")
    show_table(["bits", "tables", "addresses to look up", "codes compared", "found"], several)
    lesson.show("which")


def _show_hyperplanes(lesson: LessonText, settings: Settings) -> None:
    lesson.show("hyperplanes", n_bits=_TOY_BITS)
    seed = settings.slider("Seed", "draw", range(10), 0)
    learned = lesson_run(toy_inputs("blobs"), "cca", seed, n_bits=_TOY_BITS)
    data, split = learned.inputs.data, learned.split
    models = fit_on(RandomHyperplanes(random_state=seed), data, split), learned.model
    for model, column in zip(models, st.columns(2, gap="large"), strict=True):
        _, one = score(model, data, split, "unseen")
        with column:
            st.markdown(f"**{model.title}**: unseen {one.metric} {one.value:.2f}, chance {one.chance:.2f}")
            for view, name in enumerate(data.view_names):
                drawn = toy_plane(replace(learned, model=model), view, 0)
                show(drawn.update_layout(height=280, xaxis_title_text=f"{name} view"), model.title + name)
