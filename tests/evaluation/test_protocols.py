import numpy as np
import pytest

from crossbits.evaluation import Dataset, fit_on, make_split, rankings, score
from crossbits.hashing.registry import make_model


def fitted(data, method="ucmfh", **options):
    split = make_split(data, **options)
    return fit_on(make_model(method, n_bits=16, random_state=0), data, split), split


@pytest.mark.parametrize("protocol", ["unified", "per-modality", "unseen", "subset", "subset-per-modality"])
def test_each_protocol_searches_the_database_that_it_names(data, protocol):
    model, split = fitted(data, train_size=80)
    rows = {"unified": split.train, "per-modality": split.train, "unseen": split.test}.get(
        protocol, split.database
    )
    found = rankings(model, data, split, protocol)
    assert [(one.direction, one.protocol) for one in found] == [
        ("image-to-text", protocol),
        ("text-to-image", protocol),
    ]
    for view, ranking in enumerate(found):
        expected = model.encode(data.views[1 - view][rows], 1 - view)
        if protocol in ("unified", "subset"):
            expected = model.encode_joint([features[rows] for features in data.views])
            expected[np.isin(rows, split.train)] = model.codes_
        assert np.array_equal(ranking.database_codes, expected)
        assert np.array_equal(ranking.database_labels, data.labels[rows])
        assert np.array_equal(ranking.query_codes, model.encode(data.views[view][split.test], view))


def test_a_method_without_unified_codes_is_scored_per_modality(data):
    model, split = fitted(data, "cca", train_size=80)
    assert score(model, data, split, "unified") == score(model, data, split, "per-modality")
    assert score(model, data, split, "subset")[0].protocol == "subset-per-modality"


def test_training_queries_show_overfitting():
    rng = np.random.default_rng(0)
    noise = Dataset([rng.standard_normal((200, 150)) for _ in range(2)])
    model, split = fitted(noise)
    for held_out, trained in zip(
        score(model, noise, split), score(model, noise, split, on_training=True), strict=True
    ):
        assert held_out.chance == trained.chance == pytest.approx(10 / 50)
        assert held_out.value < 0.4 < 0.8 < trained.value


def test_a_photo_with_five_captions_is_one_picture_and_five_texts(data):
    photos = np.repeat(np.arange(240), 5)
    texts = data.views[1][photos] + 0.1 * np.random.default_rng(0).standard_normal((1200, 12))
    captioned = Dataset([data.views[0][photos], texts], groups=photos)
    model, split = fitted(captioned)
    shapes = [(len(one.query_codes), len(one.database_codes)) for one in rankings(model, captioned, split)]
    assert shapes == [(60, 300), (300, 60)]
    to_image = score(model, captioned, split)[1]
    assert (to_image.protocol, to_image.metric, to_image.chance) == (
        "unseen",
        "recall@10",
        pytest.approx(10 / 60),
    )
    assert to_image.value > 0.8


def test_more_views_give_one_score_each_over_the_others(data):
    three = Dataset([*data.views, np.random.default_rng(0).standard_normal((240, 5))], data.labels)
    model, split = fitted(three)
    pairs = [one.mean_average_precision(50).value for one in rankings(model, three, split, "unseen")]
    found = score(model, three, split, "unseen")
    assert [one.direction for one in found] == [f"view{view}-to-others" for view in range(3)]
    assert [one.value for one in found] == pytest.approx(np.reshape(pairs, (3, 2)).mean(axis=1))
    assert len(rankings(model, three, split, "unified")) == 3


def test_a_mistake_is_named(data):
    model, split = fitted(data)
    for arguments, message in [
        ((data, split, "joint"), "protocol must be one of"),
        ((data, split, None, "map@0"), "must be map@R"),
        ((data, split, "unified", "recall@5"), "must be 'unseen'"),
        ((Dataset(data.views), split, None, "map"), "need labels"),
        ((data, make_split(data, train_size=9)), "fitted on 180 items but the split trains on 9"),
    ]:
        with pytest.raises(ValueError, match=message):
            score(model, *arguments)
