import contextlib
import json
import re
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import scipy.io

from crossbits import UCMFH, evaluation
from crossbits.cli import main
from crossbits.evaluation.papers import experiments
from harness import DATA


@pytest.fixture
def reproduce(data, tmp_path, capsys, monkeypatch, in_this_process):
    monkeypatch.chdir(tmp_path)
    np.savez("toy.npz", image=data.views[0], text=data.views[1], labels=data.labels)

    def run(arguments):
        with pytest.raises(SystemExit) as ended:
            main(["reproduce", *arguments.split()])
        return ended.value.code, *capsys.readouterr()

    return run


def test_records_are_evaluates_on_the_papers_split_each_with_the_published_value(reproduce, data, tmp_path):
    _, out, err = reproduce("cmfh-table3 toy.npz --method ucmfh --method cca --bits 16 --runs 2 --json")
    records = json.loads(out)
    assert [(one["method"], one["published"]) for one in records[::2]] == [
        ("ucmfh (paper)", 0.2447),
        ("ucmfh (ours)", 0.2447),
        ("cca", None),
    ]
    expected = evaluation.evaluate(data, [UCMFH.preset("paper")], [16], runs=2, test_share=0.25)
    assert [(one["scores"], one["published"]) for one in records[:2]] == [
        (expected[0].scores, 0.2447),
        (expected[1].scores, 0.6116),
    ]
    assert "The paper's Wiki has 2,866 items" in err
    assert (tmp_path / "cmfh-table3/map-50_image-to-text.pdf").read_bytes()[:4] == b"%PDF"


@pytest.mark.slow
def test_a_figure_has_the_papers_curves(reproduce, tmp_path):
    reproduce("plmh-figure1 toy.npz --method cvh")
    drawn = {path.name for path in tmp_path.glob("plmh-figure1/*recall-by-radius_text*.pdf")}
    kinds = ("recall-by-radius", "precision-recall-by-radius")
    assert drawn == {f"{kind}_text-to-image_{bits}-bits.pdf" for kind in kinds for bits in (8, 16)}


def test_a_value_that_is_not_reached_is_marked(reproduce, data):
    assert "2 of 2 are reached" in reproduce("plmh-table1 toy.npz --method cvh --bits 8 --runs 1")[1]
    np.savez("noise.npz", image=data.views[0], text=data.views[1], labels=np.arange(240) % 20)
    out = reproduce("plmh-table1 noise.npz --method cvh --bits 8 --runs 1")[1]
    assert "[0.3342, not reached]" in out and "0 of 2 are reached" in out


@pytest.mark.slow
def test_a_sweep_has_a_published_value_only_at_the_papers_setting(reproduce, tmp_path):
    records = json.loads(reproduce("cmfh-figure7 toy.npz --method ucmfh --bits 16 --runs 1 --json")[1])
    assert {(one["parameter"], one["value"]) for one in records if one["published"]} == {
        ("mu", 100),
        ("gamma", 0.01),
    }
    assert all(one["parameters"][one["parameter"]] == one["value"] for one in records)
    assert len(list(tmp_path.glob("cmfh-figure7/*.pdf"))) == 4


@pytest.mark.parametrize(("name", "published"), [("cmfh-figure3", 0.9), ("cmfh-figure9", 50)])
def test_a_study_is_set_beside_the_papers_claim(reproduce, tmp_path, name, published):
    records = json.loads(reproduce(f"{name} toy.npz --method ucmfh --bits 8 --json")[1])
    assert {one["published"] for one in records} == {published}
    assert len(list(tmp_path.glob(f"{name}/*.pdf"))) == 1


def test_a_missing_file_or_name_is_asked_for(reproduce):
    assert "crossbits reproduce cmfh-table4 FILE" in reproduce("cmfh-table4")[2]
    status, _, err = reproduce("cmfh-table9")
    assert status == 1 and "cmfh-table3" in err
    assert len(reproduce("")[1].splitlines()) == len(experiments())


def test_every_row_of_a_paper_has_its_published_values_and_its_supervision():
    for name, experiment in experiments().items():
        comparison = experiment.comparison()
        for choice, bits in comparison.cases:
            assert len(experiment.published[choice.method][str(bits)]) == 2
            model = comparison.model(choice, bits, by_classes=True)
            if name.startswith("cmfh"):
                sees_labels = model.needs_labels or getattr(model, "use_labels", False)
                assert sees_labels == (choice.method in ("scm", "kshcv", "smh", "scmfh"))
            elif choice.method == "plmh":
                assert model.pair_share == 0.001


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "wiki").is_dir(), reason="needs the Wiki benchmark")
def test_ucmfh_as_printed_comes_near_the_papers_table_on_wiki(reproduce):
    out = reproduce(f"cmfh-table3 {DATA / 'wiki/wiki.mat'} --method ucmfh --bits 32 --runs 2 --json")[1]
    assert all(abs(one["mean"] - one["published"]) < 0.025 for one in json.loads(out)[:2])


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """Write a MATLAB file of doubles with a data set's shape, whose features give their classes away."""
    folder = tmp_path_factory.mktemp("made-up")

    def write(n_items, *widths):
        if not (path := folder / f"{n_items}.mat").exists():
            rng = np.random.default_rng(0)
            labels = np.eye(10)[rng.integers(10, size=n_items)]
            with path.open("wb") as file:
                scipy.io.savemat(file, {"LAll": labels})
                for name, width in zip(("IAll", "YAll"), widths, strict=True):
                    rows = rng.random((width, n_items), np.float32)
                    rows[:10] += 4 * labels.T
                    scipy.io.savemat(file, {name: rows.T.astype(np.float64)})
        return path

    yield write
    for path in folder.iterdir():
        path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "method"), [("cmfh-table4", "scm"), ("cmfh-table5", "ucmfh"), ("plmh-table2", "cvh")]
)
def test_the_large_sets_run_at_full_size_within_4_gb(made_up, tmp_path, name, method):
    arguments = f"-m crossbits reproduce {name} --runs 1 --bits 16 --method {method}".split()
    command, peak = [sys.executable, *arguments, made_up(*experiments()[name].shape)], 0
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
            time.sleep(0.1)
        out = process.stdout.read()
    print(f"Peak: {peak / 1e9:.2f} GB")
    assert process.returncode == 0 and 1e8 < peak < 4e9, peak
    assert re.search(r"16 +subset\S* +(0\.9|1\.0)", out), out
