"""From the command that `make run` runs to the first hits in a browser, beside an earlier commit."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import checkout, report
from harness import ROOT
from harness.driving import PEER, chromium, new_visitor, served

LAUNCHES = 5
SHOWN = {
    "The first hits": ".st-key-hits img.picture",
    "The whole page": "[data-test-script-state=notRunning] .summary",
}


def launch(browser: Any, home: Path, root: Path) -> list[float]:
    """Return the seconds until each part is shown, in an open browser that has cached nothing."""
    page, started, seconds = new_visitor(browser), time.perf_counter(), []
    with served(home, PYTHONPATH=str(root / "core")) as address:
        page.goto(address, wait_until="commit")
        for selector in SHOWN.values():
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=20)
            seconds.append(time.perf_counter() - started)
        page.context.close()
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        roots = ROOT, checkout(PEER, Path(scratch))
        # The first launch compiles the Python files, as installing does.
        _, *times = ([launch(browser, Path(scratch), root) for root in roots] for _ in range(LAUNCHES + 1))
    rows = [
        [what, f"{now:.2f}", f"{then:.2f}", f"{now / then:.2f}"]
        for what, now, then in zip(SHOWN, *np.median(times, axis=0), strict=True)
    ]
    report("From the launch", ["Until", "Now, s", f"{PEER}, s", "Ratio"], rows)


if __name__ == "__main__":
    main()
