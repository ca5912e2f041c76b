"""Why a hit is near: leave one word or region out of the query, and encode it again.

This treats the encoder and the model as black boxes, so it works for all of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import regex
from PIL import Image

from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, Projector
from crossbits.collection.search.query import QueryVector, Term, item_views, project, split_subtracted
from crossbits.features.encoder import Encoder
from crossbits.features.pictures import as_picture_file, decode_picture
from crossbits.index.codes import hamming_distances
from crossbits.utils.arrays import Codes, Matrix, pack_signs

GRID = 4  # regions along each side of a picture
MOST_WORDS = 40  # of a text, since each costs one more encoding
_WORD = regex.compile(r"(\p{Han}|\p{Extended_Pictographic}|[\w--\p{Han}]+(?:['’]\w+)?)", regex.VERSION1)


@dataclass(frozen=True, eq=False)
class Influence:
    """One text or picture of a query: its features, and those with each of its pieces left out in turn."""

    vector: QueryVector
    without: list[Matrix | None]  # None where nothing is left
    words: list[str]  # a text's pieces
    picture: Image.Image | None = None  # whose pieces are its regions, row by row
    n_untried: int = 0  # the words past `MOST_WORDS`

    def bits_gained(self, query: Sequence["Influence"], model: Projector, code: Codes) -> list[int]:
        """Return, for each piece, how many bits further from `code` the query is without it."""
        others = [other.vector for other in query if other is not self]

        def distance(features: Matrix | None) -> int:
            parts = others if features is None else [*others, self.vector._replace(features=features)]
            if not any(part.weight > 0 for part in parts):
                return model.n_bits // 2  # as far as an unrelated code
            return int(hamming_distances(pack_signs(project(model, parts)[None]), code[None])[0, 0])

        whole = distance(self.vector.features)
        return [distance(features) - whole for features in self.without]


def influences(corpus: Corpus, terms: Sequence[Term]) -> list[Influence]:
    """Return those of a query's words and pictures. A stored item stands for its thumbnail and its text."""
    encoder, found = corpus.encoder, []
    for term in [part for given in terms for part in split_subtracted(given, notes=[])]:
        if isinstance(term.text, str):
            found.append(
                _of_text(lambda text: encoder.query_features(encoder.read(text)), term.text, term.weight)
            )
        elif term.image is not None and not isinstance(term.image, np.ndarray):
            found.append(_of_picture(encoder, decode_picture(as_picture_file(term.image)), term.weight))
        elif term.id is not None:
            number = corpus.check_id(term.id)
            views, thumbnail = item_views(corpus, number), corpus.thumbnail(number)
            weight = term.weight / max(len(views), 1)
            if PICTURES in views and thumbnail:
                found.append(_of_picture(encoder, decode_picture(thumbnail), weight))
            if TEXTS in views:
                caption = corpus.items[number].text
                found.append(_of_text(lambda text: encoder.text_features([text])[0], caption, weight))
    return [influence for influence in found if influence.vector.features.any()]


def _of_text(extract: Callable[[str], Matrix], text: str, weight: float) -> Influence:
    pieces = _WORD.split(text)  # words have the odd indices
    words = list({piece.casefold(): piece for piece in pieces[1::2]}.values())

    def without(word: str) -> Matrix | None:
        kept = pieces.copy()  # punctuation stays, since a word's sentence sets its weight
        kept[1::2] = ["" if other.casefold() == word.casefold() else other for other in pieces[1::2]]
        features = extract("".join(kept)) if any(kept[1::2]) else None
        return features if features is not None and features.any() else None

    tried, whole = words[:MOST_WORDS], QueryVector(TEXTS, extract(text), weight)
    return Influence(whole, [without(word) for word in tried], tried, n_untried=len(words) - len(tried))


def _of_picture(encoder: Encoder, picture: Image.Image, weight: float) -> Influence:
    picture = encoder.trimmed(picture)
    pixels = np.asarray(picture)
    # The border's colour, so that a region of plain background is no loss.
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    background = tuple(np.median(border, axis=0).astype(int).tolist())
    xs, ys = (np.linspace(0, side, GRID + 1).round().astype(int).tolist() for side in picture.size)

    def without(row: int, column: int) -> Matrix | None:
        covered = picture.copy()
        covered.paste(background, (xs[column], ys[row], xs[column + 1], ys[row + 1]))
        try:
            return encoder.picture_features([encoder.prepare(covered)])[0]
        except ValueError:  # it is blank now
            return None

    whole = QueryVector(PICTURES, encoder.picture_features([encoder.prepare(picture)])[0], weight)
    return Influence(whole, [without(*region) for region in product(range(GRID), repeat=2)], [], picture)
