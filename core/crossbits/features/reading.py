"""How a typed query is read: emoji by name, and words that no text has by spelling or by meaning."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice

import numpy as np
import regex
from numpy.typing import NDArray

from crossbits.features.words import ENGLISH, Vocabulary, without_accents
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.paths import WORD_VECTORS

_MAX_LOOKED_UP = 40  # of a query's words, since each is compared with the whole vocabulary
_EMOJI = regex.compile(r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X")
_EMOJI_STYLES = regex.compile(r"[\ufe0e\ufe0f\p{Emoji_Modifier}]")
# Their nearest known words would only add noise.
_FILLER_WORDS = frozenset(
    """about after all also am any anything because before being but can could did do does don find had he her
    here him his how if into just ll me might more most much must my no nor not onto our please re really she
    should show so some something such than them then there these they those too us ve very we what when where
    which while who whose why will without would you your""".split()
)


@dataclass
class QueryReading:
    """What is searched for, and sentences that say how it differs from what was typed."""

    text: str
    notes: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    is_empty: bool = False  # nothing is left to search for
    # For a word that is not only itself, the weight of each known word that it stands for.
    meanings: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(eq=False)
class WordReader:
    """Reads queries for one vocabulary. It is never stored, so a forgotten word cannot come back."""

    vocabulary: Vocabulary
    text_counts: np.ndarray | None  # how many texts have each word; without it, a known word is only itself
    # Which known words stand for another. `python -m benchmarks.search.new_words --tune` compares others.
    n_words: int = 5
    least_cosine: float = 0.4
    power: float = 3.0  # of the cosines, as weights
    most_texts: int = 4  # a known word that no more texts have is rare, and gains a synonym that is not
    synonym_cosine: float = 0.65
    synonym_weight: float = 0.6

    def read(self, query: str) -> QueryReading:
        """Return what each of a query's words stands for."""
        known, reading = self.vocabulary, QueryReading(query)
        if known.language == ENGLISH:
            reading = with_emoji_named(query, is_known=lambda emoji: bool(known.numbers(emoji)))
            words = filter(self._is_rare, dict.fromkeys(known.split(reading.text)))
            for word in islice(words, _MAX_LOOKED_UP):
                self._look_up(word, reading)
        reading.left_out = [one for one in known.unknown_words(reading.text) if one not in reading.meanings]
        reading.is_empty = not reading.meanings and not known.numbers(reading.text)
        return reading

    def _is_rare(self, word: str) -> bool:
        """Return whether a word could be English, and few or no texts have it."""
        if word in _FILLER_WORDS or len(word) < 2 or not (word.isalpha() and without_accents(word).isascii()):
            return False
        if (number := self.vocabulary.number(word)) is None:
            return True
        return self.text_counts is not None and self.text_counts[number] <= self.most_texts

    def _look_up(self, word: str, reading: QueryReading) -> None:
        known = self.vocabulary.find(word)
        row = vector_rows([without_accents(known or word)])
        if known:
            verb, meaning = "also read as", self._synonym(row) if row[0] >= 0 else {}
        elif row[0] >= 0:
            verb, meaning = "read as", self._nearest(row)
        else:
            verb, meaning = "corrected to", self._correction(without_accents(word))
        if meaning:
            *others, last = meaning
            listed = f"{', '.join(others)} and {last}" if others else last
            reading.notes.append(f"{word}, {verb} {listed}.")
            reading.meanings[known or word] = {known: 1.0} | meaning if known else meaning

    def _nearest(self, row: NDArray[np.intp]) -> dict[str, float]:
        numbers, cosines = self._neighbours(row, self.least_cosine)
        if not len(numbers):
            return {}
        weights = cosines[: self.n_words] ** self.power
        weights = weights[weights >= weights[0] / 4]  # less would change little, and lengthen the note
        weights *= cosines[0] / np.linalg.norm(weights)  # so that a loose match counts less than a known word
        return {self.vocabulary.words[n]: float(weight) for n, weight in zip(numbers, weights, strict=False)}

    def _synonym(self, row: NDArray[np.intp]) -> dict[str, float]:
        assert self.text_counts is not None
        numbers, _ = self._neighbours(row, self.synonym_cosine)
        common = numbers[self.text_counts[numbers] > self.most_texts]
        return {self.vocabulary.words[n]: self.synonym_weight for n in common[:1]}

    def _neighbours(self, row: NDArray[np.intp], least_cosine: float) -> tuple[NDArray[np.intp], Matrix]:
        """Return the known words that are near enough to a vector, nearest first, and their cosines."""
        numbers, known = self._known_vectors
        cosines = known @ vectors(row)[0]
        near = np.flatnonzero(cosines >= least_cosine)
        near = near[np.argsort(-cosines[near], kind="stable")]
        return numbers[near], cosines[near]

    @cached_property
    def _known_vectors(self) -> tuple[NDArray[np.intp], Matrix]:
        words = [word if word.isascii() else without_accents(word) for word in self.vocabulary.words]
        rows = vector_rows(["" if word in _FILLER_WORDS else word for word in words])
        return np.flatnonzero(rows >= 0), vectors(rows[rows >= 0])

    def _correction(self, word: str) -> dict[str, float]:
        """Return the likeliest known word that is one slip away, or two from a longer word."""
        most = 1 if len(word) < 6 else 2
        if not 4 <= len(word) <= 40:
            most = 0
        word = word.replace("ph", "f")  # or "elefant" would be nearer to "elegant"
        letters, slips = set(word), {}
        for known in filter(str.isalpha, self.vocabulary.words):
            spelling = known.replace("ph", "f")
            if abs(len(spelling) - len(word)) <= most and len(letters.difference(spelling)) <= most:
                slips[known] = count_slips(word, spelling)
        # Of equals, two swapped letters are the commonest slip. Then the commoner word comes first.
        near = [known for known in slips if slips[known] <= most]
        near.sort(key=lambda known: (slips[known], sorted(known) != sorted(word)))
        return dict.fromkeys(near[:1], 1.0)


def count_slips(typed: str, meant: str) -> int:
    """Return how many letters are missing, extra, wrong or swapped (optimal string alignment distance)."""
    table = [list(range(len(meant) + 1))]
    for i, letter in enumerate(typed, 1):
        table.append(row := [i])
        for j, other in enumerate(meant, 1):
            row.append(min(row[-1] + 1, table[i - 1][j] + 1, table[i - 1][j - 1] + int(letter != other)))
            if i > 1 and j > 1 and (letter, typed[i - 2]) == (meant[j - 2], other):
                row[j] = min(row[j], table[i - 2][j - 2] + 1)
    return table[-1][-1]


def with_emoji_named(text: str, is_known: Callable[[str], bool] = lambda emoji: False) -> QueryReading:
    """Return a text with English names in place of the emoji that are not known themselves."""
    unknown = (emoji for emoji in dict.fromkeys(_EMOJI.findall(text)) if not is_known(emoji))
    names = {emoji: name for emoji in unknown if (name := _emoji_names().get(_EMOJI_STYLES.sub("", emoji)))}
    named = _EMOJI.sub(lambda match: f" {names[match[0]]} " if match[0] in names else match[0], text)
    return QueryReading(named, [f"{emoji}, read as {name}." for emoji, name in names.items()])


@cache
def _emoji_names() -> dict[str, str]:
    return json.loads((WORD_VECTORS / "emoji.json").read_text(encoding="utf-8"))


def vector_rows(words: Sequence[str]) -> NDArray[np.intp]:
    """Return the row of each word's vector, or -1 for what is no English word."""
    english, rows, _ = _index()
    # One letter wider than any English word, so that what is cut short matches none.
    asked = np.array([word.encode() for word in words], f"S{english.itemsize + 1}")
    places = np.searchsorted(english, asked.astype(english.dtype)).clip(max=len(english) - 1)
    return np.where(english[places] == asked, rows[places], -1)


def vectors(rows: NDArray[np.intp]) -> Matrix:
    """Return those rows at unit length. A byte holds two values, each one of 16 even steps around 0."""
    packed = np.load(WORD_VECTORS / "vectors.npy", mmap_mode="r")[rows]
    return unit_rows((np.hstack([packed >> 4, packed & 15]) - np.float32(7.5)) * _index()[2])


@cache
def _index() -> tuple[NDArray[np.bytes_], NDArray[np.intp], Matrix]:
    with np.load(WORD_VECTORS / "words.npz") as stored:
        return stored["words"], np.cumsum(stored["row_steps"], dtype=np.intp), stored["scales"]
