"""What format version 4 stored must open and answer for ever. Never regenerate the files in version4/.

`classic` was built from /photos with a table, lost its taxi by hand and its pig to a sync, had its lemon
moved away from its caption, and gained an upload.
"""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from crossbits import Collection
from crossbits.collection import check_collection
from tests.sources import best, hits_to_pin, make_photos, picture, write_table

STORED = Path(__file__).parent / "version4"
HITS = json.loads((STORED / "hits.json").read_text())


@pytest.mark.parametrize("name", HITS)
def test_it_gives_the_hits_that_it_gave(name):
    assert hits_to_pin(STORED / name) == HITS[name] and not check_collection(STORED / name).damage


def test_it_opens_whole():
    horse, *_, uploaded = items = Collection.open(STORED / "classic").items
    assert [item.id for item in items] == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 12, 13]
    assert (horse.text, horse.credit, uploaded.copies) == ("Un cheval cassé", "Noto, OFL", ("b.webp",))


def test_it_remembers_what_has_moved_and_what_has_left(tmp_path):
    collection = Collection.open(shutil.copytree(STORED / "classic", tmp_path / "classic"))
    photos, header = make_photos(tmp_path / "photos"), ("image", "text", "credit")
    write_table(photos / "credits.csv", [("animals/horse.webp", "Un cheval cassé", "Noto, OFL")], header)
    (photos / "food/lemon.webp").rename(photos / "lemon.webp")
    Image.open(picture("taxi")).save(photos / "travel/taxi.webp", quality=60)
    assert str(collection.sync(moved={"/photos": photos})) == "1 added, 0 edited, 0 moved, 0 removed"
    assert (best(collection, "pig").id, best(collection, "lemon").id) == (4, 7)


def test_retraining_converges_within_the_rounds_that_it_stored(tmp_path):
    collection = Collection.open(shutil.copytree(STORED / "classic", tmp_path / "classic"))
    stopped = collection.model.objective_
    collection.retrain()
    assert collection.model.accelerate and len(collection.model.objective_) < collection.model.max_iter == 50
    assert collection.model.objective_[-1] < stopped[-1]
