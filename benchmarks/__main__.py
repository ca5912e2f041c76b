"""Run the benchmarks named, or all of those that run by default. Each gets its own process."""

import subprocess
import sys

from benchmarks.common import hardware
from harness import ROOT

SPEED = "scan weighted_scan training pictures building scale app playground visitors".split()
ALL = (*(f"speed.{name}" for name in SPEED), "search.sample", "search.weighted", "search.duplicates")

print(f"Measured on {hardware()}.", flush=True)
for name in sys.argv[1:] or ALL:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
