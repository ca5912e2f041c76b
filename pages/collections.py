"""Collections: build, look through, change and move them."""

import streamlit as st

from crossbits.hashing.registry import method_name
from crossbits.ui.app import open_page
from crossbits.ui.methods import method_title
from crossbits.ui.panels import collections
from crossbits.ui.state.collections import ENCODER_TITLES, choose_target, open_target
from crossbits.ui.state.visitors import HOW_LONG, current_visitor
from crossbits.ui.widgets.messages import explained

TASKS = {
    "look": "Look through",
    "build": "Build a new one",
    "open": "Open a download",
    "download": "Download",
}
CHANGES = {"add": "Add", "retrain": "Retrain", "delete": "Delete"}
ON_CONTENTS = {
    "look": collections.look_through,
    "download": collections.download,
    "add": collections.add,
    "retrain": collections.retrain,
}

settings = open_page("collections", "Collections")

with st.container(width=400):
    target = choose_target(settings, collections.ANOTHER_COLLECTION)
tasks = TASKS | CHANGES if target.can_change() else TASKS
task = settings.segments(
    "Task",
    "task",
    list(tasks),
    "look",
    format_func=tasks.get,
    also=collections.EMPTY_FORMS,
    label_visibility="collapsed",
)
if not current_visitor().is_host:
    st.caption(
        "The host's collections are read-only. What you build or open here is yours alone, "
        f"and is kept {HOW_LONG}."
    )

if task == "build":
    collections.build(settings)
elif task == "open":
    collections.open_download(settings)
elif task == "delete":
    collections.delete(settings, target)
else:
    with explained():
        opened = open_target(target)
    holdings, model = opened.contents.holdings, opened.contents.model
    st.caption(
        f"{len(holdings.items):,} items, {len(holdings.thumbnails):,} pictures, "
        f"{len(holdings.label_members):,} labels · "
        f"{ENCODER_TITLES[holdings.encoder.name]} · {method_title(method_name(model))}, {model.n_bits} bits"
        + ("" if target.can_change() else " · read-only")
    )
    ON_CONTENTS[task](settings, opened)
