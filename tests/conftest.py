import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import settings

from harness import DATA
from harness.mirror import serving
from tests import sources

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets that tests read in place but the project does not ship."""
    if not DATA.is_dir():
        pytest.skip("needs the benchmark data, in ../shared/data or CROSSBITS_DATA")
    return DATA


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keep every test out of the user's own data folder, and away from the data sets' real hosts."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CROSSBITS_HOME", str(folder))
    for mirror in ("CROSSBITS_WIKI_URL", "CROSSBITS_COCO_URL"):
        monkeypatch.setenv(mirror, "http://127.0.0.1:9/")
    return folder / "collections"


@pytest.fixture(params=["offline", "no TLS", "dead proxy", "refusing proxy"])
def broken_network(request, monkeypatch):
    """An address on loopback that cannot be downloaded from, and what the message must say."""
    with socket.socket() as closed, serving({}) as server:
        closed.bind(("127.0.0.1", 0))  # and never listening
        dead, secure = f"http://127.0.0.1:{closed.getsockname()[1]}", server.url.replace("http", "https")
        proxy = {"dead proxy": dead, "refusing proxy": server.url}.get(request.param)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "" if proxy else "127.0.0.1")
        if proxy:
            monkeypatch.setenv("https_proxy", proxy)
            yield secure, r"127\.0\.0\.1 through the proxy failed.*HTTPS_PROXY"
        elif request.param == "no TLS":
            yield secure, r"\(TLS\) to 127\.0\.0\.1 failed.*SSL_CERT_FILE"
        else:
            yield dead, r"from 127\.0\.0\.1 failed.*you are online"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder of a collection of twelve items, which tests only read."""
    folder = tmp_path_factory.mktemp("built")
    return sources.build(sources.make_source(folder / "source"), folder / "collection").path


@pytest.fixture
def folder(built, tmp_path):
    """A copy of it, to change."""
    return shutil.copytree(built, tmp_path / "collection")
