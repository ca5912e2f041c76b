"""The classic encoder's newer parts, through whole collections."""

import csv
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from crossbits import Collection
from crossbits.collection import opening, paired_features
from crossbits.collection.sample import SAMPLE_TABLE
from crossbits.features.pictures import decode_picture
from crossbits.features.topics import TopicSettings
from crossbits.utils.arrays import unit_rows
from tests.sources import SMALL

with SAMPLE_TABLE.open(newline="", encoding="utf-8") as file:
    ROWS = [(SAMPLE_TABLE.parent / row["image"], row["text"]) for row in csv.DictReader(file)]


def table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *rows])
    return path


def described(encoder, file):
    return encoder.prepare(decode_picture(file))


def titles(query, k):
    return [hit.text.partition(".")[0] for hit in Collection.sample().search(query, k=k)]


@pytest.mark.slow
def test_a_build_an_add_and_a_query_give_the_same_features_and_a_retraining_keeps_up(tmp_path):
    source = table(tmp_path / "a.csv", ROWS[:1250:10])
    collection = Collection.build(source, tmp_path / "built", features={**SMALL, "fisher": 12})
    collection.add(table(tmp_path / "b.csv", [(ROWS[5][0], "A zymurgist")]))
    before = opening.load(collection.path).corpus.in_memory()
    assert before.picture_features.shape == (126, 16 + 108 + 12)
    for row, file in ((0, ROWS[0][0]), (-1, ROWS[5][0])):
        np.testing.assert_allclose(before.picture_features[row], described(before.encoder, file), atol=1e-3)

    collection.retrain()
    after = opening.load(collection.path).corpus.in_memory()
    assert after.encoder.space.means[1].shape == after.text_features.shape[1:]
    assert collection.search("zymurgist", k=1)[0].item == 125


def test_five_pictures_build_with_the_bag_of_words_alone_and_the_report_names_their_language(tmp_path):
    texts = ["Un perro corre por la playa", "Dos niños juegan en el parque", "Una mujer lee un libro"]
    texts += ["El gato duerme junto a la ventana", "Un avión vuela sobre las montañas"]
    source = table(tmp_path / "a.csv", zip((file for file, _ in ROWS[:1250:250]), texts, strict=True))
    collection = Collection.build(source, tmp_path / "built")
    assert any("Spanish" in note for note in collection.report.notes)
    assert Collection.open(collection.path).search("mujeres", k=1)[0].item == 2
    encoder = opening.load(collection.path).corpus.encoder
    assert encoder.fisher is None and encoder.space is None


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_an_older_collection_describes_as_it_did_and_keeps_its_settings_when_it_learns_again(version):
    corpus = opening.load(Path(__file__).parent / version / "classic").corpus
    encoder, texts = corpus.encoder, [item.text for item in corpus.items]
    np.testing.assert_allclose(encoder.text_features(texts), corpus.text_features[:], atol=1e-3)
    assert described(encoder, ROWS[0][0]).shape == corpus.picture_features.shape[1:]
    settings = encoder.learn_texts(texts, seed=0).topic_model.settings
    assert settings == TopicSettings(settings.n_topics, 256, 0.35, 1.0, 0.0, 0.0, 0.0, "en", False)
    assert not encoder.n_common_axes and not encoder.n_fisher


def test_a_title_outranks_a_keyword():
    assert titles("banana", 2) == ["Banana"] * 2


@pytest.mark.parametrize("query", ["red fruit", "yellow flower", "green vegetable", "pink animal"])
def test_a_colour_counts(query):
    hits = Collection.sample().search(query, k=3)
    assert all(query.split()[0] in hit.text.lower() for hit in hits)


@pytest.mark.parametrize("n_words", [4, 64, 256, 300, 512])
def test_pooled_words_describe_a_query_as_they_do_a_stored_picture(n_words):
    pooled = paired_features("sample").with_visual_words(n_words).corpus
    assert pooled.picture_features.shape[1] == n_words + 108
    for item in (0, 700):
        found = described(pooled.encoder, ROWS[item][0])
        assert found @ pooled.features(0, np.array([item]))[0] > 0.995


def test_more_words_refine_fewer():
    pooled = map(paired_features("sample").with_visual_words, (4, 16, 128, 256))
    for coarse, fine in pairwise(part.encoder.visual_words.joined[0] for part in pooled):
        assert len(set(zip(coarse, fine, strict=True))) == len(set(fine)) > len(set(coarse))


def test_more_words_than_are_stored_are_learned_from_the_thumbnails():
    few = paired_features("sample").take(np.arange(0, 1200, 100)).with_visual_words(4)
    assert few.with_visual_words(16).views[0].shape == (12, 16 + 108)


@pytest.mark.slow
def test_quick_topics_find_the_labels_and_treat_a_query_as_they_do_a_stored_text():
    paired = paired_features("sample")
    labels, precisions = np.array(paired.labels)[:, 0], []
    for n_topics in (2, 40):
        topics = paired.with_topics(n_topics)
        rows = unit_rows(topics.views[1])
        np.testing.assert_allclose(topics.encoder.text_features([ROWS[9][1]])[0], rows[9], atol=1e-3)
        cosines = np.where(paired.groups[:, None] == paired.groups, -1, rows @ rows.T)
        precisions.append(np.mean(labels[cosines.argmax(axis=1)] == labels))
    assert precisions[1] > max(0.6, 2 * precisions[0])


def test_a_common_space_does_not_outlive_the_features_that_it_was_learned_on():
    paired = paired_features("sample")
    texts, pictures = paired.with_topics(2), paired.with_visual_words(4)
    relearned = paired.encoder.learn_texts(["a dog", "a cat"], seed=0)
    encoders = (texts.encoder, pictures.encoder, paired.with_texts_of(texts).encoder, relearned)
    assert paired.encoder.space and not any(encoder.space for encoder in encoders)
