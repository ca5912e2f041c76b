"""Say that an upload is unlike the collection's pictures, and offer the remedies."""

from functools import partial
from pathlib import Path

import numpy as np
import streamlit as st

from crossbits.collection import PICTURES, Corpus, Likeness, Term
from crossbits.features.pretrained import PretrainedEncoder
from crossbits.ui.app import page_link
from crossbits.ui.loading import load_everything
from crossbits.ui.panels.search import Result
from crossbits.ui.state.url import Settings, cleared
from crossbits.ui.widgets.jobs import start_download
from crossbits.ui.widgets.query import described_query


def show_if_unlike(settings: Settings, result: Result, upload: Path, *, is_sample: bool) -> None:
    """Draw the notice, where the features were learned from the collection and so know nothing else."""
    corpus = result.collection.corpus
    if not corpus.encoder.has_vocabularies:
        return
    (part,) = described_query(corpus, [Term(image=upload)]).parts
    pictured = np.array(
        [hit.item for hit in result.found.hits if corpus.described[PICTURES, hit.item]], np.intp
    )
    if not _likeness(corpus.key, corpus).is_unlike(part.features, corpus.features(PICTURES, pictured)):
        return
    load_everything()
    from crossbits.ui.panels.public_data import coco_button  # which the first hits need not wait for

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


@st.cache_resource(max_entries=4, show_spinner=False)
def _likeness(key: str, _corpus: Corpus) -> Likeness:
    return Likeness.of(_corpus)
