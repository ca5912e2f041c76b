import os
import re
import shutil
import threading
import time
from html import unescape
from pathlib import Path

import pytest

from crossbits import Collection
from crossbits.collection import named
from crossbits.collection.ingest.extraction import checkpoint_at
from crossbits.collection.places import checkpoint_folder
from crossbits.collection.store.stored import Tables
from crossbits.features.encoder import Encoder
from crossbits.ui.shared import jobs, uploads, visitors
from tests.collection.damage import harm
from tests.collection.test_new_features import siglip, uncaptioned  # noqa: F401
from tests.sources import TITLES, best, build, make_photos, make_source, picture, snapshot, write_table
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


@pytest.fixture
def mine(built, home):
    return shutil.copytree(built, home / "mine")


def build_upload(app, name, source):
    labelled(app.text_input, "Name").set_value(name)
    return act(upload(app, "Files", source, *source.parent.glob("*.webp")), "Build")


def ready_to(task):
    """Return a page on which one more click does the task."""
    app = visit("collections", collection="mine", task="look" if task == "Remove" else task.lower())
    if task == "Add":
        upload(app, "Files", picture("rose"))
    return rerun(app.checkbox[0].check()) if task in ("Remove", "Delete") else app


def test_add_retrain_and_remove_change_the_stored_collection(mine):
    assert act(ready_to("Add"), "Add").success and len(Collection.open(mine)) == 13
    app = ready_to("Retrain")
    labelled(app.selectbox, "Method").select("kcmfh")  # in the same run as the click
    act(app, "Retrain")
    act(ready_to("Remove"), "Remove 1")
    stored = Collection.open(mine)
    assert type(stored.model).__name__ == "KCMFH" and stored.items[0].image == "dog.webp"


@pytest.mark.parametrize("labels", [False, True])
def test_plmh_is_retrained_from_the_pairs_unless_labels_are_chosen(mine, labels):
    app = visit("collections", collection="mine", task="retrain", method="plmh")
    act(rerun(labelled(app.toggle, "Learn from the labels").set_value(labels)), "Retrain")
    assert Collection.open(mine).model.use_labels is labels


@pytest.mark.parametrize("task", ["Add", "Sync", "Retrain", "Remove", "Delete"])
@pytest.mark.parametrize("meanwhile", ["deleted", "replaced", "changed"])
def test_an_action_is_refused_if_its_target_has_gone_or_changed(mine, built, home, task, meanwhile):
    shutil.copytree(built, home / "another")
    app = ready_to(task)
    if meanwhile == "changed":
        Collection.open(mine).remove(ids=[5])
    else:
        named.delete(mine)
    if meanwhile == "replaced":
        shutil.copytree(built, mine)
    before = snapshot(home)
    assert "since the page was drawn, so nothing was done" in warnings(act(app, task))
    assert snapshot(home) == before


def test_a_tick_does_not_agree_to_delete_a_newer_collection(mine, built):
    app = visit("collections", collection="mine", task="delete")
    named.delete(mine)
    shutil.copytree(built, mine)
    rerun(app.checkbox[0].check())
    assert not app.checkbox[0].value and labelled(app.button, "Delete").disabled and "changed" in notices(app)


@pytest.mark.slow
def test_ticks_stay_with_their_items_across_pages_and_removals(home):
    Collection.sample().save(home / "mine")
    items, app = Collection.sample().items, visit("collections", collection="mine")
    rerun(labelled(app.checkbox, "Item 3").check())
    rerun(labelled(app.number_input, "Page").set_value(2))
    rerun(labelled(app.checkbox, "Item 20").check())
    Collection.open(home / "mine").remove(ids=[0])
    act(visit("collections", **url(app)), "Remove 2")
    assert [item.image for item in Collection.open(home / "mine").items] == [
        item.image for number, item in enumerate(items) if number not in (0, 3, 20)
    ]


def test_only_a_page_of_items_is_read_until_a_filter_is_typed(home, monkeypatch):
    Collection.sample().save(home / "mine")
    items, read, real = Collection.sample().items, [], Tables.items
    monkeypatch.setattr(Tables, "items", lambda tables, places: read.extend(places) or real(tables, places))
    app = visit("collections", collection="mine", page=3)
    assert set(read) == set(range(36, 54)) and shown(app) == [item.image for item in items[36:54]]
    rerun(labelled(app.text_input, "Only names").set_value("FRUIT"))
    fruit = [item.image for item in items if "fruit" in f"{item.text} {item.labels}".lower()]
    assert shown(app) == fruit[:18] and len(set(read)) == len(items)
    read.clear()
    assert shown(press(app, "Next")) == fruit[18:36] and len(set(read)) <= 18


def test_a_page_past_the_end_is_said_and_shows_the_last():
    app = visit("collections", page=9999)
    assert "There is no page 9999" in notices(app) and shown(app)[-1] == Collection.sample().items[-1].image


@pytest.mark.parametrize("cancelled", mostly_slow([False, True], True))
def test_a_build_runs_on_for_whoever_returns_until_it_is_cancelled(tmp_path, home, monkeypatch, cancelled):
    go_on, real_build = threading.Event(), Collection.build

    def slow_build(*given, progress, **options):
        progress("Held up", 1, 2)
        go_on.wait(60)
        return real_build(*given, progress=progress, **options)

    monkeypatch.setattr(Collection, "build", slow_build)
    source, app = make_source(tmp_path), visit("collections", task="build", name="slow")
    press(upload(app, "Files", source, *tmp_path.glob("*.webp")), "Build")
    returned = visit("search", visitor=app)
    assert "Held up: 1 of 2" in returned.get("progress")[0].proto.text
    if cancelled:
        press(returned, "Cancel")
    go_on.set()
    finish(returned)
    assert (home / "slow").exists() != cancelled and ("Cancelled" in warnings(returned)) == cancelled
    form = " ".join(text.value for text in visit("collections", visitor=app, task="build").markdown)
    assert ("13 uploaded" in form) == cancelled


def test_unclear_columns_are_asked_for(tmp_path, home):
    rows = [(line.split(",")[0], "same", line) for line in make_source(tmp_path).read_text().splitlines()[1:]]
    source = write_table(tmp_path / "t.csv", rows, ("image", "caption", "description"))
    app = build_upload(visit("collections", task="build"), "asked", source)
    assert "could be the text" in warnings(app)
    act(rerun(labelled(app.selectbox, "The text column").select("description")), "Build")
    assert best(Collection.open(home / "asked"), "horse").image == "horse.webp"
    assert url(app) == {"collection": "asked"}


def test_an_encoding_is_chosen_by_how_the_line_then_reads(tmp_path, home):
    source = make_source(tmp_path, extra=[("horse.webp", "a £5 ride", "")])
    source.write_bytes(source.read_text(encoding="utf-8").encode("cp1252"))
    app = build_upload(visit("collections", task="build"), "asked", source)
    assert "items.csv, line 14" in warnings(app) and "--encoding" not in warnings(app)
    for encoding, line in (("cp1250", "horse.webp,a Ł5 ride,"), ("cp1252", "horse.webp,a £5 ride,")):
        app = rerun(labelled(app.selectbox, "The text's encoding").select(encoding))
        assert app.code[0].value == line
    act(app, "Build")
    assert Collection.open(home / "asked").items[-1].text == "a £5 ride"
    assert url(app) == {"collection": "asked"}


@pytest.mark.slow
def test_the_host_builds_from_a_folder_but_never_over_a_collection(tmp_path, mine, home):
    for name, built in (("mine", False), ("../out", False), ("new", True)):
        app = visit("collections", task="build")
        labelled(app.text_input, "Name").set_value(name)
        labelled(app.text_input, "Or a folder").set_value(str(make_source(tmp_path).parent))
        assert bool(act(app, "Build").success) == built
    assert sorted(path.name for path in home.iterdir()) == ["mine", "new"]


def test_served_to_a_class_the_hosts_files_are_read_only_and_a_visitors_are_private(
    tmp_path, mine, home, listening_on
):
    listening_on("0.0.0.0")  # only the setting: these tests open no socket
    for task in ("look", "add", "sync", "retrain", "delete"):
        app = visit("collections", collection="mine", task=task)
        assert "horse.webp" in html(app) and not (app.checkbox or app.file_uploader)
        assert all(button.label.startswith("Open item") for button in app.button)
    source = make_source(tmp_path)
    app = visit("collections", task="build", name="taken", path=source)
    assert [box.label for box in app.text_input] == ["Name"]
    assert "Upload some files first" in warnings(act(app, "Build"))
    build_upload(app, "secret", source)
    for tab in (app, visit("collections", visitor=app, collection="secret")):
        assert labelled(tab.selectbox, "Collection").options == ["sample", "mine", "secret"] and tab.checkbox
    stranger = visit("collections", collection="secret")
    assert labelled(stranger.selectbox, "Collection").options == ["sample", "mine"] and not stranger.success
    assert [path.name for path in home.iterdir()] == ["mine"]


def test_a_visitor_keeps_three_collections_for_the_stated_time(built, tmp_path, listening_on):
    listening_on("0.0.0.0")
    Collection.open(built).save(tmp_path / "moved.zip")
    app = upload(visit("collections", task="open"), "A downloaded", tmp_path / "moved.zip")
    tabs = [act(visit("collections", visitor=app, **url(app), name=name), "Open") for name in "abcd"]
    assert [bool(tab.success) for tab in tabs] == [True, True, True, False]
    assert "can keep 3 collections" in warnings(tabs[-1])
    folder = visitors_folder(app)
    for hours, offered in ((visitors.KEPT_HOURS - 1, 4), (visitors.KEPT_HOURS + 1, 1)):
        os.utime(folder, (time.time() - 3600 * hours,) * 2)
        visit("collections")
        assert len(labelled(visit("collections", visitor=app).selectbox, "Collection").options) == offered


def test_a_damaged_collection_says_so_and_can_be_deleted(mine):
    harm(mine, "learned")
    assert "is damaged" in warnings(visit("search", collection="mine"))
    act(ready_to("Delete"), "Delete")
    assert not mine.exists()


def test_a_damaged_collection_is_checked_and_repaired(mine):
    harm(mine, "learned")
    app = act(visit("collections", collection="mine", task="check"), "Check")
    assert (
        "missing or not as written" in warnings(app)
        and "nothing was lost" in act(app, "Repair").success[0].value
    )
    assert "no damage" in act(app, "Check").success[0].value and shown(visit("search", collection="mine"))


def waiting(app):
    return " ".join(text.value for text in app.markdown if " uploaded: " in text.value)


@pytest.mark.parametrize("cancelled", [False, True])
def test_uploads_that_arrive_during_a_job_are_kept(mine, tmp_path, monkeypatch, cancelled):
    started, go_on, real_add = threading.Event(), threading.Event(), Collection.add

    def slow_add(*given, **options):
        started.set()
        go_on.wait(60)
        return real_add(*given, **options)

    monkeypatch.setattr(Collection, "add", slow_add)
    rose, tulip = (shutil.copy(picture(title), tmp_path / f"{title}.webp") for title in ("rose", "tulip"))
    app = upload(visit("collections", collection="mine", task="add"), "Files", rose)
    other_tab = visit("collections", visitor=app, **url(app))
    press(app, "Add")
    assert started.wait(60)
    upload(other_tab, "Files", tulip, shutil.copy(picture("cactus"), rose))
    if cancelled:
        press(app, "Cancel")
    go_on.set()
    assert ("2 upload(s) came too late" in notices(finish(app))) != cancelled
    assert len(Collection.open(mine)) == (12 if cancelled else 13) and "2 uploaded" in waiting(app)
    assert "Added 2 item" in act(app, "Add").success[0].value and not waiting(app)


def test_an_upload_that_cannot_be_saved_is_named_and_the_rest_are_kept(mine, monkeypatch):
    def move(file, target, real=uploads._move):
        if file.name == picture("rose").name:
            raise OSError(28, "No space left on device")
        real(file, target)

    monkeypatch.setattr(uploads, "_move", move)
    files = [picture(title) for title in ("rose", "tulip", "cactus", "cactus")]
    app = upload(visit("collections", collection="mine", task="add"), "Files", *files)
    assert "2 uploaded" in waiting(app)
    for said in (warnings(app), notices(act(app, "Add"))):
        assert "No space left" in said and "Replaced the earlier upload" in said


@pytest.mark.parametrize("successor", ["built anew", "its copy"])
def test_uploads_wait_for_their_own_collection_only(mine, built, home, tmp_path, successor):
    shutil.copytree(built, home / "another")
    app = ready_to("Add")

    def waits_under(name, task="add"):
        return waiting(visit("collections", visitor=app, collection=name, task=task))

    assert not waits_under("another") and not waits_under("mine", "build")
    Collection.open(mine).remove(ids=[0])
    assert waits_under("mine")
    if successor == "built anew":
        build(make_source(tmp_path), mine, overwrite=True)
    else:
        act(ready_to("Delete"), "Delete")
        shutil.copytree(built, mine)
    assert not waits_under("mine")


def test_add_says_first_what_it_will_download(mine, monkeypatch):
    assert "downloads" not in notices(visit("collections", collection="mine", task="add"))
    monkeypatch.setattr(Encoder, "is_fetched", lambda _: False)
    monkeypatch.setattr(Encoder, "download_size", "0.8 GB")
    assert "(0.8 GB)" in notices(visit("collections", collection="mine", task="add"))


def interrupted_build(source, folder):
    def stop(*_):
        if any(checkpoint_folder(folder).glob("pictures-*")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(source, folder, progress=stop)


def test_an_unfinished_build_is_listed_and_deleted_unless_it_is_running(tmp_path, home):
    interrupted_build(make_source(tmp_path), home / "half")
    app = visit("collections")
    with pytest.raises(KeyboardInterrupt), checkpoint_at(checkpoint_folder(home / "half")):
        running = everything(visit("collections"))
        assert "is being built" in running and "Delete the unfinished" not in running
        assert "Another process" in warnings(act(app, "Delete the unfinished"))
        raise KeyboardInterrupt
    assert url(press(rerun(app), "Resume")) == {"task": "build", "name": "half"}
    assert act(app, "Delete the unfinished").success and not list(home.iterdir())


def test_a_build_that_has_since_ended_is_not_deleted_as_unfinished(tmp_path, home):
    interrupted_build(source := make_source(tmp_path), home / "half")
    app = visit("collections")
    build(source, home / "half")
    assert "nothing was done" in warnings(act(app, "Delete the unfinished")) and (home / "half").is_dir()


def test_a_guest_sees_only_their_own_unfinished_builds(home, listening_on):
    listening_on("0.0.0.0")
    app = visit("collections")
    for folder in (home / "hosts", visitors_folder(app) / "collections" / "guests"):
        checkpoint_folder(folder).mkdir(parents=True)
    assert "**guests**" in everything(rerun(app)) and "**hosts**" not in everything(app)
    assert "unfinished" not in everything(visit("collections"))


def test_a_picture_is_shown_once_and_removed_with_all_its_captions_or_one(tmp_path, home):
    extra = [
        (f"{title}.webp", f"{title} {word}", "") for word in ("again", "anew") for title in ("dog", "cat")
    ]
    folder = build(make_source(tmp_path, extra=extra), home / "mine").path
    app = visit("collections", collection="mine")
    assert len(shown(app)) == len(set(shown(app))) == 12
    rerun(labelled(app.text_input, "Only names").set_value("anew"))
    assert shown(app) == ["dog.webp", "cat.webp"]
    rerun(labelled(app.checkbox, "Picture and its 3 captions").check())
    rerun(labelled(app.toggle, "A card for each caption").set_value(True))
    rerun(app.checkbox[1].check())
    assert "Removed 4 item" in act(visit("collections", **url(app)), "Remove 2").success[0].value
    left = [item.image for item in Collection.open(folder).items]
    assert (left.count("dog.webp"), left.count("cat.webp"), len(left)) == (0, 2, 12)


@pytest.mark.parametrize("captions", ["the same", "others"])
def test_every_file_is_named_before_it_is_removed(tmp_path, home, captions):
    photos, titles = make_photos(tmp_path / "photos"), TITLES[:4]
    shutil.copytree(photos / "animals", photos / "backup")
    for title in titles if captions == "others" else ():
        (photos / "backup" / f"{title}.txt").write_text(f"a spare {title}")
    stored = build(photos, home / "mine").path
    app = visit("collections", collection="mine", filter="animals")
    for place in range(len(titles)):
        rerun(app.checkbox[place].check())
    files = {str(photos / folder / f"{title}.webp") for folder in ("animals", "backup") for title in titles}
    assert set(map(unescape, re.findall("<tr><td>(.*?)</td>", html(app)))) == files
    act(app, "Remove 4")
    corpus = Collection.open(stored)._corpus
    left = {str(path) for item in corpus.items for path in corpus.paths(item)}
    assert left == set(map(str, photos.rglob("*.webp"))) - files


def test_a_refusal_for_other_work_ends_with_that_work(mine, home):
    app, go_on = ready_to("Retrain"), threading.Event()
    jobs.start(home, "Building", lambda _: go_on.wait(60) and jobs.Outcome("Built"))
    assert "Other work is still running" in warnings(press(app, "Retrain"))
    go_on.set()
    for tab in (finish(app), visit("collections", **url(app))):
        assert not warnings(tab) and tab.success[0].value == "Built"


def test_a_job_that_ends_while_the_page_is_drawn_is_still_followed(home, monkeypatch):
    go_on = threading.Event()
    app = visit("collections", task="build")
    jobs.start(
        home, "Building", lambda _: go_on.wait(60) and jobs.Outcome("Built", then={"task": "open"}), url(app)
    )

    def end_the_job():
        go_on.set()
        jobs.jobs_of(home)[0].thread.join(60)

    monkeypatch.setattr("crossbits.ui.app.note_visit", end_the_job)
    assert rerun(app).success and url(app) == {"task": "open"}


def test_a_build_without_captions_asks_before_it_downloads_siglip(uncaptioned, siglip, tmp_path, home):  # noqa: F811
    archive = Path(shutil.make_archive(tmp_path / "photos", "zip", uncaptioned))
    app = act(upload(visit("collections", task="build", name="new"), "Files", archive), "Build")
    assert "a download of 0.8 GB" in notices(app) and not siglip and not (home / "new").exists()
    assert act(app, "Download and build").success and "siglip" in repr(Collection.open(home / "new"))


def test_a_link_offers_other_features_for_a_collection(mine, siglip):  # noqa: F811
    app = visit("collections", collection="mine", task="retrain", features="siglip")
    assert "first downloads SigLIP" in app.info[0].value and not siglip
    assert act(app, "Retrain").success and "siglip, cca" in repr(Collection.open(mine))
