"""Random mishaps, syncs and changes, against a plain model of what docs/collections.md promises.

Between two syncs a photo meets one mishap at most, since a file that is both moved and saved again is new.
"""

import csv
import random
import shutil
from dataclasses import dataclass
from itertools import count

import pytest
from PIL import Image

from crossbits import Collection
from crossbits.collection import check_collection
from crossbits.collection.store.database import TABLES
from tests.collection.damage import harm
from tests.sources import SAMPLE, SAMPLE_DATA, build, saved


@dataclass
class Photo:
    name: str
    data: bytes
    caption: str
    is_away: bool = False  # its file, that is
    is_removed: bool = False  # by hand
    id: int | None = None
    captioned_as: str | None = None  # its name when it was moved away from its caption


class World:
    """A folder with captions beside its photos or in a table, and what a collection of it must hold."""

    def __init__(self, root, seed, with_table):
        self.folder, self.random, self.with_table, self.numbers = (
            root / "photos",
            random.Random(seed),
            with_table,
            count(),
        )
        self.photos, self.touched = [], set()
        for _ in range(8):
            self.new_photo(None)
        self.write()
        self.collection = build(self.folder, root / "built", bits=8)
        self.check()

    def write(self):
        wanted = {}
        for photo in (photo for photo in self.photos if not photo.is_away):
            wanted[f"{photo.name}.png"] = photo.data
            wanted |= (
                {} if self.with_table else {f"{photo.captioned_as or photo.name}.txt": photo.caption.encode()}
            )
        for file in [*self.folder.rglob("p*.png"), *self.folder.rglob("p*.txt")]:
            if file.relative_to(self.folder).as_posix() not in wanted:
                file.unlink()
        for name, data in wanted.items():
            (file := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            if not file.exists() or file.read_bytes() != data:
                file.write_bytes(data)
        if self.with_table:
            with (self.folder / "captions.csv").open("w", newline="") as table:
                csv.writer(table).writerows(
                    [
                        ("image", "text"),
                        *((f"{p.captioned_as or p.name}.png", p.caption) for p in self.photos),
                    ]
                )

    def expected(self):
        return {f"{p.name}.png": p for p in self.photos if not p.is_away and not p.is_removed}

    def check(self):
        expected, given = self.expected(), {photo.id for photo in self.photos}
        items = Collection.open(self.collection.path).items
        assert sorted((i.image, i.text) for i in items) == sorted((n, p.caption) for n, p in expected.items())
        for item in items:
            if (photo := expected[item.image]).id is None:
                assert item.id not in given
                photo.id = item.id
            assert item.id == photo.id

    def sync(self):
        self.write()
        dry, real = (
            self.collection.sync(dry_run=True),
            self.collection.sync(reread=self.random.random() < 0.2, confirm=bool),
        )
        assert str(dry) == str(real)
        self.touched.clear()
        self.check()

    def step(self):
        mishaps = [
            self.new_photo,
            self.rename,
            self.move_alone,
            self.edit_caption,
            self.save_again,
            self.go_or_return,
        ] * 2
        changes = [self.remove, self.unplug, self.lose_the_table, self.save_hits, self.damage, self.retrain]
        act = self.random.choice(mishaps + changes)
        if act in changes:
            self.sync()
        free = [photo for photo in self.photos if id(photo) not in self.touched]
        if len(free) > 1:
            self.touched.add(id(photo := self.random.choice(free)))
            print(act.__name__, photo.name, photo.id, photo.is_away, photo.is_removed)
            act(photo)
        if self.random.random() < 0.4:
            self.sync()

    def can_spare_one(self):
        return len(self.expected()) > 6

    def new_photo(self, _):
        row = SAMPLE[(number := next(self.numbers)) * 11]
        data = saved(Image.open(SAMPLE_DATA / row["image"]).convert("RGB").resize((64, 64)))
        self.photos.append(Photo(f"{self.random.choice('ab')}/p{number}", data, row["title"]))
        self.touched.add(id(self.photos[-1]))

    def rename(self, photo):
        photo.name, photo.captioned_as = f"{self.random.choice('ab')}/p{next(self.numbers)}", None

    def move_alone(self, photo):
        if photo.id is not None and photo in self.expected().values():
            old = photo.captioned_as or photo.name
            self.rename(photo)
            photo.captioned_as = old

    def edit_caption(self, photo):
        photo.caption += " again"

    def save_again(self, photo):
        photo.data += b"\0" * (not photo.is_away)

    def go_or_return(self, photo):
        photo.is_away = not photo.is_away and self.can_spare_one()

    def remove(self, photo):
        if photo in self.expected().values() and self.can_spare_one():
            self.collection.remove(ids=[photo.id])
            photo.is_removed = True

    def unplug(self, _):
        """Empty one subfolder for a sync, as an unmounted drive would."""
        there = [photo for photo in self.photos if photo.name.startswith("a/") and not photo.is_away]
        if any(name.startswith("b/") for name in self.expected()):
            for is_away in (True, False):
                for photo in there:
                    photo.is_away = is_away
                self.sync()

    def lose_the_table(self, _):
        if self.with_table:
            (self.folder / "captions.csv").write_text(
                self.random.choice(["", "image,text\n", "image,text\nx.png,x"])
            )
            assert "captions.csv" in " ".join(self.collection.sync().notes)
            self.check()

    def save_hits(self, photo):
        (self.folder / "hits.csv").write_text(
            f"rank,image,text,distance\n1,{photo.name}.png,another caption,12"
        )

    def damage(self, _):
        table = self.random.choice([table for table in TABLES if table != "file_notes"])
        harm(self.collection.path, table, self.random.choice(["flip", "page", "delete"]))
        assert not check_collection(self.collection.path, repair=True).losses
        assert self.collection.refresh()
        self.check()

    def retrain(self, _):
        self.collection.retrain()
        shutil.copytree(
            self.collection.path, copy := self.collection.path.with_name(f"copy{next(self.numbers)}")
        )
        self.collection = Collection.open(copy)


@pytest.mark.parametrize("with_table", [False, True])
@pytest.mark.parametrize(
    ("seed", "n_steps"), [(3, 15), *(pytest.param(seed, 50, marks=pytest.mark.slow) for seed in range(3))]
)
def test_items_captions_and_ids_are_as_promised(tmp_path, seed, n_steps, with_table):
    world = World(tmp_path, seed, with_table)
    for _ in range(n_steps):
        world.step()
    world.sync()
