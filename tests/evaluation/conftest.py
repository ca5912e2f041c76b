import contextlib
import io
import json

import numpy as np
import pytest

from crossbits.evaluation import Dataset
from crossbits.evaluation.reading import child, files


@pytest.fixture(scope="module")
def in_this_process():
    """Read feature files with no child process, which takes 0.4 s to start. Yields the real way."""

    def reply(request, data, output):
        with contextlib.redirect_stderr(io.StringIO()):
            child.reply(json.loads(request), data, output)

    real = files._run_child
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_run_child", reply)
        yield real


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
