import re

import pytest

from crossbits import Collection, Term
from crossbits.hashing.registry import METHODS
from crossbits.ui.widgets.messages import plain
from tests.sources import blank, picture, sample_row
from tests.ui.pages import html, rerun, visit, warnings


def shown(app):
    return re.findall(r'<img class="picture" src="[^"]+" alt="([^"]+)"', html(app))


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ({}, {}),
        ({"rerank": "off", "k": 3}, {"rerank": False, "k": 3}),
        ({"radius": 40}, {"radius": 40}),
        ({"label": "plant"}, {"labels": "plant"}),
        ({"minus": "green"}, {"terms": [Term(text="green", weight=-0.5)]}),
    ],
)
def test_the_page_shows_the_librarys_hits(url, options):
    expected = Collection.sample().search("apple", **{"k": 12, **options})
    assert shown(visit("search", q="apple", **url)) == [hit.image for hit in expected] != []


@pytest.mark.parametrize("method", METHODS)
def test_every_method_answers(method, folder, home):
    Collection.open(folder).save(home / "small")
    assert len(shown(visit("search", collection="small", q="horse", method=method, bits=16))) == 12


def test_an_unknown_word_gets_suggestions_and_no_hits():
    app = visit("search", q="elefant")
    assert "elephant" in warnings(app) and not shown(app)


@pytest.mark.parametrize(("data", "cause"), [(blank(), "no keypoints"), (b"words", "not a readable picture")])
def test_a_bad_upload_is_explained(data, cause):
    app = rerun(visit("search").main.file_uploader[0].set_value(("a.png", data, "image/png")))
    assert cause in warnings(app) and not shown(app)


def test_one_visitors_upload_never_reaches_another():
    first, before = visit("search"), shown(visit("search"))
    rerun(first.main.file_uploader[0].set_value(("a.webp", picture("bus").read_bytes(), "image/webp")))
    assert shown(first)[0] == sample_row("bus")["image"] and shown(visit("search")) == before


def test_markdown_in_a_message_is_escaped():
    assert plain("**a** [b](c) <i> $x$") == r"\*\*a\*\* \[b\](c) \<i\> \$x\$"
