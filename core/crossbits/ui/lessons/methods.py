"""The lessons on the methods: UCMFH, SCMFH, KCMFH and PLMH."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from numpy.typing import NDArray

from crossbits import KCMFH, PLMH, SCMFH, UCMFH
from crossbits.collection import TEXTS, Collection
from crossbits.evaluation import lipschitz_errors
from crossbits.hashing.cmfh import reference as cmfh
from crossbits.hashing.plmh import reference
from crossbits.ui.lessons.common import LessonText, lesson_inputs, lesson_run
from crossbits.ui.playground.controls import stops
from crossbits.ui.playground.data import toy_inputs
from crossbits.ui.playground.run_map import Plane
from crossbits.ui.playground.runs import Run
from crossbits.ui.shared.cards import GREY, MINUS, PLUS, SERIES, SYMBOLS
from crossbits.ui.shared.charts import figure, heat_map, histograms, lines, point_trace, show
from crossbits.ui.shared.settings import Settings
from crossbits.utils.arrays import Matrix

_COLUMNS_SHOWN = 64
_PLMH_BITS = 8


def ucmfh_terms(model: UCMFH, views: list[Matrix]) -> dict[str, float]:
    """Return the three terms of Eq. 9, each summed over views of weight 1."""
    latent, terms = model.latent(views), {"rebuilding": 0.0, "embedding": 0.0, "penalty": 0.0}
    for view, (basis, embedding) in enumerate(zip(model.bases_, model.embeddings_, strict=True)):
        features = model.preprocess(views[view], view)
        terms["rebuilding"] += cmfh.squared(features - latent @ basis)
        terms["embedding"] += model.mu * cmfh.squared(latent - features @ embedding)
        terms["penalty"] += model.gamma * sum(map(cmfh.squared, (basis, embedding, latent)))
    return terms


def ucmfh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show the factorisation and the bi-Lipschitz errors."""
    trained = lesson_run(lesson_inputs(collection), "ucmfh")
    model, views = trained.model, [rows[trained.split.train] for rows in trained.inputs.data.views]
    assert isinstance(model, UCMFH)
    facts = {"objective": model.objective_[-1], "n_items": len(views[0]), "n_steps": len(model.objective_)}
    lesson.show("opening", **ucmfh_terms(model, views), **model.get_params(), **facts)
    view = settings.segments("View", "view", (0, 1), 1, format_func=("Pictures", "Texts").__getitem__)
    features, latent, basis = model.preprocess(views[view], view), model.latent(views), model.bases_[view]
    explained = 1 - cmfh.squared(features - latent @ basis) / (cmfh.squared(features) or 1)
    lesson.show("factors", n_bits=model.n_bits, explained=explained)
    rows, columns = _by_class(trained), np.argsort(-features.var(axis=0))[:_COLUMNS_SHOWN]
    reach = float(np.quantile(np.abs(features[:, columns]), 0.98))
    _show_in_columns(
        ("$X$, the features", heat_map(features[np.ix_(rows, columns)], "feature", "item", reach)),
        ("$\\approx V$, shared", heat_map(latent[rows], "bit", "item")),
        ("$\\times\\ U$, this view's", heat_map(basis[:, columns], "feature", "bit")),
        ("$= VU$, rebuilt", heat_map(latent[rows] @ basis[:, columns], "feature", "item", reach)),
    )

    errors = lipschitz_errors(model, views, n_pairs=2_000)[view]
    lesson.show("lipschitz", **{name: np.median(values) for name, values in vars(errors).items()})
    series = {"ε₁": errors.epsilon1, "ε₂": errors.epsilon2, "distance in V": errors.latent_distances}
    show(histograms(series, "size", "share of pairs"), "lipschitz")
    lesson.show_code(cmfh.ucmfh, cmfh.update_V, cmfh.update_U, cmfh.update_W, cmfh.fit, cmfh.encode)


def scmfh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show one class's margins."""
    inputs, explanation = lesson_inputs(collection, needs_labels=True), st.container()
    left, right = st.columns(2)
    with right:
        mu = settings.slider("mu", "mu", stops("scmfh", "mu")[1:], 1.0)
    trained = lesson_run(inputs, "scmfh", mu=mu)
    model = trained.model
    assert isinstance(model, SCMFH) and inputs.paired and inputs.data.labels is not None
    # Only the classes with training items have a classifier, and only labelled items pay a loss.
    labels = inputs.data.labels[trained.split.train]
    names = np.array(inputs.paired.label_names)[labels.any(axis=0)].tolist()
    members = labels[np.ix_(labels.any(axis=1), labels.any(axis=0))]
    scores = model.latent_[labels.any(axis=1)] @ model.svm_weights_.T + model.svm_bias_
    slack = np.maximum(0, 1 - np.where(members, scores, -scores))
    terms = {"hinge": mu * slack.sum(), "penalty": mu * model.C * cmfh.squared(model.svm_weights_)}
    terms |= {"factorisation": model.objective_[-1] - sum(terms.values()), "objective": model.objective_[-1]}
    with explanation:
        lesson.show("opening", **model.get_params(), **terms, n_items=len(labels), n_classes=len(names))
    with left:
        chosen = names.index(settings.select("Class", "class", names, names[members.sum(axis=0).argmax()]))
    # The hash functions give V centred and rotated.
    reached = trained.held_out[TEXTS] @ model.rotation_.T + model.latent_.mean(axis=0)
    held_out = reached @ model.svm_weights_[chosen] + model.svm_bias_[chosen]
    belongs = inputs.data.labels[trained.split.test, inputs.paired.label_names.index(names[chosen])]
    show(_margins((scores[:, chosen], members[:, chosen]), (held_out, belongs)), "margins")
    lesson.show("margins", clear=np.mean(slack[:, chosen] < 1e-3))
    lesson.show_code(cmfh.scmfh, cmfh.update_classifiers, cmfh.update_row, cmfh.fit, cmfh.encode)


def _margins(*rows: tuple[Matrix, NDArray[np.bool_]]) -> go.Figure:
    """Return a classifier's margin under the (scores, members) of training items and of held-out texts."""
    rng, traces = np.random.default_rng(0), []
    for row, (scores, belongs) in enumerate(rows):
        points = np.column_stack([scores, rng.uniform(-0.35, 0.35, len(scores)) - row])
        for name, chosen, i in (("other classes", ~belongs, 1), ("this class", belongs, 0)):
            marker = {"size": 6, "opacity": 0.6, "color": SERIES[i], "symbol": SYMBOLS[i]}
            traces.append(point_trace(points[chosen], marker, name=name, showlegend=not row, hoverinfo="x"))
    axis = {"tickvals": [0, -1], "ticktext": ["training", "held-out texts"], "showgrid": False}
    drawn = figure(traces, "the classifier's score, w·v + b", height=300, yaxis={**axis, "zeroline": False})
    return drawn.add_vrect(-1, 1, fillcolor=GREY, opacity=0.2, line={"width": 0}, layer="below")


def kcmfh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show the codewords, and the codes around them."""
    inputs, explanation = lesson_inputs(collection, needs_labels=True), st.container()
    detail = settings.slider("Detail", "detail", stops("kcmfh", "detail"), 0.5)
    trained = lesson_run(inputs, "kcmfh", detail=detail)
    model = trained.model
    assert isinstance(model, KCMFH)
    with explanation:
        counts = {"n_items": len(model.codes_), "n_classes": len(model.class_codes_)}
        lesson.show("opening", **model.get_params(), **counts, n_codes=len(np.unique(model.codes_, axis=0)))
    signs = 2.0 * np.unpackbits(model.codes_[_by_class(trained)], axis=1, count=model.n_bits) - 1
    _show_in_columns(
        ("The codewords", heat_map(model.class_codes_, "bit", "class", 1.0, height=320)),
        ("Items' codes, sorted by class", heat_map(signs, "bit", "item", 1.0, height=320)),
    )


def plmh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Set local boundaries against one global line, and replay the re-weighting."""
    explanation, (left, right) = st.container(), st.columns(2)
    with left:
        n_anchors = settings.slider("Anchors", "anchors", (2, 3, 5, 10, 20, 50), 20)
    with right:
        bit = settings.slider("Bit", "bit", range(1, _PLMH_BITS + 1), 1)
    with explanation:
        lesson.show("opening", n_anchors=n_anchors)
    titles = {1: "One anchor: a global line", n_anchors: f"{n_anchors} anchors: local boundaries"}
    for (count, title), column in zip(titles.items(), st.columns(2), strict=True):
        trained = lesson_run(toy_inputs("rings"), "plmh", n_bits=_PLMH_BITS, n_anchors=count)
        score = trained.scores("unseen")[0]
        caption = f"Unseen {score.metric} {score.value:.2f}; chance {score.chance:.2f}."
        with column:
            show(toy_plane(trained, 0, bit - 1), title, title, f"Blue is −1, orange +1. {caption}")

    model = trained.model
    assert isinstance(model, PLMH)
    wrong = dict(zip(("similar", "dissimilar"), model.violations_.T, strict=True))
    at_this_bit = {kind: shares[bit - 1] for kind, shares in wrong.items()}
    lesson.show("objective", bit=bit, rho=model.objective_[bit - 1], **at_this_bit)
    before, after = (model.pair_weights(_by_class(trained, 60), done) for done in (bit - 1, bit))
    weights = heat_map(after, "second view", "first view", float(np.abs(after).max()))
    gains = heat_map(after - before, "second view", "first view")
    series = {kind: (range(1, _PLMH_BITS + 1), shares) for kind, shares in wrong.items()}
    _show_in_columns(
        (f"Weights after bit {bit}", weights, "Orange pairs should agree, blue ones should not."),
        (f"What bit {bit} added", gains, "Only the pairs that it got wrong."),
        ("Pairs that each bit gets wrong", lines(series, "bit", "share of pairs")),
    )
    features = reference.k_median, reference.local_coding, reference.lift
    training = reference.intra_similarity, reference.inter_similarity, reference.plmh, reference.one_bit
    lesson.show_code(reference.fit, reference.encode, *features, *training)


def toy_plane(trained: Run, view: int, bit: int) -> go.Figure:
    """Return a two-dimensional view's training items over the two sides of one bit, with any anchors."""
    plane = Plane(trained, view)
    parts, values = plane.json(), plane.grids(trained.model.project)[bit].astype(np.float32)
    places = np.linspace(0, 1, len(values))
    sides = {
        "type": "contour",
        "x": places,
        "y": places,
        "z": values,
        "zmin": -0.5,
        "zmax": 0.5,
        "opacity": 0.45,
    }
    style = {"colorscale": [[0, MINUS], [1, PLUS]], "contours": {"start": 0, "end": 0, "size": 1}}
    traces = [{**sides, **style, "showscale": False, "showlegend": False, "hoverinfo": "skip"}]
    points = np.array(parts["points"])
    classes = np.array(trained.inputs.classes(trained.split.train[plane.items]))
    for name, colour, symbol in zip(np.unique(classes), SERIES, SYMBOLS, strict=False):
        # Without the outline, blue points vanish on the blue side.
        marker = {"size": 6, "color": colour, "symbol": symbol, "line": {"color": "#222", "width": 0.5}}
        traces.append(point_trace(points[classes == name], marker, name=name, hoverinfo="name"))
    if parts["anchors"]:
        marker = {"size": 11, "symbol": "star", "color": "white", "line": {"color": "black", "width": 1}}
        traces.append(point_trace(np.array(parts["anchors"]), marker, name="anchors", hoverinfo="name"))
    xaxis = {"showticklabels": False, "showgrid": False, "zeroline": False, "constrain": "domain"}
    yaxis = {**xaxis, "scaleanchor": "x", "scaleratio": parts["sides"][1] / parts["sides"][0]}
    return figure(traces, parts["x"], parts["y"], height=360, showlegend=True, xaxis=xaxis, yaxis=yaxis)


def _by_class(trained: Run, most: int = 120) -> NDArray[np.intp]:
    """Return some places among the training items, sorted by class."""
    order = np.argsort(trained.inputs.classes(trained.split.train), kind="stable")
    return order[:: len(order) // most + 1]


def _show_in_columns(*panels: tuple[str, go.Figure, *tuple[str, ...]]) -> None:
    """Draw each (title, figure), and any caption after those."""
    for (title, drawn, *caption), column in zip(panels, st.columns(len(panels)), strict=True):
        with column:
            show(drawn, title, title, *caption)
