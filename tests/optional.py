import os

import pytest


def needs(found, what):
    """Skip a test whose optional tool is missing; in CI, where all are installed, fail it."""
    if not found:
        (pytest.fail if os.environ.get("CROSSBITS_TEST_ALL") else pytest.skip)(f"needs {what}")
