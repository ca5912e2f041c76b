from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, strategies as st

from crossbits.evaluation import Ranking, metrics


def plain_average_precision(hits):
    precisions = [sum(hits[:rank]) / rank for rank, hit in enumerate(hits, start=1) if hit]
    return sum(precisions) / len(precisions) if precisions else 0


@st.composite
def untied(draw):
    """A ranking with no ties, as each item's code has its own number of ones, and each query's hits."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_items, n_queries = draw(st.integers(1, 40)), draw(st.integers(1, 6))
    ones, inverted = rng.permutation(n_items), rng.random(n_queries) < 0.5
    codes = np.packbits(np.arange(40) < ones[:, None], axis=1)
    queries = np.packbits(np.repeat(inverted[:, None], 40, axis=1), axis=1)
    n_labels = n_queries + n_items
    labels = rng.random((n_labels, 3)) < 0.4 if draw(st.booleans()) else rng.integers(3, size=n_labels)
    match = (lambda a, b: (a & b).any()) if labels.ndim == 2 else np.equal
    hits = [
        [bool(match(labels[query], labels[n_queries + item])) for item in np.argsort(-ones if flip else ones)]
        for query, flip in enumerate(inverted)
    ]
    return Ranking(queries, codes, labels[:n_queries], labels[n_queries:]), hits


@given(untied(), st.integers(1, 50))
def test_scores_equal_their_definitions(case, cutoff):
    ranking, hits = case
    tops = [row[:cutoff] for row in hits]
    found = [
        ranking.mean_average_precision(cutoff),
        ranking.mean_average_precision(),
        ranking.recall_at(cutoff),
        ranking.precision_at(cutoff),
    ]
    by_query = [
        map(plain_average_precision, tops),
        map(plain_average_precision, hits),
        map(any, tops),
        map(np.mean, tops),
    ]
    assert [one.value for one in found] == pytest.approx([np.mean(list(values)) for values in by_query])


@given(untied())
def test_curves_by_rank_equal_their_definitions(case):
    ranking, hits = case
    hits = [row for row in hits if any(row)]
    if not hits:
        with pytest.raises(ValueError, match="No query has a match"):
            ranking.curves()
        return
    curves = ranking.curves(8)

    def precision_on_reaching(row, recall):
        return next(np.mean(row[:rank]) for rank in range(1, 41) if sum(row[:rank]) >= recall * sum(row))

    expected = [np.mean([precision_on_reaching(row, recall) for row in hits]) for recall in curves.recall]
    assert curves.precision_at_recall == pytest.approx(expected)
    assert curves.precision_at_n == pytest.approx([np.mean([row[:n] for row in hits]) for n in curves.n])
    assert curves.chance == pytest.approx(np.mean(hits))


def test_curves_by_radius_on_a_worked_example():
    queries = np.array([[0b000], [0b100]], dtype=np.uint8)
    codes = np.array([[0b000], [0b001], [0b011], [0b111]], dtype=np.uint8)
    curves = Ranking(queries, codes, np.array([0, 1]), np.array([0, 1, 0, 1]), n_bits=3).curves()
    assert curves.precision_by_radius == pytest.approx([1 / 2, 1 / 4, 2 / 3, 1 / 2])
    assert curves.recall_by_radius == pytest.approx([1 / 4, 1 / 4, 1, 1])
    assert (curves.matching_pairs.tolist(), curves.other_pairs.tolist()) == ([1, 0, 3, 0], [0, 2, 0, 2])


@given(st.integers(1, 9), st.integers(0, 9), st.integers(1, 10))
def test_chance_is_the_mean_over_every_ranking(n_items, n_matches, cutoff):
    n_matches = min(n_matches, n_items)
    codes = np.zeros((n_items, 1), dtype=np.uint8)
    ranking = Ranking(codes[:1], codes, np.array([True]), np.arange(n_items) < n_matches)
    tops = [
        [i in places for i in range(n_items)][:cutoff] for places in combinations(range(n_items), n_matches)
    ]
    found = [ranking.mean_average_precision(cutoff), ranking.recall_at(cutoff), ranking.precision_at(cutoff)]
    expected = [np.mean([plain(top) for top in tops]) for plain in (plain_average_precision, any, np.mean)]
    assert [one.chance for one in found] == pytest.approx(expected, abs=1e-12)


def constant_codes(seed):
    labels, codes = np.repeat(np.arange(5), [600, 100, 100, 100, 100]), np.zeros((1000, 2), dtype=np.uint8)
    return Ranking(codes, codes, labels, labels, seed)


def test_constant_codes_score_at_chance_on_items_sorted_by_class():
    ranking = constant_codes(0)
    for cutoff in (50, None):
        value, chance = ranking.mean_average_precision(cutoff)
        assert value == pytest.approx(chance, abs=0.01)


def test_ties_follow_the_seed_and_not_the_batch_size(monkeypatch):
    first = constant_codes(0).mean_average_precision(50)
    assert constant_codes(1).mean_average_precision(50) != first
    monkeypatch.setattr(metrics, "_PAIRS_AT_ONCE", 7_000)
    assert constant_codes(0).mean_average_precision(50) == first


def test_labels_must_fit_the_codes():
    codes = np.zeros((3, 1), dtype=np.uint8)
    with pytest.raises(ValueError, match=r"3 and 3 codes.*\(3,\) and \(2,\)"):
        Ranking(codes, codes, np.zeros(3), np.zeros(2))


NAMES = np.array(["ant", "bee", "cat", "dog"])
LABEL_FORMS = {
    "column": lambda classes: classes[:, None] + 1.0,
    "list": lambda classes: classes.tolist(),
    "names": lambda classes: NAMES[classes],
    "lists of names": lambda classes: [[name] for name in NAMES[classes]],
    "signed": lambda classes: 2 * np.eye(4)[classes] - 1,
    "sparse": lambda classes: scipy.sparse.csr_array(np.eye(4)[classes]),
    "data frame": lambda classes: pd.DataFrame({"class": classes}),
}


@pytest.mark.parametrize("form", LABEL_FORMS.values(), ids=LABEL_FORMS)
@pytest.mark.parametrize("n_queries", [1, 20])
def test_labels_are_read_as_a_dataset_reads_them(form, n_queries):
    rng = np.random.default_rng(0)
    codes, classes = rng.integers(256, size=(200, 2), dtype=np.uint8), rng.integers(4, size=200)
    asked = np.flatnonzero(classes > 1)[:n_queries]  # two classes that only the database has
    found = Ranking(codes[asked], codes, form(classes[asked]), form(classes)).mean_average_precision()
    assert found == Ranking(codes[asked], codes, classes[asked], classes).mean_average_precision()
    assert found.value == pytest.approx(found.chance, abs=0.15 / np.sqrt(n_queries))


def test_unlabelled_items_match_nothing_and_every_item_may_be_its_own_class():
    codes = np.zeros((100_000, 1), dtype=np.uint8)
    assert Ranking(codes[:2], codes[:2], [None, "a"], [None, "a"]).precision_at(2).value == 0.25
    assert Ranking(codes[:3], codes, np.arange(3), np.arange(100_000)).precision_at(
        1
    ).chance == pytest.approx(1e-5)
