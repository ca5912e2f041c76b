import csv
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from crossbits import Collection, Term
from crossbits.collection.change.training import new_model, train
from crossbits.collection.model.items import with_codes
from crossbits.collection.sample import load_sample
from crossbits.collection.search import reference
from crossbits.collection.search.steps import shortlist_length
from crossbits.hashing.registry import METHODS
from crossbits.utils.output import to_csv
from tests.sources import SAMPLE, picture

sample = Collection.sample()


def distances_to(**query):
    return np.unpackbits(sample.codes()[0] ^ sample.encode(**query), axis=1).sum(axis=1)


def title_recall(collection, rerank, k=10):
    """Return the share of the sample's titles that bring their own concept into the top k."""
    groups = {row["title"]: row["group"] for row in SAMPLE}
    found = collection.search_many(groups, k, rerank=rerank)
    own = zip(groups.values(), found, strict=True)
    return np.mean([group in {SAMPLE[hit.item]["group"] for hit in hits} for group, hits in own])


def test_the_shipped_collection_is_the_samples_table():
    assert [(item.image, item.text) for item in sample.items] == [
        (row["image"], row["text"]) for row in SAMPLE
    ]


@pytest.mark.slow
def test_titles_find_their_concepts():
    assert title_recall(sample, rerank=True) >= 0.9
    assert title_recall(sample, rerank=False, k=1) >= 0.85
    assert sample.search("banana", k=1, rerank=False)[0].text.startswith("Banana")


def test_hamming_order_radius_and_filter_match_brute_force():
    distances = distances_to(text="a yellow bird")
    order = np.argsort(distances, kind="stable").tolist()
    hits = sample.search("a yellow bird", k=30, rerank=False)
    assert [(hit.rank, hit.item, hit.distance) for hit in hits] == [
        (r, i, distances[i]) for r, i in enumerate(order[:30], 1)
    ]
    near = sample.search("a yellow bird", k=999, radius=hits[9].distance)
    assert {hit.item for hit in near} == set(np.flatnonzero(distances <= hits[9].distance))
    faces = sample.search("a yellow bird", k=5, labels=["face", "hand"], rerank=False)
    assert [hit.item for hit in faces] == [i for i in order if SAMPLE[i]["label"] in ("face", "hand")][:5]
    assert sample.search("a yellow bird", radius=0) == []


def test_re_ranking_only_reorders_the_shortlist():
    k = shortlist_length(len(sample))
    plain, reranked = (
        [hit.item for hit in sample.search("rain", k=k, rerank=on, weighted=True)] for on in (False, True)
    )
    assert plain != reranked and sorted(plain) == sorted(reranked)
    assert [len(sample.search("rain", k=k)) for k in (1, 300, 10**12)] == [1, 300, len(SAMPLE)]


def test_a_picture_finds_its_text_from_a_path_or_bytes():
    hits = sample.search(image=picture("banana"))
    assert hits == sample.search(image=picture("banana").read_bytes()) and hits[0].text.startswith("Banana")


def test_terms_add_and_subtract():
    def titles(*arguments, **options):
        return {hit.text.partition(".")[0] for hit in sample.search(*arguments, **options)}

    assert {"Horse", "Dog"} <= titles("horse", picture("dog"), k=4)
    assert "Red apple" in titles("apple", k=4) - titles("apple", k=2, terms=[Term(text="red", weight=-1)])
    assert sample.search("horse", terms=[Term(text="bus", weight=0)]) == sample.search("horse")
    assert sample.search(terms=[Term(id=500)], k=1)[0].item == 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to search for"),
        ({"terms": [Term(text="horse", weight=-1)]}, "above 0"),
        ({"terms": [Term(text="horse", id=1)]}, "exactly one"),
        ({"text": "horse", "k": 0}, "k must"),
        ({"text": "horse", "radius": -1}, "radius"),
        ({"text": "horse", "labels": "mamal"}, "labels are: .*mammal"),
        ({"text": np.ones(3)}, "one vector of"),
    ],
)
def test_a_wrong_query_is_told_why(options, message):
    with pytest.raises(ValueError, match=message):
        sample.search(**options)


def test_many_queries_get_what_each_would_alone():
    dog, less_red = picture("dog"), Term(text="red", weight=-0.5)
    options = {"k": 3, "offset": 1, "rerank": False}
    assert sample.search_many(
        iter(["horse", dog, Term(id=7), [Term(text="apple"), less_red]]), **options
    ) == [
        sample.search("horse", **options),
        sample.search(image=dog, **options),
        sample.search(terms=[Term(id=7)], **options),
        sample.search("apple", terms=[less_red], **options),
    ]
    assert sample.search_many(["apple"], terms=[less_red]) == [sample.search("apple", terms=[less_red])]
    assert sample.search_many([]) == []
    for wrong, message in (
        ("horse", "queries must be a list"),
        ([np.ones(3)], "Say what"),
        ([7], "image must"),
    ):
        with pytest.raises(ValueError, match=message):
            sample.search_many(wrong)


@pytest.mark.parametrize("order", ["hamming", "weighted", "reranked"])
def test_the_search_is_the_plain_one(order):
    siglip = Collection.sample("siglip")
    codes, photos = siglip.codes()[0], siglip.features(0, np.arange(len(siglip)))
    for query in siglip.features(1, np.arange(0, len(siglip), 97)):
        (projection,) = siglip.model.project(query[None], 1)
        scan = reference.hamming_order if order == "hamming" else reference.weighted_order
        plain = scan(projection, codes)
        if order == "reranked":
            plain = reference.reranked(plain[: shortlist_length(len(photos))], query, photos)
        hits = siglip.search(query, k=20, rerank=order == "reranked", weighted=order == "weighted")
        assert [hit.item for hit in hits] == plain[:20].tolist()


@pytest.mark.slow
def test_the_shipped_siglip_model_is_what_a_build_trains():
    shipped = load_sample("siglip")
    built = train(shipped.corpus, new_model(shipped.corpus.encoder, None, None, 0))
    assert shipped.model.get_params() == built.model.get_params()
    encoded = with_codes(shipped.corpus, shipped.model, np.arange(0)).codes
    assert np.unpackbits(encoded ^ shipped.codes).mean() < 1e-3  # another CPU may round a bit otherwise


def test_visitors_at_once_get_their_own_answers():
    queries = ["horse", "rain", "bus", "a red fruit"] * 10
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(sample.search, queries)) == list(map(sample.search, queries))


@pytest.mark.parametrize("reranked", [False, True])
def test_in_a_shared_space_a_caption_changes_no_pictures_rank(reranked):
    full = load_sample("siglip")
    items = [replace(item, text="") if i % 2 else item for i, item in enumerate(full.corpus.items)]
    texts = full.corpus.text_features * (np.arange(len(items)) % 2 == 0)[:, None]
    mixed = with_codes(replace(full.corpus, items=items, text_features=texts), full.model, np.arange(0))
    for query in full.corpus.text_features[::200]:
        ranks = [
            [hit.item for hit in Collection(one).search(query, rerank=reranked)] for one in (full, mixed)
        ]
        assert ranks[0] == ranks[1]


@pytest.mark.parametrize("method", [method for method in METHODS if method != "random"])
@pytest.mark.slow
def test_every_method_learns_from_siglip_features(method):
    corpus = load_sample("siglip").corpus.only(np.arange(0, 1246, 8))  # 14 labels, with about 11 items each
    hashed = train(corpus, new_model(corpus.encoder, method, 32, 0))
    firsts = [Collection(hashed).search(row, k=1, rerank=False)[0] for row in corpus.text_features]
    assert (
        np.mean([hit.labels == list(item.labels) for hit, item in zip(firsts, corpus.items, strict=True)])
        > 0.5
    )


def test_an_export_holds_no_formula():
    cells = ["=1+1", " +cmd", "-2", "@SUM(A1)", "\t=x", ["=a", "b"]]
    exported = to_csv([{"text": cell} for cell in [*cells, 'plain, "é"']], ["text"]).decode("utf-8-sig")
    *guarded, plain = [row["text"] for row in csv.DictReader(io.StringIO(exported))]
    assert len(guarded) == 6 and all(cell.startswith("'") for cell in guarded) and plain == 'plain, "é"'


@pytest.mark.slow
def test_plmh_finds_items_from_the_pairs_and_classes_from_the_labels(tmp_path):
    Collection.sample().save(tmp_path / "copy")
    collection = Collection.open(tmp_path / "copy")
    collection.retrain(method="plmh")
    assert title_recall(collection, rerank=False) >= 0.90 and title_recall(collection, rerank=True) >= 0.95
    collection.retrain(bits=8, parameters={"use_labels": True})
    collection.retrain(bits=32)
    assert collection.model.use_labels and title_recall(collection, rerank=False) < 0.5


def test_a_term_with_no_known_word_is_left_out_unless_it_is_the_whole_query():
    for weight in (1, -0.5):
        assert sample.search("apple", terms=[Term(text="xyzzy", weight=weight)]) == sample.search("apple")
    with pytest.raises(ValueError, match=r"No known word.*xyzzy"):
        sample.search("xyzzy", terms=[Term(text="red", weight=-0.5)])


def test_find_chooses_the_side_whose_codes_are_scanned():
    by_side = Collection.sample("siglip")  # whose pictures and texts have different codes
    query = load_sample("siglip").corpus.picture_features[300]
    for side in ("pictures", "texts"):
        distances = np.unpackbits(by_side.codes(side)[0] ^ by_side.encode(image=query), axis=1).sum(axis=1)
        hits = by_side.search(image=query, find=side, rerank=False)
        assert [hit.distance for hit in hits] == sorted(distances)[:10]
    assert (
        by_side.search(image=query, rerank=False)
        == hits
        != by_side.search(image=query, find="pictures", rerank=False)
    )
    with pytest.raises(ValueError, match="find must be one of 'pictures', 'texts'"):
        by_side.search(image=query, find="both")
