import csv
from pathlib import Path

import pytest

from crossbits.features.classic import ClassicEncoder
from crossbits.features.languages import STEMMERS, detect_language
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.features.words import stem

KOREAN = [
    "갈색 개가 해변에서 달리고 있다",
    "아이들이 공원에서 공을 가지고 놀고 있다",
    "고양이가 창가에서 잠을 잔다",
]


def captions(language):
    table = Path(__file__).parents[2] / "benchmarks" / "language_queries.csv"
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
