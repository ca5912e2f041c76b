"""Start the real app and drive it in Chromium, for the browser tests and the app's benchmark."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness import ROOT

BROWSER = os.environ.get("CROSSBITS_BROWSER") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
PATIENCE_MS = 90_000
_BARE_APP = """import streamlit as st
st.subheader("Bare")
st.metric("Seed", st.select_slider("Seed", range(100), 50, key="seed", bind="query-params"))
"""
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
    port = _free_port()
    command = ["crossbits", "app", *map(str, arguments), f"--port={port}", "--no-browser"]
    with _listening(command, port, home, variables) as found:
        yield found


@contextlib.contextmanager
def bare_streamlit(home):
    """Serve one slider and one number under the app's own configuration, as the floor for its times."""
    port, script = _free_port(), Path(home, "bare.py")
    script.write_text(_BARE_APP)
    shutil.copytree(ROOT / ".streamlit", Path(home, ".streamlit"), dirs_exist_ok=True)
    command = ["streamlit", "run", script.name, f"--server.port={port}", "--server.headless=true"]
    with _listening(command, port, home, {}) as (address, _):
        yield address


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def _listening(module_and_arguments, port, home, variables):
    command = [sys.executable, "-m", *module_and_arguments]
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
