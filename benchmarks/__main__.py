"""Run the benchmarks named, or all of those that need no pretrained model. Each gets its own process."""

import subprocess
import sys

from benchmarks.common import ROOT, hardware

print(f"Measured on {hardware()}.", flush=True)
for name in sys.argv[1:] or ("scan", "training", "pictures", "building", "app", "visitors", "sample"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=ROOT, check=True)
