"""A seeded random walk through the real app: python -m tests.browser.walk STEPS SEED [AVOIDED CONTROL]...

After each step the browser must show what a new session at its URL, with its uploads, is sent. The hits and
scores must be the library's for the settings that the controls show. A step adds one entry to the history.
"""

import contextlib
import hashlib
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
from playwright.sync_api import TimeoutError as PageTimeout

from crossbits.evaluation.dataset import toy_dataset
from harness.driving import chromium, new_visitor, served, settle, slider
from harness.protocol import Client
from tests.browser import expected
from tests.browser.reading import differences, from_browser, from_client
from tests.sources import TITLES, build, make_source, picture

WORDS = ("red fruit", "horse", "green", "bus", "xyzzy", "", "a & b?", "dog")
PICTURES = [picture(title) for title in ("bus", "tulip", "cat")]
# Each kind of step, and how often it is taken where the page offers it.
KINDS = {
    "slider": 5,
    "select": 5,
    "several": 1,
    "toggle": 2,
    "pill": 2,
    "type": 2,
    "upload": 2,
    "button": 3,
    "link": 1,
    "tab": 1,
    "cell": 2,
    "fold": 1,
    "hurry": 2,
    "menu": 2,
    "back": 3,
    "forward": 1,
    "reload": 1,
}
_COUNT_ENTRIES = """const push = history.pushState.bind(history);
history.pushState = (...given) => { window.entries = (window.entries ?? 0) + 1; push(...given) }"""


class Walk:
    def __init__(self, page, address, home, seed, avoided):
        self.page, self.address, self.home, self.avoided = page, address, home, avoided
        self.random, self.log, self.counts = random.Random(seed), [], Counter()
        self.source = make_source(home / "source", TITLES)
        build(self.source, home / "collections" / "mine")
        data, self.feature_file = toy_dataset("blobs"), home / "blobs.npz"
        np.savez(self.feature_file, image=data.views[0], text=data.views[1], labels=data.labels)
        page.add_init_script(_COUNT_ENTRIES)

    def begin_at(self, path):
        self.page.goto(self.address + path)
        settle(self.page)
        self.check()

    def step(self):
        self.page.evaluate("window.entries = 0")
        done = None
        while not done:
            (kind,) = self.random.choices(list(KINDS), list(KINDS.values()))
            done = getattr(self, kind)()
        settle(self.page)
        self.log.append(f"{kind} {done} -> {self.page.url}")
        print(len(self.log), self.log[-1], flush=True)
        self.counts.update([kind, f"on {urlsplit(self.page.url).path}"])
        try:
            most = 0 if kind in ("back", "forward", "reload") else 3 if kind == "hurry" else 1
            assert self.page.evaluate("window.entries ?? 0") <= most, "a false entry in the history"
            self.check()
        except AssertionError as error:
            raise AssertionError(f"After {self.log[-1]}: {str(error)[:3000]}") from None

    def check(self):
        (cookie,) = (c["value"] for c in self.page.context.cookies() if c["name"] == "crossbits_visitor")
        with Client(self.page.url, visitor=cookie) as client:
            sent = from_client(client)
        deadline = time.monotonic() + 20  # Plotly draws after the page has settled
        while (wrong := differences(shown := from_browser(self.page), sent)) and time.monotonic() < deadline:
            self.page.wait_for_timeout(200)
        assert not wrong, f"The page differs from a new visitor's in {wrong}"
        controls, url = dict(shown["controls"]), dict(parse_qsl(urlsplit(self.page.url).query))
        if shown["scores"]:
            opened = urlencode(url | {"more": "on", "vocabularies": "on"})  # the folded controls count too
            with Client(f"{self.address}/playground?{opened}", visitor=cookie) as client:
                every = dict(from_client(client)["controls"]) | controls
            every |= dict(self.page.locator(".player input:visible").evaluate_all(_EARLIER_STEP))
            assert shown["scores"] == expected.playground_scores(every, self.home, self.feature_file)
            self.counts["scores checked"] += 1
        if shown["summary"] and "Code length in bits" in controls:
            files = {hashlib.sha256(file.read_bytes()).hexdigest()[:16]: file for file in PICTURES}
            uploads = {name: files[url[name]] for name in ("upload", "minus_upload") if name in url}
            items = {name: int(url[name].split("@")[0]) for name in ("picture", "like") if name in url}
            page = int(url.get("page", 1))
            assert shown["names"] == expected.search_hits(controls, self.home, uploads, items, page)
            self.counts["hits checked"] += 1

    def any_of(self, selector):
        """Return one of the page's controls and its name."""
        found = self.page.locator(selector)
        names = found.evaluate_all(_NAMES)
        offered = [i for i, name in enumerate(names) if name is not None and name not in self.avoided]
        if not offered:
            return None, None
        control = found.nth(i := self.random.choice(offered))
        return control, names[i] or "(unnamed)"

    def slider(self):
        control, name = self.any_of("input[type=range]")
        if control:
            key = self.random.choice(["ArrowLeft", "ArrowRight"] * 3 + ["Home", "End", "PageDown"])
            control.press(key)
            self.page.wait_for_timeout(250)  # a slider waits for more keys
            return f"{name} {key}"
        return None

    def select(self, selector="[data-testid=stSelectbox] input"):
        control, name = self.any_of(selector)
        if not control:
            return None
        opener = control.locator("xpath=ancestor::*[@role='group'][1]").get_by_label("Open")
        for _ in range(5):  # a list closes again if the page is still scrolling to it
            if not self.page.get_by_role("listbox").is_visible():
                opener.click()
                self.page.wait_for_timeout(300)
        options = self.page.get_by_role("option").filter(has_not_text="Select all")
        chosen = ""
        if options.count():
            option = options.nth(self.random.randrange(min(options.count(), 12)))
            chosen = option.inner_text()
            option.click()
        self.page.keyboard.press("Escape")
        return f"{name} {chosen}"

    def several(self):
        return self.select("[data-testid=stMultiSelect] input")

    def click(self, selector):
        control, name = self.any_of(selector)
        if control:
            control.click()
        return name

    def toggle(self):
        return self.click("[data-testid=stCheckbox] label")

    def pill(self):
        return self.click("[role=radio]")

    def button(self):
        keys = (
            "chip-",
            "like-",
            "beside-",
            "one-model",
            "example-",
            "page-",
            "reset",
            "resume-",
            "pin-",
            "clear-",
            "remove-uploads",
        )
        return self.click(", ".join(f"[class*=st-key-{key}] button:enabled" for key in keys))

    def link(self):
        return self.click(".st-key-try a, [role=tabpanel] [data-testid=stPageLink] a")

    def tab(self):
        return self.click("[role=tab]")

    def cell(self):
        return self.click(".grids button")

    def fold(self):
        return self.click("summary")

    def menu(self):
        return self.click(".st-key-menu a")

    def type(self):
        control, name = self.any_of("[data-testid=stTextInput] input")
        if control:
            words = self.random.choice(
                ("", "image=image, text=text, labels=labels", "x") if "Variables" in name else WORDS
            )
            control.fill(words)
            control.press("Enter")
            return f"{name} {words!r}"
        return None

    def upload(self):
        control, _ = self.any_of("input[type=file]:enabled")
        if not control or "zip" in (accepted := control.get_attribute("accept") or ""):
            return None
        file = self.feature_file if "npz" in accepted else self.random.choice(PICTURES)
        with self.page.expect_response(lambda response: response.request.method == "PUT"):
            control.set_input_files(file)
        return file.name

    def hurry(self):
        """Move sliders again while the page is still working."""
        sliders = self.page.locator("[data-testid=stSidebar] input[type=range]")
        names = sliders.evaluate_all("all => all.map(e => e.closest('details') ? '' : e.ariaLabel)")
        names = [name for name in names if name and name not in self.avoided]
        moved = self.random.choices(names, k=3) if names else []
        for name in moved:
            key = self.random.choice(["ArrowLeft", "ArrowRight"])
            with contextlib.suppress(PageTimeout):  # an earlier move may have left this slider idle
                slider(self.page, name).first.press(key, timeout=10_000)
            self.page.wait_for_timeout(self.random.choice([0, 210, 300]))
        self.page.wait_for_timeout(250 * bool(moved))
        return ", ".join(moved)

    def back(self):
        return self.page.evaluate("navigation.canGoBack && (history.back(), 'once')")

    def forward(self):
        return self.page.evaluate("navigation.canGoForward && (history.forward(), 'once')")

    def reload(self):
        self.page.reload()
        return "page"


_EARLIER_STEP = "all => all.filter(step => step.value !== step.max).map(step => [step.ariaLabel, step.value])"
# What is in another tab has no name here. What is in a closed expander has.
_NAMES = """all => all.map(control => control.parentElement.checkVisibility()
    ? control.getAttribute('aria-label') ?? control.textContent : null)"""


def walk(browser, home, steps, seed, avoided=(), starts=("/",)):
    """Take the steps from each start. Return their counts by kind and page, and the results checked."""
    with served(home) as address:
        page = new_visitor(browser)
        walker = Walk(page, address, home, seed, avoided)
        try:
            for path in starts:
                walker.begin_at(path)
                for _ in range(steps):
                    walker.step()
        finally:
            print(len(walker.log), "steps:", dict(sorted(walker.counts.items())))
            page.context.close()
    return walker.counts


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as started:
        walk(started, Path(folder), *map(int, sys.argv[1:3]), avoided=sys.argv[3:])
