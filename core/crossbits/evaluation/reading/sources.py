"""A feature file, or a folder of .mat files, opened as one set of variables."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from crossbits.evaluation.reading.variables import Budget, Variable, open_variables

_FOLDER_VARIABLES = {"iall", "xall", "yall", "lall"}


def holds_features(path: Path) -> bool:
    """Return whether a path is for `read_features`. A stray .mat does not make a folder of pictures so."""
    if not path.is_dir():
        return path.suffix.lower() in (".npz", ".mat")
    files = _mat_files(path)
    for file in files:
        with suppress(ValueError, OSError), open_source(file, Budget(0)) as variables:
            if _FOLDER_VARIABLES & {name.lower() for name in variables}:
                return True
    return bool(files) and files == _visible(path)


@contextmanager
def open_source(source: str | os.PathLike[str] | bytes, budget: Budget) -> Iterator[dict[str, Variable]]:
    """Yield the variables by name. Listing or reading them raises ValueError where a file is damaged."""
    with ExitStack() as stack:
        files: dict[str, BinaryIO]
        if isinstance(source, bytes):
            files = {"it": io.BytesIO(source)}
        elif Path(source).is_dir():
            files = {path.name: stack.enter_context(path.open("rb")) for path in _mat_files(Path(source))}
        else:
            files = {"it": stack.enter_context(Path(source).open("rb"))}
        found: dict[str, Variable] = {}
        for title, file in files.items():
            listed = _parsed(title, partial(stack.enter_context, open_variables(file, title, budget)))
            for name, variable in listed.items():
                read = partial(_refuse_repeat, name, title) if name in found else variable.read
                found[name] = replace(variable, read=partial(_parsed, title, read))
        yield found


def _parsed(title: str, parse: Callable[[], Any]) -> Any:
    try:
        return parse()
    except (ValueError, MemoryError):
        raise
    except NotImplementedError as error:  # from zipfile
        raise ValueError(
            f"{title} is packed in a way that cannot be read ({error}); save it again"
        ) from error
    except Exception as error:  # Three parsers report damage by a dozen kinds of exception.
        raise ValueError(f"{title} is damaged or cut short ({error}); fetch it again") from error


def _refuse_repeat(name: str, title: str) -> None:
    raise ValueError(f"{name} is in both {title} and another file; keep one data set in a folder")


def _mat_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() == ".mat" and path.is_file()]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
