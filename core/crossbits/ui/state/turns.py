"""Turns at drawing a page. Python runs one thread at a time, so pages drawn together would all end last."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

LONGEST_TURN_SECONDS = 0.15  # so that a page which is slow for any reason holds up nobody for long

_changed, _page = threading.Condition(), threading.local()
_tickets = count()
_waiting: set[int] = set()
_holder: int | None = None
_ends_at = 0.0


@contextmanager
def drawing_turn() -> Iterator[None]:
    """Draw a page once those that came earlier have been drawn."""
    _page.ticket = ticket = next(_tickets)
    _take(ticket)
    try:
        yield
    finally:
        _page.ticket = None
        _give_up(ticket)


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let other pages draw while this one waits for something. It keeps its place."""
    _give_up(ticket := getattr(_page, "ticket", None))
    yield
    if ticket is not None:
        _take(ticket)


def _take(ticket: int) -> None:
    global _holder, _ends_at
    with _changed:
        _waiting.add(ticket)
        while (is_behind := ticket > min(_waiting)) or (_holder is not None and time.monotonic() < _ends_at):
            _changed.wait(None if is_behind else _ends_at - time.monotonic())
        _waiting.remove(ticket)
        _holder, _ends_at = ticket, time.monotonic() + LONGEST_TURN_SECONDS
        _changed.notify_all()


def _give_up(ticket: int | None) -> None:
    global _holder
    with _changed:
        if _holder == ticket:
            _holder = None
            _changed.notify_all()
