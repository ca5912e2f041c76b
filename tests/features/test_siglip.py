"""SigLIP in NumPy, against torch in float32, and when each of the two is used."""

import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from crossbits import Collection, features
from crossbits.features import pretrained, siglip
from crossbits.features.pictures import decode_picture
from crossbits.features.registry import OwnVectors
from crossbits.utils.arrays import unit_rows
from tests.features.default_model import default_encoder
from tests.optional import needs
from tests.sources import picture, write_table

TEXTS = [
    "A child in a PINK dress, climbing a set of stairs!",
    "it's a B-52 (1945)... \t e-mail: a@b.c",
    "Ein Hund läuft über die Straße",
    "Собака бежит по пляжу",
    "一只狗在海滩上奔跑。",
    "كلب يركض على الشاطئ",
    "समुद्र तट पर कुत्ता",
    "🐶 and 👩‍🚀",
    "?!",
    " ".join(f"dog number {number}" for number in range(40)),
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def encoder():
    return default_encoder()


@pytest.fixture(scope="module")
def oracle():
    """A copy of the network and its processor, which is never turned to bfloat16."""
    needs(find_spec("transformers"), "the extra crossbits[siglip]")
    from crossbits.features.torch_model import TorchModel

    return TorchModel(pretrained.DEFAULT_MODEL)


def least_cosine(ours, oracle, inputs, pictures):
    return np.sum(ours * unit_rows(oracle._forward(inputs, pictures=pictures)), axis=1).min()


def test_texts_match_torch(encoder, oracle):
    assert least_cosine(encoder._run(TEXTS, pictures=False), oracle, TEXTS, False) > 0.99999


def test_emoji_match_torch(encoder, oracle):
    emoji = [decode_picture(picture("horse")), decode_picture(picture("lemon")).convert("L")]
    assert least_cosine(encoder.picture_features(emoji), oracle, emoji, True) > 0.999


def test_photos_match_torch(encoder, oracle, shared_data):
    photos = [decode_picture(shared_data / "images" / name) for name in ("Landscape_1.jpg", "arrow.heic")]
    assert [photo.width > photo.height for photo in photos] == [True, False]
    assert least_cosine(encoder.picture_features(photos), oracle, photos, True) > 0.999


def test_the_tokens_are_those_of_transformers(encoder, oracle):
    rng, parts = random.Random(0), [*"abDE  .,!<>-▁\t\n\u00a0\u3000\u200b狗é\u0301İΣß🐶，…ﬁＡ①\0", "the "]
    texts = [*TEXTS, "", *("".join(rng.choices(parts, k=rng.randint(1, 60))) for _ in range(300))]
    lowered = [text.lower() for text in texts]
    theirs = oracle.processor(text=lowered, padding="max_length", truncation=True, max_length=64)["input_ids"]
    assert [pretrained._default_model().tokens(text) for text in texts] == [list(ids) for ids in theirs]


@pytest.mark.filterwarnings("error")
def test_gelu_is_its_formula_even_far_from_zero():
    x = np.append(np.linspace(-12, 12, 999), [-1e4, 1e4])
    expected = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    np.testing.assert_allclose(siglip.gelu(x.astype(np.float32)), expected, rtol=1e-6, atol=1e-6)


def test_threads_can_share_the_model(encoder):
    with ThreadPoolExecutor(4) as pool:
        together = np.vstack(list(pool.map(lambda text: encoder.text_features([text]), TEXTS[:4])))
    np.testing.assert_allclose(together, encoder.text_features(TEXTS[:4]), atol=1e-5)


def test_without_torch_the_sample_is_searched_and_a_plain_folder_is_built(encoder, tmp_path):
    (tmp_path / "photos").mkdir()
    for title in ("horse", "lemon", "bus", "tulip", "cat"):
        shutil.copy(picture(title), tmp_path / "photos" / f"{title}.webp")
    program = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in ("torch", "transformers") else find(name, *rest)
from crossbits import Collection
from crossbits.features import pretrained
pretrained._MANY_PICTURES = 2
assert "dog" in Collection.sample("siglip").search("a golden retriever puppy", k=1)[0].text.lower()
built = Collection.build(sys.argv[1], sys.argv[2], encoder="siglip")
assert built.search("a yellow fruit", k=1)[0].image == "lemon.webp"
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "photos", tmp_path / "built"], check=True)


def test_a_query_does_not_import_torch_where_it_is_installed(encoder):
    program = (
        "import sys; from crossbits import Collection; sample = Collection.sample('siglip');"
        "sample.search('a dog'); sample.search(image=sys.argv[1]);"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, picture("horse")], check=True)


def test_a_big_build_uses_torch_but_its_queries_do_not(encoder, tmp_path, monkeypatch):
    calls, rng = [], np.random.default_rng(0)

    def vectors(batch, *, pictures):
        calls.append((pictures, len(batch)))
        return rng.standard_normal((len(batch), 768), np.float32)

    model = SimpleNamespace(vectors=vectors, picture_batch=32, text_batch=32)
    monkeypatch.setattr(features, "torch_model", SimpleNamespace(load=lambda name: model), raising=False)
    monkeypatch.setattr(pretrained, "find_spec", lambda name: True)
    for name in ("_MANY_PICTURES", "_MANY_TEXTS"):
        monkeypatch.setattr(pretrained, name, 5)
    rows = [(picture(title), title, "") for title in ("horse", "lemon", "bus", "tulip", "cat")]
    Collection.build(write_table(tmp_path / "items.csv", rows), tmp_path / "built", encoder="siglip")
    Collection.open(tmp_path / "built").search("a horse")
    assert calls == [(True, 5), (False, 5)]
    assert encoder.for_many(4, pictures=True) is encoder


@pytest.mark.parametrize("kept_bytes", [0, 100, 100_000])
def test_damaged_weights_say_what_to_do(encoder, tmp_path, monkeypatch, kept_bytes):
    with (pretrained.local_folder(encoder.model) / "model.safetensors").open("rb") as whole:
        (tmp_path / "model.safetensors").write_bytes(whole.read(kept_bytes))
    shutil.copy(pretrained.local_folder(encoder.model) / "spiece.model", tmp_path)
    monkeypatch.setattr(pretrained, "download", lambda *_: tmp_path)
    with pytest.raises(OSError, match=r"damaged\. Delete the folder"):
        pretrained._default_model.__wrapped__()


def test_an_encoder_names_its_download():
    encoders = OwnVectors(), pretrained.PretrainedEncoder(), pretrained.PretrainedEncoder("some/model")
    assert [encoder.download_size for encoder in encoders] == ["", "0.8 GB", "some GB"]
