"""Run the benchmarks named, or all of those that run by default. Each gets its own process."""

import subprocess
import sys

from benchmarks.common import ROOT, hardware

ALL = (
    "scan",
    "weighted_scan",
    "training",
    "pictures",
    "building",
    "scale",
    "duplicates",
    "app",
    "playground",
    "visitors",
    "sample",
)

print(f"Measured on {hardware()}.", flush=True)
for name in sys.argv[1:] or ALL:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
