"""Collections: build, look through, change and move them."""

import streamlit as st

from crossbits.hashing.registry import method_name
from crossbits.ui.app import open_page
from crossbits.ui.methods import method_title
from crossbits.ui.panels import collections as managing
from crossbits.ui.state.collections import (
    ENCODER_TITLES,
    Opened,
    can_change,
    is_host,
    open_contents,
    pick_collection,
)
from crossbits.ui.widgets.messages import explained

TASKS = {
    "look": "Look through",
    "build": "Build a new one",
    "open": "Open a download",
    "download": "Download",
    "add": "Add",
    "retrain": "Retrain",
    "delete": "Delete",
}

settings = open_page("collections", "Collections")
managing.show_outcome()

with st.container(width=400):
    name, path = pick_collection(settings, resets=("filter", "page"))
tasks = list(TASKS) if can_change(path) else list(TASKS)[:4]
task = settings.segments("Task", "task", tasks, "look", format_func=TASKS.get, label_visibility="collapsed")
if not is_host():
    st.caption(
        "The host's collections are read-only. What you build or open here is yours alone, "
        "and lasts until you leave."
    )

if task == "build":
    managing.build(settings)
elif task == "open":
    managing.open_again(settings)
elif task == "delete" and path:
    managing.delete(settings, name, path)
else:
    with explained():
        opened = Opened(name, path, open_contents(path))
    holdings, model = opened.contents.holdings, opened.contents.model
    st.caption(
        f"{len(holdings.items):,} items, {len(holdings.thumbnails):,} pictures, "
        f"{len(holdings.label_members):,} labels · "
        f"{ENCODER_TITLES[holdings.encoder.name]} · {method_title(method_name(model))}, {model.n_bits} bits"
        + ("" if can_change(path) else " · read-only")
    )
    if task == "look":
        managing.look_through(settings, opened)
    else:
        {"download": managing.download, "add": managing.add, "retrain": managing.retrain}[task](opened)
