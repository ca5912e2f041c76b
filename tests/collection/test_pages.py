"""Further pages of a search, keeping to a folder, and what a hit says of its item."""

import pytest

from crossbits import Collection, Term
from crossbits.utils.paths import SAMPLE_DATA
from tests.sources import build, make_photos, picture

QUERIES = [
    [Term(text="red fruit")],
    [Term(image=picture("horse"))],
    [Term(text="dog"), Term(image=picture("bus"))],
]


@pytest.mark.parametrize("order", [{}, {"rerank": False}, {"rerank": False, "weighted": True}])
@pytest.mark.parametrize("terms", QUERIES)
def test_pages_neither_repeat_nor_lose_a_hit(terms, order):
    sample = Collection.sample()
    query, starts = sample.read_query(terms), range(0, len(sample) + 70, 70)
    pages = [sample.search(terms=query, k=70, offset=start, **order) for start in starts]
    hits = [hit for page in pages for hit in page]
    assert [hit.rank for hit in hits] == list(range(1, len(sample) + 1)) and not pages[-1]
    assert len({hit.id for hit in hits}) == len(sample)
    assert hits[:100] == sample.search(terms=terms, k=100, **order)


@pytest.mark.parametrize("encoder", ["classic", "siglip"])
def test_the_score_is_what_ordered_the_hits(encoder):
    sample, terms = Collection.sample(encoder), [Term(id=7)]
    scores = [hit.score for hit in sample.search(terms=terms, k=50)]
    assert scores == sorted(scores, reverse=True)
    # An item's cosine with itself is 1. With SIFT and LDA, a share of its score is its text's cosine with its
    # picture instead (features/encoder.py), which lies between 0 and 1.
    least = 1 - 0.3 / 1.3 / 2 if encoder == "classic" else 1
    assert least - 1e-3 < scores[0] < 1 + 1e-3
    assert all(hit.score == -hit.distance for hit in sample.search(terms=terms, rerank=False))


def test_the_samples_hits_lead_to_its_pictures():
    (hit,) = Collection.sample().search("horse", k=1)
    assert hit.path == SAMPLE_DATA / hit.image and hit.path.is_file()


def test_a_search_keeps_to_a_folder_however_it_is_named(tmp_path, monkeypatch):
    photos = make_photos(tmp_path / "photos")
    make_photos(photos / "food" / "garden", ["rose"])
    make_photos(photos / "food stalls", ["tulip"])
    monkeypatch.chdir(tmp_path)
    collection = build("photos", "built")
    expected = set((photos / "food").rglob("*.webp"))
    for folder in ("food", "food/", "./food", "food\\", photos / "food", "photos/food"):
        assert {hit.path for hit in collection.search("red", k=99, folder=folder)} == expected
    assert len(expected) == 5 and len(collection.search("red", k=99, folder=photos)) == 14
    with pytest.raises(ValueError, match=r"No item lies in the folder 'fod'.*animals, food"):
        collection.search("red", folder="fod")
    with pytest.raises(ValueError, match="offset"):
        collection.search("red", offset=-1)
