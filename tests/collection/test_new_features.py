"""Photos work by default, and a collection can change its features."""

import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crossbits import Collection
from crossbits.features.pictures import decode_picture, without_margin
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.utils.messages import hint_of
from tests.sources import SMALL, TITLES, best, build, make_photos, picture, saved, snapshot


@pytest.fixture
def siglip(monkeypatch):
    """Stands in for the model, and holds the downloads that were asked for. It is here once there is one."""
    fetched = []

    def run(self, inputs, *, pictures):
        seeds = [one.resize((4, 4)).tobytes() if pictures else one.encode() for one in inputs]
        rows = np.array([np.random.default_rng(list(seed)).normal(size=32) for seed in seeds], np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    monkeypatch.setattr(PretrainedEncoder, "is_fetched", lambda self: bool(fetched))
    monkeypatch.setattr(PretrainedEncoder, "fetch", lambda self, progress: fetched.append(self.model))
    monkeypatch.setattr(PretrainedEncoder, "_run", run)
    monkeypatch.setattr(PretrainedEncoder, "_pieces", lambda self, text: text.split(" | "))
    return fetched


@pytest.fixture
def uncaptioned(tmp_path):
    for file in sorted((photos := make_photos(tmp_path / "photos")).glob("*/*.txt"))[4:]:
        file.unlink()
    return photos


def test_too_few_captions_are_built_with_siglip_but_nothing_is_downloaded_unasked(
    uncaptioned, tmp_path, siglip
):
    with pytest.raises(ValueError, match="4 of the 12 pictures") as raised:
        Collection.build(uncaptioned, tmp_path / "built")
    assert hint_of(raised.value) == "--encoder siglip"
    assert not siglip and not (tmp_path / "built").exists()
    siglip.append("earlier")
    with pytest.raises(ValueError, match="at least 5 pictures with a text"):
        Collection.build(uncaptioned, tmp_path / "built", encoder="classic")
    built = Collection.build(uncaptioned, tmp_path / "built")
    assert "siglip, cca" in repr(built) and "SigLIP" in built.report.notes[0] and len(built) == 12


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_terminal_is_asked_before_the_download(uncaptioned, tmp_path, siglip, monkeypatch, answer):
    from crossbits.cli import main

    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{answer}\n"))
    monkeypatch.setattr("crossbits.cli.manage.is_at_a_terminal", lambda: True)
    with pytest.raises(SystemExit) as ending:
        main(["build", str(uncaptioned), str(tmp_path / "built")])
    assert (not ending.value.code) == bool(siglip) == (tmp_path / "built").exists() == (answer == "y")


def test_other_features_keep_the_items_and_are_those_of_a_build(tmp_path, siglip):
    collection = build(photos := make_photos(tmp_path / "photos"), tmp_path / "built")
    collection.remove(ids=[3])
    items = list(map(vars, collection.items))
    assert not collection.retrain(encoder="siglip").notes
    stored = Collection.open(collection.path)
    assert list(map(vars, stored.items)) == items and "siglip, cca, 32 bits" in repr(stored)
    fresh = Collection.build(photos, tmp_path / "fresh", encoder="siglip")
    assert np.array_equal(stored.dataset().views[0], np.delete(fresh.dataset().views[0], 3, axis=0))
    assert str(stored.sync()) == "0 added, 0 edited, 0 moved, 0 removed"
    stored.retrain(features=SMALL)
    assert "classic, ucmfh" in repr(stored) and best(stored, "lemon").image == "food/lemon.webp"


def test_a_missing_or_changed_original_gives_way_to_its_thumbnail(tmp_path):
    collection = build(photos := make_photos(tmp_path / "photos"), tmp_path / "built", method="cmfh")
    (photos / "food/lemon.webp").unlink()
    shutil.copy(picture("rose"), photos / "travel/bus.webp")
    (note,) = collection.retrain(features=SMALL).notes
    assert note.startswith("2 picture(s) have no original") and "cmfh" in repr(collection).split(", ")
    assert best(collection, image=picture("bus")).text.startswith("Bus")
    assert list(snapshot(collection.path)) == [collection.path / "collection.sqlite"]


def test_an_older_collection_gets_todays_features(tmp_path):
    collection = Collection.open(
        shutil.copytree(Path(__file__).parent / "version2/classic", tmp_path / "old")
    )
    ids = [item.id for item in collection.items]
    assert not collection._corpus.encoder.trims_margins
    collection.retrain(encoder="classic", features=SMALL)
    encoder = Collection.open(collection.path)._corpus.encoder
    assert encoder.trims_margins and encoder.topics.stem_first and [i.id for i in collection.items] == ids


def test_vectors_alone_cannot_be_given_other_features(tmp_path, siglip):
    np.save(tmp_path / "v.npy", np.random.default_rng(0).normal(size=(20, 8)))
    before = snapshot((collection := Collection.build(tmp_path / "v.npy", tmp_path / "built", bits=8)).path)
    with pytest.raises(ValueError, match="neither an original nor a thumbnail"):
        collection.retrain(encoder="siglip")
    assert snapshot(collection.path) == before and not siglip


def test_texts_alone_are_told_that_other_features_need_pictures(tmp_path, siglip):
    (make_photos(tmp_path / "photos") / "note.txt").write_text("a lone horse")
    collection = build(tmp_path / "photos", tmp_path / "built")
    collection.remove(ids=[item.id for item in collection.items if item.image])
    with pytest.raises(ValueError, match="at least 5 pictures, and there are 0"):
        collection.retrain(encoder="siglip")


def on_a_margin(subject, colour, size=(640, 480)):
    page = Image.new("RGB", size, colour)
    page.paste(subject, ((size[0] - subject.width) // 3, 90))
    return page


@pytest.mark.parametrize("colour", ["white", "#202124"])
def test_a_picture_on_a_wide_margin_finds_its_own_item(built, colour):
    collection = Collection.open(built)
    for title in TITLES[:12]:
        query = saved(on_a_margin(decode_picture(picture(title)), colour), "JPEG", quality=85)
        assert collection.search(image=query, find="pictures", k=1)[0].image == f"{title}.webp"


@pytest.mark.parametrize("size", [(640, 480), (120, 400)], ids=["all around", "above and below"])
def test_a_photo_loses_exactly_its_margin(size):
    photo = Image.fromarray(np.random.default_rng(0).integers(40, 200, (80, 120, 3), np.uint8))
    assert without_margin(photo) is photo and without_margin(on_a_margin(photo, "black", size)) == photo


def test_a_long_caption_is_stored_as_the_mean_of_its_pieces(tmp_path, siglip):
    photos = make_photos(tmp_path / "photos")
    (photos / "animals/cat.txt").write_text("a long start | end")
    collection = Collection.build(photos, tmp_path / "built", encoder="siglip")
    start, end, dog = PretrainedEncoder().text_features(["a long start", "end", collection.items[1].text])
    mean = (12 * start + 3 * end) / np.linalg.norm(12 * start + 3 * end)
    np.testing.assert_allclose(collection.dataset().views[1][:2], [mean, dog], atol=1e-3)
