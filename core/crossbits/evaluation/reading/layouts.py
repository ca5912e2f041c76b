"""Which variables of a feature file are the views, the labels, the groups and the test mask."""

from collections.abc import Mapping, Sequence

from crossbits.evaluation.reading.variables import Variable

ROLES = ("labels", "groups", "test")
"""Every other key of a layout names a view."""
CODE_ROLES = ("r_img", "q_img", "r_txt", "q_txt", "r_l", "q_l")
"""A file of codes: the pictures', the texts' and the labels, each of the database and of the queries."""

# Image, text and label variables, with the endings of their parts: training, any database, and test.
_STEMS = [("i", "t", "l"), ("x", "y", "l"), ("i", "y", "l")]
_ENDINGS = [
    ("_tr", "_db", "_te"),
    ("train", "database", "test"),
    ("database", "test"),
    ("_db", "_te"),
    ("_tr", "_te"),
    ("train", "test"),
    ("_train", "_test"),
    ("_tr",),
    ("all",),
]
_LABELS = ("labels", "label", "y", "gt", "gnd", "truth", "truelabel", "l", "category")
_PLAIN = {
    "image": ("image", "images"),
    "text": ("text", "texts"),
    "labels": _LABELS,
    "groups": ("groups", "group"),
    "test": ("is_test", "test"),
}


class UnclearVariables(ValueError):
    """It is not clear which of a file's variables to use."""

    hint = "--variable ROLE=NAME"


def parse_names(given: Sequence[str]) -> dict[str, str]:
    """Return the variables that entries such as "image=A" name, by role."""
    names = {role.strip(): name.strip() for role, _, name in (entry.partition("=") for entry in given)}
    if len(names) != len(given) or not all(names.values()):
        raise UnclearVariables(
            f"Name variables as ROLE=NAME, once a role, such as image=I_tr+I_te; got {given}."
        )
    return names


def find_layout(variables: Mapping[str, Variable], names: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the variables, whole or in parts, of each view and role.

    `names` replaces what it names; the known layouts supply the views when it names none.
    """
    if tuple(names) == CODE_ROLES:
        return _code_layout(variables, names)
    given = {key: [part.strip() for part in value.split("+")] for key, value in names.items()}
    for key, parts in given.items():
        if len(parts) > 3 or (parts != ["none"] and not set(parts) <= variables.keys()):
            raise UnclearVariables(
                f"{key} must name a variable, TRAIN+TEST or TRAIN+DATABASE+TEST, got {names[key]!r}. "
                + _help(variables)
            )
    layout = (known_layout(variables) if given.keys() <= set(ROLES) else {}) | given
    layout = {key: parts for key, parts in layout.items() if parts != ["none"]}
    if layout.keys() <= set(ROLES):
        raise UnclearVariables(f"its layout is not a known one. {_help(variables)}")
    if "" in layout.get("labels", []):
        raise UnclearVariables(
            f"its labels are missing; to score pairs by recall@k, name labels=none. {_help(variables)}"
        )
    if len({len(parts) for parts in layout.values()}) > 1:
        raise UnclearVariables(f"name every variable as TRAIN+TEST, or each in the same parts; got {layout}")
    return layout


def _code_layout(variables: Mapping[str, Variable], names: Mapping[str, str]) -> dict[str, list[str]]:
    spelled = {name.lower(): name for name in variables}
    found = [name if name in variables else spelled.get(name.lower(), "") for name in names.values()]
    if "" in found:
        role = CODE_ROLES[found.index("")]
        raise UnclearVariables(
            f"it has no variable {names[role]}. It holds {_listed(variables)}. Codes need "
            f"{', '.join(CODE_ROLES)}; name any that is called otherwise, as in {role}=NAME"
        )
    return {"image": found[:2], "text": found[2:4], "labels": found[4:]}


def known_layout(variables: Mapping[str, Variable]) -> dict[str, list[str]]:
    """Return the first known layout that the variables have, if any, with "" for missing labels."""
    spelled = {name.lower(): name for name in variables}
    layout = _known_layout(spelled, variables)
    return {key: [spelled.get(part, "") for part in parts] for key, parts in layout.items()}


def _known_layout(spelled: Mapping[str, str], variables: Mapping[str, Variable]) -> dict[str, list[str]]:
    for endings in _ENDINGS:
        for stems in _STEMS:
            image, text, labels = ([stem + ending for ending in endings] for stem in stems)
            # XDatabase's labels are called databaseL.
            labels = [name if name in spelled else f"{name[1:]}l" for name in labels]
            # Half a test part is a mistake to report, not a file with no standard split.
            half_split = len(endings) == 1 and any(f"{stem}_te" in spelled for stem in stems)
            if {*image, *text} <= spelled.keys() and not half_split:
                return {"image": image, "text": text, "labels": labels}
    found = {key: [name for name in names if name in spelled][:1] for key, names in _PLAIN.items()}
    roles = {key: found[key] for key in ROLES if found[key]}
    if found["image"] and found["text"]:
        return {"image": found["image"], "text": found["text"]} | roles
    for cell in ("x", "data", "fea"):
        if cell in spelled and variables[spelled[cell]].kind == "cell":
            return {"views": [cell], "labels": ["y"]} | roles
    return {}


def _listed(variables: Mapping[str, Variable]) -> str:
    listed = [f"{name} ({'x'.join(map(str, one.shape)) or 1} {one.kind})" for name, one in variables.items()]
    return (", ".join(listed[:40]) or "no variables") + (", ..." if len(listed) > 40 else "")


def _help(variables: Mapping[str, Variable]) -> str:
    return (
        f"It holds {_listed(variables)}. "
        "Name the ones to use, as in image=A, text=B, labels=C; write A_train+A_test for a standard split"
    )
