"""Find near copies among the pictures whose files are at hand: codes propose pairs, and pixels confirm them.

`python -m benchmarks.search.duplicates --validation` shows how far copies and others lie from each limit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.duplicates.crowds import NEIGHBOURS, in_a_crowd, nearest_pairs
from crossbits.collection.duplicates.same_picture import Comparison
from crossbits.collection.model.items import BATCH, PICTURES, FeatureRows, HashedCorpus, batches
from crossbits.hashing.base import Hasher
from crossbits.hashing.common.additive import AdditiveHash
from crossbits.utils.arrays import Codes, Matrix, evenly_spread, pack_signs, unit_rows
from crossbits.utils.progress import Progress

LEAST_RADIUS = 3 / 16  # of the bits
LEAST_COSINE = 0.5  # low, since compression moves SigLIP's features far

# The radius grows until it proposes this many pairs, so a small collection has every pair compared.
_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE = 500_000, 100
_LEAST_BITS, _RANDOM_BITS = 64, 128
_COLLAPSED_SHARE = 0.01  # of all pairs, within the least radius
_SAMPLED_PAIRS, _SAMPLED_PICTURES = 1 << 18, 512

# Once the spare refusals are used up, a picture that is refused so often counts as one of a crowd.
_SPARE_REFUSALS, _REFUSALS_A_PICTURE = 500, 2
_COMPARING, _COMPARING_CROWDS = "Comparing pictures", "Comparing pictures that look alike"


def find_duplicates(hashed: HashedCorpus, comparison: Comparison, progress: Progress) -> list[list[int]]:
    """Return groups of two or more distinct pictures, by number, each rising."""
    if (n_pictures := int(comparison.files.at_hand.sum())) < 2:
        return []
    codes = picture_codes(hashed, progress)
    radius = search_radius(codes[comparison.files.at_hand], n_pictures)
    return confirmed_groups(hashed, comparison, codes, radius, progress)


def picture_codes(hashed: HashedCorpus, progress: Progress) -> Codes:
    """Return a code for each distinct picture. The stored ones will not do, as they may mix in a caption."""
    features = hashed.corpus.picture_features
    if hashed.model.n_bits >= _LEAST_BITS:
        codes = _encoded(features, partial(_steady_codes, hashed.model), progress)
        if _shares_within(codes)[least_radius(codes)] <= max(_COLLAPSED_SHARE, _affordable_share(len(codes))):
            return codes
    # Short or collapsed codes would propose a good part of all pairs. Random hyperplanes need no training.
    mean = unit_rows(features[evenly_spread(features.shape[0], _SAMPLED_PICTURES)]).mean(axis=0)
    planes = np.random.default_rng(0).standard_normal((len(mean), _RANDOM_BITS), np.float32)
    return _encoded(features, lambda rows: pack_signs((unit_rows(rows) - mean) @ planes), progress)


def _steady_codes(model: Hasher, pictures: Matrix) -> Codes:
    function = getattr(model, "hash_functions_", [None])[PICTURES]
    if isinstance(function, AdditiveHash):
        return pack_signs(function.unflipped(pictures))
    return model.encode(pictures, PICTURES)


def least_radius(codes: Codes) -> int:
    """Return the radius that is searched however many pictures there are."""
    return round(LEAST_RADIUS * 8 * codes.shape[1])


def search_radius(codes: Codes, n_pictures: int) -> int:
    """Return the largest radius at which so many codes like these propose few enough pairs to confirm."""
    n_affordable = np.count_nonzero(_shares_within(codes) <= _affordable_share(n_pictures))
    return max(least_radius(codes), int(n_affordable) - 1)


def confirmed_groups(
    hashed: HashedCorpus, comparison: Comparison, codes: Codes, radius: int, progress: Progress
) -> list[list[int]]:
    """Return the groups that the confirmed pairs within `radius`, or within a crowd, link."""
    from crossbits.index.multi_index import pairs_within  # numba is a slow import

    groups, at_hand = _Groups(hashed.corpus.picture_features, comparison), comparison.files.at_hand
    crowded, n_pictures = np.zeros_like(at_hand), len(codes)
    crowded[at_hand] = in_a_crowd(codes[at_hand], radius)
    rest = np.flatnonzero(at_hand & ~crowded)
    for pairs in pairs_within(codes[rest], radius) if len(rest) > 1 else ():
        report = partial(progress, _COMPARING, int(pairs.done * (n_pictures - 1)), n_pictures)
        for start in range(0, len(pairs.first) or 1, BATCH):
            first, second = (
                rest[pairs.first[start : start + BATCH]],
                rest[pairs.second[start : start + BATCH]],
            )
            groups.compare(first, second, report, sparing=True)
    progress(_COMPARING, n_pictures, n_pictures)
    if (crowded := crowded | groups.often_refused).any():
        _compare_crowds(groups, comparison, crowded, progress)
    return sorted(sorted(members) for members in groups.members.values())


class _Groups:
    """Disjoint sets of copies, each led by its largest picture.

    Only leaders are compared. Otherwise a small copy, in which a word is a blur, would link two forms.
    SciPy's DisjointSet chooses its own leaders, and takes 70 times as long to look up many pairs.
    """

    def __init__(self, features: FeatureRows, comparison: Comparison) -> None:
        self._features, self._comparison = features, comparison
        self.leader = np.arange(features.shape[0])
        self.members: dict[int, list[int]] = {}  # by leader, of the sets with two or more
        self.often_refused = np.zeros(len(self.leader), np.bool_)
        self._refused: set[tuple[int, int]] = set()
        self._n_refusals = np.zeros(len(self.leader), np.intp)

    def compare(
        self, first: NDArray[np.int64], second: NDArray[np.int64], report: Callable[[], None], sparing: bool
    ) -> None:
        """Join the pairs that are copies. If `sparing`, pass over pictures that are often refused."""
        report()
        skipped = self.often_refused if sparing else np.zeros_like(self.often_refused)
        # Pairs already linked are skipped, or k copies of one picture would take k * k comparisons.
        is_open = (self.leader[first] != self.leader[second]) & ~(skipped[first] | skipped[second])
        is_open[is_open] = self._comparison.may_match(first[is_open], second[is_open])
        first, second = first[is_open], second[is_open]
        for place in np.flatnonzero(_cosines(self._features, first, second) >= LEAST_COSINE):
            pair = [first[place], second[place]]
            one, other = sorted(self.leader[pair].tolist())
            if one == other or (one, other) in self._refused or skipped[pair].any():
                continue
            report()  # originals are slow to read, and the user may cancel
            if self._comparison.agrees(one, other):
                self._join(one, other)
            else:
                self._refused.add((one, other))
                self._n_refusals[pair] += len(self._refused) > _SPARE_REFUSALS
                self.often_refused[pair] = self._n_refusals[pair] >= _REFUSALS_A_PICTURE

    def _join(self, one: int, other: int) -> None:
        def rank(leader: int) -> tuple[int, int]:
            original = self._comparison.files.original(leader)
            return original.n_pixels if original else 0, len(self.members.get(leader, ()))

        leader, led = sorted((one, other), key=rank, reverse=True)
        joining = self.members.pop(led, [led])
        self.leader[joining] = leader
        self.members.setdefault(leader, [leader]).extend(joining)


def _compare_crowds(
    groups: _Groups, comparison: Comparison, crowded: NDArray[np.bool_], progress: Progress
) -> None:
    """Compare each picture of a crowd with the few nearest to it, and again if its group has grown."""
    pictures = np.flatnonzero(comparison.files.at_hand)
    n_pictures, done = len(pictures), 0
    for batch in batches(n_pictures):
        progress("Reading the thumbnails", int(batch[0]), n_pictures)
        comparison.outlines(pictures[batch])
    progress("Reading the thumbnails", n_pictures, n_pictures)
    asked = groups.leader[crowded]
    while len(asked):
        before = groups.leader.copy()
        leaders = np.unique(before[pictures])
        for pairs in nearest_pairs(comparison.outlines(leaders), np.isin(leaders, asked)):
            report = partial(progress, _COMPARING_CROWDS, min(done, n_pictures - 1), n_pictures)
            groups.compare(leaders[pairs[0]], leaders[pairs[1]], report, sparing=False)
            done += pairs.shape[1] // NEIGHBOURS
        asked = groups.leader[groups.leader != before]
    progress(_COMPARING_CROWDS, n_pictures, n_pictures)


def _encoded(features: FeatureRows, encode: Callable[[Matrix], Codes], progress: Progress) -> Codes:
    parts = []
    for batch in batches(features.shape[0]):
        parts.append(encode(features[batch].astype(np.float32)))
        progress("Encoding the pictures", int(batch[-1]) + 1, features.shape[0])
    return np.concatenate(parts)


def _shares_within(codes: Codes) -> Matrix:
    """Return about what share of all pairs lies within each radius."""
    from crossbits.index.multi_index import sampled_differences

    differences = sampled_differences(codes, min(_SAMPLED_PAIRS, len(codes) ** 2))
    distances = np.bitwise_count(differences).sum(axis=1, dtype=np.intp)
    return np.bincount(distances, minlength=8 * codes.shape[1] + 1).cumsum() / len(distances)


def _affordable_share(n_pictures: int) -> float:
    n_pairs = n_pictures * (n_pictures - 1) / 2
    return max(_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE * n_pictures) / n_pairs


def _cosines(features: FeatureRows, first: NDArray[np.int64], second: NDArray[np.int64]) -> Matrix:
    if not len(first):
        return np.zeros(0)
    pictures, places = np.unique(np.concatenate([first, second]), return_inverse=True)
    rows = unit_rows(features[pictures])
    return np.vecdot(rows[places[: len(first)]], rows[places[len(first) :]])
