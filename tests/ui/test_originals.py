"""From a hit to its file, for the host and never for a visitor; and syncing and duplicates."""

import base64
import csv
import io
import re
import shutil
import threading
import zipfile
from dataclasses import replace
from html import unescape

import psutil
import pytest
import streamlit as st
from PIL import Image

from crossbits import Collection
from crossbits.collection import named
from crossbits.collection.change.building import zip_bytes
from crossbits.collection.model.pathless import without_paths
from crossbits.features.pictures import THUMBNAIL_SIDE
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.ui.search import controls
from crossbits.ui.shared import viewer
from tests.collection.damage import harm
from tests.sources import TITLES, build, make_photos, make_source, picture, sample_row, snapshot, write_table
from tests.ui.pages import (
    act,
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
    visitors_folder,
    warnings,
)

SECRET = "private place"
TASKS = ("look", "duplicates", "sync", "download")


@pytest.fixture(scope="module")
def large_horse():
    file = io.BytesIO()
    Image.open(picture("horse")).resize((1800, 600)).save(file, "WEBP", method=0)
    return file.getvalue()


@pytest.fixture
def photos(tmp_path, home, large_horse):
    """The folder that the collection "mine" follows. Its horse is larger than a thumbnail, and has a copy."""
    folder = make_photos(tmp_path / SECRET)
    (folder / "animals" / "horse.webp").write_bytes(large_horse)
    for suffix in ("webp", "txt"):
        shutil.copy(folder / "animals" / f"horse.{suffix}", folder / "travel" / f"pony.{suffix}")
    build(folder, home / "mine")
    return folder


@pytest.fixture
def downloads(monkeypatch):
    """What each download button was last given, by its label."""
    given, draw = {}, st.download_button

    def note(label, data, *more, **options):
        given[label] = data
        return draw(label, data, *more, **options)

    monkeypatch.setattr(st, "download_button", note)
    return given


def open_the_horse(**link):
    return press(visit("search", **{"collection": "mine", "q": "horse", **link}), "Open item")


def large(app):
    """Return the dialog's picture, and its lists by name."""
    markup = html(app).partition('<div class="large">')[2]
    data = base64.b64decode(re.match('<img src="data:image/webp;base64,([^"]+)', markup)[1])
    lists = re.findall('<ul class="(.+?)">(.*?)</ul>', markup, re.DOTALL)
    entries = {name: list(map(unescape, re.findall("<li>(.*?)</li>", body))) for name, body in lists}
    return Image.open(io.BytesIO(data)), entries


def test_a_hit_opens_from_its_original_with_its_labels_and_all_its_files(photos):
    image, facts = large(open_the_horse())
    assert THUMBNAIL_SIDE < image.width < 1800
    assert facts["files"] == [str(photos / "animals" / "horse.webp"), str(photos / "travel" / "pony.webp")]
    assert facts["labels"] == ["animals", "travel"] and facts["captions"] == [sample_row("horse")["text"]]


def test_an_opened_hit_has_every_caption_as_text(tmp_path, home):
    caption = "<b>a horse</b> & **its** rider"
    build(make_source(tmp_path, extra=[("horse.webp", caption, "<i>")]), home / "mine")
    app = open_the_horse()
    _, facts = large(app)
    assert set(facts["captions"]) == {caption, sample_row("horse")["text"]} and "<i>" in facts["labels"]
    assert "<b>a horse" not in html(app) and "<i>" not in html(app)


@pytest.mark.parametrize(
    ("left", "remark"), [(None, "is missing"), (b"words", "not a readable picture"), ("bus", "has changed")]
)
def test_an_original_that_has_gone_or_changed_is_said(photos, left, remark):
    (photos / "animals" / "horse.webp").unlink()
    assert large(open_the_horse())[0].width > THUMBNAIL_SIDE  # from its copy
    copy = photos / "travel" / "pony.webp"
    copy.unlink()
    if left:
        copy.write_bytes(left if isinstance(left, bytes) else picture(left).read_bytes())
    app = open_the_horse()
    image, _ = large(app)
    assert remark in html(app) and (image.width == image.height) == (left == "bus")


def test_the_table_and_the_csv_give_id_score_and_path(photos, home, downloads):
    app = visit("search", collection="mine", q="horse", k=3, page=2)
    hits = Collection.open(home / "mine").search("horse", k=3, offset=3)
    rows = list(csv.DictReader(io.StringIO(downloads["Download CSV"].decode("utf-8-sig"))))
    assert [(int(r["id"]), float(r["score"]), r["path"]) for r in rows] == [
        (hit.id, hit.score, str(hit.path)) for hit in hits
    ]
    for hit in hits:
        assert f"<td>{hit.rank}</td><td>{hit.id}</td><td>{hit.score:.4g}</td>" in html(app)
        assert f"<td>{hit.path}</td>" in html(app)


def test_a_search_keeps_to_a_folder(photos):
    app = visit("search", collection="mine", q="horse")
    rerun(labelled(app.selectbox, "Only in this folder").select("food"))
    assert url(app)["folder"] == "food"
    assert sorted(shown(app)) == sorted(f"food/{title}.webp" for title in TITLES[4:8])
    app = visit("search", collection="mine", q="horse", folder=photos / "food")
    assert "not on offer" in notices(app) and len(shown(app)) == 12


def test_a_long_list_of_folders_opens_a_level_at_a_time(photos, monkeypatch):
    days = [f"{year}/{day}" for year in ("food", "travel") for day in range(300)]
    monkeypatch.setattr(controls, "_folders", lambda *_: sorted(["food", "travel", *days]))
    for asked, offered in ((".", []), ("food", days[:300])):
        app = visit("search", collection="mine", folder=asked)
        options = labelled(app.selectbox, "Only in this folder").options
        assert set(options) == {"all folders", "food", "travel", *offered}


@pytest.fixture(params=mostly_slow(["a folder", "absolute names"], "absolute names"))
def hosted(request, tmp_path, home, photos):
    """The collection "mine", with paths in its sources or in its items' names too."""
    if request.param == "absolute names":
        files = sorted(photos.glob("*/*.webp"))
        rows = [(file, file.with_suffix(".txt").read_text() + file.stem, "") for file in files]
        build(write_table(photos / "items.csv", rows), home / "mine", overwrite=True)
    return home / "mine"


@pytest.fixture
def files_read(monkeypatch):
    read, real = [], viewer.picture_bytes
    monkeypatch.setattr(viewer, "picture_bytes", lambda path: read.append(path) or real(path))
    return read


def test_a_visitor_gets_neither_the_hosts_paths_nor_its_files(hosted, listening_on, downloads, files_read):
    def pages_and_downloads():
        apps = [open_the_horse(), open_the_horse(method="cca", bits=8), open_the_horse(collection="sample")]
        apps += [finish(visit("collections", collection="mine", task=task)) for task in TASKS]
        apps += [visit(page, collection="mine") for page in ("search", "how_it_works")]
        with zipfile.ZipFile(io.BytesIO(downloads["Download the collection"]())) as archive:
            zipped = b"".join(map(archive.read, archive.namelist()))
        return [*map(everything, apps), downloads["Download CSV"].decode(), zipped.decode("latin-1")]

    # The host goes first, so that the caches hold what a visitor must not get.
    *seen, hosts_zip = pages_and_downloads()
    assert sum(SECRET in text for text in seen) >= 6 and files_read
    files_read.clear()
    listening_on("0.0.0.0")  # only the setting: these tests open no socket
    for text in (texts := pages_and_downloads()):
        assert SECRET not in text and str(picture("horse").parent) not in text
    assert not files_read and texts[-1] == hosts_zip
    assert "No item contains" in notices(visit("collections", collection="mine", filter=SECRET))


def test_without_paths_no_folder_of_the_hosts_can_be_asked_for(hosted, photos):
    collection = Collection.open(hosted)
    assert len(collection.search("horse", folder=photos / "food")) == 4
    with pytest.raises(ValueError, match="No item lies in"):
        Collection(without_paths(collection._hashed)).search("horse", folder=photos / "food")


def test_a_download_does_not_name_the_folder_of_a_model(tmp_path):
    hashed = Collection.sample("siglip")._hashed
    local = replace(hashed.corpus, encoder=PretrainedEncoder(str(tmp_path / SECRET / "model")))
    (tmp_path / "given.zip").write_bytes(zip_bytes(replace(hashed, corpus=local)))
    assert Collection.open(tmp_path / "given.zip")._corpus.encoder.model == "./model"


def test_a_visitors_zip_does_not_lead_to_the_files_that_it_names(hosted, tmp_path, listening_on, files_read):
    shutil.make_archive(tmp_path / "theirs", "zip", hosted)  # by hand, so it names the host's folders
    listening_on("0.0.0.0")
    app = act(upload(visit("collections", task="open"), "A downloaded", tmp_path / "theirs.zip"), "Open")
    opened = open_the_horse(visitor=app, collection="theirs")
    assert large(opened)[0].width == THUMBNAIL_SIDE and not files_read
    assert "not on offer" in notices(visit("collections", visitor=app, collection="theirs", task="sync"))
    act(rerun(app.checkbox[0].check()), "Remove 1")
    (kept,) = visitors_folder(app).glob("collections/*")
    stored = Collection.open(kept)
    assert len(stored) == len(Collection.open(hosted)) - 1
    assert not any(source.has_full_path for source in stored.history.sources)


def test_only_the_host_is_told_where_a_file_could_not_be_read(photos, listening_on, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(photos / "collection.json"))

    monkeypatch.setattr(Collection, "open", refuse)
    assert SECRET in warnings(visit("search", collection="mine"))
    listening_on("0.0.0.0")
    assert warnings(visit("search", collection="mine")).endswith("denied: 'collection.json'")


def syncing():
    return visit("collections", collection="mine", task="sync")


def test_a_dry_run_counts_what_a_sync_then_does(photos, home):
    make_photos(photos, ["rose"])
    (photos / "food" / "lemon.txt").write_text("a sour lemon")
    (photos / "food" / "broken.png").write_bytes(b"words")
    for suffix in ("webp", "txt"):
        (photos / "animals" / f"cat.{suffix}").rename(photos / "animals" / f"kitten.{suffix}")
        (photos / "travel" / f"bus.{suffix}").unlink()
    before, files, app = snapshot(home), snapshot(photos), syncing()
    assert str(photos) in html(app)
    assert "1 edited, 1 moved, 1 removed" in act(app, "Dry run").success[0].value and snapshot(home) == before
    assert "1 added, 1 edited, 1 moved, 1 removed" in act(app, "Sync").success[0].value
    assert "broken.png" in app.text[0].value and "Retrain" in notices(app) and "crossbits" not in notices(app)
    assert "plants/rose.webp" in [item.image for item in Collection.open(home / "mine").items]
    assert snapshot(photos) == files


def test_a_source_that_is_not_there_loses_nothing_and_can_be_pointed_to(photos, tmp_path, home):
    Collection.open(home / "mine").add(second := make_photos(tmp_path / "second", ["rose"]))
    moved = second.rename(tmp_path / "elsewhere")
    app = act(syncing(), "Sync")
    assert "0 removed" in app.success[0].value and "give its new place." in notices(app)
    assert f"<td>{second}</td><td>folder</td><td>not there</td>" in html(app)
    labelled(app.text_input, "Its new place").set_value(str(tmp_path / "nowhere"))
    assert "There is nothing at" in warnings(act(app, "Sync"))
    labelled(app.text_input, "Its new place").set_value(str(moved))
    assert act(app, "Sync").success and url(app) == {"collection": "mine", "task": "sync"}
    sources = Collection.open(home / "mine")._corpus.history.sources
    assert [source.path for source in sources] == [str(photos), str(moved)]


def test_duplicates_are_shown_with_their_paths_a_page_at_a_time(photos, home):
    shutil.copytree(photos, photos.with_name("backup"))
    Collection.open(home / "mine").add(photos.with_name("backup"))
    groups, files = Collection.open(home / "mine").duplicates(), snapshot(photos.parent)
    app = finish(visit("collections", collection="mine", task="duplicates"))
    first = shown(app)
    assert "<b>Identical</b><br>160 × 160 pixels" in html(app)
    assert first + shown(press(app, "Next")) == [str(path) for group in groups for path in group] != first
    assert snapshot(photos.parent) == files


def test_a_deleted_file_is_not_shown_beside_its_last_copy(photos):
    app = finish(visit("collections", collection="mine", task="duplicates"))
    assert shown(app) == [str(photos / "animals" / "horse.webp"), str(photos / "travel" / "pony.webp")]
    (photos / "travel" / "pony.webp").unlink()
    for tab in (rerun(app), visit("collections", **url(app))):
        assert not shown(tab) and "No two" in notices(tab)


def test_duplicates_are_looked_for_again_when_a_drive_comes_back(photos, home):
    Image.open(picture("dog")).save(photos / "puppy.png")
    Collection.open(home / "mine").sync()
    away = photos.rename(photos.with_name("away"))
    app = finish(visit("collections", collection="mine", task="duplicates"))
    assert "13 of the 13 pictures could not be compared" in notices(app) and len(shown(app)) == 2
    away.rename(photos)
    assert str(photos / "puppy.png") in shown(finish(rerun(app))) and not notices(app)


def test_the_search_for_duplicates_runs_once_and_can_be_cancelled(photos, monkeypatch):
    go_on, calls, search = threading.Event(), [], Collection.duplicate_search
    (photos / "travel" / "pony.webp").unlink()

    def slow(collection, progress):
        calls.append(collection)
        while not go_on.wait(0.01):
            progress("Comparing", 1, 9)
        return search(collection, progress)

    monkeypatch.setattr(Collection, "duplicate_search", slow)
    app = visit("collections", collection="mine", task="duplicates")
    assert "Cancelled" in warnings(finish(press(app, "Cancel")))
    go_on.set()
    assert "No two" in notices(act(app, "Look again"))
    assert "No two" in notices(visit("collections", **url(app))) and len(calls) == 2


@pytest.mark.parametrize("refused", [False, True])
def test_no_file_is_open_when_a_collection_is_deleted(photos, home, monkeypatch, refused):
    def open_files():
        return [file.path for file in psutil.Process().open_files() if str(home) in file.path]

    held, delete = [], named.delete
    monkeypatch.setattr(named, "delete", lambda path: (held.append(open_files()), delete(path)))
    tabs = [visit("search", collection="mine", method="cca", bits=8)]
    Collection.open(home / "mine").remove(ids=[0])
    if refused:
        (home / "mine" / "notes.txt").touch()
    tabs.append(visit("search", collection="mine", q="dog"))
    assert open_files()
    app = visit("collections", collection="mine", task="delete")
    act(rerun(app.checkbox[0].check()), "Delete")
    assert held == [[]] and (home / "mine").exists() == refused
    assert not refused or shown(rerun(tabs[-1]))[0] == "animals/dog.webp"


def test_a_sync_that_would_remove_much_asks_first_and_agrees_to_no_more(photos, home):
    shutil.rmtree(photos / "travel")
    app = act(visit("collections", collection="mine", task="sync"), "Sync")
    assert "would remove 4 of the 12" in notices(app) and "travel/bus.webp" in notices(app)
    shutil.rmtree(photos / "food")
    assert "would remove 8 of the 12" in notices(act(app, "Remove them and sync"))
    assert len(Collection.open(home / "mine")) == 12
    assert "8 removed" in act(app, "Remove them and sync").success[0].value and "removing" not in url(app)


def test_the_question_before_a_sync_names_each_file_however_many_captions_it_has(photos, home):
    files = sorted(photos.glob("[ft]*/*.webp"))
    for file in files:
        file.with_suffix(".txt").write_text("one\ntwo\nthree\nfour\nfive")
    Collection.open(home / "mine").sync()
    for folder in ("food", "travel"):
        shutil.rmtree(photos / folder)
    question = notices(act(syncing(), "Sync"))
    assert [question.count(file.name) for file in files] == [1] * len(files) and len(files) >= 8


def test_a_repair_waits_for_the_originals_unless_told_to_go_without(photos, home):
    harm(home / "mine", "pictures")
    shutil.rmtree(photos)
    app = act(visit("collections", collection="mine", task="check"), "Repair")
    assert "needs the originals" in warnings(app) and "--" not in warnings(app)
    app = act(rerun(labelled(app.toggle, "Repair without").set_value(True)), "Repair")
    assert "has lost its thumbnail" in notices(app)
