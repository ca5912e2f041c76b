"""Uploads that are slow, that fail, or that arrive at an awkward moment."""

import pytest
from playwright.sync_api import expect

from crossbits import Collection
from harness import driving
from harness.driving import settle
from tests.sources import make_source, picture

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def address(browser, data):
    with driving.served(data) as url:
        yield url


@pytest.fixture
def add_form(visit, built, data, request):
    """Return a page that adds to a collection of twelve items, and that collection's folder."""
    folder = data / "collections" / request.node.name[:60].rstrip("_")
    Collection.open(built).save(folder)
    return visit(f"/collections?collection={folder.name}&task=add"), folder


def upload(page, *files):
    page.locator("input[type=file]").set_input_files(files)


def held_up(page, *files):
    """Start uploads, and return their requests, which wait until the test lets them go."""
    held = []
    page.route("**/upload_file/**", lambda route: held.append(route), times=len(files))
    upload(page, *files)
    while len(held) < len(files):
        page.wait_for_timeout(50)
    return held


def click(page, name):
    settle(page).get_by_role("button", name=name, exact=True).last.click()
    return settle(page)


def test_build_waits_for_files_that_are_on_their_way(visit, tmp_path):
    page = visit("/collections?task=build&name=patient")
    held = held_up(page, make_source(tmp_path))
    upload(page, *tmp_path.glob("*.webp"))
    click(page, "Build")
    held[0].continue_()
    expect(page.get_by_text("Built patient with 12 items")).to_be_visible()


def test_add_waits_for_a_second_batch(add_form):
    page, folder = add_form
    upload(page, picture("rose"))
    expect(page.get_by_text("1 uploaded")).to_be_visible()
    held = held_up(settle(page), picture("tulip"))
    click(page, "Add")
    assert len(Collection.open(folder)) == 12
    held[0].continue_()
    expect(page.get_by_text("Added 2 item(s)")).to_be_visible()
    upload(settle(page), picture("cactus"))
    expect(page.get_by_text("1 uploaded")).to_be_visible()


def test_a_failed_upload_stays_in_view_and_holds_the_button(add_form):
    page, folder = add_form
    held = held_up(page, picture("rose"), picture("tulip"))
    click(page, "Add")
    held[0].abort()
    held[1].continue_()
    expect(page.get_by_text("1 uploaded")).to_be_visible()
    failed = click(page, "Add").get_by_test_id("stFileChip").filter(visible=True)
    assert failed.count() == 1 and len(Collection.open(folder)) == 12
    failed.get_by_role("button").click()
    expect(click(page, "Add").get_by_text("Added 1 item(s)")).to_be_visible()


def test_the_form_is_not_left_in_silence_during_an_upload(visit):
    page, said = click_task(visit("/collections"), "Build a new one"), []
    held_up(page, picture("rose"))
    for way_out in (page.get_by_text("Look through"), page.locator(".st-key-menu a").first):
        way_out.click(force=True)
        assert "task=build" in settle(page).url
    page.on("dialog", lambda dialog: (said.append(dialog.message), dialog.dismiss()))
    with page.expect_event("dialog"):
        page.evaluate("history.back()")
    assert "not saved" in said[0]


def click_task(page, title):
    page.get_by_text(title).click()
    return settle(page)
