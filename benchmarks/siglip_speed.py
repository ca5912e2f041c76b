"""The SigLIP encoder beside the plain float32 model: time, and what its precision does to recall."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.common import report
from benchmarks.flickr import FLICKR, first_captions, read_rows, siglip_pictures
from benchmarks.racing import race
from crossbits.features import bfloat16, pretrained
from crossbits.features.pictures import decode_picture
from crossbits.index.pool import usable_cores
from crossbits.utils.arrays import Matrix, unit_rows

Describe = Callable[[list[Any], bool], Matrix]
N_TIMED_PHOTOS = 8


def plain_model() -> Describe:
    """Return a second copy of the network, as transformers loads it, which is never converted."""
    network, processor = pretrained._load.__wrapped__(pretrained.DEFAULT_MODEL)
    return lambda inputs, pictures: unit_rows(pretrained._forward(network, processor, inputs, pictures))


def ours(inputs: list[Any], pictures: bool) -> Matrix:
    encoder = pretrained.PretrainedEncoder()
    return encoder.picture_features(inputs) if pictures else encoder.text_features(inputs)


def describe_files(describe: Describe, images: list[str]) -> Matrix:
    return describe([decode_picture(FLICKR / image) for image in images], True)


def print_times(plain: Describe, images: list[str], caption: str, threads: list[int]) -> None:
    rows, few = [], images[:N_TIMED_PHOTOS]
    for n_threads in threads:
        torch.set_num_threads(n_threads)
        for title, works, n_items, n_rounds in (
            ("A typed query", [partial(model, [caption], False) for model in (ours, plain)], 1, 12),
            (
                f"A photo, in a batch of {len(few)}",
                [partial(describe_files, model, few) for model in (ours, plain)],
                len(few),
                4,
            ),
        ):
            new, old = (1e3 * seconds / n_items for seconds in race(works, n_rounds, n_calls=1))
            rows.append([title, n_threads, f"{new:.0f}", f"{old:.0f}", f"{old / new:.1f}x"])
    header = ["Work", "Threads", "crossbits, ms", "float32, ms", "Speed-up"]
    report(f"SigLIP on a CPU {'with' if bfloat16.is_native() else 'without'} native bfloat16", header, rows)


def print_recall(plain: Describe, images: list[str], captions: list[str]) -> None:
    stored, fresh = siglip_pictures(images), describe_files(ours, images)
    old = np.vstack([plain(captions[first : first + 32], False) for first in range(0, len(captions), 32)])
    new, rows = ours(captions, False), []
    for title, photos, queries in (
        ("float32 photos and queries", stored, old),
        ("float32 photos, crossbits's queries", stored, new),
        ("crossbits's photos and queries", fresh, new),
    ):
        scores = queries @ photos.T
        ranks = np.sum(scores > scores.diagonal()[:, None], axis=1)
        rows.append([title, *(f"{np.mean(ranks < k):.3f}" for k in (1, 10))])
    report(f"A caption among {len(images)} photos, unhashed", ["Vectors", "Recall@1", "Recall@10"], rows)
    least = [np.sum(left * right, axis=1).min() for left, right in ((fresh, stored), (new, old))]
    print("\nThe least cosine with float32 is {:.5f} for a photo and {:.5f} for a caption.".format(*least))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, usable_cores()}))
    parser.add_argument("--recall", action="store_true", help="describe the test photos instead of timing")
    options = parser.parse_args()
    images, captions = map(list, zip(*first_captions(read_rows("test")), strict=True))
    if options.recall:
        print_recall(plain_model(), images, captions)
    else:
        print_times(plain_model(), images, captions[0], options.threads)


if __name__ == "__main__":
    main()
