import pytest
from playwright.sync_api import expect

from harness import driving
from tests.optional import needs

expect.set_options(timeout=driving.PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    needs(driving.BROWSER, "Chromium on the PATH, or named by CROSSBITS_BROWSER")
    with driving.chromium() as started:
        yield started


@pytest.fixture(scope="module")
def address(browser, tmp_path_factory):
    with driving.served(tmp_path_factory.mktemp("served")) as url:
        yield url


@pytest.fixture
def visit(browser, address):
    """Open a path, or a whole address, as a new visitor."""
    pages = []

    def open_page(path="/", **options):
        pages.append(driving.new_visitor(browser, **options))
        pages[-1].goto(path if path.startswith("http") else address + path)
        return driving.settle(pages[-1])

    yield open_page
    for page in pages:
        page.context.close()
