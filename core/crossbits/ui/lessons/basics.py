"""The first lessons: what codes are, with no formula, and CMFH by hand on six items."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import streamlit as st

from crossbits.collection import PICTURES, TEXTS, Collection
from crossbits.hashing.cmfh import reference
from crossbits.ui.lessons.common import LessonText
from crossbits.ui.shared.cards import MINUS, PLUS, byte_size, feature_bytes, picture_html
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix
from crossbits.utils.output import bit_strip

_MOST_PAIRS = 500
_EXAMPLES = 20
ITEMS = ("🍓 strawberry", "🍈 melon", "🍌 banana", "🚒 fire engine", "🚕 taxi", "🛑 stop sign")
# Chosen so that both matrices that a round inverts are diagonal.
PICTURE_ROWS = np.array([[1.0, 1], [3, -1], [-1, -1], [-1, 1], [-3, -3], [1, 3]])
TEXT_ROWS = np.array([[1.0, 1], [1, -1], [3, -1], [-1, 3], [-1, -3], [-3, 1]])
QUERIES = {"tomato": (2.0, 3.0), "bread": (3.0, -2.0), "London bus": (-3.0, 2.0)}
_VIEWS, _BITS = (PICTURE_ROWS, TEXT_ROWS), ("bit 1", "bit 2")
_FEATURES = (("round", "red"), ("food", "red"))
_ARROW = '<span class="arrow">→</span>'
_MINUS_CELL = f'<td style="background:{MINUS};color:white">-1</td>'
_PLUS_CELL = f'<td style="background:{PLUS};color:black">+1</td>'


def idea(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show a picture's code beside its own text's and another's, each made from that view alone."""
    if collection.has_features.all(axis=0).sum() < 2:
        st.caption("This collection has no captioned pictures to show, so the lesson uses the sample.")
        collection = Collection.sample()
    model, items = collection.model, np.flatnonzero(collection.has_features.all(axis=0))
    items = np.random.default_rng(0).permutation(items)[:_MOST_PAIRS]
    pictures, texts = (model.encode(collection.features(view, items), view) for view in (PICTURES, TEXTS))
    own, other = (np.bitwise_count(pictures ^ np.roll(texts, -shift, 0)).sum(axis=1) for shift in (0, 1))
    # The most typical pairs first, so that the example neither flatters the model nor wrongs it.
    unusual = abs(own - np.median(own)) + abs(other - np.median(other))
    examples = np.argsort(unusual, kind="stable")[:_EXAMPLES]
    number = settings.read("The example", "pair", range(len(examples)), 0)
    shown = examples[number]

    def text_row(place: int, title: str, distance: int) -> str:
        words = f'<div class="words">{escape(collection[items[place]].text[:300])}</div>'
        differing = bit_strip(texts[place], model.n_bits, pictures[shown])
        remark = f"{title}: <b>{distance}</b> of {model.n_bits} bits differ{differing}"
        return f"{words}{_ARROW}{bit_strip(texts[place], model.n_bits)}<span>{remark}</span>"

    lesson.show("opening", method=model.title, n_bits=model.n_bits)
    picture = picture_html(collection.thumbnail(items[shown]), collection[items[shown]].image or "")
    st.html(
        f'<div class="pair">{picture}{_ARROW}{bit_strip(pictures[shown], model.n_bits)}'
        f"<span>The picture’s code</span>{text_row(shown, 'Its own text', own[shown])}"
        f"{text_row((shown + 1) % len(items), 'Another text', other[shown])}</div>"
    )
    sizes = {"code": pictures.shape[1], "features": feature_bytes(collection, PICTURES)}
    sizes["million"] = 10**6 * sizes["code"]
    typical = {"own": int(np.median(own)), "other": int(np.median(other))}
    lesson.show("closing", n_pairs=len(items), **typical, **{name: byte_size(n) for name, n in sizes.items()})
    with st.container(horizontal=True):
        settings.button("Next: why hash?", "next", {"lesson": "speed", "pair": None}, type="primary")
        settings.button("Another picture", "another-pair", {"pair": (number + 1) % len(examples)})


@dataclass(frozen=True)
class WorkedRound:
    """V and both views' U."""

    latent: Matrix
    bases: Sequence[Matrix]

    @property
    def objective(self) -> float:
        """The squared errors of both views."""
        return sum(reference.squared(x - self.latent @ u) for x, u in zip(_VIEWS, self.bases, strict=True))

    def project(self, text: Sequence[float]) -> Matrix:
        """Return a new text's row of V."""
        return np.array(text) @ np.linalg.inv(self.bases[1])

    def distances(self, text: Sequence[float]) -> list[int]:
        """Return its Hamming distance to each item."""
        return np.sum((self.latent > 0) != (self.project(text) > 0), axis=1).tolist()


def steps(rounds: int = 1, start: float = 1) -> list[WorkedRound]:
    """Return the factors after each step, from bases that are `start` times the identity."""

    def with_best_latent(bases: Sequence[Matrix]) -> WorkedRound:
        latent = reference.update_V(_VIEWS, bases, [np.zeros((2, 2))] * 2, (1, 1), mu=0, gamma=0)
        return WorkedRound(latent, bases)

    history = [with_best_latent([start * np.eye(2)] * 2)]
    for _ in range(rounds):
        bases = reference.update_U(_VIEWS, history[-1].latent, gamma=0)
        history += [WorkedRound(history[-1].latent, bases), with_best_latent(bases)]
    return history


def by_hand(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Work through one round of updates, the signs and a ranking."""
    first, fitted, last = steps()
    lesson.show("opening")
    pictures = _table("X₁, the pictures", PICTURE_ROWS, ITEMS, _FEATURES[0])
    _show(pictures, _table("X₂, the texts", TEXT_ROWS, ITEMS, _FEATURES[1]))
    lesson.show("start", objective=first.objective)
    _show(_table("V", first.latent, ITEMS, _BITS))
    lesson.show("bases", objective=fitted.objective)
    tables = [_table("VᵀV", first.latent.T @ first.latent, _BITS, _BITS)]
    for t, rows, basis, names in zip("₁₂", _VIEWS, fitted.bases, _FEATURES, strict=True):
        tables.append(_table(f"VᵀX{t}", first.latent.T @ rows, _BITS, names))
        tables.append(_table(f"U{t}", basis, _BITS, names))
    _show(*tables)
    lesson.show("latent", objective=last.objective)
    u1, u2 = fitted.bases
    _show(
        _table("X₁U₁ᵀ + X₂U₂ᵀ", PICTURE_ROWS @ u1.T + TEXT_ROWS @ u2.T, ITEMS, _BITS),
        _table("U₁U₁ᵀ + U₂U₂ᵀ", u1 @ u1.T + u2 @ u2.T, _BITS, _BITS),
        _table("the new V", last.latent, ITEMS, _BITS),
    )
    lesson.show("signs")
    _show(_table("the codes", last.latent, ITEMS, _BITS, n_signs=2))

    lesson.show("query")
    name = settings.segments("The text", "text", list(QUERIES), "tomato")
    text = QUERIES[name]
    ranking = np.column_stack([last.latent, last.distances(text)])
    order = np.argsort(ranking[:, -1], kind="stable")
    _show(
        _table("y", np.array([text]), [name], _FEATURES[1]),
        _table("U₂⁻¹", np.linalg.inv(u2), _FEATURES[1], _BITS),
        _table("v = yU₂⁻¹", last.project(text)[None], [name], _BITS),
        _table("its code", last.project(text)[None], [name], _BITS, n_signs=2),
        _table("the hits", ranking[order], [ITEMS[i] for i in order], (*_BITS, "distance"), n_signs=2),
    )
    lesson.show("closing")


def _table(title: str, values: Matrix, rows: Sequence[str], columns: Sequence[str], n_signs: int = 0) -> str:
    """Return a matrix as HTML. Of its first `n_signs` columns, only the signs are shown, in their colours."""
    html = "<tr>" + "".join(f"<th>{name}</th>" for name in ("", *columns)) + "</tr>"
    for name, row in zip(rows, values.tolist(), strict=True):
        signs = "".join(_PLUS_CELL if value > 0 else _MINUS_CELL for value in row[:n_signs])
        numbers = "".join(f"<td>{round(value, 2):zg}</td>" for value in row[n_signs:])
        html += f"<tr><th>{name}</th>{signs}{numbers}</tr>"
    return f"<table><caption>{title}</caption>{html}</table>"


def _show(*tables: str) -> None:
    st.html(f'<div class="matrices">{"".join(tables)}</div>')
