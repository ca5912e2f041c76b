"""What a student needs of a collection in Python."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from crossbits import UCMFH, Collection, Hasher, Term
from crossbits.collection import export_features
from crossbits.evaluation import read_features
from tests.sources import SAMPLE, best, picture, write_table


class ByLabels(Hasher):
    """Regresses each view onto random codes of the labels."""

    def __init__(self, n_bits=32):
        self.n_bits = n_bits

    def fit(self, views, labels=None):
        targets = labels @ np.random.default_rng(0).normal(size=(labels.shape[1], self.n_bits))
        self.maps_ = [np.linalg.lstsq(view, targets)[0] for view in views]
        return self

    def project(self, features, view):
        return features @ self.maps_[view]


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_its_pairs_are_a_dataset_and_a_feature_file(folder, tmp_path, suffix):
    (collection := Collection.open(folder)).add(
        write_table(tmp_path / "t.csv", [(picture("horse"), "a brown horse", "pet"), ("", "a lone dog", "")])
    )
    data, file = collection.dataset(), tmp_path / f"features{suffix}"
    assert (
        len(data) == export_features(collection, file) == 13
        and data.groups[12] == data.groups[0] != data.groups[1]
    )
    assert best(collection, data.views[1][6]).image == "lemon.webp"
    read = read_features(file)
    for given, found in zip(
        [*data.views, data.labels, data.groups], [*read.views, read.labels, read.groups], strict=True
    ):
        np.testing.assert_array_equal(found, given)
    with pytest.raises(ValueError, match="no file yet"):
        export_features(collection, file)


@pytest.mark.parametrize("fitted", [False, True])
def test_it_is_searched_under_a_model_of_ones_own_and_nothing_is_stored(built, fitted):
    collection, model = Collection.open(built), ByLabels()
    if fitted:
        model.fit((data := collection.dataset()).views, data.labels)
        maps = model.maps_
    own = collection.with_model(model)
    assert own.model is model and "ByLabels" in repr(own) and (not fitted or model.maps_ is maps)
    hits = own.search(collection.items[1].text, k=4, rerank=False)
    assert [(hit.labels, hit.distance) for hit in hits] == [(["mammal"], 0)] * 4
    assert collection.model.title == "UCMFH"
    with pytest.raises(ValueError, match="read-only"):
        own.remove(ids=[0])


def test_hits_are_a_list_that_shows_itself_and_keeps_text_as_text(folder, tmp_path):
    (collection := Collection.open(folder)).add(write_table(tmp_path / "t.csv", [("", "<b>horse</b>", "")]))
    hits = collection.search("horse", k=13, find="texts")
    shown = hits[:13]._repr_html_()
    assert isinstance(hits, list) and shown.count('class="bits"') == 14 and shown.count("image/webp") == 12
    assert "&lt;b&gt;horse" in shown
    assert [(one["id"], one["text"]) for one in json.loads(hits.to_json())] == [(h.id, h.text) for h in hits]


def test_a_query_may_be_a_pillow_picture_or_an_open_file(built):
    collection, bus = Collection.open(built), Image.open(picture("bus"))
    expected = collection.search(image=picture("bus"))
    exif = Image.Exif()
    exif[0x0112] = 2
    ImageOps.mirror(bus).save(mirrored := io.BytesIO(), "PNG", exif=exif)
    with picture("bus").open("rb") as file:
        for query in (bus, bus.convert("RGBA"), file, file, mirrored, Image.open(mirrored)):
            assert collection.search(image=query) == expected


def test_it_opens_by_name(built, home):
    shutil.copytree(built, home / "holiday")
    assert Collection.open("holiday").path == home / "holiday"
    assert len(Collection.open("sample")) == len(SAMPLE)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda c: c.search(5), "text"),
        (lambda c: c.search(["horse", "bus"]), "text"),
        (lambda c: c.search(c.search("bus")[0]), "text"),
        (lambda c: c.search(image=5), "image"),
        (lambda c: c.search(image=io.StringIO("x")), "image"),
        (lambda c: c.search(terms=["horse"]), "terms"),
        (lambda c: c.search(terms=Term(text="horse")), "terms"),
        (lambda c: c.search(terms=[Term(text="horse", weight="2")]), "weight"),
        (lambda c: c.search("horse", labels=3), "labels"),
        (lambda c: c.search("horse", k="3"), "k"),
        (lambda c: c.unknown_words(["horse"]), "text"),
        (lambda c: c.with_model(UCMFH), "model"),
        (
            lambda c: c.with_model(UCMFH(4).fit(list(np.random.default_rng(0).normal(size=(2, 9, 5))))),
            "model",
        ),
        (lambda c: c.remove(ids=3), "ids"),
        (lambda c: c.retrain(method=UCMFH()), "method"),
        (lambda c: c.retrain(bits="32"), "bits"),
        (lambda c: c.retrain(parameters=["mu"]), "parameters"),
        (lambda c: c.sync(moved="there"), "moved"),
        (lambda c: c.add([picture("bus")]), "source"),
        (lambda c: c.add(picture("bus"), columns=["text"]), "columns"),
        (lambda c: Collection.open(c), "path"),
        (lambda c: Collection.build("a", "b", features="siglip"), "features"),
    ],
)
def test_a_wrong_argument_is_named(built, call, name):
    with pytest.raises(ValueError, match=rf"^{name} "):
        call(Collection.open(built))
