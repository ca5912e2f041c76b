import csv
import json

import numpy as np
import pytest
import scipy.io
import typer
from PIL import Image
from typer.testing import CliRunner

from crossbits import UCMFH, evaluation
from crossbits.cli.evaluate import evaluate
from crossbits.collection import Paired, paired_features
from crossbits.collection.change.training import new_model, train
from crossbits.collection.sample import load_sample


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
    assert any(
        line.startswith(f"CCA + ITQ 8 per-modality {first.mean:.3f} {second.mean:.3f}") for line in lines
    )
    assert f"chance unified {first.chance:.3f} {second.chance:.3f}" in lines
    assert lines[-1] == "Scored per-modality, having no unified codes: CCA + ITQ."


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


def test_a_collection_is_scored_with_the_settings_that_a_build_uses(run):
    paired = paired_features("sample")
    data = evaluation.Dataset(paired.views, paired.labels, paired.groups)
    for flag, model in (("", UCMFH(view_weights=(1, 10))), ("--library-defaults", UCMFH())):
        result = run(f"--bits 16 --runs 1 --train-size 100 --json {flag}", "sample")
        expected = evaluation.evaluate(data, {"": model}, [16], runs=1, train_size=100)
        assert [record["mean"] for record in json.loads(result.stdout)] == [one.mean for one in expected]
        assert ("view_weights=(1.0, 10.0)" in result.stderr) == (not flag)


def test_in_a_shared_space_the_scored_model_is_the_built_one(run):
    corpus = load_sample("siglip").corpus.only(np.arange(0, 1246, 12))
    paired, built = Paired(corpus, corpus.pairs), train(corpus, new_model(corpus.encoder, "cca", 16, 0))
    scored = paired.model_as_built("cca", 16).fit(paired.views)
    np.testing.assert_allclose(
        scored.project(paired.views[1], 1), built.model.project(paired.views[1], 1), atol=1e-3
    )
    table = run("--encoder siglip --method cca --bits 8 --runs 1 --train-size 50", "sample").stdout
    assert "on SigLIP trains them (CCA + ITQ: ridge=3.0, power=2.0, refine=12.0, with made-up pairs)" in table


def test_an_unused_variable_is_named_beside_json(run, data, tmp_path):
    np.savez(tmp_path / "kinds.npz", image=data.views[0], text=data.views[1], kind=data.labels)
    done = run("--runs 1 --bits 8 --json", tmp_path / "kinds.npz")
    assert json.loads(done.stdout)[0]["metric"] == "recall@10" and "labels=kind" in done.stderr


def test_a_folder_of_mat_files_scores_as_one_file_does(run, data, tmp_path):
    (tmp_path / "toy").mkdir()
    for name, rows in zip(["IAll", "YAll", "LAll"], [*data.views, data.labels], strict=True):
        scipy.io.savemat(tmp_path / "toy" / f"{name}.mat", {name: rows})
    found, expected = run("--runs 1 --json", tmp_path / "toy"), run("--runs 1 --json")
    assert json.loads(found.stdout)[0]["mean"] == json.loads(expected.stdout)[0]["mean"]


@pytest.mark.parametrize(
    ("options", "message"),
    [("--bits 3000000", "at most 8,192, got 3,000,000"), ("--runs 1000000", "at most 10,000, got 1,000,000")],
)
def test_a_size_past_the_limit_is_refused_before_the_source_is_read(run, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run(options, tmp_path / "absent.npz")
