"""Jobs: long work that runs in its own thread, whatever happens to the page that started it."""

import logging
import threading
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from crossbits.collection import Report
from crossbits.utils.messages import Progress

_QUICK_SECONDS = 1.0
_HEAVY_JOBS = threading.Semaphore(2)


@dataclass(frozen=True)
class Outcome:
    message: str = ""
    report: Report = field(default_factory=Report)
    then: Mapping[str, object] = field(default_factory=dict)  # changes to the settings, to show the result


JobFunction: TypeAlias = Callable[[Progress], Outcome]


class Cancelled(Exception):
    """Raised from a job's progress callback, which unwinds its work as any error would."""


class Question(Exception):
    """Ends a job that needs the visitor's consent. It holds the text, and the settings that offer a yes."""


class Job:
    """One piece of work. Its thread writes the fields, and pages read them."""

    def __init__(self, title: str, run: JobFunction, started_at: Mapping[str, str] | None) -> None:
        self.id = uuid.uuid4().hex
        self.title = title
        self.progress = ("Starting", 0, 0)
        self.outcome: Outcome | None = None
        self.error: Exception | None = None
        self.cancelled = threading.Event()  # stops the work when it next reports progress
        self.started_at = started_at  # the URL's settings; a page that still has them follows the outcome
        self.seen_on: str | None = None  # the page that first showed how it ended
        self.refused_for: Job | None = None  # the running job that kept this one from starting
        self.thread = threading.Thread(target=self._run, args=(run,), daemon=True)

    @property
    def running(self) -> bool:
        return self.outcome is None and self.error is None

    @property
    def is_outdated(self) -> bool:
        """Whether it was refused for a job that has since ended, so that its message is no longer true."""
        return self.refused_for is not None and not self.refused_for.running

    def _report(self, stage: str, done: int, total: int) -> None:
        if self.cancelled.is_set():
            raise Cancelled("Cancelled, and no collection was changed.")
        self.progress = (stage, done, total)

    def _run(self, run: JobFunction) -> None:
        try:
            self.outcome = run(self._report)
        except Question as question:
            text, changes = question.args
            self.outcome = Outcome(report=Report(notes=[text]), then=changes)
        except (Cancelled, ValueError, OSError) as error:
            self.error = error.with_traceback(None)  # whose frames hold the work's arrays
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", self.title)
            self.error = RuntimeError(f"It failed with a {type(error).__name__}; the terminal says more.")


_lock = threading.Lock()
_jobs: dict[Hashable, list[Job]] = {}


def jobs_of(owner: Hashable) -> list[Job]:
    """Return the owner's running job, and the latest that has ended."""
    return [job for job in _jobs.get(owner, []) if not job.is_outdated]


def running_job(owner: Hashable) -> Job | None:
    return next((job for job in jobs_of(owner) if job.running), None)


def start(owner: Hashable, title: str, run: JobFunction, started_at: Mapping[str, str] | None = None) -> None:
    """Start a job, unless its owner has one running. A quick one has ended on return."""

    def refuse(_: Progress) -> Outcome:
        raise ValueError("Other work is still running. Wait for it, or cancel it, and try again.")

    with _lock:
        other = running_job(owner)
        job = Job(title, refuse if other else run, started_at)
        job.refused_for = other
        _jobs[owner] = [other, job] if other else [job]
    job.thread.start()
    job.thread.join(_QUICK_SECONDS)


def dismiss(owner: Hashable, job: Job) -> None:
    with _lock:
        _jobs[owner] = [other for other in jobs_of(owner) if other is not job]


@contextmanager
def in_turn(progress: Progress) -> Iterator[None]:
    """Wait while others' heavy jobs run, so that a whole class cannot fill the memory at once."""
    while not _HEAVY_JOBS.acquire(timeout=0.2):
        progress("Waiting for other visitors' work", 0, 0)
    try:
        yield
    finally:
        _HEAVY_JOBS.release()
