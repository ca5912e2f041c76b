"""The query's controls and its search, shared by the search page and the lesson that follows a query."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from crossbits.collection import Collection, Hits, Query, Term
from crossbits.features.pictures import MAX_PICTURE_BYTES, decode_picture, make_thumbnail
from crossbits.features.words import split_words
from crossbits.ui.shared.collections import cached
from crossbits.ui.shared.job_controls import encoder_is_ready
from crossbits.ui.shared.messages import excerpt, plain, warn
from crossbits.ui.shared.settings import Changes, Settings, cleared
from crossbits.ui.shared.uploads import choose_upload
from crossbits.ui.shared.viewer import item_link, linked_item
from crossbits.utils.output import data_url

# Words, an uploaded picture, one of the collection's pictures, and one of its items.
MAIN_PARTS = ("q", "upload", "picture", "like")
QUERY_PARTS = (*MAIN_PARTS, "plus", "minus", "minus_upload")
QUERY_SETTINGS = (*QUERY_PARTS, "plus_weight", "minus_weight", "picture_weight")
ITEM_PARTS = ("picture", "like")  # they name items, so they mean nothing in another collection
# The words are empty and not absent, since a page with no query shows an example.
NO_QUERY: Changes = {**cleared(*QUERY_SETTINGS), "q": ""}
_WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
_SAMPLE_QUERIES = ("horse", "baby bird", "rain cloud", "red fruit", "train")


@dataclass(frozen=True)
class QueryInput:
    """The main parts of a query: what the visitor has typed, uploaded or clicked."""

    text: str
    picture: Path | bytes | None
    like: int | None  # an item's id
    with_new_item: Changes  # what "More like this" does to the rest of the query

    def terms(self, picture_weight: float = 1.0) -> list[Term]:
        terms = [Term(text=self.text), Term(image=self.picture, weight=picture_weight), Term(id=self.like)]
        return _without_empty(terms)


def left_behind(settings: Settings) -> Changes:
    """Return what a change of collection removes from the query. If nothing is left, an example is shown."""
    return cleared(*ITEM_PARTS) if settings.get("q") else cleared(*ITEM_PARTS, "q")


def query_input(settings: Settings, collection: Collection) -> QueryInput:
    """Draw the text box, the uploader and the examples, and return the query."""
    examples = _SAMPLE_QUERIES if collection.path is None else _example_words(collection)
    has_query = any(name in settings.values for name in MAIN_PARTS)
    example = examples[0] if examples and not has_query else ""
    text = settings.values.get("q", example).strip()
    if has_query:
        settings.values.setdefault("q", "")  # so that no example replaces a part that is removed

    left, right = st.container(key="ask").columns([2, 1])
    with right, st.container(key="ask-picture"):
        upload_box = st.container()
        is_joint = sum(bool(settings.get(name)) for name in MAIN_PARTS) > 1
        combine = settings.toggle("Combine with the current query", "combine", is_joint, also={"q": text})
        settings.drop_chip("combine")
    with_new_words = {} if combine else NO_QUERY
    with_new_picture = cleared("upload", "picture") if combine else NO_QUERY
    with left, st.container():
        text = settings.text("Type a few words", "q", example, also=with_new_words, icon=":material/search:")
    with upload_box:
        upload = _choose_picture(settings, "Or upload a picture", "upload", "Picture", with_new_picture)
    with left, st.container(horizontal=True, gap="xsmall", key="examples"):
        for words in examples:
            settings.button(plain(words), f"example-text-{words}", {**with_new_words, "q": words})
        for link, label in _example_pictures(collection).items():
            settings.button(label, f"example-picture-{link}", {**with_new_picture, "picture": link})

    if text:
        settings.chip("q", plain(f"{'Example' if example else 'Words'}: {excerpt(text, 60)}"), {"q": ""})
    pictured = None if upload else linked_item(settings, "picture", collection)
    # With no words to suggest, the first item is the example.
    liked = linked_item(settings, "like", collection) if has_query or examples else 0
    for name, title, number in (("picture", "Picture of", pictured), ("like", "More like", liked)):
        if number is not None:
            label = f"{_inline(collection.thumbnail(number))} {title} item {collection[number].id}"
            settings.chip(name, label, {"q": text})
    picture = upload if pictured is None else collection.thumbnail(pictured) or None
    like = None if liked is None else collection[liked].id
    return QueryInput(text, picture, like, {"q": text} if combine else NO_QUERY)


def with_extra_terms(settings: Settings, asked: QueryInput) -> list[Term]:
    """Draw what can be added to a query and subtracted from it, and return all of its terms."""

    def weight(label: str, name: str, default: float, has_term: object) -> float:
        if not has_term:
            settings.forget(name)
            return default
        return settings.slider(label, name, _WEIGHTS, default)

    words = settings.text("Plus these words", "plus", placeholder="sand")
    added = Term(text=words, weight=weight("Weight of the added words", "plus_weight", 1.0, words))
    words = settings.text("Minus these words", "minus", placeholder="people")
    picture = _choose_picture(settings, "Minus this picture", "minus_upload", "Minus this picture", {})
    minus = -weight("Weight of what is subtracted", "minus_weight", 0.5, words or picture)
    extras = _without_empty([added, Term(text=words, weight=minus), Term(image=picture, weight=minus)])
    is_joint = asked.picture and len(asked.terms()) + len(extras) > 1
    return [*asked.terms(weight("Weight of the query's picture", "picture_weight", 1.0, is_joint)), *extras]


def readable(settings: Settings, collection: Collection, terms: Sequence[Term]) -> list[Term]:
    """Return the terms whose features can be extracted now, and say why the others' cannot."""
    if any(term.id is None for term in terms) and not encoder_is_ready(settings, collection.encoder):
        return []
    kept = []
    for term in terms:
        try:
            if isinstance(term.image, Path):
                _read_picture(collection, term.image)
            kept.append(term)
        except ValueError as error:
            warn(f"{Path(str(term.image)).name} is left out. {error}")
    return kept


def cached_search(collection: Collection, terms: Sequence[Term], **options: Any) -> Hits:
    """Search a collection. The query's features are extracted once, and not on every rerun."""
    return collection.search(terms=_read_query(collection, terms), **options)


@cached(max_entries=300, show_spinner="Extracting the query's features")
def _read_query(collection: Collection, terms: Sequence[Term]) -> Query:
    # Pictures are slow, so each is read apart from the words and weights that go with it.
    read = [
        replace(term, image=_read_picture(collection, term.image)) if term.image else term for term in terms
    ]
    return collection.read_query(read)


@cached(max_entries=100, show_spinner="Extracting the picture's features")
def _read_picture(collection: Collection, picture: Any) -> Query:
    return collection.read_query([Term(image=picture)])


def _without_empty(terms: list[Term]) -> list[Term]:
    return [term for term in terms if term.text or term.image or term.id is not None]


def _choose_picture(settings: Settings, label: str, name: str, title: str, also: Changes) -> Path | None:
    if file := choose_upload(settings, label, name, also, max_upload_size=MAX_PICTURE_BYTES // 10**6):
        settings.chip(name, f"{_preview(file)} {plain(f'{title}: {file.name}')}")
    return file


@cached(max_entries=100)  # an upload's path holds both the visitor's token and the picture's digest
def _preview(upload: Path) -> str:
    try:
        return _inline(make_thumbnail(decode_picture(upload)))
    except ValueError:  # `readable` says why
        return ""


@cached(max_entries=8)
def _example_words(collection: Collection) -> Sequence[str]:
    """Return a few words that are common in the collection's texts, but are in at most a third of them."""
    encoder = collection.encoder
    if not encoder.reads_queries:
        return ()
    texts = [collection[i].text for i in range(0, len(collection), len(collection) // 2000 or 1)]
    words = (word for text in texts for word in dict.fromkeys(split_words(text, accents=True)))
    counts = Counter(word for word in words if not word.isdigit())
    common = [word for word, count in counts.most_common(200) if count <= max(len(texts) / 3, 2)]
    known = [word for word in common if not encoder.unknown_words(word)]
    return ("people", "an animal", "outdoors") if encoder.shared_space and not known else known[:5]


def _example_pictures(collection: Collection) -> dict[str, str]:
    """Return the links and the Markdown of a few pictures, spread over the collection."""
    if not collection.encoder.reads_queries:
        return {}
    numbers = np.linspace(0.2 * len(collection), len(collection) - 1, 5)[:4].astype(int).tolist()
    thumbnails = {item_link(collection, number): collection.thumbnail(number) for number in numbers}
    return {link: _inline(data, "Example picture") for link, data in thumbnails.items() if data}


def _inline(thumbnail: bytes, alt: str = "") -> str:
    return f"![{alt}]({data_url(thumbnail)})" if thumbnail else ""
