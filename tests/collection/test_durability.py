"""Real processes, killed at each step of a write, and a disk that fills up."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, strategies as st

from crossbits import Collection
from crossbits.collection import check_collection
from crossbits.collection.ingest import extraction
from crossbits.collection.storage import checked_file
from tests.conftest import ROOT
from tests.sources import SAMPLE, TITLES, WRITES, best, build, make_source, picture, snapshot, write_table

VERSION_1, VERSION_2 = (Path(__file__).parent / f"version{number}" / "classic" for number in (1, 2))
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")

# One warm process forks a child for each step, which dies just before that change to the disk.
KILLER = """
import gc, itertools, os, shutil, signal, sys
import cv2
from tests.sources import WRITES

task, old, source, scratch = sys.argv[1:]
cv2.setNumThreads(0)  # its threads would not survive the fork
if task != "build":
    shutil.copytree(old, f"{scratch}/warm")
WRITES[task](f"{scratch}/warm", source)
gc.freeze()  # or each child would copy the pages that its collector visits
for step in range(300):
    target = f"{scratch}/{step}"
    if task != "build":
        shutil.copytree(old, target)
    if os.fork() == 0:
        changes = itertools.count()
        def die(event, arguments):
            writes = event == "open" and {"w", "+"} & set(str(arguments[1]))
            writes = writes or event in ("os.rename", "os.remove", "os.rmdir", "os.truncate")
            if writes and next(changes) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die)
        WRITES[task](target, source)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != -signal.SIGKILL:
        print(step + 1)
        sys.exit(status)
sys.exit('The write never finished.')
"""


@pytest.fixture(params=WRITES)
def write(request, tmp_path, built):
    """A write's name, the collection before it, and its source."""
    task, source = request.param, make_source(tmp_path / "source", TITLES[:6], "fluent3d")
    if task == "sync":
        built = build(make_source(tmp_path / "followed"), tmp_path / "old").path
        make_source(tmp_path / "followed", TITLES[2:], extra=[("", "a horse", "")])
        shutil.copy(picture("bus", "fluent3d"), tmp_path / "followed" / "bus.webp")
    if task == "repair":
        built = shutil.copytree(built, tmp_path / "old")
        older = (built / "collection.json").read_bytes()
        Collection.open(built).add(picture("rose"))
        (built / "collection.json").write_bytes(older)
        (file := next(built.glob("text_features-*"))).write_bytes(flipped(file.read_bytes()))
    return task, VERSION_1 if task == "migrate" else built, source


def state(path):
    """All that a collection holds, read from every one of its files."""
    if not path.exists():
        return None
    if damage := check_collection(path).damage:
        return damage
    collection = Collection.open(path)
    hits = [collection.search("horse", k=99, find=side) for side in ("pictures", "texts")]
    return collection.items, [item.id for item in collection.items], hits


@posix
@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_collection_or_the_new(tmp_path, built, write):
    task, old, source = write
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "TMPDIR": str(tmp_path),
    }
    command = [sys.executable, "-c", KILLER, task, old, source, tmp_path]
    steps = int(subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    targets = [tmp_path / str(step) for step in range(steps)]
    states = list(map(state, targets))
    before, after = None if task == "build" else state(old), states[-1]
    switch = states.index(after)
    assert switch > 3 and states == [before] * switch + [after] * (steps - switch)
    # The next writer is not locked out, and clears what the dead one left.
    WRITES[task](targets[switch - 1], source)
    assert state(targets[switch - 1]) == after
    assert len(snapshot(targets[switch - 1])) == len(snapshot(built))


@pytest.mark.slow
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, monkeypatch, write):
    (task, old, source), fsync, states = write, os.fsync, []
    for step in count():
        target, writes = tmp_path / str(step), count()
        if task != "build":
            shutil.copytree(old, target)
        files, before = snapshot(target), state(target)

        def fill_up(handle, step=step, writes=writes):
            if next(writes) >= step:
                raise OSError(errno.ENOSPC, "No space left on device")
            fsync(handle)

        monkeypatch.setattr(os, "fsync", fill_up)
        with suppress(OSError):
            WRITES[task](target, source)
        states.append(state(target))
        if states[-1] == before:  # then it took no room either, but for work that can be resumed
            assert {f: data for f, data in snapshot(target).items() if ".partial" not in f.parts} == files
        if next(writes) <= step:
            break
    switch = states.index(states[-1])
    assert switch > 2 and states == [before] * switch + [states[-1]] * (len(states) - switch)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the open files in /proc")
@pytest.mark.slow
def test_every_write_works_where_open_files_cannot_be_moved_or_deleted(tmp_path, built, monkeypatch, write):
    task, old, source = write
    target, reader = tmp_path / "target", None
    monkeypatch.setattr(checked_file, "MOST_HELD_BYTES", 0)
    if task != "build":
        shutil.copytree(old, target)
        reader = None if task == "repair" else Collection.open(target)
    seen = reader and reader.search("horse")

    def as_on_windows(act):
        def refusing(*paths, **options):
            held = [Path(os.path.realpath(link)) for link in Path("/proc/self/fd").iterdir()]
            if any(file.is_relative_to(path) and file.name != ".lock" for file in held for path in paths):
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            act(*paths, **options)

        return refusing

    for name in ("unlink", "replace", "rename"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    WRITES[task](target, source)
    assert state(target) != state(old) and seen == (reader and reader.search("horse"))
    del reader
    Collection.open(target).remove(ids=[0])  # clears what could not be deleted before
    Collection.open(target).retrain()
    assert len(snapshot(target)) == len(snapshot(built))


@posix
@pytest.mark.slow
def test_a_write_that_the_system_cuts_short_is_one_message(folder):
    limit = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000));"
    program = f"from crossbits.cli import main; {limit} main(sys.argv[1:])"
    before = snapshot(folder)
    done = subprocess.run(
        [sys.executable, "-B", "-c", program, "add", folder, picture("rose")], capture_output=True, text=True
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert {file: data for file, data in snapshot(folder).items() if ".partial" not in file.parts} == before


@posix
@pytest.mark.slow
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


@pytest.mark.slow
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
@pytest.mark.parametrize("stored", [VERSION_1, VERSION_2], ids=["version1", "version2"])
@pytest.mark.slow
def test_harm_to_any_file_is_found_and_stops_only_what_needs_that_file(tmp_path, stored, harm):
    folder, spare = shutil.copytree(stored, tmp_path / "harmed"), ("codes", "tag", "means", "decl", "file_")
    for file, data in snapshot(folder).items():
        file.unlink() if harm == "delete" else file.write_bytes(data[:-2] if harm == "cut" else flipped(data))
        assert check_collection(folder).damage
        if stored == VERSION_2 and file.name.startswith(spare):
            assert best(Collection.open(folder), "bananas", labels="food").image == "food/banana.webp"
        else:
            with pytest.raises(ValueError, match="is damaged"):
                Collection.open(folder)
        file.write_bytes(data)


def test_harm_to_a_large_file_is_reported_when_that_part_is_read(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(checked_file, "MOST_HELD_BYTES", 0)
    for part in ("items", "records", "pictures", "thumbnails", "picture_features", "text_features", "model"):
        data = (file := next(folder.glob(f"{part}-*"))).read_bytes()
        file.write_bytes(flipped(data))
        with pytest.raises(ValueError, match="is damaged"):
            Collection.open(folder).save(tmp_path / "copy")
        file.write_bytes(data)


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 64]) + data[middle + 1 :]


@given(
    st.lists(st.integers(0, 3 * checked_file.BLOCK) | st.just(checked_file.BLOCK_DATA), max_size=5), st.data()
)
def test_any_part_of_a_checked_file_reads_as_it_was_appended(tmp_path_factory, sizes, data):
    folder, random = tmp_path_factory.mktemp("checked"), np.random.default_rng(0)
    extent, whole = checked_file.append(folder, checked_file.Extent.empty("part"), b""), b""
    for piece in map(random.bytes, sizes):
        checked_file.append(folder, extent, b"a change that failed")
        extent, whole = checked_file.append(folder, extent, piece), whole + piece
    start, stop = sorted(data.draw(st.integers(0, len(whole))) for _ in range(2))
    with patch.object(checked_file, "MOST_HELD_BYTES", 0):
        file = checked_file.CheckedFile(extent, (folder / "part").open("rb"), "it")
    assert file.read(start, stop) == whole[start:stop]


def test_a_newer_format_is_named_and_left_untouched(folder):
    collection = Collection.open(folder)
    (folder / "collection.json").write_text(json.dumps({"version": 4}))
    before = snapshot(folder)
    with pytest.raises(ValueError, match=r"newer format \(version 4\).*Upgrade"):
        collection.remove(ids=[0])
    assert snapshot(folder) == before
