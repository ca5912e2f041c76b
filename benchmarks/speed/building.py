"""How the time and memory of `crossbits build` and `crossbits sync` grow with the number of pictures."""

import argparse
import csv
import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import best_seconds, cost_of_python, report
from crossbits import Collection
from crossbits.utils.paths import SAMPLE_DATA


def write_pictures(folder: Path, numbers: range) -> None:
    """Write distinct 400 by 300 JPEGs, each of two of the sample's pictures, with a caption beside it."""
    with (SAMPLE_DATA / "items.csv").open(newline="", encoding="utf-8") as file:
        items = [(Image.open(SAMPLE_DATA / row["image"]).copy(), row["text"]) for row in csv.DictReader(file)]
    rng = np.random.default_rng(numbers.start)
    for number in numbers:
        scene, parts = Image.new("RGB", (400, 300), "white"), rng.choice(len(items), 2)
        for left, part in zip((0, 200), parts, strict=True):
            scene.paste(items[part][0], (left + int(rng.integers(40)), int(rng.integers(140))))
        scene.save(folder / f"{number}.jpg")
        caption = " ".join(items[part][1] for part in parts)
        (folder / f"{number}.txt").write_text(caption, encoding="utf-8")


def sync_row(collection: Path, photos: Path) -> list[str]:
    """Time a sync that finds nothing to do, against reading and hashing the files."""
    in_library = best_seconds(lambda: Collection.open(collection).sync())
    command = min(cost_of_python("-m", "crossbits", "sync", collection).seconds for _ in range(3))
    reading = best_seconds(lambda: [hashlib.sha256(file.read_bytes()) for file in photos.iterdir()])
    return [f"{in_library:.2f}", f"{command:.2f}", f"{reading:.2f}", f"{in_library / reading:.1f}x"]


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def alike_rows(scratch: Path) -> Iterator[list[str]]:
    """Time the cases whose cost must grow with their size, and not with its square."""
    (photos := scratch / "few").mkdir()
    write_pictures(photos, range(20))
    base = Collection.build(photos, scratch / "base")
    for count in (1_000, 20_000):
        (copies := scratch / f"copies{count}").mkdir()
        for number in range(count):
            shutil.copy(photos / "0.jpg", copies / f"{number}.jpg")
        base.save(scratch / f"with{count}")
        collection = Collection.open(scratch / f"with{count}")
        yield [f"Add {count:,} identical files", f"{cpu_seconds(partial(collection.add, copies)):.2f}"]
    (many := scratch / "many").mkdir()
    write_pictures(many, range(100, 1_100))
    for title, sources in (("one folder", [many]), ("1,000 sources", sorted(many.glob("*.jpg")))):
        base.save(scratch / title)
        collection = Collection.open(scratch / title)
        for source in sources:
            collection.add(source)
        yield [f"Sync 1,000 unchanged pictures in {title}", f"{cpu_seconds(collection.sync):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000])
    sizes, builds, syncs = sorted(parser.parse_args().sizes), [], []
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        for written, size in pairwise([0, *sizes]):
            write_pictures(photos, range(written, size))
            target = Path(scratch, str(size))
            seconds, _, peak = cost_of_python("-m", "crossbits", "build", photos, target)
            stored = sum(file.stat().st_size for file in target.iterdir())
            count = f"{len(Collection.open(target)):,}"
            builds.append(
                [
                    count,
                    f"{seconds:.0f}",
                    f"{1e3 * seconds / size:.1f}",
                    f"{peak:,.0f}",
                    f"{stored / 1e6:.0f}",
                ]
            )
            syncs.append([count, *sync_row(target, photos)])
        report("Alike pictures and many sources", ["Work", "CPU seconds"], alike_rows(Path(scratch)))
    report("Building a collection", ["Pictures", "Seconds", "ms a picture", "Peak MB", "MB on disk"], builds)
    header = [
        "Pictures",
        "Open and sync, s",
        "The whole command, s",
        "Hashing the files, s",
        "Sync / hashing",
    ]
    report("A sync with nothing to do", header, syncs)


if __name__ == "__main__":
    main()
