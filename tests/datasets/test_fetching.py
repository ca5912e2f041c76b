import csv
import subprocess
import sys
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


def stop_when(condition):
    def progress(stage, done, total):
        if condition(stage, done):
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
    assert mirror.asked == [FIRST, "raw_features.mat"]


def test_a_stalled_zip_reports_is_cancelled_and_leaves_nothing(mirror):
    mirror.files[ZIP] = bytes(4_000_000) + mirror.files[ZIP]
    mirror.faults[ZIP] = ["stall"]
    with pytest.raises(Stop):
        datasets.fetch_coco(4, progress=stop_when(lambda stage, done: done == 2))
    mirror.files[ZIP] = mirror.files[ZIP][4_000_000:]
    kept = {path.name for path in datasets.fetch_coco(4).parent.glob("[!.]*")}
    assert kept == {"annotations_trainval2017.zip", "photos-4.csv", "val2017"}


@pytest.mark.parametrize("fault", ["cut", "portal", 403])
def test_a_spoiled_zip_starts_again_by_itself(mirror, fault):
    mirror.faults[ZIP] = [fault]
    datasets.fetch_coco(1)
    assert mirror.asked == [ZIP, ZIP, FIRST]


@pytest.mark.parametrize("path", [ZIP, FIRST])
@pytest.mark.parametrize(("faults", "seconds"), [([429], [7]), ([503] * 4, [2, 4, 8])])
def test_a_busy_host_is_waited_out(mirror, waits, path, faults, seconds):
    mirror.faults[path] = list(faults)
    assert FIRST in photos(datasets.fetch_coco(4)) and waits == seconds


def test_cancelling_keeps_the_finished_photos(mirror):
    mirror.faults[FIRST] = ["stall"]
    folder = download.folder_of("coco")
    with pytest.raises(Stop):
        datasets.fetch_coco(16, progress=stop_when(lambda *_: len(list(folder.glob("*/*.jpg"))) == 15))
    kept = {f"val2017/{path.name}" for path in folder.glob("val2017/*")}
    assert len(kept) == 15 and FIRST not in kept
    mirror.asked.clear()
    assert len(photos(datasets.fetch_coco(16))) == 16
    assert mirror.asked == [FIRST]


@pytest.mark.parametrize(("fetch", "path"), [("fetch_coco", ZIP), ("fetch_wiki", "raw_features.mat")])
def test_a_wrong_checksum_is_refused_and_forgotten(mirror, fetch, path):
    right, mirror.files[path] = mirror.files[path], b"another file"
    with pytest.raises(OSError, match="wrong checksum"):
        getattr(datasets, fetch)()
    mirror.files[path] = right
    getattr(datasets, fetch)()
    assert mirror.asked.count(path) == 3


@pytest.mark.parametrize("fault", [403, 404, "cut", "portal", "half a file"])
def test_a_bad_photo_is_replaced_until_it_can_be_had(mirror, fault):
    whole = mirror.files[FIRST]
    mirror.faults[FIRST] = [fault]
    if fault == "half a file":
        mirror.files[FIRST] = whole[: len(whole) // 2]
    table = datasets.fetch_coco(4)
    assert len(photos(table)) == 4 and FIRST not in photos(table) and not (table.parent / FIRST).exists()
    mirror.files[FIRST] = whole
    mirror.asked.clear()
    assert FIRST in photos(datasets.fetch_coco(4)) and mirror.asked == [FIRST]


def test_a_table_with_a_replacement_serves_offline_and_no_note_bars_its_photo(mirror, monkeypatch):
    mirror.faults[FIRST] = [403]
    before = rows(table := datasets.fetch_coco(4))
    (table.parent / "lacking.txt").write_text(FIRST)
    with monkeypatch.context() as offline:
        offline.setenv("CROSSBITS_COCO_URL", mirror.url.replace("http", "https"))
        assert rows(datasets.fetch_coco(4)) == before
    assert FIRST in photos(datasets.fetch_coco(4))


@pytest.mark.parametrize(("faults", "cause"), [([503] * 6, "answered 503"), (["stall"], "timed out")])
def test_a_longer_fault_is_an_error_that_loses_no_photo(mirror, monkeypatch, faults, cause):
    mirror.faults[FIRST] = list(faults)
    with monkeypatch.context() as impatient, pytest.raises(OSError, match=cause):
        impatient.setattr(download, "TIMEOUTS", 0.5)
        datasets.fetch_coco(4)
    assert (datasets.fetch_coco(4).parent / FIRST).read_bytes() == mirror.files[FIRST]


def test_a_host_with_no_photos_is_an_error_that_does_not_last(mirror):
    files, mirror.files = mirror.files, {ZIP: mirror.files[ZIP]}
    with pytest.raises(OSError, match="not with its photos"):
        datasets.fetch_coco(4)
    mirror.files = files
    assert FIRST in photos(datasets.fetch_coco(4))


@pytest.mark.parametrize("name", ["wiki", "coco"])
def test_a_network_fault_is_named(name, broken_network, monkeypatch):
    url, message = broken_network
    monkeypatch.setenv(f"CROSSBITS_{name.upper()}_URL", url)
    with pytest.raises(ConnectionError, match=message):
        getattr(datasets, f"fetch_{name}")()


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
        datasets.fetch_coco(4, progress=stop_when(lambda stage, done: "Waiting" in stage))
    assert not mirror.asked
