"""Find near copies among a collection's pictures: codes propose pairs, and features and pixels confirm them.

`python -m benchmarks.search.duplicates --validation` shows how far copies and others lie from each limit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.duplicates.crowds import NEIGHBOURS, in_a_crowd, nearest_pairs
from crossbits.collection.duplicates.picture_files import PictureFiles
from crossbits.collection.duplicates.same_picture import MOST_PIXEL_GAP, CloseLook, Thumbnails, within
from crossbits.collection.model.items import BATCH, PICTURES, Corpus, FeatureRows, HashedCorpus, batches
from crossbits.hashing.base import Hasher
from crossbits.hashing.common.additive import AdditiveHash
from crossbits.utils.arrays import Codes, Matrix, evenly_spread, pack_signs, unit_rows
from crossbits.utils.progress import Progress

LEAST_RADIUS = 3 / 16  # of the bits
LEAST_COSINE = 0.5  # where pixels decide; low, since compression moves SigLIP's features far
LEAST_COSINE_ALONE = 0.95  # where there are none
# Some models give any two pictures a high cosine, so a copy must also be far nearer than is usual.
_MOST_OF_USUAL_GAP = 0.15

# The radius grows until it proposes this many pairs, so a small collection has every pair compared.
_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE = 500_000, 100
_LEAST_BITS, _RANDOM_BITS = 64, 128
_COLLAPSED_SHARE = 0.01  # of all pairs, within the least radius
_SAMPLED_PAIRS, _SAMPLED_PICTURES = 1 << 18, 512

# Once the spare refusals are used up, a picture that is refused so often counts as one of a crowd.
_SPARE_REFUSALS, _REFUSALS_A_PICTURE = 500, 2
_COMPARING, _COMPARING_CROWDS = "Comparing pictures", "Comparing pictures that look alike"


def find_duplicates(
    hashed: HashedCorpus, progress: Progress, files: PictureFiles | None = None
) -> list[list[int]]:
    """Return groups of two or more distinct pictures, by number, each rising."""
    if hashed.corpus.n_pictures < 2:
        return []
    codes = picture_codes(hashed, progress)
    return confirmed_groups(hashed, codes, search_radius(codes, len(codes)), progress, files)


def picture_codes(hashed: HashedCorpus, progress: Progress) -> Codes:
    """Return a code for each distinct picture. The stored ones will not do, as they may mix in a caption."""
    features = hashed.corpus.picture_features
    if hashed.model.n_bits >= _LEAST_BITS:
        codes = _encoded(features, partial(_steady_codes, hashed.model), progress)
        if _shares_within(codes)[least_radius(codes)] <= max(_COLLAPSED_SHARE, _affordable_share(len(codes))):
            return codes
    # Short or collapsed codes would propose a good part of all pairs. Random hyperplanes need no training.
    mean = _some_rows(features).mean(axis=0)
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
    hashed: HashedCorpus, codes: Codes, radius: int, progress: Progress, files: PictureFiles | None = None
) -> list[list[int]]:
    """Return the groups that the confirmed pairs within `radius`, or within a crowd, link."""
    from crossbits.index.multi_index import pairs_within  # numba is a slow import

    corpus, n_pictures = hashed.corpus, len(codes)
    groups, crowded = _Groups(corpus, files or PictureFiles(corpus)), in_a_crowd(codes, radius)
    crowded[crowded] = [bool(corpus.thumbnails[picture]) for picture in np.flatnonzero(crowded).tolist()]
    rest = np.flatnonzero(~crowded)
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
        _compare_crowds(groups, crowded, progress)
    return sorted(sorted(members) for members in groups.members.values())


class _Groups:
    """Disjoint sets of copies, each led by its largest picture.

    Only leaders are compared. Otherwise a small copy, in which a word is a blur, would link two forms.
    SciPy's DisjointSet chooses its own leaders, and takes 70 times as long to look up many pairs.
    """

    def __init__(self, corpus: Corpus, files: PictureFiles) -> None:
        self.leader = np.arange(corpus.n_pictures)
        self.members: dict[int, list[int]] = {}  # by leader, of the sets with two or more
        self.often_refused = np.zeros(len(self.leader), np.bool_)
        self.thumbnails, self._close_look = Thumbnails(corpus.thumbnails), CloseLook(corpus.thumbnails, files)
        self._features, self._least_alone = (
            corpus.picture_features,
            _least_cosine_alone(corpus.picture_features),
        )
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
        is_open[is_open] = self.thumbnails.may_match(first[is_open], second[is_open])
        first, second = first[is_open], second[is_open]
        cosines = _cosines(self._features, first, second)
        for place in np.flatnonzero(cosines >= LEAST_COSINE):
            pair = [first[place], second[place]]
            one, other = sorted(self.leader[pair].tolist())
            if one == other or (one, other) in self._refused or skipped[pair].any():
                continue
            report()  # originals are slow to read, and the user may cancel
            if (gap := self.thumbnails.gap(one, other)) is None:
                if cosines[place] >= self._least_alone:
                    self._join(one, other)
            elif within(gap, MOST_PIXEL_GAP) and self._close_look.agrees(one, other):
                self._join(one, other)
            else:
                self._refused.add((one, other))
                self._n_refusals[pair] += len(self._refused) > _SPARE_REFUSALS
                self.often_refused[pair] = self._n_refusals[pair] >= _REFUSALS_A_PICTURE

    def _join(self, one: int, other: int) -> None:
        def rank(leader: int) -> tuple[int, int]:
            return self._close_look.n_pixels(leader), len(self.members.get(leader, ()))

        leader, led = sorted((one, other), key=rank, reverse=True)
        joining = self.members.pop(led, [led])
        self.leader[joining] = leader
        self.members.setdefault(leader, [leader]).extend(joining)


def _compare_crowds(groups: _Groups, crowded: NDArray[np.bool_], progress: Progress) -> None:
    """Compare each picture of a crowd with the few nearest to it, and again if its group has grown."""
    n_pictures, done = len(crowded), 0
    for batch in batches(n_pictures):
        progress("Reading the thumbnails", int(batch[0]), n_pictures)
        groups.thumbnails.outlines(batch)
    progress("Reading the thumbnails", n_pictures, n_pictures)
    outlines, has_outline = groups.thumbnails.outlines(np.arange(n_pictures))
    asked = groups.leader[crowded]
    while len(asked):
        before = groups.leader.copy()
        leaders = np.unique(before[has_outline])
        for pairs in nearest_pairs(outlines[leaders], np.isin(leaders, asked)):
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


def _some_rows(features: FeatureRows) -> Matrix:
    return unit_rows(features[evenly_spread(features.shape[0], _SAMPLED_PICTURES)])


def _least_cosine_alone(features: FeatureRows) -> float:
    rows = _some_rows(features)
    # A high quantile, so that it is a gap between different pictures even if most are copies.
    usual_gap = float(np.quantile(1 - rows @ rows.T, 0.9))
    rounding = 1e-5  # equal vectors are copies even if there are no others
    return max(LEAST_COSINE_ALONE, 1 - _MOST_OF_USUAL_GAP * usual_gap - rounding)


def _cosines(features: FeatureRows, first: NDArray[np.int64], second: NDArray[np.int64]) -> Matrix:
    if not len(first):
        return np.zeros(0)
    pictures, places = np.unique(np.concatenate([first, second]), return_inverse=True)
    rows = unit_rows(features[pictures])
    return np.vecdot(rows[places[: len(first)]], rows[places[len(first) :]])
