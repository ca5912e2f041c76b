"""What format version 3 stored must open and answer for ever. Never regenerate the files in version3/.

`classic` was built from /photos with a table, lost its taxi by hand and its pig to a sync, and gained a zip.
"""

import json
import shutil
from pathlib import Path

import pytest

from crossbits import Collection
from crossbits.collection import check_collection
from tests.sources import best, hits_to_pin, make_photos, write_table

STORED = Path(__file__).parent / "version3"
HITS = json.loads((STORED / "hits.json").read_text())


@pytest.mark.parametrize("name", HITS)
def test_it_gives_the_hits_that_it_gave(name):
    assert hits_to_pin(STORED / name) == HITS[name] and not check_collection(STORED / name).damage


def test_it_opens_whole():
    horse, *_, uploaded = items = Collection.open(STORED / "classic").items
    assert [item.id for item in items] == [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 12, 13]
    assert (horse.text, horse.credit, uploaded.copies) == ("Un cheval cassé", "Noto, OFL", ("b.webp",))


def test_it_remembers_its_layout_and_what_has_left(tmp_path):
    collection = Collection.open(shutil.copytree(STORED / "classic", tmp_path / "classic"))
    photos = make_photos(tmp_path / "photos")
    for name, text in (("credits.csv", "Un cheval cassé"), ("later.csv", "not read")):
        write_table(photos / name, [("animals/horse.webp", text, "Noto, OFL")], ("image", "text", "credit"))
    assert str(collection.sync(moved={"/photos": photos})) == "1 added, 1 edited, 0 moved, 0 removed"
    assert best(collection, "pig").id == 4


def test_it_can_be_repaired(tmp_path):
    folder = shutil.copytree(STORED / "classic", tmp_path / "classic")
    for part in ("items", "model"):
        next(folder.glob(f"{part}-*")).unlink()
    assert not check_collection(folder, repair=True).losses
    assert Collection.open(folder).items == Collection.open(STORED / "classic").items
