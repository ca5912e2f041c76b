"""The choice of a collection's model, for a search, a build or a retraining."""

from crossbits.collection import Collection
from crossbits.hashing.registry import labels_are_optional, method_class, method_name, method_title
from crossbits.ui.state.url import Settings


def search_title(method: str) -> str:
    """Return a method's title in a list of models to search with."""
    return method_title(method) + " (finds classes)" * method_class(method).needs_labels


def choose_labels(
    settings: Settings,
    method: str,
    stored: Collection | None,
    label: str = "Learn from the labels",
    name: str = "use_labels",
) -> dict[str, bool]:
    """Draw whether a collection's model learns from labels, if it has the choice. Return that parameter."""
    if not labels_are_optional(method) or (stored is not None and not stored.corpus.is_labelled):
        return {}
    now = (
        stored is not None and method == method_name(stored.model) and stored.model.get_params()["use_labels"]
    )
    why = "Labels teach it to find a query's class. From the pairs alone, it learns to find single items."
    return {"use_labels": settings.toggle(label, name, now, help=why)}
