"""A search's results, and how they are shown as JSON, as CSV and in a notebook."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from crossbits.collection.search.chance import SampledDistances
from crossbits.collection.search.query import Query
from crossbits.utils.arrays import Codes, Matrix
from crossbits.utils.output import bit_strip, data_url, to_csv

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
    """One result. docs/search.md explains the fields."""

    rank: int
    image: str | None
    text: str
    labels: list[str]
    distance: int  # Hamming's, whatever the order
    item: int  # its number now; `id` stays through every change
    thumbnail: bytes = field(repr=False)
    id: int = field(compare=False)
    path: Path | None = field(compare=False)
    score: float = field(compare=False)
    stands_out: bool = field(compare=False)
    code: Codes = field(compare=False, repr=False)


@dataclass(frozen=True)
class Trace:
    """What each step of a search gave, for the pages that explain it."""

    query: Query
    projection: Matrix
    code: Codes
    view: int  # the one that was searched
    n_searched: int
    scan_seconds: float  # with the filters
    rerank_seconds: float
    shortlist: range  # the ranks, counted from 0, of the results that were re-ranked
    sampled: SampledDistances
    nearest: Matrix  # the distances of the scan's best results, as `sampled` measures them
    has_more: bool  # whether a further page has hits


class Hits(list[Hit]):
    """A list of hits, which a notebook shows as pictures with their bits."""

    def __init__(self, hits: Iterable[Hit], trace: Trace) -> None:
        super().__init__(hits)
        self.trace = trace
        self.notes = list(trace.query.notes)  # how the query was read, in sentences

    def __getitem__(self, index: Any) -> Any:
        chosen = super().__getitem__(index)
        return Hits(chosen, self.trace) if isinstance(index, slice) else chosen

    def records(self) -> list[dict[str, Any]]:
        """Return the hits as the plain records that JSON and CSV hold, without their thumbnails."""
        records = [{name: getattr(hit, name) for name in HIT_FIELDS} for hit in self]
        return [record | {"path": record["path"] and str(record["path"])} for record in records]

    def to_json(self) -> str:
        return json.dumps(self.records(), indent=2)

    def to_csv(self) -> bytes:
        return to_csv(self.records(), HIT_FIELDS)

    def _repr_html_(self) -> str:
        code, n_bits = self.trace.code, len(self.trace.projection)
        cards = [f"<b>Query</b>{bit_strip(code, n_bits)}"]
        for hit in self[:_MOST_SHOWN]:
            facts = f"<b>#{hit.rank}</b> distance {hit.distance}"
            if hit.thumbnail:
                facts = f'<img src="{data_url(hit.thumbnail)}" alt="{escape(hit.image or "")}">{facts}'
            if not hit.stands_out:
                facts += ", no nearer than chance"
            # tex2jax_ignore keeps a notebook from reading a caption's dollars as mathematics.
            text = escape((hit.text or hit.image or "")[:120])
            words = f'<span class="tex2jax_ignore mathjax_ignore">{text}</span>'
            cards.append(f"{facts}{bit_strip(hit.code, n_bits, code)}{words}")
        if len(self) > _MOST_SHOWN:
            cards.append(f"and {len(self) - _MOST_SHOWN:,} more")
        if not self:
            cards.append("No hits.")
        return f'{_STYLE}<div class="crossbits-hits">{"".join(f"<div>{card}</div>" for card in cards)}</div>'
