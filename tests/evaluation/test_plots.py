import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from crossbits import UCMFH, Collection, evaluation as ev, plots


@pytest.fixture(scope="module")
def results(data):
    return ev.evaluate(data, {r"_Ours $\x$": UCMFH(), "SMH": "smh"}, [8, 4], runs=2, curves=True)


def test_scores_are_drawn_beside_chance_under_marked_names(results):
    figure = plots.score_by_length(results)
    first, *_, chance = figure.axes[0].lines
    assert first.get_xydata().tolist() == [[4, results[2].mean], [8, results[0].mean]]
    assert chance.get_ydata()[0] == pytest.approx(results[0].chance, abs=1e-3)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [
        r"_Ours $\x$ (per-modality, no labels)",
        "SMH* (per-modality, with labels)",
        "chance",
    ]
    assert figure._repr_png_().startswith(b"\x89PNG")
    figure.savefig(file := io.BytesIO(), format="pdf")
    assert b"Type3" not in file.getvalue()


def test_curves_are_the_first_runs(data, results):
    split = ev.make_split(data)
    model = ev.fit_on(UCMFH(4, random_state=0), data, split)
    curves = ev.rankings(model, data, split, "per-modality")[1].curves()
    for plot, ys in (
        (plots.precision_by_recall, curves.precision_at_recall),
        (plots.precision_by_n, curves.precision_at_n),
    ):
        np.testing.assert_array_equal(plot(results, bits=4).axes[1].lines[0].get_ydata(), ys)


def test_matches_by_item_and_by_class_get_their_own_panels(data):
    both = ev.evaluate(data, "cca", 4, runs=1, protocols="unseen", metrics=["map", "recall@5"], curves=True)
    chances = [axes.lines[-1].get_ydata()[0] for axes in plots.precision_by_n(both).axes]
    same_class = np.sum(data.labels[ev.make_split(data).test].mean(axis=0) ** 2)
    assert chances == pytest.approx([same_class] * 2 + [1 / 60] * 2, abs=1e-3)


def test_sensitivity_takes_zero_and_words(data):
    swept = ev.parameter_sensitivity(
        data, UCMFH(4), {"mu": [0, 1e-3], "hash_function": ["w", "ridge"]}, runs=1
    )
    panels = plots.sensitivity(swept).axes
    ticks = [[tick.get_text() for tick in axes.get_xticklabels()] for axes in panels[::2]]
    assert ticks == [["0", "0.001"], ["w", "ridge"]]
    assert list(panels[3].lines[0].get_ydata()) == [one.mean for one in swept[5::2]]


def test_convergence_draws_each_objective(data):
    model = UCMFH(4, random_state=0).fit(data.views)
    drawn = [list(axes.lines[0].get_ydata()) for axes in plots.convergence({"a": model, "b": [2, 1]}).axes]
    assert drawn == [model.objective_, [2, 1]]


def test_the_grid_shows_each_querys_hits():
    sample = Collection.sample()
    found = sample.search("horse", k=2)
    picture = Image.open(io.BytesIO(found[0].thumbnail))
    cells = plots.hits(sample, ["horse", picture], k=2).axes
    assert [axes.get_xlabel() for axes in cells[1:3]] == [f"distance {hit.distance}" for hit in found]
    assert [bool(axes.images) for axes in cells] == [False, True, True, True, False, False]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda results: plots.precision_by_recall(list(results)), "curves=True"),
        (lambda results: plots.precision_by_n(results, bits=5), "bits"),
        (plots.sensitivity, "must come from sweep"),
        (lambda results: plots.score_by_length([]), "results is empty"),
        (lambda results: plots.convergence(UCMFH()), "no objective"),
        (lambda results: plots.hits(results, ["horse"]), "collection"),
    ],
)
def test_a_mistake_is_named(results, mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(results)


@pytest.mark.slow
def test_pyplot_is_left_alone():
    code = (
        "from crossbits import plots; plots.convergence([2, 1])._repr_png_(); import sys; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "matplotlib.pyplot" not in loaded.split()
