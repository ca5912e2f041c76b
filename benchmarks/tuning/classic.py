"""Compare the classic encoder's settings with others, on tuning queries alone.

photos: each third of Flickr8k's training photos is held out in turn, and found by each of its captions.
sample: the tuning half of the descriptive queries, and the titles.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.common import report
from benchmarks.search import descriptive
from benchmarks.search.sample import K, title_ranks
from crossbits import Collection
from crossbits.collection.change.training import new_model, train
from crossbits.collection.ingest.pipeline import learn_pairs
from crossbits.collection.sample import load_sample
from crossbits.features import encoder as common_space, encoder as similarity
from crossbits.features.classic import ClassicEncoder
from crossbits.features.pictures import decode_picture
from crossbits.features.topics import TopicSettings
from crossbits.utils.arrays import Matrix, unit_rows
from harness.flickr import FLICKR, read_rows

DEFAULT = ClassicEncoder.from_settings({})
FOLDS = 3


class Variant(NamedTuple):
    encoder: dict[str, Any] = {}  # noqa: RUF012
    texts: dict[str, Any] = {}  # noqa: RUF012
    model: dict[str, Any] = {}  # noqa: RUF012
    patched: Callable[[], AbstractContextManager[Any]] = nullcontext


PLAIN_TEXTS = Variant(texts=vars(TopicSettings(64, 256, 0.35, 1.0, 0.0, 0.0, 0.0, "en", stem_first=False)))
PHOTO_VARIANTS = {
    "The defaults": Variant(),
    "No Fisher vectors": Variant({"n_fisher": 0}),
    "80 Fisher values": Variant({"n_fisher": 80}),
    "Fisher weight 1": Variant({"fisher_weight": 1.0}),
    "Fisher weight 4": Variant({"fisher_weight": 4.0}),
    "Plain tf-idf, 256 LSI dimensions": PLAIN_TEXTS,
    "32 common axes": Variant({"n_common_axes": 32}),
    "CCA's ridges tripled": Variant(patched=partial(patch.object, common_space, "RIDGES", (0.006, 0.003))),
    "Correlations to the power 1": Variant(
        patched=partial(patch.object, common_space, "CORRELATION_POWER", 1)
    ),
}
SAMPLE_VARIANTS = {
    "The defaults": Variant(),
    "Plain tf-idf, 256 LSI dimensions": PLAIN_TEXTS,
    "The whole idf": Variant(texts={"idf_power": 1.0}),
    "Every sentence alike": Variant(texts={"brevity": 0.0}),
    "No boost for the first sentence": Variant(texts={"opening_boost": 0.0}),
    "256 LSI dimensions": Variant(texts={"n_lsi": 256}),
    "No taper": Variant(texts={"lsi_taper": 0.0}),
    "No say for the picture": Variant(patched=partial(patch.object, similarity, "PICTURE_WEIGHT", 0)),
}


def recall(queries: Matrix, photos: Matrix, own: np.ndarray) -> float:
    """Return recall@10 by cosine, with ties broken at random."""
    cosines = unit_rows(queries) @ unit_rows(photos).T
    cosines += np.random.default_rng(0).uniform(0, 1e-5, cosines.shape)
    return float(np.mean((cosines > cosines[np.arange(len(own)), own, None]).sum(axis=1) < K))


def extract_photos(images: Sequence[str]) -> tuple[ClassicEncoder, Matrix]:
    """Return an encoder that has its vocabularies, and each photo's features before they are shortened."""
    encoder = DEFAULT.learn_pictures((decode_picture(FLICKR / image) for image in images[:300]), seed=0)
    return encoder, np.array(
        [encoder.prepare(encoder.trimmed(decode_picture(FLICKR / image))) for image in images]
    )


def photo_rows(variants: dict[str, Variant]) -> Iterator[list[str]]:
    rows, numbers = read_rows("train"), dict[str, int]()
    photo_of = np.array([numbers.setdefault(image, len(numbers)) for image, _ in rows])
    fold_of = np.arange(len(numbers)) * FOLDS // len(numbers)
    fitted, whole = extract_photos(list(numbers))
    assert fitted.fisher
    histograms = whole[:, : -fitted.fisher.length]

    @cache
    def texts(fold: int, settings: TopicSettings) -> Matrix:
        seen = [text for (_, text), photo in zip(rows, photo_of, strict=True) if fold_of[photo] != fold]
        return (
            replace(DEFAULT, topics=settings).learn_texts(seen, 0).text_features([text for _, text in rows])
        )

    @cache
    def pictures(fold: int, n_fisher: int, weight: float) -> Matrix:
        if not n_fisher:
            return histograms
        encoder = replace(fitted, n_fisher=n_fisher, fisher_weight=weight)
        return np.array(list(map(encoder.learn_shortening(whole[fold_of != fold], 0).shortened, whole)))

    def recalls(variant: Variant, fold: int) -> list[float]:
        encoder, held = replace(DEFAULT, **variant.encoder), fold_of[photo_of] == fold
        photos = pictures(fold, encoder.n_fisher, encoder.fisher_weight)
        captions = texts(fold, replace(DEFAULT.topics, **variant.texts))
        pairs = [photos[photo_of[~held]], captions[~held]]
        model = new_model(encoder, None, None, 0, variant.model).fit(pairs)
        space = encoder.learn_pairs(*pairs).space
        assert space
        sought, own = np.unique(photo_of[held], return_inverse=True)
        by_model, by_space = (
            (project(captions[held], 1), project(photos[sought], 0))
            for project in (model.project, space.project)
        )
        signs = (np.sign(by_model[0]), np.sign(by_model[1]))
        return [recall(*sides, own) for sides in (signs, by_model, by_space)]

    for title, variant in variants.items():
        with variant.patched():
            means = np.mean([recalls(variant, fold) for fold in range(FOLDS)], axis=0)
        yield [title, *(f"{mean:.3f}" for mean in means)]


def sample_rows(variants: dict[str, Variant]) -> Iterator[list[str]]:
    corpus, queries = load_sample().corpus, descriptive.read_queries("tuning")
    texts = [item.text for item in corpus.items]
    for title, variant in variants.items():
        topics = replace(DEFAULT.topics, **variant.texts)
        encoder = replace(corpus.encoder, topics=topics, **variant.encoder).learn_texts(texts, 0)
        with variant.patched():
            changed = learn_pairs(
                replace(corpus, encoder=encoder, text_features=encoder.text_features(texts))
            )
            sample = Collection(train(changed, new_model(encoder, None, None, 0, variant.model)), None)
            row = [title]
            for reranked in (False, True):
                found = descriptive.scores(partial(descriptive.found_items, sample, rerank=reranked), queries)
                ranks = title_ranks(sample, reranked)
                figures = (found[:, 1].mean(), np.mean(ranks == 1), np.mean(ranks <= K))
                row += [f"{figure:.3f}" for figure in figures]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=("photos", "sample"), help="only this one")
    task = parser.parse_args().task
    if task != "sample":
        header = ["Settings", "UCMFH, Hamming", "UCMFH's projections", "The common space"]
        report("Recall@10 among 500 held-out photos; chance is 0.02", header, photo_rows(PHOTO_VARIANTS))
    if task != "photos":
        figures = ("descriptive nDCG@10", "title recall@1", "title recall@10")
        header = ["Settings", *(f"{order}: {name}" for order in ("Hamming", "Re-ranked") for name in figures)]
        n_items = len(Collection.sample())  # two for each title
        gain = descriptive.chance(descriptive.read_queries("tuning"), n_items)[:, 1].mean()
        chances = ", ".join(f"{chance:.3f}" for chance in (gain, 2 / n_items, 2 * K / n_items))
        report(f"The sample, UCMFH; chance is {chances}", header, sample_rows(SAMPLE_VARIANTS))


if __name__ == "__main__":
    main()
