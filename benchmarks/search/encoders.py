"""Both encoders on Flickr8k: a photo's first caption must find it among photos that were not trained on.

--validation compares the defaults with others on the last 500 training photos instead.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import report
from crossbits import UCMFH, Collection, HammingIndex, Term
from crossbits.collection.change.training import new_model, train, with_codes
from crossbits.collection.model.items import Corpus, HashedCorpus, Item
from crossbits.collection.sample import load_sample
from crossbits.collection.search.steps import answer
from crossbits.collection.storage import store
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.hashing.base import Hasher
from crossbits.hashing.registry import method_class
from harness.flickr import FLICKR, first_captions, read_rows, siglip_captions, siglip_pictures

Rows = Sequence[tuple[str, str]]
K = 10
COMPARED = ("cca", "plmh", "ucmfh", "cmfh", "cvh", "imh", "cmssh", "random")
ORDERS = {"Hamming": {"reranked": False}, "Weighted": {"reranked": False, "weighted": True}, "Re-ranked": {}}


def siglip_corpus(rows: Rows, captions: dict[str, np.ndarray]) -> Corpus:
    """Return what a SigLIP build of these rows holds; a row with no text is a picture alone."""
    number = {image: i for i, image in enumerate(dict.fromkeys(image for image, _ in rows))}
    pictures = siglip_pictures(list(number)).astype(np.float16)
    texts = np.array([captions[text] if text else 0 * pictures[0] for _, text in rows], dtype=np.float16)
    items = [Item(image, text, (), None, number[image]) for image, text in rows]
    return Corpus(PretrainedEncoder(), tuple(items), list(number), [b""] * len(number), pictures, texts)


def recall(search: Callable[[Any], Sequence[int]], queries: Sequence[Any]) -> tuple[str, str]:
    """Return recall@10 where query i belongs to photo i, and the median milliseconds a query."""
    found, seconds = [], []
    for photo, query in enumerate(queries):
        started = time.perf_counter()
        found.append(photo in search(query))
        seconds.append(time.perf_counter() - started)
    return f"{np.mean(found):.3f}", f"{1e3 * np.median(seconds):.2f}"


def searching(hashed: HashedCorpus, **order: Any) -> Callable[[Any], list[int]]:
    def search(query: Any) -> list[int]:
        try:
            return [hit.item for hit in answer(hashed, [Term(text=query)], K, **order).hits]
        except ValueError:  # no known word
            return []

    return search


def each_order(title: str, hashed: HashedCorpus, queries: Sequence[Any]) -> Iterator[list[str]]:
    code, features = hashed.codes.shape[2], hashed.corpus.picture_features[:1].nbytes
    found = [recall(searching(hashed, **order), queries) for order in ORDERS.values()]
    times = " / ".join(time_taken for _, time_taken in found)
    yield [title, *(value for value, _ in found), f"{code} + {features:,}", times]


def classic_hashed(test: Rows, folder: Path) -> HashedCorpus:
    """Build from the training photos, add the test photos without captions, and keep only those."""
    collection = Collection.build(FLICKR / "train.csv", folder / "built")
    n_trained = len(collection)
    (folder / "test.csv").write_text("\n".join(["image", *(str(FLICKR / image) for image, _ in test)]))
    collection.add(folder / "test.csv")
    collection.remove(range(n_trained))
    return store.load(folder / "built")


def peers(photos: np.ndarray, queries: np.ndarray) -> Iterator[list[str]]:
    index = HammingIndex(np.packbits(photos > 0, axis=1))
    searches = {
        "SigLIP's 768 sign bits": (lambda query: index.search(np.packbits(query > 0), K)[1][0], 96),
        "SigLIP, unhashed": (lambda query: np.argpartition(-(photos @ query), K)[:K], photos[0].nbytes),
    }
    for title, (search, size) in searches.items():
        value, time_taken = recall(search, queries)
        cells = [value, "", ""] if "bits" in title else ["", "", value]
        yield [title, *cells, f"{size:,}", time_taken]


def dog_photos(rows: Rows) -> None:
    """Count photos, all of whose captions name a dog, that find a dog emoji in the sample."""
    captions: dict[str, list[str]] = {}
    for image, text in rows:
        captions.setdefault(image, []).append(text.lower())
    dogs = [image for image, texts in captions.items() if all("dog" in text for text in texts)]
    sample, found = load_sample("siglip"), []
    for vector in siglip_pictures(dogs):
        titles = [hit.text.partition(".")[0].lower() for hit in answer(sample, [Term(image=vector)], K).hits]
        found.append(any("dog" in title.split() or title == "poodle" for title in titles))
    print(
        f"\nOf {len(dogs)} dog photos, {np.mean(found):.1%} bring one of the sample's dogs into the top ten."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="compare methods and lengths")
    validation = parser.parse_args().validation
    rows, test = (first_captions(read_rows(split)) for split in ("train", "test"))
    texts = [text for _, text in rows]
    captions = dict(zip(texts, siglip_captions([image for image, _ in rows]), strict=True))
    if validation:
        rows, test = rows[:-500], rows[-500:]
    queries = siglip_captions([image for image, _ in test])
    photos, trained = siglip_corpus([(image, "") for image, _ in test], {}), siglip_corpus(rows, captions)

    def unseen(corpus: Corpus, model: Hasher) -> HashedCorpus:
        return with_codes(photos, train(corpus, model).model, np.zeros(0, np.intp))

    if validation:
        table = []
        models = {
            method_class(name).title: new_model(PretrainedEncoder(), name, None, 0) for name in COMPARED
        }
        models["UCMFH, the library's defaults"] = UCMFH(128, random_state=0)
        models["UCMFH, as printed"] = UCMFH.preset("paper", n_bits=128, random_state=0)
        models |= {
            f"CCA + ITQ, {bits} bits": new_model(PretrainedEncoder(), "cca", bits, 0)
            for bits in (32, 64, 256)
        }
        for title, model in models.items():
            hashed = unseen(trained, model)
            table.append(
                [title, *(recall(searching(hashed, **order), queries)[0] for order in ORDERS.values())]
            )
        report(f"Validation, recall@{K}; chance is {K / len(test):.2f}", ["Method", *ORDERS], table)
        return

    few = siglip_corpus(rows[:400], captions)
    with tempfile.TemporaryDirectory() as folder:
        classic = classic_hashed(test, Path(folder))
    table = [*each_order("SIFT and LDA, UCMFH", classic, [text for _, text in test])]
    for title, corpus, method in (
        ("SigLIP, CCA + ITQ", trained, None),
        ("SigLIP, CCA + ITQ, 400 pairs", few, None),
        ("SigLIP, CCA + ITQ, no captions", photos, None),
        ("SigLIP, UCMFH", trained, "ucmfh"),
    ):
        table += each_order(title, unseen(corpus, new_model(PretrainedEncoder(), method, None, 0)), queries)
    table += peers(photos.picture_features.astype(np.float32), queries)
    header = ["Features and codes", *ORDERS, "Bytes an item", "ms a query"]
    report(
        f"Recall@{K} of one caption among {len(test)} unseen photos; chance is {K / len(test):.2f}",
        header,
        table,
    )
    _, reading = recall(lambda text: [len(photos.encoder.text_features([text]))], texts[:20])
    print(f"\nSigLIP's times start from the caption's vector, which takes the model another {reading} ms.")
    dog_photos([*read_rows("train"), *read_rows("test")])


if __name__ == "__main__":
    main()
