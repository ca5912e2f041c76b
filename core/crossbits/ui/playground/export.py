"""Take a playground model away: to the search page, or as files with the code that trains it again."""

import io
import zipfile

import numpy as np
import streamlit as st

import crossbits
from crossbits import baselines
from crossbits.collection import model_bytes
from crossbits.ui.app import last_query, page_link
from crossbits.ui.playground.runs import Run, kept_rows
from crossbits.ui.search.controls import PLAYGROUND
from crossbits.ui.shared.messages import download_button
from crossbits.ui.shared.methods import SETUP_SETTINGS
from crossbits.ui.shared.settings import Settings

_PROGRAM = """\
from pathlib import Path

import numpy as np
from crossbits import evaluation
from {home} import {kind}

training, held_out = (np.load(Path(__file__).with_name(name)) for name in ("training.npz", "held_out.npz"))
both = {{name: np.concatenate([training[name], held_out[name]]) for name in training}}
data = evaluation.Dataset([{views}], both.get("labels"), both["groups"], view_names={view_names!r})
split = evaluation.Split(*(np.flatnonzero(both[name]) for name in ("train", "database", "test")), seed={seed})

# Or, without training: crossbits.load_model("model.npz")
model = evaluation.fit_on({kind}({arguments}), data, split)

for queries in ("held-out", "training"):
    for one in evaluation.score(model, data, split, {protocol!r}, on_training=queries == "training"):
        what = f"{{one.direction}}, {{queries}} {{one.metric}}, {{one.protocol}}"
        print(f"{{what}}: {{one.value:.3f}} (chance {{one.chance:.2f}})")
"""


def _program(trained: Run, protocol: str) -> str:
    """Return a program that trains the same model from the downloaded data, and prints the page's scores."""
    kind, data = type(trained.model), trained.inputs.data
    defaults = kind().get_params() | {"n_bits": None}  # so that the length is always written
    parameters = trained.model.get_params().items()
    public = (module.__name__ for module in (crossbits, baselines) if kind.__name__ in module.__all__)
    return _PROGRAM.format(
        home=next(public, kind.__module__),
        kind=kind.__name__,
        arguments=", ".join(f"{name}={value!r}" for name, value in parameters if value != defaults[name]),
        views=", ".join(f'both["view{view}"]' for view in range(len(data.views))),
        view_names=list(data.view_names),
        seed=trained.split.seed,
        protocol=protocol,
    )


def bundle(trained: Run, protocol: str) -> bytes:
    """Return a zip of the model, its training and held-out items, and that program."""
    data, split, buffer = trained.inputs.data, trained.split, io.BytesIO()
    arrays: dict[str, np.ndarray] = {f"view{view}": rows for view, rows in enumerate(data.views)}
    arrays["groups"] = data.group_ids
    if data.labels is not None:
        arrays["labels"] = data.labels
    for name in ("train", "database", "test"):
        arrays[name] = np.isin(np.arange(len(data)), getattr(split, name))
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.npz", model_bytes(trained.model))
        for name, rows in (("training.npz", kept_rows(data, split)), ("held_out.npz", split.test)):
            with archive.open(name, "w") as file:
                np.savez(file, allow_pickle=False, **{key: values[rows] for key, values in arrays.items()})
        archive.writestr("reproduce.py", _program(trained, protocol))
    return buffer.getvalue()


def show_export(settings: Settings, trained: Run, protocol: str) -> None:
    """Draw the program, the download, and the way to the search page."""
    st.code(_program(trained, protocol), wrap_lines=True)
    with st.container(horizontal=True):
        label = "Download the model, its data and this code"
        download_button(label, lambda: bundle(trained, protocol), "crossbits-model.zip", "application/zip")
        if trained.inputs.paired:
            setup = {name: value for name, value in settings.values.items() if name in SETUP_SETTINGS}
            values = {"method": PLAYGROUND, "trained": trained.setup.method, **setup}
            typed_here = {"q": words} if (words := settings.get("q")) else {}
            values |= last_query(settings, "search") or typed_here
            page_link(settings, "search", "Use on the search page", values)
