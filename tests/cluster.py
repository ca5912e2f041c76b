"""A real Dask cluster of several processes on loopback, for any test to use."""

import contextlib
import os
import signal
from pathlib import Path
from unittest.mock import patch

import pytest


@contextlib.contextmanager
def local_cluster(n_workers=3):
    """Yield a client, which is also the default scheduler; `client.scheduler.address` names the cluster."""
    distributed = pytest.importorskip("distributed")
    with (
        # Dask sets OMP_NUM_THREADS here for its workers, and later tests' processes would inherit it.
        patch.dict(os.environ),
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            # The scheduler serves its health routes even with no dashboard; keep them on loopback.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def cluster():
    """Import this name into a test module to give its tests one cluster."""
    with local_cluster() as client:
        yield client


def kill_worker_once(marker):
    """Kill the worker that runs this, unless one has died already. `marker` then holds its process id."""
    from distributed import get_worker

    get_worker()  # Raises outside a worker, so that the test's own process is never the one killed.
    try:
        with Path(marker).open("x") as file:
            file.write(str(os.getpid()))
    except FileExistsError:
        return
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
