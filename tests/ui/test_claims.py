"""What the lessons, their exercises and their links say will happen, on the data and seed that they open."""

import json
import re
from functools import cache

import numpy as np
import pytest

from crossbits.ui.lessons import weights
from crossbits.ui.lessons.data import sample_inputs
from crossbits.ui.lessons.exercises import exercises_of, outcome, playground_link
from crossbits.ui.lessons.text import LessonText
from tests.ui.pages import notices, visit
from tests.ui.test_lessons import LESSONS

PICTURE_QUERIES, TEXT_QUERIES = 0, 1
CLEARLY = 0.03


def traces(app, chart=-1):
    return json.loads(app.get("plotly_chart")[chart].proto.spec)["data"]


class Opened:
    """The playground at a link: its scores, chance and any sweep."""

    def __init__(self, link):
        app = visit("playground", **link)
        assert not app.warning and not notices(app)
        self.scores = np.array([float(metric.value) for metric in app.metric])
        self.chance = float(re.search(r"chance ([\d.]+)", app.metric[0].label.replace("\\", ""))[1])
        if "sweep" in link:
            first, second, _ = traces(app)
            self.at = dict(zip(first["x"], np.transpose([first["y"], second["y"]]), strict=True))
            self.curve = np.array(list(self.at.values()))


@cache
def usual(method="ucmfh"):
    return Opened({"method": method}).scores


LINKS = {
    "Watch two bits part four blobs": lambda page: page.scores > 0.85,
    "With only 4 visual words, texts find fewer of the right pictures": lambda page: (
        page.scores < usual() - CLEARLY
    )[1],
    "With only 5 topics, texts find less": lambda page: (page.scores < usual() - 0.1)[1],
    "Search with a single bit, which barely beats chance": lambda page: page.scores < page.chance + 0.06,
    "Sweep the bits, and see the gain level off": lambda page: (
        page.at["128"] - page.at["64"] < (page.at["64"] - page.at["1"]) / 10
    ),
    "Give CCA + ITQ more bits, the other way to find more": lambda page: page.at["32"] > page.at["4"] + 0.1,
    "Sweep mu from plain CMFH upwards: a very large one hurts": lambda page: (
        page.at["10000"] < page.at["0"] - 0.05
    ),
    "Run the method as printed, which scores lower": lambda page: page.scores < usual() - CLEARLY,
    "Stop after the first round, before the scores have risen": lambda page: page.scores < usual() - 0.05,
    "Sweep C: too wide a margin lowers the scores": lambda page: page.at["1000"] < page.at["1"] - CLEARLY,
    "With the paper's own hash function, pictures find less": lambda page: (
        page.scores < usual("scmfh") - CLEARLY
    )[PICTURE_QUERIES],
    "Sweep the detail: class scores fall as it grows": lambda page: (
        (page.at["4"] < page.at["1"]) & (page.at["1"] < page.at["0"])
    ),
    "See a kernel's boundaries follow the rings": lambda page: page.scores > 0.95,
    "Sweep the anchors on the rings, from chance to perfect": lambda page: (
        (abs(page.at["1"] - page.chance) < CLEARLY) & (page.at["50"] > 0.99)
    ),
    "Observe only 0.1% of the pairs, as the paper does, and score lower": lambda page: (
        page.scores < usual("plmh") - CLEARLY
    ),
    "Give CVH more bits, and see it stop gaining": lambda page: (
        (page.at["32"] > page.at["2"] + 0.1) & (page.at["128"] < page.at["64"] + 0.01)
    ),
    "Watch a linear method fail on the rings": lambda page: page.scores < page.chance + CLEARLY,
    "See unseen scores rise with the training size": lambda page: np.diff(page.curve[2::2], axis=0) > 0,
    "See the seed alone move a score by a few hundredths": lambda page: (
        abs(np.ptp(page.curve, axis=0) - 0.06) < 0.04
    ),
    "See whitening lower the sample's class scores": lambda page: page.at["1"] < page.at["0"] - 0.05,
    "See 16 bits of SigLIP score most of what 128 do": lambda page: page.at["16"] > 0.9 * page.at["128"],
}
EXPERIMENTS = [experiment for lesson in LESSONS for experiment in LessonText(lesson).experiments()]


@pytest.mark.parametrize(("label", "link"), EXPERIMENTS, ids=[label for label, _ in EXPERIMENTS])
def test_a_link_shows_what_it_says(label, link):
    # It names its data, whichever collection the visitor has open.
    assert "data" in link or link["collection"] == "sample"
    page = Opened(link)
    assert np.all(LINKS[label](page)), vars(page)


@pytest.mark.parametrize("lesson", sorted(set(LESSONS) - {"idea"}))  # which is one screen
def test_each_exercise_comes_out_as_its_reason_explains(lesson):
    exercises = exercises_of(lesson)
    assert len(exercises) in (2, 3)
    for exercise in exercises:
        before, after = exercise.readings()
        assert outcome(before, after) == exercise.answer, (exercise.question, before, after)
        if not exercise.experiment:
            shown = Opened(playground_link(exercise.setups[1])).scores[exercise.direction]
            assert shown == round(after.value, 3)


@pytest.mark.parametrize("model", ["ucmfh", "scmfh", "kcmfh"])
def test_the_protocols_lesson_splits_the_fall_as_its_bars_do(model):
    app = visit("how_it_works", lesson="protocols", model=model)
    said = re.findall(r"\*\*([+-][\d.]+)\*\*", " ".join(block.value for block in app.markdown))
    assert list(map(float, said)) == pytest.approx(np.diff(traces(app)[TEXT_QUERIES]["y"]), abs=0.011)
    assert float(said[0]) < 0.015 and float(said[1]) < -0.05


def test_the_features_lesson_finds_that_features_matter_and_signs_cost():
    classic, siglip, chance = (trace["y"] for trace in traces(visit("how_it_works", lesson="features")))
    assert siglip[1] > classic[1] + 0.1 > chance[1] + 0.4
    assert classic[0] > classic[1] and siglip[0] > siglip[1]


def test_unsure_bits_disagree_most_and_weighing_them_finds_more():
    trained = weights.trained_on(sample_inputs())
    shares = weights.agreement_by_sureness(trained)
    assert shares == sorted(shares) and shares[0] < 0.65 < 0.85 < shares[-1]
    assert weights.recall(trained, "values").value > weights.recall(trained, "signs").value + CLEARLY


def test_every_baseline_in_its_lesson_beats_chance_but_random_codes():
    *directions, chance = traces(visit("how_it_works", lesson="baselines"))
    for *learned, random in (direction["y"] for direction in directions):
        assert min(learned) > chance["y"][0] + 0.05 > random


def test_the_plmh_lessons_line_fails_and_its_anchors_succeed():
    captions = " ".join(caption.value for caption in visit("how_it_works", lesson="plmh").caption)
    (line, chance), (bent, _) = np.array(re.findall(r"mAP@50 ([\d.]+); chance (\d\.\d+)", captions), float)
    assert line < chance + CLEARLY and bent > 0.95
