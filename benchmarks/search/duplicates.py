"""Duplicates: multi-index hashing beside FAISS's, and precision and recall on copies of Flickr8k's photos.

--validation uses training photos instead, and shows how far copies and other photos lie from each limit.
"""

import argparse
import csv
import hashlib
import io
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import comb
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.common import report
from crossbits import Collection, HammingIndex
from crossbits.collection import DuplicateSearch, opening
from crossbits.collection.change.training import new_model, train
from crossbits.collection.duplicates import copies as duplicates, same_picture
from crossbits.collection.duplicates.same_picture import PictureFiles
from crossbits.collection.ingest.extraction import Extractor
from crossbits.collection.model.history import History, Origin, RememberedSource
from crossbits.collection.model.items import Corpus, HashedCorpus, Item
from crossbits.collection.sample import SAMPLE_ENCODERS, load_sample
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.features.registry import OwnVectors
from crossbits.index import hamming_distances
from crossbits.index.multi_index import pairs_within, plan
from crossbits.utils.arrays import Codes, Matrix, unit_rows
from crossbits.utils.messages import silent
from harness.flickr import CACHE, FLICKR, read_rows, siglip_pictures

PARTS = ("race", "classic", "siglip", "sample", "frames")
# (codes, bits, radius)
RACES = [(100_000, 64, 4), (100_000, 64, 12), (100_000, 128, 12), (100_000, 128, 24), (100_000, 128, 36)]
RACES += [(1_000_000, 64, 4), (1_000_000, 128, 12), (1_000_000, 128, 24)]
TRIAL_QUERIES, TIMED_QUERIES = 100, 2_000
# Settings past these, in buckets probed and in share of the codes met by one query, are not tried.
MOST_FAISS_PROBES, MOST_FAISS_SHARE = 20_000, 0.75

# Each photo gets one copy, of these kinds in turn: (scale, format, quality).
KINDS = {
    "1/2, JPEG 85": (0.5, "JPEG", 85),
    "3/2, JPEG 75": (1.5, "JPEG", 75),
    "JPEG 30": (1.0, "JPEG", 30),
    "3/4, WebP 60": (0.75, "WEBP", 60),
    "1/2, JPEG 40": (0.5, "JPEG", 40),
}
VALIDATION_PHOTOS = 300
LARGER_COLLECTIONS = (10_000, 100_000)
CACHED_AT_ONCE = 20
FRAMES, COPIED_FRAMES = (4_000, 8_000), 100


def cpu_seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """Return the least CPU time of some calls, which other work on the machine changes little."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def codes_with_copies(n_codes: int, n_bits: int, radius: int) -> Codes:
    """Return random codes, a tenth of which lie about `radius` from another."""
    rng, n_copies = np.random.default_rng(0), n_codes // 10
    codes = rng.integers(256, size=(n_codes, n_bits // 8), dtype=np.uint8)
    codes[:n_copies] = codes[-n_copies:] ^ np.packbits(
        rng.random((n_copies, n_bits)) < radius / n_bits, axis=1
    )
    return rng.permutation(codes)


def fastest_faiss(codes: Codes, radius: int) -> tuple[Any, float]:
    """Return the exact IndexBinaryMultiHash that is fastest in a trial, and the seconds it took to fill."""
    n_bits = 8 * codes.shape[1]
    best: tuple[float, Any, float] = (np.inf, None, 0.0)
    # For each number of flips, the fewest tables that are exact.
    for n_tables, n_flips in {radius // (flips + 1) + 1: flips for flips in range(4, -1, -1)}.items():
        key_bits = min(n_bits // n_tables, 24)
        n_probes = n_tables * sum(comb(key_bits, flipped) for flipped in range(n_flips + 1))
        if n_probes > MOST_FAISS_PROBES or n_probes / 2**key_bits > MOST_FAISS_SHARE:
            continue
        index = faiss.IndexBinaryMultiHash(n_bits, n_tables, key_bits)
        index.nflip = n_flips
        filling = cpu_seconds(partial(index.add, codes))
        trial = cpu_seconds(partial(index.range_search, codes[:TRIAL_QUERIES], radius + 1))
        if (total := filling + trial * len(codes) / TRIAL_QUERIES) < best[0]:
            best = total, index, filling
    return best[1:]


def race(n_codes: int, n_bits: int, radius: int) -> list[str]:
    codes = codes_with_copies(n_codes, n_bits, radius)
    queries = codes[:TIMED_QUERIES]
    found: list[Any] = []
    ours = cpu_seconds(lambda: found.append(list(pairs_within(codes, radius, n_threads=1))), 2)
    first, second = (np.concatenate([batch[side] for batch in found[0]]) for side in (0, 1))

    index, filling = fastest_faiss(codes, radius)
    searching = cpu_seconds(lambda: found.append(index.range_search(queries, radius + 1)))
    edges, _, ids = found[-1]
    rows = np.repeat(np.arange(len(queries)), np.diff(edges.astype(np.int64)))
    asked = first < len(queries)
    expected = np.sort((rows * n_codes + ids)[rows < ids])
    if not np.array_equal(np.sort(first[asked] * n_codes + second[asked]), expected):
        raise SystemExit("Multi-index hashing and FAISS found different pairs.")

    # The peers meet each pair from both sides. Their time is halved, as if they could avoid that.
    scale = n_codes / len(queries) / 2
    theirs = filling + scale * searching
    scan = scale * cpu_seconds(partial(HammingIndex(codes, n_threads=1).within, queries, radius), 2)
    n_tables = len(plan(codes, radius, n_threads=1)) or "none"
    return [
        *map(str, (f"{n_codes:,}", n_bits, radius, n_tables, f"{index.nhash} x {index.b}, {index.nflip}")),
        *(f"{seconds:.2f}" for seconds in (ours, theirs, scan)),
        *(f"{seconds / ours:.1f}x" for seconds in (theirs, scan)),
    ]


def print_race() -> None:
    faiss.omp_set_num_threads(1)
    header = ["Codes", "Bits", "Radius", "Tables", "FAISS's tables x bits, flips", "crossbits, s", "FAISS, s"]
    header += ["Scan, s", "Over FAISS", "Over the scan"]
    report("All pairs within a radius, CPU time on one thread", header, [race(*case) for case in RACES])


def make_copies(images: Sequence[str]) -> list[bytes]:
    kinds, copies = list(KINDS.values()), []
    for number, image in enumerate(images):
        scale, kind, quality = kinds[number % len(kinds)]
        with Image.open(FLICKR / image) as photo:
            size = round(scale * photo.width), round(scale * photo.height)
            resized = photo.convert("RGB").resize(size, Image.Resampling.LANCZOS)
        resized.save(file := io.BytesIO(), kind, quality=quality)
        copies.append(file.getvalue())
    return copies


def classic_collection(captions: dict[str, list[str]], folder: Path) -> HashedCorpus:
    """Build the photos, then their copies, each copy under another of its photo's captions."""
    rows = [(FLICKR / image, texts[0]) for image, texts in captions.items()]
    for number, (copy, texts) in enumerate(zip(make_copies(list(captions)), captions.values(), strict=True)):
        (path := folder / f"{number}.{'webp' if copy.startswith(b'RIFF') else 'jpg'}").write_bytes(copy)
        rows.append((path, texts[1]))
    with (folder / "items.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *rows])
    Collection.build(folder / "items.csv", folder / "built", encoder="classic")
    hashed = opening.load(folder / "built")
    if hashed.corpus.picture_of.tolist() != list(range(len(rows))):
        raise SystemExit("The build did not keep every picture, in order.")
    return hashed


def siglip_vectors(files: Sequence[bytes]) -> Iterator[Matrix]:
    """Yield the model's vectors of some pictures, kept in the user's cache folder for the next run."""
    CACHE.mkdir(parents=True, exist_ok=True)
    encoder = PretrainedEncoder()
    for start in range(0, len(files), CACHED_AT_ONCE):
        chunk = files[start : start + CACHED_AT_ONCE]
        extract = partial(encoder.picture_features, [decode_picture(file) for file in chunk])
        yield Extractor(CACHE).once([encoder, [hashlib.sha256(file).hexdigest() for file in chunk]], extract)


def corpus_in(folder: Path, files: Sequence[bytes], encoder: Encoder, features: Matrix) -> Corpus:
    """Write the files, named by their numbers, and return what a build holds of them without captions."""
    items = []
    for number, data in enumerate(files):
        (folder / (name := str(number))).write_bytes(data)
        items.append(Item(name, "", (), None, number, origins=(Origin(0, name, name),)))
    digests = [hashlib.sha256(data).hexdigest() for data in files]
    thumbnails = [make_thumbnail(decode_picture(data)) for data in files]
    history = History(sources=(RememberedSource(str(folder), is_folder=True),))
    rows = features.astype(np.float16)
    return Corpus(encoder, items, digests, thumbnails, rows, 0 * rows, history)


def siglip_collection(images: list[str], folder: Path) -> HashedCorpus:
    """Return a SigLIP collection of the photos, then their copies."""
    photos, copies = [(FLICKR / image).read_bytes() for image in images], make_copies(images)
    features = np.vstack([siglip_pictures(images), *siglip_vectors(copies)])
    corpus = corpus_in(folder, photos + copies, PretrainedEncoder(), features)
    return train(corpus, new_model(corpus.encoder, None, None, 0))


def comparison_of(hashed: HashedCorpus) -> same_picture.PictureComparison:
    return same_picture.PictureComparison(hashed.corpus.thumbnails, PictureFiles(hashed.corpus, silent))


def scores(title: str, hashed: HashedCorpus) -> Iterator[list[str]]:
    """Yield rows of precision and recall over the pairs that share a group."""
    codes, comparison = duplicates.picture_codes(hashed, silent), comparison_of(hashed)
    n_photos = len(codes) // 2

    def row(case: str, radius: int) -> list[str]:
        linked = duplicates.confirmed_groups(hashed, comparison, codes, radius, silent)
        groups = [sorted(part) for group in linked for part in comparison.split(group)]
        pairs = {pair for group in groups for pair in combinations(group, 2)}
        found = np.array([(photo, n_photos + photo) in pairs for photo in range(n_photos)])
        by_kind = (found[kind :: len(KINDS)].mean() for kind in range(len(KINDS)))
        shares = (f"{share:.3f}" for share in (found.sum() / max(len(pairs), 1), found.mean()))
        return [title, case, str(radius), *shares, *(f"{share:.2f}" for share in by_kind)]

    yield row("As built", duplicates.search_radius(codes, len(codes)))
    smaller = {
        f"Radius for {size:,}": duplicates.search_radius(codes[:n_photos], size)
        for size in LARGER_COLLECTIONS
    }
    for case, reach in {**smaller, "Least radius": duplicates.least_radius(codes)}.items():
        yield row(case, reach)


def margins(title: str, hashed: HashedCorpus) -> Iterator[list[str]]:
    """Yield, for each measure, its values among copies and its nearest among different photos."""
    codes, comparison = duplicates.picture_codes(hashed, silent), comparison_of(hashed)
    n_photos, features = len(codes) // 2, unit_rows(hashed.corpus.picture_features[np.arange(len(codes))])
    pairs = [(photo, n_photos + photo) for photo in range(n_photos)] + list(combinations(range(n_photos), 2))
    first, second = np.array(pairs).T
    gaps = np.array([comparison.gap(*pair) for pair in pairs]).T
    measures: list[tuple[str, float, np.ndarray]] = [
        ("Hamming distance", duplicates.least_radius(codes), hamming_distances(codes, codes)[first, second]),
        ("1 - cosine", 1 - duplicates.LEAST_COSINE, 1 - (features @ features.T)[first, second]),
        *zip(same_picture.PixelGap._fields, same_picture.MOST_PIXEL_GAP, gaps, strict=True),
    ]
    for name, limit, values in measures:
        figures = (limit, *np.quantile(values[:n_photos], (0.5, 0.95, 1)), values[n_photos:].min())
        yield [title, name.capitalize(), *(f"{figure:.3g}" for figure in figures)]
    corpus = hashed.corpus
    greys = [np.asarray(decode_picture(corpus.paths(item)[0]).convert("L")) for item in corpus.items]
    details = np.array(list(map(same_picture.detail_gap, greys[:n_photos], greys[n_photos:]))).T
    for name, limit, found in zip(
        same_picture.DetailGap._fields, same_picture.MOST_DETAIL_GAP, details, strict=True
    ):
        figures = (limit, *np.quantile(found, (0.5, 0.95, 1)))
        yield [title, f"Originals: {name}", *(f"{figure:.3g}" for figure in figures), ""]


def print_quality(encoders: Sequence[str], validation: bool) -> None:
    captions: dict[str, list[str]] = {}
    for image, text in read_rows("train" if validation else "test"):
        captions.setdefault(image, []).append(text)
    captions = dict(list(captions.items())[: VALIDATION_PHOTOS if validation else None])
    scored: list[list[str]] = []
    measured: list[list[str]] = []
    for name in encoders:
        with tempfile.TemporaryDirectory() as folder:
            is_classic = name == "classic"
            hashed = (
                classic_collection(captions, Path(folder))
                if is_classic
                else siglip_collection([*captions], Path(folder))
            )
            scored += scores(name, hashed)
            measured += margins(name, hashed) if validation else []
    title = f"{len(captions)} {'training' if validation else 'test'} photos and one copy of each"
    report(title, ["Encoder", "Case", "Radius", "Precision", "Recall", *KINDS], scored)
    if validation:
        header = ["Encoder", "Measure", "Limit", "Copies: median", "95%", "worst", "Nearest different photos"]
        report("The limits", header, measured)


def print_sample() -> None:
    rows = []
    for name in SAMPLE_ENCODERS:
        listing = DuplicateSearch(load_sample(name), silent).listing()
        rows.append([name, sum(map(len, listing.groups)), listing.n_uncompared])
    title = f"Pictures wrongly grouped among the sample's {listing.n_pictures:,} different emoji"
    report(title, ["Encoder", "Grouped", "Not compared"], rows)


def camera_frames(folder: Path, n_frames: int) -> HashedCorpus:
    """Return frames of one scene, each with noise and a small figure somewhere, then copies of the first."""
    rng = np.random.default_rng(0)
    scene = Image.fromarray(rng.integers(60, 200, (12, 16, 3), np.uint8)).resize((320, 240))
    files = []
    for place in rng.permutation(100 * 100)[:n_frames]:
        frame = Image.fromarray(np.asarray(scene) + rng.integers(5, size=(240, 320, 1), dtype=np.uint8))
        left, top = 3 * (place % 100), 2 * (place // 100)
        ImageDraw.Draw(frame).rectangle((left, top, left + 10, top + 20), "black")
        frame.save(file := io.BytesIO(), "JPEG", quality=85)
        files.append(file.getvalue())
    for data in files[:COPIED_FRAMES]:
        decode_picture(data, 240).save(file := io.BytesIO(), "JPEG", quality=70)
        files.append(file.getvalue())
    # The worst case: features, and so codes, that tell no frame from another.
    corpus = corpus_in(folder, files, OwnVectors(), np.ones((len(files), 64)))
    varied = replace(corpus, picture_features=rng.normal(size=(len(files), 64)).astype(np.float16))
    return replace(train(varied, new_model(corpus.encoder, None, None, 0)), corpus=corpus)


def print_frames() -> None:
    rows = []
    for n_frames in FRAMES:
        with tempfile.TemporaryDirectory() as folder:
            collection, started = Collection(camera_frames(Path(folder), n_frames), None), time.process_time()
            groups = [[int(path.stem) for path in group] for group in collection.duplicates()]
            seconds = time.process_time() - started
        n_right = sum(group == [group[0], group[0] + n_frames] for group in groups)
        rows.append([f"{n_frames:,}", f"{seconds:.1f}", n_right, len(groups) - n_right])
    header = ["Frames", "CPU, s", f"Copies found, of {COPIED_FRAMES}", "Other groups"]
    report("Frames from a fixed camera", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="siglip needs its extra")
    parser.add_argument("--validation", action="store_true", help="measure training photos, and the limits")
    options = parser.parse_args()
    if "race" in options.only and not options.validation:
        print_race()
    if encoders := [name for name in ("classic", "siglip") if name in options.only]:
        if FLICKR.is_dir():
            print_quality(encoders, options.validation)
        else:
            print(f"\nPrecision and recall were not measured: they need {FLICKR}.")
    if "sample" in options.only and not options.validation:
        print_sample()
    if "frames" in options.only and not options.validation:
        print_frames()


if __name__ == "__main__":
    main()
