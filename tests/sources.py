"""Small sources made from the sample."""

import csv
import io
import shutil
from pathlib import Path

from PIL import Image

from crossbits import Collection, Term
from crossbits.collection import check_collection
from crossbits.utils.paths import SAMPLE_DATA

with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as _file:
    SAMPLE = list(csv.DictReader(_file))
SMALL = {"sampling": "dense", "visual_words": 16, "topics": 4}
TITLES = (
    "horse",
    "dog",
    "cat",
    "pig",
    "red apple",
    "banana",
    "lemon",
    "grapes",
    "bus",
    "train",
    "taxi",
    "bicycle",
)
TITLES += ("rose", "tulip", "cactus", "sunflower")


def sample_row(title, style="noto"):
    return next(row for row in SAMPLE if (row["title"], row["style"]) == (title, style))


def picture(title, style="noto"):
    return SAMPLE_DATA / sample_row(title, style)["image"]


def sample_link(id):
    return f"{id}@{Collection.sample()._corpus.history.lineage[:6]}"


def saved(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def blank():
    return saved(Image.new("RGB", (80, 80), "white"))


def write_table(path, rows, header=("image", "text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def make_source(folder, titles=TITLES[:12], style="noto", extra=()):
    """Copy some pictures into `folder`, and return a table of them."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for title in titles:
        row = sample_row(title, style)
        shutil.copy(picture(title, style), folder / f"{title}.webp")
        rows.append((f"{title}.webp", row["text"], row["label"]))
    return write_table(folder / "items.csv", [*rows, *extra])


def make_photos(folder, titles=TITLES[:12]):
    """Copy some pictures into subfolders of `folder`, each with its caption beside it."""
    for title in titles:
        subfolder = folder / ("animals", "food", "travel", "plants")[TITLES.index(title) // 4]
        subfolder.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture(title), subfolder / f"{title}.webp")
        (subfolder / f"{title}.txt").write_text(sample_row(title)["text"], encoding="utf-8")
    return folder


def build(source, path, **options):
    return Collection.build(source, path, **{"bits": 32, "features": SMALL, **options})


# Each way of writing to a collection, given its folder and a source.
WRITES = {
    "build": lambda path, source: build(source, path),
    "overwrite": lambda path, source: build(source, path, overwrite=True),
    "add": lambda path, source: Collection.open(path).add(source),
    "remove": lambda path, _: Collection.open(path).remove(ids=[3]),
    "retrain": lambda path, _: Collection.open(path).retrain(bits=16),
    "sync": lambda path, _: Collection.open(path).sync(confirm=bool),
    "repair": lambda path, _: check_collection(Path(path), repair=True),
    "migrate": lambda path, source: Collection.open(path).add(source),
}


def best(collection, *query, **options):
    """Return the first hit, which the codes must find too: re-ranking alone would, among under 100 items."""
    (hit,) = collection.search(*query, k=1, **options)
    assert hit.distance <= collection.search(*query, k=2, rerank=False, **options)[-1].distance
    assert hit.distance < collection.model.n_bits / 3
    return hit


def hits_to_pin(path):
    """Return each item's hits on both sides, re-ranked and not, as [item, distance]."""
    collection = Collection.open(path)
    return [
        [[hit.item, hit.distance] for hit in collection.search(terms=[Term(id=item.id)], k=3, **options)]
        for item in collection.items
        for options in ({"find": "pictures"}, {"find": "texts", "rerank": False})
    ]


def names(hits):
    return [hit.image for hit in hits]


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != ".lock"}
