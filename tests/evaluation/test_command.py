import csv
import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from crossbits import evaluation
from crossbits.cli.evaluate import evaluate


@pytest.fixture
def run(data, tmp_path):
    np.savez(tmp_path / "toy.npz", image=data.views[0], text=data.views[1], labels=data.labels)
    app = typer.Typer()
    app.command()(evaluate)

    def stdout(options, source=tmp_path / "toy.npz"):
        return CliRunner().invoke(app, [str(source), *options.split()], catch_exceptions=False).stdout

    return stdout


def test_json_and_csv_hold_the_librarys_scores(run, data):
    options = "--bits 8 --runs 2 --seed 3 --protocol subset --metric map --test-share 0.4 --train-size 50"
    expected = evaluation.evaluate(
        data, bits=[8], runs=2, seed=3, protocols=["subset"], metrics=["map"], test_share=0.4, train_size=50
    )
    for records in (
        json.loads(run(f"{options} --json")),
        csv.DictReader(run(f"{options} --csv").splitlines()),
    ):
        assert [float(record["mean"]) for record in records] == [result.mean for result in expected]


def test_the_table_names_protocol_cutoff_and_chance(run, data):
    lines = [
        " ".join(line.split()) for line in run("--method ucmfh --method cca --bits 8 --runs 1").splitlines()
    ]
    first, second = evaluation.evaluate(data, ["cca"], [8], runs=1)
    assert "mAP@50, one run, on seeded random splits" in lines
    assert any(line.startswith(f"cca 8 per-modality {first.mean:.3f} {second.mean:.3f}") for line in lines)
    assert f"chance unified {first.chance:.3f} {second.chance:.3f}" in lines
    assert lines[-1] == "Scored per-modality, having no unified codes: cca."


def test_variables_can_be_named(run):
    record = json.loads(run("--variable words=text --variable photo=image --bits 8 --json"))[0]
    assert (record["direction"], record["metric"]) == ("words-to-photo", "recall@10")


@pytest.mark.parametrize(
    ("options", "message"),
    [("--variable image", "ROLE=NAME"), ("--json --csv", "not both"), ("--method x", "no method 'x'")],
)
def test_a_mistake_is_named(run, options, message):
    with pytest.raises(ValueError, match=message):
        run(options)
