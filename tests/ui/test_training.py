"""The queue of fits, the spare time, and what the first search leaves unimported. Nothing here is timed."""

import gc
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from crossbits.ui.playground import runs, sweep
from crossbits.ui.shared import fits as queue
from crossbits.ui.shared.fits import AT_ONCE, SEARCHING, TRAINING, Fits
from crossbits.ui.shared.settings import Slider
from tests.conftest import ROOT
from tests.ui.pages import labelled, rerun, shown, visit


class Left(BaseException):
    """Stands for Streamlit's end of a run whose visitor has clicked."""


class Held:
    """Work that reports progress until it is let go."""

    def __init__(self):
        self.starts, self.go_on, self.ended = 0, threading.Event(), threading.Event()

    def __call__(self, progress):
        self.starts += 1
        try:
            while not self.go_on.wait(0.002):
                progress("Held", 0, 0)
        finally:
            self.ended.set()
        return self


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture
def held(monkeypatch):
    """Makes held work. No clock decides anything, unless a test sets it to zero."""
    made = []
    monkeypatch.setattr(queue, "_LONG_SECONDS", 600)
    monkeypatch.setattr(queue, "_GRACE_SECONDS", 600)
    monkeypatch.setattr(queue, "_POLL_SECONDS", 0.002)
    monkeypatch.setattr(queue, "_DRAWING_SECONDS", 0.002)
    yield lambda: made.append(Held()) or made[-1]
    for work in made:
        work.go_on.set()
    until(lambda: not (TRAINING or SEARCHING))


@pytest.fixture
def page(held, monkeypatch):
    """Runs a call as a session's page. Setting the result's `left` ends it, as a click does."""
    current, pool = threading.local(), ThreadPoolExecutor(8)

    def stop_if_left():
        if (run := getattr(current, "run", None)) and run.left:
            raise Left

    def start(session, call, *arguments):
        run = SimpleNamespace(session_id=session, left=False)
        run.future = pool.submit(lambda: setattr(current, "run", run) or call(*arguments))
        return run

    monkeypatch.setattr(queue, "get_script_run_ctx", lambda **_: getattr(current, "run", None))
    monkeypatch.setattr(queue, "_stop_if_left", stop_if_left)
    yield start
    pool.shutdown(wait=False)


def leave(run):
    run.left = True
    assert isinstance(run.future.exception(60), Left)


def n_waiting():
    return sum(len(fit.wanted_until) for fit in list(TRAINING.values()))


def test_visitors_share_a_fit_which_outlives_the_first_of_them(page, held):
    fits, work = Fits(4), held()
    first, *others = (page(session, fits.get, "key", work) for session in "abc")
    until(lambda: n_waiting() == 3)
    leave(first)
    assert page("a", fits.get, "another", lambda _: 1).future.result(60) == 1
    work.go_on.set()
    assert [run.future.result(60) for run in others] == [work, work]
    assert fits.get("key", work) is work and work.starts == 1


def test_a_click_does_not_restart_the_fit_that_the_page_still_needs(page, held):
    fits, work = Fits(4), held()
    first = page("a", fits.get, "key", work)
    until(lambda: work.starts)
    leave(first)
    second = page("a", fits.get, "key", work)
    work.go_on.set()
    assert second.future.result(60) is work and work.starts == 1


@pytest.mark.parametrize("goes", ["to another value", "away"])
def test_a_fit_is_dropped_when_its_visitor_goes(page, held, monkeypatch, goes):
    fits, work = Fits(4), held()
    first = page("a", fits.get, "key", work)
    until(lambda: work.starts)
    if goes == "away":
        monkeypatch.setattr(queue, "_GRACE_SECONDS", 0)
    leave(first)
    if goes != "away":
        page("a", fits.get, "another", held())
    assert work.ended.wait(60)
    until(lambda: (fits, "key") not in TRAINING)
    assert fits.get("key", lambda _: "anew") == "anew"


def test_fits_start_in_order_and_one_that_was_left_never_does(page, held):
    fits, works, pages = Fits(9), [held() for _ in range(AT_ONCE + 3)], []
    for number, work in enumerate(works):
        pages.append(page(number, fits.get, number, work))
        until(lambda: len(TRAINING) == len(pages))
    *_, left, second, last = works
    leave(pages[AT_ONCE])
    page(AT_ONCE, fits.get, 0, works[0])
    until(lambda: not TRAINING[fits, AT_ONCE].wanted_until)
    works[1].go_on.set()
    until(lambda: second.starts)
    assert (left.starts, last.starts) == (0, 0)


def test_long_fits_let_others_pass_but_only_so_many(page, held, monkeypatch):
    monkeypatch.setattr(queue, "_LONG_SECONDS", 0)
    fits, works = Fits(9), [held() for _ in range(2 * AT_ONCE + 1)]
    for number, work in enumerate(works):
        page(number, fits.get, number, work)
    until(lambda: len(TRAINING) == len(works) and sum(work.starts for work in works) >= 2 * AT_ONCE)
    queue._start_next(TRAINING)
    assert sum(fit.started is None for fit in TRAINING.values()) == 1


def test_a_failure_is_not_kept_and_the_least_recently_used_result_goes():
    fits = Fits(2)
    with pytest.raises(ZeroDivisionError):
        fits.get("a", lambda _: 1 / 0)
    found = [fits.get(key, lambda _, turn=turn: turn) for turn, key in enumerate("abacab")]
    assert found == [0, 1, 0, 3, 0, 5]


@pytest.mark.slow
def test_a_search_answers_while_every_place_to_train_is_taken(held):
    fits, works = Fits(9), [held() for _ in range(AT_ONCE + 1)]
    for number, work in enumerate(works):
        threading.Thread(target=fits.get, args=(number, work), daemon=True).start()
    until(lambda: len(TRAINING) == len(works))
    assert len(shown(visit("search", q="bus", beside="cca", beside_bits=16))) == 24
    assert len(TRAINING) == len(works)


def test_spare_time_ends_and_its_fit_is_dropped_when_any_page_runs(page, held, monkeypatch):
    monkeypatch.setattr(queue, "_is_connected", lambda _: True)
    fits, first, later = Fits(4), held(), held()
    page("a", queue.in_spare_time, [lambda: fits.get("next", first), lambda: fits.get("later", later)])
    until(lambda: first.starts)
    spare = queue._spare_time
    visit("search")
    spare.join(60)
    assert first.ended.is_set() and (first.starts, later.starts) == (1, 0)


@pytest.mark.parametrize("hindrance", ["training", "gone"])
def test_there_is_no_spare_time_while_others_train_or_once_the_visitor_has_gone(
    page, held, monkeypatch, hindrance
):
    monkeypatch.setattr(queue, "_is_connected", lambda _: hindrance != "gone")
    other, seen = held(), []
    if hindrance == "training":
        page("b", Fits(1).get, "key", other)
        until(lambda: other.starts)
    page("a", queue.in_spare_time, [lambda: seen.append(other.ended.is_set())]).future.result(60)
    queue._spare_time.join(0.05)
    other.go_on.set()
    queue._spare_time.join(60)
    assert seen == ([True] if hindrance == "training" else [])


@pytest.mark.parametrize(
    ("link", "label", "stop"),
    [
        ({}, "Bits", "4"),
        ({}, "Seed", "78"),
        ({}, "Training size", "50"),
        ({}, "Weight: ", "3"),
        ({"step": 2}, "gamma", "0.1"),
        ({"method": "plmh"}, "Anchors", "20"),
    ],
)
def test_a_move_to_a_prepared_neighbour_trains_nothing(monkeypatch, link, label, stop):
    works, fitted, fit_on = [], [], runs.fit_on
    monkeypatch.setattr(runs, "_RUNS", Fits(40))
    monkeypatch.setattr(runs, "fit_on", lambda *given, **more: fitted.append(1) or fit_on(*given, **more))
    monkeypatch.setattr(sweep, "in_spare_time", works.extend)
    monkeypatch.setattr(sweep, "_MOST_SECONDS", 600)
    app = visit("playground", data="blobs", size=20, n_bits=2, seed=77, **link)
    for work in works:
        work()
    assert len(fitted) > 8
    fitted.clear()
    assert rerun(labelled(app.select_slider, label).set_value(stop)).metric[0].delta and not fitted


def test_the_slider_in_use_is_prepared_first_and_onwards():
    before = {"a": Slider("xyz", 0), "b": Slider(range(5), 3)}
    order = list(sweep._likeliest_first({**before, "b": Slider(range(5), 2)}, before))
    assert order == [("b", 1), ("b", 3), ("b", 0), ("b", 4), ("a", "y")]
    assert list(sweep._likeliest_first(before, {})) == [("a", "y"), ("b", 4), ("b", 2)]


@pytest.mark.slow
def test_the_first_hits_are_drawn_before_the_slow_libraries_are_imported():
    program = """
import sys
from crossbits.ui.search import results
from tests.ui.pages import visit

def draw(*given, real=results._show_hits, **more):
    real(*given, **more)
    slow = {"sklearn", "scipy.linalg", "scipy.sparse", "pandas", "pyarrow", "cv2", "numba"}
    print(*slow & set(sys.modules), "drawn")

results._show_hits = draw
assert len(visit("search").selectbox) > 2 and "crossbits.ui.compare.comparison" in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, check=True, capture_output=True, text=True
    )
    assert done.stdout == "drawn\n"


@pytest.mark.parametrize("tab", ["pins", "bits", "sweep"])
def test_a_tab_holds_no_model_that_the_cache_has_dropped(monkeypatch, tab):
    """Streamlit keeps a closed tab's callbacks for minutes, and a class opens many tabs."""
    monkeypatch.setattr(runs, "_RUNS", Fits(40))
    app = visit("playground", data="blobs", tab=tab)
    (model,) = (weakref.ref(run.model) for run in runs._RUNS._kept.values())
    runs._RUNS._kept.clear()
    queue._spare_time.join()
    visit("collections")  # the last page to run keeps its variables
    gc.collect()
    assert len(app.metric) == 2 and model() is None
