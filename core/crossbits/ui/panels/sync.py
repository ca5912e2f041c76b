"""The host's task of following a collection's folders and tables."""

import hashlib
from copy import copy
from functools import partial

import streamlit as st

from crossbits.collection import Collection, Item, Report
from crossbits.ui.state.collections import Target
from crossbits.ui.state.jobs import Outcome, in_turn
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.cards import show_table
from crossbits.ui.widgets.jobs import job_button
from crossbits.ui.widgets.messages import storable
from crossbits.utils.progress import Progress

SYNC_SETTINGS = ("source", "moved_to", "reread", "removing")
_MOST_LISTED, _MOST_NAMED = 20, 100


def sync(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw the sources, the form for one that has moved, and the buttons that follow them."""
    sources = collection.corpus.history.sources
    places = [source.path for source in sources]
    if not places:
        st.info(
            "This collection remembers no folder or table: it came from uploads, a zip or vectors, or from "
            "an earlier crossbits. Name its folder or table once under Add, and it will follow that."
        )
        return
    answering = st.container()  # near the question, which is at the top of the page
    st.caption(
        "Adds what is new, describes again what was edited, follows what was moved or renamed, and drops "
        "what was deleted. Your files are only read. A source that is not there loses none of its items."
    )
    if not collection.corpus.encoder.is_fetched():
        st.caption(f"Anything new first needs a download of {collection.corpus.encoder.download_size}.")
    absent = [source.path for source in sources if not source.is_there]
    _show_sources(collection, absent)
    likely = places.index(absent[0]) if absent else 0
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if len(places) > 1:
            settings.select(
                "A source that has moved",
                "source",
                range(len(places)),
                likely,
                format_func=lambda number: storable(sources[number].title),
            )
        settings.text("Its new place" if len(places) > 1 else "Its new place, if it has moved", "moved_to")
    settings.toggle("Read unchanged files too", "reread", False)

    def work(progress: Progress, *, dry_run: bool = False, agreed: str | None = None) -> Outcome:
        new = settings.values.get("moved_to", "").strip().strip("\"'")
        old = places[int(settings.values.get("source", likely)) if len(places) > 1 else 0]

        def confirm(items: list[Item]) -> bool:
            if _token(items) != agreed:
                raise _MustAsk(items)
            return True

        try:
            with in_turn(progress):
                target.check_unchanged()
                report = copy(collection).sync(
                    dry_run=dry_run,
                    moved={old: new} if new else None,
                    reread=settings.get("reread") == "on",
                    confirm=confirm,
                    progress=progress,
                )
        except _MustAsk as asking:
            return _question(asking.args[0], len(collection))
        if dry_run:
            return Outcome(f"A dry run on {target.name}, so nothing was changed: {report}.", report)
        return Outcome(f"Synced {target.name}: {report}.", report, cleared(*SYNC_SETTINGS))

    title = f"Syncing {target.name}"
    if agreed := settings.get("removing"):
        with answering:
            job_button(
                settings, "Remove them and sync", title, partial(work, agreed=agreed), (target, agreed)
            )
    with st.container(horizontal=True):
        job_button(settings, "Sync", title, work, target, primary=not agreed)
        dry_run = partial(work, dry_run=True)
        job_button(settings, "Dry run", f"A dry run on {target.name}", dry_run, target, primary=False)


class _MustAsk(Exception):
    """Holds the many items or captions that a sync would lose, which the visitor has not agreed to."""


def _token(items: list[Item]) -> str:
    """Return what stands for these very items, so that agreeing to lose them agrees to no others."""
    return hashlib.sha256(repr([(item.id, item.text) for item in items]).encode()).hexdigest()[:12]


def _question(items: list[Item], n_items: int) -> Outcome:
    names = list(dict.fromkeys(item.image or item.text[:40] for item in items))
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    note = (
        f"Nothing was changed yet. This sync would remove {len(items):,} of the {n_items:,} items, or their "
        f"captions, which are no longer in their sources: {', '.join(names[:_MOST_NAMED])}{more}. "
        "If that is right, choose “Remove them and sync”."
    )
    return Outcome("", Report(notes=[note]), {"removing": _token(items)})


def _show_sources(collection: Collection, absent: list[str]) -> None:
    sources = sorted(collection.corpus.history.sources, key=lambda source: source.path not in absent)
    rows = []
    for source in sources[:_MOST_LISTED]:
        state = "not followed: it came with your own vectors" if source.with_vectors else "there"
        kind = "folder" if source.is_folder else "file"
        if source.path in absent:
            state = "not there" if source.is_joined else "a download names no place: give it below"
        rows.append((source.title, kind, state))
    show_table(("Source", "Kind", "State"), rows)
    if len(sources) > _MOST_LISTED:
        st.caption(f"And {len(sources) - _MOST_LISTED:,} more.")
