"""Make, change and move collections. Each change is a job that calls the library, as the commands do.

A job reads its form's settings when it starts, since a quick visitor clicks before the page is drawn again.
"""

import hashlib
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from crossbits.collection import (
    DEFAULT_BITS,
    Collection,
    NeedsDownload,
    Report,
    check_collection,
    is_collection,
    named,
)
from crossbits.datasets import coco
from crossbits.features.pretrained import DEFAULT_MODEL, PretrainedEncoder
from crossbits.features.registry import ENCODERS
from crossbits.hashing.registry import METHODS, method_name
from crossbits.ui.collections.sources import SOURCE_SETTINGS, SYNC_SETTINGS, SourceForm, guarded_uploads
from crossbits.ui.shared.collections import (
    Target,
    close_target,
    encoder_title,
    new_folder,
    offered_collections,
)
from crossbits.ui.shared.job_controls import is_busy, job_button
from crossbits.ui.shared.jobs import Outcome, in_turn
from crossbits.ui.shared.messages import download_button, plain, storable
from crossbits.ui.shared.methods import choose_labels, search_title
from crossbits.ui.shared.settings import Changes, Settings, cleared
from crossbits.ui.shared.uploads import Waiting, choose_upload, forget_waiting
from crossbits.ui.shared.viewer import OPEN
from crossbits.ui.shared.visitors import current_visitor
from crossbits.utils.messages import Progress

EMPTY_FORMS = cleared(
    "name",
    "features",
    "method",
    "bits",
    "use_labels",
    "zip",
    "sure",
    "without_sources",
    *SOURCE_SETTINGS,
    *SYNC_SETTINGS,
)
ANOTHER_TASK = {**EMPTY_FORMS, **cleared("page", OPEN)}
ANOTHER_COLLECTION = {**ANOTHER_TASK, **cleared("task", "filter", "each", "ticked", "ticked_pictures")}
_LENGTHS = (16, 32, 64, 128, 256)
_MOST_LOSSES = 50


def build(settings: Settings) -> None:
    """Draw the form for a new collection."""
    visitor = current_visitor()
    settings.text("Name", "name", placeholder="holiday photos")
    source = SourceForm(settings, Waiting())
    with st.container(width=300):
        features = _choose_features(settings, list(ENCODERS), "The best for this source")
    _choose_model(settings, None)
    st.caption(
        "SIFT and LDA, plain or extended, need captions. SigLIP understands photos far better and needs "
        f"none; the first build with it downloads {PretrainedEncoder().download_size}."
    )

    def work(progress: Progress) -> Outcome:
        name, model = settings.values.get("name", "").strip(), _chosen_model(settings)
        encoder = settings.values.get("features")
        try:
            with source.read() as (path, reading), in_turn(progress):
                folder = new_folder(visitor, name)
                built = Collection.build(path, folder, encoder=encoder, progress=progress, **reading, **model)
        except NeedsDownload as cause:
            question = f"Nothing was built yet. {cause} To go on, choose “Download and build”."
            return Outcome("", Report(notes=[question]), {"features": "siglip"})
        assert built.report is not None
        then = {**ANOTHER_COLLECTION, "collection": name}
        return Outcome(
            f"Built {name} with {built.report.added:,} items.", source.with_notes(built.report), then
        )

    with st.container(key="after-uploads"):
        job_button(settings, "Download and build" if _must_download(features) else "Build", "Building", work)


def unfinished_builds(settings: Settings) -> None:
    """List this visitor's builds that have not ended, each with the ways to resume and to delete it."""
    home = current_visitor().collections

    def work(folder: Path, _: Progress) -> Outcome:
        if is_collection(folder):  # which `delete` would take too
            raise ValueError(f"{folder.name} has been built since the page was drawn, so nothing was done.")
        named.delete(folder)
        return Outcome(f"Deleted the unfinished build of {storable(folder.name)}.")

    # A running job has its own bar, and asking whether it is building could take its lock from it.
    for name in () if is_busy() else named.unfinished_names(home):
        if is_collection(folder := home / name):
            continue
        shown = plain(storable(name))
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            if named.is_building(folder):
                st.markdown(f"**{shown}** is being built by another program.")
                continue
            st.container().markdown(
                f"The build of **{shown}** is unfinished. To resume it, build it again with the same name, "
                "files and features: the pictures already described are kept."
            )
            form = {**({} if settings.get("task") == "build" else ANOTHER_TASK), "task": "build"}
            settings.button("Resume…", f"resume-{hash(name)}", {**form, "name": storable(name)})
            label, title = "Delete the unfinished build", "Deleting an unfinished build"
            job_button(settings, label, title, partial(work, folder), folder, primary=False)


def add(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw the form that appends a source."""
    st.caption(
        "Pictures need no text, and texts no picture. They are encoded by the model as it is; "
        "what is already there is skipped."
    )
    source = SourceForm(settings, Waiting(target.path, collection.history.lineage))
    if not (encoder := collection.encoder).is_fetched():
        st.info(plain(f"Add first downloads {encoder.title} ({encoder.download_size}), once."))

    def work(progress: Progress) -> Outcome:
        with in_turn(progress):
            target.check_unchanged()
            changed = copy(collection)
            with source.read() as (path, reading):
                report = changed.add(path, progress=progress, **reading)
        message = f"Added {report.added:,} item(s) to {target.name}; {report.duplicates:,} already there."
        return Outcome(message, source.with_notes(report), EMPTY_FORMS)

    with st.container(key="after-uploads"):
        job_button(settings, "Add", f"Adding to {target.name}", work, target)


def retrain(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw the form that trains the stored model again."""
    st.caption(
        "Trains on the stored features, added items and their new words included. Other features are "
        "extracted from the original pictures, or else from the thumbnails. The items keep their ids."
    )
    offered = [name for name, kind in ENCODERS.items() if kind.reads_queries]
    with st.container(width=300):
        features = _choose_features(settings, offered, "The stored ones")
    _choose_model(settings, collection, with_new_features=features is not None)
    if _must_download(features):
        st.info(f"Retrain first downloads SigLIP ({PretrainedEncoder().download_size}), once.")

    def work(progress: Progress) -> Outcome:
        with in_turn(progress):
            target.check_unchanged()
            changed, encoder = copy(collection), settings.values.get("features")
            report = changed.retrain(encoder=encoder, progress=progress, **_chosen_model(settings))
        title, bits = changed.model.title, changed.model.n_bits
        return Outcome(f"Trained {title} with {bits} bits for {target.name}.", report, cleared("features"))

    job_button(settings, "Retrain", f"Retraining {target.name}", work, target)


def download(settings: Settings, target: Target, collection: Collection) -> None:
    """Draw the download of a whole collection."""
    st.caption(
        "One file with the thumbnails, texts, features and model. It opens on any machine, "
        "without the original pictures, and names no folder of this one."
    )
    download_button(
        "Download the collection",
        collection.zip_bytes,
        f"{target.name}.zip",
        "application/zip",
    )


def open_download(settings: Settings) -> None:
    """Draw the form that opens a downloaded collection."""
    visitor = current_visitor()
    with guarded_uploads():
        file = choose_upload(settings, "A downloaded collection", "zip", cleared("name"), type="zip")
    st.text(file.name if file else "")
    suggested = file.stem if file else ""
    settings.text("Name for it", "name", suggested)

    def work(progress: Progress) -> Outcome:
        assert file is not None
        name = settings.values.get("name", suggested).strip()
        with in_turn(progress):
            collection = Collection.open(file)
            if not visitor.is_host and getattr(collection.encoder, "model", DEFAULT_MODEL) != DEFAULT_MODEL:
                raise ValueError(
                    "This collection needs another pretrained model, which only the host can load."
                )
            # A zip can name any path as its source.
            (collection if visitor.is_host else collection.without_paths()).save(new_folder(visitor, name))
        return Outcome(f"Opened {name}.", then={**ANOTHER_COLLECTION, "collection": name})

    with st.container(key="after-uploads"):
        job_button(settings, "Open", "Opening", work, file, disabled=file is None)


def delete(settings: Settings, target: Target) -> None:
    """Draw the deletion of a collection, which may be a damaged one."""
    everyones = current_visitor().folder.parent

    def work(_: Progress) -> Outcome:
        folder = target.check_unchanged()
        close_target(target)
        named.delete(folder)
        forget_waiting(everyones, folder)  # its download, opened under its name, has its lineage
        return Outcome(f"Deleted {target.name}.", then={**ANOTHER_COLLECTION, "collection": None})

    # The tick agrees to delete this very state of the collection.
    state = hashlib.sha256(target.stamp.encode()).hexdigest()[:10]
    if settings.get("sure") not in (None, state):
        settings.refuse(
            "sure", f"{target.name} has changed since you ticked the box, so it is not ticked now."
        )
    sure = settings.tick(
        plain(f"Delete {target.name} for good. The files it was built from stay."), "sure", state
    )
    job_button(settings, "Delete", f"Deleting {target.name}", work, target, disabled=not sure)


def _choose_features(settings: Settings, names: list[str], otherwise: str) -> str | None:
    return settings.select(
        "Features",
        "features",
        [None, *names],
        None,
        format_func=lambda name: encoder_title(name) if name else otherwise,
    )


def _must_download(features: str | None) -> bool:
    return features == PretrainedEncoder.name and not PretrainedEncoder().is_fetched()


def _choose_model(settings: Settings, stored: Collection | None, *, with_new_features: bool = False) -> None:
    own_method = None if stored is None or with_new_features else method_name(stored.model)
    own_bits = stored.model.n_bits if stored else DEFAULT_BITS
    with st.container(horizontal=True, vertical_alignment="bottom"):
        method = settings.select(
            "Method",
            "method",
            METHODS if own_method else [None, *METHODS],
            own_method,
            format_func=lambda name: search_title(name) if name else "The best for these features",
            also=cleared("use_labels"),
        )
        settings.select("Bits", "bits", sorted({*_LENGTHS, own_bits}), own_bits)
        if method:
            choose_labels(settings, method, stored)


def _chosen_model(settings: Settings) -> dict[str, Any]:
    """Return that choice as arguments of `Collection.build` or `retrain`."""
    method, bits, labels = (settings.get(name) for name in ("method", "bits", "use_labels"))
    return {
        "method": method if method in METHODS else None,
        "bits": int(bits) if bits else None,
        "parameters": {"use_labels": labels == "on"} if labels else {},
    }


def check(settings: Settings, target: Target) -> None:
    """Draw both buttons. The collection is not opened, since it may be too damaged for that."""
    st.caption(
        "A check reads all of the collection. A repair rebuilds what is damaged from the other rows "
        "and the original files, keeps ids and settings, and says what it could not save."
    )
    settings.toggle("Repair without the originals, if they are not there", "without_sources", False)

    def work(progress: Progress, *, repair: bool) -> Outcome:
        with in_turn(progress):
            folder, goes_without = target.check_unchanged(), settings.get("without_sources") == "on"
            found = check_collection(folder, repair=repair, without_sources=goes_without, progress=progress)
        if not found.damage:
            return Outcome(f"{target.name} has no damage.")
        if not found.is_repaired:
            raise ValueError(f"It is damaged: {'; '.join(found.damage)}. Repair rebuilds what it can.")
        losses, rest = found.losses[:_MOST_LOSSES], " ".join(found.losses[_MOST_LOSSES:])
        ending = "but for the losses below" if losses else "and nothing was lost"
        return Outcome(f"Repaired {target.name}, {ending}.", Report(notes=[*losses, rest]))

    with st.container(horizontal=True):
        job_button(settings, "Check", f"Checking {target.name}", partial(work, repair=False), target)
        repairing = partial(work, repair=True)
        job_button(settings, "Repair", f"Repairing {target.name}", repairing, target, primary=False)


def coco_button(settings: Settings, then: Changes) -> None:
    """Draw the button that opens the collection "coco", or first makes it. `then` comes with the opening."""
    visitor, opened = current_visitor(), {**then, "collection": coco.NAME}

    def work(progress: Progress) -> Outcome:
        folder = new_folder(visitor, coco.NAME)
        table = coco.fetch_coco(progress=progress)
        with in_turn(progress):
            built = Collection.build(table, folder, progress=progress)
        assert built.report is not None
        message = f"Built {coco.NAME} from {built.n_pictures:,} photos and {len(built):,} captions."
        # The table is our own, so how its columns were read is no news.
        return Outcome(message, replace(built.report, layout=""), opened)

    if coco.NAME in offered_collections(visitor):
        settings.button("Open the real photos (coco)", "open-coco", opened)
    elif visitor.is_host:
        label = f"Get {coco.DEFAULT_PHOTOS:,} real photos ({coco.download_size()})"
        job_button(settings, label, "Getting real photos", work)
    else:
        st.caption("Whoever runs this app can add real photos, under Collections.")


def get_photos(settings: Settings, then: Changes) -> None:
    """Draw that button, and say where the photos come from."""
    st.markdown(
        "Everyday photos from [COCO](https://cocodataset.org) (Lin et al., ECCV 2014), spread over its 80 "
        "classes, with about five captions each. They become the collection **coco**, described by SIFT and "
        "LDA as in the papers."
    )
    st.caption(
        "They are downloaded from COCO's host, once; a cancelled download keeps its finished files. The "
        "captions and labels are the COCO Consortium's, under CC BY 4.0. Each photo is from Flickr and has "
        "its own licence, which is kept with it; many allow no commercial use."
    )
    coco_button(settings, then)
