import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

import crossbits
from crossbits.index import HammingIndex, hamming, hamming_distances

LARGE_SEARCH = """
import numpy as np
from crossbits import HammingIndex
codes = np.random.default_rng(0).integers(256, size=(600_000, 8), dtype=np.uint8)
index = HammingIndex(codes, n_threads=2)
assert index.search(codes[-1], 1)[1] == 599_999
"""


def run_python(program, **options):
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def random_codes(n_codes, width):
    return np.random.default_rng(0).integers(256, size=(n_codes, width), dtype=np.uint8)


def test_many_threads_search_one_index_at_once():
    codes = random_codes(300_000, 16)
    index = HammingIndex(codes, n_threads=2)
    expected = np.argsort(hamming_distances(codes[:8], codes).astype(np.uint8), kind="stable")[:, :20]
    with ThreadPoolExecutor(16) as visitors:
        found = list(visitors.map(lambda i: index.search(codes[i % 8], 20)[1][0], range(160)))
    assert np.array_equal(found, np.tile(expected, (20, 1)))


@pytest.mark.parametrize(("n_codes", "n_parts"), [(200_000, 1), (2_000_000, 4)])
def test_one_query_is_shared_between_the_cores_only_when_large(monkeypatch, n_codes, n_parts):
    asked = []
    monkeypatch.setattr(hamming, "usable_cores", lambda: 4)
    monkeypatch.setattr(hamming, "run_parts", lambda _, n_parts: asked.append(n_parts))
    codes = np.zeros((n_codes, 8), dtype=np.uint8)
    HammingIndex(codes).search(codes[0])
    assert asked == [n_parts]


@pytest.mark.parametrize("width", [8, 12, 32])
def test_memory_mapped_codes_are_not_copied(tmp_path, width):
    np.save(tmp_path / "codes.npy", random_codes(1_000_000, width))
    codes = np.load(tmp_path / "codes.npy", mmap_mode="r")
    signs = 2.0 * np.unpackbits(codes[-1]) - 1
    HammingIndex(codes).search(codes[0])  # Loads the kernels, which allocates.
    HammingIndex(codes).search_weighted(signs)
    tracemalloc.start()
    index = HammingIndex(codes)
    (_, ids), [(_, near)] = index.search(codes[-1], 50), index.within(codes[-1], 1)
    _, weighted = index.search_weighted(signs)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (ids[0, 0], weighted[0, 0], near.tolist()) == (999_999, 999_999, [999_999])
    assert peak < codes.nbytes / 50


def test_a_small_search_loads_no_compiler_and_starts_no_thread():
    program = LARGE_SEARCH.replace("600_000", "20_000").replace("599_999", "19_999")
    program += "index.search_weighted(np.ones(64))\n"
    report = "import sys, threading; print('numba' in sys.modules, threading.active_count())"
    assert run_python(program + report) == "False 1"


def test_one_query_loads_no_compiler_until_numpy_has_cost_as_much():
    program = """
import sys
import numpy as np
from crossbits.index.hamming import OneQueryIndex
from crossbits.index.hamming import WEIGHTED
codes = np.random.default_rng(0).integers(256, size=(1_000_000, 16), dtype=np.uint8)
query = np.random.default_rng(1).normal(size=128)
_, first = OneQueryIndex(codes).search_weighted(query, 500)
print("numba" in sys.modules)
for _ in range(1_000):
    _, later = OneQueryIndex(codes).search_weighted(query, 500)
    if "numba" in sys.modules:
        break
spent = WEIGHTED.plain_seconds
OneQueryIndex(codes[:30_000]).search_weighted(query, 500)
print("numba" in sys.modules, np.array_equal(first, later), WEIGHTED.plain_seconds == spent)
"""
    assert run_python(program).split() == ["False", "True", "True", "True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_searches_on_threads_of_its_own():
    child = """
import os, threading
if os.fork() == 0:
    print(index.search(codes[-2], 1)[1].item(), threading.active_count(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run_python(LARGE_SEARCH + child) == "599998 2"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder as Linux does")
@pytest.mark.parametrize(("cache", "loads"), [("cache", ["0", "1"]), ("file/cache", ["0"])])
def test_a_read_only_install_compiles_once_and_runs_even_with_no_cache(tmp_path, cache, loads):
    package = tmp_path / "crossbits"
    shutil.copytree(Path(crossbits.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place refuses writes from root too, which permissions would not.
    (package / "index" / "__pycache__").touch()
    (tmp_path / "file").touch()
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / cache), "NUMBA_CACHE_DIR": ""}
    report = "from crossbits.index import kernel; print(len(kernel.scan.stats.cache_hits), kernel.__file__)"
    for loaded in loads:
        printed = run_python(LARGE_SEARCH + report, cwd=tmp_path, env=environment)
        assert printed == f"{loaded} {package / 'index' / 'kernel.py'}"


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["no 64-entry shuffle", "no AVX-512", "generic"])
def test_the_weighted_scan_is_exact_on_a_plainer_cpu(tmp_path, cpu):
    program = """
import numpy as np
from crossbits import HammingIndex
rng, HammingIndex._most_plain_bytes = np.random.default_rng(0), 0
for width in (1, 4, 8, 13, 16, 32, 40):
    codes = rng.integers(256, size=(3_000, width), dtype=np.uint8)
    weights = rng.integers(-99, 99, (3, 8 * width))
    expected = np.argsort(-weights @ np.unpackbits(codes, axis=1).T, kind="stable")[:, :7]
    for n_queries, copy in ((1, False), (1, True), (3, True)):
        _, ids = HammingIndex(codes, copy=copy).search_weighted(weights[:n_queries], 7)
        assert np.array_equal(ids, expected[:n_queries])
    allowed = rng.random(len(codes)) < 0.5
    _, ids = HammingIndex(codes).search_weighted(weights[0], 7, allowed=allowed)
    _, among_allowed = HammingIndex(codes[allowed]).search_weighted(weights[0], 7)
    assert np.array_equal(ids, np.flatnonzero(allowed)[among_allowed])
"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_NAME": "generic"}
    if cpu != "generic":
        features, dropped = (
            get_host_cpu_features().flatten(),
            "avx512" if cpu == "no AVX-512" else "avx512vbmi",
        )
        if f"+{dropped}" not in features:
            pytest.skip("this CPU is as plain already")
        environment["NUMBA_CPU_FEATURES"] = features.replace(f"+{dropped}", f"-{dropped}")
    run_python(program, env=environment)


@pytest.mark.parametrize(
    "search",
    [
        lambda queries, codes: HammingIndex(codes).search(queries, k=len(codes)),
        lambda queries, codes: HammingIndex(codes).within(queries, 64),
        hamming_distances,
    ],
)
def test_a_result_past_the_limit_is_refused(search):
    codes = random_codes(1_000_000, 8)
    with pytest.raises(ValueError, match=r"would take (36|12)\.0 GB, and the limit is 8 GB; .*fewer queries"):
        search(codes[:3_000], codes)


@pytest.mark.slow
def test_many_queries_with_few_hits_each_are_answered():
    codes = random_codes(30_000, 8)
    assert [ids.tolist() for _, ids in HammingIndex(codes).within(codes, 2)] == [[i] for i in range(30_000)]
