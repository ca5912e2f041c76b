import pytest
from streamlit import config


@pytest.fixture(autouse=True)
def listening_on():
    """Start as `crossbits app` does, on loopback, and give the test a way to choose another address."""
    before = config.get_option("server.address")
    config.set_option("server.address", "127.0.0.1")
    yield lambda address: config.set_option("server.address", address)
    config.set_option("server.address", before)
