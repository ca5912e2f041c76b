import ast
import re
import shutil
import threading
from urllib.parse import parse_qsl

import numpy as np
import pytest
from PIL import Image

from crossbits import Collection, Term
from crossbits.collection.search.steps import shortlist_length
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.registry import METHODS
from crossbits.ui.shared.messages import plain
from tests.conftest import ROOT
from tests.sources import TITLES, blank, build, make_source, names, picture, sample_link, sample_row
from tests.ui.pages import (
    chips,
    everything,
    finish,
    html,
    labelled,
    mostly_slow,
    notices,
    press,
    rerun,
    shown,
    upload,
    url,
    visit,
    warnings,
)


@pytest.fixture
def gravel(tmp_path):
    noise = np.random.default_rng(0).integers(0, 160, (40, 60, 3), "u1")
    Image.fromarray(noise).resize((300, 200)).save(tmp_path / "gravel.png")
    return tmp_path / "gravel.png"


@pytest.mark.parametrize(
    ("link", "options"),
    [
        ({}, {}),
        ({"order": "reranked"}, {"rerank": True}),
        ({"order": "weighted"}, {"weighted": True}),
        ({"k": 3}, {"k": 3}),
        ({"radius": 80}, {"radius": 80}),
        ({"page": 3, "k": 5}, {"offset": 10, "k": 5}),
        ({"minus": "xyzzy"}, {}),
        ({"label": "plant"}, {"labels": "plant"}),
        ({"minus": "green"}, {"terms": [Term(text="green", weight=-0.5)]}),
    ],
)
def test_the_page_shows_the_librarys_hits(link, options):
    expected = Collection.sample().search("apple", **{"k": 12, "rerank": False, **options})
    assert shown(visit("search", q="apple", **link)) == [hit.image for hit in expected] != []


@pytest.mark.parametrize("method", mostly_slow(METHODS, "ucmfh", "plmh"))
def test_every_method_answers(method, folder, home):
    Collection.open(folder).save(home / "small")
    hits = shown(visit("search", collection="small", q="horse", method=method, bits=16, order="hamming"))
    retrained = Collection.open(folder)
    retrained.retrain(method=method, bits=16)
    assert hits == names(retrained.search("horse", k=12, rerank=False)) and len(hits) == 12


def test_a_further_page_shows_its_own_ranks_and_codes():
    def cards(app):
        return re.findall('<div class="card">.*?class="labels"', html(app))

    app = visit("search", q="apple", k=4)
    assert labelled(app.button, "Previous").disabled
    assert cards(press(app, "Next")) == cards(visit("search", q="apple", k=8))[4:] != []
    assert url(app)["page"] == "2" and "<b>#1</b>" in html(press(app, "Previous"))


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        (lambda app: labelled(app.text_input, "Type a few").set_value("bus"), False),
        (lambda app: labelled(app.button, "More like this").click(), False),
        (lambda app: labelled(app.multiselect, "Only these").select("plant"), False),
        (lambda app: labelled(app.select_slider, "Number of hits").set_value("5"), False),
        (lambda app: labelled(app.button, "Open item").click(), True),
    ],
)
def test_a_changed_query_returns_to_the_first_page(change, stays):
    app = rerun(change(visit("search", q="apple", page=2)))
    assert ("page" in url(app)) == stays != ("<b>#1</b>" in html(app))


def test_the_last_page_has_no_next_and_one_past_it_is_said(built, home):
    shutil.copytree(built, home / "mine")
    app = visit("search", collection="mine", q="horse", k=5, page=3)
    assert len(shown(app)) == 2 and labelled(app.button, "Next").disabled
    for page in ("4", "999999999", "0", "x"):
        app = visit("search", collection="mine", q="horse", k=5, page=page)
        assert f"There is no page {page}" in notices(app) and shown(app)[0] == "horse.webp"


def test_the_page_says_how_the_query_was_read():
    hits, app = (
        Collection.sample().search("elefant -zzyzx", k=12, rerank=False),
        visit("search", q="elefant -zzyzx"),
    )
    assert shown(app) == names(hits) and "elephant" in " ".join(hits.notes)
    assert any(plain(" ".join(hits.notes)) in text.value for text in app.markdown)


def test_a_query_with_no_known_word_is_offered_siglip(built, home):
    app = visit("search", q="zzyzx")
    assert "No known word" in warnings(app) and not shown(app) and labelled(app.button, "Use SigLIP")
    shutil.copytree(built, home / "mine")
    assert links(visit("search", collection="mine", q="zzyzx"), "Retrain this")[0]["task"] == "retrain"


@pytest.mark.parametrize(("data", "cause"), [(blank(), "no keypoints"), (b"words", "not a readable picture")])
def test_a_bad_upload_is_explained(data, cause):
    app = rerun(visit("search").main.file_uploader[0].set_value(("a.png", data, "image/png")))
    assert cause in warnings(app) and "a.png" in warnings(app) and not shown(app)
    app = visit("search", q="apple")
    before = shown(app)
    rerun(labelled(app.file_uploader, "Minus this").set_value(("b.png", data, "image/png")))
    assert cause in warnings(app) and "b.png is left out" in warnings(app) and shown(app) == before


def test_an_upload_outlives_a_reload_and_never_reaches_another_visitor():
    first = upload(visit("search"), "Or upload", picture("bus"))
    assert shown(first)[0] == sample_row("bus")["image"]
    assert shown(visit("search", visitor=first, **url(first))) == shown(first)
    stranger = visit("search", **url(first))
    assert not shown(stranger) and "upload that is not here" in notices(stranger)


def test_a_new_query_replaces_the_old_one_unless_they_are_combined():
    app = visit("search", q="red fruit", minus="green")
    for title in ("bus", "cat", "bus"):
        upload(app, "Or upload", picture(title))
        assert chips(app) == [plain(f"Picture: {picture(title).name}")] and "12 texts" in html(app)
    rerun(labelled(app.text_input, "Type a few").set_value("horse"))
    assert chips(app) == ["Words: horse"]
    upload(rerun(labelled(app.toggle, "Combine").set_value(True)), "Or upload", picture("bus"))
    assert shown(app) == names(Collection.sample().search("horse", picture("bus"), k=12, rerank=False))


def test_every_part_of_a_query_is_shown_and_can_be_removed():
    app = visit(
        "search", q="apple", picture=sample_link(5), plus="tree", minus="green", label="plant", plus_weight=2
    )
    upload(app, "Minus this picture", picture("bus"))
    assert len(chips(app)) == 7
    while chips(app):
        rerun(next(button for button in app.button if button.key.startswith("chip-")).click())
    assert url(app) == {"q": ""} and not shown(app)


def test_a_setting_that_cannot_be_honoured_is_said_and_does_not_come_back():
    app = rerun(labelled(visit("search", radius=12).select_slider, "Code length").set_value("8"))
    assert "A radius of 12 holds every code of 8 bits" in notices(app)
    rerun(labelled(app.select_slider, "Code length").set_value("256"))
    assert labelled(app.select_slider, "Hamming radius").value == "auto" and len(shown(app)) == 12


@pytest.mark.parametrize("part", ["picture", "like"])
def test_a_link_follows_its_item_and_says_when_it_has_gone(built, home, part):
    collection = Collection.open(shutil.copytree(built, home / "mine"))
    app = visit("search", collection="mine")
    key = "example-picture" if part == "picture" else "like-"
    rerun([button for button in app.button if button.key.startswith(key)][-1].click())
    link, first = url(app), shown(app)[0]
    id = int(link[part].split("@")[0])
    collection.remove(ids=[0])
    moved = visit("search", **link)
    assert shown(moved)[0] == first and not notices(moved)
    collection.remove(ids=[id])
    gone = visit("search", **link)
    assert not shown(gone) and "its item is gone" in notices(gone)


def test_a_link_never_leads_to_another_item_after_a_rebuild(built, home, tmp_path):
    shutil.copytree(built, home / "mine")
    link = url(press(visit("search", collection="mine"), "More like this"))
    build(make_source(tmp_path, TITLES[4:]), home / "mine", overwrite=True)
    app = visit("search", **link)
    assert not shown(app) and "an earlier build" in notices(app)


def test_a_bare_number_in_a_link_names_no_item(built, home):
    shutil.copytree(built, home / "mine")
    for wrong in ("0", "-1", "1@", "9" * 5000, "²"):
        assert "There is no item" in notices(visit("search", collection="mine", like=wrong))


@pytest.mark.parametrize(
    ("link", "classes"),
    [
        ({"method": "plmh"}, False),
        pytest.param({"method": "plmh", "use_labels": "on"}, True, marks=pytest.mark.slow),
        ({"method": "kcmfh"}, True),
    ],
)
def test_the_hits_name_their_model_and_say_if_it_finds_classes(link, classes, folder, home):
    Collection.open(folder).save(home / "small")
    app = visit("search", collection="small", q="horse", bits=16, **link)
    assert f"by {link['method'].upper()}, 16 bits</b>, on Extended SIFT and LDA" in html(app)
    assert any("finds a query's class" in caption.value for caption in app.caption) == classes


@pytest.mark.slow
def test_the_models_download_runs_on_and_can_be_cancelled(monkeypatch):
    go_on = threading.Event()

    def fetch(self, progress):
        while not go_on.wait(0.01):
            progress("Downloading", 3, 800)

    monkeypatch.setattr(PretrainedEncoder, "is_fetched", lambda self: go_on.is_set())
    monkeypatch.setattr(PretrainedEncoder, "fetch", fetch)
    monkeypatch.setattr(PretrainedEncoder, "text_features", lambda self, texts: np.ones((1, 768), "f"))
    app = visit("search", encoder="siglip")
    assert not app.get("progress") and not shown(app)  # a link alone downloads nothing
    press(app, "Download SigLIP (0.8 GB)")
    app = visit("search", encoder="siglip")
    assert "3 of 800" in app.get("progress")[0].proto.text
    assert "Cancelled" in warnings(finish(press(app, "Cancel")))
    assert press(app, "Download SigLIP").get("progress")
    go_on.set()
    assert len(shown(finish(app))) == 12


def test_markdown_in_a_message_is_escaped():
    assert plain("**a** [b](c) <i> $x$") == r"\*\*a\*\* \[b\](c) \<i\> \$x\$"


def test_a_link_to_a_missing_collection_says_so_and_keeps_its_words():
    app = visit("search", collection="gone", q="apple", picture=sample_link(5))
    assert "no collection named gone" in notices(app) and chips(app) == ["Words: apple"]


def test_an_own_collection_opens_re_ranked(built, home):
    shutil.copytree(built, home / "mine")
    assert "re-ranked in" in html(visit("search", collection="mine", q="horse"))
    assert "Hamming order, no re-ranking" in html(
        visit("search", collection="mine", q="horse", order="hamming")
    )


def test_the_status_line_counts_the_bytes_and_the_codes_that_were_re_ranked():
    count = len(Collection.sample())  # of 32 bytes a code, and 700 half-precision values
    sizes = f"{count * 32 / 1e3:.3g} kB, .* take {count * 1400 / 1e6:.3g} MB"
    assert re.search(
        rf"extracted in [\d.]+ ms · {count:,} codes scanned in [\d.]+ ms: {sizes}", html(visit("search"))
    )
    short = shortlist_length(count)
    across = short // 12 + 1  # the page that holds the end of the first shortlist
    pages = {1: f"best {short}", across: f"best {2 * short}", across + 2: f"codes {short + 1} to {2 * short}"}
    for page, which in pages.items():
        assert f"{which} re-ranked" in html(visit("search", order="reranked", page=page))


def test_an_uploads_features_are_extracted_once(built, home, monkeypatch):
    shutil.copytree(built, home / "mine")
    prepared, prepare = [], ClassicEncoder.prepare
    monkeypatch.setattr(ClassicEncoder, "prepare", lambda *given: prepared.append(1) or prepare(*given))
    app = visit("search", collection="mine", k=3, beside="cca", beside_bits=8)
    press(upload(app, "Or upload", picture("bus")), "Next")
    assert len(shown(rerun(app))) == 6 and url(app)["page"] == "2"
    for change in ({"order": "weighted"}, {"method": "cca", "bits": 8}, {"plus": "horse"}):
        assert len(shown(visit("search", visitor=app, **url(app), **change))) == 6
    assert len(prepared) == 1


def test_the_list_leads_with_the_papers_and_keeps_a_reconstruction_for_its_link(folder, home):
    offered = labelled(visit("search").selectbox, "Model").options
    assert [title.split()[0] for title in offered[:4]] == ["UCMFH", "CMFH", "SCMFH", "PLMH"]
    slow = [title for title in offered if "slow" in title]
    assert slow == ["SCMFH (finds classes) · slow to train", "PLMH · slow to train"]
    Collection.open(folder).save(home / "small")
    linked = labelled(visit("search", collection="small", method="cbh", bits=8).selectbox, "Model")
    assert linked.value == "cbh" and "CBH" not in offered


@pytest.mark.slow
def test_side_by_side_marks_the_hits_that_two_models_share(tmp_path):
    Collection.sample().save(tmp_path / "copy")
    other = Collection.open(tmp_path / "copy")
    left = names(other.search("red fruit", k=12, rerank=False))
    other.retrain(method="cca", bits=32)
    right = names(other.search("red fruit", k=12, rerank=False))
    app = visit("search", q="red fruit", beside="cca", beside_bits=32)
    marked = re.findall(r'alt="([^"]+)" title="[^"]+"><div><span class="both">', html(app))
    assert shown(app) == left + right and 0 < len(marked) < 24
    assert marked == [name for name in left + right if name in left and name in right]
    assert shown(press(app, "One model")) == left and url(app) == {"q": "red fruit"}


@pytest.mark.slow
def test_siglip_keeps_the_visitors_model():
    app = rerun(labelled(visit("search", like=sample_link(5)).selectbox, "Features").set_value("siglip"))
    assert "by UCMFH, 256 bits</b>, on SigLIP" in html(app)


@pytest.mark.slow
def test_a_picture_whose_hits_do_not_stand_out_is_offered_remedies(gravel, monkeypatch):
    monkeypatch.setattr(PretrainedEncoder, "is_fetched", lambda self: False)
    fetched = []
    monkeypatch.setattr(PretrainedEncoder, "fetch", lambda self, progress: fetched.append(self))
    app = upload(visit("search"), "Or upload", picture("bus"))
    assert "No hit stands out" not in everything(app) and "Use SigLIP" not in everything(app)
    assert "No hit stands out" in everything(upload(app, "Or upload", gravel)) and shown(app) and not fetched
    assert labelled(app.button, "Get 1,000 real photos")
    finish(press(app, "Use SigLIP (downloads 0.8 GB)"))
    assert fetched and url(app)["encoder"] == "siglip" and "upload" in url(app)


def links(app, label):
    found = [link.proto for link in app.get("page_link") if link.proto.label.startswith(label)]
    return [dict(parse_qsl(link.query_string, keep_blank_values=True)) for link in found]


def test_only_a_collection_that_can_be_changed_is_offered_a_retraining(built, home, gravel, listening_on):
    shutil.copytree(built, home / "mine")
    app = upload(visit("search", collection="mine"), "Or upload", gravel)
    assert links(app, "Retrain this") == [{"collection": "mine", "task": "retrain", "features": "siglip"}]
    listening_on("0.0.0.0")  # a setting only: AppTest opens no socket
    app = upload(visit("search", collection="mine"), "Or upload", gravel)
    assert "No hit stands out" in everything(app) and not links(app, "Retrain this")


@pytest.mark.parametrize("order", ["hamming", "weighted", "reranked"])
def test_the_hits_that_do_not_stand_out_are_dimmed_behind_one_line(order):
    hits = Collection.sample().search("horse", k=40, rerank=order == "reranked", weighted=order == "weighted")
    page = html(visit("search", q="horse", k=40, order=order))
    before, after = page.split('class="chance-line"')
    n_standing = sum(hit.stands_out for hit in hits)
    assert before.count('class="card"') == n_standing > 0 and 'class="by-chance"' not in before
    assert after.count('class="by-chance"') == 40 - n_standing and page.count('class="histogram"') == 1


def test_more_like_this_replaces_the_query_unless_they_are_combined():
    assert len(chips(press(visit("search", q="apple"), "More like this"))) == 1
    app = press(visit("search", q="apple", combine="on"), "More like this")
    terms = [Term(id=int(url(app)["like"].partition("@")[0]))]
    assert shown(app) == names(Collection.sample().search("apple", k=12, terms=terms, rerank=False))


def test_the_query_survives_a_change_of_collection_but_its_items_do_not(built, home):
    shutil.copytree(built, home / "mine")
    app = visit("search", q="horse", minus="bus", like=sample_link(5))
    before = url(upload(app, "Or upload", picture("cat")))
    rerun(labelled(app.selectbox, "Collection").set_value("mine"))
    assert url(app) == {"collection": "mine", "q": "horse", "minus": "bus", "upload": before["upload"]}
    assert shown(app) and not notices(app)


def test_side_by_side_each_download_names_its_model_and_a_column_says_that_it_has_run_out():
    link = {"q": "horse", "beside": "cca", "beside_bits": 8}
    labels = [button.proto.label for button in visit("search", **link).get("download_button")]
    assert labels == ["Download CSV, left: UCMFH, 256 bits", "Download CSV, right: CCA + ITQ, 8 bits"]
    app = visit("search", **link, radius=70, page=3)
    assert notices(app) == "This model's hits ended on an earlier page." and len(shown(app)) == 12


def test_giving_the_files_that_a_link_names_completes_it():
    first = upload(visit("search"), "Or upload", picture("bus"))
    rerun(labelled(first.text_input, "Minus these").set_value("red"))
    upload(first, "Minus this picture", picture("cat"))
    second = upload(visit("search", **url(first)), "Or upload", picture("bus"))
    upload(second, "Minus this picture", picture("cat"))
    assert (url(second), shown(second)) == (url(first), shown(first))


def test_a_weight_goes_with_its_term():
    app = press(visit("search", q="apple", plus="tree", plus_weight=2), "Plus these words")
    assert chips(app) == ["Words: apple"]
    rerun(labelled(app.text_input, "Plus these").set_value("red"))
    assert url(app) == {"q": "apple", "plus": "red"}


def test_the_librarys_messages_name_commands_only_as_hints_which_a_page_leaves_out():
    package, named = ROOT / "core" / "crossbits", []
    writes_commands = ("comparison.py", "data.py")
    for file in (file for file in package.rglob("*.py") if package / "cli" not in file.parents):
        tree = ast.parse(file.read_text(encoding="utf-8"))
        nodes = set(ast.walk(tree)) if file.name not in writes_commands else set()
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "hinted"]
        fields = [
            node for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.targets) == "hint"
        ]
        for node in nodes - docstrings - {call.args[1] for call in calls} - {field.value for field in fields}:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                named += re.findall(
                    r".*(?:[ (]--[a-z]|crossbits (?:add|build|copy|get|sync|retrain|dup)).*", node.value
                )
    assert not named


def test_a_long_query_is_shown_as_cut_short():
    assert chips(visit("search", q="red apple " * 9)) == [f"Words: {('red apple ' * 6).strip()}…"]
