"""Split text into words, so that case, punctuation, plurals and accents do not matter."""

import unicodedata
from functools import lru_cache

import regex
import snowballstemmer

from crossbits.features.languages import ENGLISH, STEMMERS

MAX_TEXT_LENGTH = 100_000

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
_SENTENCE_ENDS = regex.compile(r"[.!?]\s+|[\n。！？]")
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


def split_sentences(text: str) -> list[str]:
    """Return a text's sentences and lines."""
    return _SENTENCE_ENDS.split(text)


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
def stems(word: str, language: str = ENGLISH) -> tuple[str, str]:
    """Return a word's stem, and the stem that it has when typed without accents. Neither has accents.

    The two may differ, since Snowball knows endings by their accents: "cassées" gives "cass" and "casse".
    """
    return without_accents(stem(word, language)), stem(without_accents(word), language)


def without_accents(word: str) -> str:
    """Return a word as it is typed on a keyboard that has none."""
    letters = unicodedata.normalize("NFD", word).translate(_PLAIN_LETTERS)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", letters))


def check_text_length(text: str) -> None:
    """Refuse a text past the limit."""
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}.")
