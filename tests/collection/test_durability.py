"""Real processes, killed at each step of a write, and a disk that fills up."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from crossbits import Collection
from crossbits.collection import check_collection
from crossbits.collection.ingest import extraction
from crossbits.collection.store.database import TABLES
from tests.collection.damage import flipped, harm, sql
from tests.conftest import ROOT
from tests.sources import SAMPLE, TITLES, WRITES, best, build, make_source, picture, snapshot, write_table

VERSION_1, VERSION_2, VERSION_3 = (Path(__file__).parent / f"version{n}" / "classic" for n in (1, 2, 3))
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")

# One warm process forks a child for each step, which is stopped there. "kill" dies just before a change to
# the disk, or a statement of SQLite's. "cut" dies in the middle of a write, when a file reaches some size.
# For "full" that write fails, as on a full disk.
STOPPER = """
import gc, itertools, os, resource, shutil, signal, sqlite3, sys
import cv2
from tests.sources import WRITES

how, task, old, source, scratch = sys.argv[1:]
cv2.setNumThreads(0)  # its threads would not survive the fork
if task != "build":
    shutil.copytree(old, f"{scratch}/warm")
WRITES[task](f"{scratch}/warm", source)
gc.collect()  # a connection must not cross a fork
gc.freeze()  # or each child would copy the pages that its collector visits
changes, connect = itertools.count(), sqlite3.connect

def die_at_step(is_change):
    if is_change and next(changes) == step:
        os.kill(os.getpid(), signal.SIGKILL)

def on_event(event, arguments):
    writes = event == "open" and {"w", "+"} & set(str(arguments[1]))
    die_at_step(writes or event in ("os.rename", "os.remove", "os.rmdir", "os.truncate"))

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_trace_callback(lambda sql: die_at_step(sql == "COMMIT" or "INTO main.items" in sql))
    return connection

for step in range(300):
    target = f"{scratch}/{step}"
    if task != "build":
        shutil.copytree(old, target)
    if os.fork() == 0:
        if how == "kill":
            sys.addaudithook(on_event)
            sqlite3.connect = traced
        else:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (step * 25_000, step * 25_000))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if how == "cut" else signal.SIG_IGN)
        try:
            WRITES[task](target, source)
        except OSError:
            os._exit(28)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    if status != {"kill": -signal.SIGKILL, "cut": -signal.SIGXFSZ, "full": 28}[how]:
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
        Collection.open(built).add(picture("rose"))
        harm(built, "text_features")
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


def stopped(how, write, scratch):
    """Return the folders that a write has left, when it was stopped at each step and when it was not."""
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    (temporary := scratch / "temporary").mkdir()
    command = [sys.executable, "-c", STOPPER, how, *write, scratch]
    options = {"cwd": ROOT, "env": environment | {"TMPDIR": str(temporary)}, "stdout": subprocess.PIPE}
    steps = int(subprocess.run(command, check=True, **options).stdout)
    assert not list(temporary.glob("crossbits-*"))
    return [scratch / str(step) for step in range(steps)]


@posix
@pytest.mark.slow
@pytest.mark.parametrize("how", ["kill", "cut"])
def test_a_kill_at_any_step_leaves_the_old_collection_or_the_new(tmp_path, built, write, how):
    (task, old, source), targets = write, stopped(how, write, tmp_path)
    if (task, how) == ("add", "cut"):  # some died while the collection's own file was half changed
        assert any((target / "collection.sqlite-journal").exists() for target in targets)
    states = list(map(state, targets))
    before, after = None if task == "build" else state(old), states[-1]
    switch = states.index(after)
    assert switch > 3 and states == [before] * switch + [after] * (len(states) - switch)
    # The next writer is not locked out, and clears what the dead one left.
    WRITES[task](targets[switch - 1], source)
    assert state(targets[switch - 1]) == after
    assert len(snapshot(targets[switch - 1])) == len(snapshot(built))


@posix
@pytest.mark.slow
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, write):
    def files(folder):  # but for work that can be resumed
        return {file.name: data for file, data in snapshot(folder).items() if ".partial" not in file.parts}

    (task, old, _), (*failed, done) = write, stopped("full", write, tmp_path)
    before = (None, {}) if task == "build" else (state(old), files(old))
    assert len(failed) > 2 and state(done) != before[0]
    for target in failed:
        assert (state(target), files(target)) == before


def test_a_disk_that_is_found_full_only_when_the_file_is_synced_loses_nothing(folder, monkeypatch):
    def fill_up(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, collection = snapshot(folder), Collection.open(folder)
    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(OSError, match="No space"):
        collection.remove(ids=[0])
    assert snapshot(folder) == before and len(collection) == 12


@pytest.mark.skipif(sys.platform != "linux", reason="finds the open files in /proc")
@pytest.mark.slow
def test_every_write_works_where_open_files_cannot_be_moved_or_deleted(tmp_path, built, monkeypatch, write):
    task, old, source = write
    target, reader = tmp_path / "target", None
    if task != "build":
        shutil.copytree(old, target)
        reader = None if task == "repair" else Collection.open(target)
    assert task in ("build", "repair") or reader.search("horse")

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
    assert state(target) != state(old)
    if reader:  # which goes on, with what it had unless some of that has been deleted
        assert reader.search("cat") == Collection.open(old if task == "add" else target).search("cat")
    del reader
    Collection.open(target).remove(ids=[Collection.open(target).items[0].id])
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
        "die = lambda stage, done, _: 'Extracting' in stage and done >= 48 and os.kill(os.getpid(), 9);"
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
        sizes.append(len(reader := Collection.open(folder)))
        assert len(reader.search("horse", k=99)) == sizes[-1]
    assert [writer.returncode for writer in writers] == [0, 0] and sizes == sorted(sizes)
    assert len(Collection.open(folder)) == 12 + len(TITLES)


@pytest.mark.slow
def test_a_reader_never_fails_while_others_add_and_remove(folder):
    program = (
        "import sys; from crossbits import Collection\n"
        "for _ in range(8):\n"
        "    (own := Collection.open(sys.argv[1])).add(sys.argv[2])\n"
        "    own.remove(ids=[item.id for item in own.items if item.image and item.image in sys.argv[2]][-1:])"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", program, folder, picture(t)]) for t in ("rose", "tulip")
    ]
    reader = Collection.open(folder)
    while any(writer.poll() is None for writer in writers):
        assert 12 <= len(reader.search("horse", k=99)) <= 14
    assert [writer.returncode for writer in writers] == [0, 0] and len(reader) == 12


@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
@pytest.mark.parametrize(
    "stored", [VERSION_1, VERSION_2, VERSION_3], ids=["version1", "version2", "version3"]
)
@pytest.mark.slow
def test_harm_to_any_file_is_found_and_stops_only_what_needs_that_file(tmp_path, stored, harm):
    folder = shutil.copytree(stored, tmp_path / "harmed")
    spare = ("codes", "tag", "means", "decl", "file_", "departed", "manifest")
    for file, data in snapshot(folder).items():
        file.unlink() if harm == "delete" else file.write_bytes(data[:-2] if harm == "cut" else flipped(data))
        assert check_collection(folder).damage or (file.name, harm) == ("manifest-copy.bin", "delete")
        if stored != VERSION_1 and file.name.startswith(spare):
            assert best(Collection.open(folder), "bananas", labels="food").image == "food/banana.webp"
        else:
            with pytest.raises(ValueError, match="is damaged"):
                Collection.open(folder)
        file.write_bytes(data)


@pytest.mark.parametrize("how", ["flip", "delete", "page"])
@pytest.mark.parametrize("table", TABLES)
def test_harm_to_any_table_is_found_and_stops_only_what_needs_that_table(folder, tmp_path, table, how):
    expected = Collection.open(folder).search("bananas", k=99, labels="mammal")
    harm(folder, table, how)
    assert check_collection(folder).damage or (table, how) == ("file_notes", "delete")
    if table in ("codes", "tags", "spare_state", "file_notes") or (table, how) == ("state", "flip"):
        assert Collection.open(folder).search("bananas", k=99, labels="mammal") == expected
    else:
        with pytest.raises(ValueError, match="is damaged"):
            Collection.open(folder).save(tmp_path / "copy")


def test_a_newer_format_is_named_and_left_untouched(folder):
    collection = Collection.open(folder)
    sql(folder, "PRAGMA user_version = 5")
    before = snapshot(folder)
    for use in (lambda: collection.remove(ids=[0]), lambda: check_collection(folder, repair=True)):
        with pytest.raises(ValueError, match=r"newer format \(version 5\).*Upgrade"):
            use()
    assert snapshot(folder) == before
