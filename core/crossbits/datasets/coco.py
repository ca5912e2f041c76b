"""Photos of COCO's val2017 (Lin et al., ECCV 2014), with their captions, classes and credits."""

import csv
import io
import json
import os
import uuid
import zipfile
from collections import defaultdict, deque
from functools import partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

import requests

from crossbits.features.pictures import decode_picture
from crossbits.utils import download
from crossbits.utils.messages import Progress, silent
from crossbits.utils.validation import check_count

NAME = "coco"
DEFAULT_PHOTOS = 1000
SIZE = "0.4 GB"  # of a first download of so many
_URL = "http://images.cocodataset.org"
_ZIP = "annotations/annotations_trainval2017.zip"
_ZIP_SHA256 = "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268"
_AT_ONCE = 8
_MAX_MISSES_IN_A_ROW = 100
_NO_PHOTOS = (
    "COCO's host answers, but not with its photos. If this network has a sign-in page, sign in; "
    "then try again. What has arrived is kept."
)


class _Photo(NamedTuple):
    path: str  # on the host, and in our folder
    captions: list[str]
    labels: list[str]
    credit: str


def fetch_coco(n_photos: int = DEFAULT_PHOTOS, *, progress: Progress = silent) -> Path:
    """Return a table of COCO photos that `Collection.build` reads: image, text, label and credit.

    Each caption is a row. The photos are spread over the 80 classes, and a larger table starts with a smaller
    one's. If COCO has fewer, it holds them all. The first call downloads 253 MB, and about 160 kB a
    photo. An exception from `progress` stops that, and the next call keeps the finished files. A photo that
    cannot be downloaded is replaced by another, and each call asks for it again.
    """
    n_photos = check_count("The number of photos", n_photos)
    folder = download.folder_of(NAME)
    table = folder / f"photos-{n_photos}.csv"
    report = partial(progress, "Downloading COCO's captions and labels, in MB")
    url = download.address("CROSSBITS_COCO_URL", _URL)
    sha256 = os.environ.get("CROSSBITS_COCO_SHA256") or _ZIP_SHA256
    with download.locked(folder, progress):
        try:
            annotations = download.fetch_file(f"{url}/{_ZIP}", sha256, folder, report, unit=10**6)
            photos = _fetch_photos(_spread(_read_photos(annotations)), n_photos, url, progress)
        except ConnectionError:
            if _is_complete(table):  # with its replacements, it serves until the host is back
                return table
            raise
        text = io.StringIO()
        rows = [(p.path, caption, "; ".join(p.labels), p.credit) for p in photos for caption in p.captions]
        csv.writer(text).writerows([("image", "text", "label", "credit"), *rows])
        _write_whole(table, text.getvalue().encode())
    return table


def _is_complete(table: Path) -> bool:
    if not table.is_file():
        return False
    with table.open(newline="", encoding="utf-8") as file:
        paths = {row.get("image") or "" for row in csv.DictReader(file)}
    return bool(paths) and all((table.parent / path).is_file() for path in paths)


def _read_photos(annotations: Path) -> list[_Photo]:
    """Return the photos that have a caption and an object, in the order of their ids."""
    with zipfile.ZipFile(annotations) as archive:
        texts = json.loads(archive.read("annotations/captions_val2017.json"))
        objects = json.loads(archive.read("annotations/instances_val2017.json"))
    classes = {one["id"]: one["name"] for one in objects["categories"]}
    licences = {one["id"]: f"{one['name']} ({one['url']})" for one in texts["licenses"]}
    captions, labels, photos = defaultdict(list), defaultdict(set), []
    for one in texts["annotations"]:
        captions[one["image_id"]].append(" ".join(one["caption"].split()))
    for one in objects["annotations"]:
        labels[one["image_id"]].add(classes[one["category_id"]])
    for one in sorted(texts["images"], key=lambda one: one["id"]):
        path = f"val2017/{Path(one['file_name']).name}"
        credit = f"Photo: {one['flickr_url']} · {licences.get(one['license'], 'Licence unknown')}"
        photos.append(_Photo(path, captions[one["id"]], sorted(labels[one["id"]]), credit))
    return [photo for photo in photos if photo.captions and photo.labels]


def _spread(photos: list[_Photo]) -> list[_Photo]:
    """Order the photos so that any first few are spread: the class with the fewest so far picks the next."""
    waiting = defaultdict[str, deque[_Photo]](deque)
    for photo in photos:
        for label in photo.labels:
            waiting[label].append(photo)
    counts, chosen = dict.fromkeys(waiting, 0), dict[str, _Photo]()
    while waiting:
        rarest = min(waiting, key=lambda label: (counts[label], len(waiting[label])))
        photo = waiting[rarest].popleft()
        if not waiting[rarest]:
            del waiting[rarest]
        if photo.path not in chosen:
            chosen[photo.path] = photo
            for label in photo.labels:
                counts[label] += 1
    return list(chosen.values())


def _fetch_photos(offered: list[_Photo], count: int, url: str, progress: Progress) -> list[_Photo]:
    """Download the first `count` photos that the host will give, and return them."""
    folder = download.folder_of(NAME)
    (folder / "val2017").mkdir(exist_ok=True)
    untried, kept = iter(offered), list[_Photo]()
    total, n_misses = min(count, len(offered)), 0
    with ThreadPool(_AT_ONCE) as pool, download.session() as http:
        while batch := list(islice(untried, total - len(kept))):  # further rounds replace the misses
            results = [
                pool.apply_async(_fetch_photo, (http, f"{url}/{p.path}", folder / p.path)) for p in batch
            ]
            for photo, result in zip(batch, results, strict=True):
                if download.awaited(result, lambda: progress("Downloading photos", len(kept), total)):
                    kept.append(photo)
                    n_misses = 0
                else:
                    n_misses += 1
                if n_misses == _MAX_MISSES_IN_A_ROW:
                    raise ConnectionError(_NO_PHOTOS)
    if not kept:
        raise ConnectionError(_NO_PHOTOS)
    progress("Downloading photos", len(kept), len(kept))
    return kept


def _fetch_photo(http: requests.Session, url: str, path: Path) -> bool:
    """Keep a photo if the host gives it and it decodes, and return whether so. Photos have no checksums."""
    if path.is_file():
        return True
    try:
        answer = http.get(url, timeout=download.TIMEOUTS)
        if answer.status_code in (403, 404, 410):
            return False
        answer.raise_for_status()
        decode_picture(answer.content)
    except (requests.exceptions.ChunkedEncodingError, ValueError):  # cut short, or no picture
        return False
    except requests.RequestException as error:
        raise ConnectionError(download.explain(error, url)) from error
    _write_whole(path, answer.content)
    return True


def _write_whole(path: Path, data: bytes) -> None:
    """Write a file so that it is never seen half done."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    draft.write_bytes(data)
    draft.replace(path)
