import io
import json
import re
import runpy
import zipfile
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from crossbits import Collection, load_model
from crossbits.evaluation import Dataset, fit_on, make_split, score
from crossbits.hashing.registry import METHODS, make_model
from crossbits.ui.app import PAGES
from crossbits.ui.lessons.common import sample_inputs
from crossbits.ui.playground import export, runs, sweep
from crossbits.ui.playground.controls import is_idle, stops
from crossbits.ui.playground.data import RunInputs, toy_inputs
from crossbits.ui.playground.export import bundle
from crossbits.ui.playground.live_query import LiveQuery
from crossbits.ui.playground.run_map import Plane, map_data, recording
from crossbits.ui.playground.scores import show_bits
from crossbits.ui.shared.methods import PARAMETERS
from crossbits.ui.shared.settings import url_text
from tests.sources import SAMPLE, build, make_source, picture, write_table
from tests.ui.pages import html, labelled, mostly_slow, notices, press, rerun, url, visit, warnings

EVERY_METHOD = mostly_slow(METHODS, "ucmfh", "plmh")


def parameters(method):
    return sorted(make_model(method).get_params().keys() - {"random_state"})


def extreme(method, name, end):
    value = url_text([value for value in stops(method, name) if value is not None][end])
    return {"weight0": value, "weight1": value} if name == "view_weights" else {name: value}


def scores(app):
    return [float(metric.value) for metric in app.metric]


def controls(app):
    return {widget.label.split(":")[0] for widget in (*app.select_slider, *app.selectbox, *app.toggle)}


# Settings under which none of a method's controls is idle.
ALL_COUNT = {method: {"hash_function": "kernel"} for method in ("ucmfh", "cmfh", "scmfh")}
ALL_COUNT |= {"plmh": {"pair_share": 0.1}}


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_every_parameter_has_a_control_and_a_line(method):
    app = visit("playground", data="blobs", method=method, size=50, more="on", **ALL_COUNT.get(method, {}))
    assert {PARAMETERS[name]["label"] for name in parameters(method)} | {"Seed", "Training size"} <= controls(
        app
    )
    assert len(app.sidebar.caption) >= len(parameters(method)) + 2 and len(scores(app)) == 2


def idle_cases():
    for name, described in PARAMETERS.items():
        for case in described.get("idle", ()):
            facts = {"method": [method for method in METHODS if name in parameters(method)], **case}
            for values in product(*facts.values()):
                given = dict(zip(facts, values, strict=True))
                method, function = given["method"], given.get("hash_function")
                if function is None or function in stops(method, "hash_function"):
                    yield pytest.param(name, given, id=f"{name} {values}")


@pytest.mark.parametrize(("name", "case"), list(idle_cases()))
def test_a_control_that_is_left_out_changes_nothing(name, case):
    given, data = dict(case), toy_inputs("rings").data
    method, labelled = given.pop("method"), given.pop("labelled", "all")
    inputs = RunInputs(Dataset(data.views, None if labelled == "none" else data.labels))
    given = {"n_bits": 3, **ALL_COUNT.get(method, {}), **given}
    assert is_idle(method, name, given, inputs)
    first, *others = (
        runs.run(inputs, runs.Setup(method, {**given, name: value}, 40)) for value in stops(method, name)
    )
    for other in others:
        np.testing.assert_allclose(other.projections, first.projections, atol=1e-9)
        np.testing.assert_allclose(other.model.objective_, first.model.objective_)
    # The page decides from the controls that it has drawn so far.
    order = sorted(PARAMETERS, key=lambda one: not PARAMETERS[one].get("main"))
    assert all(order.index(fact) < order.index(name) for fact in case.keys() & PARAMETERS.keys())


def test_an_idle_control_is_named_and_comes_back_with_a_links_value():
    app = visit("playground", data="blobs", hash_function="ridge", kernel_width=2, more="on")
    assert "Kernel width" not in controls(app) and not notices(app)
    assert any(caption.value.endswith("these settings: Kernel width.") for caption in app.caption)
    rerun(labelled(app.selectbox, "Hash function").select("kernel"))
    assert labelled(app.select_slider, "Kernel width").value == "2"


def drawn_scores(trained):
    """Score and draw as the page does, without the page."""
    show_bits(trained, "unified")
    hits = LiveQuery("", trained.split.test[0], 0).hits(trained, "unified", k=6)
    assert json.dumps(map_data(trained, trained, 1, hits, 1), allow_nan=False)
    return trained.scores("unified")


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_each_parameters_extreme_positions_give_the_librarys_scores(method):
    for name, end in product(parameters(method), (0, -1)):
        value = [value for value in stops(method, name) if value is not None][end]
        given = {"n_bits": 4, name: (value, value) if name == "view_weights" else value}
        setup = runs.Setup(method, given, train_size=20)
        if given.get("view_weights") == (0, 0):
            with pytest.raises(ValueError, match="At least one of view_weights"):
                runs.run(toy_inputs("rings"), setup)
        else:
            trained = runs.run(inputs := toy_inputs("rings"), setup)
            assert drawn_scores(trained) == score(trained.model, inputs.data, trained.split, "unified"), given


@pytest.mark.parametrize("end", [0, -1])
@pytest.mark.parametrize("method", EVERY_METHOD)
def test_all_extremes_at_once_give_scores_unless_no_view_has_weight(method, end):
    url = {key: value for name in parameters(method) for key, value in extreme(method, name, end).items()}
    app = visit("playground", method=method, size=5, **url)
    if url.get("weight0") == "0":
        assert "At least one of view" in warnings(app)
    else:
        assert len(scores(app)) == 2 and not app.warning


def test_an_impossible_combination_is_explained_in_place():
    app = visit("playground", data="blobs", mu=0, hash_function="w")
    assert "W is zero when mu is 0" in warnings(app)
    assert scores(rerun(labelled(app.select_slider, "mu").set_value("1")))


def test_a_mangled_link_gives_the_defaults_and_says_so():
    mangled = {"n_bits": "-3", "mu": "nan", "step": "9" * 30, "item": "²", "seed": "x", "method": "<b>"}
    app = visit("playground", data="blobs", **mangled)
    assert scores(app) == scores(visit("playground", data="blobs"))
    assert notices(app).count("is not on offer") == len(mangled)


def test_a_links_largest_training_size_is_all_of_them():
    app = visit("playground", size=len(make_split(sample_inputs().data, 0).database))
    assert not notices(app) and scores(app) == scores(visit("playground", size="auto"))


def test_only_a_change_to_training_trains_again(monkeypatch):
    app, fits, fit_on = visit("playground", data="blobs", seed=41), [], runs.fit_on
    monkeypatch.setattr(runs, "fit_on", lambda *given, **more: fits.append(given) or fit_on(*given, **more))
    rerun(labelled(app.selectbox, "Protocol").select("unseen"))
    rerun(labelled(app.select_slider, "Show the boundary").set_value("2"))
    assert not fits
    app.query_params["step"] = "1"
    rerun(app)
    assert [model.max_iter for model, *_ in fits] == [1]


def test_anchors_bend_the_boundary_that_rings_need():
    line, bent = (scores(visit("playground", data="rings", method="plmh", n_anchors=n)) for n in (1, 50))
    assert min(bent) > max(line) + 0.1


def test_pins_show_the_settings_that_differ_and_a_sweep_draws_a_curve():
    app = visit("playground", data="blobs", size=50)
    for bits in ("4", "16"):
        rerun(labelled(app.select_slider, "Bits").set_value(bits))
        rerun(labelled(app.button, "Pin this run").click())
    pinned = app.dataframe[0].value
    assert pinned["n_bits"].tolist() == ["4", "16"] and "gamma" not in pinned
    app = visit("playground", data="blobs", size=50, sweep="n_bits")
    assert '"128"' in app.get("plotly_chart")[-1].proto.spec


@pytest.mark.parametrize(
    ("move", "column", "expected"),
    [
        ({"words": "4"}, "visual words", ["as built", "4"]),
        ({"topics": "2"}, "topics", ["as built", "2"]),
        pytest.param(
            {"encoder": "siglip"}, "features", ["Extended SIFT and LDA", "SigLIP"], marks=pytest.mark.slow
        ),
    ],
)
def test_pins_show_a_move_away_from_the_default_features(move, column, expected):
    app = press(visit("playground", size=200), "Pin this run")
    app.query_params.update(move)
    assert press(rerun(app), "Pin this run").dataframe[0].value[column].tolist() == expected


@pytest.mark.parametrize(
    "url", [{"words": 4, "topics": 2}, pytest.param({"encoder": "siglip"}, marks=pytest.mark.slow)]
)
def test_other_features_change_the_scores(url):
    assert scores(visit("playground", size=200, **url)) != scores(visit("playground", size=200))


def test_an_uploaded_feature_file_is_trained_on_and_a_bad_one_is_explained():
    data, file = toy_inputs("blobs").data, io.BytesIO()
    np.savez(file, image=data.views[0], text=data.views[1], labels=data.labels)
    app = visit("playground", data="file")
    rerun(app.file_uploader[0].set_value(("mine.npz", file.getvalue(), "application/zip")))
    assert min(scores(app)) > 0.8
    rerun(app.file_uploader[0].set_value(("mine.npz", b"not arrays", "application/zip")))
    assert app.warning and not app.metric


def reproduced(trained, protocol, folder):
    zipfile.ZipFile(io.BytesIO(bundle(trained, protocol))).extractall(folder)
    return runpy.run_path(str(folder / "reproduce.py"))["model"]


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_the_downloaded_program_trains_the_same_model(method, tmp_path):
    inputs = toy_inputs("blobs")
    trained = runs.run(inputs, runs.Setup(method, {"n_bits": 12}, train_size=100, seed=3))
    rows = inputs.data.views[0]
    for model in (reproduced(trained, "unified", tmp_path), load_model(tmp_path / "model.npz")):
        np.testing.assert_array_equal(model.encode(rows, 0), trained.model.encode(rows, 0))


@pytest.mark.parametrize(
    "link",
    [
        {},
        pytest.param(
            {"encoder": "siglip", "method": "scmfh", "protocol": "unseen", "step": 2}, marks=pytest.mark.slow
        ),
        {"topics": 5, "preset": "paper", "weight1": 3},
        {"data": "rings", "method": "plmh", "step": 5},
        {"data": "file"},
        {"data": "file", "protocol": "per-modality"},
        pytest.param({"collection": "mine"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_downloaded_program_prints_the_pages_scores(link, home, tmp_path, monkeypatch, capsys):
    downloads = []
    monkeypatch.setattr(export.st, "download_button", lambda label, make, *_, **__: downloads.append(make))
    if link.get("collection"):
        rows = [
            (picture(row["title"]), row["text"], row["label"]) for row in SAMPLE if row["style"] == "noto"
        ]
        build(write_table(tmp_path / "items.csv", rows[::10]), home / "mine")
    app = visit("playground", **link, seed=2, tab="keep")
    if link.get("data") == "file" and "protocol" in link:  # a training set inside the database
        data, file = toy_inputs("blobs").data, io.BytesIO()
        parts = {"tr": slice(0, 400, 3), "db": slice(400), "te": slice(400, None)}
        arrays = dict(zip("ITL", [*data.views, data.labels], strict=True))
        np.savez(file, **{f"{stem}_{end}": arrays[stem][parts[end]] for stem in arrays for end in parts})
        rerun(app.file_uploader[0].set_value(("mine.npz", file.getvalue(), "application/zip")))
    elif link.get("data") == "file":  # three views with awkward names, groups, and no labels
        views, file = toy_inputs("blobs").data.views, io.BytesIO()
        np.savez(file, a=views[0], b=views[1], c=views[0] + views[1], g=np.arange(600) // 2)
        rerun(labelled(app.text_input, "Variables").set_value('it"s=a, b\\=b, {c}=c, groups=g'))
        rerun(app.file_uploader[0].set_value(("mine.npz", file.getvalue(), "application/zip")))
    zipfile.ZipFile(io.BytesIO(downloads[-1]())).extractall(tmp_path / "empty")
    runpy.run_path(str(tmp_path / "empty" / "reproduce.py"))
    shown = [metric.value for metric in app.metric] + [m.proto.delta_description[-5:] for m in app.metric]
    assert re.findall(r": (\d\.\d{3}) ", capsys.readouterr().out) == shown != []


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_a_fit_that_reuses_an_earlier_ones_stages_is_the_fresh_fit(method):
    inputs = toy_inputs("rings")
    moves = {"scaling": "none", "whiten": 1.0, "n_anchors": 5, "n_neighbors": 2, "ridge": 10.0, "tol": 0.0001}
    for change in [
        {},
        *({name: value} for name, value in moves.items() if name in parameters(method)),
        {"n_bits": 5},
    ]:
        setup = runs.Setup(method, {"n_bits": 4, **change}, train_size=60, seed=7)
        trained = runs.run(inputs, setup)
        fresh = fit_on(setup.model(inputs), inputs.data, trained.split)
        rows = inputs.data.views[0]
        np.testing.assert_array_equal(trained.model.project(rows, 0), fresh.project(rows, 0))


def test_a_sweep_follows_the_step():
    app = visit("playground", size=200, step=1, sweep="gamma")
    curves = json.loads(app.get("plotly_chart")[-1].proto.spec)["data"][:2]
    swept = [round(curve["y"][curve["x"].index("0.01")], 3) for curve in curves]
    assert swept == scores(app) != scores(visit("playground", size=200))


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_every_sweeps_point_at_the_current_value_is_the_pages_run(method, monkeypatch):
    drawn = []
    monkeypatch.setattr(sweep, "_show_curve", drawn.append)
    link = {"data": "rings", "size": 20, "n_bits": 4, "seed": 41, "weight0": 100, "weight1": 3, "step": 2}
    app = visit("playground", method=method, sweep="seed", **link)
    shown, protocol = drawn[0].shown, drawn[0].protocol
    axes = sweep.axes_of(shown.inputs, shown.setup)
    assert {"view_weights" if name == "weight1" else name for name in axes} >= {
        *parameters(method),
        "size",
        "seed",
    }
    for axis in axes.values():
        (swept := sweep.Sweep(shown, protocol, [axis], with_seeds=False)).train(axis.now)
        (found,) = swept.scores.values()
        assert [round(one.value, 3) for one in found] == scores(app), axis.title


@pytest.mark.parametrize(("swept", "at"), [("weight1", "10"), ("weight0", "100")])
def test_a_weights_curve_keeps_the_other_weights(swept, at):
    app = visit("playground", size=100, weight0=100, sweep=swept)
    curves = json.loads(app.get("plotly_chart")[-1].proto.spec)["data"][:2]
    assert [round(curve["y"][curve["x"].index(at)], 3) for curve in curves] == scores(app)


def cells(app, kind=""):
    """Return the heat maps' scores by the stops that their cells name."""
    found = {}
    for where, value in re.findall(rf'title="([^"]+): (\d\.\d+)[^>]* class="{kind}', html(app)):
        found.setdefault(where, []).append(float(value))
    return found


def test_a_cell_holds_what_the_page_scores_there_and_a_stopped_map_is_in_its_link():
    link = {"data": "rings", "size": 20, "n_bits": 2, "sweep": "hash_function", "against": "mu"}
    app = visit("playground", **link, mu=1, hash_function="ridge")
    whole = cells(app)
    assert whole["Hash function ridge, mu 1"] == scores(app)
    there = visit("playground", **link, mu=10, hash_function="kernel", cells=5)
    assert whole["Hash function kernel, mu 10"] == scores(there) != scores(app)
    assert len(cells(there)) == 5 and cells(there).items() < whole.items()
    assert cells(press(there, "Go on: 5 of 36")) == whole
    assert len(whole) == 35 and any("W is zero" in caption.value for caption in app.caption)


@pytest.mark.slow
def test_a_map_colours_a_real_gain_and_not_luck():
    link = {"data": "blobs", "size": 50, "n_bits": 1, "sweep": "n_bits", "against": "seed"}
    unasked = visit("playground", method="cca", **link)
    assert len(cells(unasked, "unjudged")) == 96
    luck, gain = visit("playground", method="random", spread="on", **link), press(unasked, "Is it noise")
    assert len(cells(luck)) == 96 and len(cells(luck, "real")) <= 9
    assert all(f"Bits 32, Seed {seed}" in cells(gain, "real") for seed in range(8))
    assert re.findall(r'class="noise" style="--tint: #\w{6}(\w\w)', html(luck)).count("00") > 170


def spreads(app):
    return [re.search(r"±([\d.]+)", metric.proto.delta_description)[1] for metric in app.metric]


@pytest.mark.slow
def test_a_sweeps_noise_is_measured_at_each_of_its_own_settings():
    link = {"data": "rings", "method": "plmh", "size": 30, "n_bits": 2, "spread": "on"}
    here, there = (visit("playground", **link, n_anchors=n) for n in (1, 10))
    app = visit("playground", **link, n_anchors=1, sweep="n_anchors")
    curves = json.loads(app.get("plotly_chart")[-1].proto.spec)["data"][:2]
    for at, page in (("1", here), ("10", there)):
        assert [f"{one['error_y']['array'][one['x'].index(at)]:.3f}" for one in curves] == spreads(page)
    app = visit("playground", **link, n_anchors=1, sweep="n_anchors", against="use_labels")
    reach = re.findall(r'Anchors 10, Use labels on: [^"]+ reaches ([\d.]+)', html(app))
    wider = np.array([spreads(here), spreads(there)], float).max(axis=0)
    assert np.array(reach, float) == pytest.approx(runs.noise(wider, same_seed=True), abs=0.002)


def test_a_mangled_sweep_says_so():
    link = {"data": "blobs", "size": 20, "sweep": "seed"}
    assert "against itself" in notices(visit("playground", **link, against="seed"))
    assert "number of cells is now 16" in notices(visit("playground", **link, against="rotate", cells="-1"))


def test_a_change_is_set_beside_the_seeds_spread():
    link = {"data": "blobs", "size": 10, "n_bits": 2, "spread": "on"}
    by_seed = np.array([scores(visit("playground", **link, seed=seed)) for seed in range(5)])
    app = rerun(labelled(visit("playground", **link).select_slider, "Seed").set_value("1"))
    for metric, values in zip(app.metric, by_seed.T, strict=True):
        assert metric.delta.startswith(f"{values[1] - values[0]:+.3f}")
        spread = float(re.search(r"±([\d.]+)", metric.proto.delta_description)[1])
        assert spread == pytest.approx(values.std(ddof=1), abs=0.002)
        assert metric.delta.endswith("noise")


def test_no_noise_is_marked_until_it_is_measured_at_the_pages_settings():
    link = {"data": "rings", "method": "plmh", "size": 100, "n_bits": 8}
    app = press(visit("playground", **link), "Is it noise")
    at_the_start = spreads(app)
    for label, stop in (("Anchors", "2"), ("Bits", "12")):
        rerun(labelled(app.select_slider, label).set_value(stop))
        assert all(metric.delta.endswith("last run") for metric in app.metric)
        assert not any("±" in metric.proto.delta_description for metric in app.metric)
    press(app, "Is it noise")
    assert all(metric.delta.endswith("noise") for metric in app.metric)
    assert spreads(app) == spreads(visit("playground", **url(app))) != at_the_start


def test_pins_are_marked_against_the_first_when_asked():
    app = press(visit("playground", data="blobs", method="cca", size=50, n_bits=1), "Pin this run")
    for label, stop in (("Seed", "1"), ("Bits", "32")):
        press(rerun(labelled(app.select_slider, label).set_value(stop)), "Pin this run")

    def verdicts():
        return [mark.partition(" ")[2] for mark in app.dataframe[0].value["image-to-text: from pin 1"]]

    assert verdicts() == ["", "noise", ""]
    press(app, "Is it noise")
    assert verdicts() == ["", "noise", "real"]
    assert app.dataframe[0].value["image-to-text: seeds"][3] == f"±{spreads(app)[0]}"


@pytest.mark.parametrize(("labelled", "fewest"), [(True, 40), (False, 80)])
def test_data_is_too_small_to_score_by_its_held_out_groups(labelled, fewest):
    data = toy_inputs("blobs").data

    def refusal(n_groups):
        return runs.too_small_to_score(
            Dataset(data.views, data.labels if labelled else None, np.arange(600) % n_groups)
        )

    assert "too small" in refusal(fewest - 4) and not refusal(fewest)


def test_the_key_names_the_colour_of_every_item_on_the_map():
    blobs = RunInputs(toy_inputs("blobs").data, class_names=("d", "c", "b", "a"))
    assert blobs.classes([0, 1]) == ["d", "c"]
    for inputs, n_named in ((blobs, 4), (sample_inputs(), 10)):
        trained = runs.run(inputs, runs.Setup("cca", {"n_bits": 4}, 50))
        drawn = map_data(trained, trained, 1, None)
        key, other = dict(drawn["classes"]), drawn["palette"]["other"]
        assert len({*key.values(), other, drawn["palette"]["query"]}) == n_named + 2
        assert drawn["colours"] == [key.get(name, other) for name in inputs.classes(drawn["rows"])]


def test_only_a_change_beyond_two_runs_noise_is_shown_as_real(monkeypatch):
    link = {"data": "blobs", "size": 50, "n_bits": 1}
    gains = np.subtract(
        scores(visit("playground", **link | {"n_bits": 8})), scores(visit("playground", **link))
    )
    monkeypatch.setattr("crossbits.ui.playground.scores.seed_spread", lambda *_: (gains / [2.7, 3]).tolist())
    app = rerun(labelled(visit("playground", **link).select_slider, "Bits").set_value("8"))
    assert [metric.delta.split()[-1] for metric in press(app, "Is it noise").metric] == ["noise", "real"]


def test_luck_passes_the_threshold_one_time_in_twenty():
    first, second, *seeds = np.random.default_rng(0).standard_normal((2 + runs.SPREAD_SEEDS, 20_000))
    threshold = runs.noise(1.0, same_seed=False) * np.std(seeds, axis=0, ddof=1)
    assert np.mean(abs(first - second) > threshold) == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("method", mostly_slow(["ucmfh", "cmfh"]))
def test_played_views_draw_together_and_end_where_the_map_stands(method):
    full = runs.run(sample_inputs(), runs.Setup(method, {"n_bits": 32, "max_iter": 6}))
    frames = recording(full, 1)["frames"]
    gaps = [np.linalg.norm(np.subtract(*frame["points"]), axis=1).mean() for frame in frames]
    assert [frame["step"] for frame in frames] == list(range(7))
    assert gaps[-1] < min(gaps[1], 0.7 * gaps[0])
    assert frames[-1]["points"] == map_data(full, full, 1, None)["frame"]["points"]
    # The step slider shows the same state on the same axes.
    stopped = runs.run(full.inputs, replace(full.setup, step=2))
    assert frames[2]["points"] == map_data(full, stopped, 1, None)["frame"]["points"]


def test_played_boundaries_are_each_bits_own_and_pairs_gain_weight():
    full = runs.run(toy_inputs("rings"), runs.Setup("plmh", {"n_bits": 6, "n_anchors": 10}))
    played = recording(full, 1)
    plane, frames = played["planes"][0], played["frames"]
    columns, rows = np.round(np.array(plane["points"]) * 40).astype(int).T
    bits = full.projections[0][full.split.train[Plane(full, 0).items]] > 0
    for bit, frame in enumerate(frames):
        assert np.mean((np.array(frame["grids"][0])[rows, columns] > 0) == bits[:, bit]) > 0.9
    assert len(plane["anchors"]) == 10 and np.ptp(frames[0]["weights"]) == 0 < np.ptp(frames[-1]["weights"])


@pytest.mark.parametrize("page", PAGES)
def test_every_page_takes_a_collection_of_bare_vectors(page, home, tmp_path):
    images, texts = toy_inputs("blobs").data.views
    np.savez(tmp_path / "v.npz", image=images[:60], text=texts[:60])
    Collection.build(tmp_path / "v.npz", home / "vectors")
    assert 'class="card' in html(visit(page, collection="vectors", lesson="query"))


@pytest.mark.parametrize("page", PAGES)
def test_every_page_takes_a_tiny_collection_without_labels(page, home, tmp_path):
    rows = [line.split(",")[0] for line in make_source(tmp_path).read_text().splitlines()[1:7]]
    build(
        write_table(tmp_path / "t.csv", [(name, f"a {name[:-5]} here", "") for name in rows]), home / "tiny"
    )
    assert 'class="card' in html(visit(page, collection="tiny", lesson="query"))
    if page == "compare":
        app = visit(page, collection="tiny")
        assert "too small to score" in notices(app) and not app.dataframe
    if page == "playground":
        assert "needs labels" in warnings(visit(page, collection="tiny", method="scmfh"))
        app = visit(page, collection="tiny", sweep="mu")
        assert "too small to score" in notices(app) and not app.metric
        assert [tab.label for tab in app.tabs] == ["The bits", "Keep this model"]


@pytest.mark.parametrize("encoder", mostly_slow(["classic", "siglip"]))
def test_the_comparison_trains_as_a_build_does_and_says_so(encoder):
    link = {"encoder": encoder, "methods": "ucmfh", "lengths": 8}
    built, plain = (visit("compare", **link, as_built=switch) for switch in ("on", "off"))
    assert not built.dataframe[0].value.equals(plain.dataframe[0].value)
    said = [" ".join(caption.value for caption in app.caption) for app in (built, plain)]
    assert ("whiten" if encoder == "siglip" else "weights") in said[0] and "each method's defaults" in said[1]


@pytest.mark.parametrize("method", ["ucmfh", "scmfh", "plmh"])
def test_the_papers_preset_moves_the_controls_and_trains_that_model(method):
    app = visit("playground", data="rings", method=method, size=200)
    ours = scores(app)
    rerun(labelled(app.selectbox, "Preset").select("paper"))
    setup = runs.Setup(method, {"n_bits": 32, **make_model(method).presets["paper"]}, train_size=200)
    expected = runs.run(toy_inputs("rings"), setup).scores("unified")
    assert scores(app) == [round(one.value, 3) for one in expected] != ours
    assert not notices(app)


def test_the_comparison_shows_both_presets_and_whether_a_lead_is_noise():
    app = visit("compare", data="blobs", methods="ucmfh|random", presets="paper|ours", lengths=8, runs=3)
    assert app.dataframe[0].value.index.tolist() == ["UCMFH (paper)", "UCMFH (ours)", "Random codes"]
    assert sum("paired 95" in caption.value for caption in app.caption) == 2
