"""What to offer when features that were learned from the collection can make nothing of a query."""

from functools import partial

import streamlit as st

from crossbits.collection import Collection
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.ui.app import page_link
from crossbits.ui.loading import load_everything
from crossbits.ui.state.collections import Target
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.jobs import start_download
from crossbits.ui.widgets.query import COLLECTIONS_OWN


def offer_siglip(settings: Settings, collection: Collection, reason: str, *, photos: bool = False) -> None:
    """Draw the way to SigLIP, if this visitor has one. `photos` offers real ones in place of the sample."""
    if not collection.corpus.encoder.has_vocabularies:
        return
    siglip, is_sample = PretrainedEncoder(), collection.path is None
    cost = "" if siglip.is_fetched() else f" (downloads {siglip.download_size})"
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="remedies"):
        st.caption(reason, width="content")
        if is_sample:
            start = partial(start_download, siglip)
            settings.button(f"Use SigLIP{cost}", "siglip", {"encoder": "siglip"}, start, type="primary")
        elif Target("", collection.path, "").can_change():
            retrain = {"task": "retrain", "features": "siglip"}
            page_link(settings, "collections", f"Describe this collection with SigLIP{cost}", retrain)
        if photos and is_sample:
            load_everything()
            from crossbits.ui.panels.public_data import coco_button  # which the first hits need not wait for

            coco_button(settings, cleared(*COLLECTIONS_OWN, "label", "folder", "bits", "encoder"))
