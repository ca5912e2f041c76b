"""The weighted order, and the shortlist that it chooses for re-ranking."""

from dataclasses import replace

import numpy as np
import pytest

from crossbits import Collection, HammingIndex, Term
from crossbits.collection import SIDES
from crossbits.collection.change.training import new_model, train
from crossbits.collection.model.items import PICTURES, Corpus, with_codes
from crossbits.collection.sample import load_sample
from crossbits.collection.search.steps import shortlist_length
from crossbits.hashing.registry import METHODS
from crossbits.utils.arrays import unit_rows
from harness.flickr import siglip_splits

WEIGHTED = {"rerank": False, "weighted": True}


def answer(hashed, terms, k=10, **options):
    return Collection(hashed).search(terms=terms, k=k, **options)


def plain_scores(hashed, features, view, side):
    """Return each item's weighted score and Hamming distance."""
    projection = unit_rows(hashed.model.project(features[None], view))[0]
    bits = np.unpackbits(hashed.codes[side], axis=1, count=hashed.model.n_bits)
    return (2.0 * bits - 1) @ projection, np.sum(bits != (projection > 0), axis=1)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_ranks_both_ways_by_its_projections_times_the_bits(method):
    corpus = load_sample("siglip").corpus.only(np.arange(0, 1246, 20))
    hashed = train(corpus, new_model(corpus.encoder, method, 12, 0))
    for view, kind in enumerate(("image", "text")):
        result = answer(hashed, [Term(**{kind: corpus.features(view, np.array([5]))[0]})], 20, **WEIGHTED)
        scores, distances = plain_scores(hashed, result.trace.query.vectors[0][1], view, 1 - view)
        hits, items = result, [hit.item for hit in result]
        assert [hit.score for hit in hits] == pytest.approx(np.sort(scores)[::-1][:20], abs=1e-4)
        assert [hit.score for hit in hits] == pytest.approx(scores[items], abs=1e-4)
        assert [hit.distance for hit in hits] == distances[items].tolist()


@pytest.mark.parametrize("find", SIDES)
def test_filters_only_leave_hits_out_of_the_weighted_order(find):
    def search(**options):
        terms = [Term(text="green", weight=-0.5)]
        hits = Collection.sample().search(
            "fruit", terms=terms, find=find, rerank=False, weighted=True, **options
        )
        return [(hit.item, hit.distance, hit.labels) for hit in hits]

    every = search(k=2000)
    radius = sorted(distance for _, distance, _ in every)[80]
    kept = [hit for hit in every if hit[1] <= radius and hit[2] != ["plant"]]
    labels = sorted({hit[2][0] for hit in every} - {"plant"})
    assert search(k=15, offset=20, radius=radius, labels=labels, folder="images") == kept[20:35] != []
    assert search(radius=0) == []
    assert [distance for _, distance, _ in every] != sorted(distance for _, distance, _ in every)


@pytest.mark.parametrize("options", [WEIGHTED, {}])
def test_pages_hold_each_picture_once_among_ties_and_further_captions(options):
    whole = load_sample("siglip").corpus
    items = [replace(item, picture=item.picture // 3) for item in whole.items]
    n_pictures = items[-1].picture + 1
    pictures = (whole.picture_digests, whole.thumbnails, whole.picture_features)
    corpus = Corpus(whole.encoder, items, *(part[:n_pictures] for part in pictures), whole.text_features)
    model = new_model(corpus.encoder, "random", 4, 0).fit([whole.features(PICTURES, np.arange(9))] * 2)
    hashed, terms = with_codes(corpus, model, np.arange(0)), [Term(text=whole.text_features[7])]
    pages = [answer(hashed, terms, 45, offset=start, **options) for start in range(0, n_pictures, 45)]
    assert sorted(items[hit.item].picture for page in pages for hit in page) == list(range(n_pictures))
    assert [page.trace.has_more for page in pages] == [True] * (len(pages) - 1) + [False]


def test_terms_that_cancel_are_refused():
    with pytest.raises(ValueError, match="cancels itself out"):
        answer(load_sample("siglip"), [Term(id=3), Term(id=3, weight=-1)], 2, **WEIGHTED)


def test_re_ranking_reads_only_its_shortlists_rows(monkeypatch):
    hashed, read, features = load_sample("siglip"), [], Corpus.features
    monkeypatch.setattr(Corpus, "features", lambda *given: read.extend(given[2]) or features(*given))
    assert answer(hashed, [Term(text=hashed.corpus.text_features[0])]).trace.shortlist == range(len(read))
    assert 100 == shortlist_length(1) < len(read) < shortlist_length(10**6) == shortlist_length(10**9)


def test_own_vectors_in_one_space_get_its_settings_unless_others_are_chosen(tmp_path):
    corpus = load_sample("siglip").corpus
    np.savez(tmp_path / "own.npz", image=corpus.picture_features[::20], text=corpus.text_features[::20])
    Collection.build(tmp_path / "own.npz", tmp_path / "built", parameters={"power": 1.0})
    model = Collection.open(tmp_path / "built").model
    assert (model.power, model.refine) == (1.0, load_sample("siglip").model.refine) and model.refine


def found(collection, captions, **options):
    queries = [Term(text=row) for row in captions]
    return np.array([[hit.item for hit in hits] for hits in collection.search_many(queries, **options)])


def recall(ids, k=10):
    return np.mean((ids[:, :k] == np.arange(len(ids))[:, None]).any(axis=1))


@pytest.mark.slow
def test_unseen_photos_are_found_and_the_shortlist_holds_the_exact_top_ten(shared_data, tmp_path):
    trained, test, others = siglip_splits()
    np.savez(tmp_path / "trained.npz", image=trained.photos, text=trained.captions)
    collection = Collection.build(tmp_path / "trained.npz", tmp_path / "built")
    for pairs, least, least_by_hamming in ((test, (0.62, 0.945), 0.919), (others, (0.34, 0.72), 0.63)):
        np.savez(tmp_path / "unseen.npz", image=pairs.photos)
        before = [item.id for item in collection.items]
        collection.add(tmp_path / "unseen.npz")
        collection.remove(ids=before)
        index, model = HammingIndex(collection.codes()[0]), collection.model
        ids = index.search_weighted(model.project(pairs.captions, 1))[1]
        assert recall(ids, 1) >= least[0] and recall(ids) >= least[1]
        assert np.mean(found(collection, pairs.captions[:50], rerank=False, weighted=True) == ids[:50]) > 0.98
        assert recall(index.search(model.encode(pairs.captions, 1))[1]) >= least_by_hamming
    asked = others.captions[::15]
    exact = np.argsort(-(asked @ others.photos.T))[:, :10]
    assert np.mean(list(map(np.isin, exact, found(collection, asked)))) >= 0.97
