import csv
import json
import shutil

import numpy as np
import pytest
import scipy.io
import typer
from PIL import Image
from typer.testing import CliRunner

from crossbits import UCMFH, evaluation
from crossbits.cli.evaluate import evaluate
from crossbits.collection import PairedFeatures, paired_features
from crossbits.collection.change.training import new_model, train
from crossbits.collection.sample import load_sample
from crossbits.evaluation.comparison import Choice, Comparison
from crossbits.hashing.registry import make_model

pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture
def run(data, tmp_path):
    np.savez(tmp_path / "toy.npz", image=data.views[0], text=data.views[1], labels=data.labels)
    app = typer.Typer()
    app.command()(evaluate)

    def invoke(options, source=tmp_path / "toy.npz"):
        arguments = [str(source), *options.split()] if source else options.split()
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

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
    assert f"chance per-modality {first.chance:.3f} {second.chance:.3f}" in lines


@pytest.mark.parametrize(
    ("options", "protocols"),
    [
        ("--method ucmfh --method cmfh", ["unified", "unified"]),
        ("--method ucmfh --method cca", ["per-modality", "per-modality"]),
        ("--method ucmfh --method cca --protocol unified", ["unified", "per-modality"]),
    ],
)
def test_rows_share_a_protocol_unless_one_is_named(run, data, options, protocols):
    records = json.loads(run(f"{options} --bits 8 --runs 1 --json").stdout)
    assert [record["protocol"] for record in records[::2]] == protocols
    words = options.split()
    listed = evaluation.evaluate(data, words[1:4:2], [8], runs=1, protocols=words[5:])
    assert [(one.protocol, one.mean) for one in listed] == [(one["protocol"], one["mean"]) for one in records]
    says_so = "Scored per-modality, having no unified codes: CCA + ITQ." in run(f"{options} --runs 1").stdout
    assert says_so == (len(set(protocols)) > 1)


def test_a_record_holds_the_parameters_that_give_its_score(run, data):
    record = json.loads(run("--preset paper --param gamma=0.1 --bits 8 --runs 1 --json").stdout)[0]
    assert {"gamma": 0.1, "rotate": False, "n_bits": 8}.items() <= record["parameters"].items()
    assert evaluation.evaluate(data, [UCMFH(**record["parameters"])], runs=1)[0].mean == record["mean"]


@pytest.fixture
def codes(data):
    """CCA's codes on the first random split, as a deep method's script would save them."""
    split = evaluation.make_split(data)
    model = evaluation.fit_on(make_model("cca", n_bits=8, random_state=0), data, split)
    arrays = {}
    for part, rows in (("q", split.test), ("r", split.train)):
        arrays[f"{part}_l"] = data.labels[rows].astype(np.int64)
        for view, name in enumerate(("img", "txt")):
            arrays[f"{part}_{name}"] = np.sign(model.project(data.views[view][rows], view))
    return arrays


def test_another_programs_codes_score_as_the_model_that_made_them(run, codes, tmp_path):
    scipy.io.savemat(tmp_path / "deep.mat", codes)
    np.savez(tmp_path / "bits.npz", **{name.replace("_img", "B"): rows.T > 0 for name, rows in codes.items()})
    named = f"--codes {tmp_path / 'bits.npz'} --variable q_img=qB --variable r_img=rB"
    for options in (f"--codes {tmp_path / 'deep.mat'}", named):
        records = json.loads(run(f"{options} --method cca --method ucmfh --runs 1 --json").stdout)
        assert [one["protocol"] for one in records[::2]] == ["per-modality", "per-modality", "given"]
        assert [(one["bits"], one["mean"]) for one in records[4:]] == [
            (8, one["mean"]) for one in records[:2]
        ]
        assert records[4]["saw_labels"] is None
    alone = json.loads(run(f"{named} --runs 1 --json", source=None).stdout)
    assert [one["mean"] for one in alone] == [one["mean"] for one in records[:2]]
    assert "not comparable" not in run(f"{named} --runs 1").stdout
    assert "not comparable: bits." in run(f"{named} --runs 1 --test-share 0.5").stdout


SAVED_FORMS = {
    "0/1 bytes, and a column of classes from 1": (
        lambda signs: (signs > 0).astype(np.uint8),
        lambda labels: labels.argmax(axis=1)[:, None] + 1.0,
    ),
    "booleans": (lambda signs: signs > 0, lambda labels: labels > 0),
    "transposed, and a vector of classes": (
        lambda signs: signs.T.astype(np.int8),
        lambda labels: labels.argmax(axis=1),
    ),
    "transposed labels": (lambda signs: signs.astype(np.float32), lambda labels: labels.T.astype(np.uint8)),
}


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_codes_score_the_same_however_they_were_saved(run, data, codes, tmp_path, form, suffix):
    of_codes, of_labels = SAVED_FORMS[form]
    saved = {name: (of_labels if name.endswith("_l") else of_codes)(rows) for name, rows in codes.items()}
    file = tmp_path / f"deep{suffix}"
    if suffix == ".mat":
        scipy.io.savemat(file, saved)
    else:
        np.savez(file, **saved)
    records = json.loads(run(f"--codes {file} --runs 1 --json", source=None).stdout)
    expected = evaluation.evaluate(data, ["cca"], [8], runs=1)
    assert [(one["bits"], one["mean"]) for one in records] == [(8, one.mean) for one in expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda codes: codes | {"q_txt": codes["q_txt"] / 2}, "±1 or 0/1.*0.5"),
        (
            lambda codes: codes | {"q_txt": codes["q_txt"][:, :5], "r_txt": codes["r_txt"][:, :5]},
            "one length",
        ),
        (lambda codes: {name: np.packbits(rows > 0, axis=1) for name, rows in codes.items()}, "unpack bytes"),
        (lambda codes: codes | {"q_l": codes["q_l"].argmax(axis=1)}, "r_l has 4 values an item, but q_l"),
        (lambda codes: codes | {"q_l": codes["q_l"][1:]}, "rows do not match"),
        (
            lambda codes: {name: rows for name, rows in codes.items() if name != "r_l"},
            "no variable r_l.*as in r_l=NAME",
        ),
    ],
)
def test_what_is_wrong_with_codes_is_named(run, codes, tmp_path, change, message):
    np.savez(tmp_path / "codes.npz", **change(codes))
    with pytest.raises(ValueError, match=message):
        run(f"--codes {tmp_path / 'codes.npz'}", source=None)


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


def split_source(folder, layout):
    """Write 18 training and 6 test pictures and 3 for validation. Only the test captions say "zebra"."""
    rng, tables = np.random.default_rng(0), {}
    for item in range(27):
        part, colour = (
            "train" if item < 18 else "test" if item < 24 else "val",
            ("red", "green", "blue")[item % 3],
        )
        name = f"{part}/{colour}/{item}.png" if layout == "folders" else f"pictures/{item}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(60, size=(48, 48, 3)) + 190 * np.eye(3)[item % 3]
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)
        text = f"a {colour} square with {'zebra' if part == 'test' else colour} specks"
        if layout == "folders":
            (folder / name).with_suffix(".txt").write_text(text)
        else:
            table, cell = (f"captions_{part}.csv", "") if layout == "tables" else ("items.csv", part.title())
            tables.setdefault(table, ["image,text,label,split"]).append(f"{name},{text},{colour},{cell}")
    for table, lines in tables.items():
        (folder / table).write_text("\n".join(lines))
    return shutil.make_archive(str(folder), "zip", folder) if layout == "column" else folder


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["folders", "tables", "column"])
def test_a_sources_own_split_is_kept_and_its_queries_teach_the_features_nothing(run, tmp_path, layout):
    source = split_source(tmp_path / "source", layout)
    done = run("--bits 8 --runs 1 --json", source)
    assert {(one["split"], one["train_size"]) for one in json.loads(done.stdout)} == {("standard", 18)}
    assert "own split gives the 6 queries" in done.stderr and "3 items are not used" in done.stderr
    paired = paired_features(source)
    assert [("zebra" in paired.item(row).text) for row in range(24)] == paired.dataset("").test.tolist()
    assert paired.encoder.unknown_words("zebra square") == ["zebra"]


@pytest.mark.slow
def test_a_training_item_that_shares_its_picture_with_a_query_is_left_out(run, tmp_path):
    source = split_source(tmp_path / "source", "folders")
    shutil.copy(source / "test/red/18.png", source / "train/red/0.png")
    assert json.loads(run("--bits 8 --runs 1 --json", source).stdout)[0]["train_size"] == 17
    record = json.loads(run("--bits 8 --runs 1 --test-share 0.25 --json", source).stdout)[0]
    assert (record["split"], record["train_size"]) == ("random", 20)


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
    paired, built = (
        PairedFeatures(corpus, corpus.pairs),
        train(corpus, new_model(corpus.encoder, "cca", 16, 0)),
    )
    model = Comparison([], [], encoder=corpus.encoder).model(Choice("cca"), 16, by_classes=False)
    scored = model.set_params(random_state=0).fit(paired.views)
    np.testing.assert_allclose(
        scored.project(paired.views[1], 1), built.model.project(paired.views[1], 1), atol=1e-3
    )
    table = run("--encoder siglip --method cca --bits 8 --runs 1 --train-size 50", "sample").stdout
    assert "on SigLIP trains them" in table
    assert "(CCA + ITQ: ridge=3.0, power=2.0, refine=12.0, with made-up pairs)" in table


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
