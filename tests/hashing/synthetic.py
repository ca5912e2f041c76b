"""Seeded views of a few hidden classes, and a score to judge codes by."""

import numpy as np


def make_views(n_items=160, widths=(20, 12), n_classes=4, noise=0.5, seed=0):
    """Return noisy linear views of one hidden vector an item, and the classes."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_items) % n_classes
    depth = max(6, n_classes // 5)
    hidden = 2 * rng.standard_normal((n_classes, depth))[labels] + rng.standard_normal((n_items, depth)) / 2
    views = [hidden @ rng.standard_normal((depth, width)) for width in widths]
    return [view + noise * rng.standard_normal(view.shape) for view in views], labels


def hamming(first, second):
    return np.bitwise_count(first[:, None] ^ second[None]).sum(axis=2, dtype=int)


def ranked(queries, database):
    """Return database rows from nearest to farthest, ties in a seeded random order."""
    distances = hamming(queries, database)
    return np.argsort(distances + np.random.default_rng(0).random(distances.shape), axis=1)


def precision(queries, query_labels, database, labels, k=10):
    return np.mean(labels[ranked(queries, database)[:, :k]] == query_labels[:, None])


def held_out_precision(model, views, labels, n_train, training_labels=None, k=10):
    """Fit on the first items; return precision@k of the others' first view against the last, and back."""
    seen, unseen = slice(n_train), slice(n_train, None)
    model.fit([view[seen] for view in views], labels[seen] if training_labels is None else training_labels)
    scores = []
    for asked, searched in ((0, len(views) - 1), (len(views) - 1, 0)):
        queries = model.encode(views[asked][unseen], asked)
        database = model.encode(views[searched][seen], searched)
        scores.append(precision(queries, labels[unseen], database, labels[seen], k))
    return np.array(scores)
