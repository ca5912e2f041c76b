"""A query of a picture and words: the search's sum of two unit projections, against the method's joint code.

On the sample, each concept's Noto picture is joined with a title, and the Fluent pictures are searched. With
its own title it must find its concept. With another concept's, it must find both.
"""

import numpy as np

from benchmarks.common import report
from benchmarks.search.sample import read_items
from crossbits import HammingIndex
from crossbits.collection.change.training import new_model, train
from crossbits.collection.model.items import PICTURES
from crossbits.collection.sample import load_sample
from crossbits.utils.arrays import Matrix, pack_signs, unit_rows

K = 10
WITH_A_JOINT_CODE = ("ucmfh", "cmfh", "scmfh", "kcmfh")


def recalls(index: HammingIndex, projections: Matrix, wanted: list[np.ndarray]) -> str:
    """Return the share of queries whose top ten holds all that they want, in Hamming and weighted order."""
    orders = index.search(pack_signs(projections), K)[1], index.search_weighted(projections, K)[1]
    found = (np.all([(ids == one[:, None]).any(axis=1) for one in wanted], axis=0) for ids in orders)
    return " / ".join(f"{each.mean():.3f}" for each in found)


def main() -> None:
    rows, corpus = read_items(), load_sample().corpus
    asking, sought = (
        np.flatnonzero([row["style"] == style for row in rows]) for style in ("noto", "fluent3d")
    )
    assert [rows[item]["group"] for item in asking] == [rows[item]["group"] for item in sought]
    pictures = corpus.features(PICTURES, asking)
    titles = corpus.encoder.text_features([rows[item]["title"] for item in asking])
    own = np.arange(len(asking))
    table = []
    for method in WITH_A_JOINT_CODE:
        hashed = train(corpus, new_model(corpus.encoder, method, None, 0))
        model, index, cells = hashed.model, HammingIndex(hashed.codes[PICTURES, sought]), []
        for named in (own, np.random.default_rng(0).permutation(own)):
            views = [pictures, titles[named]]
            summed = sum(unit_rows(model.project(features, view)) for view, features in enumerate(views))
            cells += [recalls(index, one, [own, named]) for one in (summed, model.project_joint(views))]
        table.append([model.title, *cells])
    header = ["Method", "One concept: the sum", "the joint code", "Two concepts: the sum", "the joint code"]
    chance = f"{K / len(own):.3f} for one and {K * (K - 1) / len(own) ** 2:.4f} for two"
    report(f"Recall@{K}, Hamming / weighted, on unified codes; chance is {chance}", header, table)


if __name__ == "__main__":
    main()
