import numpy as np
import pytest

from crossbits import PLMH, SCMFH, UCMFH, Hasher, check_hasher, evaluation, save_model
from crossbits.baselines import CCAITQ
from crossbits.hashing.registry import make_model
from tests.docs import example
from tests.hashing.synthetic import make_views

VIEWS, LABELS = make_views()
namespace = {"__name__": "mine"}
exec(example("own-method.md", "class SharedPCA"), namespace)
SharedPCA = namespace["SharedPCA"]


def test_the_docs_class_passes_the_suite_and_is_evaluated_and_swept():
    check_hasher(SharedPCA())
    data = evaluation.Dataset(VIEWS, LABELS)
    results = evaluation.sweep(data, SharedPCA(16), "n_directions", [1, 4], runs=1)
    assert {one.method for one in results} == {"SharedPCA"}
    assert results[0].mean + 0.1 < results[2].mean > 0.8


def test_its_fit_and_project_get_checked_matrices_and_it_gets_joint_codes():
    model = SharedPCA(12, random_state=0).fit([view.tolist() for view in VIEWS])
    summed = model.project(VIEWS[0].tolist(), 0) + model.project(VIEWS[1], 1)
    np.testing.assert_array_equal(model.encode_joint(VIEWS), np.packbits(summed > 0, axis=1))
    with pytest.raises(ValueError, match="fitted with 12 features but got 20"):
        model.project(VIEWS[0], 1)
    with pytest.raises(ValueError, match=r"\[160, 150\] rows"):
        SharedPCA().fit([VIEWS[0], VIEWS[1][:150]])


class ByBatch(SharedPCA):
    def project(self, features, view):
        return (features - features.sum(axis=0) / max(len(features), 1)) @ self.maps_[view]


class Unseeded(SharedPCA):
    def fit(self, views, labels):
        super().fit(views, labels)
        order = np.random.default_rng().permutation(self.n_bits)
        self.maps_ = [one[:, order] for one in self.maps_]


class Overwrites(SharedPCA):
    def fit(self, views, labels):
        super().fit(views, labels)
        views[0] *= 2


class Unaligned(SharedPCA):
    def project(self, features, view):
        return super().project(features, view) * (-1) ** view


class Transposed(SharedPCA):
    def project(self, features, view):
        return super().project(features, view).T


class ReadsLabels(SharedPCA):
    def fit(self, views, labels):
        self.n_classes_ = labels.shape[1]
        super().fit(views, labels)


class NoProjection(Hasher):
    def __init__(self, n_bits=8):
        self.n_bits = n_bits

    def fit(self, views, labels):
        pass


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (ByBatch, "alone or in a batch"),
        (Unseeded, "random_state"),
        (Overwrites, "work on a copy"),
        (Unaligned, "precision@10 is 0.0"),
        (Transposed, r"shape \(items, n_bits\)"),
        (ReadsLabels, "needs_labels"),
        (NoProjection, r"needs a method project\(features, view\)"),
    ],
)
def test_the_suite_names_each_usual_mistake(kind, message):
    with pytest.raises(AssertionError, match=message):
        check_hasher(kind())


def test_a_class_of_ones_own_is_never_stored_even_under_a_built_in_name(tmp_path):
    impostor = type("UCMFH", (SharedPCA,), {"__module__": "mine"})
    with pytest.raises(ValueError, match="not one of the stored methods"):
        save_model(impostor().fit(VIEWS), tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match="There is no method"):
        make_model("os:getcwd")


@pytest.mark.parametrize("kind", [UCMFH, SCMFH, PLMH])
def test_our_preset_is_the_defaults_and_the_papers_learns_other_codes(kind):
    assert kind.preset("ours").get_params() == kind().get_params()
    ours, paper = (
        kind.preset(name, n_bits=8, random_state=0).fit(VIEWS, LABELS) for name in ("ours", "paper")
    )
    assert (ours.encode(VIEWS[0], 0) != paper.encode(VIEWS[0], 0)).any()


def test_an_unknown_preset_is_explained():
    with pytest.raises(ValueError, match=r"ours.*paper"):
        UCMFH.preset("best")
    with pytest.raises(ValueError, match="has no presets"):
        CCAITQ.preset("paper")
