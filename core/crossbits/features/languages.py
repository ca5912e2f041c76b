"""Which language a collection's texts are in."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

ENGLISH = "en"
# ISO 639-1 codes, and the Snowball stemmers' names for them.
STEMMERS = dict(
    pair.split(":")
    for pair in """ar:arabic ca:catalan da:danish de:german el:greek en:english eo:esperanto es:spanish
    et:estonian eu:basque fi:finnish fr:french ga:irish hi:hindi hu:hungarian hy:armenian id:indonesian
    it:italian lt:lithuanian ne:nepali nl:dutch no:norwegian pt:portuguese ro:romanian ru:russian sr:serbian
    sv:swedish ta:tamil tr:turkish""".split()
)
# Written without spaces, so that words.py reads them by characters and they need no stemmer.
UNSPACED = {"zh": "chinese", "ja": "japanese", "th": "thai", "lo": "lao", "km": "khmer", "my": "burmese"}

_MOST_TEXTS, _MOST_CHARACTERS = 100, 200
_LEAST_LETTERS = 60
_LEAST_CONFIDENCE = 0.9
_ENGLISH_WORDS, _LEAST_ENGLISH_SHARE = frozenset({"the", "and", "with"}), 0.02
_NO_LANGUAGE = ("zxx", "la")  # numbers and codes; the names of species


def detect_language(texts: Sequence[str]) -> str:
    """Return the ISO 639 code of the texts' main language. In doubt it is English."""
    sample = ". ".join(text[:_MOST_CHARACTERS] for text in texts[:: len(texts) // _MOST_TEXTS or 1])
    words = regex.findall(r"[\p{L}\p{M}]+", sample.lower())
    # The detector takes most of a second to load, and plain English can do without it.
    if sum(word in _ENGLISH_WORDS for word in words) >= _LEAST_ENGLISH_SHARE * len(words):
        return ENGLISH
    # Each word counts once, or a repeated one, as in "item 1, item 2", would pass for strong evidence.
    distinct = " ".join(dict.fromkeys(words))
    if len(distinct.encode()) < _LEAST_LETTERS:
        return ENGLISH
    language, confidence = _detector().classify(distinct)
    return language if confidence >= _LEAST_CONFIDENCE and language not in _NO_LANGUAGE else ENGLISH


def language_name(code: str) -> str:
    """Return what to call a language in a sentence."""
    return (STEMMERS | UNSPACED).get(code, "").capitalize() or f"the language with the ISO 639 code {code!r}"


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
