"""Finding and downloading models, against a stand-in for the hub on loopback."""

import socket
import subprocess
import sys

import pytest

from crossbits.features import huggingface as downloads
from crossbits.features.huggingface import DEFAULT_MODEL, download, local_folder
from crossbits.utils.messages import hint_of, silent
from harness.mirror import COMMIT, hub_model, serving

NAMES = "model.safetensors config.json preprocessor_config.json tokenizer.json tokenizer_config.json"
FILES = {name: name.encode() for name in (*NAMES.split(), "spiece.model")}
COMMITS = {"some/model": COMMIT, DEFAULT_MODEL: downloads._REVISION}
WEIGHTS = f"some/model/resolve/{COMMIT}/model.safetensors"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    served = {}
    for model, commit in COMMITS.items():
        served |= hub_model(model, {**FILES, "pytorch_model.bin": b"a pickle"}, commit)
    with serving(served) as server:
        # First, so that this process imports the client with its usual settings.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(downloads, "_WAITS", (0, 0, 0))
        monkeypatch.delenv("HF_HUB_CACHE", raising=False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
        yield server


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def cached(tmp_path, model, names):
    """Lay files in the cache with no list of the model's files, as other programs do."""
    cache = tmp_path / "hub" / f"models--{model.replace('/', '--')}"
    (folder := cache / "snapshots" / COMMITS[model]).mkdir(parents=True)
    for name in names:
        (folder / name).write_bytes(FILES[name])
    if model != DEFAULT_MODEL:
        (cache / "refs").mkdir()
        (cache / "refs" / "main").write_text(COMMIT)
    return folder


@pytest.mark.slow
def test_a_download_reports_can_be_stopped_and_is_then_completed(hub, tmp_path):
    def stop(stage, done, total):
        if done:
            raise KeyboardInterrupt(total)

    hub.files |= hub_model("some/model", {"model.safetensors": bytes(40_000_000)})
    hub.faults[WEIGHTS] = ["stall"]
    with pytest.raises(KeyboardInterrupt, match="40"):
        download("some/model", stop)
    assert local_folder("some/model") is None and not list(tmp_path.rglob("*.incomplete"))
    folder = download("some/model", silent)
    assert (folder / "model.safetensors").stat().st_size == 40_000_000
    hub.asked.clear()
    assert download("some/model", stop) == folder and not hub.asked


@pytest.mark.parametrize("model", COMMITS)
def test_a_half_downloaded_model_gets_only_what_it_lacks(hub, tmp_path, model):
    folder = cached(tmp_path, model, ["model.safetensors", "config.json"])
    assert local_folder(model) is None
    assert download(model, silent) == folder and contents(folder) == FILES
    assert sum("/resolve/" in path for path in hub.asked) == len(FILES) - 2


@pytest.mark.parametrize("model", COMMITS)
def test_a_cached_model_needs_no_network_and_outlasts_a_prune(hub, tmp_path, model):
    folder = cached(tmp_path, model, FILES)
    assert download(model, silent) == folder and not hub.asked
    (unnamed := folder.with_name("b" * 40)).mkdir()
    subprocess.run([sys.executable, "-m", "huggingface_hub.cli.hf", "cache", "prune", "--yes"], check=True)
    assert contents(folder) == FILES and not unnamed.exists()


def test_finding_the_default_model_leaves_the_client_unimported(hub, tmp_path):
    cached(tmp_path, DEFAULT_MODEL, FILES)
    program = (
        "import sys; from crossbits.features.pretrained import PretrainedEncoder;"
        "assert PretrainedEncoder().is_fetched() and not {'httpx2', 'requests'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("path", "faults"),
    [
        ("api/models/some/model", [429, 503]),
        (f"api/models/some/model/tree/{COMMIT}", [503]),
        (WEIGHTS, [503]),
    ],
)
def test_a_busy_hub_is_waited_out(hub, path, faults):
    hub.faults[path] = list(faults)
    assert contents(download("some/model", silent)) == FILES and not hub.faults[path]


@pytest.mark.parametrize(
    ("faults", "cause"), [(["portal"], "sign-in page"), ([403], "answered 403"), ([503] * 4, "answered 503")]
)
def test_a_failed_file_is_not_kept_and_is_asked_for_again(hub, faults, cause):
    hub.faults[WEIGHTS] = list(faults)
    with pytest.raises(OSError, match=cause):
        download("some/model", silent)
    assert contents(download("some/model", silent)) == FILES


def test_the_token_is_asked_for_and_sent(hub, monkeypatch):
    hub.token = "made-up"
    monkeypatch.setenv("HF_TOKEN", "wrong")
    with pytest.raises(OSError, match=r"Check its name.*HF_TOKEN") as refusal:
        download(DEFAULT_MODEL, silent)
    assert hint_of(refusal.value) == "--model"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert contents(download(DEFAULT_MODEL, silent)) == FILES


@pytest.mark.parametrize("model", ["some/missing", "./no such folder"])
def test_a_wrong_name_says_what_to_do(hub, model):
    with pytest.raises(OSError, match=r"could not be downloaded\. Check its name") as refusal:
        download(model, silent)
    assert hint_of(refusal.value) == "--model"


def test_offline_mode_asks_nobody(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(OSError, match="HF_HUB_OFFLINE"):
        download(DEFAULT_MODEL, silent)
    assert not hub.asked


def test_a_network_fault_is_named(hub, broken_network, monkeypatch, capfd):
    url, message = broken_network
    monkeypatch.setenv("HF_ENDPOINT", url)
    with pytest.raises(OSError, match=message):
        download(DEFAULT_MODEL, silent)
    assert not capfd.readouterr().err


def test_a_silent_network_is_given_up(hub, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{mute.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1")
        with pytest.raises(OSError, match=r"timed out.*you are online"):
            download("some/model", silent)
