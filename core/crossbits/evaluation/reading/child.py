"""The child process that parses feature files: a damaged one can crash or hang SciPy's and HDF5's C code.

It takes a request as JSON in its argument, and a file's bytes on standard input if that names no path.
It writes an .npz to standard output: an `answer` as JSON, and the arrays that this names.
"""

import json
import math
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from crossbits.evaluation.dataset import default_view_names
from crossbits.evaluation.reading.layouts import ROLES, find_layout, known_layout
from crossbits.evaluation.reading.variables import Budget, Variable, open_source
from crossbits.utils.messages import hint_of

Parts: TypeAlias = list[tuple[str, Any]]
"""One view's or role's arrays, each with its variable's name: the whole, or its parts with the test last."""

_OWN_BYTES = 1_000_000_000  # for Python, its libraries and their buffers
_MOST_DOUBLES = 100_000_000  # views with more values are kept in single precision, to fit in memory


def reply(request: Mapping[str, Any], data: bytes, output: IO[bytes]) -> None:
    """Write the variables that a request asks for or, if its `names` is None, whether the layout is known."""
    budget, arrays = Budget(request["max_bytes"]), {}
    answer: dict[str, Any]
    try:
        with open_source(Path(request["path"]) if request["path"] else data, budget) as variables:
            answer = {"is_known": bool(known_layout(variables))}
            if request["names"] is not None:
                layout = find_layout(variables, request["names"])
                used = {name for parts in layout.values() for name in parts}
                answer["unused"] = {name: one.shape for name, one in variables.items() if name not in used}
                is_large = sum(math.prod(variables[name].shape) for name in used) > _MOST_DOUBLES
                values = {}
                for key, names in layout.items():
                    single = is_large and key not in ROLES
                    values[key] = [(name, _read(name, variables[name], single)) for name in names]
                arrays = _arrays(values, budget)
    except (ValueError, OSError) as error:
        answer = {"error": str(error), "hint": hint_of(error)}
    except MemoryError:
        answer = {"error": f"it is damaged, or needs more than the limit of {budget.limit / 1e6:,.6g} MB"}
    answer["names"] = {key: [name for name, _ in parts] for key, parts in arrays.items()}
    np.savez(output, *(rows for parts in arrays.values() for _, rows in parts), answer=json.dumps(answer))


def _limit_resources(max_bytes: int) -> None:
    """Bound what `Budget` cannot see beforehand: a v5 cell's contents, and a parser that runs away."""
    if sys.platform == "linux":  # macOS ignores the limit on memory, and Windows has none of these
        import resource

        limits = {resource.RLIMIT_DATA: max_bytes + _OWN_BYTES, resource.RLIMIT_CORE: 0}
        limits[resource.RLIMIT_CPU] = 20 + max_bytes // 50_000_000
        for kind, most in limits.items():
            most = min([most, *(one for one in resource.getrlimit(kind) if one != resource.RLIM_INFINITY)])
            resource.setrlimit(kind, (most, most))


def _read(name: str, variable: Variable, single: bool) -> Any:
    if len(variable.shape) > 2:  # Some copies of MIRFLICKR keep gigabytes of pixels in IAll.
        remedy = "if those are pictures, extract their features first"
        raise ValueError(f"{name} must be a matrix of real numbers, got shape {variable.shape}; {remedy}")
    value = variable.read()
    is_double = not isinstance(value, list) and value.dtype.kind in "iuf" and value.dtype.itemsize > 4
    return value.astype(np.float32) if single and is_double else value


def _arrays(values: dict[str, Parts], budget: Budget) -> dict[str, Parts]:
    """Return dense matrices, with a cell of views spread into one entry a view."""
    views, roles = {}, {}
    for key, parts in values.items():
        if key in ROLES:
            roles[key] = [(name, _out_of_cell(value)) for name, value in parts]
        elif not all(isinstance(value, list) for _, value in parts):
            views[key] = parts
        elif len({len(cell) for _, cell in parts}) > 1:
            raise ValueError(f"{parts[0][0]} and {parts[1][0]} must hold the same number of views")
        else:
            for view, title in enumerate(default_view_names(len(parts[0][1]))):
                cells = [(f"{name}{{{view + 1}}}", cell[view]) for name, cell in parts]
                views[title if values.keys() <= {key, *ROLES} else f"{key}{view}"] = cells
    if len(views) < 2:
        raise ValueError(f"two or more views are needed, got {len(views)}; name another")
    return {
        key: [(name, _dense(name, value, budget, key in ROLES)) for name, value in parts]
        for key, parts in (views | roles).items()
    }


def _out_of_cell(value: Any) -> Any:
    """Return a cell of one value an item as a vector; a cell of vectors repeats the labels for each view."""
    if not isinstance(value, list) or any(isinstance(one, list) or one.dtype == object for one in value):
        return value  # `_dense` refuses cells within a cell
    return np.array([one.item() for one in value]) if all(one.size == 1 for one in value) else value[0]


def _dense(name: str, value: Any, budget: Budget, may_be_text: bool) -> NDArray[Any]:
    kinds = "biufUS" if may_be_text else "biuf"
    if isinstance(value, list):
        raise ValueError(f"{name} must be a matrix of real numbers, got a cell")
    if value.dtype.kind not in kinds or value.ndim not in (1, 2) or 0 in value.shape:
        raise ValueError(f"{name} must be a matrix of real numbers, got {value.dtype} of shape {value.shape}")
    budget.spend(8 * math.prod(value.shape))
    if scipy.sparse.issparse(value):
        value = value.tocsc()  # scipy 1.15 and 1.16 give COO
        value.check_format(full_check=True)  # A damaged index would be written out of bounds.
        value = value.toarray()
    if value.dtype.kind == "S":
        value = np.char.decode(value, "utf-8", "surrogateescape")
    if value.dtype.kind == "U":
        value = np.char.rstrip(value)  # MATLAB pads a matrix of names to its longest
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        place = np.argwhere(~np.isfinite(value))[0].tolist()
        raise ValueError(f"{name} holds NaN or infinity, first at {place} (from 0); remove or fill that item")
    return value.reshape(len(value), -1)


if __name__ == "__main__":
    _request = json.loads(sys.argv[1])
    _limit_resources(_request["max_bytes"])
    reply(_request, sys.stdin.buffer.read(), sys.stdout.buffer)
