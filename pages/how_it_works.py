"""How it works: the idea, its speed, the method by hand, a query followed to its hits, then each method."""

import streamlit as st

from crossbits.ui.app import open_page, page_link
from crossbits.ui.lessons import basics, bits, following, methods, scoring, speed
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.lessons.exercises import EXERCISE_SETTINGS, show_exercises
from crossbits.ui.shared.collections import choose_collection
from crossbits.ui.shared.messages import explained
from crossbits.ui.shared.query import QUERY_PARTS, left_behind
from crossbits.ui.shared.settings import cleared

LESSONS = {
    "idea": ("The idea", basics.idea),
    "speed": ("Why hash?", speed.speed),
    "by_hand": ("By hand", basics.by_hand),
    "query": ("Follow a query", following.query),
    "bit": ("One bit", bits.bit),
    "weights": ("Unsure bits", bits.weights),
    "ucmfh": ("UCMFH", methods.ucmfh),
    "scmfh": ("SCMFH", methods.scmfh),
    "kcmfh": ("KCMFH", methods.kcmfh),
    "plmh": ("PLMH", methods.plmh),
    "repairs": ("From the paper to ours", scoring.repairs),
    "baselines": ("Baselines", scoring.baselines),
    "protocols": ("Protocols", scoring.protocols),
    "features": ("Features or hashing?", scoring.features),
}

settings = open_page("how_it_works", "How it works")

with st.sidebar:
    also = {**left_behind(settings), **cleared("class", "bit", "rank", "text", "pair")}
    collection = choose_collection(settings, also)
    st.caption("Each figure and number is computed now, from this collection unless it says otherwise.")

settings.show_chips()
# A visitor who brings a query, from the search page or in a link, is shown what became of it.
settings.values.setdefault("lesson", "query" if settings.values.keys() & QUERY_PARTS else "idea")
titles = {name: title for name, (title, _) in LESSONS.items()}
also = cleared("bit", "text", "pair", "step", "race", "address", "radius", "draw", *EXERCISE_SETTINGS)
name = settings.segments(
    "Lesson", "lesson", list(titles), "idea", format_func=titles.get, also=also, label_visibility="collapsed"
)
lesson = LessonText(name)
with st.container(width=1000):
    with st.container(), explained(stop=False):
        LESSONS[name][1](lesson, settings, collection)
    show_exercises(settings, name)
    with st.container(border=True, gap=None, key="try"):
        st.markdown("**Try it in the playground**, on the sample or a toy set")
        for label, setup in lesson.experiments():
            page_link(settings, "playground", label, setup)
