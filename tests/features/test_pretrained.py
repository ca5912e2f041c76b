import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from crossbits import Collection, Term
from crossbits.collection.change.training import new_model, train
from crossbits.collection.sample import load_sample
from crossbits.features import pretrained
from crossbits.features.pictures import decode_picture
from crossbits.hashing.registry import METHODS
from crossbits.utils import validation
from crossbits.utils.arrays import unit_rows
from crossbits.utils.messages import hint_of
from tests.features.default_model import default_encoder
from tests.optional import needs
from tests.sources import SAMPLE, TITLES, best, make_source, picture, sample_row, write_table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def encoder():
    return default_encoder()


@pytest.fixture(scope="module")
def torch_model():
    needs(find_spec("transformers"), "the extra crossbits[siglip]")
    return import_module("crossbits.features.torch_model")


def test_the_base_product_never_imports_torch(tmp_path):
    program = (
        "import sys, crossbits.cli, crossbits.ui.collections.forms; from crossbits import Collection;"
        "Collection.build(sys.argv[1], sys.argv[2]).search('horse'); Collection.sample('siglip');"
        "assert not {'torch', 'transformers', 'distributed', 'cvxopt'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, make_source(tmp_path), tmp_path / "built"], check=True)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_on_the_shipped_features(method):
    corpus = load_sample("siglip").corpus.only(np.arange(0, len(SAMPLE), 12))
    hashed = train(corpus, new_model(corpus.encoder, method, 16, 0))
    assert Collection(hashed).search(image=corpus.picture_features[40], k=1, rerank=False)
    pictures, texts = np.unpackbits(hashed.codes, axis=2)
    own, others = (np.mean(pictures != np.roll(texts, shift, axis=0)) for shift in (0, 50))
    assert (own < others - 0.07) == (method != "random"), (own, others)


def test_without_the_extra_the_message_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "find_spec", lambda name: None)
    with pytest.raises(
        ValueError, match=rf'\[siglip\].*"{re.escape(sys.executable)}" -m pip install .*"torch'
    ):
        Collection.build(make_source(tmp_path), tmp_path / "built", features={"model": "some/model"})


def test_a_model_that_cannot_be_loaded_says_what_to_do(torch_model, tmp_path):
    (tmp_path / "no-model").mkdir()
    with pytest.raises(OSError, match=r"could not be loaded") as refusal:
        Collection.build(make_source(tmp_path), tmp_path / "built", features={"model": tmp_path / "no-model"})
    assert hint_of(refusal.value) == "--model" and not (tmp_path / "built").exists()


def test_the_shipped_features_are_the_models(encoder):
    corpus, item = load_sample("siglip").corpus, np.array([SAMPLE.index(sample_row("horse"))])
    fresh = (
        encoder.picture_features([decode_picture(picture("horse"))]),
        encoder.text_features([SAMPLE[item[0]]["text"]]),
    )
    for view, rows in enumerate(fresh):
        assert rows[0] @ corpus.features(view, item)[0] > 0.995


def test_vectors_stored_in_single_precision_match_new_ones(encoder, shared_data):
    from harness.flickr import FLICKR, first_captions, read_rows, siglip_pictures

    images, captions = zip(*first_captions(read_rows("test"))[:4], strict=True)
    stored, queries = siglip_pictures(list(images)), encoder.text_features(captions)
    fresh = encoder.picture_features([decode_picture(FLICKR / image) for image in images])
    assert np.sum(fresh * stored, axis=1).min() > 0.999
    np.testing.assert_allclose(queries @ fresh.T, queries @ stored.T, atol=0.003)


def test_texts_in_a_big_build_match_the_plain_model(encoder, torch_model):
    encoder = encoder.for_many(10_000, pictures=False)
    texts = ["dog", "A child in a pink dress is climbing up a set of stairs."]
    plain = torch_model.TorchModel(encoder.model)._forward(texts, pictures=False)
    assert np.sum(encoder.text_features(texts) * unit_rows(plain), axis=1).min() > 0.9995


@pytest.mark.parametrize("count", [1, 10_000])
def test_a_vector_does_not_depend_on_its_batch(encoder, count):
    encoder = encoder.for_many(count, pictures=True)
    titles = ["horse", "lemon", "bus"]
    pictures = [decode_picture(picture(title)) for title in titles]
    for extract, inputs in ((encoder.picture_features, pictures), (encoder.text_features, titles)):
        assert extract(inputs)[1] @ extract(inputs[1:2])[0] > 0.9999


@pytest.mark.parametrize("is_native", [False, True])
def test_only_the_tower_in_use_turns_to_bfloat16_and_only_where_that_is_native(
    encoder, torch_model, monkeypatch, is_native
):
    import torch

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: None)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_native}, raising=False)
    model = torch_model.TorchModel(encoder.model)
    both, alone = (unit_rows(model.vectors(texts, pictures=False)) for texts in (["a", "dog"], ["dog"]))
    assert both[1] @ alone[0] > 0.9999
    assert {weights.dtype for weights in model.network.vision_model.parameters()} == {torch.float32}
    expected = torch.bfloat16 if is_native else torch.float32
    assert {weights.dtype for weights in model.network.text_model.parameters()} == {expected}


def test_the_sample_understands_words_that_no_text_holds(encoder):
    sample = Collection.sample("siglip")
    assert "dog" in sample.search("a golden retriever puppy", k=1)[0].text.lower()
    apples = sample.search("apple", terms=[Term(text="red", weight=-0.5)], k=1)
    assert apples[0].text.startswith("Green apple")


def test_a_red_bowl_of_rice_does_not_pass_for_red_fruit(encoder):
    hits = Collection.sample("siglip").search("red fruit", k=3)
    assert not any(hit.text.startswith("Cooked rice") for hit in hits)


def test_a_photo_of_a_dog_finds_the_dog(encoder, shared_data):
    from harness.flickr import FLICKR, first_captions, read_rows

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


def save_tiny_altclip(folder, dtype):
    import torch
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AltCLIPConfig(
        text_config={**sizes, "vocab_size": 16, "max_position_embeddings": 10, "project_dim": 16},
        vision_config={**sizes, "image_size": 32, "patch_size": 16},
        projection_dim=8,
    )
    torch.manual_seed(0)
    transformers.AltCLIPModel(config).to(getattr(torch, dtype)).save_pretrained(folder)
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁a", "▁dog", "<mask>"]
    transformers.AltCLIPProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        transformers.XLMRobertaTokenizer(vocab=[(piece, 0.0) for piece in pieces]),
    ).save_pretrained(folder)
    return str(folder)


def test_altclip_reads_a_text_longer_than_its_positions(torch_model, tmp_path):
    model = pretrained.PretrainedEncoder(save_tiny_altclip(tmp_path, "float32"))
    texts = model._run(["a dog " * 20, "a dog a dog a dog", "a dog"], pictures=False)
    np.testing.assert_allclose(texts[0], texts[1], atol=1e-6)  # six tokens fit between the two marks
    assert not np.array_equal(texts[0], texts[2])
    assert model.picture_features([decode_picture(picture("horse"))]).shape == (1, 8)


def test_a_half_precision_checkpoint_runs_in_single_precision_on_a_cpu(torch_model, tmp_path, monkeypatch):
    import torch

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: None)
    assert torch_model.load(save_tiny_altclip(tmp_path, "float16")).network.dtype == torch.float32


def test_a_model_of_texts_alone_is_refused(torch_model, tmp_path):
    import transformers

    folder = save_tiny_altclip(tmp_path, "float32")
    config = transformers.BertConfig(vocab_size=16, hidden_size=12, num_hidden_layers=1, intermediate_size=4)
    transformers.BertModel(config).save_pretrained(folder)
    with pytest.raises(ValueError, match="does not read both pictures and texts"):
        pretrained.PretrainedEncoder(folder).text_features(["a dog"])
