import csv
import json
import sys

import numpy as np
import pytest
import scipy.stats
from threadpoolctl import threadpool_info, threadpool_limits

from crossbits import UCMFH, evaluation
from crossbits.baselines import CCAITQ, RandomCodes
from crossbits.cli import main
from crossbits.evaluation import Dataset, evaluate, make_split, to_latex, tune
from tests.docs import example

MORE_CLASSES = """
class Broken(SharedPCA):
    def fit(self, views, labels):
        return 1 / 0

class Interrupted(SharedPCA):
    def fit(self, views, labels):
        raise KeyboardInterrupt
"""


@pytest.fixture
def command(data, tmp_path, monkeypatch, capsys, in_this_process):
    np.savez(tmp_path / "toy.npz", image=data.views[0], text=data.views[1], labels=data.labels)
    (tmp_path / "mine.py").write_text(example("own-method.md", "class SharedPCA") + MORE_CLASSES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(name, options):
        with pytest.raises(SystemExit) as ended:
            main([name, "toy.npz", *f"--bits 8 --runs 2 {options}".split()])
        return ended.value.code, *capsys.readouterr()

    yield run
    sys.modules.pop("mine", None)


def means(results):
    return [one["mean"] if isinstance(one, dict) else one.mean for one in results]


def test_parameters_and_presets_reach_the_methods_they_name(command, data):
    options = (
        "--method ucmfh --method cca --preset paper --preset ours --param ridge=9 --param cca.ridge=0.001"
    )
    _, out, _ = command("evaluate", f"{options} --param view_weights=1,5 --json")
    shared = {"ridge": 9, "view_weights": (1, 5)}
    models = {
        "ucmfh (paper)": UCMFH.preset("paper", **shared),
        "ucmfh (ours)": UCMFH(**shared),
        "cca": CCAITQ(ridge=0.001),
    }
    expected = evaluate(data, models, [8], runs=2)
    assert [(one["method"], one["mean"]) for one in json.loads(out)] == [(r.method, r.mean) for r in expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--param mu", "NAME=VALUE"),
        ("--param nu=1", "no parameter 'nu': ucmfh has"),
        ("--param plmh.mu=1", "which no --method names"),
        ("--param n_bits=4", "--bits"),
        ("--param mu=lots", "mu must be"),
        ("--method cca --preset paper", "None of these methods has presets"),
        ("--method absent:Class", "No module named 'absent'"),
        ("--method mine:Absent", "has no attribute 'Absent'"),
        ("--method os:getcwd", "not a subclass"),
    ],
)
def test_a_mistake_is_one_message(command, options, message):
    status, out, err = command("evaluate", options)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("bad", "kept", "message"),
    [
        ("Broken", {"mine.py:SharedPCA", "cca"}, "ZeroDivisionError: division by zero (mine, line "),
        ("Interrupted", {"mine.py:SharedPCA"}, "Interrupted"),
    ],
)
def test_finished_rows_outlive_a_failure_or_an_interruption(command, bad, kept, message):
    status, out, err = command(
        "evaluate", f"--method mine.py:SharedPCA --method mine:{bad} --method cca --json"
    )
    assert status != 0
    assert {one["method"] for one in json.loads(out)} == kept
    assert message in err


def test_the_interval_is_the_paired_t_interval(data):
    ours, _, random, _ = evaluate(data, ["ucmfh", "random"], [8], runs=4)
    interval = scipy.stats.ttest_rel(random.scores, ours.scores).confidence_interval()
    assert (random.versus, ours.versus) == ("ucmfh", "random")
    assert [random.difference - random.margin, random.difference + random.margin] == pytest.approx(interval)
    assert not random.is_within_noise


def test_two_seeds_of_chance_are_called_noise(data):
    class Reversed(RandomCodes):
        def project(self, features, view):
            return super().project(features[:, ::-1], view)

    results = evaluate(data, {"a": Reversed(), "b": RandomCodes()}, [8], runs=5)
    assert evaluation.to_table(results).count("(noise)") == 4
    assert to_latex(results).count(r"$^\dagger$") == 2


def test_latex_has_the_papers_shape_with_the_best_in_bold_and_names_as_text(data):
    results = evaluate(data, {"50% & my_own": UCMFH(), "poor": UCMFH(gamma=1e4, max_iter=1)}, [4, 8], runs=1)
    lines = to_latex(results).splitlines()
    first = next(line for line in lines if line.startswith("image-to-text"))
    assert first.split(" & ")[1] == r"50\% \& my\_own"
    assert r"Task & Method & 4 bits & 8 bits \\" in lines
    assert r"\caption{mAP@50, unified protocol, one run, on seeded random splits. The best" in lines[2]
    for bits in (4, 8):
        best = max(one.mean for one in results if (one.bits, one.direction) == (bits, "image-to-text"))
        assert rf"\textbf{{{best:.4f}}}" in "".join(lines)
    assert [line for line in lines if line.endswith("rule")] == [
        r"\toprule",
        *[r"\midrule"] * 2,
        r"\bottomrule",
    ]


@pytest.mark.slow
def test_figures_are_vector_files_with_their_numbers(command, data, tmp_path):
    assert command("evaluate", "--method ucmfh --figures out/deep")[0] == 0
    stem = tmp_path / "out/deep/precision-recall_image-to-text_8-bits"
    assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    split = make_split(data)
    curves = evaluation.rankings(evaluation.fit_on(UCMFH(8, random_state=0), data, split), data, split)[
        0
    ].curves()
    rows = csv.DictReader(stem.with_suffix(".csv").read_text().splitlines())
    assert [float(row["Precision"]) for row in rows] == curves.precision_at_recall.tolist()


def test_tuning_never_sees_the_test_queries(data):
    is_test = np.isin(np.arange(len(data)), make_split(data).test)
    spoiled = [np.where(is_test[:, None], -view, view) for view in data.views]
    grid = {"max_iter": [1, 20], "hash_function": ["w", "ridge"]}
    clean, other = (
        tune(Dataset(views, data.labels), UCMFH(8), grid, runs=2) for views in (data.views, spoiled)
    )
    assert means(clean.validation) == means(other.validation)
    assert max(means(other.test)) < 0.3 < min(means(clean.test))
    by_setting = np.reshape(means(clean.validation), (4, 2)).mean(axis=1)
    assert {one.method for one in clean.test} == {clean.validation[2 * by_setting.argmax()].method}


def test_the_tune_command_leaves_out_what_cannot_train(command):
    status, out, err = command("tune", "--method mine:SharedPCA --param n_directions=0,1,4 --json")
    assert (status, json.loads(out)["parameters"]) == (0, {"n_directions": 4})
    assert "Left out n_directions=0" in err


def test_the_docs_grid_search_runs(data):
    names = {"images": data.views[0], "texts": data.views[1], "labels": data.labels}
    exec(example("evaluation.md", "GridSearchCV("), names)
    assert names["search"].best_params_ == {"gamma": 0.01}
    assert names["search"].best_score_ > 0.7


def test_a_first_fits_costs_are_not_timed_and_small_fits_get_one_thread(data):
    elapsed, threads = [0.0], set()

    class Compiles(CCAITQ):
        def fit(self, views, labels):
            elapsed[0] += 1 if elapsed[0] else 100
            # OpenCV brings a BLAS of its own, which no fit calls, and which an earlier test may have loaded.
            pools = [pool for pool in threadpool_info() if "opencv" not in pool["filepath"]]
            threads.update(pool["num_threads"] for pool in pools if pool["user_api"] == "blas")
            return super().fit(views, labels)

    with threadpool_limits(2):
        results = evaluate(data, {"slow": Compiles(8)}, runs=2, clock=lambda: elapsed[0])
    assert (results[0].train_seconds, threads) == (1, {1})
