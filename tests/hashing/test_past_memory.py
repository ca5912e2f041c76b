"""UCMFH from features that are not one array in memory."""

import os
import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.sparse

from crossbits import KCMFH, SCMFH, UCMFH
from crossbits.hashing.common.blocks import open_views
from crossbits.hashing.common.pca import gram_matrix
from tests.cluster import cluster, kill_worker_once  # noqa: F401
from tests.hashing.synthetic import make_views

VIEWS, LABELS = make_views(13_000)


def fit(views):
    return UCMFH(16, random_state=0).fit(views)


@pytest.fixture(scope="module")
def expected():
    return fit(VIEWS)


def assert_same(model, expected):
    np.testing.assert_allclose(model.objective_, expected.objective_, rtol=1e-9)
    np.testing.assert_allclose(model.project(VIEWS[0], 0), expected.project(VIEWS[0], 0), atol=1e-8)
    np.testing.assert_array_equal(model.codes_, expected.codes_)


def mapped(view, path):
    np.save(path, view)
    return np.load(path, mmap_mode="r")


def test_memory_maps_and_sparse_matrices_give_the_arrays_model(expected, tmp_path):
    assert_same(fit([mapped(VIEWS[0], tmp_path / "x.npy"), scipy.sparse.csc_matrix(VIEWS[1])]), expected)
    np.testing.assert_array_equal(expected.codes_, expected.encode_joint(VIEWS))


def test_uneven_chunks_and_hdf5_give_the_arrays_model(expected, tmp_path):
    chunks = np.split(VIEWS[0], [1, 1, 700, 9000])
    chunks[3] = scipy.sparse.coo_array(chunks[3])
    with h5py.File(tmp_path / "y.h5", "w") as file:
        assert_same(fit([chunks, file.create_dataset("y", data=VIEWS[1])]), expected)


@pytest.mark.parametrize("Model", [SCMFH, KCMFH])
def test_the_supervised_methods_take_the_same_forms(Model):
    views, labels = [view[:200] for view in VIEWS], LABELS[:200]
    model = Model(8, random_state=0).fit([np.split(views[0], 4), scipy.sparse.csr_array(views[1])], labels)
    np.testing.assert_array_equal(model.codes_, Model(8, random_state=0).fit(views, labels).codes_)


@pytest.mark.parametrize("form", ["mapped", "sparse", "chunked"])
@pytest.mark.slow
def test_working_memory_grows_only_by_the_codes(form, tmp_path):
    def peak(n_items):
        rows = np.random.default_rng(0).standard_normal((n_items, 16))
        view = {
            "mapped": lambda: mapped(rows, tmp_path / f"{n_items}.npy"),
            "sparse": lambda: scipy.sparse.csr_array(rows * (rows > 1)),
            "chunked": lambda: np.split(rows, 10),
        }[form]()
        tracemalloc.start()
        try:
            UCMFH(8, random_state=0).fit([view, view])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # A code is 1 byte an item; its latent values would be 64 and its features 256.
    assert peak(300_000) - peak(20_000) < 3 * 280_000


@pytest.mark.parametrize(("scale", "rounding"), [(1.0, np.float32), (1e25, np.float64), (1e-25, np.float64)])
def test_large_single_precision_input_keeps_its_digits_despite_an_offset(monkeypatch, scale, rounding):
    monkeypatch.setattr("crossbits.hashing.common.pca._SINGLE_PRECISION_FROM", 0)
    views = [((view + 1000) * scale).astype(np.float32) for view in VIEWS]
    mean, gram, error = gram_matrix(open_views(views))
    rows = np.hstack(views).astype(np.float64)
    exact = np.cov(rows.T, bias=True) * len(rows)
    assert error == np.finfo(rounding).eps
    np.testing.assert_allclose(mean, rows.mean(axis=0), rtol=1e-7)
    np.testing.assert_allclose(gram, exact, atol=1e-5 * exact.max())


def spoiled():
    view = VIEWS[1].copy()
    view[12_345, 3] = np.inf
    return view


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([VIEWS[0], spoiled()], "View 1 holds NaN or infinity, first in row 12345"),
        ([VIEWS[0], iter(np.split(VIEWS[1], 2))], "pass a list of chunks"),
        ([VIEWS[0], [VIEWS[0][:9], VIEWS[1][9:]]], r"one width, but have \[12, 20\]"),
        ([VIEWS[0], VIEWS[1] * 1e200], "overflow when squared"),
        ([VIEWS[0][:5], VIEWS[1][:5] * 1e200], "overflow when squared"),
        ([scipy.sparse.eye_array(20_000)] * 2, "16,000 features together, got 40,000"),
    ],
)
def test_unusable_sources_are_explained(views, message):
    with pytest.raises(ValueError, match=message):
        fit(views)


@pytest.mark.slow
def test_a_cluster_gives_the_single_process_model(cluster, expected):  # noqa: F811
    import dask.array
    from distributed import get_task_stream

    views = [dask.array.from_array(VIEWS[0], (3000, 7)), dask.array.from_array(VIEWS[1], (5000, -1))]
    with get_task_stream() as stream:
        assert_same(fit(views), expected)
    assert len({task["worker"] for task in stream.data if "_run_pass" in str(task["key"])}) > 1
    assert_same(fit([views[0].map_blocks(scipy.sparse.csr_matrix), np.split(VIEWS[1], 2)]), expected)


@pytest.mark.parametrize("chunk_rows", [1_000, 5_000, 40_000])
def test_dasks_sums_round_as_those_of_one_process(chunk_rows):
    array = pytest.importorskip("dask.array")
    views = list(np.random.default_rng(0).standard_normal((2, 75_000, 3)))
    chunked = [array.from_array(view, (chunk_rows, -1)) for view in views]
    np.testing.assert_array_equal(gram_matrix(open_views(chunked))[1], gram_matrix(open_views(views))[1])


@pytest.mark.slow
def test_a_cluster_reports_bad_rows_and_unknown_shapes(cluster):  # noqa: F811
    import dask.array

    view = dask.array.from_array(spoiled(), (5000, -1))
    with pytest.raises(ValueError, match="first in row 12345"):
        fit([VIEWS[0], view])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fit([VIEWS[0], view[view[:, 0] > 0]])


@pytest.mark.slow
def test_a_worker_killed_during_the_gram_sums_changes_nothing(cluster, expected, tmp_path):  # noqa: F811
    import dask.array

    marker = tmp_path / "killed"
    workers = set(cluster.run(os.getpid).values())

    def read(block, block_id=None):
        if block_id[0] == 4:
            kill_worker_once(marker)
        return block

    views = [dask.array.from_array(view, (2048, -1)) for view in VIEWS]
    assert_same(fit([views[0].map_blocks(read, meta=VIEWS[0][:0]), views[1]]), expected)
    assert int(marker.read_text()) in workers
