"""Other vocabularies for a stored collection, quickly enough for a slider."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from crossbits.collection.model.items import Corpus
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture
from crossbits.features.sift import Descriptors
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


def with_visual_words(corpus: Corpus, n_words: int, described: Callable[[], list[Description]]) -> Corpus:
    """Return the corpus with pictures described by so many visual words, and any colours that it had.

    The stored words are pooled. Only if they are too few is `described` asked for `describe_thumbnails`.
    """
    assert isinstance(corpus.encoder, ClassicEncoder) and corpus.encoder.visual_words
    stored = corpus.encoder.visual_words
    settings = replace(_QUICK, n_words=n_words, colour_weight=stored.settings.colour_weight)
    if n_words <= stored.n_words:
        words, features = stored.pooled(n_words, corpus.picture_features[:])
    else:
        descriptions = described()
        words = VisualWords.learn(
            descriptions[:: len(descriptions) // _VOCABULARY_PICTURES or 1], settings, 0
        )
        features = np.array([words.histogram(description) for description in descriptions])
    encoder = replace(corpus.encoder, sift=words.settings, visual_words=words, fisher=None, space=None)
    return replace(corpus, encoder=encoder, picture_features=features.astype(np.float16))


def with_topics(corpus: Corpus, n_topics: int) -> Corpus:
    """Return the corpus with texts described as in the papers, by this many topics alone."""
    assert isinstance(corpus.encoder, ClassicEncoder) and corpus.encoder.topic_model
    texts = [item.text for item in corpus.items]
    model, features = corpus.encoder.topic_model.with_topics_alone(texts, n_topics)
    encoder = replace(corpus.encoder, topics=model.settings, topic_model=model, space=None)
    return replace(corpus, encoder=encoder, text_features=features.astype(np.float16))


def with_both(pictures: Corpus, texts: Corpus) -> Corpus:
    """Return the first corpus's picture features with the second's text features."""
    assert isinstance(pictures.encoder, ClassicEncoder) and isinstance(texts.encoder, ClassicEncoder)
    encoder = replace(
        pictures.encoder, topics=texts.encoder.topics, topic_model=texts.encoder.topic_model, space=None
    )
    return replace(pictures, encoder=encoder, text_features=texts.text_features)
