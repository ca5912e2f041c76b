"""How long a visitor waits: for the first results, a query, a refit, and a slider's new figures."""

import io
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.common import report
from benchmarks.sample import read_items
from crossbits import Collection
from crossbits.collection import paired_features
from crossbits.hashing.registry import make_model, method_title
from crossbits.utils.paths import SAMPLE_DATA
from tests.browser.driving import BROWSER, chromium, new_visitor, served, settle, slider

METHODS = ("ucmfh", "scmfh", "plmh", "kcmfh")
# Plotly draws after Streamlit has finished, so the clock stops at the last change to any figure.
WATCH = """() => {
    addEventListener('keydown', () => window.pressed = performance.now(), true);
    new MutationObserver(() => window.changed = performance.now()).observe(
        document.querySelector('[data-testid=stMain]'), {subtree: true, childList: true, attributes: true});
}"""


def seconds_each(work: Callable[[Any], Any], inputs: Iterable[Any]) -> list[float]:
    times = []
    for given in inputs:
        started = time.perf_counter()
        work(given)
        times.append(time.perf_counter() - started)
    return times


def cells(seconds: list[float]) -> list[str]:
    return [f"{1e3 * value:,.{1 if value < 0.1 else 0}f}" for value in (np.median(seconds), max(seconds))]


def large_photo() -> bytes:
    """Return a 12-megapixel JPEG with a camera's grain, which is what makes one slow to decode."""
    pixels = np.asarray(
        Image.open(SAMPLE_DATA / read_items()[0]["image"]).convert("RGB").resize((4000, 3000))
    )
    grain, file = np.random.default_rng(0).normal(0, 8, pixels.shape), io.BytesIO()
    Image.fromarray((0.8 * pixels + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    return file.getvalue()


def library() -> None:
    sample, photo, paired = Collection.sample(), large_photo(), paired_features("sample")
    sample.search("horse")
    titles = [row["title"] for row in read_items()[::5]]
    rows = [
        ["A text query", *cells(seconds_each(sample.search, titles))],
        [
            f"A 12-megapixel JPEG of {len(photo) / 1e6:.0f} MB",
            *cells(seconds_each(partial(sample.search, None), [photo] * 5)),
        ],
    ]
    chosen = np.random.default_rng(0).permutation(len(paired.items))[:1_000]
    views, labels = [view[chosen] for view in paired.views], [paired.labels[i] for i in chosen]
    for method in METHODS:
        models = [make_model(method, n_bits=32, random_state=seed) for seed in range(6)]
        times = seconds_each(lambda model: model.fit(views, labels), models)[1:]
        rows.append([f"Refit {method_title(method)}, 1,000 items, 32 bits", *cells(times)])
    report("On the sample", ["Work", "Median, ms", "Slowest, ms"], rows)


def slider_to_figures(page: Any, seed: int) -> float:
    slider(page, "Seed").press("ArrowRight")
    page.wait_for_url(f"**seed={seed}*")
    settle(page).wait_for_function("performance.now() - window.changed > 700")
    return page.evaluate("window.changed - window.pressed") / 1e3


def in_a_browser() -> None:
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        launches = []
        for _ in range(3):
            page, started = new_visitor(browser), time.perf_counter()
            with served(Path(home)) as address:
                page.goto(address)
                page.locator(".st-key-hits img.picture").first.wait_for()
                launches.append(time.perf_counter() - started)
                page.context.close()
        rows = [["Launch to the first hits", *cells(launches)]]
        with served(Path(home)) as address:
            page = new_visitor(browser)
            for method in METHODS:
                page.goto(f"{address}/playground?method={method}")
                settle(page).evaluate(WATCH)
                times = [slider_to_figures(page, seed) for seed in range(1, 8)]
                rows.append([f"Slider to redrawn figures, {method_title(method)}", *cells(times)])
    report("In Chromium, on the same cores as the server", ["Wait", "Median, ms", "Slowest, ms"], rows)


if __name__ == "__main__":
    library()
    if BROWSER:
        in_a_browser()
    else:
        print("\nThe waits in a browser were not measured: they need Chromium on the PATH.")
