import csv
import json
import re
from itertools import count

import numpy as np
import pytest

from crossbits import PLMH, UCMFH, Hasher, evaluation as ev
from crossbits.cli import console, main
from crossbits.collection import paired_features
from crossbits.evaluation import runs
from crossbits.evaluation.comparison import Choice, Comparison
from crossbits.evaluation.runs import saw_labels
from crossbits.hashing.registry import METHODS, make_model


class Stepping(Hasher):
    def __init__(self, n_bits=4):
        self.n_bits = n_bits

    def fit(self, views, labels=None, *, callback=None):
        for done in range(1, 11):
            self.objective_.append(1 / done)
            if callback:
                callback(done, 10, 1 / done)
        return self

    def project(self, features, view):
        return features[:, : self.n_bits]


@pytest.fixture
def command(capsys):
    def run(options, name="evaluate"):
        with pytest.raises(SystemExit) as ended:
            main([name, "sample", *f"--bits 8 --runs 1 --train-size 120 {options}".split()])
        out, err = capsys.readouterr()
        assert not ended.value.code, err
        return out, err

    return run


@pytest.mark.parametrize("method", METHODS)
def test_a_row_saw_labels_exactly_when_they_change_its_codes(data, method):
    few = data.take(np.arange(0, 240, 5))
    model = make_model(method, n_bits=4, random_state=0)
    true, shuffled = (
        model.fit(few.views, labels).project(few.views[0], 0)
        for labels in (few.labels, np.random.default_rng(0).permutation(few.labels))
    )
    assert saw_labels(model, few) != np.allclose(true, shuffled, atol=1e-4)


def test_an_own_class_saw_labels_unless_it_says_otherwise_or_there_are_none(data):
    class Unsupervised(Stepping):
        use_labels = False

    assert saw_labels(Stepping(), data)
    assert not saw_labels(Unsupervised(), data)
    assert not saw_labels(PLMH(), ev.Dataset(data.views))


def test_a_score_by_classes_gives_the_labels_and_one_by_items_does_not(command):
    out, err = command("--method plmh --method cvh --metric map@50 --metric recall@10 --json")
    paired = paired_features("sample")
    sample = ev.Dataset(paired.views, paired.labels, paired.groups)
    expected = [
        one
        for method in ("plmh", "cvh")
        for metric, labels in (("map@50", True), ("recall@10", False))
        for one in ev.evaluate(
            sample, make_model(method, use_labels=labels), 8, runs=1, train_size=120, metrics=metric
        )
    ]
    found = [(one["method"], one["saw_labels"], one["mean"]) for one in json.loads(out)]
    assert found == [(one.method, one.metric == "mAP@50", one.mean) for one in expected]
    assert "drawn at random" in err


def test_a_score_by_classes_drops_what_a_build_sets_to_find_single_items():
    built = Comparison([], [], encoder=paired_features("sample").encoder)
    by_items, by_classes = (built.model(Choice("kcmfh"), 8, by_classes=on) for on in (False, True))
    assert by_items.detail != by_classes.detail == make_model("kcmfh").detail


def test_the_command_names_rows_and_can_withhold_the_labels(command):
    out, _ = command("--method Plain=cvh --method cvh --param Plain.use_labels=false --csv")
    rows = [
        (row["method"], row["display_name"], row["saw_labels"]) for row in csv.DictReader(out.splitlines())
    ]
    assert rows[::2] == [("Plain", "Plain", "False"), ("cvh", "CVH", "True")]
    out, _ = command("--method cvh --param ridge=1,2 --json", "tune")
    assert json.loads(out)["test"][0]["saw_labels"]


def test_every_form_marks_labels_and_reconstructions_and_keeps_names_as_text(data):
    results = ev.evaluate(data, {"<b>Ours": UCMFH(), "SMH": "smh"}, [4], runs=2)
    assert [(one.saw_labels, one.reconstructed) for one in results[::2]] == [(False, False), (True, True)]
    assert re.search(r"^SMH\* .* yes ", ev.to_table(results), re.MULTILINE)
    assert re.search(r"^<b>Ours .* no ", ev.to_table(results), re.MULTILINE)
    assert r"& SMH$^{\mathrm{L}*}$ &" in ev.to_latex(results)
    assert "a reconstruction" in ev.to_latex(results)
    html = results._repr_html_()
    assert "&lt;b&gt;Ours" in html
    assert "<b>" not in html
    assert f"{results[0].chance:.3f}" in html
    assert isinstance(results, list)


def test_a_listed_method_keeps_its_name_in_records_and_shows_its_title(data):
    results = ev.evaluate(data, ["cca", Stepping()], [4], runs=1)
    names = [(one.method, one.display_name) for one in results[::2]]
    assert names == [("cca", "CCA + ITQ"), ("Stepping", "Stepping")]


def test_progress_comes_from_inside_a_fit_with_the_time_left(data, monkeypatch):
    seconds, stages = count(), []
    monkeypatch.setattr(runs, "time", type("Clock", (), {"monotonic": lambda: 30 * next(seconds)}))
    ev.evaluate(data, [Stepping()], runs=1, on_step=lambda *step: stages.append(step))
    assert stages[4] == ("Stepping, 4 bits, about 3 min left in this row", 400, 1000)
    assert stages[-2][0].endswith("about 30 s left in this row")


def test_a_piped_command_prints_that_progress(command, monkeypatch):
    monkeypatch.setattr(console, "_FIRST_LINE_SECONDS", 0)
    monkeypatch.setattr(console, "_LINE_SECONDS", 0)
    for name, options in (("evaluate", ""), ("tune", "--param mu=1")):
        assert len(set(re.findall(r"^(\d+)%: ", command(options, name)[1], re.MULTILINE))) > 3


@pytest.mark.parametrize(
    ("mistake", "name"),
    [
        (lambda data: ev.evaluate(data.views), "data"),
        (lambda data: ev.evaluate(data, {"Ours": UCMFH}), r"methods\['Ours'\].*class UCMFH"),
        (lambda data: ev.evaluate(data, [3]), "methods"),
        (lambda data: ev.evaluate(data, None), "methods"),
        (lambda data: ev.evaluate(data, [UCMFH(mu=1), UCMFH(mu=2)]), "methods holds one method twice"),
        (lambda data: ev.evaluate(data, bits="many"), "bits"),
        (lambda data: ev.evaluate(data, metrics=[50]), "metric"),
        (lambda data: ev.evaluate(data, protocols=[1]), "protocol"),
        (lambda data: ev.evaluate(data, seed="one"), "seed"),
        (lambda data: ev.evaluate(data, test_share="half"), "test_share"),
        (lambda data: ev.evaluate(data, progress=True), "progress"),
        (lambda data: ev.make_split(None), "data"),
        (lambda data: ev.fit_on("cca", data, ev.make_split(data)), "model"),
        (lambda data: ev.fit_on(UCMFH(), data, 0), "split"),
        (lambda data: ev.fit_on(UCMFH(), data.take(range(9)), ev.make_split(data)), "split names"),
        (lambda data: ev.score(UCMFH(), data, ev.make_split(data)), "model is not fitted"),
        (lambda data: ev.rankings(data, UCMFH(), ev.make_split(data)), "model"),
        (lambda data: ev.sweep(data, None, "mu", [1]), "model"),
        (lambda data: ev.tune(data, "ucmfh", ["mu"]), "grid"),
        (lambda data: ev.tune(data, "ucmfh", {"mu": 1}), r"grid\['mu'\]"),
        (lambda data: ev.tune("wiki", "ucmfh", {"mu": [1]}), "data"),
        (lambda data: ev.parameter_sensitivity(data, "ucmfh", "mu"), "grids"),
        (lambda data: ev.training_size(None, "ucmfh", [5]), "data"),
        (lambda data: ev.convergence(data, "ucmfh", 0), "split"),
        (lambda data: ev.lipschitz_errors(UCMFH(), data.views), "model is not fitted"),
        (lambda data: ev.Ranking([[1]], [[1]], [0], [0]), "query_codes"),
        (lambda data: ev.read_features(data), "source"),
        (lambda data: ev.read_features(b"", ["image"]), "names"),
        *(
            (lambda data, f=f: f([data]), "results")
            for f in (ev.to_table, ev.to_latex, ev.to_csv, ev.to_json)
        ),
    ],
)
def test_a_wrong_argument_is_named(data, mistake, name):
    # The name comes first, since a word such as "data" or "model" occurs somewhere in most messages.
    with pytest.raises(ValueError, match=f"^(The |Each of )?{name}"):
        mistake(data)


def test_convergence_takes_any_model_with_an_objective(data):
    assert ev.convergence(data, Stepping(), ev.make_split(data)) == [1 / done / 180 for done in range(1, 11)]
