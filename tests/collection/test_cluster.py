import numpy as np
import pytest

from crossbits.utils.paths import SAMPLE_DATA
from tests.cluster import kill_worker_once, local_cluster
from tests.sources import SAMPLE, build, write_table


@pytest.mark.slow
def test_a_cluster_builds_the_same_collection_even_if_a_worker_is_killed(tmp_path):
    source = write_table(
        tmp_path / "t.csv", [(SAMPLE_DATA / row["image"], row["text"], "") for row in SAMPLE[::5]]
    )
    alone, marker = build(source, tmp_path / "alone"), tmp_path / "killed"
    with local_cluster(2) as client:

        def kill_midway(stage, done, total):
            if stage == "Extracting picture features" and 0 < done < total and not marker.exists():
                client.submit(kill_worker_once, marker, priority=10).result()

        shared = build(source, tmp_path / "shared", scheduler=client.scheduler.address, progress=kill_midway)
        tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert marker.exists() and {"extract_chunk", "run_pass"} <= set(tasks)
    assert shared.items == alone.items
    np.testing.assert_array_equal(shared.codes()[0], alone.codes()[0])
