import numpy as np
import pytest

from crossbits import Collection
from tests.sources import best, make_source

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(200, 24))
TEXTS = IMAGES @ RNG.normal(size=(24, 40)) + RNG.normal(scale=0.1, size=(200, 40))


def test_paired_vectors_find_each_other_and_more_can_be_added(tmp_path):
    np.savez(tmp_path / "v.npz", image=IMAGES[:150], text=TEXTS[:150], name=[f"p{i}" for i in range(150)])
    np.save(tmp_path / "more.npy", IMAGES[150:])
    Collection.build(tmp_path / "v.npz", tmp_path / "built").add(tmp_path / "more.npy")
    collection = Collection.open(tmp_path / "built")
    assert best(collection, TEXTS[7]).image == "p7" and best(collection, image=IMAGES[9]).item == 9
    assert best(collection, TEXTS[180]).item == 180
    with pytest.raises(ValueError, match="your own vectors"):
        collection.search("horse")


@pytest.mark.parametrize("shared", [True, False])
def test_vectors_that_share_a_space_are_recognised(tmp_path, shared):
    texts = IMAGES + 0.2 * TEXTS[:, :24] / TEXTS.std() + 1 if shared else TEXTS[:, :24]
    np.savez(tmp_path / "v.npz", image=IMAGES, text=texts)
    assert bool(Collection.build(tmp_path / "v.npz", tmp_path / "built").report.notes) == shared
    collection = Collection.open(tmp_path / "built")
    collection.remove(ids=range(10, 200))
    collection.retrain()
    assert best(collection, texts[7]).item == 7


def test_one_matrix_is_searched_by_its_own_kind(tmp_path):
    np.save(tmp_path / "v.npy", IMAGES)
    collection = Collection.build(tmp_path / "v.npy", tmp_path / "built")
    assert best(collection, image=IMAGES[5] + 0.1).item == best(collection, IMAGES[5]).item == 5


def test_vectors_beside_a_table_keep_its_thumbnails(tmp_path):
    for name, rows in (("i", IMAGES[:12]), ("t", TEXTS[:12]), ("short", TEXTS[:11])):
        np.save(tmp_path / name, rows)
    options = {"image_vectors": tmp_path / "i.npy", "text_vectors": tmp_path / "t.npy"}
    hit = Collection.build(make_source(tmp_path), tmp_path / "built", **options).search(TEXTS[1])[0]
    assert hit.image == "dog.webp" and hit.thumbnail
    with pytest.raises(ValueError, match="11 vectors, but the source has 12 rows"):
        Collection.build(
            make_source(tmp_path), tmp_path / "other", **options | {"text_vectors": tmp_path / "short.npy"}
        )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": np.array([{}], dtype=object)}, "Python objects"),
        ({"image": np.where(np.arange(200)[:, None] == 3, np.nan, IMAGES)}, "vector 4 holds NaN"),
        ({"image": IMAGES, "text": TEXTS[:5]}, "one row an item"),
        ({"a": IMAGES, "b": TEXTS}, "no array named 'image'; it holds: a, b"),
    ],
)
def test_unusable_vectors_are_told_why(tmp_path, arrays, message):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        Collection.build(tmp_path / "v.npz", tmp_path / "built")
