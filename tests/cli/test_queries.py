"""Many queries in one command, and what a command has to import."""

import io
import json
import shutil
import subprocess
import sys

import pytest

from crossbits import Collection, Term
from tests.sources import TITLES, build, make_photos, picture


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_line_gets_the_hits_of_its_own_search(run, tmp_path, encoding):
    (file := tmp_path / "queries.txt").write_bytes("horse\r\n\r\n red apple \r\n".encode(encoding))
    status, out, _ = run("search", "--queries", file, "-k", 3, "--minus", "green*0.5")
    found = Collection.sample().search_many(
        ["horse", "red apple"], 3, terms=[Term(text="green", weight=-0.5)]
    )
    assert status == 0 and list(map(json.loads, out.splitlines())) == [
        {"query": "horse", "hits": found[0].records()},
        {"query": "red apple", "hits": found[1].records()},
    ]


def test_a_query_that_fails_is_told_why_and_the_others_go_on(run, tmp_path):
    (file := tmp_path / "queries.txt").write_text("xyzzy\nhorse\n")
    status, out, error = run("search", "--queries", file)
    failed, answered = map(json.loads, out.splitlines())
    assert "No known word" in failed["error"] and failed["hits"] == [] and len(answered["hits"]) == 10
    assert status == 1 and error.startswith("Error: 1 of the queries")


def test_how_a_query_was_read_goes_to_stderr(run):
    status, out, error = run("search", "--text", "hrose", "--json")
    assert (status, error) == (0, "hrose, corrected to horse.\n")
    assert out == run("search", "--text", "horse", "--json")[1]


def test_a_file_with_no_query_is_refused(run, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    for name, cause in (("empty.txt", "holds no query"), ("absent.txt", "There is no file")):
        status, out, error = run("search", "--queries", tmp_path / name)
        assert (status, out) == (1, "") and cause in error


@pytest.mark.parametrize("option", ["--text", "--image", "--queries", "--folder", "--text-vector"])
def test_a_repeated_option_is_refused_and_not_cut_to_its_last_value(run, option):
    status, out, error = run("search", "--plus", "horse", option, "a", option, "b")
    assert (status, out) == (1, "") and f"{option} was given 2 times" in error


@pytest.mark.slow
def test_standard_input_is_answered_as_it_comes_and_follows_a_sync(tmp_path):
    collection = build(make_photos(tmp_path / "photos", TITLES[:6]), tmp_path / "built")
    command = [sys.executable, "-m", "crossbits", "search", collection.path, "--queries", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def names():
            print("horse", file=process.stdin, flush=True)
            return {hit["image"] for hit in json.loads(process.stdout.readline())["hits"]}

        before = names()
        shutil.copy(picture("horse", "fluent3d"), tmp_path / "photos" / "new.webp")
        collection.sync()
        assert len(before) == 6 and names() == before | {"new.webp"}
    assert process.returncode == 0


def test_standard_input_with_no_line_end_is_refused_before_it_is_all_read(run, monkeypatch):
    given = io.BytesIO(b"horse\n" + b"a" * 10**7)
    monkeypatch.setattr(sys, "stdin", stdin := io.TextIOWrapper(given, "utf-8"))
    status, out, error = run("search", "--queries", "-")
    assert (status, json.loads(out)["query"]) == (1, "horse")
    assert "Line 2 of standard input has more than 100,000 characters" in error
    assert stdin.buffer.tell() < 10**6


def test_searching_and_listing_leave_the_slow_libraries_unimported(tmp_path):
    plmh = build(make_photos(tmp_path / "photos", TITLES[:6]), tmp_path / "built", method="plmh").path
    program = f"""
import contextlib, sys
from crossbits import Collection, Term
from crossbits.cli import main
for arguments in (["list"], ["search", "--text", "horses"], ["search", {str(plmh)!r}, "--text", "dog"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
Collection.sample("siglip").search(terms=[Term(id=0)])
slow = "sklearn pandas numba cv2 pyarrow torch streamlit scipy.linalg scipy.sparse".split()
sys.exit(str([name for name in slow if name in sys.modules]))"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stderr.strip() == "[]" and ended.stdout.count("rank") == 2
