"""Which variables of a feature file are the views, the labels, the groups and the test mask."""

from collections.abc import Mapping, Sequence
from itertools import product

from crossbits.evaluation.reading.variables import Variable

ROLES = ("labels", "groups", "test")  # every other key of a layout names a view
CODE_ROLES = ("r_img", "q_img", "r_txt", "q_txt", "r_l", "q_l")  # r is the database, and q the queries

# The image and text variables, and the endings of their parts: training, any database, and test.
_STEMS = [("i", "t"), ("x", "y"), ("i", "y")]
_ENDINGS = [("_tr", "_db", "_te"), ("train", "database", "test"), ("database", "test"), ("_db", "_te")]
_ENDINGS += [("_tr", "_te"), ("train", "test"), ("_train", "_test"), ("_tr",), ("all",)]
_PLAIN = {
    "image": ("image", "images"),
    "text": ("text", "texts"),
    "labels": ("labels", "label", "y", "gt", "gnd", "truth", "truelabel", "l", "category"),
    "groups": ("groups", "group"),
    "test": ("is_test", "test"),
}
_NAME_THEM = "Name the ones to use, as in image=A, text=B, labels=C, or A_train+A_test for a standard split"


class UnclearVariables(ValueError):
    """It is not clear which of a file's variables to use."""

    hint = "--variable ROLE=NAME"


def parse_names(given: Sequence[str]) -> dict[str, str]:
    """Return the variables that entries such as "image=A" name, by role."""
    names = {role.strip(): name.strip() for role, _, name in (entry.partition("=") for entry in given)}
    if len(names) != len(given) or not all(names.values()):
        raise UnclearVariables(f"Name variables as ROLE=NAME, once a role, as in image=A+B; got {given}.")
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
            cause = f"{key} must name a variable, TRAIN+TEST or TRAIN+DATABASE+TEST, got {names[key]!r}"
            raise _unclear(cause, variables)
    layout = (known_layout(variables) if given.keys() <= set(ROLES) else {}) | given
    layout = {key: parts for key, parts in layout.items() if parts != ["none"]}
    if layout.keys() <= set(ROLES):
        raise _unclear("its layout is not a known one", variables)
    if "" in layout.get("labels", []):
        raise _unclear("its labels are missing; to score pairs by recall@k, name labels=none", variables)
    if len({len(parts) for parts in layout.values()}) > 1:
        raise UnclearVariables(f"name every variable as TRAIN+TEST, or each in the same parts; got {layout}")
    return layout


def _code_layout(variables: Mapping[str, Variable], names: Mapping[str, str]) -> dict[str, list[str]]:
    spelled = {name.lower(): name for name in variables}
    found = [name if name in variables else spelled.get(name.lower(), "") for name in names.values()]
    if "" in found:
        role = CODE_ROLES[found.index("")]
        remedy = f"Codes need {', '.join(CODE_ROLES)}; name any that is called otherwise, as in {role}=NAME"
        raise _unclear(f"it has no variable {names[role]}", variables, remedy)
    return {"image": found[:2], "text": found[2:4], "labels": found[4:]}


def known_layout(variables: Mapping[str, Variable]) -> dict[str, list[str]]:
    """Return the first known layout that the variables have, if any, with "" for missing labels."""
    spelled = {name.lower(): name for name in variables}
    for endings, stems in product(_ENDINGS, _STEMS):
        image, text = ([spelled.get(stem + ending, "") for ending in endings] for stem in stems)
        # XDatabase's labels are called databaseL.
        labels = [spelled.get(f"l{ending}") or spelled.get(f"{ending}l", "") for ending in endings]
        # Half a test part is a mistake to report, not a file with no standard split.
        half_split = len(endings) == 1 and any(f"{stem}_te" in spelled for stem in (*stems, "l"))
        if all(image + text) and not half_split:
            return {"image": image, "text": text, "labels": labels}
    found = {key: [spelled[name] for name in names if name in spelled][:1] for key, names in _PLAIN.items()}
    roles = {key: found[key] for key in ROLES if found[key]}
    if found["image"] and found["text"]:
        return {"image": found["image"], "text": found["text"]} | roles
    for cell in ("x", "data", "fea"):
        if cell in spelled and variables[spelled[cell]].kind == "cell":
            return {"views": [spelled[cell]], "labels": [""]} | roles
    return {}


def _unclear(cause: str, variables: Mapping[str, Variable], remedy: str = _NAME_THEM) -> UnclearVariables:
    listed = [f"{name} ({'x'.join(map(str, one.shape)) or 1} {one.kind})" for name, one in variables.items()]
    shown = [*listed[:40], "..."] if len(listed) > 40 else listed
    return UnclearVariables(f"{cause}. It holds {', '.join(shown) or 'no variables'}. {remedy}")
