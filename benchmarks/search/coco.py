"""SIFT and LDA on real photos: what `crossbits get coco` builds, from the benchmark data's copy of COCO."""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.common import hardware, report
from crossbits import Collection, datasets
from crossbits.collection import DEFAULT_BITS, paired_features
from crossbits.evaluation import Dataset, evaluate
from crossbits.evaluation.comparison import Choice, Comparison
from harness import DATA
from harness.mirror import serving, stand_in

METHODS = {"UCMFH": "ucmfh", "PLMH": "plmh", "Random": "random"}


def main() -> None:
    with tempfile.TemporaryDirectory() as home, serving(stand_in(DATA)) as mirror:
        os.environ.update(mirror.variables, CROSSBITS_HOME=home)
        table, started = datasets.fetch_coco(), time.perf_counter()
        built = Collection.build(table, Path(home, "coco"))
        seconds = time.perf_counter() - started
        print(f"{built!r}, built in {seconds:.0f} s on {hardware()}.")
        paired = paired_features(Path(home, "coco"))
        models = {
            title: Comparison([], [], encoder=paired.encoder).model(
                Choice(method), DEFAULT_BITS, by_classes=False
            )
            for title, method in METHODS.items()
        }
        # Nearly any two photos share "person", so classes are also scored without it.
        others = [[label for label in labels if label != "person"] for labels in paired.labels]
        for title, labels, metrics in (
            ("All 80 classes", paired.labels, ["map@50", "recall@10"]),
            ('Without the class "person"', others, ["map@50"]),
        ):
            data = Dataset(paired.views, labels, paired.groups)
            results = evaluate(data, models, runs=3, protocols=["unseen"], metrics=metrics)
            report(
                f"{title}: {DEFAULT_BITS} bits, a quarter of the photos held out, 3 runs",
                ["Method", "Protocol", "Metric", "Direction", "Score", "Chance"],
                [
                    [
                        *(one.method, one.protocol, one.metric, one.direction),
                        *(f"{one.mean:.3f} ± {one.std:.3f}", f"{one.chance:.3f}"),
                    ]
                    for one in results
                ],
            )


if __name__ == "__main__":
    main()
