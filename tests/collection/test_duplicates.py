import hashlib
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from crossbits.collection import opening
from crossbits.collection.change.training import new_model, train
from crossbits.collection.duplicates import copies as duplicates
from crossbits.collection.duplicates.copies import (
    DuplicateSearch,
    find_duplicates,
    picture_codes,
    search_radius,
)
from crossbits.collection.duplicates.same_picture import PictureComparison, PictureFiles
from crossbits.collection.model.history import History, Origin, RememberedSource
from crossbits.collection.model.items import PICTURES, Corpus, Item, with_codes
from crossbits.collection.sample import load_sample
from crossbits.features.pictures import decode_picture, make_thumbnail
from crossbits.features.registry import OwnVectors
from crossbits.utils.arrays import unit_rows
from crossbits.utils.messages import silent
from tests.sources import TITLES, build, make_source, picture, saved


def copy_of(image, scale=1.0, kind="JPEG", quality=60):
    size = [round(scale * length) for length in image.size]
    return saved(image.resize(size, Image.Resampling.LANCZOS), kind, quality=quality)


def corpus_of(vectors, files=None, folder=None):
    """Return pictures with these vectors and bytes. With a `folder`, their originals are written there."""
    files = [file.read_bytes() if isinstance(file, Path) else file for file in files or [b""] * len(vectors)]
    items, history = [], History(sources=(RememberedSource(str(folder), True),) if folder else ())
    for number, file in enumerate(files):
        origins = (Origin(0, str(number), str(number)),) if folder and file else ()
        items.append(Item(str(number), "", (), None, number, origins=origins))
        if origins:
            (folder / str(number)).write_bytes(file)
    digests = [hashlib.sha256(file).hexdigest() for file in files]
    thumbnails = [file and make_thumbnail(decode_picture(file)) for file in files]
    features = unit_rows(vectors).astype(np.float16)
    return Corpus(OwnVectors(), items, digests, thumbnails, features, np.zeros_like(features), history)


def hashed_of(vectors, files=None, folder=None, bits=128):
    return train(corpus_of(vectors, files, folder), new_model(OwnVectors(), None, bits, 0))


def near_groups(hashed, progress=silent):
    comparison = PictureComparison(hashed.corpus.thumbnails, PictureFiles(hashed.corpus, silent))
    return find_duplicates(hashed, comparison, progress)


def by_pixels(files):
    """Return the groups among pictures whose features are all but equal."""
    vectors = 1 + 0.01 * np.random.default_rng(0).normal(size=(len(files), 16))
    with tempfile.TemporaryDirectory() as folder:
        return near_groups(hashed_of(vectors, files, Path(folder)))


def files_with_copies(n_files, n_copies):
    """Return tiny random pictures, the last of which are the first in another format."""
    pixels = np.random.default_rng(0).integers(256, size=(n_files - n_copies, 8, 8), dtype=np.uint8)
    images = list(map(Image.fromarray, pixels))
    return [*map(saved, images), *(saved(image, "BMP") for image in images[:n_copies])]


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
    hashed = opening.load(build(source, tmp_path / "built", bits=bits).path)
    names = {item.picture: item.image for item in hashed.corpus.items}
    groups = [[names[number] for number in group] for group in near_groups(hashed)]
    assert groups == [["horse.webp", "small.jpg", "large.jpg"], ["cat.webp", "worn.jpg"]]


@pytest.mark.parametrize("encoder", ["classic", "siglip"])
@pytest.mark.slow
def test_no_two_of_the_samples_emoji_are_copies(encoder):
    listing = DuplicateSearch(load_sample(encoder), silent).listing()
    assert (listing.groups, listing.n_uncompared) == ([], 0)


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


@pytest.mark.parametrize(("last", "groups"), [(None, [[0, 5], [1, 6]]), (b"", [[0, 5]])])
def test_a_picture_known_only_by_its_vector_is_no_near_copy(tmp_path, last, groups):
    files = files_with_copies(7, 2)
    hashed = hashed_of(
        vectors_with_copies(7, 2)[0], [*files[:6], files[6] if last is None else last], tmp_path
    )
    assert near_groups(hashed) == groups


def test_the_samples_emoji_are_not_grouped_by_their_vectors():
    hashed = load_sample("siglip")
    corpus = replace(hashed.corpus, thumbnails=[b""] * hashed.corpus.n_pictures, history=History())
    assert DuplicateSearch(replace(hashed, corpus=corpus), silent).listing() == (
        [],
        len(corpus.items),
        len(corpus.items),
    )


@pytest.mark.parametrize("case", ["learned", "short", "collapsed"])
def test_codes_propose_few_pairs_of_many_pictures_and_miss_no_copy(case, monkeypatch, tmp_path):
    monkeypatch.setattr(duplicates, "_AFFORDABLE_PAIRS", 0)
    monkeypatch.setattr(duplicates, "_AFFORDABLE_PAIRS_A_PICTURE", 5)
    vectors, groups = vectors_with_copies(2_000, 100)
    trained = hashed_of(vectors[: 5 if case == "collapsed" else None], bits=4 if case == "short" else 64)
    corpus = corpus_of(vectors, files_with_copies(2_000, 100), tmp_path)
    hashed = with_codes(corpus, trained.model, np.zeros(0, np.intp))
    codes = picture_codes(hashed, silent)
    assert np.array_equal(codes, hashed.codes[PICTURES]) == (case == "learned")
    assert search_radius(codes, len(codes)) < 0.4 * 8 * codes.shape[1]
    assert near_groups(replace(hashed, codes=0 * hashed.codes)) == groups


def test_many_copies_of_one_picture_are_one_group_and_take_one_comparison_each(monkeypatch):
    compared, gap = [], PictureComparison.gap
    monkeypatch.setattr(PictureComparison, "gap", lambda *pair: compared.append(pair) or gap(*pair))
    horse = decode_picture(picture("horse"))
    copies = [copy_of(horse, 0.6 + number / 200, quality=80) for number in range(150)]
    assert by_pixels([picture("dog"), *copies]) == [list(range(1, 151))]
    assert len(compared) < 2 * len(copies)


@pytest.mark.parametrize(("n_pictures", "groups"), [(8, [[0, 7]]), (1, [])])
def test_among_pictures_with_one_vector_only_the_copies_are_grouped(tmp_path, n_pictures, groups):
    corpus = corpus_of(np.ones((n_pictures, 64)), files_with_copies(8, 1)[:n_pictures], tmp_path)
    assert near_groups(replace(hashed_of(vectors_with_copies(8, 1)[0]), corpus=corpus)) == groups


def test_progress_rises_to_the_end(tmp_path):
    steps, hashed = [], hashed_of(vectors_with_copies(600, 3)[0], files_with_copies(600, 3), tmp_path)
    near_groups(hashed, lambda *step: steps.append(step))
    done = [done for stage, done, _ in steps if stage == steps[-1][0]]
    assert done == sorted(done) and done[0] < done[-1] == steps[-1][2]
