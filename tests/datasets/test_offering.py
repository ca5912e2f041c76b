"""The commands and the pages that offer the public data."""

import shlex

import pytest

from crossbits.ui.playground import data
from crossbits.ui.shared import jobs
from tests.ui.pages import act, everything, press, url, visit, warnings

QUICK = ("--runs", 1, "--bits", 8)


@pytest.fixture(autouse=True)
def forgetting_wiki():
    """The app keeps it for all visitors, and these tests' is made up."""
    yield
    data._fetched_wiki.clear()
    jobs._jobs.pop("wiki", None)


def test_evaluate_and_tune_fetch_wiki_once(mirror, run):
    code, out, err = run("evaluate", "wiki", *QUICK)
    assert code == 0 and "wiki: 210 items, 150 of them trained on" in out and "Downloading the Wiki" in err
    code, out, err = run("tune", "wiki", "--param", "mu=1,10", *QUICK)
    assert code == 0 and "on wiki" in out and "Downloading" not in err
    assert "210 pairs" in run("get", "wiki")[1] and len(mirror.asked) == 3


def test_a_collection_named_wiki_comes_first(mirror, run, built):
    run("copy", built, "wiki", "--named")
    assert "wiki: 12 items" in run("evaluate", "wiki", "--method", "random", *QUICK)[1] and not mirror.asked


@pytest.mark.slow
def test_get_coco_builds_a_collection_once(mirror, run):
    assert "crossbits get coco" in run("evaluate", "coco")[2]
    code, out, err = run("get", "coco")
    assert code == 0 and "16 photos and 32 captions" in out and "Only 16 photos" in err
    assert "train" in run(*shlex.split(out.partition("Try: crossbits")[2]), "-k", 1)[1]
    code, out, _ = run("get", "coco")
    assert code == 0 and "already there: 16 pictures" in out
    code, _, err = run("get", "coco", "--photos", 12)
    assert code == 1 and "--overwrite" in err
    assert "coco: 32 items" in run("evaluate", "coco", *QUICK)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("coco --photos 0", "--photos must be"),
        ("coco --encoder sift", "--encoder must be"),
        ("coco --name sample", "sample"),
        ("wiki --photos 5", "the options are for coco"),
        ("mnist", "'mnist' is not one of"),
    ],
)
def test_get_refuses_before_it_downloads(mirror, run, arguments, cause):
    code, out, err = run("get", *arguments.split())
    assert code and not out and cause in err and not mirror.asked


@pytest.mark.parametrize("page", ["playground", "compare"])
def test_a_page_downloads_wiki_only_when_asked(mirror, page):
    app = visit(page, data="wiki", methods="cca")
    assert not mirror.asked
    mirror.faults["raw_features.mat"] = [404] * 2
    assert "answered 404" in warnings(act(app, "Download Wiki (1.3 MB)"))
    app = act(app, "Download Wiki")
    assert not warnings(app) and "Download Wiki" not in everything(app) and "mAP" in everything(app)


@pytest.mark.slow
def test_the_host_gets_real_photos_and_a_guest_opens_them(mirror, listening_on):
    listening_on("0.0.0.0")
    assert "Whoever runs this app" in everything(visit("collections", task="photos"))
    listening_on("127.0.0.1")
    app = visit("collections", task="photos")
    assert not mirror.asked
    app = act(app, "Get 1,000 real photos (0.4 GB)")
    assert url(app) == {"collection": "coco"} and "16 photos" in app.success[0].value
    listening_on("0.0.0.0")
    assert url(press(visit("collections", task="photos"), "Open the real photos")) == {"collection": "coco"}
