"""The app behind an HTTPS proxy and in another site's frame, as on a free host. All of it is on loopback."""

import asyncio
import secrets
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect

from harness import driving
from harness.driving import settle
from harness.protocol import Client
from tests.optional import needs
from tests.sources import picture

pytestmark = pytest.mark.slow

BUILD = "/collections?task=build"
HOSTS_FIELD = "Or a folder, table or zip on this machine"


@pytest.fixture(scope="module")
def hosted(browser, tmp_path_factory):
    with driving.served(tmp_path_factory.mktemp("hosted"), "--hosted") as url:
        yield url


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    needs(shutil.which("openssl"), "openssl on the PATH")
    folder = tmp_path_factory.mktemp("certificate")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context


@contextmanager
def proxy(address, certificate):
    """Yield an https address that leads to the app. It adds no header, so it is the hardest to notice."""

    async def copy(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)
                await writer.drain()

    async def join(from_browser, to_browser):
        from_app, to_app = await asyncio.open_connection("127.0.0.1", urlsplit(address).port)
        with suppress(asyncio.CancelledError):  # the proxy stops while the browser is still connected
            await asyncio.gather(copy(from_browser, to_app), copy(from_app, to_browser))

    async def serve():
        server = await asyncio.start_server(join, sock=listening, ssl=certificate)
        await asyncio.to_thread(done.wait)
        server.close()

    listening, done = socket.create_server(("127.0.0.1", 0)), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield f"https://127.0.0.1:{listening.getsockname()[1]}"
    finally:
        done.set()
        thread.join()


@pytest.fixture
def new_page(browser):
    yield lambda: driving.new_visitor(browser, ignore_https_errors=True)
    for context in browser.contexts:
        context.close()


@pytest.fixture
def framed(tmp_path):
    """Open an address in a frame. The page is on localhost, which is another site than 127.0.0.1."""
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=site.serve_forever, daemon=True).start()

    def open_frame(page, url):
        name = f"{secrets.token_hex(4)}.html"  # a new one, so that the browser has not cached it
        (tmp_path / name).write_text(f'<iframe src="{url}" width="1300" height="850"></iframe>')
        page.goto(f"http://localhost:{site.server_port}/{name}")
        return settle(page.locator("iframe").element_handle().content_frame())

    yield open_frame
    site.shutdown()
    site.server_close()


def is_host(page):
    expect(page.get_by_role("button", name="Build", exact=True)).to_be_visible()
    return page.get_by_label(HOSTS_FIELD).count() == 1


def test_in_a_frame_an_upload_arrives_and_stays_its_visitors(hosted, certificate, framed, new_page):
    with proxy(hosted, certificate) as outside:
        frame = framed(page := new_page(), outside)
        with page.expect_response("**/upload_file/**") as sent:
            frame.get_by_test_id("stMain").locator("input[type=file]").first.set_input_files(picture("tulip"))
        assert sent.value.status == 204
        expect(frame.locator(".summary")).to_contain_text("texts")
        link = settle(frame).evaluate("location.href")
        expect(framed(page, link).locator(".summary")).to_contain_text("texts")
        expect(framed(new_page(), link).get_by_text("names an upload that is not here")).to_be_visible()


def test_hosted_an_upload_still_needs_its_xsrf_token(hosted):
    with requests.Session() as session:
        session.trust_env = False
        token = session.get(f"{hosted}/_stcore/health").cookies["_streamlit_xsrf"]
        refused = session.put(f"{hosted}/_stcore/upload_file/a/b", cookies={"_streamlit_xsrf": token})
    assert refused.status_code == 403 and "XSRF" in refused.text


def test_hosted_nobody_is_the_host_even_on_loopback(hosted, visit):
    assert not is_host(visit(hosted + BUILD))


def test_by_default_the_host_is_a_guest_in_another_sites_frame(address, framed, new_page):
    (page := new_page()).goto(address + BUILD)
    assert is_host(settle(page))
    assert not is_host(framed(page, address + BUILD))
    page.goto(address + BUILD)
    assert is_host(settle(page))


def test_by_default_a_visitor_behind_a_silent_proxy_is_a_guest(address, certificate, new_page):
    with proxy(address, certificate) as outside:
        (page := new_page()).goto(outside + BUILD)
        assert not is_host(settle(page))


@pytest.mark.parametrize(
    "headers", [{"X-Forwarded-Proto": "https"}, {"Via": "1.1 proxy"}, {"Origin": "http://localhost:1"}]
)
def test_other_signs_of_a_proxy_or_of_another_page_make_a_guest(address, headers):
    with Client(address + BUILD, headers=headers) as client:
        labels = [box.label for box in client.all("text_input")]
    assert "Name" in labels and HOSTS_FIELD not in labels
