"""The forms that make, change and move collections. Each change is a job that calls the library.

A job reads its form's settings when it starts, since a quick visitor clicks before the page is drawn again.
It changes a copy of the `Collection` object, since all visitors share the open one.
"""

from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from crossbits import Collection
from crossbits.collection import DEFAULT_BITS, NeedsDownload, Report, check_collection, is_collection, named
from crossbits.datasets import coco
from crossbits.features.pretrained import DEFAULT_MODEL, PretrainedEncoder
from crossbits.features.registry import ENCODERS
from crossbits.hashing.registry import METHODS, method_name
from crossbits.ui.collections import browse, sources
from crossbits.ui.shared.collections import Target, close_target, new_folder, offered_collections
from crossbits.ui.shared.job_controls import is_busy, job_button
from crossbits.ui.shared.jobs import Outcome, Question, in_turn
from crossbits.ui.shared.messages import download_button, plain, valid_unicode
from crossbits.ui.shared.methods import choose_labels, search_title
from crossbits.ui.shared.settings import Changes, Settings, cleared
from crossbits.ui.shared.uploads import PendingUploads, choose_upload, delete_pending, digest
from crossbits.ui.shared.viewer import OPEN
from crossbits.ui.shared.visitors import current_visitor
from crossbits.utils.messages import Progress

_FORM_SETTINGS = ("name", "features", "method", "bits", "use_labels", "zip", "sure", "without_sources")
EMPTY_FORMS = cleared(*_FORM_SETTINGS, *sources.SOURCE_SETTINGS, *sources.SYNC_SETTINGS)
ANOTHER_TASK = EMPTY_FORMS | cleared("page", OPEN)
ANOTHER_COLLECTION = ANOTHER_TASK | cleared("task", "filter", "each", *browse.TICKS)
_LENGTHS = (16, 32, 64, 128, 256)
_MOST_LOSSES = 50  # that get a note each; the rest share one


def build(settings: Settings) -> None:
    settings.text("Name", "name", placeholder="holiday photos")
    uploads = PendingUploads()
    sources.choose_source(settings, uploads)
    must_download = _choose_training(settings, None)
    st.caption(
        "SIFT and LDA, plain or extended, need captions. SigLIP understands photos far better and needs "
        f"none; the first build with it downloads {PretrainedEncoder().download_size}."
    )

    def run(progress: Progress) -> Outcome:
        name = settings.values.get("name", "").strip()
        training = _training_arguments(settings)
        try:
            with sources.chosen_source(settings, uploads) as (source, reading), in_turn(progress):
                folder = new_folder(uploads.visitor, name)
                built = Collection.build(source, folder, progress=progress, **reading, **training)
        except NeedsDownload as cause:
            question = f"Nothing was built yet. {cause} To go on, choose “Download and build”."
            raise Question(question, {"features": "siglip"}) from cause
        assert built.report is not None
        message = f"Built {name} with {built.report.added:,} items."
        return Outcome(message, uploads.with_notes(built.report), ANOTHER_COLLECTION | {"collection": name})

    with st.container(key="after-uploads"):
        job_button(settings, "Download and build" if must_download else "Build", "Building", run)


def unfinished_builds(settings: Settings) -> None:
    """List this visitor's builds that have not ended, each with the ways to resume and to delete it."""
    home = current_visitor().collections

    def run(folder: Path, _: Progress) -> Outcome:
        if is_collection(folder):  # which `delete` would take too
            raise ValueError(f"{folder.name} has been built since the page was drawn, so nothing was done.")
        named.delete(folder)
        return Outcome(f"Deleted the unfinished build of {folder.name}.")

    # A running job has its own bar, and asking whether it is building could take its lock from it.
    for name in () if is_busy() else named.unfinished_names(home):
        if is_collection(folder := home / name):
            continue
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            if named.is_building(folder):
                st.markdown(f"**{plain(name)}** is being built by another program.")
                continue
            st.container().markdown(
                f"The build of **{plain(name)}** is unfinished. To resume it, build it again with the same "
                "name, files and features: the features already extracted are kept."
            )
            form = {} if settings.get("task") == "build" else ANOTHER_TASK | {"task": "build"}
            settings.button("Resume…", f"resume-{hash(name)}", form | {"name": valid_unicode(name)})
            label, title = "Delete the unfinished build", "Deleting an unfinished build"
            job_button(settings, label, title, partial(run, folder), folder, type="secondary")


def add(settings: Settings, target: Target, collection: Collection) -> None:
    st.caption(
        "Pictures need no text, and texts no picture. They are encoded by the model as it is; "
        "what is already there is skipped."
    )
    uploads = PendingUploads(target.path, collection.history.lineage)
    sources.choose_source(settings, uploads)
    if not (encoder := collection.encoder).is_fetched():
        st.info(plain(f"Add first downloads {encoder.title} ({encoder.download_size}), once."))

    def run(progress: Progress) -> Outcome:
        with in_turn(progress):
            target.check_unchanged()
            with sources.chosen_source(settings, uploads) as (source, reading):
                report = copy(collection).add(source, progress=progress, **reading)
        message = f"Added {report.added:,} item(s) to {target.name}; {report.duplicates:,} already there."
        return Outcome(message, uploads.with_notes(report), EMPTY_FORMS)

    with st.container(key="after-uploads"):
        job_button(settings, "Add", f"Adding to {target.name}", run, target)


def retrain(settings: Settings, target: Target, collection: Collection) -> None:
    st.caption(
        "Trains on the stored features, added items and their new words included. Other features are "
        "extracted from the original pictures, or else from the thumbnails. The items keep their ids."
    )
    must_download = _choose_training(settings, collection)
    if must_download:
        st.info(f"Retrain first downloads SigLIP ({PretrainedEncoder().download_size}), once.")

    def run(progress: Progress) -> Outcome:
        with in_turn(progress):
            target.check_unchanged()
            changed = copy(collection)
            report = changed.retrain(progress=progress, **_training_arguments(settings))
        message = f"Trained {changed.model.title} with {changed.n_bits} bits for {target.name}."
        return Outcome(message, report, cleared("features"))

    job_button(settings, "Retrain", f"Retraining {target.name}", run, target)


def _choose_training(settings: Settings, stored: Collection | None) -> bool:
    """Draw the features, method and bits of a build or a retraining. Return whether they need a download."""
    is_new = stored is None
    encoders: dict[str | None, str] = {None: "The best for this source" if is_new else "The stored ones"}
    encoders |= {name: kind.title for name, kind in ENCODERS.items() if is_new or kind.reads_queries}
    features = settings.select("Features", "features", encoders, None, width=300)
    own_method = None if stored is None or features else method_name(stored.model)
    own_bits = DEFAULT_BITS if stored is None else stored.n_bits
    methods: dict[str | None, str] = {} if own_method else {None: "The best for these features"}
    methods |= {name: search_title(name) for name in METHODS}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        method = settings.select("Method", "method", methods, own_method, also=cleared("use_labels"))
        settings.select("Bits", "bits", sorted({*_LENGTHS, own_bits}), own_bits)
        if method:
            choose_labels(settings, method, stored, "use_labels", "Learn from the labels")
    return features == PretrainedEncoder.name and not PretrainedEncoder().is_fetched()


def _training_arguments(settings: Settings) -> dict[str, Any]:
    method, bits, labels = (settings.get(name) for name in ("method", "bits", "use_labels"))
    return {
        "encoder": settings.get("features"),
        "method": method if method in METHODS else None,
        "bits": int(bits) if bits else None,
        "parameters": {"use_labels": labels == "on"} if labels else {},
    }


def download(settings: Settings, target: Target, collection: Collection) -> None:
    st.caption(
        "One file with the thumbnails, texts, features and model. It opens on any machine, "
        "without the original pictures, and names no folder of this one."
    )
    download_button("Download the collection", collection.zip_bytes, f"{target.name}.zip", "application/zip")


def open_download(settings: Settings) -> None:
    visitor = current_visitor()
    with sources.guarded_uploads():
        file = choose_upload(settings, "A downloaded collection", "zip", cleared("name"), type="zip")
    st.text(file.name if file else "")
    suggested = file.stem if file else ""
    settings.text("Name for it", "name", suggested)

    def run(progress: Progress) -> Outcome:
        assert file is not None
        name = settings.values.get("name", suggested).strip()
        with in_turn(progress):
            collection = Collection.open(file)
            if not visitor.is_host and getattr(collection.encoder, "model", DEFAULT_MODEL) != DEFAULT_MODEL:
                raise ValueError("It needs another pretrained model, which only the host can load.")
            # A zip can name any path as its source.
            (collection if visitor.is_host else collection.without_paths()).save(new_folder(visitor, name))
        return Outcome(f"Opened {name}.", then=ANOTHER_COLLECTION | {"collection": name})

    with st.container(key="after-uploads"):
        job_button(settings, "Open", "Opening", run, file, disabled=file is None)


def delete(settings: Settings, target: Target) -> None:
    """Draw the deletion of a collection, which is not opened, since it may be damaged."""
    visitors_root = current_visitor().folder.parent

    def run(_: Progress) -> Outcome:
        folder = target.check_unchanged()
        close_target(target)
        named.delete(folder)
        delete_pending(visitors_root, folder)  # its download, opened under its name, has its lineage
        return Outcome(f"Deleted {target.name}.", then=ANOTHER_COLLECTION | {"collection": None})

    state = digest(target.stamp)  # the tick agrees to delete this very state of the collection
    if settings.get("sure") not in (None, state):
        settings.refuse("sure", f"{target.name} has changed since you ticked the box, so tick it again.")
    label = plain(f"Delete {target.name} for good. The files it was built from stay.")
    is_sure = settings.tick(label, "sure", state)
    job_button(settings, "Delete", f"Deleting {target.name}", run, target, disabled=not is_sure)


def check(settings: Settings, target: Target) -> None:
    """Draw the check and the repair of a collection, which is not opened, since it may be damaged."""
    st.caption(
        "A check reads all of the collection. A repair rebuilds what is damaged from the other rows "
        "and the original files, keeps ids and settings, and says what it could not save."
    )
    settings.toggle("Repair without the originals, if they are not there", "without_sources", False)

    def run(repair: bool, progress: Progress) -> Outcome:
        with in_turn(progress):
            folder = target.check_unchanged()
            without = settings.get("without_sources") == "on"
            result = check_collection(folder, repair=repair, without_sources=without, progress=progress)
        if not result.damage:
            return Outcome(f"{target.name} has no damage.")
        if not result.is_repaired:
            raise ValueError(f"It is damaged: {'; '.join(result.damage)}. Repair rebuilds what it can.")
        notes = [*result.losses[:_MOST_LOSSES], " ".join(result.losses[_MOST_LOSSES:])]
        ending = "but for the losses below" if result.losses else "and nothing was lost"
        return Outcome(f"Repaired {target.name}, {ending}.", Report(notes=notes))

    with st.container(horizontal=True):
        job_button(settings, "Check", f"Checking {target.name}", partial(run, False), target)
        title = f"Repairing {target.name}"
        job_button(settings, "Repair", title, partial(run, True), target, type="secondary")


def get_photos(settings: Settings) -> None:
    st.markdown(
        "Everyday photos from [COCO](https://cocodataset.org) (Lin et al., ECCV 2014), spread over its 80 "
        "classes, with about five captions each. They become the collection **coco**, with SIFT and LDA "
        "features as in the papers."
    )
    st.caption(
        "They are downloaded from COCO's host, once; a cancelled download keeps its finished files. The "
        "captions and labels are the COCO Consortium's, under CC BY 4.0. Each photo is from Flickr and has "
        "its own licence, which is kept with it; many allow no commercial use."
    )
    coco_button(settings, ANOTHER_COLLECTION)


def coco_button(settings: Settings, also: Changes) -> None:
    """Draw the button that opens the collection "coco", or first makes it. `also` comes with the opening."""
    visitor = current_visitor()
    opened = {**also, "collection": coco.NAME}

    def run(progress: Progress) -> Outcome:
        folder = new_folder(visitor, coco.NAME)
        table = coco.fetch_coco(progress=progress)
        with in_turn(progress):
            built = Collection.build(table, folder, progress=progress)
        assert built.report is not None
        message = f"Built {coco.NAME} from {built.n_pictures:,} photos and {len(built):,} captions."
        # The table is our own, so there is no need to say how its columns were read.
        return Outcome(message, replace(built.report, layout=""), opened)

    if coco.NAME in offered_collections(visitor):
        settings.button("Open the real photos (coco)", "open-coco", opened)
    elif visitor.is_host:
        label = f"Get {coco.DEFAULT_PHOTOS:,} real photos ({coco.SIZE})"
        job_button(settings, label, "Getting real photos", run)
    else:
        st.caption("Whoever runs this app can add real photos, under Collections.")
