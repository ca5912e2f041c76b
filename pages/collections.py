"""Collections: build, look through, change and move them."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.panels import browse, check, collections, duplicates, public_data, sync
from crossbits.ui.state.collections import choose_target, open_target
from crossbits.ui.state.visitors import HOW_LONG, current_visitor
from crossbits.ui.widgets.messages import explained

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
    target = choose_target(
        settings, collections.ANOTHER_COLLECTION, only_for_it=collections.ANOTHER_COLLECTION
    )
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
        also=collections.ANOTHER_TASK,
        label_visibility="collapsed",
    )
    collections.unfinished_builds(settings)
if not is_host:
    st.caption(
        "The host's collections are read-only. What you build or open here is yours alone, "
        f"and is kept {HOW_LONG}."
    )

if task == "build":
    collections.build(settings)
elif task == "photos":
    public_data.get_photos(settings, collections.ANOTHER_COLLECTION)
elif task == "open":
    collections.open_download(settings)
elif task == "check":
    check.check(settings, target)
elif task == "delete":
    collections.delete(settings, target)
else:
    with explained():
        collection = open_target(target)
    model = collection.model
    st.caption(
        f"{len(collection):,} items, {collection.corpus.n_pictures:,} pictures, "
        f"{len(collection.corpus.label_names):,} labels · "
        f"{collection.corpus.encoder.title} · {model.title}, {model.n_bits} bits"
        + ("" if target.can_change() else " · read-only")
    )
    draw = {"look": browse.look_through, "duplicates": duplicates.duplicates, "sync": sync.sync}
    draw |= {"download": collections.download, "add": collections.add, "retrain": collections.retrain}
    with explained():  # a damaged part of a large collection is found only when it is read
        draw[task](settings, target, collection)
