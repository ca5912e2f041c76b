"""Small files laid out as the hosts of Wiki and COCO have them."""

import io
import json
import zipfile

import numpy as np
import scipy.io
from PIL import Image

from harness.mirror import ZIP
from tests import sources


def coco():
    """Return 16 of the sample's pictures in four classes, and one with no object. Most show a "thing" too."""
    files, images, captions, objects = {}, [], [], []
    classes = ["animal", "fruit", "vehicle", "plant", "thing"]
    for number, title in enumerate([*sources.TITLES, "pizza"]):
        name = f"{number:012}.jpg"
        files[f"val2017/{name}"] = sources.saved(Image.open(sources.picture(title)).convert("RGB"), "JPEG")
        images.append({"id": number, "file_name": name, "license": 4, "flickr_url": f"flickr/{number}"})
        captions += [{"image_id": number, "caption": f"{start} {title}.\n"} for start in ("A", 'One, "big"')]
        shown = [] if title == "pizza" else [number // 4] + [4] * bool(number % 4)
        objects += [{"image_id": number, "category_id": kind} for kind in shown]
    common = {"images": images, "licenses": [{"id": 4, "name": "Attribution License", "url": "cc/by"}]}
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for kind, records in (("captions", captions), ("instances", objects)):
            document = {**common, "annotations": records, "categories": categories}
            archive.writestr(f"annotations/{kind}_val2017.json", json.dumps(document))
        archive.writestr("padding", np.random.default_rng(0).bytes(600_000))  # so that it comes in pieces
    return {**files, ZIP: packed.getvalue()}


def wiki():
    """Return files laid out as Wiki's: 150 training pairs and 60 queries, in three classes."""
    random, features, files = np.random.default_rng(0), {}, {}
    for part, name, count in (("tr", "train", 150), ("te", "test", 60)):
        labels = np.arange(count) % 3
        features[f"I_{part}"] = np.eye(20)[labels] + random.random((count, 20))
        features[f"T_{part}"] = np.eye(10)[labels] + random.random((count, 10))
        files[f"{name}set_txt_img_cat.list"] = "".join(f"a\tb\t{label + 1}\n" for label in labels).encode()
    scipy.io.savemat(packed := io.BytesIO(), features)
    return {"raw_features.mat": packed.getvalue(), **files}
