"""A text as LDA topics, alone or joined with word-level (LSI) features."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import scipy

from crossbits.features.reading import QueryReading, WordReader
from crossbits.features.words import ENGLISH, SENTENCE_ENDS, Vocabulary, detect_language
from crossbits.utils.arrays import Matrix, unit_rows, widened
from crossbits.utils.serialise import storable

_MAX_LDA_TEXTS = 8_000
_LDA_TEXT_VISITS = 12_000
_QUICK_STEPS, _QUICK_WORD_PRIOR = 30, 0.01
_INFERENCE_STEPS = 30
_TEXTS_AT_ONCE = 32

Bag: TypeAlias = dict[Any, tuple[float, float]]  # by word, its count in a text (for LDA) and weight (for LSI)


@storable
@dataclass(frozen=True)
class TopicSettings:
    """How text features are extracted; `n_lsi=0` leaves the papers' topics alone."""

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
    """A vocabulary, its LDA topics and its LSI basis."""

    settings: TopicSettings
    words: list[str]  # whole, and stemmed again on loading, so that a newer stemmer still agrees with itself
    topic_words: Matrix  # (n_words, n_topics): exp E[log beta]
    alpha: Matrix  # (n_topics,): the topics' prior
    idf: Matrix  # (n_words,)
    lsi_basis: Matrix  # (n_words, n_lsi)
    variants: dict[str, str] = field(default_factory=dict)  # see Vocabulary
    text_counts: np.ndarray | None = None  # (n_words,): how many texts have each; older models lack it

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TopicSettings, seed: int) -> TopicModel:
        distinct = list(dict.fromkeys(texts))
        language = settings.language or detect_language(distinct)
        settings = replace(settings, language=language)
        known = Vocabulary.learn(distinct, language, settings.stem_first)
        if not known.words:
            raise ValueError("The texts hold no words to learn from.")
        bags = (_bag(text, known.numbers, settings) for text in distinct)
        counts, weights = _sparse_rows(filter(None, bags), len(known.words))
        text_counts = np.bincount(counts.indices).astype(np.int32)
        idf = (np.log((1 + counts.shape[0]) / text_counts) ** settings.idf_power).astype(np.float32)
        weights.data *= idf[weights.indices]
        topic_words, alpha = _online_lda(counts, settings.n_topics, seed)
        basis = _lsi_basis(weights, settings, seed)
        return cls(settings, known.words, topic_words, alpha, idf, basis, known.variants, text_counts)

    def with_topics_alone(self, texts: Sequence[str], n_topics: int) -> tuple[TopicModel, Matrix]:
        """Return a model of the same words with only topics, learned quickly, and the texts' features."""
        settings = replace(self.settings, n_topics=n_topics, n_lsi=0)
        distinct: dict[str, int] = {}
        rows = [distinct.setdefault(text, len(distinct)) for text in texts]
        bags = list(self._bags(distinct))
        beta, alpha = _quick_lda(_sparse_rows(bags, len(self.words))[0], n_topics)
        no_lsi = self.lsi_basis[:, :0]
        model = replace(self, settings=settings, topic_words=beta, alpha=alpha, lsi_basis=no_lsi)
        return model, unit_rows(np.sqrt(np.vstack([shares for shares, _ in model._infer(bags)])))[rows]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        language = self.settings.language or ENGLISH
        return Vocabulary(self.words, self.variants, language, self.settings.stem_first)

    @cached_property
    def reader(self) -> WordReader:
        return WordReader(self.vocabulary, self.text_counts)

    def features(self, texts: Sequence[str]) -> Matrix:
        """Return one row of unit length a text, or zeros where no word is known."""
        return self._features(self._bags(texts))

    def query_features(self, reading: QueryReading) -> Matrix:
        """Return a query's features, where each word's weight goes to the known words that it stands for."""
        known = self.vocabulary

        def usable_words(text: str) -> list[str]:
            words = (known.find(word) or word for word in known.split(text))
            return [word for word in words if word in reading.meanings or known.find(word)]

        bag: Bag = {}
        for word, (count, weight) in _bag(reading.text, usable_words, self.settings).items():
            for meaning, share in reading.meanings.get(word, {word: 1.0}).items():
                _add(bag, known.number(meaning), share * count, share * weight)
        return self._features([bag])[0]

    def topic_shares(self, texts: Sequence[str]) -> Matrix:
        """Return the share of each text's known words that each topic explains."""
        return np.vstack([shares for shares, _ in self._infer(self._bags(texts))])

    def top_words(self, topic: int, count: int = 6) -> list[str]:
        likeliest = (self.words[i] for i in np.argsort(-self.topic_words[:, topic]))
        return list(islice(filter(None, likeliest), count))

    def _bags(self, texts: Iterable[str]) -> Iterator[Bag]:
        return (_bag(text, self.vocabulary.numbers, self.settings) for text in texts)

    def _features(self, bags: Iterable[Bag]) -> Matrix:
        blocks = [np.zeros((0, len(self.alpha) + self.lsi_basis.shape[1]), np.float32)]
        for shares, lsi in self._infer(bags):
            joined = np.hstack([self.settings.topic_weight * unit_rows(np.sqrt(shares)), unit_rows(lsi)])
            blocks.append(unit_rows(joined).astype(np.float32))
        return np.vstack(blocks)

    def _infer(self, bags: Iterable[Bag]) -> Iterator[tuple[Matrix, Matrix]]:
        """Yield the topic shares and LSI values of a few texts at a time.

        A few texts hold few words, so dense matrices do, and a query need not import scipy.sparse.
        """
        waiting = iter(bags)
        while block := list(islice(waiting, _TEXTS_AT_ONCE)):
            words = np.array(sorted(set().union(*block)), np.intp)
            counts, weights = table = np.zeros((2, len(block), len(words)))
            for row, bag in enumerate(block):
                table[:, row, np.searchsorted(words, list(bag))] = np.transpose(list(bag.values()))
            # gensim's variational update, from a fixed start. Its own is random, so a text's code would vary.
            beta = self.topic_words[words].astype(np.float64)
            explained = np.ones((len(block), len(self.alpha)))
            for _ in range(_INFERENCE_STEPS):
                theta = np.exp(scipy.special.digamma(self.alpha + explained))
                explained = theta * (counts / np.maximum(theta @ beta.T, 1e-150) @ beta)
            shares = explained / np.maximum(explained.sum(axis=1, keepdims=True), 1e-12)
            yield shares, weights * self.idf[words] @ widened(self.lsi_basis[words])


def _bag(text: str, words_of: Callable[[str], list[Any]], settings: TopicSettings) -> Bag:
    if not settings.brevity:
        return {word: (count, 1 + math.log(count)) for word, count in Counter(words_of(text)).items()}
    bag: Bag = {}
    for place, sentence in enumerate(SENTENCE_ENDS.split(text)):
        counts = Counter(words_of(sentence))
        length = len(counts) or 1
        weight = length**-settings.brevity * (1 if place else 1 + settings.opening_boost / length**2)
        for word, count in counts.items():
            _add(bag, word, count, weight)
    return bag


def _add(bag: Bag, word: Any, count: float, weight: float) -> None:
    """The weights' squares add, so a word gains less from each further sentence that has it."""
    old_count, old_weight = bag.get(word, (0, 0))
    bag[word] = old_count + count, math.hypot(old_weight, weight)


def _sparse_rows(bags: Iterable[Bag], n_words: int) -> list[scipy.sparse.csr_array]:
    """Return the counts and the weights, each (n_texts, n_words)."""
    counts, weights, words, starts = array("f"), array("f"), array("i"), array("i", [0])
    for bag in bags:
        for word, (count, weight) in sorted(bag.items()):
            words.append(word)
            counts.append(count)
            weights.append(weight)
        starts.append(len(words))
    shape = len(starts) - 1, n_words
    return [scipy.sparse.csr_array((values, words, starts), shape) for values in (counts, weights)]


def _online_lda(counts: scipy.sparse.csr_array, n_topics: int, seed: int) -> tuple[Matrix, Matrix]:
    """Return `topic_words` and `alpha`, by Hoffman's online LDA."""
    chosen = np.random.default_rng(seed).permutation(counts.shape[0])[:_MAX_LDA_TEXTS]
    sample = scipy.sparse.csr_matrix(counts[chosen])
    passes = int(np.clip(_LDA_TEXT_VISITS // len(chosen), 2, 10))
    if find_spec("gensim"):
        from gensim import matutils, models

        corpus = list(matutils.Sparse2Corpus(sample, documents_columns=False))
        names = {column: str(column) for column in range(counts.shape[1])}
        options = {"passes": passes, "iterations": 20, "eta": 0.1, "eval_every": None, "random_state": seed}
        lda = models.LdaModel(corpus, n_topics, names, **options)
        return np.ascontiguousarray(lda.expElogbeta.T), lda.alpha
    # gensim does not install on Python 3.14. scikit-learn has the same algorithm, from another random start.
    from sklearn.decomposition import LatentDirichletAllocation

    as_gensim = {"learning_decay": 0.5, "learning_offset": 1.0, "batch_size": 2_000}
    options = {"max_iter": passes, "max_doc_update_iter": 20, "topic_word_prior": 0.1, "random_state": seed}
    lda = LatentDirichletAllocation(n_topics, learning_method="online", **as_gensim, **options).fit(sample)
    return np.ascontiguousarray(lda.exp_dirichlet_component_.T), np.full(n_topics, 1 / n_topics, np.float32)


def _quick_lda(counts: scipy.sparse.csr_array, n_topics: int) -> tuple[Matrix, Matrix]:
    """Return what `_online_lda` does, fast enough for a slider. Importing gensim alone would take longer.

    All the texts take one step together, and then the topics do. Point estimates stand in for the variational
    ones, which would fix each word in the first topic that it leans to.
    """
    alpha = np.full(n_topics, 1 / n_topics, np.float32)
    theta = np.ones((counts.shape[0], n_topics), np.float32)
    uses = np.random.default_rng(0).uniform(0.5, 1.5, (counts.shape[1], n_topics)).astype(np.float32)
    ratios = counts.copy()  # of each count to the weight that its text's topics give the word
    for _ in range(_QUICK_STEPS):
        beta = uses / uses.sum(axis=0)
        expected = np.vecdot(np.repeat(theta, np.diff(counts.indptr), axis=0), beta[counts.indices])
        ratios.data = counts.data / np.maximum(expected, np.finfo(expected.dtype).tiny ** 0.5)
        theta, uses = alpha + theta * (ratios @ beta), _QUICK_WORD_PRIOR + beta * (ratios.T @ theta)
    return uses / uses.sum(axis=0), alpha


def _lsi_basis(weights: scipy.sparse.csr_array, settings: TopicSettings, seed: int) -> Matrix:
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    rank = min(settings.n_lsi, *weights.shape)
    if rank == 0:
        return np.zeros((weights.shape[1], 0), np.float16)
    _, strengths, basis = randomized_svd(normalize(weights), rank, n_iter=4, random_state=seed)
    kept = strengths > 1e-4 * strengths[0]
    gains = np.minimum(strengths[kept] / strengths[kept.sum() // 8], 1) ** settings.lsi_taper
    return (basis[kept].T * gains).astype(np.float16)
