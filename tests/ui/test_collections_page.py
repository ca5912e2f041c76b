import shutil

import pytest

from crossbits import Collection
from tests.sources import make_source, picture, write_table
from tests.ui.pages import html, labelled, rerun, visit, warnings


@pytest.fixture
def mine(built, home):
    return shutil.copytree(built, home / "mine")


def upload(app, *files):
    return rerun(app.file_uploader[0].set_value([(f.name, f.read_bytes(), "text/plain") for f in files]))


def press(app, label):
    return rerun(labelled(app.button, label).click())


def build_upload(app, name, source):
    labelled(app.text_input, "Name").set_value(name)
    return press(upload(app, source, *source.parent.glob("*.webp")), "Build")


def test_add_retrain_and_remove_change_the_stored_collection(mine):
    app = press(upload(visit("collections", collection="mine", task="add"), picture("rose")), "Add")
    assert app.success and len(Collection.open(mine)) == 13
    app = visit("collections", collection="mine", task="retrain")
    labelled(app.selectbox, "Method").select("kcmfh")
    press(app, "Retrain")
    app = visit("collections", collection="mine")
    press(rerun(app.checkbox[0].check()), "Remove 1")
    stored = Collection.open(mine)
    assert type(stored.model).__name__ == "KCMFH" and stored.items[0].image == "dog.webp"


def test_unclear_columns_are_asked_for(tmp_path, home):
    rows = [(line.split(",")[0], "same", line) for line in make_source(tmp_path).read_text().splitlines()[1:]]
    source = write_table(tmp_path / "t.csv", rows, ("image", "caption", "description"))
    app = build_upload(visit("collections", task="build"), "asked", source)
    assert "could be the text" in warnings(app)
    press(rerun(labelled(app.selectbox, "The text column").select("description")), "Build")
    assert Collection.open(home / "asked").search("horse")[0].image == "horse.webp"


def test_the_host_builds_from_a_folder_but_never_over_a_collection(tmp_path, mine, home):
    for name, built in (("mine", False), ("../out", False), ("new", True)):
        app = visit("collections", task="build")
        labelled(app.text_input, "Name").set_value(name)
        labelled(app.text_input, "Or a folder").set_value(str(make_source(tmp_path).parent))
        assert bool(press(app, "Build").success) == built
    assert sorted(path.name for path in home.iterdir()) == ["mine", "new"]


def test_served_to_a_class_the_hosts_files_are_read_only_and_a_visitors_are_private(
    tmp_path, mine, home, listening_on
):
    listening_on("0.0.0.0")  # only the setting: these tests open no socket
    for task in ("look", "add", "retrain", "delete"):
        app = visit("collections", collection="mine", task=task)
        assert "horse.webp" in html(app) and not (app.checkbox or app.button or app.file_uploader)
    app = visit("collections", task="build")
    assert [box.label for box in app.text_input] == ["Name"]
    build_upload(app, "secret", make_source(tmp_path))
    assert labelled(app.selectbox, "Collection").options == ["sample", "mine", "secret"] and app.checkbox
    assert labelled(visit("search", collection="secret").selectbox, "Collection").options == [
        "sample",
        "mine",
    ]
    assert [path.name for path in home.iterdir()] == ["mine"]


def test_a_damaged_collection_says_so_and_can_be_deleted(mine):
    next(mine.glob("codes-*")).unlink()
    assert "is damaged" in warnings(visit("search", collection="mine"))
    press(rerun(visit("collections", collection="mine", task="delete").checkbox[0].check()), "Delete")
    assert not mine.exists()
