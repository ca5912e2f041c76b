"""What format version 2 stored must open and answer for ever. Never regenerate the files in version2/.

`classic` was built from /photos, synced after an addition, a copy and an edit, and lost one item by hand.
"""

import json
import shutil
from pathlib import Path

import pytest

from crossbits import Collection
from tests.sources import best, hits_to_pin, make_photos, picture, snapshot

STORED = Path(__file__).parent / "version2"
HITS = json.loads((STORED / "hits.json").read_text())


@pytest.mark.parametrize("name", HITS)
def test_it_gives_the_hits_that_it_gave(name):
    assert hits_to_pin(STORED / name) == HITS[name]


def test_it_opens_whole():
    collection = Collection.open(STORED / "classic")
    assert [item.id for item in collection.items] == [0, 1, 2, *range(4, 14)]
    _, dog, *_, text_alone, uncaptioned = collection.items
    assert (dog.image, dog.text, dog.labels) == ("animals/dog.webp", "a yellow dog", ("animals",))
    assert (text_alone.image, text_alone.text, uncaptioned.text) == (None, "A horse in a café", "")
    hit = best(collection, "bananas")
    assert hit.image == "food/banana.webp" and hit.thumbnail[8:12] == b"WEBP"


def test_it_still_follows_its_folder(tmp_path):
    collection = Collection.open(shutil.copytree(STORED / "classic", tmp_path / "classic"))
    photos = make_photos(tmp_path / "photos")
    shutil.copy(picture("tulip"), photos / "tulip.webp")
    assert str(collection.sync(moved={"/photos": photos})) == "1 added, 1 edited, 0 moved, 2 removed"
    assert [item.id for item in collection.items] == [0, 1, 2, *range(4, 12), 14]
    assert best(collection, "lemon").path == photos / "food" / "lemon.webp"


def test_its_first_change_migrates_it_whole_with_what_was_removed_by_hand(tmp_path):
    old, folder = (
        Collection.open(STORED / "classic"),
        shutil.copytree(STORED / "classic", tmp_path / "classic"),
    )
    Collection.open(folder).add(picture("sunflower"))
    new = Collection.open(folder)
    assert list(snapshot(folder)) == [folder / "collection.sqlite"]
    assert list(map(vars, new.items[:-1])) == list(map(vars, old.items))
    assert (new.codes()[0][:-1] == old.codes()[0]).all()
    new.add(make_photos(tmp_path / "photos", ["pig"]))
    assert best(new, "pig").id == 3
