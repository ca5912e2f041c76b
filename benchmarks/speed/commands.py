"""The CPU time of whole commands, beside that of a Python which only imports NumPy."""

import os
import tempfile

import numpy as np

from benchmarks.common import cost_of_python, report

# "horses" is not spelled so in the sample, so every known word has to be stemmed. No text has "stallion".
COMMANDS = (
    "list",
    "search --text horse",
    "search --text horses",
    "search --text stallion",
    "search --encoder siglip --text horse",
)
REPEATS = 5


def seconds(*arguments: str) -> np.ndarray:
    """Return the median wall-clock and CPU time, after a first run."""
    costs = [cost_of_python(*arguments) for _ in range(1 + REPEATS)]
    return np.median([(cost.seconds, cost.cpu_seconds) for cost in costs[1:]], axis=0)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CROSSBITS_HOME"] = scratch
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install keeps Python's compiled files
        _, peer = seconds("-c", "import numpy")
        for command in COMMANDS:
            wall, cpu = seconds("-m", "crossbits", *command.split())
            rows.append([f"`{command}`", f"{wall:.2f}", f"{cpu:.2f}", f"{cpu / peer:.1f}"])
    report(
        f"Whole commands; importing NumPy takes {peer:.2f} CPU s",
        ["Command", "Wait, s", "CPU, s", "Ratio"],
        rows,
    )


if __name__ == "__main__":
    main()
