"""The words that a collection knows, each found by any of its endings, with or without accents."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from crossbits.features.words import split_words, stem, stems

MAX_VOCABULARY = 50_000


class Vocabulary:
    """`words` stand for one stem each. `variants` leads to them from spellings that have a further stem.

    A word that has been forgotten is "", so that the others keep their places.
    """

    def __init__(self, words: list[str], variants: dict[str, str], language: str, stem_first: bool) -> None:
        self.words, self.variants = words, variants
        self._language, self._stem_first = language, stem_first
        self._numbers = {word: number for number, word in enumerate(words) if word}

    @classmethod
    def learn(cls, texts: Sequence[str], language: str, stem_first: bool) -> Self:
        """Keep the commonest spelling of each stem, commonest stem first."""
        reader = cls([], {}, language, stem_first)
        uses = Counter(word for text in texts for word in dict.fromkeys(reader.split(text)))
        families: dict[int, Counter[str]] = defaultdict(Counter)
        for word, family in zip(uses, _families([reader._stems(word) for word in uses]), strict=True):
            families[family][word] = uses[word]
        words: list[str] = []
        variants: dict[str, str] = {}
        for spellings in sorted(families.values(), key=lambda counter: -counter.total())[:MAX_VOCABULARY]:
            words.append(word := spellings.most_common(1)[0][0])
            own = set(reader._stems(word))
            variants |= {other: word for other in spellings if not own.issuperset(reader._stems(other))}
        return cls(words, variants, language, stem_first)

    def limited_to(self, texts: Sequence[str]) -> Self:
        """Return a vocabulary that reads these texts as this one does, and has only their spellings."""
        families: dict[str, list[str]] = defaultdict(list)
        for spelling in dict.fromkeys(word for text in dict.fromkeys(texts) for word in self.split(text)):
            families[self.find(spelling)].append(spelling)
        words, variants = list[str](), dict[str, str]()
        for old in self.words:
            spellings = families[old] if old else []
            words.append(word := old if old in spellings else next(iter(spellings), ""))
            others = [other for other in spellings if word != old or other in self.variants]
            variants |= {other: word for other in others if not {*self._stems(word)} >= {*self._stems(other)}}
        return type(self)(words, variants, self._language, self._stem_first)

    def with_words(self, numbers: Mapping[str, int]) -> Self:
        """Return a vocabulary in which some spellings that were forgotten have their places again."""
        words, variants = list(self.words), dict(self.variants)
        for spelling, number in numbers.items():
            if not words[number]:
                words[number] = spelling
            elif not {*self._stems(words[number])} >= {*self._stems(spelling)}:
                variants[spelling] = words[number]
        return type(self)(words, variants, self._language, self._stem_first)

    def split(self, text: str) -> list[str]:
        """Return a text's words, known or not."""
        return split_words(text, accents=self._stem_first)

    def stem(self, word: str) -> str:
        """Return the form by which a word is looked up first."""
        return self._stems(word)[0]

    def find(self, word: str) -> str:
        """Return the known word that this is a form of, or ""."""
        if word in self._numbers:  # which spares a command the stemming of every known word
            return word
        as_written, as_plain = self._stems(word)
        return self._known.get(as_written) or self._known.get(as_plain, "")

    def number(self, word: str) -> int | None:
        """Return a word's place in `words`, if it is known."""
        return self._numbers.get(self.find(word))

    def numbers(self, text: str) -> list[int]:
        """Return the place in `words` of each known word of a text."""
        return [self._numbers[word] for word in map(self.find, self.split(text)) if word]

    @cached_property
    def _known(self) -> dict[str, str]:
        spellings = [*self.variants.items(), *zip(self.words, self.words, strict=True)]
        return {key: word for spelling, word in spellings if word for key in self._stems(spelling)}

    def _stems(self, word: str) -> tuple[str, str]:
        return stems(word, self._language) if self._stem_first else (stem(word, self._language),) * 2


def _families(pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Return a number for each pair of stems, which is the same for pairs that a stem links."""
    numbers: dict[str, int] = {}
    ends = np.array([numbers.setdefault(key, len(numbers)) for pair in pairs for key in pair], np.intp)
    links = scipy.sparse.coo_array((np.ones(len(pairs)), (ends[::2], ends[1::2])), (len(numbers),) * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1][ends[::2]].tolist()
