import re

import pytest

from crossbits import UCMFH
from crossbits.ui.app import PAGES
from crossbits.ui.lessons.factorising import ucmfh_terms
from crossbits.ui.lessons.text import LessonText
from crossbits.ui.state.datasets import toy_inputs
from crossbits.utils.paths import ASSETS
from tests.sources import build, make_source
from tests.ui.pages import html, notices, press, url, visit, warnings

LESSONS = sorted(file.stem for file in (ASSETS / "lessons").glob("*.md"))


def draws(app):
    return app.get("plotly_chart") or 'class="card' in html(app)


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_fills_in_its_numbers_and_draws(lesson):
    app = visit("how_it_works", lesson=lesson)
    text = " ".join(block.value for block in app.markdown)
    assert not app.warning and not re.search(r"@\w+@|\bnan\b", text)
    assert (f"def {lesson}(" in "".join(code.value for code in app.code)) == (
        lesson in ("ucmfh", "scmfh", "plmh")
    )
    assert draws(app) and len(app.get("page_link")) > len(PAGES)


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_takes_a_collection_of_five(lesson, home, tmp_path):
    build(make_source(tmp_path, ("horse", "dog", "cat", "pig", "bus")), home / "five", method="plmh", bits=3)
    app = visit("how_it_works", lesson=lesson, collection="five")
    assert not warnings(app) and draws(app)


@pytest.mark.parametrize("lesson", LESSONS)
def test_things_to_try_open_the_playground_as_they_say(lesson):
    for _, setup in LessonText(lesson).experiments():
        app = visit("playground", **setup, size=20)
        assert app.metric and not app.warning
        used = url(press(app, "Pin this run"))  # a click drops whatever the page could not honour
        assert setup.items() <= used.items() and not notices(app)


def test_a_picture_is_followed_through_its_patches():
    app = visit("how_it_works", picture=300)
    assert "visual word" in " ".join(block.value for block in app.markdown) and "distance" in html(app)


def test_the_terms_shown_sum_to_the_objective():
    views = toy_inputs("blobs").data.views
    model = UCMFH(n_bits=8, tol=1e-9, max_iter=500, random_state=0).fit(views)
    assert sum(ucmfh_terms(model, views).values()) == pytest.approx(model.objective_[-1], rel=1e-3)
