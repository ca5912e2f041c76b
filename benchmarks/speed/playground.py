"""From a slider's move to the last change on the page, beside a bare Streamlit app's slider."""

import tempfile
import time
from collections import defaultdict
from itertools import product
from typing import Any

import numpy as np

from benchmarks.common import report
from harness.driving import bare_streamlit, chromium, new_visitor, served, settle, slider

METHODS = ("ucmfh", "scmfh", "plmh")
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


def visit(page: Any, url: str, label: str, moves: Any) -> list[float]:
    """Open a link and make the moves. Return their times."""
    page.goto(url)
    settle(page).evaluate(WATCH)
    page.wait_for_timeout(LOOK_MS)
    start = int(slider(page, label).input_value())
    times = [move(page, label, start + offset) for _, offset in moves]
    assert page.get_by_test_id("stMetricValue").count(), f"{url} shows no scores"
    page.goto("about:blank")  # so that its server is idle while the other is timed
    return times


def main() -> None:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        page = new_visitor(browser, viewport={"width": 1366, "height": 768})
        with bare_streamlit(home) as address:
            bare = np.median(visit(page, address, "Seed", VISITS[0]))
        with served(home) as address:
            # Each visit has a seed of its own, so that it finds nothing that an earlier one trained.
            for method, (number, (label, moves)) in product(METHODS, enumerate(product(SLIDERS, VISITS))):
                link = f"{address}/playground?method={method}&mu=1&seed={10 + 16 * number}"
                for (kind, _), milliseconds in zip(moves, visit(page, link, label, moves), strict=True):
                    times[method.upper(), kind].append(milliseconds)
    rows = [
        [*names, len(own), f"{np.median(own):.0f}", f"{max(own):.0f}", f"{np.median(own) / bare:.1f}"]
        for names, own in times.items()
    ]
    header = ["Method", "Move", "Moves", "Median, ms", "Slowest, ms", "Ratio"]
    report(f"A slider's move to the last change; a bare Streamlit app's takes {bare:.0f} ms", header, rows)


if __name__ == "__main__":
    main()
