"""The Wikipedia benchmark (Rasiwasia et al., ACM Multimedia 2010), on which both papers report."""

from functools import partial

import numpy as np
import pooch
import scipy.io

from crossbits.evaluation import Dataset
from crossbits.utils import download
from crossbits.utils.messages import Progress, silent

SIZE = "1.3 MB"
CLASSES = tuple("art biology geography history literature media music royalty sport warfare".split())
_URL = "https://raw.githubusercontent.com/emanuetre/crossmodal/40db7f5338a150ef8feff2787f4bb8b3df809355/wikipedia_info"
_FILES = {
    "raw_features.mat": "ca628f765a69575e168ab29eb97f5ade12fadf47b31de1328c7ff631c7f225ae",
    "trainset_txt_img_cat.list": "30c1ba8afbe90da5986de9b12496b6dd2e4680d3876b79ab7aae2e437d5819a3",
    "testset_txt_img_cat.list": "ec3123ee31cc89dd95fbeb23eb73b2ecfd1d8909bba863723471aad99408c1eb",
}


def fetch_wiki(*, progress: Progress = silent) -> Dataset:
    """Return the Wiki benchmark with its standard split: 2,173 training pairs, and then 693 queries.

    A picture is a histogram of 128 SIFT words, a text is 10 LDA topics, and a pair is in one of `CLASSES`.
    The first call downloads 1.3 MB. An exception from `progress` stops that.
    """
    folder = download.folder_of("wiki")
    if not is_fetched():
        url = download.address("CROSSBITS_WIKI_URL", _URL)
        with download.locked(folder, progress):
            for name, sha256 in _FILES.items():
                report = partial(progress, f"Downloading {name}, in kB")
                download.fetch_file(f"{url}/{name}", sha256, folder, report, unit=1000)

    features_file, *lists = (folder / name for name in _FILES)
    features = scipy.io.loadmat(features_file)
    train, test = (np.loadtxt(path, dtype=int, usecols=2) for path in lists)  # text, picture, class
    views = [np.vstack([features[f"{view}_tr"], features[f"{view}_te"]]) for view in "IT"]
    is_test = np.repeat([False, True], [len(train), len(test)])
    return Dataset(views, np.concatenate([train, test]), test=is_test, name="wiki")


def is_fetched() -> bool:
    """Return whether `fetch_wiki` needs no download."""
    files = {download.folder_of("wiki") / name: sha256 for name, sha256 in _FILES.items()}
    return all(file.is_file() and pooch.file_hash(file) == sha256 for file, sha256 in files.items())
