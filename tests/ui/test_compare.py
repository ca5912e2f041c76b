import json
import shlex

import pytest

from crossbits.cli import main
from crossbits.datasets import wiki
from crossbits.evaluation.papers import experiment_named
from crossbits.ui.playground import data
from tests.datasets.conftest import mirror  # noqa: F401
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


@pytest.fixture
def made_up_wiki(mirror):  # noqa: F811
    """The app keeps Wiki for all visitors, so this one is forgotten afterwards."""
    wiki.fetch_wiki()
    yield
    data._fetched_wiki.clear()


@pytest.mark.usefixtures("made_up_wiki")
@pytest.mark.parametrize(("table", "method"), [("cmfh-table3", "ucmfh"), ("plmh-table1", "plmh")])
def test_a_papers_table_shows_the_published_values_only_under_its_protocol(table, method, capsys):
    paper = experiment_named(table)
    link, bits = {"table": table, "methods": f"{method}|cvh"}, str(paper.lengths[0])
    app = visit("compare", **link)
    for direction, scores in enumerate(app.dataframe):
        published = scores.value[f"{bits} bits"].str.extract(r"\[([\d.]+)")[0].astype(float).tolist()
        assert published == [paper.published[name][bits][direction] for name in (method, method, "cvh")]
    assert len(app.dataframe) == 2 and shown(app) == printed_by_its_command(app, capsys)

    app = visit("compare", **link, protocol="unseen")
    assert not any("[" in cell for scores in app.dataframe for cell in scores.value[f"{bits} bits"])
    assert len(app.dataframe) == 2 and shown(app) == printed_by_its_command(app, capsys)


@pytest.mark.usefixtures("made_up_wiki")
def test_a_fixed_split_is_not_called_new():
    def draws_splits(**link):
        return any("new split" in caption.value for caption in visit("compare", methods="", **link).caption)

    assert draws_splits(data="blobs") and not draws_splits(data="wiki")
    assert any(
        "new split" in one.value for one in visit("compare", table="cmfh-table3", methods="cvh").caption
    )
