import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from crossbits import Collection, Term
from crossbits.collection.sample import load_sample
from crossbits.collection.search import answer
from crossbits.collection.training import new_model, train
from crossbits.features import pretrained
from crossbits.features.pictures import decode_picture
from crossbits.hashing.registry import METHODS
from crossbits.utils import extras
from tests.optional import needs
from tests.sources import SAMPLE, TITLES, best, make_source, picture, sample_row, write_table


@pytest.fixture(scope="module")
def encoder():
    needs(find_spec("transformers"), "the extra crossbits[siglip]")
    return pretrained.PretrainedEncoder()


def test_the_base_product_never_imports_torch(tmp_path):
    program = (
        "import sys, crossbits.cli, crossbits.ui.panels.collections; from crossbits import Collection;"
        "Collection.build(sys.argv[1], sys.argv[2]).search('horse'); Collection.sample('siglip');"
        "assert not {'torch', 'transformers', 'distributed', 'cvxopt'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, make_source(tmp_path), tmp_path / "built"], check=True)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_the_shipped_features(method):
    corpus = load_sample("siglip").corpus.only(np.arange(0, len(SAMPLE), 12))
    hashed = train(corpus, new_model(corpus.encoder, method, 16, 0))
    assert answer(hashed, [Term(image=corpus.picture_features[40])], 1, reranked=False).hits
    pictures, texts = np.unpackbits(hashed.codes, axis=2)
    own, others = (np.mean(pictures != np.roll(texts, shift, axis=0)) for shift in (0, 50))
    assert (own < others - 0.07) == (method != "random"), (own, others)


def test_without_the_extra_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(
        ValueError, match=rf'\[siglip\].*"{re.escape(sys.executable)}" -m pip install .*"torch'
    ):
        Collection.build(make_source(tmp_path), tmp_path / "built", encoder="siglip")


def test_a_model_that_cannot_be_loaded_says_what_to_do(encoder, tmp_path):
    (tmp_path / "no-model").mkdir()
    with pytest.raises(OSError, match=r"could not be loaded.*--model"):
        Collection.build(make_source(tmp_path), tmp_path / "built", features={"model": tmp_path / "no-model"})
    assert not (tmp_path / "built").exists()


def test_the_shipped_features_are_the_models(encoder):
    corpus, item = load_sample("siglip").corpus, np.array([SAMPLE.index(sample_row("horse"))])
    fresh = (
        encoder.picture_features([decode_picture(picture("horse"))]),
        encoder.text_features([SAMPLE[item[0]]["text"]]),
    )
    for view, rows in enumerate(fresh):
        assert rows[0] @ corpus.features(view, item)[0] > 0.995


def test_the_sample_understands_words_that_no_text_holds(encoder):
    sample = Collection.sample("siglip")
    assert "dog" in sample.search("a golden retriever puppy", k=1)[0].text.lower()
    apples = sample.search("apple", terms=[Term(text="red", weight=-0.5)], k=1)
    assert apples[0].text.startswith("Green apple")


def test_a_photo_of_a_dog_finds_the_dog(encoder, shared_data):
    from benchmarks.flickr import FLICKR, first_captions, read_rows

    image = next(image for image, text in first_captions(read_rows("test")) if "dog" in text)
    assert any("dog" in hit.text.lower() for hit in Collection.sample("siglip").search(image=FLICKR / image))


def test_a_plain_folder_builds_and_captions_give_no_advantage(encoder, tmp_path):
    (tmp_path / "photos").mkdir()
    for title in TITLES[:12:2]:
        shutil.copy(picture(title), tmp_path / "photos" / f"{title}.webp")
    collection = Collection.build(tmp_path / "photos", tmp_path / "built", encoder="siglip")
    for title in ("horse", "lemon", "bus"):
        assert best(collection, title).image == f"{title}.webp"
    collection.add(write_table(tmp_path / "more.csv", [(picture("tulip"), "a flower, not a horse", "")]))
    collection.retrain()
    assert best(Collection.open(collection.path), "a horse").image == "horse.webp"
    assert best(collection, image=picture("tulip")).text == "a flower, not a horse"
