"""Start the real app and drive it in Chromium, for the browser tests and the app's benchmark."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time

from playwright.sync_api import sync_playwright

BROWSER = os.environ.get("CROSSBITS_BROWSER") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
PATIENCE_MS = 90_000
PEER = "668bfd3"  # the commit that the app is timed beside
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_SETTLED = """() => {
    const busy = document.querySelector('[data-testid=stSkeleton], [data-stale=true], [class*=st-key-job-]')
        || !document.querySelector('[data-test-script-state=notRunning] h3');
    window.calmSince = busy ? null : window.calmSince ?? performance.now();
    return !busy && performance.now() - window.calmSince > 300;
}"""


@contextlib.contextmanager
def served(home, *arguments, **variables):
    """Run `crossbits app` on a free loopback port, and yield its address once it listens."""
    with server_process(home, *arguments, **variables) as (address, _):
        yield address


@contextlib.contextmanager
def server_process(home, *arguments, **variables):
    """Do as `served` does, and yield the process too."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "crossbits",
        "app",
        *map(str, arguments),
        f"--port={port}",
        "--no-browser",
    ]
    environment = {**os.environ, "CROSSBITS_HOME": str(home), **variables}
    with subprocess.Popen(command, cwd=home, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while not _listens(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("The app did not start.")
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}", server
        finally:
            server.terminate()  # so that it deletes its visitors' files
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(5)
            server.kill()


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=_QUIET)
        yield browser
        browser.close()


def new_visitor(browser, **options):
    """Return a page with its own cookies and session."""
    page = browser.new_context(**{"viewport": {"width": 1400, "height": 900}, **options}).new_page()
    page.context.set_default_timeout(PATIENCE_MS)
    return page


def settle(page):
    """Wait until the page has run to its end, and check that it shows no error."""
    page.evaluate("window.calmSince = null")
    page.wait_for_function(_SETTLED)
    errors = page.locator("[data-testid=stException], .katex-error")
    assert not errors.count(), errors.first.inner_text()
    return page


def slider(page, label):
    return page.locator(f'input[type=range][aria-label="{label}"]')


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
