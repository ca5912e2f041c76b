"""The papers' plain features, and the sample that shows them."""

import csv

import numpy as np
import pytest

from crossbits import Collection
from crossbits.collection.sample import SAMPLE_TABLE, load_sample
from crossbits.features.pictures import decode_picture
from tests.collection.test_classic import ROWS, table


def test_the_plain_sample_describes_a_query_as_it_does_a_stored_item():
    corpus = load_sample("plain").corpus
    encoder = corpus.encoder
    assert corpus.picture_features.shape[1] == 2 * encoder.sift.n_words
    assert corpus.text_features.shape[1] == encoder.topics.n_topics
    for item in (0, 700, -1):
        path, text = ROWS[item]
        assert encoder.prepare(encoder.trimmed(decode_picture(path))) @ corpus.picture_features[item] > 0.995
        assert encoder.text_features([text])[0] @ corpus.text_features[item] > 0.995


@pytest.mark.slow
def test_a_plain_collection_reopens_as_plain_and_sees_no_colour(tmp_path):
    source, settings = table(tmp_path / "items.csv", ROWS[::80]), {"visual_words": 16, "topics": 4}
    built = Collection.build(source, tmp_path / "built", encoder="plain", features=settings)
    corpus = (opened := Collection.open(tmp_path / "built"))._corpus
    assert corpus.encoder.name == "plain" and opened.search("face") == built.search("face")
    assert [corpus.features(view, np.array([0])).shape[1] for view in (0, 1)] == [2 * 16, 4]
    picture = decode_picture(ROWS[0][0])
    grey = picture.convert("L").convert("RGB")
    assert corpus.encoder.prepare(picture) @ corpus.encoder.prepare(grey) > 0.98
    for n_words in (4, 40):  # pooled, and learned again
        fewer = opened.pairs().with_visual_words(n_words)
        assert fewer.views[0].shape[1] == n_words
    with pytest.raises(ValueError, match="no setting 'lsi'"):
        Collection.build(source, tmp_path / "other", encoder="plain", features={"lsi": 8})


@pytest.mark.slow
def test_titles_come_first_by_hamming_distance_but_seldom_under_plain_features():
    with SAMPLE_TABLE.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))

    def share_first(sample, asked):
        firsts = (sample.search(row["title"], k=1, rerank=False)[0] for row in asked)
        return np.mean(
            [rows[hit.item]["group"] == row["group"] for hit, row in zip(firsts, asked, strict=True)]
        )

    assert share_first(Collection.sample(), rows[::2]) >= 0.85
    assert 0.03 < share_first(Collection.sample("plain"), rows[::10]) < 0.3


def test_the_sample_keeps_its_ids_and_covers_everyday_things():
    sample = Collection.sample()
    assert sample._corpus.history.lineage == "9afbe4f42cdd718b"
    assert sample.items[1245].text.startswith("Gem stone.")
    for word in ("guitar", "book", "computer", "phone", "key", "music", "heart", "baby"):
        assert word in sample.search(word, k=1)[0].text.lower()
