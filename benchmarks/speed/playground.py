"""From a slider's move to the last change on the page, beside an earlier commit in the same run.

The commit is the one argument, if any is given.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import checkout, report
from harness import ROOT
from harness.driving import PEER, chromium, new_visitor, served, settle, slider

# Spelled out, since the two commits start from different settings.
SETTINGS = {
    "UCMFH": "method=ucmfh&mu=10&weight1=10",
    "SCMFH": "method=scmfh&mu=1",
    "PLMH": "method=plmh&mu=1",
}
SLIDERS = ("mu", "Bits", "Seed")
LOOK_MS = 1500  # between the page's last change and the next move
# Two visits' moves, each in stops from where the slider starts. None goes where an earlier one has been.
VISITS = (
    (
        ("A neighbour", -1),
        ("A neighbour", -2),
        ("A jump of the slider in use", 1),
        ("A jump of the slider in use", -4),
    ),
    (("A jump of another slider", 2),),
)
# A component draws after Streamlit has finished, so the clock stops at the last change to the page.
WATCH = """() => {
    addEventListener('keydown', () => window.pressed = performance.now(), true);
    window.changed = performance.now();
    new MutationObserver(() => window.changed = performance.now()).observe(
        document.querySelector('[data-testid=stMain]'),
        {subtree: true, childList: true, attributes: true, characterData: true});
}"""


def move(page: Any, label: str, place: int) -> float:
    """Move a slider to a stop, and return the milliseconds until the page is still."""
    before, thumb = page.url, slider(page, label)
    thumb.fill(str(place + 1))  # which is sent only with the key
    time.sleep(0.1)
    thumb.press("ArrowLeft")
    time.sleep(0.8)  # asking the browser whether it has finished would slow it down
    page.wait_for_url(lambda url: url != before)
    settle(page).wait_for_function(f"performance.now() - window.changed > {LOOK_MS}", polling=100)
    return page.evaluate("window.changed - window.pressed")


def visit(page: Any, url: str, label: str, moves: Any) -> tuple[list[float], list[str]]:
    """Open a link and make the moves. Return their times, and the scores at the end."""
    page.goto(url)
    settle(page).evaluate(WATCH)
    page.wait_for_timeout(LOOK_MS)
    start = int(slider(page, label).input_value())
    times = [move(page, label, start + offset) for _, offset in moves]
    scores = page.get_by_test_id("stMetricValue").all_inner_texts()
    page.goto("about:blank")  # so that its server is idle while the other is timed
    return times, scores


def main(peer: str = PEER) -> None:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser, ExitStack() as servers:
        roots = ROOT, checkout(peer, Path(scratch))
        addresses = [servers.enter_context(served(scratch, PYTHONPATH=str(root / "core"))) for root in roots]
        page = new_visitor(browser, viewport={"width": 1366, "height": 768})
        for method, settings in SETTINGS.items():
            # Each visit has a seed of its own, so that it finds nothing that an earlier one trained.
            for number, (label, moves) in enumerate(product(SLIDERS, VISITS)):
                link = f"/playground?{settings}&seed={10 + 16 * number}"
                (now, ours), (then, theirs) = (visit(page, at + link, label, moves) for at in addresses)
                # Each commit trains on 400 items of its own sample, so their scores differ.
                assert len(ours) == len(theirs) == 2, f"{link} shows no scores"
                for (kind, _), *both in zip(moves, now, then, strict=True):
                    times[method, kind].append(both)
    rows = []
    for (method, kind), both in times.items():
        now, then = np.median(both, axis=0)
        slowest = max(ours for ours, _ in both)
        rows.append(
            [method, kind, len(both), f"{now:.0f}", f"{slowest:.0f}", f"{then:.0f}", f"{now / then:.2f}"]
        )
    header = ["Method", "Move", "Moves", "Median, ms", "Slowest, ms", f"{peer}'s median, ms", "Ratio"]
    report("A slider's move to the last change", header, rows)
    ratio = np.median([now / then for both in times.values() for now, then in both])
    print(f"\nThe median of all moves' ratios is {ratio:.2f}, at a load of {os.getloadavg()[1]:.1f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
