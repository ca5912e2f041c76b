import pytest
from streamlit import config
from streamlit.components.v2.component_manager import BidiComponentManager


@pytest.fixture(autouse=True)
def listening_on():
    """Start as `crossbits app` does, on loopback, and give the test a way to choose another address."""
    before = config.get_option("server.address")
    config.set_option("server.address", "127.0.0.1")
    yield lambda address: config.set_option("server.address", address)
    config.set_option("server.address", before)


@pytest.fixture(autouse=True)
def without_component_scan(monkeypatch):
    """AppTest reads every package's metadata on each visit, to find components. The app has none."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def without_spare_time(monkeypatch):
    """AppTest's visitor is there whenever any page runs, so fits would start behind a test's back."""
    monkeypatch.setattr("crossbits.ui.shared.fits._is_connected", lambda _: False)
