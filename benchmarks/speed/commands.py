"""The CPU time of whole commands, beside an earlier commit's in the same run."""

import argparse
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.common import checkout, cost_of_python, report
from harness import ROOT

# "horses" is not spelled so in the sample, so every known word has to be stemmed.
COMMANDS = ("list", "search --text horse", "search --text horses", "search --encoder siglip --text horse")
REPEATS = 5


def seconds(root: Path, scratch: Path, command: str) -> tuple[float, float]:
    """Return the CPU and the wall-clock time, with Python's compiled files kept as an install has them."""
    with patch.dict(os.environ, PYTHONPATH=str(root / "core"), CROSSBITS_HOME=str(scratch)):
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        cost = cost_of_python("-m", "crossbits", *command.split())
    return cost.cpu_seconds, cost.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="668bfd3 needs the extra siglip.")
    parser.add_argument("--against", default="668bfd3", help="the earlier commit")
    against, rows = parser.parse_args().against, []
    with tempfile.TemporaryDirectory() as scratch:
        roots = ROOT, checkout(against, Path(scratch))
        for command in COMMANDS:
            runs = [[seconds(root, Path(scratch), command) for root in roots] for _ in range(1 + REPEATS)]
            (cpu, wall), (earlier, _) = np.median(runs[1:], axis=0)
            rows.append([f"`{command}`", *(f"{value:.2f}" for value in (wall, cpu, earlier, cpu / earlier))])
    report("Whole commands", ["Command", "Wait, s", "CPU, s", "The peer's CPU, s", "Ratio"], rows)


if __name__ == "__main__":
    main()
