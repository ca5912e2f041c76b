"""A collection as a visitor gets it: with nothing that tells of, or leads to, a file of the host's."""

from dataclasses import replace
from itertools import compress
from pathlib import PureWindowsPath

import numpy as np

from crossbits.collection import Collection, Gone, Item, LazyList, Tagging, leads_outside
from crossbits.features.pretrained import PretrainedEncoder


def without_paths(collection: Collection) -> Collection:
    """Return it without its sources and its items' files. A change to it starts from what is stored."""
    corpus = collection.corpus
    items = LazyList(len(corpus.items), lambda number: _pathless_item(corpus.items[number]))
    history = replace(corpus.history, sources=(), gone=Gone, file_notes=dict)
    pathless = replace(corpus, items=items, history=history)
    # A stored corpus reads its tags from the disk, and not from its items.
    tags, tagged, numbers = corpus.tagging
    kept = np.array([tag.kind != "folder" or not leads_outside(tag.name) for tag in tags], dtype=bool)
    rows, renumbered = kept[numbers], np.cumsum(kept, dtype=np.int32) - 1
    vars(pathless)["tagging"] = Tagging(list(compress(tags, kept)), tagged[rows], renumbered[numbers[rows]])
    return Collection(replace(collection.hashed, corpus=pathless), collection.path)


def pathless_zip(collection: Collection) -> bytes:
    """Return it as a zip, which does not even name the folder that its pretrained model is loaded from."""
    from crossbits.collection import zip_bytes  # with all that builds one, which a search does without

    hashed = without_paths(collection).hashed
    encoder = hashed.corpus.encoder
    if isinstance(encoder, PretrainedEncoder) and leads_outside(encoder.model):
        nearby = replace(encoder, model=f"./{_bare(encoder.model)}")
        hashed = replace(hashed, corpus=replace(hashed.corpus, encoder=nearby))
    return zip_bytes(hashed)


def _pathless_item(item: Item) -> Item:
    copies = tuple(map(_bare, item.copies))
    return replace(item, image=item.image and _bare(item.image), origins=(), copies=copies)


def _bare(name: str) -> str:
    return PureWindowsPath(name).name if leads_outside(name) else name
