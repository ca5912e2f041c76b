"""A fit that cannot fit in memory is refused at once, and one that can is not."""

import subprocess
import sys
import tracemalloc

import pytest

from crossbits.hashing.baselines import dlfh
from crossbits.hashing.registry import make_model
from crossbits.utils import validation
from tests.hashing.toy_views import classes

# The method, its items, features and classes, its arguments, and the remedy that the refusal gives.
CASES = [
    ("dlfh", 600, 20, 6, {"n_sampled": 500, "max_iter": 1}, "lower n_sampled"),
    ("dlfh", 2000, 20, 6, {"n_bits": 128, "max_iter": 1}, "fewer bits"),
    *(
        (name, 2000, 20, 6, {"n_bits": 128, "max_iter": 1, "n_landmarks": 9}, "fewer bits")
        for name in ("scratch", "batch")
    ),
    ("scmfh", 600, 20, 150, {"hash_function": "ridge", "max_iter": 1}, "fewer of either"),
    ("kcmfh", 2000, 20, 6, {"n_bits": 64, "hash_function": "ridge", "max_iter": 1}, "fewer of either"),
    ("plmh", 400, 20, 6, {}, "fewer items"),
    ("crh", 600, 20, 6, {}, "lower pairs_per_item"),
    *((name, 600, 20, 6, {}, "lower max_items") for name in ("imh", "mvsh")),
    ("kshcv", 600, 20, 6, {"n_landmarks": 9}, "lower max_items"),
    ("mlbe", 600, 20, 6, {"max_iter": 1, "pairs_per_item": 2}, "lower max_items"),
    ("chmis", 600, 20, 6, {"max_iter": 1}, "lower max_items"),
    ("ucmfh", 500, 400, 6, {}, "reduce the features"),
]


@pytest.mark.parametrize(("method", "n_items", "width", "n_classes", "more", "remedy"), CASES)
def test_a_fit_is_refused_before_its_first_step_only_if_it_would_not_fit(
    monkeypatch, method, n_items, width, n_classes, more, remedy
):
    views, labels = classes(n_items, n_classes, (width, 12))
    model = make_model(method, **{"n_bits": 4, "random_state": 0, **more})
    monkeypatch.setattr(validation, "_ALWAYS_FITS", 0)
    model.fit(views, labels)  # imports and compiles, which is not to be counted
    tracemalloc.start()
    try:
        model.fit(views, labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(validation, "memory_room", lambda: peak)
    model.fit(views, labels)
    monkeypatch.setattr(validation, "memory_room", lambda: peak / 4)
    with pytest.raises(ValueError, match=f"would take at least .* GB of memory.*{remedy}"):
        model.fit(views, labels, callback=lambda *step: pytest.fail("it started"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.slow
def test_dlfh_refuses_15000_sampled_items_under_a_cap_of_3_gb():
    script = (
        "import resource, numpy as np; from crossbits.baselines import DLFH;"
        "resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2);"
        "x = np.random.default_rng(0).random((20000, 4));"
        "DLFH(n_sampled=15000).fit([x, x], np.arange(20000) % 5)"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False).stderr
    assert (
        "ValueError: Training DLFH on 20,000 items with n_sampled=15,000 would take at least 9.60 GB" in error
    )


def test_running_out_of_memory_all_the_same_is_explained(monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr(dlfh, "update_codes", exhausted)
    with pytest.raises(ValueError, match="DLFH ran out of memory on 50 items at 32 bits"):
        dlfh.DLFH().fit(*classes(50))
