from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from crossbits.collection.change.training import new_model, train
from crossbits.collection.duplicates import near_copies as duplicates
from crossbits.collection.duplicates.near_copies import find_duplicates, picture_codes, search_radius
from crossbits.collection.model.codes import with_codes
from crossbits.collection.model.items import PICTURES, Corpus, Item
from crossbits.collection.sample import load_sample
from crossbits.collection.storage import store
from crossbits.features.own_vectors import OwnVectors
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.utils.arrays import unit_rows
from crossbits.utils.progress import silent
from tests.sources import TITLES, build, make_source, picture, saved


def copy_of(image, scale=1.0, kind="JPEG", quality=60):
    size = [round(scale * length) for length in image.size]
    return saved(image.resize(size, Image.Resampling.LANCZOS), kind, quality=quality)


def corpus_of(vectors, files=None):
    names = [str(number) for number in range(len(vectors))]
    items = [Item(name, "", (), None, number) for number, name in enumerate(names)]
    thumbnails = [file and make_thumbnail(decode_picture(file)) for file in files or [b""] * len(names)]
    features = unit_rows(vectors).astype(np.float16)
    return Corpus(OwnVectors(), items, names, thumbnails, features, np.zeros_like(features))


def hashed_of(vectors, files=None, bits=128):
    return train(corpus_of(vectors, files), new_model(OwnVectors(), None, bits, 0))


def by_pixels(files):
    """Return the groups among pictures whose features are all but equal."""
    vectors = 1 + 0.01 * np.random.default_rng(0).normal(size=(len(files), 16))
    return find_duplicates(hashed_of(vectors, files), silent)


def vectors_with_copies(n_vectors, n_copies, noise=0.03):
    """Return random vectors, the last of which are near copies of the first, and their groups."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(n_vectors, 64))
    vectors[-n_copies:] = vectors[:n_copies] + noise * rng.normal(size=(n_copies, 64))
    return vectors, [[first, n_vectors - n_copies + first] for first in range(n_copies)]


@pytest.mark.parametrize(("n_titles", "bits"), [(3, 8), (12, 128)])
def test_copies_are_found_in_a_tiny_collection_whatever_their_captions(tmp_path, n_titles, bits):
    copies = {"small.jpg": ("horse", 0.5), "large.jpg": ("horse", 2), "worn.jpg": ("cat", 1, "JPEG", 35)}
    captions = zip(copies, ("a red bus", "yellow fruit", "green plant"), strict=True)
    source = make_source(tmp_path, TITLES[:n_titles], extra=[(name, text, "") for name, text in captions])
    for name, (title, *how) in copies.items():
        (tmp_path / name).write_bytes(copy_of(decode_picture(picture(title)), *how))
    hashed = store.load(build(source, tmp_path / "built", bits=bits).path)
    names = {item.picture: item.image for item in hashed.corpus.items}
    groups = [[names[number] for number in group] for group in find_duplicates(hashed, silent)]
    assert groups == [["horse.webp", "small.jpg", "large.jpg"], ["cat.webp", "worn.jpg"]]


@pytest.mark.parametrize("encoder", ["classic", "siglip"])
@pytest.mark.slow
def test_no_two_of_the_samples_emoji_are_copies(encoder):
    assert find_duplicates(load_sample(encoder), silent) == []


def test_a_change_of_colour_or_of_one_detail_makes_another_picture():
    def badge(colour, dot=False):
        image = Image.new("RGB", (400, 300), "white")
        ImageDraw.Draw(image).ellipse((150, 100, 250, 200), colour)
        if dot:
            ImageDraw.Draw(image).ellipse((20, 20, 32, 32), "black")
        return image

    red, equally_bright = (200, 60, 60), (40, 140, 60)
    others = [badge(equally_bright), badge(red, dot=True), badge("black")]
    assert by_pixels([saved(badge(red)), copy_of(badge(red), 0.5), *map(saved, others)]) == [[0, 1]]


@pytest.mark.parametrize("ink", [0, 200])
def test_pages_of_different_text_are_not_copies(ink):
    rng, pages = np.random.default_rng(0), [Image.new("L", (600, 800), 255) for _ in range(6)]
    for page in pages:
        for top in range(60, 740, 16):
            line = "".join(rng.choice(list("etaoinshrdlu  "), 90))
            ImageDraw.Draw(page).text((60, top), line, ink)
    assert by_pixels([*map(saved, pages), saved(pages[0], "BMP")]) == [[0, 6]]


def test_a_tiny_copy_is_compared_at_its_own_size():
    images = [decode_picture(picture(title)) for title in TITLES[:5]]
    assert by_pixels([*map(saved, images), copy_of(images[1], 0.25, "PNG")]) == [[1, 5]]


def test_a_picture_known_only_by_its_vector_is_matched_by_it():
    vectors, groups = vectors_with_copies(6, 1)
    files = [*(picture(title) for title in TITLES[:5]), b""]
    assert find_duplicates(hashed_of(vectors, files), silent) == groups


@pytest.mark.parametrize("offset", [0, 10])
def test_own_vectors_are_grouped_even_if_all_their_cosines_are_high(offset):
    vectors, groups = vectors_with_copies(20, 3)
    assert find_duplicates(hashed_of(vectors + offset), silent) == groups


@pytest.mark.parametrize("case", ["learned", "short", "collapsed"])
def test_codes_propose_few_pairs_of_many_pictures_and_miss_no_copy(case, monkeypatch):
    monkeypatch.setattr(duplicates, "_AFFORDABLE_PAIRS", 0)
    monkeypatch.setattr(duplicates, "_AFFORDABLE_PAIRS_A_PICTURE", 5)
    vectors, groups = vectors_with_copies(2_000, 100)
    trained = hashed_of(vectors[: 5 if case == "collapsed" else None], bits=4 if case == "short" else 64)
    hashed = with_codes(corpus_of(vectors), trained.model, np.zeros(0, np.intp))
    codes = picture_codes(hashed, silent)
    assert np.array_equal(codes, hashed.codes[PICTURES]) == (case == "learned")
    assert search_radius(codes, len(codes)) < 0.4 * 8 * codes.shape[1]
    assert find_duplicates(replace(hashed, codes=0 * hashed.codes), silent) == groups


def test_many_copies_of_one_picture_are_one_group_and_take_one_comparison_each(monkeypatch):
    compared, gap = [], duplicates.Thumbnails.gap
    monkeypatch.setattr(duplicates.Thumbnails, "gap", lambda *pair: compared.append(pair) or gap(*pair))
    horse = decode_picture(picture("horse"))
    copies = [copy_of(horse, 0.6 + number / 200, quality=80) for number in range(150)]
    assert by_pixels([picture("dog"), *copies]) == [list(range(1, 151))]
    assert len(compared) < 2 * len(copies)


def test_a_collection_of_nothing_but_one_vector_is_one_group():
    hashed = replace(hashed_of(vectors_with_copies(8, 1)[0]), corpus=corpus_of(np.ones((8, 64))))
    assert find_duplicates(hashed, silent) == [list(range(8))]


def test_one_picture_has_no_copies():
    hashed = replace(hashed_of(vectors_with_copies(8, 1)[0]), corpus=corpus_of(np.ones((1, 64))))
    assert find_duplicates(hashed, silent) == []


def test_progress_rises_to_the_end():
    steps = []
    find_duplicates(hashed_of(vectors_with_copies(600, 3)[0]), lambda *step: steps.append(step))
    done = [done for stage, done, _ in steps if stage == steps[-1][0]]
    assert done == sorted(done) and done[0] < done[-1] == steps[-1][2]
