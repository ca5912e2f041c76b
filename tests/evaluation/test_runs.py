import csv
import json

import numpy as np
import pytest

from crossbits import evaluation
from crossbits.hashing.registry import make_model


def test_a_result_is_the_mean_and_spread_of_seeded_runs(data):
    steps, fits = [], []
    results = evaluation.evaluate(
        data,
        ["UCMFH", "cca"],
        [8, 16],
        runs=3,
        seed=5,
        progress=lambda _, *step: steps.append(step),
        on_fit=lambda title, model, split: fits.append((title, model.n_bits, split.seed)),
    )
    values = []
    for seed in (5, 6, 7):
        split = evaluation.make_split(data, seed)
        model = evaluation.fit_on(make_model("ucmfh", n_bits=8, random_state=seed), data, split)
        values.append(evaluation.score(model, data, split, "per-modality")[1].value)
    assert (results[1].mean, results[1].std) == pytest.approx((np.mean(values), np.std(values, ddof=1)))
    assert [(one.method, one.protocol) for one in results[::4]] == [
        ("ucmfh", "per-modality"),
        ("cca", "per-modality"),
    ]
    assert steps == [(done, 12) for done in range(13)]
    assert fits == [
        (title, bits, seed) for title in ("ucmfh", "cca") for bits in (8, 16) for seed in (5, 6, 7)
    ]


def test_true_labels_score_well_and_shuffled_ones_at_chance(data):
    shuffled = evaluation.Dataset(data.views, np.random.default_rng(0).permutation(data.labels))
    for true, false in zip(
        *(evaluation.evaluate(one, bits=[16], runs=5) for one in (data, shuffled)), strict=True
    ):
        assert true.mean > 0.8
        assert false.mean == pytest.approx(false.chance, abs=0.03)


def test_a_protocol_that_falls_back_is_not_listed_twice(data):
    results = evaluation.evaluate(
        data, ["cca"], [8], runs=2, protocols=["unified", "per-modality"], metrics=["map", "map@5"]
    )
    assert [(one.metric, one.cutoff) for one in results] == [("mAP", None)] * 2 + [("mAP@5", 5)] * 2


def test_a_title_is_not_written_as_a_formula(data):
    results = evaluation.evaluate(data, {"=2+2": "cca", "CCA": "cca"}, [4], runs=2)
    rows = list(csv.DictReader(evaluation.to_csv(results).splitlines()))
    assert [rows[0]["method"], rows[0]["display_name"], rows[-1]["versus"]] == ["'=2+2"] * 3


def test_queries_with_no_label_are_counted_in_every_output(data):
    rows = np.arange(len(data))
    labels = np.where((rows < 3)[:, None], False, data.labels)
    results = evaluation.evaluate(
        evaluation.Dataset(data.views, labels, test=rows < 20), ["cca"], [4], runs=1
    )
    assert results[0].unlabelled_queries == 3
    for write in (evaluation.to_table, evaluation.to_latex):
        assert "no label, which score 0 in mAP and precision: 3 a run" in write(results)


def test_records_survive_json_and_csv(data):
    results = evaluation.sweep(data, make_model("ucmfh", n_bits=8), "n_bits", np.array([4, 12]), runs=1)
    assert [evaluation.Result(**record) for record in json.loads(evaluation.to_json(results))] == results
    rows = list(csv.DictReader(evaluation.to_csv(results).splitlines()))
    assert [(int(row["bits"]), float(row["mean"])) for row in rows] == [
        (one.value, one.mean) for one in results
    ]


def test_a_sweep_equals_setting_the_parameter_and_leaves_the_model_alone(data):
    model = make_model("ucmfh", n_bits=8)
    swept = evaluation.parameter_sensitivity(data, model, {"mu": [0.5], "gamma": [3.0]}, runs=1)
    direct = {"mu": make_model("ucmfh", mu=0.5), "gamma": make_model("ucmfh", gamma=3.0)}
    assert [(one.parameter, one.mean) for one in swept] == [
        (one.method, one.mean) for one in evaluation.evaluate(data, direct, [8], runs=1)
    ]
    assert model.get_params() == make_model("ucmfh", n_bits=8).get_params()


def test_training_size_searches_one_database_whatever_the_size(data):
    small, _, large, _ = evaluation.training_size(data, make_model("ucmfh", n_bits=16), [4, 1000], runs=2)
    assert (small.train_size, large.train_size, small.protocol) == (4, 180, "subset")
    assert small.chance == large.chance
    assert small.mean < large.mean


def test_convergence_gives_every_iteration_and_never_rises(data):
    objective = evaluation.convergence(
        data, make_model("ucmfh", n_bits=8), evaluation.make_split(data), n_iter=30
    )
    assert len(objective) == 30
    assert np.all(np.diff(objective) <= 1e-12)


def test_the_bi_lipschitz_bounds_hold_and_errors_shrink_with_bits(data):
    by_bits = [
        evaluation.lipschitz_errors(
            make_model("ucmfh", n_bits=bits, random_state=0).fit(data.views), data.views
        )
        for bits in (1, 16)
    ]
    for short, long in zip(*by_bits, strict=True):
        for errors in (short, long):
            assert np.all(
                errors.c1 * errors.feature_distances - errors.epsilon1 <= errors.latent_distances + 1e-9
            )
            assert np.all(
                errors.latent_distances <= errors.c2 * errors.feature_distances + errors.epsilon2 + 1e-9
            )
        assert long.epsilon1.mean() / long.c1 < 0.5 * short.epsilon1.mean() / short.c1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda data: evaluation.evaluate(data, ["lsh"]), "no method 'lsh'"),
        (lambda data: evaluation.evaluate(data, bits=[0]), "bits must be"),
        (lambda data: evaluation.evaluate(data, runs=0), "runs must be"),
        (lambda data: evaluation.evaluate(evaluation.Dataset(data.views), ["scmfh"]), "SCMFH needs labels"),
        (lambda data: evaluation.sweep(data, "ucmfh", "nu", [1]), "one of .*mu.*got 'nu'"),
        (lambda data: evaluation.sweep(data, "ucmfh", "mu", [-1]), "ucmfh at 64 bits: mu must be"),
        (lambda data: evaluation.convergence(data, "cca", evaluation.make_split(data)), "does not iterate"),
        (lambda data: evaluation.lipschitz_errors(make_model("cca"), data.views), "those of UCMFH"),
    ],
)
def test_a_mistake_is_named(data, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(data)
