"""The data and the methods that `evaluate`'s arguments name. Only here may a name be a module to import."""

import ast
import importlib
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from crossbits.cli.console import ProgressBar, warn
from crossbits.collection import is_collection, named, paired_features
from crossbits.datasets import wiki
from crossbits.evaluation import Dataset, read_codes, read_features
from crossbits.evaluation.comparison import Choice, GivenCodes, under_presets
from crossbits.evaluation.dataset import TOYS, toy_dataset
from crossbits.evaluation.reading.files import holds_features
from crossbits.evaluation.splits import sampled
from crossbits.features.encoder import Encoder
from crossbits.hashing.base import Hasher, check_bits

_WORDS = {"true": True, "false": False, "none": None}
_SET_ELSEWHERE = {"n_bits": "--bits", "random_state": "--seed"}


def load(
    source: Path, variables: dict[str, str], encoder: str | None, items: int | None, own_split: bool
) -> tuple[Dataset, Encoder | None]:
    """Return the data and, if its features are ours, their encoder. Its notes go to standard error."""
    name, features = "" if named.locate(str(source)).exists() else str(source), None
    if name == "coco":
        raise ValueError("There is no collection named coco yet; make it with: crossbits get coco")
    if name in ("wiki", *TOYS):
        if encoder or variables:
            raise ValueError(f"{name} is a fixed set of features, so it takes no --encoder or --variable.")
        data = get_wiki() if name == "wiki" else toy_dataset(name)
    # Collections of formats 1 to 3 are folders of .npz files too.
    elif not is_collection(source) and (holds_features(source) or (variables and source.is_dir())):
        if encoder:
            raise ValueError(f"--encoder is for pictures and texts; {source.name} holds features.")
        data = sampled(read_features(source, variables), items)
    elif variables:
        raise ValueError(f"--variable is for feature files, got {source.name}.")
    else:
        with ProgressBar() as progress:
            paired = paired_features(source, progress, encoder, own_split=own_split and not items)
        data, features = paired.sampled(items).dataset(source.resolve().name), paired.encoder
    for note in data.notes:
        warn(note)
    return data, features


def get_wiki() -> Dataset:
    if not wiki.is_fetched():
        warn(f"Downloading the Wiki benchmark ({wiki.SIZE}), once.")
    with ProgressBar() as progress:
        return wiki.fetch_wiki(progress=progress)


def choose_codes(file: Path, variables: dict[str, str]) -> Choice:
    """Return the row for another program's codes."""
    codes = read_codes(file, variables)
    return Choice(codes.name, alias=codes.name, own_model=GivenCodes(codes.views[0].shape[1]), codes=codes)


def choose_methods(names: Sequence[str], presets: Sequence[str], bits: Sequence[int]) -> list[Choice]:
    """Return each method once for each of the presets, or just once if it has none."""
    choices, presets = [], [preset.lower() for preset in presets]
    for alias, name in dict.fromkeys(map(_alias_and_method, names)):
        choice = Choice(name, alias=alias, own_model=_own_model(name, max(bits)) if ":" in name else None)
        check_bits(choice.default.set_params(n_bits=max(bits)))
        for preset in presets if choice.default.presets else ():
            choice.default.preset(preset)  # refuses an unknown one
        choices += under_presets(choice, presets)
    if presets and not any(choice.preset for choice in choices):
        raise ValueError("None of these methods has presets; cmfh, ucmfh, scmfh and plmh have.")
    # Two modules may each hold a class of one name.
    shown = [choice.display_name for choice in choices]
    repeated = [one for one in choices if one.own_model and shown.count(one.display_name) > 1]
    return [replace(one, alias=one.alias or one.method) if one in repeated else one for one in choices]


def check_row_names(choices: list[Choice]) -> None:
    """Refuse two rows with one name at one length."""
    lengths = [choice.codes and choice.default.n_bits for choice in choices]
    for titles in ([one.title for one in choices], [one.display_name for one in choices]):
        rows = list(zip(titles, lengths, strict=True))
        if twice := [row[0] for row in rows if rows.count(row) > 1]:
            raise ValueError(f"Two rows are named {twice[0]!r}; give each its own, as --method NAME=METHOD.")


def read_parameters(entries: Sequence[str]) -> dict[str, list[Any]]:
    """Return the values that each entry lists, as in "mu=1,10" or "hash_function=ridge"."""
    found = {}
    for entry in entries:
        name, _, text = (part.strip() for part in entry.partition("="))
        if not name or not text:
            raise ValueError(f"Give a parameter as NAME=VALUE, such as mu=10; got {entry!r}.")
        if name in found:
            raise ValueError(f"--param {name} is given twice.")
        try:
            found[name] = list(_value(ast.parse(f"[{text}]", mode="eval").body))
        except (SyntaxError, ValueError, TypeError, RecursionError):  # not Python, such as per-view
            found[name] = [part.strip() for part in text.split(",")]
    return found


def with_parameters(choices: Sequence[Choice], entries: Sequence[str]) -> list[Choice]:
    """Give NAME to each method that has such a parameter, and METHOD.NAME to that method alone."""
    parameters, changes = read_parameters(entries), {choice: dict[str, Any]() for choice in choices}
    for key in sorted(parameters, key=lambda key: "." in key):  # one method's own value comes last, and wins
        method, _, name = key.rpartition(".")
        if name in _SET_ELSEWHERE:
            raise ValueError(f"Set {name} with {_SET_ELSEWHERE[name]}.")
        meant = [choice for choice in choices if not method or method.lower() in _names_of(choice)]
        if not meant:
            raise ValueError(f"--param {key} is for {method}, which no --method names.")
        takers = [choice for choice in meant if name in choice.default.get_params()]
        if not takers:
            known = {one.method: one.default.get_params().keys() - _SET_ELSEWHERE for one in meant}
            listed = "; ".join(f"{one} has {', '.join(sorted(has)) or 'none'}" for one, has in known.items())
            raise ValueError(f"There is no parameter {name!r}: {listed}.")
        for choice in takers:
            values = parameters[key]
            changes[choice][name] = values[0] if len(values) == 1 else tuple(values)
    return [replace(choice, changes=changes[choice]) for choice in choices]


def _names_of(choice: Choice) -> list[str]:
    return [name.lower() for name in (choice.alias, choice.method, choice.method.rpartition(":")[2])]


def _alias_and_method(entry: str) -> tuple[str, str]:
    """Split "Ours=mine:Class" into the row's name and the method."""
    alias, _, name = entry.partition("=")
    if not name or Path(entry.rpartition(":")[0]).is_file():  # a file's path may hold an equals sign
        alias, name = "", entry
    return alias.strip(), name.strip() if ":" in name else name.strip().lower()


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name):
        return _WORDS.get(node.id.lower(), node.id)
    if isinstance(node, ast.Tuple | ast.List):
        return tuple(map(_value, node.elts))
    return ast.literal_eval(node)


def _own_model(name: str, n_bits: int) -> Hasher:
    """Return a model of the class in "module:Class" or "path/file.py:Class"."""
    place, _, class_name = name.rpartition(":")
    folder, module = (Path(place).parent, Path(place).stem) if place.endswith(".py") else (Path(), place)
    sys.path.insert(0, str(folder.resolve()))  # as `python -m` does; an installed command does not
    try:
        found = getattr(importlib.import_module(module), class_name)
        if isinstance(found, type) and issubclass(found, Hasher):
            return clone(found(n_bits=n_bits))
    except Exception as error:  # the user's module can fail in any way
        raise ValueError(f"Cannot use {name}: {type(error).__name__}: {error}") from error
    raise ValueError(f"{name} is not a subclass of crossbits.Hasher.")
