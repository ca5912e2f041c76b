"""What format version 1 stored must open and answer for ever. Never regenerate the files in version1/."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crossbits import Collection, Term, load_model
from crossbits.utils.messages import hint_of
from tests.sources import best, hits_to_pin, make_source, picture, snapshot

STORED = Path(__file__).parent / "version1"
HITS = json.loads((STORED / "hits.json").read_text())
CODES = json.loads((STORED / "models" / "codes.json").read_text())


def test_a_classic_collection_opens_whole_and_searches():
    collection = Collection.open(STORED / "classic")
    horse, *_, uncaptioned, text_alone = collection.items
    assert (len(collection), horse.image, horse.labels) == (12, "horse.webp", ("mammal",))
    assert (uncaptioned.text, text_alone.image, text_alone.text) == ("", None, "A horse in a café")
    hit = best(collection, "bananas")
    assert hit.image == "banana.webp" and hit.thumbnail[8:12] == b"WEBP"
    assert best(collection, image=picture("bus")).text.startswith("Bus")


@pytest.mark.parametrize("name", HITS)
def test_it_gives_the_hits_that_it_gave_and_so_does_its_copy_in_todays_format(tmp_path, name):
    before = snapshot(STORED)
    Collection.open(STORED / name).save(tmp_path / "copy")
    assert hits_to_pin(STORED / name) == hits_to_pin(tmp_path / "copy") == HITS[name]
    assert snapshot(STORED) == before


def test_its_first_change_migrates_it_whole(tmp_path):
    old = Collection.open(STORED / "classic")
    folder = shutil.copytree(STORED / "classic", tmp_path / "classic")
    Collection.open(folder).remove(ids=[11])
    new = Collection.open(folder)
    assert list(snapshot(folder)) == [folder / "collection.sqlite"]
    assert new.items == old.items[:11] and [item.id for item in new.items] == list(range(11))
    assert new.search("horse", k=99) == old.search("horse", k=99)


def test_it_follows_its_source_once_that_has_been_named(tmp_path):
    collection = Collection.open(shutil.copytree(STORED / "classic", tmp_path / "classic"))
    with pytest.raises(ValueError, match="remembers no folder or table") as refusal:
        collection.sync()
    assert "crossbits add" in hint_of(refusal.value)
    report = collection.add(make_source(tmp_path / "source", ["horse", "dog"]))
    assert (report.added, best(collection, "horse").path) == (0, tmp_path / "source" / "horse.webp")
    make_source(tmp_path / "source", ["horse"])
    assert collection.sync().removed == 1 and len(collection) == 11


def test_it_can_still_be_changed(tmp_path):
    collection = Collection.open(shutil.copytree(STORED / "classic", tmp_path / "classic"))
    collection.add(picture("rose"))
    collection.retrain(bits=24)
    assert best(Collection.open(collection.path), "lemon").image == "lemon.webp"


@pytest.mark.parametrize("name", ["siglip.zip", "vectors.zip", "shared-vectors.zip"])
@pytest.mark.slow
def test_the_other_encoders_collections_open_in_a_fresh_process(name):
    command = [sys.executable, "-m", "crossbits", "show", STORED / name, "--json"]
    assert len(json.loads(subprocess.run(command, check=True, capture_output=True).stdout)) == 6
    assert best(Collection.open(STORED / name), terms=[Term(id=4)]).item == 4


@pytest.mark.parametrize("method", CODES["codes"])
def test_a_stored_model_gives_the_codes_that_it_gave(method):
    model = load_model(STORED / "models" / f"{method}.npz")
    first, second = CODES["views"]
    codes = [model.encode(first, 0), model.encode(second, 1), model.encode_joint([first, second])]
    assert [part.tobytes().hex() for part in codes] == CODES["codes"][method]
