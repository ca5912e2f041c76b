"""Real processes, killed at each step of a write, and a disk that fills up."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count

import pytest

from crossbits import Collection
from crossbits.collection.ingest import extraction
from tests.conftest import ROOT
from tests.sources import SAMPLE, TITLES, build, make_source, picture, snapshot, write_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")

# One warm process forks a child for each step, which dies just before that change to the disk.
KILLER = """
import itertools, os, shutil, signal, sys
import cv2
from crossbits import Collection
from tests.sources import build

task, old, source, scratch = sys.argv[1:]
cv2.setNumThreads(0)  # its threads would not survive the fork
build(source, f"{scratch}/warm")
for step in range(200):
    target = f"{scratch}/{step}"
    if task != "build":
        shutil.copytree(old, target)
    if os.fork() == 0:
        changes = itertools.count()
        def die(event, arguments):
            writes = event == "open" and "w" in str(arguments[1])
            if (writes or event in ("os.rename", "os.remove", "os.rmdir")) and next(changes) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die)
        if task == "add":
            Collection.open(target).add(source)
        elif task == "remove":
            Collection.open(target).remove(range(6))
        else:
            build(source, target, overwrite=True)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != -signal.SIGKILL:
        print(step + 1)
        sys.exit(status)
sys.exit('The write never finished.')
"""


@posix
@pytest.mark.parametrize(
    ("task", "old", "new"), [("build", 0, 6), ("overwrite", 12, 6), ("add", 12, 18), ("remove", 12, 6)]
)
def test_a_kill_at_any_step_leaves_the_old_collection_or_the_new(tmp_path, built, task, old, new):
    source = make_source(tmp_path / "source", TITLES[:6], "fluent3d")
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(tmp_path),
    }
    command = [sys.executable, "-c", KILLER, task, built, source, tmp_path]
    steps = int(subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    targets = [tmp_path / str(step) for step in range(steps)]
    sizes = [len(Collection.open(path).search("horse", k=99)) if path.exists() else 0 for path in targets]
    switch = sizes.index(new)
    assert switch > 10 and sizes == [old] * switch + [new] * (steps - switch)
    # The next writer is not locked out, and clears what the dead one left.
    build(source, targets[switch - 1], overwrite=True)
    assert len(snapshot(targets[switch - 1])) == len(snapshot(built))


@pytest.mark.parametrize("task", ["build", "add", "remove"])
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, built, monkeypatch, task):
    source, fsync = make_source(tmp_path / "source", TITLES[:6], "fluent3d"), os.fsync
    for step in count():
        target, writes = shutil.copytree(built, tmp_path / str(step)), count()

        def fill_up(handle, step=step, writes=writes):
            if next(writes) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(handle)

        monkeypatch.setattr(os, "fsync", fill_up)
        try:
            if task == "build":
                build(source, target, overwrite=True)
            else:
                getattr(Collection.open(target), task)(source if task == "add" else range(6))
            break
        except OSError:
            assert len(Collection.open(target)) in (12, 18 if task == "add" else 6)
    assert step > 8


@posix
def test_a_write_that_the_system_cuts_short_is_one_message(folder):
    limit = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000));"
    program = f"from crossbits.cli import main; {limit} main(sys.argv[1:])"
    before = snapshot(folder)
    done = subprocess.run(
        [sys.executable, "-B", "-c", program, "remove", folder, "dog.webp"], capture_output=True, text=True
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and snapshot(folder) == before


@posix
def test_a_killed_build_resumes_without_describing_pictures_again(tmp_path, monkeypatch):
    source = write_table(
        tmp_path / "t.csv", [(ROOT / "sample_data" / row["image"], row["text"], "") for row in SAMPLE[:200]]
    )
    program = (
        "import os, sys; from tests.sources import build;"
        "die = lambda stage, done, _: 'Describing' in stage and done >= 48 and os.kill(os.getpid(), 9);"
        "build(*sys.argv[1:], progress=die)"
    )
    assert (
        subprocess.run([sys.executable, "-c", program, source, tmp_path / "built"], cwd=ROOT).returncode
        == -signal.SIGKILL
    )
    decoded, decode = [], extraction.decode_picture
    monkeypatch.setattr(extraction, "decode_picture", lambda file: decoded.append(file) or decode(file))
    resumed = build(source, tmp_path / "built")
    assert 0 < len(decoded) <= 200 - 48
    assert (resumed.codes()[0] == build(source, tmp_path / "whole").codes()[0]).all()


def test_writers_at_once_all_land_while_a_reader_never_fails(tmp_path, folder):
    program = (
        "import sys; from crossbits import Collection\n"
        "for file in sys.argv[2:]: Collection.open(sys.argv[1]).add(file)"
    )
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", program, folder, *(picture(title, "fluent3d") for title in TITLES[i::2])]
        )
        for i in range(2)
    ]
    sizes = []
    while any(writer.poll() is None for writer in writers):
        sizes.append(len(Collection.open(folder)))
    assert [writer.returncode for writer in writers] == [0, 0] and sizes == sorted(sizes)
    assert len(Collection.open(folder)) == 12 + len(TITLES)


@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
def test_harm_to_any_file_is_reported_as_damage(folder, harm):
    for file, data in snapshot(folder).items():
        flipped = data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 64]) + data[len(data) // 2 + 1 :]
        file.unlink() if harm == "delete" else file.write_bytes(data[:40] if harm == "cut" else flipped)
        with pytest.raises(ValueError, match="is damaged"):
            Collection.open(folder)
        file.write_bytes(data)


def test_a_newer_format_is_named_and_left_untouched(folder):
    collection = Collection.open(folder)
    (folder / "collection.json").write_text(json.dumps({"version": 2}))
    before = snapshot(folder)
    with pytest.raises(ValueError, match=r"newer format \(version 2\).*Upgrade"):
        collection.remove([0])
    assert snapshot(folder) == before
