import json
import subprocess
import sys

import numpy as np
import pytest

from crossbits import UCMFH, load_model, save_model
from crossbits.collection.store import packing
from crossbits.hashing.registry import METHODS, make_model
from tests.collection.test_version1 import STORED
from tests.hashing.synthetic import make_views

VIEWS, LABELS = make_views(40)


def stored_names(file):
    with np.load(file) as arrays:
        return sorted(json.loads(arrays["json"].tobytes())["dict"]["fitted"]["dict"])


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_encodes_alike_and_keeps_version_1s_names(method, tmp_path):
    model, file = make_model(method, n_bits=8, random_state=0).fit(VIEWS, LABELS), tmp_path / "model.npz"
    save_model(model, file)
    loaded = load_model(file)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.encode_joint(VIEWS), model.encode_joint(VIEWS))
    if (first := STORED / "models" / f"{method}.npz").exists():
        assert stored_names(file) == stored_names(first)


@pytest.mark.slow
def test_a_model_opens_in_a_process_that_has_not_imported_its_method():
    program = "import sys, crossbits; print(crossbits.load_model(sys.argv[1]).title)"
    command = [sys.executable, "-c", program, STORED / "models" / "plmh.npz"]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout == "PLMH\n"


def test_an_unfitted_model_replaces_no_file(tmp_path):
    (tmp_path / "model.npz").write_bytes(b"kept")
    with pytest.raises(ValueError, match="not fitted"):
        save_model(UCMFH(), tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == b"kept"


@pytest.mark.parametrize("kind", ["empty", "words", "cut short", "other arrays", "pickle", "one array"])
def test_a_file_that_is_no_model_is_named(kind, tmp_path):
    file, whole = tmp_path / "model.npz", (STORED / "models" / "ucmfh.npz").read_bytes()
    with file.open("wb") as opened:
        opened.write({"words": b"words", "cut short": whole[:-100]}.get(kind, b""))
        if kind in ("other arrays", "pickle"):
            np.savez(opened, **({"json": np.array([{}])} if kind == "pickle" else {"x": np.ones(3)}))
        elif kind == "one array":
            np.save(opened, np.ones(3))
    with pytest.raises(ValueError, match=r"model\.npz is damaged, or is not a crossbits model"):
        load_model(file)


def test_a_missing_or_newer_file_is_told_apart_from_a_damaged_one(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError):
        load_model(tmp_path / "model.npz")
    with monkeypatch.context() as later:
        later.setattr(packing, "MODEL_VERSION", 2)
        save_model(UCMFH(4).fit(VIEWS), tmp_path / "model.npz")
    with pytest.raises(ValueError, match=r"newer format \(version 2\)"):
        load_model(tmp_path / "model.npz")
