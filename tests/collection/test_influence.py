"""Why a hit is near, on queries whose answer is known."""

import numpy as np
import pytest
from PIL import Image

from crossbits import Collection, Term
from crossbits.collection import PICTURES, TEXTS
from crossbits.collection.change.training import new_model
from crossbits.collection.search.influence import GRID, influences
from tests.features.default_model import default_encoder
from tests.sources import SAMPLE, picture, sample_row, saved


@pytest.fixture(scope="module", params=["ucmfh", "plmh", "siglip"])
def collection(request):
    if request.param == "siglip":
        default_encoder()
        return Collection.sample("siglip")
    sample = Collection.sample()
    return (
        sample
        if request.param == "ucmfh"
        else sample.with_model(new_model(sample._corpus.encoder, "plmh", 256, 0))
    )


def code(collection, side, title):
    return collection._hashed.codes[side, SAMPLE.index(sample_row(title))]


@pytest.mark.slow
def test_the_word_that_names_a_hit_brings_it_nearest(collection):
    (words,) = query = influences(collection._corpus, [Term(text="A horse, and a lemon")])
    for title in ("horse", "lemon"):
        gains = words.bits_gained(query, collection.model, code(collection, PICTURES, title))
        assert words.words[np.argmax(gains)] == title and max(gains) > 0


def test_a_gain_is_what_a_search_without_the_word_loses():
    sample = Collection.sample()
    bus = code(sample, PICTURES, "bus")
    (words,) = query = influences(sample._corpus, [Term(text="Red bus xyzzy red")])
    whole, *without = (
        int(np.unpackbits(sample.encode(text) ^ bus).sum()) for text in ("red bus red", "bus", "red red")
    )
    assert words.words == ["red", "bus", "xyzzy"]
    assert words.bits_gained(query, sample.model, bus) == [*(distance - whole for distance in without), 0]


@pytest.mark.slow
def test_a_regions_gain_is_the_change_in_distance_when_it_is_covered(collection):
    bus, own = Image.open(picture("bus")).convert("RGB"), code(collection, TEXTS, "bus")
    (covered := bus.copy()).paste("white", (40, 80, 80, 120))
    (regions,) = query = influences(collection._corpus, [Term(image=bus)])
    whole, without = (int(np.unpackbits(collection.encode(image=one) ^ own).sum()) for one in (bus, covered))
    assert regions.bits_gained(query, collection.model, own)[2 * GRID + 1] == without - whole
    assert whole < collection.model.n_bits * 0.4


# Not PLMH, whose code for a scene of two things lies no nearer to either than chance.
@pytest.mark.parametrize("collection", ["ucmfh", "siglip"], indirect=True)
@pytest.mark.parametrize("bus_at", [0, 1])
@pytest.mark.slow
def test_the_region_that_shows_a_hit_brings_it_nearest(collection, bus_at):
    scene = Image.new("RGB", (320, 320), "white")
    for title, quarter in (("bus", bus_at), ("lemon", 1 - bus_at)):
        scene.paste(Image.open(picture(title)).convert("RGB"), (160 * quarter,) * 2)
    (regions,) = query = influences(collection._corpus, [Term(image=saved(scene, "PNG"))])
    gains = regions.bits_gained(query, collection.model, code(collection, TEXTS, "bus"))
    quarters = np.reshape(gains, (2, GRID // 2, 2, GRID // 2)).sum(axis=(1, 3))
    assert quarters[0, 1] == quarters[1, 0] == 0  # nothing is there
    assert quarters[bus_at, bus_at] > max(quarters[1 - bus_at, 1 - bus_at], 0)


def test_a_stored_item_is_explained_by_its_text_and_its_picture():
    regions, words = influences(Collection.sample()._corpus, [Term(id=SAMPLE.index(sample_row("bus")))])
    assert len(regions.without) == GRID**2 and words.words[0].lower() == "bus"
