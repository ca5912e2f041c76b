"""Learn LDA topics and an LSI basis from a sparse matrix of texts by words."""

from array import array
from collections.abc import Iterable, Mapping
from importlib.util import find_spec

import numpy as np
import scipy.sparse

from crossbits.utils.arrays import Matrix

_MOST_LDA_TEXTS = 8_000
_LDA_TEXT_VISITS = 12_000
_QUICK_STEPS, _QUICK_WORD_PRIOR = 30, 0.01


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
