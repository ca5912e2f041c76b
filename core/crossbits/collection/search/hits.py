"""A search's results."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from crossbits.utils.arrays import Codes
from crossbits.utils.output import bit_strip, data_url

HIT_FIELDS = ("rank", "image", "text", "labels", "distance", "id", "path", "score", "stands_out")
_MOST_SHOWN = 100
_STYLE = """<style>
.crossbits-hits { display: flex; flex-wrap: wrap; gap: 12px; font-size: 12px; line-height: 1.3 }
.crossbits-hits > div { width: 128px; overflow-wrap: anywhere }
.crossbits-hits img { display: block; width: 128px; margin: 0 0 4px }
.crossbits-hits .bits { image-rendering: pixelated }
</style>"""


@dataclass(frozen=True)
class Hit:
    """One result. `distance` is the Hamming distance, which need rise with `rank` only in Hamming order.

    `item` is a place in the collection as it is now, and `id` stays through every change. `path` is the
    original file, if there is one. `score` ordered the hits, highest first. `stands_out` is true of the
    first hits, as far as they are nearer than chance would bring them.
    """

    rank: int
    image: str | None
    text: str
    labels: list[str]
    distance: int
    item: int
    thumbnail: bytes = field(repr=False)
    id: int = field(default=0, compare=False)
    path: Path | None = field(default=None, compare=False)
    score: float = field(default=0.0, compare=False)
    stands_out: bool = field(default=False, compare=False)


class Hits(list[Hit]):
    """A list of hits, which a notebook shows as pictures with their bits."""

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        code: Codes | None = None,
        codes: Mapping[int, Codes] | None = None,
        n_bits: int = 0,
        notes: Iterable[str] = (),
    ) -> None:
        super().__init__(hits)
        self.notes = list(notes)  # how the query was read, in sentences
        self._code, self._codes, self._n_bits = code, codes or {}, n_bits  # the query's, and the hits' by id

    def __getitem__(self, place: Any) -> Any:
        chosen = super().__getitem__(place)
        if isinstance(place, slice):
            return Hits(chosen, self._code, self._codes, self._n_bits, self.notes)
        return chosen

    def to_json(self) -> str:
        """Return the hits as the command prints them, without their thumbnails."""
        return json.dumps(hit_records(self), indent=2)

    def _repr_html_(self) -> str:
        cards = [] if self._code is None else [f"<b>Query</b>{bit_strip(self._code, self._n_bits)}"]
        for hit in self[:_MOST_SHOWN]:
            picture = f'<img src="{data_url(hit.thumbnail)}" alt="{escape(hit.image or "")}">'
            bits = bit_strip(self._codes[hit.id], self._n_bits, self._code) if hit.id in self._codes else ""
            facts = f"<b>#{hit.rank}</b> distance {hit.distance}"
            if not hit.stands_out:
                facts += ", no nearer than chance"
            # tex2jax_ignore keeps a notebook from reading a caption's dollars as mathematics.
            text = escape((hit.text or hit.image or "")[:120])
            words = f'<span class="tex2jax_ignore mathjax_ignore">{text}</span>'
            cards.append(f"{picture * bool(hit.thumbnail)}{facts}{bits}{words}")
        cards += [f"and {len(self) - _MOST_SHOWN:,} more"] * (len(self) > _MOST_SHOWN) + ["No hits."] * (
            not self
        )
        return f'{_STYLE}<div class="crossbits-hits">{"".join(f"<div>{card}</div>" for card in cards)}</div>'


def hit_records(hits: Sequence[Hit]) -> list[dict[str, Any]]:
    """Return hits as the plain records that JSON and CSV hold."""
    return [
        {name: getattr(hit, name) for name in HIT_FIELDS} | {"path": hit.path and str(hit.path)}
        for hit in hits
    ]
