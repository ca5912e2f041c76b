"""Both encoders on Flickr8k: a photo's first caption must find it among photos that were not trained on."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import report
from crossbits import Collection, HammingIndex
from crossbits.collection.model.items import HashedCorpus
from crossbits.utils.arrays import Matrix, pack_signs
from harness.flickr import FLICKR, Pairs, first_captions, read_rows, siglip_pictures, siglip_splits

K = 10
FEW_PAIRS = 400
ORDERS = {"Hamming": {"rerank": False}, "Weighted": {"rerank": False, "weighted": True}, "Re-ranked": {}}


def siglip_collection(folder: Path, photos: Matrix, captions: Matrix | None = None) -> Collection:
    """Build a SigLIP collection from the model's stored vectors, which saves extracting them again."""
    source = folder.with_suffix(".npz")
    np.savez(source, image=photos, **({} if captions is None else {"text": captions}))
    collection = Collection.build(source, folder, encoder="siglip")
    if len(collection) != len(photos):
        raise SystemExit("The build skipped a repeated photo, so item i is no longer photo i.")
    return collection


def classic_collection(folder: Path, images: Sequence[str]) -> Collection:
    """Build from the training photos, add these photos without captions, and keep only those."""
    collection = Collection.build(FLICKR / "train.csv", folder)
    n_trained, source = len(collection), folder.with_suffix(".csv")
    source.write_text("\n".join(["image", *(str(FLICKR / image) for image in images)]), encoding="utf-8")
    collection.add(source)
    # In memory, since removing the training items would also forget their words.
    unseen, hashed = np.arange(n_trained, len(collection)), collection._hashed
    corpus = hashed.corpus.only(unseen)
    vars(corpus)["means"] = hashed.corpus.means
    return Collection(HashedCorpus(corpus, hashed.hasher, hashed.codes[:, unseen]))


def recalls(found: Sequence[Sequence[int]]) -> str:
    """Return recall at 1 and at K, where query i belongs to photo i."""
    shares = (np.mean([photo in items[:k] for photo, items in enumerate(found)]) for k in (1, K))
    return " / ".join(f"{share:.3f}" for share in shares)


def in_each_order(collection: Collection, queries: Sequence[Any]) -> list[str]:
    def items(query: Any, order: dict[str, bool]) -> list[int]:
        with suppress(ValueError):  # a caption with no known word finds nothing
            return [hit.item for hit in collection.search(query, k=K, **order)]
        return []

    return [recalls([items(query, order) for query in queries]) for order in ORDERS.values()]


def siglip_rows(trained: Pairs, test: Pairs, folder: Path) -> list[list[str]]:
    unseen = siglip_collection(folder / "unseen", test.photos)
    full = siglip_collection(folder / "full", *trained)
    models = {
        "SigLIP, CCA + ITQ": full.model,
        f"The same, {FEW_PAIRS} training pairs": siglip_collection(
            folder / "few", *(view[:FEW_PAIRS] for view in trained)
        ).model,
        "The same, no captions": unseen.model,
    }
    full.retrain(method="ucmfh")
    models["SigLIP, UCMFH"] = full.model
    rows = [[name, *in_each_order(unseen.with_model(model), test.captions)] for name, model in models.items()]
    _, by_signs = HammingIndex(pack_signs(test.photos)).search(pack_signs(test.captions), K)
    exact = np.argsort(-(test.captions @ test.photos.T), axis=1)
    return [
        *rows,
        ["The signs of SigLIP's 768 values", recalls(by_signs), "", ""],
        ["SigLIP's vectors, unhashed", "", "", recalls(exact)],
    ]


def print_dog_photos() -> None:
    """Count the photos, all of whose captions name a dog, that find a dog emoji in the sample."""
    captions: dict[str, list[str]] = {}
    for image, text in (*read_rows("train"), *read_rows("test")):
        captions.setdefault(image, []).append(text.lower())
    dogs = [image for image, texts in captions.items() if all("dog" in text for text in texts)]
    sample, found = Collection.sample("siglip"), []
    for vector in siglip_pictures(dogs):
        titles = [hit.text.partition(".")[0].lower() for hit in sample.search(image=vector, k=K)]
        found.append(any("dog" in title.split() or title == "poodle" for title in titles))
    print(
        f"\nOf {len(dogs)} dog photos, {np.mean(found):.1%} bring one of the sample's dogs into the top ten."
    )


def main() -> None:
    images, captions = zip(*first_captions(read_rows("test")), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        rows = siglip_rows(*siglip_splits()[:2], Path(folder))
        classic = classic_collection(Path(folder, "classic"), images)
        rows.insert(0, ["Extended SIFT and LDA, UCMFH", *in_each_order(classic, captions)])
    chance = f"chance is {1 / len(images):g} / {K / len(images):g}"
    title = f"Recall@1 / @{K} of one caption among {len(images)} unseen photos; {chance}"
    report(title, ["Features and codes", *ORDERS], rows)
    print_dog_photos()


if __name__ == "__main__":
    main()
