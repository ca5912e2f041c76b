"""A feature file, or all of them under a folder, opened as one set of variables."""

import io
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crossbits.evaluation.reading.variables import Budget, Refusal, Variable, list_variables, refused

SUFFIXES = (".mat", ".npz", ".npy", ".h5", ".hdf5", ".hdf")
PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth")
READING = "Reading "  # starts a line on standard error, by which a crash is traced to its file
_MOST_FILES = 200  # All are open at once, and macOS allows 256.


def files_under(folder: Path) -> list[Path]:
    """Return the files at any depth, but for hidden ones."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(
        path for path in found if not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )


@contextmanager
def open_source(source: Path | bytes, budget: Budget) -> Iterator[dict[str, Variable]]:
    """Yield the variables by name. Where several share a name, each gets its place too: "train/image"."""
    files: dict[str, Path | bytes] = {"it": source}
    if isinstance(source, Path) and source.is_dir():
        paths = [path for path in files_under(source) if path.suffix.lower() in SUFFIXES + PICKLE_SUFFIXES]
        files = {path.relative_to(source).as_posix(): path for path in paths}
    if len(files) > _MOST_FILES:
        raise ValueError(
            f"the limit is {_MOST_FILES} feature files, and it holds {len(files):,}; save one matrix a view"
        )
    with ExitStack() as stack:
        found = []
        for title, content in files.items():
            if title.lower().endswith(PICKLE_SUFFIXES):
                listed = {"": refused("pickle", f"{title} is a pickle, which is never loaded; use np.savez")}
            else:
                file = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
                listed = _parsed(title, partial(list_variables, stack.enter_context(file), title, budget))
            for name, variable in listed.items():
                place = f"{title.rpartition('.')[0]}/{name}".strip("/") or "array"
                found.append((place, title, replace(variable, read=partial(_parsed, title, variable.read))))
        yield _by_name(found)


def _by_name(found: list[tuple[str, str, Variable]]) -> dict[str, Variable]:
    counts = Counter(place for place, _, _ in found)
    namesakes: dict[str, dict[str, Variable]] = {}
    for place, title, variable in found:
        name = place.rpartition("/")[2]
        namesakes.setdefault(name, {})[place if counts[place] == 1 else f"{title}/{name}"] = variable
    variables = {}
    for name, places in namesakes.items():
        if len(places) == 1:
            (variables[name],) = places.values()
        else:
            remedy = "name the ones to use, as ROLE=NAME or ROLE=TRAIN+TEST (--variable)"
            variables[name] = refused("repeated", f"{name} may be {' or '.join(places)}; {remedy}")
            variables |= places
    return variables


def _parsed(title: str, parse: Callable[[], Any]) -> Any:
    print(READING + title, file=sys.stderr, flush=True)
    try:
        return parse()
    except (Refusal, MemoryError):
        raise
    except NotImplementedError as error:  # from zipfile
        raise ValueError(
            f"{title} is packed in a way that cannot be read ({error}); save it again"
        ) from error
    except Exception as error:  # Three parsers report damage by a dozen kinds of exception.
        raise ValueError(f"{title} is damaged or cut short ({error}); fetch it again") from error
