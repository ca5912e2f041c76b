"""From a slider's move to the last change on the page, beside an earlier commit in the same run."""

import argparse
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import checkout, report
from harness import ROOT
from harness.driving import chromium, new_visitor, served, settle, slider

METHODS = ("ucmfh", "scmfh", "plmh")
# Every move is to a value that has not been trained yet.
MOVES = {"mu": 3, "Bits": 3, "Seed": 3}
# Plotly draws after Streamlit has finished, so the clock stops at the last change to the page.
WATCH = """() => {
    addEventListener('keydown', () => window.pressed = performance.now(), true);
    new MutationObserver(() => window.changed = performance.now()).observe(
        document.querySelector('[data-testid=stMain]'),
        {subtree: true, childList: true, attributes: true, characterData: true});
}"""


def move(page: Any, label: str, key: str) -> float:
    before = page.url
    slider(page, label).press(key)
    page.wait_for_url(lambda url: url != before)
    settle(page).wait_for_function("performance.now() - window.changed > 700")
    return page.evaluate("window.changed - window.pressed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="fbc238f needs `pip install pi-heif`.")
    parser.add_argument("--against", default="fbc238f", help="the earlier commit")
    against = parser.parse_args().against
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser, ExitStack() as servers:
        earlier = checkout(against, Path(scratch))
        addresses = [
            servers.enter_context(served(Path(scratch), PYTHONPATH=str(root / "core")))
            for root in (ROOT, earlier)
        ]
        pages, rows = [new_visitor(browser, viewport={"width": 1366, "height": 768}) for _ in addresses], []
        # As each page opens, and then on all the training items, which is how fbc238f opens.
        for size, method in product(("", "&size=auto"), METHODS):
            for page, address in zip(pages, addresses, strict=True):
                page.goto(f"{address}/playground?method={method}{size}")
                settle(page).evaluate(WATCH)
            for label, count in MOVES.items():
                key = "ArrowLeft" if label == "Bits" or (label, method) == ("mu", "ucmfh") else "ArrowRight"
                now, then = np.median(
                    [[move(page, label, key) for page in pages] for _ in range(count)], axis=0
                )
                rows.append(
                    [
                        method.upper(),
                        label + ", all items" * bool(size),
                        f"{now:.0f}",
                        f"{then:.0f}",
                        f"{now / then:.2f}",
                    ]
                )
        for label in ("Visual words", "Topics"):
            for page, address in zip(pages, addresses, strict=True):
                page.goto(f"{address}/playground")
                settle(page).get_by_text("Visual words and topics").click()
                settle(page).evaluate(WATCH)
            now, then = (move(page, label, "ArrowRight") for page in pages)
            rows.append(["UCMFH", f"{label}, first move", f"{now:.0f}", f"{then:.0f}", f"{now / then:.2f}"])
    report(
        "A slider's move to the last change", ["Method", "Slider", "Now, ms", f"{against}, ms", "Ratio"], rows
    )


if __name__ == "__main__":
    main()
