"""Where the commands write and delete, and what they leave behind."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from crossbits import Collection
from tests.conftest import ROOT
from tests.sources import TITLES, build, make_source, snapshot


@pytest.fixture
def source(tmp_path):
    return make_source(tmp_path / "source", TITLES[:6])


@pytest.mark.parametrize("theirs", [b'{"item": []}', b"[]", b'{"format": "postman"}', b"", b"\xff"])
def test_another_programs_collection_json_is_never_replaced(run, source, tmp_path, theirs):
    (tmp_path / "api").mkdir()
    (tmp_path / "api" / "collection.json").write_bytes(theirs)
    shutil.make_archive(tmp_path / "api", "zip", tmp_path / "api")
    before = snapshot(tmp_path)
    for target in (tmp_path / "api", tmp_path / "api.zip"):
        assert run("build", source, target, "--overwrite")[0] == run("delete", target, "--yes")[0] == 1
    assert snapshot(tmp_path) == before


def test_a_zip_is_built_replaced_and_deleted_unless_it_holds_more(run, source, tmp_path):
    target = tmp_path / "out.zip"
    for bits in (8, 16):
        build(source, target, bits=bits, overwrite=True)
        assert target.is_file() and Collection.open(target).model.n_bits == bits
    shared = shutil.copy(target, tmp_path / "shared.zip")
    with zipfile.ZipFile(shared, "a") as archive:
        archive.writestr("thesis.txt", "mine")
    assert "thesis.txt" in run("delete", shared, "--yes")[2]
    assert "already exists" in run("build", source, shared, "--overwrite")[2]
    assert run("delete", target, "--yes")[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["shared.zip", "source"]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", [0, 1])
def test_an_export_writes_both_files_or_neither(run, folder, tmp_path, monkeypatch, step, error):
    writes = iter(range(2))

    def fail(handle):
        if next(writes) == step:
            raise error

    with monkeypatch.context() as failing:
        failing.setattr(os, "fsync", fail)
        assert run("export", folder, tmp_path / "codes.npy")[0] != 0
    assert not list(tmp_path.glob("codes*"))
    assert run("export", folder, tmp_path / "codes.npy")[0] == 0 and len(list(tmp_path.glob("codes*"))) == 2


def test_an_unreadable_collection_breaks_no_other(run, built, home, monkeypatch):
    for name in ("locked", "open"):
        shutil.copytree(built, home / name)
    iterdir = Path.iterdir

    def refuse(folder):  # as chmod 000 does, to anyone but root
        if folder.name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", str(folder))
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", refuse)
    assert [line.split()[0] for line in run("list")[1].splitlines()] == ["sample", "locked", "open"]
    assert "Permission denied" in run("search", "locked", "--text", "horse")[2]
    assert run("search", "open", "--text", "horse")[0] == run("delete", "open", "--yes")[0] == 0


def test_an_abandoned_build_is_listed_and_can_be_deleted(run, source, home):
    def abandon(stage, done, total):
        if stage.startswith("Training"):
            assert "Another process" in run("delete", "pets", "--yes")[2]
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(source, home / "pets", progress=abandon)
    assert "pets\t(unfinished" in run("list")[1]
    assert run("delete", "pets", "--yes")[0] == 0 and not list(home.iterdir())


def test_a_folder_inside_a_read_only_one_can_be_built_into(source, tmp_path, monkeypatch):
    target, seen = tmp_path / "fixed" / "mine", set()
    target.mkdir(parents=True)
    monkeypatch.setattr(os, "access", lambda path, mode: path != target.parent)
    build(source, target, progress=lambda *_: seen.update(target.parent.iterdir()))
    assert seen == {target} and len(Collection.open(target)) == 6 and not (target / ".partial").exists()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_a_terminated_build_leaves_no_unpacked_zip(source, tmp_path):
    (tmp_path / "temporary").mkdir()
    program = (
        "import os, signal, sys; from crossbits.cli import main;"
        "from crossbits.collection.change import building;"
        "building.new_corpus = lambda *_: os.kill(os.getpid(), signal.SIGTERM); main(sys.argv[1:])"
    )
    archive = shutil.make_archive(tmp_path / "source", "zip", source.parent)
    command = [sys.executable, "-c", program, "build", archive, tmp_path / "built"]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "TMPDIR": str(tmp_path / "temporary")})
    assert done.returncode == 128 + signal.SIGTERM and not list((tmp_path / "temporary").iterdir())
