"""What the library takes for the work behind a page: a query, and a refit."""

import io
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.common import report
from benchmarks.search.sample import read_items
from crossbits import Collection
from crossbits.collection import paired_features
from crossbits.hashing.registry import make_model, method_title
from crossbits.utils.paths import SAMPLE_DATA

METHODS = ("ucmfh", "scmfh", "plmh", "kcmfh")


def seconds_each(work: Callable[[Any], Any], inputs: Iterable[Any]) -> list[float]:
    times = []
    for given in inputs:
        started = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - started)
    return times


def cells(seconds: list[float]) -> list[str]:
    return [f"{1e3 * value:,.{1 if value < 0.1 else 0}f}" for value in (np.median(seconds), max(seconds))]


def large_photo() -> bytes:
    """Return a 12-megapixel JPEG with a camera's grain, which is what makes one slow to decode."""
    pixels = np.asarray(
        Image.open(SAMPLE_DATA / read_items()[0]["image"]).convert("RGB").resize((4000, 3000))
    )
    grain, file = np.random.default_rng(0).normal(0, 8, pixels.shape), io.BytesIO()
    Image.fromarray((0.8 * pixels + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    return file.getvalue()


def main() -> None:
    sample, photo, paired = Collection.sample(), large_photo(), paired_features("sample")
    sample.search("horse", photo)  # which loads what both need
    titles = [row["title"] for row in read_items()[::5]]
    rows = [
        ["A text query", *cells(seconds_each(sample.search, titles))],
        [
            f"A 12-megapixel JPEG of {len(photo) / 1e6:.0f} MB",
            *cells(seconds_each(partial(sample.search, None), [photo] * 5)),
        ],
    ]
    chosen = np.random.default_rng(0).permutation(len(paired.items))[:1_000]
    views, labels = [view[chosen] for view in paired.views], [paired.labels[i] for i in chosen]
    for method in METHODS:
        models = [make_model(method, n_bits=32, random_state=seed) for seed in range(6)]
        times = seconds_each(lambda model: model.fit(views, labels), models)[1:]
        rows.append([f"Refit {method_title(method)}, 1,000 items, 32 bits", *cells(times)])
    report("On the sample", ["Work", "Median, ms", "Slowest, ms"], rows)


if __name__ == "__main__":
    main()
