"""The queue that all visitors' fits go through.

A fit runs on a thread of its own, and the pages that want it wait for it. So visitors share a fit, a click
does not restart one, and one that nobody waits for is dropped. Spare time goes to the fits that may be next.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import streamlit as st
from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from crossbits.utils.messages import Progress, silent
from crossbits.utils.threads import one_blas_thread

T = TypeVar("T")
AT_ONCE = 2  # more would only take turns at the interpreter, and all end late
_LONG_SECONDS = 2.0  # a fit that has run for so long lets a further one start beside it
_GRACE_SECONDS = 1.0  # in which a page that was stopped by a click may ask for its fit again
_DRAWING_SECONDS = 0.3  # left to the browser, to draw the page before more training starts
_POLL_SECONDS = 0.1

_lock = threading.RLock()
_spare_time: threading.Thread | None = None  # the thread that may train while nothing else does


class Dropped(BaseException):
    """Ends a fit that nobody wants. It is no failure, so no `except Exception` may take it for one."""


class _Fit:
    def __init__(self, train: Callable[[Progress], Any]) -> None:
        self.train = train
        self.future = Future[Any]()
        self.progress = ("Waiting for other visitors' training", 0, 0)
        self.started: float | None = None
        self.wanted_until: dict[Hashable, float] = {}  # by a page's session, or by a thread

    def report(self, stage: str, done: int, total: int) -> None:
        """Note how far the training is, and end it if nobody wants it."""
        self.progress = stage, done, total
        if max(self.wanted_until.copy().values(), default=0) < time.monotonic():
            raise Dropped


Queue = dict[Hashable, _Fit]  # the unfinished fits, oldest first
TRAINING: Queue = {}
SEARCHING: Queue = {}  # the models to search with, which wait for no experiment


class Fits(Generic[T]):
    """The latest results of one kind of training, by key. Visitors share them, so none is ever changed."""

    def __init__(self, most: int, queue: Queue = TRAINING) -> None:
        self._most = most
        self._queue = queue
        self._kept = OrderedDict[Hashable, T]()

    def get(self, key: Hashable, train: Callable[[Progress], T], progress: Progress = silent) -> T:
        """Return the key's result. `train` makes it, and can be dropped whenever it reports progress."""
        page = get_script_run_ctx(suppress_warning=True)
        waiter = page.session_id if page else threading.current_thread()
        _stop_if_left()
        with _lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
            _stop_waiting(waiter)  # a page waits for one fit at a time
            fit = self._queue.setdefault((self, key), _Fit(partial(self._train_and_keep, key, train)))
            fit.wanted_until[waiter] = math.inf
            _start_next(self._queue)
        try:
            while not wait([fit.future], _POLL_SECONDS).done:
                _stop_if_left()
                if page:
                    fit.wanted_until[waiter] = math.inf  # again, since the run before may have left late
                progress(*fit.progress)
                _start_next(self._queue)
        finally:
            with _lock:
                if waiter in fit.wanted_until:  # unless the page has asked for another fit since
                    fit.wanted_until[waiter] = time.monotonic() + _GRACE_SECONDS
        if page and isinstance(fit.future.exception(), Dropped):  # just as it was asked for again
            return self.get(key, train, progress)
        return fit.future.result()

    def _train_and_keep(self, key: Hashable, train: Callable[[Progress], T], progress: Progress) -> T:
        result = train(progress)
        with _lock:
            self._kept[key] = result
            if len(self._kept) > self._most:
                self._kept.popitem(last=False)
        return result


def in_spare_time(calls: Iterable[Callable[[], object]]) -> None:
    """Call these in turn while nothing else trains, until `end_spare_time` or this visitor leaves."""
    global _spare_time
    context = get_script_run_ctx()

    def call_each() -> None:
        time.sleep(_DRAWING_SECONDS)
        for call in calls:
            while _spare_time is thread and (TRAINING or SEARCHING):
                time.sleep(_DRAWING_SECONDS)
            if not (_spare_time is thread and context and _is_connected(context.session_id)):
                return
            with suppress(Dropped, ValueError):  # the page explains a refusal, if the visitor does go there
                call()

    with _lock:
        end_spare_time()
        _spare_time = thread = threading.Thread(target=call_each, daemon=True)
        thread.start()


def end_spare_time() -> None:
    """Drop those calls, since a page is about to need the cores."""
    global _spare_time
    with _lock:
        _stop_waiting(_spare_time)
        _spare_time = None


def _stop_if_left() -> None:
    if get_script_run_ctx(suppress_warning=True):
        st.session_state.get("routed")  # reading the session ends a run whose visitor has moved on


def _is_connected(session: str) -> bool:
    return runtime.exists() and runtime.get_instance().is_active_session(session)


def _stop_waiting(waiter: Hashable) -> None:
    for fit in (*TRAINING.values(), *SEARCHING.values()):
        fit.wanted_until.pop(waiter, None)


def _start_next(queue: Queue) -> None:
    with _lock:
        now = time.monotonic()
        ages = [now - fit.started for fit in queue.values() if fit.started is not None]
        free = AT_ONCE + min(sum(age > _LONG_SECONDS for age in ages), AT_ONCE) - len(ages)
        for key in [key for key, fit in queue.items() if fit.started is None][: max(free, 0)]:
            queue[key].started = now
            threading.Thread(target=_run, args=(queue, key), daemon=True).start()


def _run(queue: Queue, key: Hashable) -> None:
    fit = queue[key]
    try:
        fit.report("Starting", 0, 0)
        with one_blas_thread():  # as for a page, which it may outlast
            finish = partial(fit.future.set_result, fit.train(fit.report))
    except BaseException as error:
        finish = partial(fit.future.set_exception, error)
    with _lock:
        del queue[key]
        finish()
        _start_next(queue)
