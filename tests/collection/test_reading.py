"""How a typed query is read, when it has words that no text has."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from crossbits import Collection
from crossbits.collection import NoKnownWord, Term
from crossbits.collection.search.influence import influences
from crossbits.collection.search.query import project
from crossbits.features import reading
from crossbits.features.pretrained import split_to_fit
from crossbits.features.reading import count_slips, vector_rows, vectors
from crossbits.features.topics import TopicModel, TopicSettings
from crossbits.utils.arrays import pack_signs
from crossbits.utils.paths import WORD_VECTORS
from tests.features.default_model import default_encoder

DOGS = [f"dog {doing}" for doing in ("barks", "digs", "sleeps", "swims", "jumps")]
OTHERS = ["puppy eyes", "ocean", "red apple", "green apple", "horse", "elephant", "elegant", "violin", "🐙"]
TEXTS = [*DOGS, *OTHERS]


def build(folder):
    rng = np.random.default_rng(0)
    for number in range(len(TEXTS)):
        Image.fromarray(rng.integers(256, size=(48, 48, 3), dtype=np.uint8)).save(folder / f"{number}.png")
    with (folder / "items.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *((f"{i}.png", text) for i, text in enumerate(TEXTS))])
    return Collection.build(folder / "items.csv", folder / "built", features={"visual_words": 16})


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return build(tmp_path_factory.mktemp("reading"))


@pytest.mark.parametrize(
    ("query", "first", "note"),
    [
        ("sea", "ocean", "sea, read as ocean"),
        ("Stallions!", "horse", "stallions, read as horse"),
        ("hrose", "horse", "hrose, corrected to horse."),
        ("elefant", "elephant", "elefant, corrected to elephant."),
        ("voilim", "violin", "voilim, corrected to violin."),
        ("🍏", "green apple", "🍏, read as green apple."),
        ("apple -red", "green apple", "red, subtracted."),
        ("horse xyzzy", "horse", "Not learned from this collection's texts, so left out: xyzzy."),
    ],
)
def test_a_query_finds_what_it_means_and_says_how(small, query, first, note):
    hits = small.search(query)
    (said,) = hits.notes
    assert hits[0].text == first and said.startswith(note) and hits[:2].notes == hits.notes


@pytest.mark.parametrize("query", ["🐙", "dogs", "green-apple", "apple - green"])
def test_known_words_need_no_note(small, query):
    assert small.search(query).notes == []


@pytest.mark.parametrize("query", ["worse", "xyzzy", "mortgage", "1234", "red" * 30])
def test_a_real_word_is_not_corrected_and_no_unrelated_word_is_offered(small, query):
    with pytest.raises(NoKnownWord) as refusal:
        small.search(query)
    assert not [text for text in TEXTS if text in str(refusal.value)]


def test_a_rare_word_gains_its_commoner_synonym_unless_the_model_is_older(small):
    hits = small.search("puppy", k=6)
    assert hits.notes == ["puppy, also read as dog."] and {hit.text for hit in hits} == {"puppy eyes", *DOGS}
    older = replace(small._corpus.encoder.topic_model, text_counts=None)
    np.testing.assert_array_equal(
        older.query_features(older.reader.read("puppy")), older.features(["puppy"])[0]
    )
    assert older.reader.read("sea").notes == small.search("sea").notes
    assert small._corpus.encoder.has_learned(TEXTS)
    assert not replace(small._corpus.encoder, topic_model=older).has_learned(TEXTS)


def test_common_words_do_not_load_the_vectors(small, monkeypatch):
    monkeypatch.setattr(reading, "vector_rows", None)
    assert small.search("dog")[0].text in DOGS


def test_a_forgotten_word_is_never_offered(tmp_path):
    collection = build(tmp_path)
    assert "violin" in collection.search("cello").notes[0]
    collection.remove(ids=[collection.search("violin")[0].id])
    for opened in (collection, Collection.open(collection.path)):
        assert "violin" not in " ".join(opened.search("cello voilin horse").notes)


def test_only_english_texts_get_related_words():
    model = TopicModel.learn(["le chien", "un animal", "la table"], TopicSettings(4, language="fr"), seed=0)
    assert model.reader.read("desk").is_empty and model.reader.read("desk").left_out == ["desk"]


def test_a_minus_is_a_term_and_its_influence_is_that_of_the_search(small):
    terms = [Term(text="sea apple"), Term(text="red", weight=-0.5)]
    assert small.search("sea -red apple") == small.search(terms=terms)
    parts = [one.vector for one in influences(small._corpus, [Term(text="sea -red apple")])]
    np.testing.assert_array_equal(
        pack_signs(project(small.model, parts)[None]), small.encode("sea -red apple")
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [("horse -horses", "cancels"), ("-red", "nothing to search"), ("caf\udce9", "UTF-8")],
)
def test_what_cannot_be_searched_for_is_refused(small, query, message):
    with pytest.raises(ValueError, match=message):
        small.search(query)


@pytest.mark.parametrize(
    ("typed", "slips"), [("horse", 0), ("hrose", 1), ("hors", 1), ("hoarsee", 2), ("", 5)]
)
def test_slips_are_counted(typed, slips):
    assert count_slips(typed, "horse") == slips


def test_the_vectors_are_small_and_know_whole_words_only():
    assert sum(file.stat().st_size for file in WORD_VECTORS.glob("*.*")) < 6e6
    assert (vector_rows(["", "zzzz", "electroencephalographsandmore", "马"]) == -1).all()
    sea, ocean, pencil = vectors(vector_rows(["sea", "ocean", "pencil"]))
    assert sea @ ocean > 0.6 and sea @ pencil < 0.3


@pytest.mark.parametrize("text", ["马" * 100, "One two. " * 30, "word " * 50, " " * 90 + "x"])
def test_pieces_fit_and_lose_nothing(text):
    pieces = list(split_to_fit(text, lambda piece: len(piece) <= 20))
    assert "".join(pieces) == text and max(map(len, pieces)) <= 20
    if "马" not in text:
        assert [word for piece in pieces for word in piece.split()] == text.split()


def test_siglip_refuses_punctuation():
    with pytest.raises(ValueError, match="holds no word"):
        Collection.sample("siglip").search("?!")


@pytest.mark.slow
def test_siglip_reads_the_end_of_a_long_text():
    encoder = default_encoder()
    texts = ["这是一张很好看的照片，" * 3 + end for end in ("a horse", "a pizza")]
    np.testing.assert_allclose(*encoder._run(texts, pictures=False), atol=1e-5)
    horse, pizza, emoji = (encoder.query_features(encoder.read(text)) for text in (*texts, "🐎"))
    assert (horse - pizza) @ emoji > 0.01
    assert "pieces" in encoder.read(texts[0]).notes[0]
    assert "left out" in encoder.read("horse " * 5000).notes[1]


@pytest.mark.parametrize(("query", "title"), [("apple -red", "Green apple"), ("puppy playing", "Dog")])
def test_everyday_queries_find_their_thing_on_the_sample(query, title):
    assert Collection.sample().search(query, k=1)[0].text.startswith(title)
