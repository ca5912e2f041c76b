"""Other vocabularies for a stored collection, from its thumbnails and texts, quickly enough for a slider."""

from dataclasses import replace

import numpy as np

from crossbits.collection.items import Corpus
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture
from crossbits.features.sift import Descriptors
from crossbits.features.topics import TopicSettings
from crossbits.features.visual_words import Description, SiftSettings, VisualWords, describe

# One coarse grid: a tenth of the full cost, and small enough to keep in memory.
_QUICK = SiftSettings(sampling="dense", cells=(10,))
_VOCABULARY_PICTURES = 120


def describe_thumbnails(corpus: Corpus) -> list[Description]:
    """Return the descriptors of each picture, which do not depend on the vocabulary."""
    descriptions = []
    for thumbnail in corpus.thumbnails:
        try:
            descriptions.append(describe(decode_picture(thumbnail), _QUICK))
        except ValueError:  # too faint to survive as a thumbnail
            descriptions.append(
                Description([Descriptors(np.zeros((0, 128)), np.zeros((0, 3)))], np.ones(108) / 108**0.5)
            )
    return descriptions


def with_visual_words(corpus: Corpus, descriptions: list[Description], n_words: int) -> Corpus:
    """Return the corpus with a new visual vocabulary."""
    assert isinstance(corpus.encoder, ClassicEncoder)
    settings = replace(_QUICK, n_words=n_words)
    words = VisualWords.learn(
        descriptions[:: len(descriptions) // _VOCABULARY_PICTURES or 1], settings, seed=0
    )
    features = np.array([words.histogram(description) for description in descriptions], dtype=np.float16)
    return replace(
        corpus,
        encoder=replace(corpus.encoder, sift=settings, visual_words=words),
        picture_features=features,
    )


def with_topics(corpus: Corpus, n_topics: int) -> Corpus:
    """Return the corpus with texts described as in the papers, by this many topics alone."""
    assert isinstance(corpus.encoder, ClassicEncoder)
    texts = [item.text for item in corpus.items]
    encoder = replace(corpus.encoder, topics=TopicSettings(n_topics, n_lsi=0)).learn_texts(texts, seed=0)
    return replace(corpus, encoder=encoder, text_features=encoder.text_features(texts).astype(np.float16))


def with_both(pictures: Corpus, texts: Corpus) -> Corpus:
    """Return the first corpus's picture features with the second's text features."""
    assert isinstance(pictures.encoder, ClassicEncoder) and isinstance(texts.encoder, ClassicEncoder)
    encoder = replace(pictures.encoder, topics=texts.encoder.topics, topic_model=texts.encoder.topic_model)
    return replace(pictures, encoder=encoder, text_features=texts.text_features)
