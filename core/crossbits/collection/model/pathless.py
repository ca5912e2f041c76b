"""A collection as others get it: with no path of this machine in it."""

from dataclasses import replace
from pathlib import PureWindowsPath

from crossbits.collection.model.history import RememberedSource, leads_outside
from crossbits.collection.model.items import HashedCorpus, Item, LazyList, take
from crossbits.features.pictures import PICTURE_SUFFIXES
from crossbits.features.pretrained import PretrainedEncoder


def without_paths(hashed: HashedCorpus) -> HashedCorpus:
    """Return it without its sources' paths. A sync can be given them again."""
    corpus, tags = hashed.corpus, hashed.corpus.ids_by_tag
    in_use = {tag.source for tag in tags}
    sources = tuple(_pathless_source(source, i in in_use) for i, source in enumerate(corpus.history.sources))
    items = LazyList(len(corpus.items), lambda numbers: list(map(pathless_item, take(corpus.items, numbers))))
    pathless = replace(corpus, items=items, history=replace(corpus.history, sources=sources, file_notes=dict))
    # A stored corpus would read its tags from the disk, and not from these items.
    inside = {tag: ids for tag, ids in tags.items() if tag.kind != "folder" or not leads_outside(tag.name)}
    vars(pathless).update(ids_by_tag=inside, means=corpus.means)
    return HashedCorpus(pathless, hashed.hasher, hashed.codes)  # no stamp: a refresh would bring paths back


def for_sharing(hashed: HashedCorpus) -> HashedCorpus:
    """Return it without paths, and without the folder that its pretrained model is loaded from."""
    encoder = hashed.corpus.encoder
    if isinstance(encoder, PretrainedEncoder) and leads_outside(encoder.model):
        nearby = replace(encoder, model=f"./{_bare(encoder.model)}")
        hashed = replace(hashed, corpus=replace(hashed.corpus, encoder=nearby))
    return without_paths(hashed)


def pathless_item(item: Item) -> Item:
    """Return an item whose files outside its source's folder have only their own names."""
    origins = (one._replace(name=_bare(one.name), file=one.file and _bare(one.file)) for one in item.origins)
    image, copies = item.image and _bare(item.image), tuple(map(_bare, item.copies))
    return replace(item, image=image, origins=tuple(origins), copies=copies)


def _pathless_source(source: RememberedSource, has_files_in_use: bool) -> RememberedSource:
    path = PureWindowsPath(source.path)  # which reads either slash
    is_removed_picture = path.suffix.lower() in PICTURE_SUFFIXES and not has_files_in_use
    return replace(source, path="" if source.is_folder or is_removed_picture else path.name)


def _bare(name: str) -> str:
    return PureWindowsPath(name).name if leads_outside(name) else name
