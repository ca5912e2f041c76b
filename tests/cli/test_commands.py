import json
import os
import socket
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import faiss
import numpy as np
import pytest

from crossbits import Collection
from crossbits.cli.console import ProgressBar
from crossbits.ui.server import network_address
from tests.conftest import ROOT
from tests.sources import make_source, picture, write_table


def test_search_prints_the_librarys_hits_as_json(run):
    code, out, err = run("search", "--text", "horses zzyzx", "-k", 3, "--json")
    fields = ("rank", "image", "text", "labels", "distance", "id", "score", "stands_out")
    hits = Collection.sample().search("horse", k=3)
    assert code == 0 and "zzyzx" in err
    assert json.loads(out) == [
        {name: getattr(hit, name) for name in fields} | {"path": str(hit.path)} for hit in hits
    ]


@pytest.mark.parametrize(
    ("flags", "order"),
    [
        (["--no-rerank"], {"rerank": False}),
        (["--weighted"], {"rerank": False, "weighted": True}),
        (["--no-rerank", "--weighted"], {"rerank": False, "weighted": True}),
        (["--rerank", "--weighted"], {}),
    ],
)
def test_search_offers_each_order(run, flags, order):
    printed = json.loads(run("search", "--text", "rain", "--json", *flags)[1])
    assert [hit["score"] for hit in printed] == [
        hit.score for hit in Collection.sample().search("rain", **order)
    ]


def test_an_output_that_cannot_carry_a_caption_still_gets_the_rest():
    command = [sys.executable, "-m", "crossbits", "search", "--text", "horse"]
    environment = {**os.environ, "PYTHONIOENCODING": "cp437"}
    assert subprocess.run(command, env=environment, capture_output=True).stdout.count(b"\n") == 11


def test_a_named_collection_through_its_whole_life(run, tmp_path, home):
    source = make_source(tmp_path, extra=[("gone.png", "lost", "")])
    code, out, err = run("build", source, "my pets", "--named", "--bits", 16, "--method", "plmh")
    assert (code, out) == (0, "Added 12 items; 0 already there; 1 skipped.\n") and "row 14 (gone.png)" in err
    assert "my pets" in run("list")[1]
    assert (
        run("add", "my pets", write_table(tmp_path / "m.csv", [(picture("rose"), "rose \x1b[2J", "")]))[0]
        == 0
    )
    assert run("remove", "my pets", "horse.webp", "--id", 1)[1] == "Removed 2 items; 11 are left.\n"
    assert run("retrain", "my pets", "--method", "ucmfh")[1] == "Trained UCMFH with 16 bits for 11 items.\n"
    assert run("copy", "my pets", tmp_path / "pets.zip")[0] == run("delete", "my pets", "--yes")[0] == 0
    assert not list(home.iterdir())
    out = run("search", tmp_path / "pets.zip", "--image", picture("rose"), "--minus", "bus*0.2", "-k", 1)[1]
    assert "rose" in out.splitlines()[1] and "\x1b" not in out + run("show", tmp_path / "pets.zip")[1]


def test_plmh_learns_from_labels_only_when_asked(run, folder):
    for options, used in ((["--method", "plmh"], False), (["--labels"], True), (["--no-labels"], False)):
        assert run("retrain", folder, *options)[0] == 0
        assert Collection.open(folder).model.use_labels is used
    code, _, err = run("retrain", folder, "--method", "ucmfh", "--labels")
    assert code == 1 and "ucmfh has no parameter 'use_labels'" in err


def test_faiss_reads_exported_codes_as_they_are(run, tmp_path):
    assert run("export", "sample", tmp_path / "codes.npy")[0] == 0
    index = faiss.IndexBinaryFlat(256)
    index.add(np.load(tmp_path / "codes.npy"))
    (distances,), _ = index.search(Collection.sample().encode("rain"), 10)
    assert distances.tolist() == [hit.distance for hit in Collection.sample().search("rain", rerank=False)]
    assert len((tmp_path / "codes.csv").read_text().splitlines()) == index.ntotal + 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("search", "--text or --image"),
        ("search --text xyzzy", "No known word"),
        ("search --text caf\udce9", "UTF-8"),
        ("search --image nowhere.jpg", "missing"),
        ("search nowhere --text horse", "no collection"),
        ("nowhere", "no collection"),
        ("build nowhere.csv out", "does not exist"),
        ("build . out --method best", "ucmfh"),
        ("build . out --bits 0", "from 1 to 1024"),
        ("build . out --encoder clip", "siglip"),
        ("build . out", "no pictures"),
        ("add sample .", "read-only"),
        ("delete . --yes", "no collection"),
    ],
)
def test_a_mistake_is_one_message_and_a_failing_status(run, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    code, out, err = run(*arguments.split())
    assert (code, out) == (1, "") and cause in err and len(err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("build cp1252.csv collection", "(--overwrite"),
        ("build unclear.csv new", "(--image-column, --text-column"),
        ("build cp1252.csv new", "(--encoding"),
        ("add collection cp1252.csv", "(--encoding"),
        ("evaluate unknown.npz", "(--variable ROLE=NAME)"),
        ("search collection --text xyzzy", "(crossbits retrain)"),
        ("search collection --queries queries.txt", "(crossbits retrain)"),
    ],
)
def test_an_error_ends_with_its_remedy_on_the_command_line(run, folder, monkeypatch, arguments, hint):
    monkeypatch.chdir(folder.parent)
    Collection.open(folder).remove(ids=[0])  # a changed collection may learn new words by retraining
    horse, dog = picture("horse"), picture("dog")
    Path("cp1252.csv").write_text(f"image,text\n{horse},un café\n", encoding="cp1252")
    write_table(Path("unclear.csv"), [(horse, dog, "a horse", "a dog")], header="abcd")
    Path("queries.txt").write_text("xyzzy")
    np.savez("unknown.npz", a=np.eye(3), b=np.eye(3))
    code, _, err = run(*arguments.split())
    assert code == 1 and hint in err.splitlines()[-1]


def test_help_imports_no_numpy():
    program = (
        "import atexit, sys; atexit.register(lambda: print('numpy' in sys.modules)); import crossbits.cli"
    )
    command = [sys.executable, "-c", f"{program}; crossbits.cli.main(['evaluate', '--help'])"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "--codes" in printed and printed.endswith("False\n")


def test_the_progress_bar_follows_the_stages_and_comes_back_after_hiding(monkeypatch, capsys):
    for name, value in (("FORCE_COLOR", "1"), ("TERM", "xterm"), ("COLUMNS", "100")):
        monkeypatch.setenv(name, value)
    with ProgressBar() as progress:
        progress("Reading [a]", 9, 10)
        progress.hide()
        first = capsys.readouterr().err
        progress("Training", 1, 4)
    second = capsys.readouterr().err
    assert "Reading [a]" in first and "9/10" in first and "Training" in second and "25%" in second


@pytest.mark.slow
def test_the_wheel_searches_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        files = wheel.namelist()
    assert {name.partition("/")[0].partition("-")[0] for name in files} == {"crossbits"}
    needed = (
        "app.py",
        "pages/search.py",
        ".streamlit/config.toml",
        "assets/lessons/plmh.md",
        "sample_data/README.md",
    )
    assert {f"crossbits/_app/{name}" for name in needed} <= set(files)
    # -S leaves out the editable install's link to the checkout.
    paths = [str(tmp_path / "site"), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    program = f"import sys; sys.path += {paths}; from crossbits.cli import main; main()"
    command = [sys.executable, "-S", "-c", program, "search", "--text", "horse"]
    assert "Horse" in subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout


def test_the_server_asks_no_outside_host_for_its_address():
    program = """
import sys
from streamlit import config
from streamlit.web import bootstrap, cli
from streamlit.web.server.server_util import is_url_from_allowed_origins
from crossbits.ui import server

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        sys.exit(f"{event} {arguments}")

server.network_address = lambda: "192.0.2.7"
cli.main = lambda **_: None
sys.addaudithook(refuse)
server.main()
config.set_option("server.address", "0.0.0.0")
config.set_option("server.headless", True)
bootstrap._print_url(False)
assert not is_url_from_allowed_origins("http://another.invalid")
"""
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True)
    assert "Network URL: http://192.0.2.7:" in printed.stdout and "External" not in printed.stdout


@pytest.mark.parametrize(
    ("interfaces", "chosen"),
    [
        (
            {"docker0": "172.17.0.1", "down0": "10.0.0.2", "eth0": "169.254.0.3", "wlan0": "10.0.0.4"},
            "10.0.0.4",
        ),
        ({"vEthernet (WSL)": "172.20.0.1", "Wi-Fi": "10.0.0.4"}, "10.0.0.4"),
        ({"tun0": "10.8.0.2"}, "10.8.0.2"),
        ({}, None),
    ],
)
def test_the_printed_address_is_a_working_networks(monkeypatch, interfaces, chosen):
    interfaces = {"lo": "127.0.0.1", **interfaces}
    six = SimpleNamespace(family=socket.AF_INET6, address="fe80::1")
    addresses = {
        name: [six, SimpleNamespace(family=socket.AF_INET, address=four)] for name, four in interfaces.items()
    }
    states = {name: SimpleNamespace(isup=name != "down0") for name in interfaces}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: addresses)
    monkeypatch.setattr("psutil.net_if_stats", lambda: states)
    assert network_address() == chosen


def test_the_version_is_printed(run):
    assert run("--version") == (0, f"crossbits {version('crossbits')}\n", "")


def test_show_prints_the_ids_that_remove_takes(run, folder):
    assert run("remove", folder, "--item", 0)[0] != 0 and run("remove", folder, "--id", 0)[0] == 0
    id, name, *_ = run("show", folder)[1].splitlines()[0].split("\t")
    assert (id, name) == ("1", "dog.webp") and run("remove", folder, "--id", id)[0] == 0
    assert "dog.webp" not in run("show", folder)[1]


def test_the_table_says_which_hits_stand_out(run):
    header, *rows = run("search", "--text", "horse", "-k", 40)[1].splitlines()
    said = [row[header.index("stands_out") :].split()[0] for row in rows]
    assert said == ["yes" if hit.stands_out else "no" for hit in Collection.sample().search("horse", k=40)]
    assert set(said) == {"yes", "no"}
