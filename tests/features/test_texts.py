import numpy as np
import pytest
from hypothesis import given, strategies as st

from crossbits import Collection
from crossbits.features import reading, topics
from crossbits.features.topics import TopicModel, TopicSettings
from crossbits.features.words import split_words, stem

TEXTS = [
    "красная лошадь",
    "白い馬が走る",
    "B-52 in 1945",
    "café crème",
    "काला घोड़ा",
    "حصان أبيض",
    "green tree",
]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("HORSES!!", "horse"),
        ("  the horse's, ", "horse"),
        ("hórse", "horse"),
        ("ho\u0301rse", "horse"),
        ("ｈｏｒｓｅ", "horse"),
        ("mice", "mouse"),
        ("cherries", "cherry"),
        ("ice-cream", "ice cream"),
        ("Leaves", "leaf"),
    ],
)
def test_spelling_does_not_change_the_code(typed, clean):
    np.testing.assert_array_equal(Collection.sample().encode(typed), Collection.sample().encode(clean))


@pytest.mark.parametrize(
    ("query", "text"), list(zip(["ЛОШАДЬ", "馬", "b52", "cafe", "घोड़ा", "حصان"], range(6), strict=True))
)
def test_other_scripts_and_numbers_are_words(query, text):
    model = TopicModel.learn(TEXTS, TopicSettings(4), seed=0)
    assert (model.features(TEXTS) @ model.features([query])[0]).argmax() == text


def test_features_do_not_depend_on_the_batch_or_the_call():
    model = TopicModel.learn(TEXTS, TopicSettings(4, n_lsi=0), seed=0)
    assert model.features(TEXTS).shape == (len(TEXTS), 4)
    np.testing.assert_array_equal(model.features(TEXTS)[2], model.features([TEXTS[2]])[0])


def test_topics_are_those_that_gensim_infers():
    words = ["cat", "dog", "pig", "bus", "car", "van"]
    rng = np.random.default_rng(0)
    corpus = [[(3 * (i % 2) + j, int(rng.integers(1, 6))) for j in range(3)] for i in range(40)]
    lda = pytest.importorskip("gensim.models", reason="gensim needs Python 3.13 or older").LdaModel(
        corpus, 2, dict(enumerate(words)), passes=10, iterations=500, gamma_threshold=1e-8, random_state=0
    )
    model = TopicModel(TopicSettings(2, 0), words, lda.expElogbeta.T, lda.alpha, np.ones(6), np.zeros((6, 0)))
    explained = lda.inference([[(0, 2), (1, 1), (4, 1)]])[0] - lda.alpha
    np.testing.assert_allclose(model.topic_shares(["cat cat dog car"]), explained / 4, atol=1e-3)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("xyzzy", "No known word"),
        ("?!", "No known word"),
        ("the", "No known word"),
        (" ", "empty"),
        ("horse " * 20_000, "limit"),
    ],
    ids=range(5),
)
def test_a_query_with_nothing_known_is_refused(query, message):
    with pytest.raises(ValueError, match=message):
        Collection.sample().search(query)


@given(st.text())
def test_words_survive_padding_and_are_never_empty(text):
    assert split_words(f" {text} .") == split_words(text)
    assert all(map(stem, split_words(text)))


def test_a_search_looks_an_unknown_word_up_once(monkeypatch):
    looked_up, vector_rows = [], reading.vector_rows
    monkeypatch.setattr(reading, "vector_rows", lambda words: looked_up.append(words) or vector_rows(words))
    assert "read as" in Collection.sample().search("a warm anorak").notes[-1]
    assert looked_up.count(["anorak"]) == 1


def test_without_gensim_the_topics_are_still_learned(monkeypatch):
    monkeypatch.setattr(topics, "find_spec", lambda name: None)
    rng, subjects = np.random.default_rng(0), (["cat", "dog", "pig", "cow"], ["bus", "car", "van", "cab"])
    texts = [" ".join(rng.choice(words, 6)) for words in subjects * 100]
    model = TopicModel.learn(texts, TopicSettings(2, n_lsi=0), seed=0)
    assert sorted(sorted(model.top_words(topic, 4)) for topic in (0, 1)) == sorted(map(sorted, subjects))
    assert model.topic_shares(["cat dog", "bus van"]).max(axis=1).min() > 0.9


def test_a_word_counts_for_more_in_a_short_sentence_and_most_as_a_title():
    texts = [
        "Banana. One two three. Four five",
        "One two three. Banana. Four five",
        "One two three. Four five banana",
    ]
    settings = TopicSettings(2, topic_weight=0, lsi_taper=0)
    model = TopicModel.learn(["banana", "one", "two", "three", "four", "five"], settings, seed=0)
    title, tag, mention = model.features(texts) @ model.features(["banana"])[0]
    assert title > tag > mention
    np.testing.assert_allclose(*model.features(["one banana", "banana one"]), atol=1e-6)
