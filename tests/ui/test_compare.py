import numpy as np
import pytest

from crossbits.evaluation import Dataset
from crossbits.ui.panels.compare import about_runs
from tests.ui.pages import visit


@pytest.mark.slow
def test_a_collections_labels_reach_the_methods_that_can_use_them_and_the_table_says_so():
    for as_built in ("on", "off", "off"):  # the last visit is served from the cache
        app = visit("compare", methods="cvh|smh|cca", lengths=8, as_built=as_built)
        assert app.dataframe[0].value["labels"].to_dict() == {"CVH": "yes", "SMH*": "yes", "CCA + ITQ": "no"}
        assert any("A reconstruction" in caption.value for caption in app.caption)


def test_a_fixed_split_is_not_called_new():
    views = [np.eye(4)] * 2
    assert "new split" in about_runs(Dataset(views))
    assert "new split" not in about_runs(Dataset(views, test=[0, 0, 1, 1]))
