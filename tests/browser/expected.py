"""What the library gives for the settings that a page's controls show."""

from functools import lru_cache

import numpy as np

from crossbits import Collection, Term
from crossbits.collection.change.training import new_model, train
from crossbits.collection.pairs import PairedFeatures
from crossbits.evaluation import Dataset, fit_on, make_split, read_features, score
from crossbits.evaluation.dataset import TOYS, toy_dataset
from crossbits.evaluation.splits import whole_groups
from crossbits.features.registry import ENCODERS
from crossbits.hashing.registry import METHODS, make_model, method_name, method_title
from crossbits.ui.shared.methods import PARAMETERS, search_title


def playground_scores(controls, home, feature_file):
    return _scores(frozenset(controls.items()), home, feature_file)


@lru_cache(maxsize=100)
def _scores(shown, home, feature_file):
    controls = dict(sorted(shown))
    data = _dataset(controls, home, feature_file)
    method = next(name for name in METHODS if method_title(name) == controls["Method"])
    parameters = {
        name: (str if isinstance(default, str) else _value)(controls[PARAMETERS[name]["label"]])
        for name, default in make_model(method).get_params().items()
        # One that the page leaves out must do nothing, so it keeps its default here.
        if name not in ("random_state", "view_weights") and PARAMETERS[name]["label"] in controls
    }
    if weights := [float(value) for label, value in controls.items() if label.startswith("Weight: ")]:
        parameters["view_weights"] = None if set(weights) == {1} else tuple(weights)
    for label, value in controls.items():
        if label.startswith("Step through"):
            parameters["n_bits" if label.endswith("bit") else "max_iter"] = int(value)
    seed = int(controls["Seed"])
    split = make_split(data, seed, train_size=_value(controls.get("Training size", "auto")))
    model = fit_on(make_model(method, **parameters, random_state=seed), data, split)
    return [f"{one.value:.3f}" for one in score(model, data, split, controls.get("Protocol"))]


def search_hits(controls, home, uploads, items, page):
    """Return the hits' names. `uploads` and `items` hold the query's parts that are in no control."""
    method = next(name for name in METHODS if search_title(name) == controls["Model"].partition(" · ")[0])
    bits, labels = int(controls["Code length in bits"]), controls.get("Learn from the labels")
    hashed = _trained(_hashed(controls, home), method, bits, labels)
    added, pictured, subtracted = (
        float(controls.get(f"Weight of {what}", 1))
        for what in ("the added words", "the query's picture", "what is subtracted")
    )
    picture = uploads.get("upload") or (
        hashed.corpus.thumbnail(items["picture"]) if "picture" in items else None
    )
    parts = [
        ("text", controls["Type a few words"].strip(), 1),
        ("image", picture, pictured),
        ("id", items.get("like", ""), 1),
        ("text", controls["Plus these words"].strip(), added),
        ("text", controls["Minus these words"].strip(), -subtracted),
        ("image", uploads.get("minus_upload"), -subtracted),
    ]
    terms = [Term(**{kind: part}, weight=weight) for kind, part, weight in parts if part not in (None, "")]
    k, folder = int(controls["Number of hits"]), controls.get("Only in this folder", "all folders")
    found = Collection(hashed).search(
        terms=terms,
        k=k,
        offset=(page - 1) * k,
        folder=None if folder == "all folders" else folder,
        find=controls["Find"] if controls["Find"] in ("pictures", "texts") else None,
        labels=controls["Only these labels"],
        radius=None if controls["Hamming radius"] == "any" else int(controls["Hamming radius"]),
        rerank=controls["Order"] == "Re-ranked",
        weighted=controls["Order"] == "Weighted",
    )
    return [hit.image for hit in found if hit.thumbnail]


def _value(shown):
    if isinstance(shown, bool):
        return shown
    for kind in (int, float):
        try:
            return kind(shown)
        except ValueError:
            pass
    return None if shown == "auto" else shown


@lru_cache
def _sample(encoder):
    shipped, corpus = Collection.sample().model, Collection.sample(encoder)._corpus
    if encoder != "siglip":
        return Collection.sample(encoder)._hashed
    return train(corpus, new_model(corpus.encoder, method_name(shipped), shipped.n_bits, 0))


def _hashed(controls, home):
    if controls["Collection"] == "sample":
        return _sample({kind.title: name for name, kind in ENCODERS.items()}[controls["Features"]])
    return _opened(home / "collections" / controls["Collection"])._hashed


@lru_cache(maxsize=16)
def _trained(stored, method, bits, labels):
    own = (method_name(stored.model), stored.model.n_bits, getattr(stored.model, "use_labels", None))
    if (method, bits, labels) == own:
        return stored
    parameters = stored.model.get_params() if method == own[0] else {}
    parameters |= {} if labels is None else {"use_labels": labels}
    return train(stored.corpus, new_model(stored.corpus.encoder, method, bits, 0, parameters))


def _dataset(controls, home, feature_file):
    if controls["Data"].startswith("Toy"):
        return toy_dataset(next(name for name in TOYS if name in controls["Data"]))
    if controls["Data"].startswith("A feature file"):
        return read_features(feature_file)
    corpus = _at_most_1500(_hashed(controls, home).corpus)
    words, topics = (_value(controls.get(label, "as built")) for label in ("Visual words", "Topics"))
    paired = _relearned(corpus, words, topics)
    return Dataset(paired.views, paired.labels, paired.groups)


@lru_cache(maxsize=4)
def _at_most_1500(corpus):
    if len(corpus.pairs) <= 1500:
        return corpus
    chosen = whole_groups(PairedFeatures(corpus, corpus.pairs).groups, 1500, np.random.default_rng(0))
    return corpus.only(corpus.pairs[np.flatnonzero(chosen)])


@lru_cache(maxsize=2)
def _relearned(corpus, words, topics):
    paired = _paired(corpus) if words == "as built" else _paired(corpus).with_visual_words(words)
    return paired if topics == "as built" else paired.with_topics(topics)


_paired = lru_cache(maxsize=2)(lambda corpus: PairedFeatures(corpus, corpus.pairs))
_opened = lru_cache(Collection.open)
