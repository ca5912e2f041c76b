"""From a text to its words, whatever their case, endings and accents: stems, vocabulary and language."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, Self

import numpy as np
import regex
import scipy
import snowballstemmer

MAX_TEXT_LENGTH = 100_000
_MAX_VOCABULARY = 50_000
ENGLISH = "en"
# ISO 639-1 codes, and the Snowball stemmers' names for them.
STEMMERS = dict(
    pair.split(":")
    for pair in """ar:arabic ca:catalan da:danish de:german el:greek en:english eo:esperanto es:spanish
    et:estonian eu:basque fi:finnish fr:french ga:irish hi:hindi hu:hungarian hy:armenian id:indonesian
    it:italian lt:lithuanian ne:nepali nl:dutch no:norwegian pt:portuguese ro:romanian ru:russian sr:serbian
    sv:swedish ta:tamil tr:turkish""".split()
)
# Written without spaces, so they are read by characters and need no stemmer.
UNSPACED = {"zh": "chinese", "ja": "japanese", "th": "thai", "lo": "lao", "km": "khmer", "my": "burmese"}

# Marks are accents in these scripts; in others, such as Devanagari, they are vowels.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Hebrew}\p{Arabic}])\p{Mn}+")
_INVISIBLE = regex.compile(r"\p{Cf}|\ufe0f")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_APOSTROPHES = regex.compile(r"(?<=\w)['’ʼ`](?:s\b)?")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORDS = regex.compile(
    rf"(?P<unspaced>[{_UNSPACED}]+)|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+|\p{{N}}+|\p{{Extended_Pictographic}}",
    regex.VERSION1,
)
SENTENCE_ENDS = regex.compile(r"[.!?]\s+|[\n。！？]")
# Short on purpose: the usual lists drop "up", "fire", "full" and "two", which describe pictures.
_FUNCTION_WORDS = frozenset(
    """a an and are as at be been by for from has have in is it its of on or that the their
    this to was were with""".split()
)
_IRREGULAR_PLURALS = dict(
    pair.split(":")
    for pair in """men:man women:woman children:child people:person feet:foot teeth:tooth geese:goose
    mice:mouse lice:louse oxen:ox leaves:leaf wolves:wolf knives:knife calves:calf halves:half
    loaves:loaf shelves:shelf scarves:scarf hooves:hoof elves:elf wives:wife thieves:thief sheaves:sheaf
    buses:bus busses:bus gases:gas lenses:lens cacti:cactus fungi:fungus octopi:octopus larvae:larva
    antennae:antenna snowmen:snowman firemen:fireman policemen:policeman fishermen:fisherman taxis:taxi
    skis:ski kiwis:kiwi menus:menu emus:emu""".split()
)
# For detecting the language.
_MAX_TEXTS, _MAX_CHARACTERS = 100, 200
_MIN_LETTERS = 60
_MIN_CONFIDENCE = 0.9
_ENGLISH_WORDS, _MIN_ENGLISH_SHARE = frozenset({"the", "and", "with"}), 0.02
_NO_LANGUAGE = ("zxx", "la")  # numbers and codes; the names of species


def check_text_length(text: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}.")


def split_words(text: str, accents: bool = False) -> list[str]:
    """Return a text's words in lower case, and without accents unless those are asked for.

    Scripts written without spaces give their characters and each pair of neighbours.
    """
    folded = unicodedata.normalize("NFKD", text.replace("´", "'").replace("\u200b", " ")).casefold()
    if not accents:
        folded = _ACCENTS.sub("", folded.translate(_PLAIN_LETTERS))
    plain = unicodedata.normalize("NFC", _INVISIBLE.sub("", folded))
    words: list[str] = []
    for match in _WORDS.finditer(_APOSTROPHES.sub(" ", plain)):
        word = match.group()
        if match.group("unspaced"):
            words += [*word, *(word[i : i + 2] for i in range(len(word) - 1))]
        elif word not in _FUNCTION_WORDS:
            words.append(word)
    return words


@lru_cache(maxsize=200_000)
def stem(word: str, language: str = ENGLISH) -> str:
    """Return the form that a word shares with its plural and other endings."""
    if language == "es" and word.endswith(("ares", "eres")):
        word = word[:-2]  # Snowball takes "mujer" for a verb, and so parts it from "mujeres"
    if language != ENGLISH and language in STEMMERS:
        return snowballstemmer.stemmer(STEMMERS[language]).stemWord(word)
    # A stemmer holds state, so threads cannot share one.
    return snowballstemmer.stemmer("english").stemWord(_IRREGULAR_PLURALS.get(word, word))


@lru_cache(maxsize=200_000)
def _both_stems(word: str, language: str) -> tuple[str, str]:
    """Return a word's stem, and the stem that it has when typed without accents. Neither has accents.

    The two may differ, since Snowball knows endings by their accents: "cassées" gives "cass" and "casse".
    """
    return without_accents(stem(word, language)), stem(without_accents(word), language)


def without_accents(word: str) -> str:
    """Return a word as it is typed on a keyboard that has none."""
    letters = unicodedata.normalize("NFD", word).translate(_PLAIN_LETTERS)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", letters))


@dataclass(eq=False)
class Vocabulary:
    """The known words, each found by any spelling that shares its stem."""

    words: list[str]  # one spelling a stem. A forgotten word is "", so that the others keep their numbers
    variants: dict[str, str]  # to those words, from their spellings that have a further stem
    language: str
    stem_first: bool

    @classmethod
    def learn(cls, texts: Sequence[str], language: str, stem_first: bool) -> Self:
        """Keep the commonest spelling of each stem, commonest stem first."""
        new = cls([], {}, language, stem_first)
        uses = Counter(word for text in texts for word in dict.fromkeys(new.split(text)))
        families: dict[int, Counter[str]] = defaultdict(Counter)
        for word, family in zip(uses, _families([new._stems(word) for word in uses]), strict=True):
            families[family][word] = uses[word]
        for spellings in sorted(families.values(), key=lambda counter: -counter.total())[:_MAX_VOCABULARY]:
            new.words.append(word := spellings.most_common(1)[0][0])
            new._add_variants(word, spellings)
        return new

    def limited_to(self, texts: Sequence[str]) -> Self:
        """Return a vocabulary that reads these texts as this one does, and has only their spellings."""
        families: dict[str, list[str]] = defaultdict(list)
        for spelling in dict.fromkeys(word for text in dict.fromkeys(texts) for word in self.split(text)):
            families[self.find(spelling)].append(spelling)
        new = replace(self, words=[], variants={})
        for old in self.words:
            spellings = families[old] if old else []
            new.words.append(word := old if old in spellings else next(iter(spellings), ""))
            new._add_variants(word, [other for other in spellings if word != old or other in self.variants])
        return new

    def with_words(self, numbers: Mapping[str, int]) -> Self:
        """Return a vocabulary in which some spellings that were forgotten have their numbers again."""
        new = replace(self, words=list(self.words), variants=dict(self.variants))
        for spelling, number in numbers.items():
            new.words[number] = new.words[number] or spelling
            new._add_variants(new.words[number], [spelling])
        return new

    def split(self, text: str) -> list[str]:
        return split_words(text, accents=self.stem_first)

    def stem(self, word: str) -> str:
        return self._stems(word)[0]

    def find(self, word: str) -> str:
        """Return the known word that this is a form of, or ""."""
        if word in self._numbers:  # which spares a command the stemming of every known word
            return word
        as_written, as_plain = self._stems(word)
        return self._by_stem.get(as_written) or self._by_stem.get(as_plain, "")

    def number(self, word: str) -> int | None:
        """Return a word's place in `words`, if it is known."""
        return self._numbers.get(self.find(word))

    def numbers(self, text: str) -> list[int]:
        return [self._numbers[word] for word in map(self.find, self.split(text)) if word]

    def unknown_words(self, text: str) -> list[str]:
        return [word for word in dict.fromkeys(self.split(text)) if not self.find(word)]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words) if word}

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        spellings = [*self.variants.items(), *zip(self.words, self.words, strict=True)]
        return {key: word for spelling, word in spellings if word for key in self._stems(spelling)}

    def _add_variants(self, word: str, spellings: Iterable[str]) -> None:
        self.variants |= {one: word for one in spellings if not {*self._stems(one)} <= {*self._stems(word)}}

    def _stems(self, word: str) -> tuple[str, str]:
        return _both_stems(word, self.language) if self.stem_first else (stem(word, self.language),) * 2


def _families(pairs: Sequence[tuple[str, str]]) -> list[int]:
    """Return a number for each pair of stems, which is the same for pairs that a stem links."""
    numbers: dict[str, int] = {}
    ends = np.array([numbers.setdefault(key, len(numbers)) for pair in pairs for key in pair], np.intp)
    links = scipy.sparse.coo_array((np.ones(len(pairs)), (ends[::2], ends[1::2])), (len(numbers),) * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1][ends[::2]].tolist()


def detect_language(texts: Sequence[str]) -> str:
    """Return the ISO 639 code of the texts' main language. In doubt it is English."""
    sample = ". ".join(text[:_MAX_CHARACTERS] for text in texts[:: len(texts) // _MAX_TEXTS or 1])
    words = regex.findall(r"[\p{L}\p{M}]+", sample.lower())
    # The detector takes most of a second to load, and plain English can do without it.
    if sum(word in _ENGLISH_WORDS for word in words) >= _MIN_ENGLISH_SHARE * len(words):
        return ENGLISH
    # Each word counts once, or a repeated one, as in "item 1, item 2", would pass for strong evidence.
    distinct = " ".join(dict.fromkeys(words))
    if len(distinct.encode()) < _MIN_LETTERS:
        return ENGLISH
    language, confidence = _detector().classify(distinct)
    return language if confidence >= _MIN_CONFIDENCE and language not in _NO_LANGUAGE else ENGLISH


def language_name(code: str) -> str:
    return (STEMMERS | UNSPACED).get(code, "").capitalize() or f"the language with the ISO 639 code {code!r}"


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
