"""What the lesson "From the paper to ours" says, on the sample and beside docs/measurements/results.md."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from crossbits import PLMH
from crossbits.hashing.registry import make_model, method_class
from crossbits.ui.lessons.exercises import exercises_of
from crossbits.ui.lessons.scoring import STEPS
from tests.ui.pages import visit

RESULTS = (Path(__file__).parents[2] / "docs" / "measurements" / "results.md").read_text(encoding="utf-8")
WIKI = RESULTS.partition("## From the paper to ours")[2].partition("\n## ")[0]


@pytest.mark.parametrize("method", STEPS)
def test_the_steps_lead_from_the_preset_paper_to_the_defaults(method):
    model = method_class(method).preset("paper")
    for change in STEPS[method].values():
        model.set_params(**change)
    assert model.get_params() == make_model(method).get_params()


def test_the_order_and_the_opening_are_those_of_the_table_on_wiki():
    changes = [change for steps in STEPS.values() for change in steps.values()]
    spelled = [", ".join(f"`{name}={value!r}`" for name, value in change.items()) for change in changes]
    assert re.findall(r"^\| \+ (`.*`)", WIKI, flags=re.MULTILINE) == spelled
    printed = re.findall(r"\| The preset `paper` \|.*\| ([\d.]+) / [\d.]+ \| (\d+) of \d+ \|\n", WIKI)
    chance = re.search(r"\| Chance \|.*\| ([\d.]+) \|", WIKI)[1]
    assert [reached for _, reached in printed] == ["0", "0"] and float(printed[0][0]) < float(chance)


def test_the_exercises_start_from_the_preset_paper():
    assert all(PLMH.presets["paper"].items() <= one.before.items() for one in exercises_of("repairs"))


@pytest.mark.slow
def test_the_prose_says_what_the_bars_show():
    app = visit("how_it_works", lesson="repairs")
    text = " ".join(block.value for block in app.markdown)
    printed, regressed = map(int, re.findall(r"\*\*(\d+)%\*\*", text))
    assert 50 < printed < regressed
    said = re.findall(r"buys most is \*\*(.+?)\*\*: ([+-]\d\.\d+)", text)
    for (best, gain), chart in zip(said, app.get("plotly_chart"), strict=True):
        pictures, texts, _ = json.loads(chart.proto.spec)["data"]
        scores = np.array([pictures["y"], texts["y"]])
        gains = np.diff(scores.mean(axis=0))
        assert pictures["x"][1 + gains.argmax()] == f"+ {best}"
        assert float(gain) == pytest.approx(gains.max(), abs=0.006)
        assert (scores[:, -1] > scores[:, 0] + 0.03).all()
    assert said[1][0] == "pairing"
