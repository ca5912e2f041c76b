"""Collections: build, look through, change and move them."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.collections import browse, forms, sources
from crossbits.ui.shared.collections import can_change, choose_target, open_target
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
tasks = TASKS | CHANGES if can_change(target.path) else dict(TASKS)
if not is_host:  # a sync reads the server's files
    tasks.pop("sync", None)
with ways_out:
    also = forms.ANOTHER_TASK
    task = settings.segments("Task", "task", tasks, "look", also=also, label_visibility="collapsed")
    forms.unfinished_builds(settings)
if not is_host:
    privacy = f"What you build or open here is yours alone, and is kept {HOW_LONG}."
    st.caption(f"The host's collections are read-only. {privacy}")

make = {"build": forms.build, "photos": forms.get_photos, "open": forms.open_download}
if task in make:
    make[task](settings)
elif task == "check":
    forms.check(settings, target)
elif task == "delete":
    forms.delete(settings, target)
else:
    with explained():
        collection = open_target(target)
    n_labels = len(collection.label_names)
    counts = f"{len(collection):,} items, {collection.n_pictures:,} pictures, {n_labels:,} labels"
    facts = f"{counts} · {collection.encoder.title} · {collection.model.title}, {collection.n_bits} bits"
    st.caption(facts if can_change(target.path) else f"{facts} · read-only")
    draw = {"look": browse.look_through, "duplicates": browse.duplicates, "sync": sources.sync}
    draw |= {"download": forms.download, "add": forms.add, "retrain": forms.retrain}
    with explained():  # a damaged part of a large collection is found only when it is read
        draw[task](settings, target, collection)
