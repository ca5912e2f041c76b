"""From the command that `make run` runs to the first hits in a browser, beside a bare Streamlit app."""

import tempfile
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.common import report
from harness.driving import bare_streamlit, chromium, new_visitor, served

LAUNCHES = 5
SHOWN = {
    "The first hits": ".st-key-hits img.picture",
    "The whole page": "[data-test-script-state=notRunning] .summary",
}


def launch(browser: Any, serving: Any, selectors: Iterable[str]) -> list[float]:
    """Return the seconds until each part is shown, in an open browser that has cached nothing."""
    page, started, seconds = new_visitor(browser), time.perf_counter(), []
    with serving as address:
        page.goto(address, wait_until="commit")
        for selector in selectors:
            page.wait_for_function("selector => document.querySelector(selector)", arg=selector, polling=20)
            seconds.append(time.perf_counter() - started)
        page.context.close()
    return seconds


def main() -> None:
    times = []
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        for _ in range(1 + LAUNCHES):  # the first compiles the Python files, as installing does
            ours = launch(browser, served(home), SHOWN.values())
            times.append([*ours, *launch(browser, bare_streamlit(home), ["[data-testid=stMetric]"])])
    *ours, bare = np.median(times[1:], axis=0)
    rows = [[what, f"{own:.2f}", f"{own / bare:.2f}"] for what, own in zip(SHOWN, ours, strict=True)]
    report(f"From the launch; a bare Streamlit app takes {bare:.2f} s", ["Until", "Seconds", "Ratio"], rows)


if __name__ == "__main__":
    main()
