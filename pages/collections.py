"""Collections: build, look through, change and move them."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.collections import browse, forms, sources
from crossbits.ui.shared.collections import choose_target, open_target
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.visitors import HOW_LONG, current_visitor

TASKS = {
    "look": "Look through",
    "duplicates": "Duplicates",
    "build": "Build a new one",
    "photos": "Get real photos",
    "open": "Open a download",
    "download": "Download",
}
CHANGES = {"add": "Add", "sync": "Sync", "retrain": "Retrain", "check": "Check", "delete": "Delete"}

settings = open_page("collections", "Collections")

ways_out = st.container(key="ways-out")  # the browser shuts these while files are uploading
with ways_out, st.container(width=400):
    target = choose_target(settings, forms.ANOTHER_COLLECTION, only_for_it=forms.ANOTHER_COLLECTION)
is_host = current_visitor().is_host
tasks = TASKS | CHANGES if target.can_change() else dict(TASKS)
if not is_host:  # a sync reads the server's files
    tasks.pop("sync", None)
with ways_out:
    task = settings.segments(
        "Task",
        "task",
        list(tasks),
        "look",
        format_func=tasks.get,
        also=forms.ANOTHER_TASK,
        label_visibility="collapsed",
    )
    forms.unfinished_builds(settings)
if not is_host:
    st.caption(
        "The host's collections are read-only. What you build or open here is yours alone, "
        f"and is kept {HOW_LONG}."
    )

if task == "build":
    forms.build(settings)
elif task == "photos":
    forms.get_photos(settings, forms.ANOTHER_COLLECTION)
elif task == "open":
    forms.open_download(settings)
elif task == "check":
    forms.check(settings, target)
elif task == "delete":
    forms.delete(settings, target)
else:
    with explained():
        collection = open_target(target)
    model = collection.model
    st.caption(
        f"{len(collection):,} items, {collection.n_pictures:,} pictures, "
        f"{len(collection.label_names):,} labels · "
        f"{collection.encoder.title} · {model.title}, {model.n_bits} bits"
        + ("" if target.can_change() else " · read-only")
    )
    draw = {"look": browse.look_through, "duplicates": browse.duplicates, "sync": sources.sync}
    draw |= {"download": forms.download, "add": forms.add, "retrain": forms.retrain}
    with explained():  # a damaged part of a large collection is found only when it is read
        draw[task](settings, target, collection)
