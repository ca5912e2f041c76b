"""How it works: one query followed to its hits, then a lesson for each method."""

import streamlit as st

from crossbits.ui.app import open_page
from crossbits.ui.lessons import factorising, following, local, scoring
from crossbits.ui.lessons.text import LessonText
from crossbits.ui.state.collections import choose_collection
from crossbits.ui.state.url import cleared
from crossbits.ui.widgets.messages import explained
from crossbits.ui.widgets.query import QUERY_PARTS

LESSONS = {
    "query": ("Follow a query", following.query),
    "bit": ("One bit", following.bit),
    "ucmfh": ("UCMFH", factorising.ucmfh),
    "scmfh": ("SCMFH", factorising.scmfh),
    "kcmfh": ("KCMFH", factorising.kcmfh),
    "plmh": ("PLMH", local.plmh),
    "baselines": ("Baselines", scoring.baselines),
    "protocols": ("Protocols", scoring.protocols),
    "features": ("Features or hashing?", scoring.features),
}

settings = open_page("how_it_works", "How it works")

with st.sidebar:
    collection = choose_collection(settings, cleared(*QUERY_PARTS, "class", "bit", "rank"))
    st.caption(
        "Every figure and number in the lessons is computed now, "
        "from this collection unless one says otherwise."
    )

settings.show_chips()
name = settings.segments(
    "Lesson",
    "lesson",
    list(LESSONS),
    "query",
    format_func=lambda name: LESSONS[name][0],
    label_visibility="collapsed",
    also=cleared("bit"),
)
lesson = LessonText(name)
with st.container(width=1000):
    with st.container(), explained(stop=False):
        LESSONS[name][1](lesson, settings, collection)
    lesson.close(settings)
