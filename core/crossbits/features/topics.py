"""A text as LDA topics, alone or joined with word-level (LSI) features."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec

import numpy as np
import scipy  # its parts load on first use

from crossbits.features.languages import ENGLISH, detect_language
from crossbits.features.vocabulary import Vocabulary
from crossbits.features.words import split_sentences
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

_MOST_LDA_TEXTS = 8_000
_LDA_TEXT_VISITS = 12_000
_INFERENCE_STEPS = 30
_QUICK_STEPS, _QUICK_WORD_PRIOR = 30, 0.01


@storable
@dataclass(frozen=True)
class TopicSettings:
    """How texts are described; `n_lsi=0` leaves the papers' topics alone.

    The defaults are those of the oldest stored collections. classic.py has those of a new one.
    """

    n_topics: int = 64
    n_lsi: int = 256
    topic_weight: float = 0.35
    # Both a query and a text carry the idf, so at 1 a rare word outweighs a colour by its square.
    idf_power: float = 1.0
    # Above 0, a word counts for more in a short sentence, such as a title or a tag, than in a long one.
    brevity: float = 0.0
    opening_boost: float = 0.0  # what a one-word first sentence gains besides
    # Above 0, the weaker LSI directions count for less: they tell rare words apart, but hide related ones.
    lsi_taper: float = 0.0
    language: str | None = ENGLISH  # whose stemmer is used; None detects it
    stem_first: bool = False  # whether the stemmer sees a word's accents, by which it knows many endings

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

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TopicSettings, seed: int) -> TopicModel:
        """Learn the vocabulary, the topics and the LSI basis."""
        distinct = list(dict.fromkeys(texts))
        language = settings.language or detect_language(distinct)
        settings = replace(settings, language=language)
        vocabulary = Vocabulary.learn(distinct, language, settings.stem_first)
        if not vocabulary.words:
            raise ValueError("The texts hold no words to learn from.")
        counts, weights = _counts_and_weights(distinct, vocabulary, settings)
        worded = np.diff(counts.indptr) > 0
        idf = (np.log((1 + worded.sum()) / np.bincount(counts.indices)) ** settings.idf_power).astype(
            np.float32
        )
        topic_words, alpha = _learn_topics(counts[worded], settings.n_topics, seed)
        basis = _learn_lsi(_times_idf(weights[worded], idf), settings, seed)
        return cls(settings, vocabulary.words, topic_words, alpha, idf, basis, vocabulary.variants)

    @property
    def language(self) -> str:
        """The ISO 639 code of the language that its texts were read in."""
        return self.settings.language or ENGLISH

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """What splits a text into words, and looks them up."""
        return Vocabulary(self.words, self.variants, self.language, self.settings.stem_first)

    def features(self, texts: Sequence[str]) -> Matrix:
        """Return one row of unit length a text, or zeros where no word is known."""
        counts, weights = _counts_and_weights(texts, self.vocabulary, self.settings)
        shares = self._infer(counts)
        topics = unit_rows(np.sqrt(shares))
        lsi = unit_rows(_times_idf(weights, self.idf) @ self._wide_basis)
        return unit_rows(np.hstack([self.settings.topic_weight * topics, lsi])).astype(np.float32)

    def with_topics_alone(self, texts: Sequence[str], n_topics: int) -> tuple[TopicModel, Matrix]:
        """Return a model of the same words with only topics, learned quickly, and the texts' features."""
        settings = replace(self.settings, n_topics=n_topics, n_lsi=0)
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(text, len(numbers)) for text in texts]
        counts = self.vocabulary.count(list(numbers))
        topic_words, alpha = _quick_lda(counts, n_topics)
        model = replace(
            self, settings=settings, topic_words=topic_words, alpha=alpha, lsi_basis=self.lsi_basis[:, :0]
        )
        return model, unit_rows(np.sqrt(model._infer(counts)))[rows]

    def topic_shares(self, texts: Sequence[str]) -> Matrix:
        """Return the share of each text's known words that each topic explains."""
        return self._infer(self.vocabulary.count(texts))

    def top_words(self, topic: int, count: int = 6) -> list[str]:
        """Return a topic's likeliest words."""
        return [self.words[i] for i in np.argsort(-self.topic_words[:, topic])[:count]]

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a text that are not in the vocabulary."""
        return [word for word in dict.fromkeys(self.vocabulary.split(text)) if not self.vocabulary.find(word)]

    def check_query(self, text: str) -> None:
        """Refuse a query that holds no known word, and offer near words to try."""
        if any(map(self.vocabulary.find, self.vocabulary.split(text))):
            return
        unknown = self.unknown_words(text)[:3]
        near = [match for word in unknown for match in _near_words(word[:40], self.words)]
        advice = "Did you mean" if near else "Try words from its texts, such as"
        offered = ", ".join(dict.fromkeys(near or self.words[:5]))
        raise ValueError(
            f"No known word in the query “{text[:80]}”: this collection has not learned any of them. "
            f"{advice}: {offered}{'?' if near else '.'}"
        )

    @cached_property
    def _wide_basis(self) -> Matrix:
        return self.lsi_basis.astype(np.float32)

    @cached_property
    def _wide_topics(self) -> Matrix:
        return self.topic_words.astype(np.float64)

    def _infer(self, counts: scipy.sparse.csr_array) -> Matrix:
        # gensim's variational update, but from a fixed start: its own starts at random, so one
        # text would get a different code on each call.
        shares = np.zeros((counts.shape[0], len(self.alpha)))
        for start in range(0, len(shares), 512):
            block = counts[start : start + 512]
            beta = self.topic_words[block.indices].astype(np.float64)
            explained = np.ones((block.shape[0], len(self.alpha)))
            for _ in range(_INFERENCE_STEPS):
                theta = np.exp(scipy.special.digamma(self.alpha + explained))
                explained = theta * (_over_expected(block, theta, beta) @ self._wide_topics)
            shares[start : start + 512] = explained / np.maximum(explained.sum(axis=1, keepdims=True), 1e-12)
        return shares


def _counts_and_weights(
    texts: Sequence[str], vocabulary: Vocabulary, settings: TopicSettings
) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]:
    """Return how often each text has each word, and how much the word counts in it."""
    if not settings.brevity:
        counts = vocabulary.count(texts)
        weights = counts.copy()
        weights.data = 1 + np.log(counts.data)
        return counts, weights
    sentences = [split_sentences(text) for text in texts]
    starts = np.cumsum([0, *map(len, sentences)])
    counts = vocabulary.count([sentence for own in sentences for sentence in own])
    lengths = np.maximum(np.diff(counts.indptr), 1).astype(np.float32)
    emphasis = lengths**-settings.brevity
    emphasis[starts[:-1]] *= 1 + settings.opening_boost / lengths[starts[:-1]] ** 2

    def by_text(values: Matrix) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((values, np.arange(len(values)), starts), (len(texts), len(values)))

    # Squares add, so a word gains less from each further sentence that has it.
    return by_text(np.ones_like(lengths)) @ counts, (by_text(emphasis**2) @ counts.sign()).sqrt()


def _times_idf(weights: scipy.sparse.csr_array, idf: Matrix) -> scipy.sparse.csr_array:
    weighted = weights.copy()
    weighted.data = weights.data * idf[weights.indices]
    return weighted


def _learn_topics(counts: scipy.sparse.csr_array, n_topics: int, seed: int) -> tuple[Matrix, Matrix]:
    """Return exp E[log beta], (n_words, n_topics), and the topics' prior, by Hoffman's online LDA."""
    chosen = np.random.default_rng(seed).permutation(counts.shape[0])[:_MOST_LDA_TEXTS]
    passes = int(np.clip(_LDA_TEXT_VISITS // len(chosen), 2, 10))
    # gensim does not install on Python 3.14. scikit-learn has the same algorithm, from another random start.
    learn = _gensim_lda if find_spec("gensim") else _scikit_learn_lda
    return learn(scipy.sparse.csr_matrix(counts[chosen]), n_topics, passes, seed)


def _over_expected(counts: scipy.sparse.csr_array, theta: Matrix, beta: Matrix) -> scipy.sparse.csr_array:
    """Return each count over the weight that its text's topics give the word. `beta` has a row a count."""
    expected = np.vecdot(np.repeat(theta, np.diff(counts.indptr), axis=0), beta)
    ratios = counts.data / np.maximum(expected, np.finfo(expected.dtype).tiny ** 0.5)
    return scipy.sparse.csr_array((ratios, counts.indices, counts.indptr), counts.shape)


def _quick_lda(counts: scipy.sparse.csr_array, n_topics: int) -> tuple[Matrix, Matrix]:
    """Return what `_learn_topics` does, in the time of a slider's move, which importing gensim would exceed.

    All the texts take one step together, and then the topics do. Point estimates stand in for the variational
    ones, which would fix each word in the first topic that it leans to.
    """
    rng = np.random.default_rng(0)
    alpha = np.full(n_topics, 1 / n_topics, np.float32)
    theta = np.ones((counts.shape[0], n_topics), np.float32)
    uses = rng.uniform(0.5, 1.5, (counts.shape[1], n_topics)).astype(np.float32)
    for _ in range(_QUICK_STEPS):
        beta = uses / uses.sum(axis=0)
        ratios = _over_expected(counts, theta, beta[counts.indices])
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


def _learn_lsi(weighted: scipy.sparse.csr_array, settings: TopicSettings, seed: int) -> Matrix:
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    rank = min(settings.n_lsi, *weighted.shape)
    if rank == 0:
        return np.zeros((weighted.shape[1], 0), np.float16)
    _, strengths, basis = randomized_svd(normalize(weighted), rank, n_iter=4, random_state=seed)
    kept = strengths > 1e-4 * strengths[0]
    gains = np.minimum(strengths[kept] / strengths[kept.sum() // 8], 1) ** settings.lsi_taper
    return (basis[kept].T * gains).astype(np.float16)


def _near_words(word: str, known: Sequence[str]) -> list[str]:
    # difflib rates two swapped letters no better than a wrong one, and swaps are the commoner slip.
    close = difflib.get_close_matches(word, known, 10)
    return sorted(close, key=lambda match: sorted(match) != sorted(word))[:3]
