"""Regenerate docs/measurements/results.md from the sections in this folder's other files."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.common import MEASUREMENTS, hardware
from benchmarks.results import baselines, later_methods, papers, repairs
from crossbits import evaluation
from harness import DATA


def page(bench: papers.Bench, folder: Path) -> Iterator[str]:
    wiki = evaluation.read_features(folder / "wiki" / "wiki.mat")
    digits = evaluation.read_features(folder / "handwritten" / "Handwritten.mat")
    yield "# Results"
    yield (
        f"`python -m benchmarks.results --runs {bench.runs}` wrote this page, on {hardware()}. Its `--data` "
        "folder holds `wiki/wiki.mat` (Rasiwasia et al., 2010) and `handwritten/Handwritten.mat` (Duin)."
    )
    yield (
        "Methods use their default arguments unless a row says otherwise. Those defaults, the preset `ours`, "
        "depart from the papers, and a row marked (paper) has the preset `paper` "
        "([methods.md](../methods.md)). "
        "[evaluation.md](../evaluation.md) defines the protocols and metrics. A pair of "
        "figures is image-to-text / text-to-image. A score with ± is a mean and a standard deviation, the "
        "published figure follows in brackets, and **bold** marks a mean that reaches it."
    )
    yield from papers.cmfh_table(bench, wiki)
    yield from papers.plmh_table(bench, wiki)
    yield from repairs.section(bench, wiki)
    yield baselines.sections(folder)
    yield later_methods.sections(folder)
    yield from papers.standard_split(bench, wiki)
    yield from papers.six_views(bench, digits)
    yield from papers.shuffled_labels(bench, wiki)
    yield "## The CMFH paper's studies"
    yield "On Wiki's standard split, at 64 bits. The paper ran Figs. 3 and 8 on larger sets."
    yield from papers.lipschitz_study(wiki)
    yield from papers.sensitivity_study(bench, wiki)
    yield from papers.size_study(bench, wiki)
    yield from papers.convergence_study(wiki)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--runs", type=int, default=25, help="splits for the CMFH table; the rest use up to 3"
    )
    parser.add_argument("--jobs", type=int, default=-1, help="processes; one a core by default")
    parser.add_argument("--output", type=Path, default=MEASUREMENTS / "results.md")
    options = parser.parse_args()
    blocks = []
    try:
        with threadpool_limits(1):
            for block in page(papers.Bench(options.runs, options.jobs), options.data):
                print(block, end="\n\n", flush=True)
                blocks.append(block)
    except FileNotFoundError as error:
        sys.exit(f"{error.filename} is missing; give the data sets' folder with --data.")
    options.output.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
