import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from harness import DATA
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


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder of a collection of twelve items, which tests only read."""
    folder = tmp_path_factory.mktemp("built")
    return sources.build(sources.make_source(folder / "source"), folder / "collection").path


@pytest.fixture
def folder(built, tmp_path):
    """A copy of it, to change."""
    return shutil.copytree(built, tmp_path / "collection")
