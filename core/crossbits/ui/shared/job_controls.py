"""Start jobs, watch them, cancel them, and say how they ended."""

from collections.abc import Callable, Hashable
from functools import partial

import streamlit as st

from crossbits.features.encoder import Encoder
from crossbits.ui.shared import jobs
from crossbits.ui.shared.jobs import Job, Outcome, Work
from crossbits.ui.shared.messages import bring_into_view, for_this_visitor, plain, show_progress, warn
from crossbits.ui.shared.settings import Settings
from crossbits.ui.shared.visitors import current_visitor
from crossbits.utils.messages import Progress


def own_jobs() -> list[Job]:
    """Return the jobs on this visitor's collections. All of the host's browsers share theirs."""
    return jobs.jobs_of(current_visitor().collections)


def is_busy() -> bool:
    """Return whether one of them is running."""
    return any(job.running for job in own_jobs())


def start_job(settings: Settings, title: str, work: Work) -> None:
    """Start work on this visitor's collections, from a control's callback."""
    jobs.start(current_visitor().collections, title, work, dict(settings.values))


def job_button(
    settings: Settings,
    label: str,
    title: str,
    work: Work,
    target: object = None,
    *,
    disabled: bool = False,
    primary: bool = True,
) -> None:
    """Draw a button that starts work on `target` as it is drawn now."""
    # A late click must not reach a button that has since been drawn for something else.
    key = f"{label}:{hash((target, *(job.id for job in own_jobs())))}"
    action = partial(start_job, settings, title, work)
    kind = "primary" if primary else "secondary"
    settings.button(label, key, action=action, type=kind, disabled=disabled or is_busy())


def follow_outcomes(settings: Settings) -> None:
    """Move on to a job's result, once, if the visitor is still where they started it."""
    for job in own_jobs():
        if job.outcome and _leads_on(job, settings):
            settings.set(job.outcome.then)
            job.started_at = None


def show_jobs(settings: Settings, page: str) -> None:
    """Draw running work on every page, and how it ended on the page that sees that first."""
    shown = [job for job in own_jobs() if job.running or (job.seen_on in (None, page) and job.has_news)]
    with st.container(key="jobs"):
        for job in shown:
            if job.running:
                _watch(job)
            elif _leads_on(job, settings):  # it has ended since this run began
                st.rerun()
            elif not job.has_lapsed:  # as it may have since this run began
                job.seen_on = page
                _show_ending(settings, current_visitor().collections, job, "Dismiss")
        if shown:  # its button may have been at the foot of the page
            bring_into_view("jobs", shown[-1].id)


def encoder_is_ready(settings: Settings, encoder: Encoder) -> bool:
    """Return whether the encoder can read a query. If not, offer its download, once for all visitors."""
    label = f"Download {encoder.title} ({encoder.download_size})"
    return done_on_request(settings, repr(encoder), label, *_download(encoder), encoder.is_fetched)


def start_download(encoder: Encoder) -> None:
    """Start that download from a button's callback, unless it is done or running."""
    if not encoder.is_fetched():
        _start_shared(repr(encoder), *_download(encoder))


def done_on_request(
    settings: Settings, owner: Hashable, label: str, title: str, work: Work, is_done: Callable[[], bool]
) -> bool:
    """Do as `done_once` does, but leave it to a button to start the work."""
    if is_done():
        return True
    job = next(iter(jobs.jobs_of(owner)), None)
    if job and job.running:
        _watch(job)
        return False
    if is_done():  # it has just ended
        return True
    if job and job.error:
        _show_ending(settings, owner, job, "Dismiss")
    start = partial(_start_shared, owner, title, work)
    settings.button(label, f"start-{title}", action=start, type="primary", icon=":material/download:")
    return False


def done_once(
    settings: Settings, owner: Hashable, title: str, work: Work, is_done: Callable[[], bool], again: str
) -> bool:
    """Return whether work that all visitors share is done. If not, start it or draw how it stands."""
    # Work that ended well is done again if its result has since been dropped or outdated.
    may_start = all(job.outcome for job in jobs.jobs_of(owner))
    if is_done():
        return True
    if may_start:
        _start_shared(owner, title, work)
    job = jobs.jobs_of(owner)[0]
    if job.running:
        _watch(job)
    elif is_done():
        return True
    else:
        _show_ending(settings, owner, job, again)
    return False


def _leads_on(job: Job, settings: Settings) -> bool:
    return bool(job.outcome and job.outcome.then and job.started_at == settings.values)


def _start_shared(owner: Hashable, title: str, work: Work) -> None:
    if not any(job.running for job in jobs.jobs_of(owner)):
        jobs.start(owner, title, work)


def _download(encoder: Encoder) -> tuple[str, Work]:
    def work(progress: Progress) -> Outcome:
        encoder.fetch(progress)
        return Outcome("")

    return f"Getting {encoder.title}, once", work


@st.fragment(run_every=0.5)
def _watch(job: Job) -> None:
    if not job.running:
        st.rerun()
    with st.container(border=True, horizontal=True, vertical_alignment="center", key=f"job-{job.id}"):
        stage, done, total = job.progress
        show_progress(st.empty(), f"{job.title}. {'Cancelling' if job.cancelling else stage}", done, total)
        st.button("Cancel", key=f"cancel-{job.id}", on_click=job.cancel, disabled=job.cancelling)


def _show_ending(settings: Settings, owner: Hashable, job: Job, dismissal: str) -> None:
    outcome = job.outcome or Outcome("")
    report = outcome.report
    with st.container(horizontal=True, vertical_alignment="center", key=f"outcome-{job.id}"):
        with st.container():
            if job.error:
                warn(f"{job.title}: {job.error}")
            if outcome.message:
                st.success(plain(outcome.message))
            for note in filter(None, (report.layout, *report.notes)):
                st.info(plain(for_this_visitor(note)))
            if report.skipped:
                st.warning(f"{len(report.skipped):,} skipped:")
                with st.container(height=200 if len(report.skipped) > 8 else "content"):
                    st.text("\n".join(map(for_this_visitor, report.skipped)))
        settings.button(dismissal, f"dismiss-{job.id}", action=partial(jobs.dismiss, owner, job))
