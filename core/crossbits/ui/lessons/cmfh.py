"""The lessons on the CMFH family."""

import numpy as np
import streamlit as st

from crossbits.collection import TEXTS, Collection
from crossbits.evaluation import lipschitz_errors
from crossbits.hashing.cmfh import reference
from crossbits.hashing.cmfh.kcmfh import KCMFH
from crossbits.hashing.cmfh.scmfh import SCMFH
from crossbits.hashing.cmfh.ucmfh import UCMFH
from crossbits.ui.lessons.common import LESSON_BITS, LessonText, by_class, labelled, paired
from crossbits.ui.playground.controls import stops
from crossbits.ui.playground.figures import margins
from crossbits.ui.playground.runs import Setup, run
from crossbits.ui.shared.charts import heat_map, histograms, show
from crossbits.ui.shared.settings import Settings

_COLUMNS_SHOWN = 64
_END_TO_END = reference.fit, reference.encode


def ucmfh_terms(model: UCMFH, views: list[np.ndarray]) -> dict[str, float]:
    """Return the three terms of Eq. 9, each summed over views of weight 1."""
    latent, terms = model.latent(views), []
    for view, (rows, basis, embedding) in enumerate(zip(views, model.bases_, model.embeddings_, strict=True)):
        features = model.preprocess(rows, view)
        rebuilding = np.sum((features - latent @ basis) ** 2)
        misfit = np.sum((latent - features @ embedding) ** 2)
        size = sum(np.sum(factor**2) for factor in (basis, embedding, latent))
        terms.append((rebuilding, model.mu * misfit, model.gamma * size))
    return dict(
        zip(("rebuilding", "embedding", "penalty"), np.array(terms).sum(axis=0).tolist(), strict=True)
    )


def ucmfh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show the factorisation and the bi-Lipschitz errors."""
    trained = run(paired(collection), Setup("ucmfh", {"n_bits": LESSON_BITS}))
    model, views = trained.model, trained.training_views()
    assert isinstance(model, UCMFH)
    lesson.show(
        "opening",
        **ucmfh_terms(model, views),
        **model.get_params(),
        objective=model.objective_[-1],
        n_items=len(views[0]),
        n_steps=len(model.objective_),
    )
    view = settings.segments("View", "view", (0, 1), 1, format_func=("Pictures", "Texts").__getitem__)
    features, latent, basis = model.preprocess(views[view], view), model.latent(views), model.bases_[view]
    rebuilt = latent @ basis
    explained = 1 - np.sum((features - rebuilt) ** 2) / (np.sum(features**2) or 1)
    lesson.show("factors", n_bits=model.n_bits, explained=f"{explained:.0%}")
    rows, columns = by_class(trained), np.argsort(-features.var(axis=0))[:_COLUMNS_SHOWN]
    reach = float(np.quantile(np.abs(features[:, columns]), 0.98))
    panels = {
        "$X$, the features": heat_map(features[np.ix_(rows, columns)], "feature", "item", reach),
        "$\\approx V$, shared": heat_map(latent[rows], "bit", "item"),
        "$\\times\\ U$, this view's": heat_map(basis[:, columns], "feature", "bit"),
        "$= VU$, rebuilt": heat_map(rebuilt[np.ix_(rows, columns)], "feature", "item", reach),
    }
    for (title, drawn), column in zip(panels.items(), st.columns(4), strict=True):
        with column:
            show(drawn, title, title)

    errors = lipschitz_errors(model, views, n_pairs=2_000)[view]
    shown = {"epsilon1": errors.epsilon1, "epsilon2": errors.epsilon2, "distance": errors.latent_distances}
    lesson.show(
        "lipschitz", c1=errors.c1, c2=errors.c2, **{name: np.median(part) for name, part in shown.items()}
    )
    series = dict(zip(("ε₁", "ε₂", "distance in V"), shown.values(), strict=True))
    show(histograms(series, "size", "share of pairs"), "lipschitz")
    lesson.show_code(
        reference.ucmfh, reference.update_V, reference.update_U, reference.update_W, *_END_TO_END
    )


def scmfh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show one class's margins."""
    inputs, explanation = labelled(collection), st.container()
    left, right = st.columns(2)
    with right:
        mu = settings.slider("mu", "mu", stops("scmfh", "mu")[1:], 1.0)
    trained = run(inputs, Setup("scmfh", {"n_bits": LESSON_BITS, "mu": mu}))
    model = trained.model
    assert isinstance(model, SCMFH) and inputs.paired and inputs.data.labels is not None
    members = inputs.data.labels[trained.split.train]
    names = np.array(inputs.paired.label_names)[members.any(axis=0)].tolist()
    labelled_rows = members.any(axis=1)
    members = members[labelled_rows][:, members.any(axis=0)]
    scores = model.latent_[labelled_rows] @ model.svm_weights_.T + model.svm_bias_
    slack = np.maximum(0, 1 - np.where(members, scores, -scores))
    hinge, penalty = mu * slack.sum(), mu * model.C * np.sum(model.svm_weights_**2)
    with explanation:
        lesson.show(
            "opening",
            **model.get_params(),
            factorisation=model.objective_[-1] - hinge - penalty,
            hinge=hinge,
            penalty=penalty,
            objective=model.objective_[-1],
            n_items=len(model.latent_),
            n_classes=len(names),
        )
    with left:
        chosen = names.index(settings.select("Class", "class", names, names[members.sum(axis=0).argmax()]))
    # The hash functions give V centred and rotated.
    reached = trained.held_out[TEXTS] @ model.rotation_.T + model.latent_.mean(axis=0)
    held_out = reached @ model.svm_weights_[chosen] + model.svm_bias_[chosen]
    belongs = inputs.data.labels[trained.split.test, inputs.paired.label_names.index(names[chosen])]
    rows = {"training": (scores[:, chosen], members[:, chosen]), "held-out texts": (held_out, belongs)}
    show(margins(rows), "margins")
    lesson.show("margins", clear=f"{np.mean(slack[:, chosen] < 1e-3):.0%}")
    lesson.show_code(reference.scmfh, reference.update_classifiers, reference.update_row, *_END_TO_END)


def kcmfh(lesson: LessonText, settings: Settings, collection: Collection) -> None:
    """Show the codewords, and the codes around them."""
    inputs, explanation = labelled(collection), st.container()
    detail = settings.slider("Detail", "detail", stops("kcmfh", "detail"), 0.5)
    trained = run(inputs, Setup("kcmfh", {"n_bits": LESSON_BITS, "detail": detail}))
    model = trained.model
    assert isinstance(model, KCMFH)
    with explanation:
        counts = {"n_items": len(model.codes_), "n_classes": len(model.class_codes_)}
        lesson.show("opening", **model.get_params(), **counts, n_codes=len(np.unique(model.codes_, axis=0)))
    signs = 2.0 * np.unpackbits(model.codes_[by_class(trained)], axis=1)[:, : model.n_bits] - 1
    left, right = st.columns(2)
    with left:
        show(heat_map(model.class_codes_, "bit", "class", 1.0, height=320), "codewords", "The codewords")
    with right:
        show(heat_map(signs, "bit", "item", 1.0, height=320), "codes", "Items' codes, sorted by class")
