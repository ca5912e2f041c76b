"""The query box, shared by the search page and the lesson that follows a query."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import streamlit as st

from crossbits.collection.contents import Holdings
from crossbits.collection.search import Term
from crossbits.features.pictures import MAX_PICTURE_BYTES, decode_picture, make_thumbnail
from crossbits.features.words import split_words
from crossbits.ui.state.collections import Opened
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.cards import data_url
from crossbits.ui.widgets.messages import plain

QUERY_SETTINGS = ("q", "picture", "like", "label", "plus", "minus")
_SAMPLE_QUERIES = ("horse", "baby bird", "rain cloud", "red fruit", "train")
_N_EXAMPLES = 5


@dataclass(frozen=True)
class Asked:
    """What the visitor has typed, uploaded or clicked."""

    text: str
    picture: bytes | None
    like: int | None

    def terms(self, picture_weight: float = 1.0) -> list[Term]:
        """Return the query's parts."""
        return [
            *([Term(text=self.text)] if self.text else []),
            *([Term(image=self.picture, weight=picture_weight)] if self.picture is not None else []),
            *([Term(item=self.like)] if self.like is not None else []),
        ]


def kept_upload(label: str, name: str, **more: object) -> tuple[str, bytes] | None:
    """Draw an uploader, and return the file's name and bytes, which outlive a page switch."""
    key = f"uploader:{name}:{st.session_state.get(f'uploads:{name}', 0)}"

    def keep() -> None:
        file = st.session_state[key]
        st.session_state[f"upload:{name}"] = file and (file.name, file.getvalue())

    st.file_uploader(label, key=key, on_change=keep, **more)  # type: ignore[call-overload]
    return st.session_state.get(f"upload:{name}")


def forget_upload(name: str) -> None:
    """Empty an uploader, from a widget's callback."""
    st.session_state[f"upload:{name}"] = None
    st.session_state[f"uploads:{name}"] = st.session_state.get(f"uploads:{name}", 0) + 1


def ask_only(settings: Settings, **values: object) -> None:
    """Replace the whole query, from a widget's callback."""
    forget_upload("query")
    forget_upload("minus")
    settings.set(**{"q": None, "picture": None, "like": None, "plus": None, "minus": None, **values})


def ask(settings: Settings, opened: Opened) -> Asked:
    """Draw the text box, the uploader and the examples, and return the query."""
    holdings = opened.contents.holdings
    texts = _SAMPLE_QUERIES if opened.path is None else example_texts(holdings.key, holdings)
    pictures = example_pictures(holdings)
    left, right = st.columns([3, 2])
    with right:
        upload = kept_upload("Or upload a picture", "query", max_upload_size=MAX_PICTURE_BYTES // 10**6)
    example, like = (settings.number(name, len(holdings.items)) for name in ("picture", "like"))
    picture = upload[1] if upload else None if example is None else holdings.thumbnail(example) or None
    if upload or (settings.get("q") and like is not None):
        like = None
    elif not texts and picture is None and like is None and settings.get("q") is None:
        like = 0
    with left:
        first = texts[0] if texts and picture is None and like is None else ""
        text = settings.text("Type a few words", "q", first, icon=":material/search:", resets=("like",))
        with st.container(horizontal=True, gap="xsmall", vertical_alignment="center"):
            for words in texts:
                st.button(
                    plain(words),
                    key=f"example-text-{words}",
                    on_click=ask_only,
                    args=(settings,),
                    kwargs={"q": words},
                )
            for item in pictures:
                st.button(
                    f"![Example picture]({data_url(holdings.thumbnail(item))})",
                    key=f"example-picture-{item}",
                    on_click=ask_only,
                    args=(settings,),
                    kwargs={"picture": item},
                )
    if picture is not None:
        with right:
            st.button(
                "Remove the picture",
                type="tertiary",
                icon=":material/close:",
                on_click=_drop_picture,
                args=(settings,),
            )
    return Asked(text, picture, like)


def preview(picture: bytes) -> bytes:
    """Return a thumbnail of the visitor's picture, made once."""
    if st.session_state.get("preview", (None,))[0] is not picture:
        st.session_state["preview"] = (picture, make_thumbnail(decode_picture(picture)))
    return st.session_state["preview"][1]


@st.cache_resource(max_entries=8, show_spinner=False)
def example_texts(key: str, _holdings: Holdings) -> tuple[str, ...]:
    """Return a few words that this collection can be searched with."""
    if _holdings.encoder.name == "vectors":
        return ()
    texts = [item.text for item in _holdings.items[:: len(_holdings.items) // 2000 or 1]]
    counts = Counter(
        word for text in texts for word in dict.fromkeys(split_words(text)) if not word.isdigit()
    )
    telling = [word for word, count in counts.most_common(200) if count <= max(len(texts) / 3, 2)]
    known = [word for word in telling if not _holdings.encoder.unknown_words(word)]
    return tuple(known[:_N_EXAMPLES]) or ("people", "an animal", "outdoors") * _holdings.encoder.shared_space


def example_pictures(holdings: Holdings) -> list[int]:
    """Return a few items with pictures, spread over the collection."""
    if holdings.encoder.name == "vectors":
        return []
    spread = np.linspace(0.2 * len(holdings.items), len(holdings.items) - 1, 5)[:4].astype(int)
    return [item for item in dict.fromkeys(spread.tolist()) if holdings.thumbnail(item)]


def _drop_picture(settings: Settings) -> None:
    forget_upload("query")
    settings.set(picture=None)
