import json
import shlex

import numpy as np
import pytest

from crossbits.cli import main
from crossbits.evaluation import Dataset
from crossbits.evaluation.comparison import Comparison
from crossbits.ui.compare.comparison import about_runs
from tests.ui.pages import visit


def printed_by_its_command(app, capsys):
    """Return the scores of the page's command, in the order of its tables."""
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(app.code[0].value)[1:], "--json"])
    records = json.loads(capsys.readouterr().out)
    return [[f"{one['mean']:.3f}" for one in records[direction::2]] for direction in (0, 1)]


def shown(app):
    return [
        [cell.split()[0] for cell in table.value.iloc[:, 2:].to_numpy().ravel()] for table in app.dataframe
    ]


@pytest.mark.parametrize(
    "link",
    [
        {"data": "blobs", "methods": "ucmfh|cca", "lengths": "8|16", "runs": 2},
        {"methods": "ucmfh", "lengths": 8},
        pytest.param(
            {"methods": "ucmfh|plmh", "presets": "paper|ours", "lengths": 8}, marks=pytest.mark.slow
        ),
        pytest.param({"methods": "cmfh", "lengths": 8, "as_built": "off"}, marks=pytest.mark.slow),
        pytest.param({"methods": "ucmfh|cca", "lengths": 8, "encoder": "siglip"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_pages_command_prints_its_table(link, capsys):
    app = visit("compare", **link)
    assert shown(app) == printed_by_its_command(app, capsys)


def test_the_rows_share_a_protocol_unless_one_is_named():
    def protocols(**link):
        return visit("compare", data="blobs", lengths=8, **link).dataframe[0].value["protocol"].tolist()

    assert protocols(methods="ucmfh|cca") == ["per-modality"] * 2
    assert protocols(methods="ucmfh|cmfh") == ["unified"] * 2
    assert protocols(methods="ucmfh|cca", protocol="unified") == ["unified", "per-modality"]


def test_the_lesser_charts_are_drawn_when_asked_for():
    link = {"data": "blobs", "methods": "cca", "lengths": 8}
    assert [len(visit("compare", **link, charts=on).get("plotly_chart")) for on in ("off", "on")] == [2, 5]


@pytest.mark.slow
def test_a_collections_labels_reach_the_methods_that_can_use_them_and_the_table_says_so():
    for _ in range(2):  # the second visit is served from the cache
        app = visit("compare", methods="cvh|smh|cca", lengths=8)
        assert app.dataframe[0].value["labels"].to_dict() == {"CVH": "yes", "SMH*": "yes", "CCA + ITQ": "no"}
        assert any("A reconstruction" in caption.value for caption in app.caption)


def test_a_fixed_split_is_not_called_new():
    views, comparison = [np.eye(4)] * 2, Comparison([], [])
    assert "new split" in about_runs(Dataset(views), comparison)
    assert "new split" not in about_runs(Dataset(views, test=[0, 0, 1, 1]), comparison)
    assert "new split" in about_runs(Dataset(views, test=[0, 0, 1, 1]), Comparison([], [], test_share=0.25))
