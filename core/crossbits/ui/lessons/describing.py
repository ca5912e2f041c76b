"""How one picture and one text become features."""

import numpy as np
import streamlit as st

from crossbits.collection import Corpus
from crossbits.features.pictures import PictureFile, decode_picture
from crossbits.features.sift import at_working_size
from crossbits.features.topics import TopicModel
from crossbits.features.visual_words import Description, VisualWords, describe
from crossbits.ui.figures import features
from crossbits.ui.figures.base import show
from crossbits.ui.lessons.text import LessonText
from crossbits.utils.strips import png_url

_GALLERY_PICTURES = 40
_WORDS_SHOWN = 4
_PATCHES_A_WORD = 7
_TOPICS_SHOWN = 4


def show_picture(
    lesson: LessonText, corpus: Corpus, words: VisualWords, file: PictureFile, whose: str
) -> None:
    """Draw a picture's SIFT points, the patches behind its commonest words, and its histogram."""
    picture = decode_picture(file)
    description, pixels = describe(picture, words.settings), at_working_size(picture, words.settings.side)
    lesson.show("picture", n_patches=sum(len(found.values) for found in description.patches), whose=whose)
    left, right = st.columns([2, 3], gap="medium")
    with left:
        show(features.sift_points(pixels, description, words.settings.sampling), "sift")
    with right:
        lesson.show("patches")
        own, gallery = _patches(pixels, description, words), _gallery(corpus.key, corpus, words)
        counts = np.bincount(words.nearest_words(description)[-1])
        commonest = sorted(own, key=lambda word: (word not in gallery, -counts[word]))[:_WORDS_SHOWN]
        for word in commonest:
            patches = [own[word], *gallery.get(word, [])[:_PATCHES_A_WORD]]
            images = "".join(f'<img src="{png_url(patch)}" alt="A patch">' for patch in patches)
            st.html(f'<div class="patches"><span>word {word}<br>×{counts[word]}</span>{images}</div>')
    histogram = words.histogram(description)
    lesson.show("histogram", n_words=words.n_words)
    show(features.word_histogram(histogram, words), "histogram")


def show_text(lesson: LessonText, model: TopicModel, text: str, whose: str) -> None:
    """Draw a text's words, and the topics that explain it."""
    lesson.show("text", whose=whose)
    known = model.vocabulary
    words = [known.stem(word) if known.find(word) else f"{word} (unknown)" for word in known.split(text)[:60]]
    st.text(" · ".join(words))
    lesson.show("topics", n_topics=len(model.alpha))
    lesson.show("lsi" if model.lsi_basis.size else "topics_alone", n_lsi=model.lsi_basis.shape[1])
    (shares,) = model.topic_shares([text])
    leading = np.argsort(-shares)[:_TOPICS_SHOWN]
    named = {f"topic {topic}: {', '.join(model.top_words(topic))}": shares[topic] for topic in leading}
    show(features.topic_bars({name: share for name, share in named.items() if share > 0.005}), "topics")


def _patches(pixels: np.ndarray, description: Description, words: VisualWords) -> dict[int, np.ndarray]:
    """Return the pixels of one patch for each word that the picture uses."""
    found, first = np.unique(words.nearest_words(description)[-1], return_index=True)
    patches = {}
    for word, (x, y, width) in zip(found.tolist(), description.patches[-1].places[first], strict=True):
        top, left = (max(int(centre - width / 2), 0) for centre in (y, x))
        patches[word] = pixels[top : top + int(width), left : left + int(width)]
    return patches


@st.cache_resource(max_entries=4, show_spinner="Cutting patches from some pictures")
def _gallery(key: str, _corpus: Corpus, _words: VisualWords) -> dict[int, list[np.ndarray]]:
    gallery: dict[int, list[np.ndarray]] = {}
    items = range(0, len(_corpus.items), len(_corpus.items) // _GALLERY_PICTURES or 1)
    for thumbnail in dict.fromkeys(map(_corpus.thumbnail, items)):
        try:
            picture = decode_picture(thumbnail)
            description = describe(picture, _words.settings)
        except ValueError:  # too faint to survive as a thumbnail
            continue
        for word, patch in _patches(
            at_working_size(picture, _words.settings.side), description, _words
        ).items():
            gallery.setdefault(word, []).append(patch)
    return gallery
