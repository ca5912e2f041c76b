"""SigLIP in NumPy beside torch: the cost of loading, warm times, and whether they find the same photos."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import cost_of_python, report
from crossbits.features import pretrained
from crossbits.features.pictures import decode_picture
from crossbits.utils.arrays import Matrix
from harness.flickr import FLICKR, first_captions, read_rows

Extract = Callable[[list[Any]], Matrix]
ENCODERS = {"NumPy": pretrained.PretrainedEncoder(), "torch": pretrained._PreferringTorch()}
N_TIMED_PHOTOS, N_TIMED_TEXTS, N_COMPARED = 8, 32, 100
FIRST_VECTOR = "from crossbits.features import pretrained; pretrained.{}().text_features(['a dog'])"


def features_of_files(extract: Extract, images: list[str]) -> Matrix:
    return extract([decode_picture(FLICKR / image) for image in images])


def print_loading() -> float:
    """Return the CPU seconds that loading torch adds. Call it before this process has grown."""
    classes = (type(encoder).__name__ for encoder in ENCODERS.values())
    ours, theirs = (cost_of_python("-c", FIRST_VECTOR.format(name)) for name in classes)
    row = [f"{cost.cpu_seconds:.1f} s, {cost.peak_megabytes:,.0f} MB" for cost in (ours, theirs)]
    report("A new process extracts the features of one text: CPU time and peak memory", list(ENCODERS), [row])
    return theirs.cpu_seconds - ours.cpu_seconds


def least_cpu_seconds(works: list[Callable[[], Any]], n_rounds: int) -> list[float]:
    """Time the rivals in turn. CPU time changes little when other programs share the machine."""
    best = [float("inf")] * len(works)
    for _ in range(n_rounds):
        for place, work in enumerate(works):
            started = time.process_time()
            work()
            best[place] = min(best[place], time.process_time() - started)
    return best


def print_times(images: list[str], captions: list[str], loading_seconds: float) -> None:
    import torch

    from crossbits.features import torch_model

    torch.set_num_threads(1)
    texts = [encoder.text_features for encoder in ENCODERS.values()]
    photos = [partial(features_of_files, encoder.picture_features) for encoder in ENCODERS.values()]
    rows = []
    for title, rivals, inputs, n_rounds in (
        ("A typed query", texts, captions[:1], 8),
        ("A photo", photos, images[:1], 4),
        (f"A text, in a batch of {N_TIMED_TEXTS}", texts, captions[:N_TIMED_TEXTS], 2),
        (f"A photo, in a batch of {N_TIMED_PHOTOS}", photos, images[:N_TIMED_PHOTOS], 2),
    ):
        with threadpool_limits(1):
            seconds = least_cpu_seconds([partial(rival, inputs) for rival in rivals], n_rounds)
        ours, theirs = (total / len(inputs) for total in seconds)
        even = f"{loading_seconds / (ours - theirs):,.0f}" if theirs < 0.9 * ours else "no clear gain"
        rows.append([title, f"{1e3 * ours:.0f}", f"{1e3 * theirs:.0f}", even])
    header = ["Work", "NumPy, ms", "torch, ms", "Items that repay loading torch"]
    report(
        f"Warm, on one thread, with torch in {'bfloat16' if torch_model.has_bfloat16() else 'float32'}",
        header,
        rows,
    )


def print_recall(images: list[str], captions: list[str]) -> None:
    fresh, stored = (features_of_files(encoder.picture_features, images) for encoder in ENCODERS.values())
    new, old = (encoder.text_features(captions) for encoder in ENCODERS.values())
    rows = []
    for title, photos, queries in (
        ("torch's photos and queries", stored, old),
        ("torch's photos, NumPy's queries", stored, new),
        ("NumPy's photos and queries", fresh, new),
    ):
        scores = queries @ photos.T
        ranks = np.sum(scores > scores.diagonal()[:, None], axis=1)
        rows.append([title, *(f"{np.mean(ranks < k):.3f}" for k in (1, 10))])
    report(f"A caption among {len(images)} photos, unhashed", ["Vectors", "Recall@1", "Recall@10"], rows)
    least = [np.sum(left * right, axis=1).min() for left, right in ((fresh, stored), (new, old))]
    print("\nThe least cosine with torch is {:.5f} for a photo and {:.5f} for a caption.".format(*least))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=("times", "recall"), help="only this one")
    task = parser.parse_args().task
    images, captions = map(list, zip(*first_captions(read_rows("test")), strict=True))
    if task != "recall":
        print_times(images, captions, print_loading())
    if task != "times":
        print_recall(images[:N_COMPARED], captions[:N_COMPARED])


if __name__ == "__main__":
    main()
