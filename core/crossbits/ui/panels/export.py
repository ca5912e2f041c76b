"""Take a playground model away: to the search page, or as files with the code that trains it again."""

import io
import zipfile
from typing import Any

import numpy as np
import streamlit as st

import crossbits
from crossbits import baselines
from crossbits.collection import model_bytes
from crossbits.ui.app import page_link
from crossbits.ui.panels.search import PLAYGROUND
from crossbits.ui.state.runs import Run
from crossbits.ui.state.url import Settings
from crossbits.ui.widgets.controls import SETUP_SETTINGS


def python_lines(trained: Run) -> str:
    """Return a program that trains the same model from the downloaded data."""
    kind, data = type(trained.model), trained.inputs.data
    defaults = kind().get_params()
    changed = {
        name: value
        for name, value in trained.model.get_params().items()
        if value != defaults[name] or name == "n_bits"
    }
    arguments = ", ".join(f"{name}={value!r}" for name, value in changed.items())
    public = (module.__name__ for module in (crossbits, baselines) if kind.__name__ in module.__all__)
    home = next(public, kind.__module__)
    views = ", ".join(f'data["view{view}"]' for view in range(len(data.views)))
    labels = "" if data.labels is None else ', data["labels"]'
    return (
        f"import numpy as np\nfrom {home} import {kind.__name__}\n\n"
        'data = np.load("training.npz")\n'
        f"model = {kind.__name__}({arguments})\n"
        f"model.fit([{views}]{labels})\n"
        'codes = model.encode(data["view0"], view=0)\n'
        '# Or, without training: crossbits.load_model("model.npz")\n'
    )


def bundle(trained: Run) -> bytes:
    """Return a zip of the model, its training data and that program."""
    arrays: dict[str, Any] = {f"view{view}": rows for view, rows in enumerate(trained.training_views())}
    if (labels := trained.inputs.data.labels) is not None:
        arrays["labels"] = labels[trained.split.train]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.npz", model_bytes(trained.model))
        with archive.open("training.npz", "w") as file:
            np.savez(file, allow_pickle=False, **arrays)
        archive.writestr("reproduce.py", python_lines(trained))
    return buffer.getvalue()


def show_export(settings: Settings, trained: Run) -> None:
    """Draw the program, the download, and the way to the search page."""
    st.code(python_lines(trained), wrap_lines=True)
    with st.container(horizontal=True):
        st.download_button(
            "Download the model, its data and this code",
            lambda: bundle(trained),
            "crossbits-model.zip",
            "application/zip",
            icon=":material/download:",
            on_click="ignore",
        )
        if trained.inputs.paired:
            setup = {name: value for name, value in settings.values.items() if name in SETUP_SETTINGS}
            values = {"method": PLAYGROUND, "trained": trained.setup.method, **setup}
            page_link(settings, "search", "Use on the search page", values)
