"""Say that an upload is unlike the collection's pictures, and offer the remedies."""

from functools import partial
from pathlib import Path

import streamlit as st

from crossbits.collection import Term
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.ui.app import page_link
from crossbits.ui.panels.public_data import coco_button
from crossbits.ui.panels.search import Result
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.jobs import start_download
from crossbits.ui.widgets.query import read_query


def show_if_unlike(settings: Settings, result: Result, upload: Path, *, is_sample: bool) -> None:
    """Draw the notice, where the features were learned from the collection and so know nothing else."""
    collection, found = result
    if not collection.encoder.has_vocabularies:
        return
    (part,) = read_query(collection, [Term(image=upload)]).parts
    if not collection.is_unlike(part.features, [hit.item for hit in found.hits]):
        return
    siglip = PretrainedEncoder()
    cost = (
        f"{siglip.download_size}, downloaded" if siglip.is_fetched() else f"downloads {siglip.download_size}"
    )
    with st.container(key="unlike", gap="xsmall"):
        st.warning(
            "Your picture is unlike anything in this collection, so these hits mean little. SIFT matches "
            "shapes and colours, not subjects. SigLIP knows subjects.",
            icon=":material/info:",
        )
        with st.container(horizontal=True, vertical_alignment="center"):
            if is_sample:
                start = partial(start_download, siglip)
                settings.button(
                    f"Use SigLIP ({cost})", "siglip", {"encoder": "siglip"}, start, type="primary"
                )
            else:
                build = {"task": "build", "features": "siglip"}
                page_link(settings, "collections", f"Build it again with SigLIP ({cost})", build)
            if settings.get("collection") != "coco":
                coco_button(settings, cleared("label", "folder", "like", "picture", "bits", "encoder"))
