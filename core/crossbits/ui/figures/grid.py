"""Scores over two parameters, as a table of buttons. A difference within known noise has no colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from crossbits.ui.widgets.palette import GREEN, VERMILION

Cell = tuple[int, int]  # column, row


@dataclass(frozen=True)
class Grid:
    """The titles and stops of the columns and rows, and the cell of the page's own settings."""

    titles: Sequence[str]
    stops: Sequence[Sequence[str]]
    here: Cell

    def html(
        self, title: str, scores: Mapping[Cell, float | str], centre: float, noises: Mapping[Cell, float]
    ) -> str:
        """Return the table. A text in place of a score says why that cell has none."""
        (across, down), (columns, rows) = (map(escape, self.titles), self.stops)
        lines = [
            f'<tr><td></td><th colspan="{len(columns)}" class="axis">{across}</th></tr>',
            f'<tr><th class="axis">{down}</th>{"".join(f"<th>{escape(x)}</th>" for x in columns)}</tr>',
        ]
        for j, row in enumerate(rows):
            cells = (
                self._cell((i, j), scores.get((i, j)), centre, noises.get((i, j)))
                for i in range(len(columns))
            )
            lines.append(f"<tr><th>{escape(row)}</th>{''.join(cells)}</tr>")
        return f"<figure><figcaption>{escape(title)}</figcaption><table>{''.join(lines)}</table></figure>"

    def _cell(self, cell: Cell, score: float | str | None, centre: float, noise: float | None) -> str:
        where = ", ".join(f"{self.titles[axis]} {self.stops[axis][i]}" for axis, i in enumerate(cell))
        if isinstance(score, str):
            return f'<td title="{escape(f"{where}: {score}")}">×</td>'
        more, text = ' aria-current="true"' * (cell == self.here), ""
        if score is not None:
            text, where = f"{score:.2f}".lstrip("0"), f"{where}: {score:.3f}"
            verdict = "unjudged"
            if noise is not None:
                verdict = "noise" if abs(score - centre) <= noise else "real"
                where += f", {verdict} (luck reaches {noise:.3f})"
            more += f' class="{verdict}" style="--tint: {_tint(score - centre, noise or 0)}"'
        return (
            f'<td><button data-cell="{cell[0]},{cell[1]}" title="{escape(where)}"{more}>{text}</button></td>'
        )


def _tint(change: float, noise: float) -> str:
    # It grows from nothing at the threshold, or two scores a hair apart could lie across an edge.
    beyond = max(abs(change) - noise, 0) / max(3 * noise, 0.2)
    return f"{GREEN if change > 0 else VERMILION}{round(220 * min(beyond, 1) ** 0.7):02x}"
