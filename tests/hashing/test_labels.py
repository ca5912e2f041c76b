import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from crossbits.hashing.common.labels import label_matrix

ONE_EACH = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]], dtype=bool)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, 2, 1],
        np.array([[2.0], [1.0], [10.0], [2.0]]),
        ["b", "a", "c", "b"],
        pd.Series(["b", "a", "c", "b"], index=[9, 8, 7, 6]),
        [["b"], ("a",), {"c"}, "b"],
        ONE_EACH,
        ONE_EACH.astype(int).tolist(),
        2 * ONE_EACH - 1,
        scipy.sparse.csr_array(ONE_EACH),
    ],
)
def test_every_form_gives_one_matrix(labels):
    np.testing.assert_array_equal(label_matrix(labels, 4), ONE_EACH)


def test_an_item_may_have_several_labels_or_none():
    assert label_matrix([["a", "b"], [], None, "b"], 4).tolist() == [[1, 1], [0, 0], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "needs labels"),
        ([1, 2], "3 items but 2 labels"),
        ([1.0, np.nan, 2.0], "NaN"),
        (["a", np.nan, "b"], "NaN"),
        (pd.Series(["a", None, "b"], dtype="string"), "NaN"),
        (np.full((3, 2), 0.5), "only 0/1"),
    ],
)
def test_bad_labels_are_explained(labels, message):
    with pytest.raises(ValueError, match=message):
        label_matrix(labels, 3)
