"""Groups of files that hold one picture, byte for byte or nearly.

Near codes propose pairs, and same_picture.py confirms them. Look-alikes, such as a fixed camera's frames,
would propose too many, so each of those is compared only with the few whose thumbnails are nearest.
`python -m benchmarks.search.duplicates --validation` shows how far copies and others are from each limit.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crossbits.collection.duplicates.same_picture import CopyFile, PictureComparison, PictureFiles
from crossbits.collection.model.items import PICTURES, FeatureRows, HashedCorpus, batches
from crossbits.hashing.common.hash_functions import AdditiveHash
from crossbits.index import hamming_distances
from crossbits.utils.arrays import Codes, Matrix, evenly_spread, pack_signs, unit_rows
from crossbits.utils.messages import Progress, silent

LEAST_RADIUS = 3 / 16  # of the bits
LEAST_COSINE = 0.5  # low, since compression moves SigLIP's features far
# The radius grows until it proposes this many pairs, so a small collection has every pair compared.
_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE = 500_000, 100
_LEAST_BITS, _RANDOM_BITS = 64, 128
_COLLAPSED_SHARE = 0.01  # of all pairs, within the least radius
_SAMPLED_PAIRS, _SAMPLED_PICTURES = 1 << 18, 512
_LEAST_LOOKALIKES = 1_024  # within the radius
# Once the spare refusals are used up, a picture that is refused so often counts as a look-alike too.
_SPARE_REFUSALS, _REFUSALS_A_PICTURE = 500, 2
_NEIGHBOURS, _WINDOW, _ROWS_AT_ONCE = 2, 2_048, 512


class Copy(NamedTuple):
    """One file of a group."""

    item: int  # the first that came from it
    path: Path  # absolute or, where there is no original, the picture's name
    kind: str  # "identical", with a number if the group has several such sets, or "near copy"
    size: str  # its pixels and bytes, or why they are not known


class Duplicates(NamedTuple):
    """The groups of two or more files, in the collection's order, and what was left unchecked."""

    groups: list[list[Copy]]
    n_uncompared: int
    n_pictures: int

    @property
    def caveat(self) -> str:
        cause = f"{self.n_uncompared:,} of the {self.n_pictures:,} pictures could not be compared"
        sentence = f"{cause} without their original files, so no near copy of those is listed."
        return sentence if self.n_uncompared else ""


class DuplicateSearch:
    """A search for copies. It is made once, and then checks its files each time that it is listed."""

    def __init__(self, hashed: HashedCorpus, progress: Progress) -> None:
        self._files = PictureFiles(hashed.corpus, progress)
        self._comparison = PictureComparison(hashed.corpus.thumbnails, self._files)
        near = find_duplicates(hashed, self._comparison, progress)
        grouped = {picture for group in near for picture in group}
        self._candidates = near + [[own] for own in self._files.with_several if own not in grouped]

    def is_outdated(self) -> bool:
        return self._files.is_outdated()

    def listing(self, progress: Progress = silent) -> Duplicates:
        """Return the groups as they are on the disk now. Only the first call has much to read."""
        groups = []
        for done, candidates in enumerate(self._candidates):
            progress("Checking the files", done, len(self._candidates))
            for pictures in self._comparison.split(candidates):
                files = [file for picture in pictures for file in self._files.listable(picture)]
                if len(files) > 1:
                    groups.append(_copies(sorted(files, key=lambda file: file.item)))
        progress("Checking the files", len(self._candidates), len(self._candidates))
        self._comparison.release_pixels()
        return Duplicates(sorted(groups), self._files.n_uncompared(), len(self._files.has_file))


def _copies(group: list[CopyFile]) -> list[Copy]:
    sets = [picture for picture, count in Counter(file.picture for file in group).items() if count > 1]
    names = [f"identical, set {number + 1}" if len(sets) > 1 else "identical" for number in range(len(sets))]
    kinds = dict(zip(sets, names, strict=True))
    return [Copy(file.item, file.path, kinds.get(file.picture, "near copy"), _size(file)) for file in group]


def _size(file: CopyFile) -> str:
    if file.n_bytes is None:
        return "its source is not there now" if file.is_located else "size unknown without its original"
    pixels = f"{file.size[0]} × {file.size[1]} pixels, " if file.size else ""
    return f"{pixels}{file.n_bytes:,} bytes"


def find_duplicates(
    hashed: HashedCorpus, comparison: PictureComparison, progress: Progress
) -> list[list[int]]:
    """Return groups of two or more distinct pictures, by number, each rising."""
    if (n_pictures := int(comparison.files.has_file.sum())) < 2:
        return []
    codes = picture_codes(hashed, progress)
    radius = search_radius(codes[comparison.files.has_file], n_pictures)
    return confirmed_groups(hashed, comparison, codes, radius, progress)


def picture_codes(hashed: HashedCorpus, progress: Progress) -> Codes:
    """Return a code for each distinct picture. The stored ones will not do, as they may mix in a caption."""
    features, model = hashed.corpus.picture_features, hashed.model

    def encoded(project: Callable[[Matrix], Matrix]) -> Codes:
        parts = []
        for batch in batches(features.shape[0]):
            parts.append(pack_signs(project(features[batch].astype(np.float32))))
            progress("Encoding the pictures", int(batch[-1]) + 1, features.shape[0])
        return np.concatenate(parts)

    if model.n_bits >= _LEAST_BITS:
        function = getattr(model, "hash_functions_", [None])[PICTURES]
        is_additive = isinstance(function, AdditiveHash)  # whose flipped bits differ more between near copies
        codes = encoded(function.unflipped if is_additive else lambda rows: model.project(rows, PICTURES))
        if _shares_within(codes)[least_radius(codes)] <= max(_COLLAPSED_SHARE, _affordable_share(len(codes))):
            return codes
    # Short or collapsed codes would propose a good part of all pairs. Random hyperplanes need no training.
    mean = unit_rows(features[evenly_spread(features.shape[0], _SAMPLED_PICTURES)]).mean(axis=0)
    planes = np.random.default_rng(0).standard_normal((len(mean), _RANDOM_BITS), np.float32)
    return encoded(lambda rows: (unit_rows(rows) - mean) @ planes)


def least_radius(codes: Codes) -> int:
    return round(LEAST_RADIUS * 8 * codes.shape[1])


def search_radius(codes: Codes, n_pictures: int) -> int:
    """Return the largest radius at which so many codes like these propose few enough pairs to confirm."""
    n_affordable = np.count_nonzero(_shares_within(codes) <= _affordable_share(n_pictures))
    return max(least_radius(codes), int(n_affordable) - 1)


def _shares_within(codes: Codes) -> Matrix:
    """Return about what share of all pairs is within each radius."""
    from crossbits.index.multi_index import sampled_differences

    differences = sampled_differences(codes, min(_SAMPLED_PAIRS, len(codes) ** 2))
    distances = np.bitwise_count(differences).sum(axis=1, dtype=np.intp)
    return np.bincount(distances, minlength=8 * codes.shape[1] + 1).cumsum() / len(distances)


def _affordable_share(n_pictures: int) -> float:
    n_pairs = n_pictures * (n_pictures - 1) / 2
    return max(_AFFORDABLE_PAIRS, _AFFORDABLE_PAIRS_A_PICTURE * n_pictures) / n_pairs


def confirmed_groups(
    hashed: HashedCorpus, comparison: PictureComparison, codes: Codes, radius: int, progress: Progress
) -> list[list[int]]:
    """Return the groups that are linked by confirmed pairs, within `radius` or among look-alikes."""
    from crossbits.index.multi_index import pairs_within  # numba is a slow import

    groups, has_file = _Groups(hashed.corpus.picture_features, comparison), comparison.files.has_file
    groups.is_lookalike[has_file] = _has_many_within(codes[has_file], radius)
    rest, n_pictures = np.flatnonzero(has_file & ~groups.is_lookalike), len(codes)
    for pairs in pairs_within(codes[rest], radius) if len(rest) > 1 else ():
        report = partial(progress, "Comparing pictures", int(pairs.done * (n_pictures - 1)), n_pictures)
        report()
        for batch in batches(len(pairs.first)):
            groups.compare(rest[pairs.first[batch]], rest[pairs.second[batch]], report, groups.is_lookalike)
    progress("Comparing pictures", n_pictures, n_pictures)
    if groups.is_lookalike.any():
        _compare_lookalikes(groups, comparison, progress)
    return sorted(sorted(members) for members in groups.members.values())


class _Groups:
    """Disjoint sets of copies, each led by its largest picture.

    Only leaders are compared. Otherwise a small copy, in which a word is a blur, would link two forms.
    SciPy's DisjointSet chooses its own leaders, and takes 70 times as long to look up many pairs.
    """

    def __init__(self, features: FeatureRows, comparison: PictureComparison) -> None:
        self._features, self._comparison = features, comparison
        self.leader = np.arange(features.shape[0])
        self.members: dict[int, list[int]] = {}  # by leader, of the sets with two or more
        self.is_lookalike = np.zeros(len(self.leader), np.bool_)
        self._refused: set[tuple[int, int]] = set()
        self._n_refusals = np.zeros(len(self.leader), np.intp)

    def compare(self, first: NDArray, second: NDArray, report: Callable[[], None], skipped: NDArray) -> None:
        """Join the pairs that are copies, but for the pictures in the mask `skipped`."""
        report()
        # Pairs already linked are passed over, or k copies of one picture would take k * k comparisons.
        is_open = (self.leader[first] != self.leader[second]) & ~(skipped[first] | skipped[second])
        is_open[is_open] = self._comparison.may_match(first[is_open], second[is_open])
        pairs = np.column_stack([first, second])[is_open]
        pictures, indices = np.unique(pairs, return_inverse=True)
        rows = unit_rows(self._features[pictures])
        for pair in pairs[np.vecdot(rows[indices[:, 0]], rows[indices[:, 1]]) >= LEAST_COSINE]:
            one, other = sorted(self.leader[pair].tolist())
            if one == other or (one, other) in self._refused or skipped[pair].any():
                continue
            report()  # originals are slow to read, and the user may cancel
            if self._comparison.agrees(one, other):
                self._join(one, other)
            else:
                self._refused.add((one, other))
                self._n_refusals[pair] += len(self._refused) > _SPARE_REFUSALS
                self.is_lookalike[pair] |= self._n_refusals[pair] >= _REFUSALS_A_PICTURE

    def _join(self, one: int, other: int) -> None:
        def rank(leader: int) -> tuple[int, int]:
            original = self._comparison.files.original(leader)
            return original.n_pixels if original else 0, len(self.members.get(leader, ()))

        leader, led = sorted((one, other), key=rank, reverse=True)
        joining = self.members.pop(led, [led])
        self.leader[joining] = leader
        self.members.setdefault(leader, [leader]).extend(joining)


def _has_many_within(codes: Codes, radius: int) -> NDArray[np.bool_]:
    sample = np.random.default_rng(0).permutation(codes)[:_SAMPLED_PICTURES]
    least = max(8, _LEAST_LOOKALIKES * len(sample) / len(codes))  # fewer in the sample may be luck
    parts = np.array_split(codes, len(codes) // _ROWS_AT_ONCE + 1)
    return np.concatenate([(hamming_distances(part, sample) <= radius).sum(axis=1) > least for part in parts])


def _compare_lookalikes(groups: _Groups, comparison: PictureComparison, progress: Progress) -> None:
    """Compare each look-alike with the few pictures nearest to it, and again if its group has grown."""
    pictures, stage = np.flatnonzero(comparison.files.has_file), "Comparing pictures that look alike"
    n_pictures, done = len(pictures), 0
    for batch in batches(n_pictures):
        progress("Reading the thumbnails", int(batch[0]), n_pictures)
        comparison.outlines(pictures[batch])
    progress("Reading the thumbnails", n_pictures, n_pictures)
    queries = groups.leader[groups.is_lookalike]
    while len(queries):
        before = groups.leader.copy()
        leaders = np.unique(before[pictures])
        for first, second in _nearest_pairs(comparison.outlines(leaders), np.isin(leaders, queries)):
            report = partial(progress, stage, min(done, n_pictures - 1), n_pictures)
            groups.compare(leaders[first], leaders[second], report, np.zeros_like(groups.is_lookalike))
            done += len(first) // _NEIGHBOURS
        queries = groups.leader[groups.leader != before]
    progress(stage, n_pictures, n_pictures)


def _nearest_pairs(outlines: NDArray[np.uint8], is_query: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield batches of indices that pair each query among the outlines with the few that are nearest to it.

    Outlines are sorted along the direction in which they vary most, and only a window of that order is
    searched. A copy is close by in any such order, and the cost is linear.
    """
    if len(outlines) < 2 or not is_query.any():
        return
    sampled = np.random.default_rng(0).permutation(np.flatnonzero(is_query))[:_SAMPLED_PICTURES]
    mean = outlines[sampled].mean(axis=0, dtype=np.float32)
    direction = np.linalg.svd(outlines[sampled] - mean, full_matrices=False)[2][0]
    order = np.argsort(np.einsum("ij,j", outlines, direction), kind="stable")
    for start in range(0, len(order), _ROWS_AT_ONCE):
        rows = order[start : start + _ROWS_AT_ONCE]
        rows = rows[is_query[rows]]
        if not len(rows):
            continue
        window = order[max(start - _WINDOW, 0) : start + _ROWS_AT_ONCE + _WINDOW]
        others = outlines[window] - mean
        # Squared distances, but for a term that is the same along a row.
        distances = np.vecdot(others, others) - 2 * (outlines[rows] - mean) @ others.T
        distances[rows[:, None] == window] = np.inf
        for _ in range(min(_NEIGHBOURS, len(window) - 1)):
            nearest = distances.argmin(axis=1)
            distances[np.arange(len(rows)), nearest] = np.inf
            yield rows, window[nearest]
