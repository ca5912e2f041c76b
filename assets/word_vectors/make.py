"""Make this folder's data, with the siglip extra installed: `python make.py WORD_LISTS WORDNET EMOJI`.

WORD_LISTS is the folder of the lists in Debian's wamerican and wbritish 2020.12.07, /usr/share/dict once they
are installed. WORDNET is that of wordnet-base 3.0, /usr/share/wordnet.
EMOJI is en/data.json of npm's emojibase-data 17.0.0.
"""

import json
import re
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy
import torch
from transformers import AutoModel, AutoTokenizer

from crossbits.features.words import split_words, stem
from crossbits.utils.arrays import unit_rows

MODEL, REVISION = "sentence-transformers/all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130"
LISTS = ("american-english", "british-english")
FOLDER = Path(__file__).parent
N_AXES = 224
DEFINITION_WEIGHT = 0.5
STEP = 0.335  # in standard deviations: the best even spacing of 16 levels for a normal variable


def english_words(folder: Path) -> list[str]:
    lines = (line for name in LISTS for line in (folder / name).read_text(encoding="utf-8").split())
    return sorted({word for line in lines for word in split_words(line) if re.fullmatch("[a-z]{2,}", word)})


def base_forms(words: list[str], common: set[str]) -> dict[str, str]:
    """Return the word whose vector each word has: a rare inflection shares its base form's."""
    shortest: dict[str, str] = {}
    for word in sorted(words, key=len):
        shortest.setdefault(stem(word), word)
    rare = {word for word in words if word.endswith(("s", "ed", "ing", "ly")) and word not in common}
    return {word: shortest[stem(word)] if word in rare else word for word in words}


def embed(words: list[str], tokenizer, network) -> np.ndarray:
    """Return the mean of the last layer over each word's tokens, at unit length."""
    tokens = tokenizer(words)["input_ids"]
    lengths = np.array([len(ids) for ids in tokens])
    vectors = np.zeros((len(words), network.config.hidden_size), np.float32)
    for length in np.unique(lengths):  # so that no batch needs padding
        alike = np.flatnonzero(lengths == length)
        for batch in np.split(alike, range(256, len(alike), 256)):
            with torch.inference_mode():
                states = network(torch.tensor([tokens[i] for i in batch])).last_hidden_state
            vectors[batch] = states.float().mean(1).numpy()
    return unit_rows(vectors)


def definitions(wordnet: Path) -> dict[str, list[str]]:
    """Return for each word the synonyms, broader terms and definition of its first two senses, by WordNet."""
    senses = defaultdict(list)
    for part in ("noun", "verb", "adj"):
        data, index = (
            [line for line in (wordnet / f"{kind}.{part}").read_text().splitlines() if line[0] != " "]
            for kind in ("data", "index")
        )
        fields = {line[:8]: line.partition("|")[0].split() for line in data}
        glosses = {line[:8]: line.partition("|")[2].partition(";")[0] for line in data}
        names = {key: " ".join(own[4 : 4 + 2 * int(own[3], 16) : 2]) for key, own in fields.items()}
        for word, _, n_senses, *rest in map(str.split, index):
            for key in rest[-int(n_senses) :][:2]:
                broader = [names[to] for link, to in pairwise(fields[key]) if link in ("@", "@i")]
                senses[word].append(" ".join([names[key], *broader, glosses[key]]))
    return senses


def with_definitions(vectors: np.ndarray, forms: dict[str, str], senses: dict[str, list[str]]) -> np.ndarray:
    """Add to each vector those of the words that define it. Alone, the model takes "parka" for "park"."""
    rows = {base: row for row, base in enumerate(sorted(set(forms.values())))}
    links = []
    for base, row in rows.items():
        for place, sense in enumerate(senses.get(base, [])[:2], 1):
            for word in {forms[word] for word in split_words(sense) if word in forms} - {base}:
                links.append((1 / place, row, rows[word]))
    weights, *ends = zip(*links, strict=True)
    uses = scipy.sparse.csr_array((weights, ends), (len(rows), len(rows)), np.float32)
    centred = unit_rows(vectors - vectors.mean(0))
    idf = np.log(len(rows) / (1 + np.bincount(uses.indices, minlength=len(rows)))).astype(np.float32)
    defined, is_defined = unit_rows(uses @ (idf[:, None] * centred)), np.diff(uses.indptr) > 0
    defined[is_defined] -= defined[is_defined].mean(0)
    return unit_rows(centred + DEFINITION_WEIGHT * unit_rows(defined))


def packed(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the principal components at four bits each, and each axis's standard deviation."""
    centred = vectors - vectors.mean(0)
    components = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :N_AXES]
    scales = components.std(0)
    levels = np.clip(np.floor(components / scales / STEP) + 8, 0, 15).astype(np.uint8)
    return levels[:, : N_AXES // 2] << 4 | levels[:, N_AXES // 2 :], scales


def write(forms: dict[str, str], bases: list[str], vectors: np.ndarray) -> None:
    levels, scales = packed(vectors)
    np.save(FOLDER / "vectors.npy", levels)  # apart, so that a query maps only the rows that it needs
    np.savez_compressed(
        FOLDER / "words.npz",
        words=np.array(list(forms), "S"),
        # As differences, which compress better.
        row_steps=np.diff(np.searchsorted(bases, list(forms.values())), prepend=0).astype(np.int32),
        scales=scales,
    )


def write_emoji(data: Path) -> None:
    entries = (entry for entry in json.loads(data.read_text(encoding="utf-8")) if "group" in entry)
    names = {entry["emoji"].replace("\ufe0f", ""): entry["label"].replace(":", "") for entry in entries}
    (FOLDER / "emoji.json").write_text(json.dumps(names, ensure_ascii=False) + "\n", encoding="utf-8")


if __name__ == "__main__":
    word_lists, wordnet, emoji_data = map(Path, sys.argv[1:])
    write_emoji(emoji_data)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, revision=REVISION)
    network = AutoModel.from_pretrained(MODEL, revision=REVISION, dtype=torch.bfloat16)
    forms = base_forms(english_words(word_lists), set(tokenizer.get_vocab()))
    bases = sorted(set(forms.values()))
    write(forms, bases, with_definitions(embed(bases, tokenizer, network), forms, definitions(wordnet)))
