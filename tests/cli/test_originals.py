"""The commands that lead back to a collection's files."""

import io
import json
import shutil
import sys

import pytest

from tests.collection.damage import harm
from tests.sources import build, make_photos, picture, snapshot


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build(make_photos(tmp_path / "my photos"), "built")
    return tmp_path / "my photos"


def test_sync_prints_its_four_counts_and_a_dry_run_only_prints(run, photos):
    shutil.copy(picture("rose"), photos / "rose.webp")
    counts = "1 added, 0 edited, 0 moved, 0 removed."
    assert run("sync", "built", "--dry-run")[1].startswith(f"{counts} This was a dry run")
    assert run("sync", "built")[:2] == (0, f"{counts}\n")
    assert run("sync", "built")[1].startswith("0 added")


def test_sync_tells_of_a_folder_that_has_moved_and_takes_its_new_place(run, photos):
    photos.rename("elsewhere")
    _, out, err = run("sync", "built")
    assert "0 removed" in out and "--to" in err
    assert run("sync", "built", "--to", "elsewhere")[:2] == (0, "0 added, 0 edited, 0 moved, 0 removed.\n")
    out = run("search", "built", "--text", "lemon", "-k", 1, "--paths")[1]
    assert out == f"{photos.with_name('elsewhere') / 'food' / 'lemon.webp'}\n"


def test_search_has_pages_folders_and_ids_that_remove_takes(run, photos):
    search = ("search", "built", "--text", "fruit", "--folder", "food")
    hits = json.loads(run(*search, "--json")[1])
    assert len(hits) == 4 and json.loads(run(*search, "--offset", 3, "--json")[1]) == hits[3:]
    header, first, *_ = run(*search)[1].splitlines()
    assert header.split()[-3:] == ["score", "id", "path"] and first.endswith(hits[0]["path"])
    assert run("remove", "built", "--id", 0)[0] == run("remove", "built", "--id", hits[0]["id"])[0] == 0
    assert {hit["id"] for hit in json.loads(run(*search, "--json")[1])} == {hit["id"] for hit in hits[1:]}


def test_duplicates_lists_paths_and_leaves_the_files(run, photos):
    copy = shutil.copy(photos / "food" / "lemon.webp", photos / "lemon copy.webp")
    run("sync", "built")
    before, group = snapshot(photos), [str(photos / "food" / "lemon.webp"), str(copy)]
    assert json.loads(run("duplicates", "built", "--json")[1]) == [group]
    assert run("duplicates", "built")[1].splitlines() == [*group, ""] and snapshot(photos) == before
    details = f"identical: 160 × 160 pixels, {len(before[copy]):,} bytes"
    assert run("duplicates", "built")[2].count(details) == 2


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_duplicates_says_how_many_pictures_it_could_not_compare(run, photos, options):
    assert "could not be compared" not in run("duplicates", "built", *options)[2]
    shutil.rmtree(photos / "food")
    assert "4 of the 12 pictures could not be compared" in run("duplicates", "built", *options)[2]


def test_a_large_loss_needs_yes_or_an_answer_at_a_terminal(run, photos, monkeypatch):
    shutil.rmtree(photos / "travel")
    with monkeypatch.context() as terminal:
        terminal.setattr(sys, "stdin", io.StringIO("n\n"))
        for stream in (sys.stdin, sys.stdout):
            terminal.setattr(stream, "isatty", lambda: True)
        status, _, err = run("sync", "built")
    assert status == 1 and "4 of the 12 items" in err and "travel/bus.webp" in err
    status, _, err = run("sync", "built")
    assert status == 1 and "would remove 4 of 12" in err and "--yes" in err
    assert run("sync", "built", "--reread", "--yes")[1] == "0 added, 0 edited, 0 moved, 4 removed.\n"


def test_check_fails_while_damage_remains(run, photos):
    assert run("check", "built")[:2] == run("check", "sample")[:2] == (0, "No damage.\n")
    harm(photos.with_name("built"), "pictures")
    assert run("check", "built")[:2] == (1, "Damaged: 1 row(s) of pictures are missing or not as written.\n")
    photos.rename("away")
    assert "--without-sources" in run("check", "built", "--repair")[2]
    photos.with_name("away").rename(photos)
    status, out, _ = run("check", "built", "--repair")
    assert status == run("check", "built")[0] == 0 and "nothing was lost" in out


def test_sync_to_joins_an_unpacked_zip_to_its_folder(run, photos):
    assert run("copy", "built", "shared.zip")[0] == run("copy", "shared.zip", "unpacked")[0] == 0
    assert "--to" in run("sync", "unpacked")[2]
    assert run("sync", "unpacked", "--to", photos)[:2] == (0, "0 added, 0 edited, 0 moved, 0 removed.\n")
    assert (
        run("search", "unpacked", "--text", "lemon", "-k", 1, "--paths")[1] == f"{photos}/food/lemon.webp\n"
    )
