import numpy as np
import pytest

from crossbits.evaluation import Dataset


@pytest.fixture(scope="session")
def data():
    """240 items in 4 classes, sorted by class, whose two views share a noisy latent point."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), 60)
    latent = 2 * np.eye(6)[labels] + 0.5 * rng.standard_normal((240, 6))
    views = [
        latent @ rng.standard_normal((6, width)) + 0.3 * rng.standard_normal((240, width))
        for width in (20, 12)
    ]
    return Dataset(views, labels, name="toy")
