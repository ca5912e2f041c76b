"""A text as LDA topics, alone or joined with word-level (LSI) features."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from crossbits.features.reading import QueryReading, WordReader
from crossbits.features.words import ENGLISH, Vocabulary, detect_language, split_sentences
from crossbits.utils.arrays import Matrix, unit_rows, widened
from crossbits.utils.serialise import storable

_MOST_LDA_TEXTS = 8_000
_LDA_TEXT_VISITS = 12_000
_QUICK_STEPS, _QUICK_WORD_PRIOR = 30, 0.01
_INFERENCE_STEPS = 30
_TEXTS_AT_ONCE = 32


def sparse_rows(
    texts: Iterable[tuple[Mapping[int, float], Mapping[int, float]]], n_words: int
) -> list[scipy.sparse.csr_array]:
    """Return the matrices of counts and of weights, given each text's by word."""
    counts, weights, words, starts = array("f"), array("f"), array("i"), array("i", [0])
    for own_counts, own_weights in texts:
        words.extend(ordered := sorted(own_counts))
        counts.extend(own_counts[word] for word in ordered)
        weights.extend(own_weights[word] for word in ordered)
        starts.append(len(words))
    shape = len(starts) - 1, n_words
    return [scipy.sparse.csr_array((values, words, starts), shape) for values in (counts, weights)]


def learn_topics(counts: scipy.sparse.csr_array, n_topics: int, seed: int) -> tuple[Matrix, Matrix]:
    """Return exp E[log beta], (n_words, n_topics), and the topics' prior, by Hoffman's online LDA."""
    chosen = np.random.default_rng(seed).permutation(counts.shape[0])[:_MOST_LDA_TEXTS]
    passes = int(np.clip(_LDA_TEXT_VISITS // len(chosen), 2, 10))
    # gensim does not install on Python 3.14. scikit-learn has the same algorithm, from another random start.
    learn = _gensim_lda if find_spec("gensim") else _scikit_learn_lda
    return learn(scipy.sparse.csr_matrix(counts[chosen]), n_topics, passes, seed)


def quick_lda(counts: scipy.sparse.csr_array, n_topics: int) -> tuple[Matrix, Matrix]:
    """Return what `learn_topics` does, in the time of a slider's move, which importing gensim would exceed.

    All the texts take one step together, and then the topics do. Point estimates stand in for the variational
    ones, which would fix each word in the first topic that it leans to.
    """
    rng = np.random.default_rng(0)
    alpha = np.full(n_topics, 1 / n_topics, np.float32)
    theta = np.ones((counts.shape[0], n_topics), np.float32)
    uses = rng.uniform(0.5, 1.5, (counts.shape[1], n_topics)).astype(np.float32)
    ratios = counts.copy()  # of each count to the weight that its text's topics give the word
    for _ in range(_QUICK_STEPS):
        beta = uses / uses.sum(axis=0)
        expected = np.vecdot(np.repeat(theta, np.diff(counts.indptr), axis=0), beta[counts.indices])
        ratios.data = counts.data / np.maximum(expected, np.finfo(expected.dtype).tiny ** 0.5)
        theta, uses = alpha + theta * (ratios @ beta), _QUICK_WORD_PRIOR + beta * (ratios.T @ theta)
    return uses / uses.sum(axis=0), alpha


def _scikit_learn_lda(
    counts: scipy.sparse.csr_matrix, n_topics: int, passes: int, seed: int
) -> tuple[Matrix, Matrix]:
    from sklearn.decomposition import LatentDirichletAllocation

    lda = LatentDirichletAllocation(
        n_topics,
        topic_word_prior=0.1,
        learning_method="online",
        learning_decay=0.5,
        learning_offset=1.0,
        batch_size=2_000,
        max_iter=passes,
        max_doc_update_iter=20,
        random_state=seed,
    ).fit(counts)
    return np.ascontiguousarray(lda.exp_dirichlet_component_.T), np.full(n_topics, 1 / n_topics, np.float32)


def _gensim_lda(
    counts: scipy.sparse.csr_matrix, n_topics: int, passes: int, seed: int
) -> tuple[Matrix, Matrix]:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    lda = LdaModel(
        list(Sparse2Corpus(counts, documents_columns=False)),
        num_topics=n_topics,
        id2word={column: str(column) for column in range(counts.shape[1])},
        passes=passes,
        iterations=20,
        eta=0.1,
        eval_every=None,
        random_state=seed,
    )
    return np.ascontiguousarray(lda.expElogbeta.T), lda.alpha


def learn_lsi(weighted: scipy.sparse.csr_array, n_lsi: int, taper: float, seed: int) -> Matrix:
    """Return the basis, (n_words, at most n_lsi)."""
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    rank = min(n_lsi, *weighted.shape)
    if rank == 0:
        return np.zeros((weighted.shape[1], 0), np.float16)
    _, strengths, basis = randomized_svd(normalize(weighted), rank, n_iter=4, random_state=seed)
    kept = strengths > 1e-4 * strengths[0]
    gains = np.minimum(strengths[kept] / strengths[kept.sum() // 8], 1) ** taper
    return (basis[kept].T * gains).astype(np.float16)


@storable
@dataclass(frozen=True)
class TopicSettings:
    """How texts are described; `n_lsi=0` leaves the papers' topics alone."""

    n_topics: int = 64
    n_lsi: int = 512
    topic_weight: float = 0.25
    # Both a query and a text carry the idf, so at 1 a rare word outweighs a colour by its square.
    idf_power: float = 0.5
    # Above 0, a word counts for more in a short sentence, such as a title or a tag, than in a long one.
    brevity: float = 0.35
    opening_boost: float = 0.25  # what a one-word first sentence gains besides
    # Above 0, the weaker LSI directions count for less: they tell rare words apart, but hide related ones.
    lsi_taper: float = 0.5
    language: str | None = None  # whose stemmer is used; None detects it
    stem_first: bool = True  # whether the stemmer sees a word's accents, by which it knows many endings

    def __post_init__(self) -> None:
        if not 2 <= self.n_topics <= 1024:
            raise ValueError(f"The number of topics must be from 2 to 1024, got {self.n_topics}.")
        if not 0 <= self.n_lsi <= 2048:
            raise ValueError(f"The number of LSI dimensions must be from 0 to 2048, got {self.n_lsi}.")


@storable
@dataclass(frozen=True, eq=False)
class TopicModel:
    """What is left of the LDA once trained, and the LSI basis."""

    settings: TopicSettings
    # Whole words, stemmed again on loading: a newer stemmer then still agrees with itself.
    words: list[str]
    topic_words: Matrix  # (n_words, n_topics): gensim's expElogbeta, transposed
    alpha: Matrix  # (n_topics,)
    idf: Matrix  # (n_words,)
    lsi_basis: Matrix  # (n_words, n_lsi)
    variants: dict[str, str] = field(default_factory=dict)  # see Vocabulary
    text_counts: np.ndarray | None = None  # (n_words,): how many texts have each; older models lack it

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TopicSettings, seed: int) -> TopicModel:
        """Learn the vocabulary, the topics and the LSI basis."""
        distinct = list(dict.fromkeys(texts))
        language = settings.language or detect_language(distinct)
        settings = replace(settings, language=language)
        vocabulary = Vocabulary.learn(distinct, language, settings.stem_first)
        if not vocabulary.words:
            raise ValueError("The texts hold no words to learn from.")
        read = (_read(text, vocabulary.numbers, settings) for text in distinct)
        counts, weights = sparse_rows(read, len(vocabulary.words))
        worded = np.diff(counts.indptr) > 0
        text_counts = np.bincount(counts.indices).astype(np.int32)
        idf = (np.log((1 + worded.sum()) / text_counts) ** settings.idf_power).astype("f4")
        weights.data *= idf[weights.indices]
        topic_words, alpha = learn_topics(counts[worded], settings.n_topics, seed)
        basis = learn_lsi(weights[worded], settings.n_lsi, settings.lsi_taper, seed)
        return cls(
            settings, vocabulary.words, topic_words, alpha, idf, basis, vocabulary.variants, text_counts
        )

    @property
    def language(self) -> str:
        """The ISO 639 code of the language that its texts were read in."""
        return self.settings.language or ENGLISH

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """What splits a text into words, and looks them up."""
        return Vocabulary(self.words, self.variants, self.language, self.settings.stem_first)

    @cached_property
    def reader(self) -> WordReader:
        """What finds known words for a query's others, if the texts are English."""
        return WordReader(self.vocabulary, self.text_counts)

    def features(self, texts: Sequence[str]) -> Matrix:
        """Return one row of unit length a text, or zeros where no word is known."""
        return self._features(self._read(texts))

    def read(self, query: str) -> QueryReading:
        """Return how a query is read."""
        reading = self.reader.read(query) if self.language == ENGLISH else QueryReading(query)
        reading.left_out = [word for word in self.unknown_words(reading.text) if word not in reading.meanings]
        reading.is_empty = not reading.meanings and not self.vocabulary.numbers(reading.text)
        return reading

    def query_features(self, query: str) -> Matrix:
        """Return a query's features, where each word's weight goes to the known words that it stands for."""
        reading, known = self.read(query), self.vocabulary
        if not reading.meanings:
            return self.features([reading.text])[0]
        found = {word: known.find(word) or word for word in known.split(reading.text)}
        words = list(dict.fromkeys(found[word] for word in found if word not in reading.left_out))
        places = {word: place for place, word in enumerate(words)}

        def numbers(text: str) -> list[int]:
            return [places[found[word]] for word in known.split(text) if found.get(word) in places]

        typed, meant = _read(reading.text, numbers, self.settings), _Text({}, {})
        for place, count in typed.counts.items():
            for word, share in reading.meanings.get(words[place], {words[place]: 1.0}).items():
                number = known.number(word)
                assert number is not None
                meant.counts[number] = meant.counts.get(number, 0) + share * count
                meant.weights[number] = math.hypot(meant.weights.get(number, 0), share * typed.weights[place])
        return self._features([meant])[0]

    def _features(self, texts: Iterable[_Text]) -> Matrix:
        blocks = (
            np.hstack([self.settings.topic_weight * unit_rows(np.sqrt(shares)), unit_rows(lsi)])
            for shares, lsi in self._in_blocks(texts)
        )
        none = np.zeros((0, len(self.alpha) + self.lsi_basis.shape[1]), np.float32)
        return np.vstack([none, *(unit_rows(block).astype(np.float32) for block in blocks)])

    def with_topics_alone(self, texts: Sequence[str], n_topics: int) -> tuple[TopicModel, Matrix]:
        """Return a model of the same words with only topics, learned quickly, and the texts' features."""
        settings = replace(self.settings, n_topics=n_topics, n_lsi=0)
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(text, len(numbers)) for text in texts]
        counts, _ = sparse_rows(read := list(self._read(numbers)), len(self.words))
        topic_words, alpha = quick_lda(counts, n_topics)
        model = replace(
            self, settings=settings, topic_words=topic_words, alpha=alpha, lsi_basis=self.lsi_basis[:, :0]
        )
        return model, unit_rows(np.sqrt(model._shares(read)))[rows]

    def topic_shares(self, texts: Sequence[str]) -> Matrix:
        """Return the share of each text's known words that each topic explains."""
        return self._shares(self._read(texts))

    def top_words(self, topic: int, count: int = 6) -> list[str]:
        """Return a topic's likeliest words."""
        likeliest = (self.words[i] for i in np.argsort(-self.topic_words[:, topic]))
        return list(islice(filter(None, likeliest), count))

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a text that are not in the vocabulary."""
        return [word for word in dict.fromkeys(self.vocabulary.split(text)) if not self.vocabulary.find(word)]

    def _read(self, texts: Iterable[str]) -> Iterator[_Text]:
        return (_read(text, self.vocabulary.numbers, self.settings) for text in texts)

    def _shares(self, texts: Iterable[_Text]) -> Matrix:
        return np.vstack([shares for shares, _ in self._in_blocks(texts)])

    def _in_blocks(self, texts: Iterable[_Text]) -> Iterator[tuple[Matrix, Matrix]]:
        """Yield some texts' shares of the topics, and their LSI values.

        A few texts hold few words, so dense matrices do, and a query need not wait for SciPy's import.
        """
        waiting = iter(texts)
        while block := list(islice(waiting, _TEXTS_AT_ONCE)):
            words = np.array(sorted({word for text in block for word in text.counts}), np.intp)
            counts, weights = np.zeros((2, len(block), len(words)))
            for row, text in enumerate(block):
                columns = np.searchsorted(words, list(text.counts))
                counts[row, columns] = list(text.counts.values())
                weights[row, columns] = [text.weights[word] for word in text.counts]
            shares = _infer(counts, self.topic_words[words].astype(np.float64), self.alpha)
            yield shares, weights * self.idf[words] @ widened(self.lsi_basis[words])


class _Text(NamedTuple):
    """By each known word's number, how often a text has it, and how much it counts there."""

    counts: dict[int, float]
    weights: dict[int, float]


def _read(text: str, numbers: Callable[[str], list[int]], settings: TopicSettings) -> _Text:
    if not settings.brevity:
        counts = Counter(numbers(text))
        return _Text(dict(counts), {word: 1 + math.log(count) for word, count in counts.items()})
    counts, weights = Counter(), dict[int, float]()
    for place, words in enumerate(map(numbers, split_sentences(text))):
        counts.update(words)
        length = len(set(words)) or 1
        emphasis = length**-settings.brevity * (1 if place else 1 + settings.opening_boost / length**2)
        for word in set(words):  # squares add, so a word gains less from each further sentence that has it
            weights[word] = math.hypot(weights.get(word, 0), emphasis)
    return _Text(dict(counts), weights)


def _infer(counts: Matrix, beta: Matrix, alpha: Matrix) -> Matrix:
    """Do gensim's variational update from a fixed start. Its own is random, so a text's code would vary."""
    from scipy.special import digamma  # a slow import, which most commands do not need

    explained = np.ones((len(counts), len(alpha)))
    for _ in range(_INFERENCE_STEPS):
        theta = np.exp(digamma(alpha + explained))
        explained = theta * (counts / np.maximum(theta @ beta.T, 1e-150) @ beta)
    return explained / np.maximum(explained.sum(axis=1, keepdims=True), 1e-12)
