"""Regenerate docs/measurements/results.md from the sections in this folder's other files."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.common import MEASUREMENTS, hardware
from benchmarks.results import repairs, sections
from crossbits import evaluation
from harness import DATA


def page(runs: int, folder: Path) -> Iterator[str]:
    wiki = evaluation.read_features(folder / "wiki" / "wiki.mat")
    digits = evaluation.read_features(folder / "handwritten" / "Handwritten.mat")
    yield "# Results"
    yield (
        f"`python -m benchmarks.results --runs {runs}` wrote this page, on {hardware()}. Its `--data` "
        "folder holds `wiki/wiki.mat` (Rasiwasia et al., 2010) and `handwritten/Handwritten.mat` (Duin)."
    )
    yield (
        "Methods use their default arguments unless a row says otherwise. Those defaults, the preset `ours`, "
        "depart from the papers, and a row marked (paper) has the preset `paper` "
        "([methods.md](../methods.md)). "
        "[evaluation.md](../evaluation.md) defines the protocols and metrics. A pair of "
        "figures is image-to-text / text-to-image. A published value stands in brackets, **bold** marks a "
        "mean that reaches it, and * a [reconstruction](../methods.md#baselines)."
    )
    yield from sections.papers_table("cmfh-table3", "The CMFH paper's Table III", wiki, runs)
    yield from sections.papers_table("plmh-table1", "The PLMH paper's Table 1", wiki, sections.FEW_RUNS)
    yield from repairs.section(wiki)
    yield from sections.later_methods(wiki)
    yield from sections.standard_split(wiki)
    yield from sections.six_views(digits)
    yield from sections.shuffled_labels(wiki)
    yield from sections.studies(wiki)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--runs", type=int, default=25, help="splits for the CMFH table; the rest use up to 3"
    )
    parser.add_argument("--output", type=Path, default=MEASUREMENTS / "results.md")
    options = parser.parse_args()
    blocks = []
    try:
        with threadpool_limits(1):
            for block in page(options.runs, options.data):
                print(block, end="\n\n", flush=True)
                blocks.append(block)
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing; give the data sets' folder with --data.")
    options.output.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
