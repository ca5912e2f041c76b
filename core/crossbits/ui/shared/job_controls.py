"""Start jobs, watch them, cancel them, and say how they ended."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import streamlit as st

from crossbits.features.encoder import Encoder
from crossbits.ui.shared import messages
from crossbits.ui.shared.jobs import Job, JobFunction, Outcome, dismiss, jobs_of, running_job, start
from crossbits.ui.shared.messages import for_this_visitor, plain
from crossbits.ui.shared.settings import Changes, Settings
from crossbits.ui.shared.visitors import current_visitor
from crossbits.utils.messages import Progress


def own_jobs() -> list[Job]:
    """Return the jobs on this visitor's collections. All of the host's browsers share theirs."""
    return jobs_of(current_visitor().collections)


def is_busy() -> bool:
    return any(job.running for job in own_jobs())


def job_button(
    settings: Settings, label: str, title: str, run: JobFunction, target: object = None, **more: Any
) -> None:
    """Draw a button that starts a job on `target` as it is drawn now. `more` goes to the button."""
    owner = current_visitor().collections
    # A late click must not reach a button that has since been drawn for something else.
    key = f"{label}:{hash((target, *(job.id for job in own_jobs())))}"
    more = {"type": "primary", **more, "disabled": more.get("disabled") or is_busy()}
    settings.button(label, key, action=lambda: start(owner, title, run, dict(settings.values)), **more)


def follow_outcomes(settings: Settings) -> None:
    """Move on to a job's result, once, if the visitor is still where they started it."""
    for job in own_jobs():
        if changes := _changes_due(job, settings):
            settings.set(changes)
            job.started_at = None


def show_jobs(settings: Settings, page: str) -> None:
    """Draw a running job on every page, and how it ended on the page that sees that first."""
    shown = [job for job in own_jobs() if job.running or job.seen_on in (None, page)]
    with st.container(key="jobs"):
        for job in shown:
            if job.running:
                _watch(job)
            elif _changes_due(job, settings):  # it has ended since this run began
                st.rerun()
            elif not job.is_outdated:  # as it may have become since this run began
                job.seen_on = page
                _show_ending(settings, current_visitor().collections, job, "Dismiss")
        if shown:  # its button may have been at the foot of the page
            messages.bring_into_view("jobs", shown[-1].id)


def encoder_is_ready(settings: Settings, encoder: Encoder) -> bool:
    """Return whether the encoder can read a query. If not, offer its download, once for all visitors."""
    label = f"Download {encoder.title} ({encoder.download_size})"
    return done_on_request(settings, repr(encoder), label, *_download_job(encoder), encoder.is_fetched)


def start_download(encoder: Encoder) -> None:
    if not encoder.is_fetched():
        _start_shared(repr(encoder), *_download_job(encoder))


def done_on_request(
    settings: Settings, owner: Hashable, label: str, title: str, run: JobFunction, is_done: Callable[[], bool]
) -> bool:
    """Return whether a job that all visitors share is done. If not, draw its progress or its button."""
    running = running_job(owner)  # before `is_done`, since it may end between the two
    if is_done():
        return True
    if running:
        _watch(running)
        return False
    for job in jobs_of(owner):
        if job.error:
            _show_ending(settings, owner, job, "Dismiss")
    action = partial(_start_shared, owner, title, run)
    settings.button(label, f"start-{title}", action=action, type="primary", icon=":material/download:")
    return False


def done_once(
    settings: Settings, owner: Hashable, title: str, run: JobFunction, is_done: Callable[[], bool], again: str
) -> bool:
    """Do the same, but start the job unasked. After a failure, the button `again` starts it anew."""
    # A job that ended well is run again if its result has since been dropped or outdated.
    may_start = all(job.outcome for job in jobs_of(owner))
    if is_done():
        return True
    if may_start:
        _start_shared(owner, title, run)
    job = jobs_of(owner)[0]
    if job.running:
        _watch(job)
    elif is_done():
        return True
    else:
        _show_ending(settings, owner, job, again)
    return False


def _changes_due(job: Job, settings: Settings) -> Changes:
    return job.outcome.then if job.outcome and job.started_at == settings.values else {}


def _start_shared(owner: Hashable, title: str, run: JobFunction) -> None:
    if not running_job(owner):
        start(owner, title, run)


def _download_job(encoder: Encoder) -> tuple[str, JobFunction]:
    def run(progress: Progress) -> Outcome:
        encoder.fetch(progress)
        return Outcome()

    return f"Getting {encoder.title}, once", run


@st.fragment(run_every=0.5)
def _watch(job: Job) -> None:
    if not job.running:
        st.rerun()
    stage, done, total = job.progress
    is_cancelled = job.cancelled.is_set()
    label = f"{job.title}. {'Cancelling' if is_cancelled else stage}"
    with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"job-{job.id}"):
        messages.show_progress(st.empty(), label, done, total)
        st.button("Cancel", key=f"cancel-{job.id}", on_click=job.cancelled.set, disabled=is_cancelled)


def _show_ending(settings: Settings, owner: Hashable, job: Job, dismissal: str) -> None:
    outcome = job.outcome or Outcome()
    report = outcome.report
    with st.container(horizontal=True, vertical_alignment="center", key=f"outcome-{job.id}"):
        with st.container():
            if job.error:
                messages.warn(f"{job.title}: {job.error}")
            if outcome.message:
                st.success(plain(outcome.message))
            for note in filter(None, (report.layout, *report.notes)):
                st.info(plain(for_this_visitor(note)))
            if report.skipped:
                st.warning(f"{len(report.skipped):,} skipped:")
                lines = [for_this_visitor(row) for row in report.skipped]
                messages.scroll_box(len(lines)).text("\n".join(lines))
        settings.button(dismissal, f"dismiss-{job.id}", action=partial(dismiss, owner, job))
