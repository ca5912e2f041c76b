"""The search page's model choice, extra terms and results."""

from collections.abc import Sequence

import streamlit as st

from crossbits.collection.contents import TEXTS, Contents, Holdings
from crossbits.collection.exports import HIT_FIELDS, hit_records, to_csv
from crossbits.collection.search import SHORTLIST, SIDES, Answer, Term
from crossbits.collection.training import new_model, train
from crossbits.hashing.registry import METHODS, method_name
from crossbits.ui.methods import method_summary, method_title
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.cards import BIT_LEGEND, bit_strip, data_url, hit_card
from crossbits.ui.widgets.messages import plain
from crossbits.ui.widgets.query import Asked, ask_only, kept_upload, preview

PLAYGROUND = "playground"
_WEIGHTS = (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)


def choose_model(settings: Settings, stored: Contents) -> tuple[str, int]:
    """Draw the choice of method and code length."""
    own_method, own_bits = method_name(stored.model), stored.model.n_bits
    lent = st.session_state.get("lent_model")
    methods = [*METHODS, *([PLAYGROUND] if lent and lent[0] == stored.holdings.key else [])]
    method = settings.select(
        "Model",
        "method",
        methods,
        own_method,
        format_func=lambda name: "From the playground" if name == PLAYGROUND else method_title(name),
    )
    if method == PLAYGROUND:
        assert lent is not None
        st.caption(f"{method_title(method_name(lent[1].model))}, as you trained it on part of the items.")
        return method, lent[1].model.n_bits
    st.caption(method_summary(method))
    return method, settings.slider(
        "Code length in bits", "bits", sorted({8, 16, 32, 64, 128, 256, own_bits}), own_bits
    )


def contents_under(stored: Contents, method: str, bits: int) -> Contents:
    """Return the collection under the chosen model, trained now if it is not the stored one."""
    if method == PLAYGROUND:
        return st.session_state["lent_model"][1]
    if (method, bits) == (method_name(stored.model), stored.model.n_bits):
        return stored
    return _trained(stored.holdings.key, method, bits, stored.holdings)


def extra_terms(settings: Settings) -> tuple[list[Term], float]:
    """Draw the terms to add and subtract, and return them with the main picture's weight."""
    with st.expander("Add and subtract", expanded=bool(settings.get("plus") or settings.get("minus"))):
        plus = settings.text("Plus these words", "plus", placeholder="sand")
        plus_weight = settings.slider("Weight of the added words", "plus_weight", _WEIGHTS, 1.0)
        picture_weight = settings.slider("Weight of the query's picture", "picture_weight", _WEIGHTS, 1.0)
        minus = settings.text("Minus these words", "minus", placeholder="people")
        minus_picture = kept_upload("Minus this picture", "minus", max_upload_size=100)
        minus_weight = settings.slider("Weight of what is subtracted", "minus_weight", _WEIGHTS, 0.5)
    terms = [
        Term(text=words, weight=weight)
        for words, weight in ((plus, plus_weight), (minus, -minus_weight))
        if words
    ]
    return terms + (
        [Term(image=minus_picture[1], weight=-minus_weight)] if minus_picture else []
    ), picture_weight


def show_answer(
    settings: Settings, contents: Contents, asked: Asked, terms: Sequence[Term], found: Answer, reranked: bool
) -> None:
    """Draw the query's code, what was done, and the hits."""
    if found.query.unknown_words:
        st.caption(
            plain(f"Not in this collection's texts, so left out: {', '.join(found.query.unknown_words)}")
        )
    thumbnail = b"" if asked.like is None else contents.holdings.thumbnail(asked.like)
    thumbnail = thumbnail if asked.picture is None else preview(asked.picture)
    kind = "Joint query" if len(terms) > 1 else "Query" if asked.like is None else "More like this"
    order = (
        f"on (nearest {max(SHORTLIST, len(found.hits))} by features)" if reranked else "off (Hamming order)"
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.html(
            '<div class="query">'
            + (f'<img src="{data_url(thumbnail)}" height="56" alt="The query picture">' if thumbnail else "")
            + f'<b>{kind}</b><span class="code">{bit_strip(found.code, contents.model.n_bits)}</span>'
            f'{BIT_LEGEND}<span class="summary"><b>{len(found.hits)} {SIDES[found.side]}</b> '
            f"from {found.n_searched:,} codes in {1000 * found.seconds:.1f} ms · "
            f"re-ranking {order}</span></div>"
        )
        csv = to_csv(hit_records(found.hits), HIT_FIELDS)
        st.download_button(
            "Download CSV", csv, "hits.csv", "text/csv", icon=":material/download:", on_click="ignore"
        )
    if not found.hits:
        st.info("Nothing lies within this radius and filter. Widen the radius, or clear the labels.")
        return
    wide = found.side == TEXTS
    with st.container(horizontal=True, key="hits"):
        for hit in found.hits:
            with st.container(width=330 if wide else 150, gap=None):
                st.html(hit_card(contents, found, hit, wide=wide))
                st.button(
                    "More like this",
                    key=f"like-{hit.item}",
                    type="tertiary",
                    on_click=ask_only,
                    args=(settings,),
                    kwargs={"like": hit.item},
                )
    st.caption(
        "Each strip is a hit's code. Its strong bits differ from the query's; "
        "their number is the Hamming distance."
    )


@st.cache_resource(max_entries=8, show_spinner="Training on the stored features")
def _trained(key: str, method: str, bits: int, _holdings: Holdings) -> Contents:
    return train(_holdings, new_model(_holdings.encoder.name, method, bits, seed=0))
