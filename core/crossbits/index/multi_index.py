"""Every pair of codes within a radius, by multi-index hashing (Norouzi, Punjani and Fleet, CVPR 2012).

Cut m disjoint substrings out of the codes. Two codes at most r apart differ in at most about r / m bits of
one substring, so a table for each substring finds every such pair with few probes. The paper answers
queries. Here the codes are joined with themselves, so only one table is held at a time, and it is walked in
the order of its keys: two buckets meet once, and memory is read in order.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import comb
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from crossbits.index.codes import ID_BITS, check_codes
from crossbits.index.hamming import HammingIndex, usable_cores
from crossbits.index.kernel import I64, Span, call, emitted, splat
from crossbits.utils.arrays import Codes
from crossbits.utils.jit import compiled
from crossbits.utils.validation import check_count

Words: TypeAlias = NDArray[np.uint64]
"""Codes as (n_words, n), so that one vector holds the same word of neighbouring codes."""
Ids: TypeAlias = NDArray[np.int64]

_LANES = 8
_MOST_KEY_BITS = 64 - ID_BITS
_MOST_TABLES = 64
_PAIRS_AT_ONCE = 1 << 16
_TABLE_ROWS_AT_ONCE, _SCAN_ROWS_AT_ONCE = 1 << 14, 256
_EXPECTED_WITHIN = 256
_SAMPLED_PAIRS = 1 << 14
_LEAST_CODES = 10_000  # Fewer are scanned in the time that planning takes.
# Costs, in units of the scan's time for one word of one pair. They only choose between exact ways.
_ROW_COST, _PROBE_COST, _CANDIDATE_COST, _REPEAT_COST = 600, 90, 2.5, 400


class PairBatch(NamedTuple):
    """A batch of pairs of row numbers, with `first` below `second`."""

    first: Ids
    second: Ids
    done: float  # the share of the search that is done


class Substring(NamedTuple):
    """The bits that key one table, and how many of them may differ."""

    start: int
    length: int
    radius: int

    def keys(self, words: Words) -> Ids:
        """Return each code's value of these bits."""
        word, shift = divmod(self.start, 64)
        values = words[word] >> shift
        if shift + self.length > 64:
            values |= words[word + 1] << 64 - shift
        return (values & (1 << self.length) - 1).view(np.int64)

    def finds(self, differences: Words) -> NDArray[np.bool_]:
        """Return whether this table brings each pair together, given the XOR of its codes."""
        return np.bitwise_count(self.keys(differences)) <= self.radius


def pairs_within(codes: Any, radius: int, *, n_threads: int | None = None) -> Iterator[PairBatch]:
    """Yield each pair of packed codes at most `radius` apart, once, in batches and in no set order.

    Memory grows with the codes and not with the pairs. Where tables would cost more than the scan on
    `n_threads` threads, the codes are scanned.
    """
    codes = check_codes(codes)
    radius = min(check_count("radius", radius, 0), 8 * codes.shape[1])
    n_threads = n_threads or usable_cores()
    if substrings := plan(codes, radius, n_threads):
        return pairs_by_tables(codes, radius, substrings)
    return pairs_by_scan(codes, radius, n_threads)


def split(n_bits: int, radius: int, n_tables: int, key_bits: int) -> list[Substring]:
    """Return substrings of which one must find any pair within `radius`; `n_tables` is at most radius + 1.

    A pair that all of them miss differs in the sum of (their radius + 1) bits or more, which is radius + 1.
    """
    edges = [n_bits * table // n_tables for table in range(n_tables + 1)]
    return [
        Substring(start, min(stop - start, key_bits), (radius - table) // n_tables)
        for table, (start, stop) in enumerate(pairwise(edges))
    ]


def plan(codes: Codes, radius: int, n_threads: int) -> list[Substring]:
    """Return the cheapest substrings, or none if the scan is cheaper."""
    n_codes, n_bits = len(codes), 8 * codes.shape[1]
    if n_codes < _LEAST_CODES:
        return []
    # Learned bits are correlated, so the buckets' sizes are measured on random pairs, not assumed.
    differences = _as_words(sampled_differences(codes, _SAMPLED_PAIRS))
    n_words, n_partners = len(differences), n_codes / 2
    near = np.bitwise_count(differences).sum(axis=0) <= radius

    def cost(part: Substring, measured: bool) -> float:
        n_probes = sum(comb(part.length, flipped) for flipped in range(min(part.radius, part.length) + 1))
        share, repeats = n_probes / 2**part.length, 0.0
        if measured:
            found = part.finds(differences)
            share, repeats = max(share, float(found.mean())), float((found & near).mean())
        comparing = n_partners * (share * _CANDIDATE_COST * n_words + repeats * _REPEAT_COST)
        return _ROW_COST + n_probes / 2 * _PROBE_COST + comparing

    longest = min(n_codes.bit_length(), _MOST_KEY_BITS)
    choices = [
        split(n_bits, radius, n_tables, key_bits)
        for n_tables in range(1, min(radius + 1, n_bits // 8, _MOST_TABLES) + 1)
        for key_bits in (longest, longest - 3)
    ]
    best, least = [], n_partners * n_words / n_threads
    for parts in choices:
        # Evenly filled buckets are the best case, and cost nothing to rule out.
        if sum(cost(part, measured=False) for part in parts) >= least:
            continue
        total = sum(cost(part, measured=True) for part in parts)
        if total < least:
            best, least = parts, total
    return best


def sampled_differences(codes: Codes, n_pairs: int) -> Codes:
    """Return the XOR of random pairs of two or more codes; the same pairs on every call."""
    rng = np.random.default_rng(0)
    first = rng.integers(len(codes), size=n_pairs)
    return codes[first] ^ codes[(first + rng.integers(1, len(codes), size=n_pairs)) % len(codes)]


def pairs_by_scan(codes: Codes, radius: int, n_threads: int) -> Iterator[PairBatch]:
    """Yield the pairs by comparing each code with those after it."""
    for start in range(0, len(codes), _SCAN_ROWS_AT_ONCE):
        index = HammingIndex(codes[start:], n_threads=n_threads)
        queries = codes[start : start + _SCAN_ROWS_AT_ONCE]
        done = 1 - (1 - (start + len(queries)) / len(codes)) ** 2
        _, ids = index.search(queries, _EXPECTED_WITHIN, radius=radius)
        crowded = (ids[:, -1] >= 0) & (len(index) > _EXPECTED_WITHIN)
        rows, ranks = np.nonzero((ids > np.arange(len(queries))[:, None]) & ~crowded[:, None])
        yield PairBatch(start + rows, start + ids[rows, ranks], done)
        # Any of these may be near every code, so only a few are asked for at once.
        rows, step = np.flatnonzero(crowded), max(1, 16 * _PAIRS_AT_ONCE // len(index))
        for some in (rows[place : place + step] for place in range(0, len(rows), step)):
            near = [found for _, found in index.within(queries[some], radius)]
            first, second = np.repeat(some, [len(found) for found in near]), np.concatenate(near)
            yield PairBatch(start + first[first < second], start + second[first < second], done)


def pairs_by_tables(codes: Codes, radius: int, substrings: list[Substring]) -> Iterator[PairBatch]:
    """Yield the pairs from one table for each of `split`'s substrings."""
    words, n_codes = _as_words(codes), len(codes)
    found = np.empty((2, n_codes + _PAIRS_AT_ONCE), np.int64)
    in_order = np.zeros((len(words), n_codes + _LANES), np.uint64)  # the last vector may overhang
    for table, part in enumerate(substrings):
        entries = np.sort(part.keys(words).view(np.uint64) << ID_BITS | np.arange(n_codes, dtype=np.uint64))
        keys, ids = (entries >> ID_BITS).view(np.int64), (entries & (1 << ID_BITS) - 1).view(np.int64)
        in_order[:, :n_codes] = words.take(ids, axis=1)
        starts = np.concatenate([[0], np.bincount(keys, minlength=1 << part.length).cumsum()])
        flips, row = _flips(part), 0
        while row < n_codes:
            stop = min(row + _TABLE_ROWS_AT_ONCE, n_codes)
            row, n_found = _join(in_order, (keys, starts), flips, radius, (row, stop), found)
            places = found[:, :n_found]
            # A pair belongs to the first table that finds it, so none needs remembering.
            differences = in_order.take(places[0], axis=1) ^ in_order.take(places[1], axis=1)
            is_new = np.ones(n_found, np.bool_)
            for earlier in substrings[:table]:
                is_new &= ~earlier.finds(differences)
            left, right = ids[places[:, is_new]]
            done = (table + row / n_codes) / len(substrings)
            yield PairBatch(np.minimum(left, right), np.maximum(left, right), done)


def _as_words(codes: Codes) -> Words:
    padded = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 8)))
    return np.ascontiguousarray(padded.view("<u8").T, dtype=np.uint64)


def _flips(part: Substring) -> tuple[Ids, Ids]:
    """Return the masks of at most `radius` bits, rising, and where those with each top bit begin."""
    masks, edges = np.zeros(1, np.int64), [0, 1]
    for bit in range(part.length):
        masks = np.concatenate([masks, masks[np.bitwise_count(masks) < part.radius] | 1 << bit])
        edges.append(len(masks))
    return masks, np.array(edges, np.int64)


@emitted(types.int64)
def _near_lanes(builder: Any, address: Any, shape: Any, row: Any, first: Any, radius: Any) -> Any:
    """Return a bit for each of the _LANES codes from `first`: whether it is within `radius` of code `row`."""
    words = builder.inttoptr(address, I64.as_pointer())
    n_words, n_codes = cgutils.unpack_tuple(builder, shape)
    lanes = ir.VectorType(I64, _LANES)
    distances = cgutils.alloca_once_value(builder, lanes(None))
    with cgutils.for_range(builder, n_words) as loop:
        word = builder.gep(words, [builder.mul(loop.index, n_codes)])
        theirs = builder.load(builder.bitcast(builder.gep(word, [first]), lanes.as_pointer()), align=8)
        differing = builder.xor(theirs, splat(builder, builder.load(builder.gep(word, [row])), lanes))
        counts = call(builder, f"llvm.ctpop.v{_LANES}i64", lanes, differing)
        builder.store(builder.add(builder.load(distances), counts), distances)
    near = builder.icmp_signed("<=", builder.load(distances), splat(builder, radius, lanes))
    return builder.zext(builder.bitcast(near, ir.IntType(_LANES)), I64)


@compiled
def _join(words: Words, table: tuple, flips: tuple, radius: int, span: Span, found: Ids) -> tuple[int, int]:
    """Fill `found` with the pairs of the span's rows with later ones; return (next row, pairs)."""
    keys, starts = table  # each row's key, and each key's first row
    masks, edges = flips
    start, stop = span
    n_found = 0
    for row in range(start, stop):
        if n_found + len(keys) > found.shape[1]:
            return row, n_found
        key = keys[row]
        for group in range(len(edges) - 1):
            # A mask whose top bit is set in the key leads to an earlier bucket, which has met this one.
            if group and key >> group - 1 & 1:
                continue
            for mask in masks[edges[group] : edges[group + 1]]:
                first, last = max(starts[key ^ mask], row + 1), starts[(key ^ mask) + 1]
                # Not a `for`: one vector holds most buckets, and an empty one would be a mispredicted branch.
                while True:
                    near = _near_lanes(words.ctypes.data, words.shape, row, first, radius)
                    if near:
                        for lane in range(min(_LANES, last - first)):
                            if near >> lane & 1:
                                found[0, n_found], found[1, n_found] = row, first + lane
                                n_found += 1
                    first += _LANES
                    if first >= last:
                        break
    return stop, n_found
