import csv
import socket
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

from crossbits import datasets
from crossbits.evaluation import read_features
from crossbits.utils import download
from harness.mirror import ZIP

FIRST = "val2017/000000000000.jpg"


class Stop(Exception):
    pass


def stop_after(seconds, during=""):
    started = []

    def progress(stage, done, total):
        if during in stage:
            started.append(time.monotonic())
            if started[-1] - started[0] > seconds:
                raise Stop

    return progress


def rows(table):
    with table.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def photos(table):
    return {row["image"]: row["label"].split("; ") for row in rows(table)}


def test_wiki_equals_the_benchmarks_file(stand_in, shared_data):
    fetched, known = datasets.fetch_wiki(), read_features(shared_data / "wiki" / "wiki.mat")
    for ours, theirs in zip(*([*d.views, d.labels, d.test] for d in (fetched, known)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.slow
def test_real_photos_are_spread_over_the_classes(stand_in):
    few, everything = photos(datasets.fetch_coco(80)), photos(datasets.fetch_coco())
    assert (len(few), len(everything)) == (80, 789)
    assert {label for row in few.values() for label in row} == {n for row in everything.values() for n in row}


def test_a_table_has_each_caption_with_its_labels_and_credit(mirror):
    table = datasets.fetch_coco(4)
    credit = "Photo: flickr/0 · Attribution License (cc/by)"
    assert rows(table)[:2] == [
        {"image": FIRST, "text": text, "label": "animal", "credit": credit}
        for text in ("A horse.", 'One, "big" horse.')
    ]
    assert Counter(row[0] for row in photos(table).values()) == Counter(
        ["animal", "fruit", "plant", "vehicle"]
    )


def test_a_larger_table_reuses_a_smaller_one_and_holds_what_there_is(mirror):
    small = datasets.fetch_coco(5)
    before = small.read_bytes()
    large = datasets.fetch_coco(100)
    assert small.read_bytes() == before and large.read_bytes().startswith(before)
    assert len(photos(large)) == 16
    assert len(mirror.asked) == len(set(mirror.asked)) == 17


def test_nothing_is_asked_once_all_is_there(mirror, capfd):
    del mirror.files[FIRST]
    datasets.fetch_wiki(), datasets.fetch_coco(8)
    mirror.asked.clear()
    datasets.fetch_wiki(), datasets.fetch_coco(8), datasets.fetch_coco(3)
    assert not mirror.asked and capfd.readouterr() == ("", "")


def test_a_deleted_photo_and_a_damaged_file_are_fetched_again(mirror):
    table, wiki = datasets.fetch_coco(4), datasets.fetch_wiki()
    (table.parent / FIRST).unlink()
    (download.folder_of("wiki") / "raw_features.mat").write_bytes(b"damaged")
    mirror.asked.clear()
    assert datasets.fetch_coco(4) == table and len(datasets.fetch_wiki()) == len(wiki)
    assert mirror.asked == [(FIRST, 0), ("raw_features.mat", 0)]


@pytest.mark.parametrize("then", [[], ["whole"]], ids=["ranges", "no ranges"])
def test_a_stalled_zip_is_cancelled_and_resumed(mirror, then):
    mirror.faults[ZIP] = ["stall", *then]
    started = time.monotonic()
    with pytest.raises(Stop):
        datasets.fetch_coco(4, progress=stop_after(1))
    assert time.monotonic() - started < 5
    assert len(photos(datasets.fetch_coco(4))) == 4
    assert mirror.asked[1][0] == ZIP and mirror.asked[1][1] > 200_000


def test_a_cut_zip_goes_on_by_itself(mirror):
    mirror.faults[ZIP] = ["cut", "cut"]
    datasets.fetch_coco(1)
    first, second, third = (start for path, start in mirror.asked if path == ZIP)
    assert first < second < third


def test_a_zip_that_had_all_arrived_is_only_checked(mirror):
    (folder := download.folder_of("coco")).mkdir(parents=True)
    (folder / "annotations_trainval2017.zip.part").write_bytes(mirror.files[ZIP])
    datasets.fetch_coco(1)
    assert mirror.asked == [(ZIP, len(mirror.files[ZIP])), (FIRST, 0)]


def test_cancelling_keeps_the_finished_photos(mirror):
    mirror.faults[FIRST] = ["stall"]
    with pytest.raises(Stop):
        datasets.fetch_coco(16, progress=stop_after(1.5, "photos"))
    kept = {f"val2017/{path.name}" for path in download.folder_of("coco").glob("val2017/*")}
    assert len(kept) == 15 and FIRST not in kept
    mirror.asked.clear()
    assert len(photos(datasets.fetch_coco(16))) == 16
    assert mirror.asked == [(FIRST, 0)]


@pytest.mark.parametrize(("fetch", "path"), [("fetch_coco", ZIP), ("fetch_wiki", "raw_features.mat")])
def test_a_wrong_checksum_is_refused_and_forgotten(mirror, fetch, path):
    right, mirror.files[path] = mirror.files[path], b"another file"
    with pytest.raises(OSError, match="wrong checksum"):
        getattr(datasets, fetch)()
    mirror.files[path] = right
    getattr(datasets, fetch)()
    assert [start for asked, start in mirror.asked if asked == path] == [0, 0]


@pytest.mark.parametrize("fault", ["missing", "always cut", "half a file", "a web page"])
def test_a_bad_photo_is_replaced(mirror, fault):
    whole = mirror.files[FIRST]
    mirror.faults[FIRST] = {"missing": [404], "always cut": ["cut"] * 9}.get(fault)
    mirror.files[FIRST] = {"half a file": whole[: len(whole) // 2], "a web page": b"<html>"}.get(fault, whole)
    table = datasets.fetch_coco(4)
    assert len(photos(table)) == 4 and FIRST not in photos(table) and not (table.parent / FIRST).exists()


def test_a_passing_fault_loses_no_photo(mirror):
    mirror.faults[FIRST] = [503] * 3 + ["cut", 503]
    with pytest.raises(OSError, match="answered 503"):
        datasets.fetch_coco(4)
    assert (datasets.fetch_coco(4).parent / FIRST).read_bytes() == mirror.files[FIRST]


def test_a_host_with_no_photos_is_an_error_that_does_not_last(mirror):
    files, mirror.files = mirror.files, {ZIP: mirror.files[ZIP]}
    with pytest.raises(OSError, match="not with its photos"):
        datasets.fetch_coco(4)
    mirror.files = files
    assert FIRST in photos(datasets.fetch_coco(4))


@pytest.mark.parametrize("name", ["wiki", "coco"])
def test_being_offline_is_one_message(name, monkeypatch):
    with socket.socket() as closed:  # bound, and never listening
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(f"CROSSBITS_{name.upper()}_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ConnectionError, match=r"^Could not download from 127\.0\.0\.1: .* online"):
            getattr(datasets, f"fetch_{name}")(progress=stop_after(10))


@pytest.mark.parametrize("count", [0, -1, 2.5, "9", True, None])
def test_a_bad_count_is_refused_first(mirror, count):
    with pytest.raises(ValueError, match="number of photos must be a whole number"):
        datasets.fetch_coco(count)
    assert not mirror.asked


@pytest.mark.slow
def test_two_processes_fetch_each_file_once(mirror):
    command = [sys.executable, "-c", "from crossbits import datasets; datasets.fetch_coco(16)"]
    assert [child.wait(120) for child in [subprocess.Popen(command), subprocess.Popen(command)]] == [0, 0]
    assert len(mirror.asked) == 17 and len(photos(datasets.fetch_coco(16))) == 16


def test_waiting_for_another_download_can_be_cancelled(mirror):
    with download.locked(download.folder_of("coco"), print), pytest.raises(Stop):
        datasets.fetch_coco(4, progress=stop_after(0, "Waiting"))
    assert not mirror.asked
