"""The query box, shared by the search page and the lesson that follows a query."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from crossbits.collection import Collection, Hits, Query, Term
from crossbits.features.pictures import MAX_PICTURE_BYTES, decode_picture, make_thumbnail
from crossbits.features.words import split_words
from crossbits.ui.shared.job_controls import encoder_is_ready
from crossbits.ui.shared.messages import plain, warn
from crossbits.ui.shared.settings import Changes, Settings, cleared
from crossbits.ui.shared.uploads import choose_upload
from crossbits.ui.shared.viewer import item_link, linked_item
from crossbits.utils.output import data_url

# Words, an uploaded picture, one of the collection's pictures, and one of its items.
MAIN_PARTS = ("q", "upload", "picture", "like")
QUERY_PARTS = (*MAIN_PARTS, "plus", "minus", "minus_upload")
QUERY_WEIGHTS = ("plus_weight", "minus_weight", "picture_weight")
COLLECTIONS_OWN = ("picture", "like")  # they name items, so they mean nothing in another collection
# The words are empty and not absent, since a page that was asked nothing shows an example.
NO_QUERY: Changes = {**cleared(*QUERY_PARTS, *QUERY_WEIGHTS), "q": ""}
_WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
_SAMPLE_QUERIES = ("horse", "baby bird", "rain cloud", "red fruit", "train")
_N_EXAMPLES = 5


@dataclass(frozen=True)
class Asked:
    """What the visitor has typed, uploaded or clicked."""

    text: str
    picture: Path | bytes | None
    like: int | None  # an item's id
    with_new_item: Changes  # what "More like this" does to the rest of the query

    def terms(self, picture_weight: float = 1.0) -> list[Term]:
        """Return the query's parts."""
        return [
            *([Term(text=self.text)] if self.text else []),
            *([Term(image=self.picture, weight=picture_weight)] if self.picture is not None else []),
            *([Term(id=self.like)] if self.like is not None else []),
        ]


def left_behind(settings: Settings) -> Changes:
    """Return what a change of collection does to the query. If nothing is left, an example stands in."""
    return cleared(*COLLECTIONS_OWN) if settings.get("q") else cleared(*COLLECTIONS_OWN, "q")


def ask(settings: Settings, collection: Collection) -> Asked:
    """Draw the text box, the uploader and the examples, and return the query."""
    examples = _SAMPLE_QUERIES if collection.path is None else example_texts(collection.key, collection)
    given = [name for name in MAIN_PARTS if name in settings.values]
    example = examples[0] if examples and not given else ""
    text = settings.values.get("q", example).strip()
    if given:
        settings.values.setdefault("q", "")  # so that no example stands in for a part that is removed

    left, right = st.container(key="ask").columns([2, 1])
    with left:
        words_box, examples_row = st.container(), st.container(horizontal=True, gap="xsmall", key="examples")
    with right, st.container(key="ask-picture"):
        upload_box = st.container()
        joint = sum(bool(settings.get(name)) for name in MAIN_PARTS) > 1
        combine = settings.toggle("Combine with the current query", "combine", joint, also={"q": text})
        settings.drop_chip("combine")
    new_words, new_picture = ({}, cleared("upload", "picture")) if combine else (NO_QUERY, NO_QUERY)
    with words_box:
        text = settings.text("Type a few words", "q", example, also=new_words, icon=":material/search:")
    with upload_box:
        upload = choose_picture(settings, "Or upload a picture", "upload", "Picture", new_picture)
    with examples_row:
        for words in examples:
            settings.button(plain(words), f"example-text-{words}", {**new_words, "q": words})
        for item in example_pictures(collection):
            link, image = item_link(collection, item), _inline(collection.thumbnail(item), "Example picture")
            settings.button(image, f"example-picture-{link}", {**new_picture, "picture": link})

    if text:
        settings.chip("q", plain(f"{'Example' if example else 'Words'}: {text[:60]}"), {"q": ""})
    picture = None if upload else linked_item(settings, "picture", collection)
    like = linked_item(settings, "like", collection) if given or examples else 0
    for name, title, linked in (("picture", "Picture of", picture), ("like", "More like", like)):
        if linked is not None:
            label = f"{_inline(collection.thumbnail(linked))} {title} item {collection[linked].id}"
            settings.chip(name, label, {"q": text})
    shown = upload or (None if picture is None else collection.thumbnail(picture) or None)
    id = None if like is None else collection[like].id
    return Asked(text, shown, id, {"q": text} if combine else NO_QUERY)


def with_extra_terms(settings: Settings, asked: Asked) -> list[Term]:
    """Draw what can be added to a query and subtracted from it, and return all of its terms."""

    def weight(label: str, name: str, default: float, has_term: object) -> float:
        if not has_term:
            settings.forget(name)
            return default
        return settings.slider(label, name, _WEIGHTS, default)

    plus = settings.text("Plus these words", "plus", placeholder="sand")
    added = weight("Weight of the added words", "plus_weight", 1.0, plus)
    minus = settings.text("Minus these words", "minus", placeholder="people")
    minus_picture = choose_picture(settings, "Minus this picture", "minus_upload", "Minus this picture")
    subtracted = weight("Weight of what is subtracted", "minus_weight", 0.5, minus or minus_picture)
    extras = [
        *([Term(text=plus, weight=added)] if plus else []),
        *([Term(text=minus, weight=-subtracted)] if minus else []),
        *([Term(image=minus_picture, weight=-subtracted)] if minus_picture else []),
    ]
    is_joint = asked.picture and len(asked.terms()) + len(extras) > 1
    return [*asked.terms(weight("Weight of the query's picture", "picture_weight", 1.0, is_joint)), *extras]


def readable(settings: Settings, collection: Collection, terms: Sequence[Term]) -> list[Term]:
    """Return the terms that can be read now, and draw what keeps the others from it."""
    if any(term.id is None for term in terms) and not encoder_is_ready(settings, collection.encoder):
        return []
    kept = []
    for term in terms:
        try:
            if isinstance(term.image, Path):
                _read_query(collection.key, repr(alone := [Term(image=term.image)]), collection, alone)
            kept.append(term)
        except ValueError as error:
            warn(f"{Path(str(term.image)).name} is left out. {error}")
    return kept


def find(collection: Collection, terms: Sequence[Term], **options: Any) -> Hits:
    """Search a collection. The query's features are extracted once, and not on every rerun."""
    return collection.search(terms=_read_query(collection.key, repr(terms), collection, terms), **options)


def choose_picture(
    settings: Settings, label: str, name: str, title: str, also: Changes | None = None
) -> Path | None:
    """Draw an uploader of one picture, and return its file."""
    if file := choose_upload(settings, label, name, also, max_upload_size=MAX_PICTURE_BYTES // 10**6):
        settings.chip(name, f"{_inline(_preview(file))} {plain(f'{title}: {file.name}')}")
    return file


@st.cache_resource(max_entries=8, show_spinner=False)
def example_texts(key: str, _collection: Collection) -> tuple[str, ...]:
    """Return a few words that this collection can be searched with."""
    if not _collection.encoder.reads_queries:
        return ()
    texts = [_collection[i].text for i in range(0, len(_collection), len(_collection) // 2000 or 1)]
    counts = Counter(
        word
        for text in texts
        for word in dict.fromkeys(split_words(text, accents=True))
        if not word.isdigit()
    )
    telling = [word for word, count in counts.most_common(200) if count <= max(len(texts) / 3, 2)]
    known = [word for word in telling if not _collection.encoder.unknown_words(word)]
    return (
        tuple(known[:_N_EXAMPLES]) or ("people", "an animal", "outdoors") * _collection.encoder.shared_space
    )


def example_pictures(collection: Collection) -> list[int]:
    """Return a few items with pictures, spread over the collection."""
    if not collection.encoder.reads_queries:
        return []
    spread = np.linspace(0.2 * len(collection), len(collection) - 1, 5)[:4].astype(int)
    return [item for item in dict.fromkeys(spread.tolist()) if collection.thumbnail(item)]


def _inline(thumbnail: bytes, described: str = "") -> str:
    return f"![{described}]({data_url(thumbnail)})" if thumbnail else ""


@st.cache_resource(max_entries=300, show_spinner="Extracting the query's features")
def _read_query(key: str, spelled: str, _collection: Collection, _terms: Sequence[Term]) -> Query:
    return _collection.read_query(_terms)


@st.cache_resource(max_entries=100, show_spinner=False)
def _preview(file: Path) -> bytes:
    """Return an upload's thumbnail. Its path holds both the visitor's token and the picture's digest."""
    try:
        return make_thumbnail(decode_picture(file))
    except ValueError:  # `readable` says why
        return b""
