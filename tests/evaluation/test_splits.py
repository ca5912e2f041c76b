import numpy as np
import pytest
from hypothesis import given, strategies as st

from crossbits.evaluation import Dataset, make_split

ROWS = np.arange(8.0).reshape(4, 2)


@given(st.lists(st.integers(0, 12), min_size=2).filter(lambda ids: len(set(ids)) > 1), st.floats(0.01, 0.99))
def test_a_split_covers_the_items_and_keeps_each_group_on_one_side(groups, share):
    data = Dataset([np.zeros((len(groups), 1))] * 2, groups=[f"g{group}" for group in groups])
    split = make_split(data, test_share=share)
    held_out, trained = ({groups[row] for row in rows} for rows in (split.test, split.train))
    assert held_out and trained and not held_out & trained
    assert sorted([*split.train, *split.test]) == list(range(len(groups)))


def test_a_split_follows_its_seed_and_sizes(data):
    split = make_split(data, 1, train_size=50)
    assert (len(split.train), len(split.database), len(split.test)) == (50, 180, 60)
    assert set(split.train) < set(split.database)
    assert data.labels[split.train].any(axis=0).all()
    assert np.array_equal(split.test, make_split(data, 1).test)
    assert not np.array_equal(split.test, make_split(data, 2).test)


def test_the_standard_split_is_used_unless_a_share_is_given():
    data = Dataset([ROWS, ROWS], test=[0, 0, 1, 0])
    assert [make_split(data, seed).test.tolist() for seed in range(3)] == [[2]] * 3
    assert len(make_split(data, test_share=0.5).test) == 2


def test_taking_rows_keeps_a_single_class_single():
    data = Dataset([ROWS, ROWS], [("cat",), (), ("cat",), ()]).take([0, 1])
    assert data.labels.tolist() == [[True], [False]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Dataset([ROWS]), "two or more views"),
        (lambda: Dataset([ROWS, ROWS[:3]]), r"\[4, 3\] rows"),
        (lambda: Dataset([ROWS, np.where(ROWS == 5, np.nan, ROWS)]), "'text' holds NaN.*row 2"),
        (lambda: Dataset([ROWS, ROWS], [1, 2]), "4 items but 2 labels"),
        (lambda: Dataset([ROWS, ROWS], [()] * 4), "No item has a label"),
        (lambda: Dataset([ROWS, ROWS], groups=[1]), "groups must hold one value"),
        (lambda: Dataset([ROWS, ROWS], test=[0] * 4), "some of each"),
        (lambda: Dataset([ROWS, ROWS], groups=[0, 0, 1, 1], test=[0, 1, 1, 1]), "groups on both sides"),
        (lambda: make_split(Dataset([ROWS, ROWS], groups=[7] * 4)), "at least 2 groups"),
        (lambda: make_split(Dataset([ROWS, ROWS]), test_share=1), "above 0 and below 1"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
