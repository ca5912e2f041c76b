import csv
from dataclasses import replace
from pathlib import Path

import pytest

from crossbits.features.classic import ClassicEncoder
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.features.topics import TopicModel
from crossbits.features.words import STEMMERS, detect_language, split_words, stem
from crossbits.utils.serialise import deserialise, serialise

KOREAN = [
    "갈색 개가 해변에서 달리고 있다",
    "아이들이 공원에서 공을 가지고 놀고 있다",
    "고양이가 창가에서 잠을 잔다",
]


def captions(language):
    table = Path(__file__).parents[2] / "benchmarks" / "search" / "language_queries.csv"
    with table.open(newline="", encoding="utf-8") as file:
        return [row["caption"] for row in csv.DictReader(file) if row["language"] == language]


def learned(texts):
    return ClassicEncoder.from_settings({"topics": 2}).learn_texts(texts, seed=0)


@pytest.mark.parametrize(
    ("language", "query", "word", "name"),
    [
        ("es", "árboles", "árbol", "Spanish"),
        ("de", "Häuser", "Haus", "German"),
        ("zh", "小狗", "狗", "Chinese"),
    ],
)
def test_captions_are_read_in_their_own_language(language, query, word, name):
    encoder = learned(texts := captions(language))
    assert word in texts[(encoder.text_features(texts) @ encoder.text_features([query])[0]).argmax()]
    assert encoder.language_notes(texts) == [f"The texts seem to be in {name}, so search in that too."]
    assert f"{name}. SigLIP reads English best" in PretrainedEncoder().language_notes(texts)[0]


def test_a_language_with_no_stemmer_is_reported():
    assert "endings are not known" in learned(KOREAN).language_notes(KOREAN)[0]


def test_english_and_unknown_models_get_no_note():
    texts = captions("en")
    assert learned(texts).language_notes(texts) == PretrainedEncoder().language_notes(texts) == []
    assert PretrainedEncoder("someone/another").language_notes(captions("de")) == []


@pytest.mark.parametrize(
    "texts",
    [
        [f"item {number}" for number in range(500)],
        "pizza taco banana sushi koala panda llama burrito tamale falafel mango avocado kimono".split(),
        ["Canis lupus", "Felis catus", "Bos taurus", "Ursus arctos", "Panthera leo", "Vulpes lagopus"],
        ["123", "!!"],
    ],
)
def test_names_and_numbers_are_no_evidence_of_another_language(texts):
    assert detect_language(texts) == "en"


def test_every_listed_stemmer_exists():
    assert all(stem("abc", language) for language in STEMMERS)


RUSSIAN = ["красная машина", "синий дом", "белые лошади", "зелёная ёлка"]
FRENCH = ["des tasses cassées", "un verre fêlé", "une école fermée", "un musée fermé", "du thé vert"]


def learned_in(language, texts, stem_first=True):
    settings = replace(ClassicEncoder.from_settings({"topics": 2}).topics, language=language)
    assert settings.stem_first
    model, arrays = TopicModel.learn(texts, replace(settings, stem_first=stem_first), seed=0), {}
    return deserialise(serialise(model, arrays), arrays)


@pytest.mark.parametrize(
    ("language", "texts", "queries"),
    [
        ("ru", RUSSIAN, ["красный", "синяя", "белой", "елки"]),
        ("fr", FRENCH, ["cassé", "fe\u0302le\u0301es", "ÉCOLES", "musees", "thé"]),
    ],
)
def test_an_ending_is_known_by_its_accents(language, texts, queries):
    model = learned_in(language, texts)
    assert (model.features(queries) @ model.features(texts).T).argmax(axis=1).tolist() == [*range(len(texts))]
    assert learned_in(language, texts, stem_first=False).vocabulary.unknown_words(queries[0])


@pytest.mark.parametrize("language", ["ru", "fr", "es", "de"])
def test_every_word_is_found_when_typed_without_its_accents(language):
    texts = {"ru": RUSSIAN, "fr": [*FRENCH, "tasses cassees", "fermé"]}.get(language) or captions(language)
    known = learned_in(language, texts).vocabulary
    for word in known.split(" ".join(texts)):
        assert all(known.find(plain) == known.find(word) != "" for plain in split_words(word))
