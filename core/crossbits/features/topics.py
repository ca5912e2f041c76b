"""A text as LDA topics, alone or joined with word-level (LSI) features."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec

import numpy as np
import scipy.sparse
from scipy.special import digamma
from sklearn.feature_extraction.text import CountVectorizer

from crossbits.features.words import split_words, stem
from crossbits.utils.arrays import Matrix, unit_rows
from crossbits.utils.serialise import storable

MAX_VOCABULARY = 50_000
_MOST_LDA_TEXTS = 8_000
_LDA_TEXT_VISITS = 12_000
_INFERENCE_STEPS = 30


@storable
@dataclass(frozen=True)
class TopicSettings:
    """How texts are described; `n_lsi=0` leaves the papers' topics alone."""

    n_topics: int = 64
    n_lsi: int = 256
    topic_weight: float = 0.35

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

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TopicSettings, seed: int) -> "TopicModel":
        """Learn the vocabulary, the topics and the LSI basis."""
        distinct = list(dict.fromkeys(texts))
        words = _vocabulary(distinct)
        if not words:
            raise ValueError("The texts hold no words to learn from.")
        counts = _count(distinct, _counter(words))
        counts = counts[np.diff(counts.indptr) > 0]
        idf = np.log((1 + counts.shape[0]) / np.bincount(counts.indices)).astype(np.float32)
        topic_words, alpha = _learn_topics(counts, settings.n_topics, seed)
        return cls(
            settings, words, topic_words, alpha, idf, _learn_lsi(_tf_idf(counts, idf), settings.n_lsi, seed)
        )

    def features(self, texts: Sequence[str]) -> Matrix:
        """Return one row of unit length a text, or zeros where no word is known."""
        counts = _count(texts, self._counter)
        shares = self._infer(counts)
        topics = unit_rows(np.sqrt(shares))
        lsi = unit_rows(_tf_idf(counts, self.idf) @ self._wide_basis)
        return unit_rows(np.hstack([self.settings.topic_weight * topics, lsi])).astype(np.float32)

    def topic_shares(self, texts: Sequence[str]) -> Matrix:
        """Return the share of each text's known words that each topic explains."""
        return self._infer(_count(texts, self._counter))

    def top_words(self, topic: int, count: int = 6) -> list[str]:
        """Return a topic's likeliest words."""
        return [self.words[i] for i in np.argsort(-self.topic_words[:, topic])[:count]]

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a text that are not in the vocabulary."""
        return list(dict.fromkeys(word for word in split_words(text) if stem(word) not in self._stems))

    def check_query(self, text: str) -> None:
        """Refuse a query that holds no known word, and offer near words to try."""
        if any(stem(word) in self._stems for word in split_words(text)):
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
    def _stems(self) -> set[str]:
        return set(map(stem, self.words))

    @cached_property
    def _counter(self) -> CountVectorizer:
        return _counter(self.words)

    @cached_property
    def _wide_basis(self) -> Matrix:
        return self.lsi_basis.astype(np.float32)

    def _infer(self, counts: scipy.sparse.csr_array) -> Matrix:
        # gensim's variational update, but from a fixed start: its own starts at random, so one
        # text would get a different code on each call.
        shares = np.zeros((counts.shape[0], len(self.alpha)))
        for start in range(0, len(shares), 512):
            block = counts[start : start + 512]
            beta = self.topic_words[block.indices].astype(np.float64)
            text_of = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
            by_text = scipy.sparse.csr_array(
                (block.data, np.arange(block.nnz), block.indptr), shape=(block.shape[0], block.nnz)
            )
            explained = np.ones((block.shape[0], len(self.alpha)))
            for _ in range(_INFERENCE_STEPS):
                share_of_word = np.exp(digamma(self.alpha + explained))[text_of] * beta
                explained = by_text @ (share_of_word / (share_of_word.sum(axis=1, keepdims=True) + 1e-100))
            shares[start : start + 512] = explained / np.maximum(explained.sum(axis=1, keepdims=True), 1e-12)
        return shares


def _vocabulary(texts: Sequence[str]) -> list[str]:
    """Return the commonest spelling of each stem, commonest stem first."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        for word in dict.fromkeys(split_words(text)):
            spellings[stem(word)][word] += 1
    ranked = sorted(spellings.values(), key=lambda counter: -counter.total())
    return [counter.most_common(1)[0][0] for counter in ranked[:MAX_VOCABULARY]]


def _counter(words: Sequence[str]) -> CountVectorizer:
    """Return what counts each of a text's words in the column of the known word with the same stem."""
    known = {stem(word): word for word in words}
    return CountVectorizer(vocabulary=words, analyzer=partial(_known_words, known), dtype=np.float32)


def _known_words(known: dict[str, str], text: str) -> list[str]:
    return [known.get(stem(word), "") for word in split_words(text)]


def _count(texts: Sequence[str], counter: CountVectorizer) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array(counter.transform(texts))


def _tf_idf(counts: scipy.sparse.csr_array, idf: Matrix) -> scipy.sparse.csr_array:
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return weighted


def _learn_topics(counts: scipy.sparse.csr_array, n_topics: int, seed: int) -> tuple[Matrix, Matrix]:
    """Return exp E[log beta], (n_words, n_topics), and the topics' prior, by Hoffman's online LDA."""
    chosen = np.random.default_rng(seed).permutation(counts.shape[0])[:_MOST_LDA_TEXTS]
    passes = int(np.clip(_LDA_TEXT_VISITS // len(chosen), 2, 10))
    # gensim does not install on Python 3.14. scikit-learn has the same algorithm, from another random start.
    learn = _gensim_lda if find_spec("gensim") else _scikit_learn_lda
    return learn(scipy.sparse.csr_matrix(counts[chosen]), n_topics, passes, seed)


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


def _learn_lsi(weighted: scipy.sparse.csr_array, n_lsi: int, seed: int) -> Matrix:
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    rank = min(n_lsi, *weighted.shape)
    if rank == 0:
        return np.zeros((weighted.shape[1], 0), np.float16)
    _, strengths, basis = randomized_svd(normalize(weighted), rank, n_iter=4, random_state=seed)
    return basis[strengths > 1e-4 * strengths[0]].T.astype(np.float16)


def _near_words(word: str, known: Sequence[str]) -> list[str]:
    # difflib rates two swapped letters no better than a wrong one, and swaps are the commoner slip.
    close = difflib.get_close_matches(word, known, 10)
    return sorted(close, key=lambda match: sorted(match) != sorted(word))[:3]
