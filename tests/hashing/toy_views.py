"""Small labelled views, and a plain mAP@50 that shares no code with the package's."""

import numpy as np


def classes(n_items, n_classes=6, widths=(20, 12), seed=0):
    """Return views that have only the class in common, and the classes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n_items)
    centres = [1.3 * rng.standard_normal((n_classes, width)) for width in widths]
    return [centre[labels] + rng.standard_normal((n_items, centre.shape[1])) for centre in centres], labels


def cross_map(model, views, labels, pair=(0, 1), database=None):
    """Return mAP@50 of view pair[0] against view pair[1] of the database, by default the same items."""
    stored, stored_labels = database or (views, labels)
    order = np.random.default_rng(0).permutation(len(stored_labels))
    queries = np.where(model.project(views[pair[0]], pair[0]) > 0, 1.0, -1.0)
    codes = np.where(model.project(stored[pair[1]][order], pair[1]) > 0, 1.0, -1.0)
    top = np.argsort(-(queries @ codes.T).astype(np.int16), axis=1, kind="stable")[:, :50]
    hits = stored_labels[order][top] == labels[:, None]
    precisions = hits * hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return np.mean(precisions.sum(axis=1) / np.maximum(hits.sum(axis=1), 1))


def held_out_map(model, views, labels, given="the labels"):
    """Train on two thirds of the items, and score the last third against itself."""
    cut = 2 * len(labels) // 3
    given = labels if isinstance(given, str) else given
    model.fit([rows[:cut] for rows in views], None if given is None else given[:cut])
    return cross_map(model, [rows[cut:] for rows in views], labels[cut:])
