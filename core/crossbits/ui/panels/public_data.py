"""Real photos from COCO, as a collection. Nothing is downloaded until the host asks."""

from dataclasses import replace

import streamlit as st

from crossbits.collection import Collection
from crossbits.datasets import coco
from crossbits.ui.state.collections import new_folder, offered_collections
from crossbits.ui.state.jobs import Outcome, in_turn
from crossbits.ui.state.url import Changes, Settings
from crossbits.ui.state.visitors import current_visitor
from crossbits.ui.widgets.jobs import job_button
from crossbits.utils.progress import Progress


def coco_button(settings: Settings, then: Changes) -> None:
    """Draw the button that opens the collection "coco", or first makes it. `then` comes with the opening."""
    visitor, opened = current_visitor(), {**then, "collection": coco.NAME}

    def work(progress: Progress) -> Outcome:
        folder = new_folder(visitor, coco.NAME)
        table = coco.fetch_coco(progress=progress)
        with in_turn(progress):
            built = Collection.build(table, folder, progress=progress)
        assert built.report is not None
        message = f"Built {coco.NAME} from {built.corpus.n_pictures:,} photos and {len(built):,} captions."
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
