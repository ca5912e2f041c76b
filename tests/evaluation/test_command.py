import csv
import json

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from crossbits import evaluation
from crossbits.cli.evaluate import evaluate


@pytest.fixture
def run(data, tmp_path):
    np.savez(tmp_path / "toy.npz", image=data.views[0], text=data.views[1], labels=data.labels)
    app = typer.Typer()
    app.command()(evaluate)

    def invoke(options, source=tmp_path / "toy.npz"):
        return CliRunner().invoke(app, [str(source), *options.split()], catch_exceptions=False)

    return invoke


def test_json_and_csv_hold_the_librarys_scores(run, data):
    options = "--bits 8 --runs 2 --seed 3 --protocol subset --metric map --test-share 0.4 --train-size 50"
    expected = evaluation.evaluate(
        data, bits=[8], runs=2, seed=3, protocols=["subset"], metrics=["map"], test_share=0.4, train_size=50
    )
    for records in (
        json.loads(run(f"{options} --json").stdout),
        csv.DictReader(run(f"{options} --csv").stdout.splitlines()),
    ):
        assert [float(record["mean"]) for record in records] == [result.mean for result in expected]


def test_the_table_names_protocol_cutoff_and_chance(run, data):
    lines = [
        " ".join(line.split())
        for line in run("--method ucmfh --method cca --bits 8 --runs 1").stdout.splitlines()
    ]
    first, second = evaluation.evaluate(data, ["cca"], [8], runs=1)
    assert "mAP@50, one run, on seeded random splits" in lines
    assert any(line.startswith(f"cca 8 per-modality {first.mean:.3f} {second.mean:.3f}") for line in lines)
    assert f"chance unified {first.chance:.3f} {second.chance:.3f}" in lines
    assert lines[-1] == "Scored per-modality, having no unified codes: cca."


def test_variables_can_be_named(run):
    record = json.loads(run("--variable words=text --variable photo=image --bits 8 --json").stdout)[0]
    assert (record["direction"], record["metric"]) == ("words-to-photo", "recall@10")


def test_a_source_is_scored_and_its_skipped_rows_are_reported(run, tmp_path):
    rng, rows = np.random.default_rng(0), ["image,text,label", "lost.png,a red square,red"]
    for item in range(24):
        colour = ("red", "green", "blue")[item % 3]
        pixels = rng.integers(60, size=(48, 48, 3)) + 190 * np.eye(3)[item % 3]
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{item}.png")
        rows.append(f"{item}.png,a {colour} square with {colour} specks,{colour}")
    (tmp_path / "items.csv").write_text("\n".join(rows))
    result = run("--bits 16 --metric precision@3 --json", tmp_path / "items.csv")
    assert "lost.png" in result.stderr
    for record in json.loads(result.stdout):
        assert record["train_size"] == 18
        assert record["mean"] > 0.8 > 2 * record["chance"]


@pytest.mark.parametrize(
    ("options", "message"),
    [("--variable image", "ROLE=NAME"), ("--json --csv", "not both"), ("--method x", "no method 'x'")],
)
def test_a_mistake_is_named(run, options, message):
    with pytest.raises(ValueError, match=message):
        run(options)
