"""The methods that --method, --preset and --param describe. Only here may a name be a module to import."""

import ast
import importlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sklearn.base import clone

from crossbits.collection import Paired
from crossbits.hashing.base import Hasher, check_bits
from crossbits.hashing.registry import make_model

_WORDS = {"true": True, "false": False, "none": None}
_SET_ELSEWHERE = {"n_bits": "--bits", "random_state": "--seed"}


@dataclass
class Choice:
    """One method under one preset: a row of the table."""

    name: str
    default: Hasher
    preset: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    alias: str = ""  # the user's name for the row

    @property
    def title(self) -> str:
        """The records' `method`."""
        return (self.alias or self.name) + f" ({self.preset})" * bool(self.preset)

    @property
    def display_name(self) -> str:
        return (self.alias or self.default.title) + f" ({self.preset})" * bool(self.preset)

    def answers_to(self, name: str) -> bool:
        """Return whether METHOD in --param METHOD.NAME means this row."""
        return name.lower() in map(str.lower, (self.alias, self.name, self.name.rpartition(":")[2]))

    def model(self, as_built: Paired | None, by_classes: bool) -> Hasher:
        """Return the unfitted model; with `as_built`, as a build on those pairs would train it."""
        if pairs := self._built_on(as_built):
            model = pairs.model_as_built(self.name, self.default.n_bits, by_classes=by_classes)
        else:
            model = clone(self.default)
        return model.set_params(**self._changes())

    def settings(self, as_built: Paired | None, by_classes: bool) -> str:
        """Return, in words, how that model differs from the method's defaults."""
        if pairs := self._built_on(as_built):
            return pairs.settings_as_built(self.name, self.parameters, by_classes=by_classes)
        return ", ".join(f"{name}={value!r}" for name, value in self._changes().items()) or "its defaults"

    def _changes(self) -> dict[str, Any]:
        return {**self.default.presets.get(self.preset or "", {}), **self.parameters}

    def _built_on(self, pairs: Paired | None) -> Paired | None:
        # A build's settings are ours, and exist only for our methods.
        return None if self.preset == "paper" or ":" in self.name else pairs


def choose_methods(names: Sequence[str], presets: Sequence[str], bits: Sequence[int]) -> list[Choice]:
    """Return each method once for each of the presets, or just once if it has none."""
    choices = []
    for alias, name in dict.fromkeys(map(_named, names)):
        model = _own_model(name, max(bits)) if ":" in name else make_model(name, n_bits=max(bits))
        check_bits(model)
        for preset in dict.fromkeys(map(str.lower, presets)) if presets and model.presets else [None]:
            if preset is not None:
                model.preset(preset)
            choices.append(Choice(name, model, preset, alias=alias))
    for choice in choices:  # two modules may each hold a class of one name
        if sum(other.display_name == choice.display_name for other in choices) > 1 and ":" in choice.name:
            choice.alias = choice.alias or choice.name
    for titles in ([one.title for one in choices], [one.display_name for one in choices]):
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise ValueError(f"Two rows are named {twice[0]!r}; give each its own, as --method NAME=METHOD.")
    if presets and not any(choice.preset for choice in choices):
        raise ValueError("None of these methods has presets; cmfh, ucmfh, scmfh and plmh have.")
    return choices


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


def set_parameters(choices: Sequence[Choice], parameters: Mapping[str, list[Any]]) -> None:
    """Give NAME to each method that has such a parameter, and METHOD.NAME to that method alone."""
    for key in sorted(parameters, key=lambda key: "." in key):  # one method's own value comes last, and wins
        method, _, name = key.rpartition(".")
        if name in _SET_ELSEWHERE:
            raise ValueError(f"Set {name} with {_SET_ELSEWHERE[name]}.")
        meant = [choice for choice in choices if not method or choice.answers_to(method)]
        if not meant:
            raise ValueError(f"--param {key} is for {method}, which no --method names.")
        takers = [choice for choice in meant if name in choice.default.get_params()]
        if not takers:
            known = {one.name: one.default.get_params().keys() - _SET_ELSEWHERE for one in meant}
            listed = "; ".join(f"{one} has {', '.join(sorted(has)) or 'none'}" for one, has in known.items())
            raise ValueError(f"There is no parameter {name!r}: {listed}.")
        for choice in takers:
            values = parameters[key]
            choice.parameters[name] = values[0] if len(values) == 1 else tuple(values)


def _named(entry: str) -> tuple[str, str]:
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
