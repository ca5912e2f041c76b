import time
from types import SimpleNamespace

import pytest

from crossbits.datasets import wiki
from harness import mirror as mirrors
from tests.cli.conftest import run  # noqa: F401
from tests.datasets import made_up
from tests.ui.conftest import listening_on, without_component_scan  # noqa: F401


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds between tries, which are noted and not spent."""
    noted = []
    for library in ("urllib3.util.retry", "pooch.core"):
        monkeypatch.setattr(f"{library}.time", SimpleNamespace(sleep=noted.append, time=time.time))
    return noted


@pytest.fixture
def mirror(monkeypatch):
    """Both hosts, with small made-up files."""
    files = made_up.wiki()
    monkeypatch.setattr(wiki, "_FILES", {name: mirrors.sha256(data) for name, data in files.items()})
    yield from _chosen(files | made_up.coco(), monkeypatch)


@pytest.fixture
def stand_in(shared_data, monkeypatch):
    """Both hosts, with Wiki's own files and 789 of COCO's photos."""
    yield from _chosen(mirrors.stand_in(shared_data), monkeypatch)


def _chosen(files, monkeypatch):
    with mirrors.serving(files) as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server
