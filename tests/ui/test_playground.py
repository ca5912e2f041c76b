import io
import runpy
import zipfile
from itertools import product

import numpy as np
import pytest

from crossbits import Collection, load_model
from crossbits.hashing.registry import METHODS, make_model
from crossbits.ui.app import PAGES
from crossbits.ui.figures import training
from crossbits.ui.panels.export import bundle
from crossbits.ui.parameters import PARAMETERS
from crossbits.ui.state import runs
from crossbits.ui.state.datasets import toy_inputs
from crossbits.ui.state.url import spelled
from crossbits.ui.widgets.controls import stops
from tests.sources import build, make_source, write_table
from tests.ui.pages import html, labelled, notices, rerun, visit, warnings


def parameters(method):
    return sorted(make_model(method).get_params().keys() - {"random_state"})


def extreme(method, name, end):
    value = spelled([value for value in stops(method, name) if value is not None][end])
    return {"weight0": value, "weight1": value} if name == "view_weights" else {name: value}


def scores(app):
    return [float(metric.value) for metric in app.metric]


@pytest.mark.parametrize("method", METHODS)
def test_every_parameter_has_a_control_and_a_line(method):
    app = visit("playground", data="blobs", method=method, size=50)
    labels = {widget.label.split(":")[0] for widget in (*app.select_slider, *app.selectbox, *app.toggle)}
    assert {PARAMETERS[name]["label"] for name in parameters(method)} | {"Seed", "Training size"} <= labels
    assert len(app.sidebar.caption) >= len(parameters(method)) + 2 and len(scores(app)) == 2


def drawn_scores(inputs, setup):
    """Train, score and draw as the page does, without the page."""
    trained = runs.run(inputs, setup)
    measured = runs.measure(trained, "unified")
    drawn = [
        figure(trained) for figure in (training.shared_space, training.bit_balance, training.bit_correlation)
    ]
    drawn += [training.distances(list(measured.curves.values())), training.toy_plane(trained, 0, 0)]
    if trained.model.objective_:
        drawn.append(training.objective(trained, 1))
    assert all(figure.data for figure in drawn)
    return [score.value for score in measured.held_out]


@pytest.mark.parametrize("method", METHODS)
def test_each_parameters_extreme_positions_give_scores(method):
    for name, end in product(parameters(method), (0, -1)):
        value = [value for value in stops(method, name) if value is not None][end]
        given = {"n_bits": 4, name: (value, value) if name == "view_weights" else value}
        setup = runs.Setup(method, given, train_size=20)
        if given.get("view_weights") == (0, 0):
            with pytest.raises(ValueError, match="At least one of view_weights"):
                runs.run(toy_inputs("rings"), setup)
        else:
            assert [0 <= score <= 1 for score in drawn_scores(toy_inputs("rings"), setup)] == [True, True], (
                given
            )


@pytest.mark.parametrize("end", [0, -1])
@pytest.mark.parametrize("method", METHODS)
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
    assert notices(app).count("is not on offer here") == len(mangled)


def test_a_released_links_largest_training_size_is_all_of_them():
    app = visit("playground", size=934)
    assert not notices(app) and scores(app) == scores(visit("playground"))


def test_only_a_change_to_training_trains_again(monkeypatch):
    app, fits, fit_on = visit("playground", data="blobs", seed=41), [], runs.fit_on
    monkeypatch.setattr(runs, "fit_on", lambda *given: fits.append(given) or fit_on(*given))
    rerun(labelled(app.selectbox, "Protocol").select("unseen"))
    rerun(labelled(app.select_slider, "Show the boundary").set_value("2"))
    assert not fits
    rerun(labelled(app.select_slider, "Step through").set_value("1"))
    assert [model.max_iter for model, *_ in fits] == [1]


def test_anchors_bend_the_boundary_that_rings_need():
    line, bent = (scores(visit("playground", data="rings", method="plmh", n_anchors=n)) for n in (1, 50))
    assert min(bent) > max(line) + 0.1


def test_pins_show_the_settings_that_differ_and_a_sweep_draws_a_curve():
    app = visit("playground", data="blobs", size=50, sweep="n_bits")
    for bits in ("4", "16"):
        rerun(labelled(app.select_slider, "Bits").set_value(bits))
        rerun(labelled(app.button, "Pin this run").click())
    pinned = app.dataframe[0].value
    assert pinned["n_bits"].tolist() == ["4", "16"] and "gamma" not in pinned
    assert '"128"' in app.get("plotly_chart")[-1].proto.spec


@pytest.mark.parametrize("url", [{"words": 4, "topics": 2}, {"encoder": "siglip"}])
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


@pytest.mark.parametrize("method", METHODS)
def test_the_downloaded_program_trains_the_same_model(method, tmp_path, monkeypatch):
    inputs = toy_inputs("blobs")
    trained = runs.run(inputs, runs.Setup(method, {"n_bits": 12}, train_size=100, seed=3))
    zipfile.ZipFile(io.BytesIO(bundle(trained))).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    rows = inputs.data.views[0]
    for model in (runpy.run_path("reproduce.py")["model"], load_model("model.npz")):
        np.testing.assert_array_equal(model.encode(rows, 0), trained.model.encode(rows, 0))


@pytest.mark.parametrize("page", PAGES)
def test_every_page_takes_a_collection_of_bare_vectors(page, home, tmp_path):
    images, texts = toy_inputs("blobs").data.views
    np.savez(tmp_path / "v.npz", image=images[:60], text=texts[:60])
    Collection.build(tmp_path / "v.npz", home / "vectors")
    assert 'class="card' in html(visit(page, collection="vectors"))


@pytest.mark.parametrize("page", PAGES)
def test_every_page_takes_a_tiny_collection_without_labels(page, home, tmp_path):
    rows = [line.split(",")[0] for line in make_source(tmp_path).read_text().splitlines()[1:7]]
    build(
        write_table(tmp_path / "t.csv", [(name, f"a {name[:-5]} here", "") for name in rows]), home / "tiny"
    )
    assert 'class="card' in html(visit(page, collection="tiny"))
    if page == "playground":
        assert "needs labels" in warnings(visit(page, collection="tiny", method="scmfh"))


@pytest.mark.parametrize("encoder", ["classic", "siglip"])
def test_the_comparison_trains_as_a_build_does_and_says_so(encoder):
    link = {"encoder": encoder, "methods": "ucmfh", "lengths": 8}
    built, plain = (visit("compare", **link, as_built=switch) for switch in ("on", "off"))
    assert not built.dataframe[0].value.equals(plain.dataframe[0].value)
    said = [" ".join(caption.value for caption in app.caption) for app in (built, plain)]
    assert ("whiten" if encoder == "siglip" else "weights") in said[0] and "default parameters" in said[1]
