import re

import numpy as np
import pytest

from crossbits import UCMFH, Collection
from crossbits.ui.app import PAGES
from crossbits.ui.lessons import basics
from crossbits.ui.lessons.bits import named_bits
from crossbits.ui.lessons.exercises import Exercise, outcome
from crossbits.ui.lessons.following import STEPS
from crossbits.ui.lessons.methods import ucmfh_terms
from crossbits.ui.playground.data import toy_inputs
from crossbits.utils.paths import ASSETS
from tests.sources import build, make_source, sample_link
from tests.ui.pages import html, labelled, mostly_slow, notices, press, shown, url, visit, warnings

LESSONS = sorted(file.stem for file in (ASSETS / "lessons").glob("*.md"))


def prose(app):
    return " ".join(block.value for block in app.markdown)


def draws(app):
    return app.get("plotly_chart") or re.search('class="(card|matrices|pair)', html(app))


@pytest.mark.parametrize("lesson", mostly_slow(LESSONS, "idea", "by_hand", "query", "bit", "plmh"))
def test_a_lesson_fills_in_its_numbers_and_draws(lesson):
    app = visit("how_it_works", lesson=lesson)
    text = prose(app)
    assert not app.warning and not re.search(r"@[a-z_]\S*@|\bnan\b", text)
    assert (f"def {lesson}(" in "".join(code.value for code in app.code)) == (
        lesson in ("ucmfh", "scmfh", "plmh")
    )
    assert draws(app) and len(app.get("page_link")) > len(PAGES)


@pytest.mark.parametrize("lesson", mostly_slow(LESSONS, "idea", "by_hand", "query", "bit", "plmh"))
def test_a_lesson_takes_a_collection_of_five(lesson, home, tmp_path):
    build(make_source(tmp_path, ("horse", "dog", "cat", "pig", "bus")), home / "five", method="plmh", bits=3)
    app = visit("how_it_works", lesson=lesson, collection="five")
    assert not warnings(app) and draws(app)


@pytest.mark.parametrize("step", STEPS)
def test_each_step_takes_a_stored_item_of_bare_vectors(step, home, tmp_path):
    images, texts = toy_inputs("blobs").data.views
    np.savez(tmp_path / "v.npz", image=images[:40], text=texts[:40])
    Collection.build(tmp_path / "v.npz", home / "vectors", bits=3)
    app = visit("how_it_works", lesson="query", collection="vectors", step=step)
    assert not warnings(app) and f"#### {list(STEPS).index(step) + 1}" in prose(app)


def test_a_picture_is_followed_through_its_patches():
    app = visit("how_it_works", picture=sample_link(300), step="features")
    assert "visual word" in prose(app) and 'class="patches"' in html(app)


def test_a_querys_steps_open_one_at_a_time_and_the_url_holds_which():
    app = visit("how_it_works", q="lemon <b>")
    assert not app.get("plotly_chart") and "####" not in prose(app).partition("#### Predict")[0]
    assert "lemon &lt;b&gt;" in html(app)
    for number, (step, title) in enumerate(STEPS.items(), 1):
        assert re.findall(r"#### (\d)", prose(app := press(app, title))) == [str(number)]
        assert url(app)["step"] == step and not re.search(r"@[a-z_]\S*@", prose(app))
    assert shown(app)[-16:] == [hit.image for hit in Collection.sample().search("lemon <b>", k=16)]
    assert "step" not in url(press(app, "Hits"))
    assert "open step is now none" in notices(visit("how_it_works", lesson="query", step="8"))


def test_a_bit_is_named_only_where_both_sides_go_with_words():
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=600)
    texts = [f"{('cat', 'bus', 'tree')[kind]} {rng.choice(['red', 'blue'])} thing" for kind in kinds]
    is_plus = rng.random((600, 50)) < 0.5
    assert named_bits(texts, is_plus) == {} == named_bits([""] * 600, is_plus)
    is_plus[kinds < 2, 6], is_plus[:, 9] = kinds[kinds < 2] == 1, True
    assert named_bits(texts, is_plus) == {7: [{"cat": 1.0}, {"bus": 1.0}]}


@pytest.mark.slow
def test_one_bit_opens_on_a_named_bit_whose_sides_hold_most_of_their_words():
    app = visit("how_it_works", lesson="bit")
    offers = [button.label for button in app.button if button.key.startswith("bit-")]
    assert len(offers) == 4 and offers[0].startswith(f"Bit {app.select_slider[0].value}:")
    for offer in offers:
        said = re.findall(r"(\d+)% of the items with “(\w+)”", html(press(app, offer)))
        assert len(said) >= 2 and all(int(share) > 60 and word in offer for share, word in said)


def test_an_exercises_noise_is_measured_at_its_own_settings():
    def measurements(n_anchors):
        rings = {"data": "rings", "method": "plmh", "n_bits": 8, "n_anchors": n_anchors}
        exercise = Exercise("", {"n_anchors": 50}, "", "", rings)
        return map(exercise.measure, exercise.setups)

    (few, many), (some, _) = measurements(2), measurements(20)
    assert outcome(few, many)[1] > 0.1 > 0.03 > outcome(some, many)[1]
    assert outcome(few, few._replace(value=few.value + 0.05))[0] == "stays"
    assert outcome(some, some._replace(value=some.value - 0.035))[0] == "falls"


def test_the_terms_shown_sum_to_the_objective():
    views = toy_inputs("blobs").data.views
    model = UCMFH(n_bits=8, tol=1e-9, max_iter=500, random_state=0).fit(views)
    assert sum(ucmfh_terms(model, views).values()) == pytest.approx(model.objective_[-1], rel=1e-3)


def test_the_lesson_by_hand_holds_what_is_worked_out_on_paper():
    first, fitted, last = basics.steps()
    assert (first.latent.T @ first.latent).tolist() == [[12, 0], [0, 20]]
    np.testing.assert_allclose(fitted.bases, [[[1, 0], [0.4, 1]], [[1, 0], [-0.4, 1]]])
    np.testing.assert_allclose(last.latent[5], [(1 - 3) / 2, (3.4 + 2.2) / 2.32])
    assert [first.objective, fitted.objective] == pytest.approx([24, 17.6]) and last.objective < 17.6
    assert ((last.latent > 0) == (basics.TEXT_ROWS > 0)).all()  # the bits mean "food" and "red"
    assert last.distances(basics.QUERIES["tomato"]) == [0, 1, 1, 1, 2, 1]


def test_a_first_visit_starts_with_the_idea_then_by_hand_and_a_query_is_followed():
    app = visit("how_it_works")
    own, other = map(int, re.findall(r"<b>(\d+)</b> of 256 bits differ", html(app)))
    sample = Collection.sample()
    pictures, texts = (sample.model.encode(rows, view) for view, rows in enumerate(sample.dataset().views))
    assert own == pytest.approx(np.median(np.unpackbits(pictures ^ texts, axis=1).sum(axis=1)), abs=2)
    assert 3 * own < other and 0.4 < other / 256 < 0.6
    assert url(press(app, "Next: why hash?"))["lesson"] == "speed"
    assert 'class="matrices"' in html(visit("how_it_works", lesson="by_hand"))
    assert "XOR" in html(visit("how_it_works", q="lemon", step="scan"))


@pytest.mark.slow
def test_an_exercise_hides_its_answer_until_it_is_predicted_and_run():
    app = visit("how_it_works", lesson="bit", ran1="on")
    assert not app.success and not app.info and labelled(app.button, "Run it").disabled
    assert "Not so. It rises" in notices(press(visit("how_it_works", lesson="bit", guess1="falls"), "Run it"))
    assert "Right" in press(visit("how_it_works", lesson="bit", guess1="rises"), "Run it").success[0].value
