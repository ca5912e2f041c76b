"""Check a collection's files, and repair them."""

from functools import partial

import streamlit as st

from crossbits.collection import Report, check_collection
from crossbits.ui.state.collections import Target
from crossbits.ui.state.jobs import Outcome, in_turn
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.jobs import job_button
from crossbits.utils.progress import Progress

_MOST_LOSSES = 50


def check(settings: Settings, target: Target) -> None:
    """Draw both buttons. The collection is not opened, since it may be too damaged for that."""
    st.caption(
        "A check reads all of the collection. A repair rebuilds what is damaged from the other rows "
        "and the original files, keeps ids and settings, and says what it could not save."
    )
    settings.toggle("Repair without the originals, if they are not there", "without_sources", False)

    def work(progress: Progress, *, repair: bool) -> Outcome:
        with in_turn(progress):
            folder, goes_without = target.check_unchanged(), settings.get("without_sources") == "on"
            found = check_collection(folder, repair=repair, without_sources=goes_without, progress=progress)
        if not found.damage:
            return Outcome(f"{target.name} has no damage.")
        if not found.is_repaired:
            raise ValueError(f"It is damaged: {'; '.join(found.damage)}. Repair rebuilds what it can.")
        losses, rest = found.losses[:_MOST_LOSSES], " ".join(found.losses[_MOST_LOSSES:])
        ending = "but for the losses below" if losses else "and nothing was lost"
        return Outcome(f"Repaired {target.name}, {ending}.", Report(notes=[*losses, rest]))

    with st.container(horizontal=True):
        job_button(settings, "Check", f"Checking {target.name}", partial(work, repair=False), target)
        repairing = partial(work, repair=True)
        job_button(settings, "Repair", f"Repairing {target.name}", repairing, target, primary=False)
