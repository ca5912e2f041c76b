"""Each of re-ranking's rules, on a few items whose features are written out."""

from types import SimpleNamespace

import numpy as np

from crossbits.collection.model.items import PICTURES, TEXTS, Corpus, HashedCorpus, Item
from crossbits.collection.search.query import Query
from crossbits.collection.search.steps import RANKED, rerank
from crossbits.features.classic import ClassicEncoder
from crossbits.features.encoder import CommonSpace
from crossbits.features.registry import OwnSharedVectors, OwnVectors

UNCHANGED = SimpleNamespace(project=lambda rows, view: rows)


def at(*degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]).astype(np.float32)


def reordered(hashed, query, side, n_items):
    ranking = np.array([(item,) * 4 for item in range(n_items)], RANKED)
    return rerank(hashed, query, side, ranking)["item"].tolist()


def order(items, parts, side, encoder):
    """Re-rank items given as (picture's angle, text's angle), where None is a missing view."""
    angles = [picture for picture, _ in items if picture is not None]
    numbers = iter(range(len(angles)))
    corpus = Corpus(
        encoder,
        tuple(Item(None, "", (), None, None if picture is None else next(numbers)) for picture, _ in items),
        [""] * len(angles),
        [b""] * len(angles),
        at(*angles),
        np.vstack([np.zeros((1, 2)) if text is None else at(text) for _, text in items]),
    )
    vars(corpus)["means"] = [np.zeros(2)] * 2  # so that the angles are the cosines
    query = [(view, at(angle)[0], weight) for view, angle, weight in parts]
    return reordered(HashedCorpus(corpus, UNCHANGED, None), Query(query), side, len(items))


def test_words_are_compared_with_a_pictures_caption_where_it_has_one():
    assert order([(0, 80), (80, 0), (40, 40)], [(TEXTS, 0, 1)], PICTURES, OwnVectors()) == [1, 2, 0]


def test_pictures_without_captions_are_compared_through_the_model():
    assert order([(80, None), (0, None), (40, None)], [(TEXTS, 0, 1)], PICTURES, OwnVectors()) == [1, 2, 0]


def test_each_kind_of_item_keeps_the_ranks_that_it_held():
    items = [(80, None), (0, 10), (70, None), (0, 0)]
    assert order(items, [(TEXTS, 0, 1)], PICTURES, OwnVectors()) == [2, 3, 0, 1]


def test_in_a_shared_space_only_the_side_that_is_sought_counts():
    items = [(80, 0), (0, None), (40, 80)]
    assert order(items, [(TEXTS, 0, 1)], PICTURES, OwnSharedVectors()) == [1, 2, 0]


def test_a_text_gains_from_its_picture_only_if_that_is_a_near_copy_of_the_query():
    def first(picture):
        return order([(90, 20), (picture, 70)], [(PICTURES, 0, 1)], TEXTS, OwnVectors())[0]

    assert (first(2), first(45)) == (1, 0)


def test_parts_count_by_their_weights_and_not_by_their_spreads():
    items = [(90, 0), (0, 1)]  # the pictures differ widely, and the texts barely
    for text_weight, first in ((1.5, 0), (0.5, 1), (-1.5, 1)):
        parts = [(PICTURES, 0, 1), (TEXTS, -30, text_weight)]
        assert order(items, parts, PICTURES, OwnVectors())[0] == first


def test_typed_words_get_the_models_opinion_as_far_as_it_agrees_with_the_encoder():
    seen = at(10, 12, 30, 50, 70, 90)
    corpus = SimpleNamespace(
        has_features=np.ones((2, 6), bool),
        encoder=OwnSharedVectors(),
        means=None,
        features=lambda view, ids: seen[ids],
    )

    def reranked(modelled, is_typed=True):
        model = SimpleNamespace(project=lambda rows, view: rows if view == TEXTS else at(*modelled))
        hashed, parts = HashedCorpus(corpus, model, None), [(TEXTS, at(0)[0], 1)]
        return reordered(hashed, Query(parts, is_typed=is_typed), PICTURES, 6)

    doubts_the_first, contrary = (25, 12, 30, 50, 70, 90), (90, 70, 50, 30, 12, 10)
    assert reranked(doubts_the_first)[:2] == [1, 0]
    assert reranked(doubts_the_first, is_typed=False) == reranked(contrary) == list(range(6))


def test_an_encoders_common_space_is_used_across_views_and_lets_a_picture_part_equal_captions():
    turned = CommonSpace([np.zeros(2)] * 2, [np.eye(2), at(90, 180)])  # a text at 0 means a picture at 90
    for text in (None, 10):
        items = [(0, text), (90, text), (40, text)]
        assert order(items, [(TEXTS, 0, 1)], PICTURES, ClassicEncoder(space=turned)) == [1, 2, 0]
