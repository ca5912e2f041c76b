"""The variables of .npy, .npz, .mat and HDF5 files, or of a folder of them, sized before they are read."""

import io
import math
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from crossbits.sources.vectors import read_header
from crossbits.utils.messages import hinted

_SPARSE = ("data", "ir", "jc")  # the values, their rows, and where each column starts
_OTHER_FILES = {  # what a file is, by its first bytes
    rb"\Z": "empty; fetch it again",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with git lfs pull",
    rb"\S*/annex/objects/": "a git-annex pointer, not the data; fetch that with git annex get",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": "a web page, not the data; download it again",
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded; use np.savez",
    rb"(?s)PK.*/data\.pkl": "a PyTorch pickle, which is never loaded; use np.savez",
    rb"PK|\x1f\x8b|Rar!|7z\xbc\xaf|BZh|\xfd7zXZ": "an archive; unpack it first",
    rb"# Created by Octave": "in Octave's text format; write it with save -v7",
    rb"[\t-\r -~]+\Z": "plain text; save its numbers with np.savez, or MATLAB's save",
    rb"": "not an .npy, .npz, HDF5, or MATLAB v5 or v7.3 file; save it as one of those",
}
SUFFIXES = (".mat", ".npz", ".npy", ".h5", ".hdf5", ".hdf")
PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth")
READING = "Reading "  # starts a line on standard error, by which a crash is traced to its file
_MOST_FILES = 200  # All are open at once, and macOS allows 256.


class Refusal(ValueError):
    """Our own reason not to read a file. A parser's ValueError means damage."""


@dataclass(frozen=True)
class Variable:
    """`read` gives an array, a sparse matrix, or a list of those for a MATLAB cell."""

    shape: tuple[int, ...]
    kind: str
    read: Callable[[], Any]


@dataclass
class Budget:
    """Counts bytes before they are allocated."""

    limit: int
    spent: int = 0

    def spend(self, n_bytes: int) -> None:
        self.spent += n_bytes
        if self.spent > self.limit:
            limit, spent = f"{self.limit / 1e6:,.6g} MB", f"{self.spent / 1e6:,.6g} MB"
            remedy = "use fewer items, or raise max_bytes in read_features"
            raise Refusal(f"the limit is {limit} unpacked, and this needs at least {spent}; {remedy}")


def _refused(kind: str, reason: str) -> Variable:
    """Return a variable that stops the reading only if it is used."""

    def read() -> None:
        raise Refusal(reason)

    return Variable((), kind, read)


def _file_variables(file: IO[bytes], title: str, budget: Budget) -> dict[str, Variable]:
    """Return the file's variables by name, or an .npy's as "". Its first bytes decide its format."""
    header = file.read(128)
    file.seek(0)
    if header.startswith(b"\x93NUMPY"):
        return {"": _npy_variable(title, lambda: nullcontext(file), budget)}
    if header.startswith(b"PK"):
        archive = zipfile.ZipFile(file)
        if names := [entry[:-4] for entry in archive.namelist() if entry.endswith(".npy")]:
            return {name: _npy_variable(name, partial(archive.open, f"{name}.npy"), budget) for name in names}
    elif header.endswith(b"\x00\x02IM") or header.startswith((b"MATLAB 7.3", b"\x89HDF")):
        return dict(_hdf_variables(h5py.File(file, "r"), budget))
    elif header.endswith((b"\x00\x01IM", b"\x01\x00MI")) or header.startswith(b"MATLAB 5"):
        return _mat_variables(file, budget)
    what = next(what for start, what in _OTHER_FILES.items() if re.match(start, header))
    raise Refusal(f"{title} is {what}")


def _npy_variable(name: str, opened: Callable[[], Any], budget: Budget) -> Variable:
    with opened() as file:
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return _refused("pickle", f"{name} holds pickled objects, which are never loaded; save plain arrays")

    def read() -> Any:
        budget.spend(abs(math.prod(shape)) * dtype.itemsize)
        with opened() as file:
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)

    return Variable(shape, dtype.name, read)


def _mat_variables(file: IO[bytes], budget: Budget) -> dict[str, Variable]:
    with suppress(TypeError):  # from an object, which has no shape
        listed = [about for about in scipy.io.whosmat(file) if not about[0].startswith("__")]
        return {name: _mat_variable(name, shape, kind, file, budget) for name, shape, kind in listed}
    # Each variable is then looked at alone, which takes a copy of the file in memory.
    if len(parts := scipy.io.matlab.varmats_from_mat(file)) > 1:
        return {key: one for name, part in parts if name for key, one in _mat_variables(part, budget).items()}
    name = parts[0][0]
    *names, matlab_class, _ = scipy.io.loadmat(file)[name].item()  # its name, "MCOS" and its class
    name = names[0].decode() if name == "None" else name
    return {name: _matlab_object(name, str(np.asarray(matlab_class).astype(str)))}


def _mat_variable(name: str, shape: tuple[int, ...], kind: str, file: IO[bytes], budget: Budget) -> Variable:
    if kind in ("struct", "object", "function"):
        return _matlab_object(name, "struct")

    def read() -> Any:
        if kind != "sparse":
            budget.spend(math.prod(shape) * (np.dtype(kind).itemsize if kind in np.sctypeDict else 1))
        value = scipy.io.loadmat(file, variable_names=[name])[name]
        return list(value.ravel()) if kind == "cell" else value

    return Variable(shape, kind, read)


def _matlab_object(name: str, kind: str) -> Variable:
    if kind == "struct":
        return _refused(kind, f"{name} holds a struct; save its fields as variables of their own")
    cause = f"{name} holds a MATLAB {kind}, which cannot be read here. In MATLAB, save it as a plain array"
    remedy = f"cellstr({name}) for categorical or string labels, table2array({name}) for a table"
    return _refused(kind, f"{cause}: {remedy}")


def _hdf_variables(group: Any, budget: Budget) -> Iterator[tuple[str, Variable]]:
    for name in (name for name in group if not name.startswith("#")):  # MATLAB keeps cells' parts in #refs#
        path = f"{group.name}/{name}".lstrip("/")
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            yield path, _refused("link", f"{path} is only a link; save the values in the file itself")
        elif isinstance(node := group[name], h5py.Group) and "MATLAB_class" not in node.attrs:
            yield from _hdf_variables(node, budget)
        else:
            yield path, _hdf_variable(node, budget)


def _member(group: Any, name: str) -> Any:
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise Refusal(f"{name} is missing or only a link; save the values in the file itself")
    return group[name]


def _hdf_variable(node: Any, budget: Budget) -> Variable:
    shape: tuple[int, ...]
    matlab_class = str(np.asarray(node.attrs.get("MATLAB_class", "")).astype(str))
    if "MATLAB_sparse" in node.attrs:
        shape, kind = (int(node.attrs["MATLAB_sparse"]), len(_member(node, "jc")) - 1), "sparse"
    elif "MATLAB_object_decode" in node.attrs:
        return _matlab_object(node.name[1:], matlab_class)
    elif "MATLAB_empty" in node.attrs or getattr(node, "shape", ()) is None:
        shape, kind = (0,), "empty"
    elif isinstance(node, h5py.Dataset):
        shape = node.shape[::-1] if matlab_class else node.shape
        kind = "text" if h5py.check_string_dtype(node.dtype) else node.dtype.name
        kind = "cell" if h5py.check_ref_dtype(node.dtype) else kind
    else:
        return _matlab_object(node.name[1:], "struct")

    def read() -> Any:
        if kind == "empty":
            return np.empty(shape)
        if kind == "sparse":
            parts: list[Any] = [_hdf_values(_member(node, n), budget) if n in node else [] for n in _SPARSE]
            return scipy.sparse.csc_array(tuple(parts), shape=shape)
        values = _hdf_values(node, budget)
        if kind == "cell":
            return [_hdf_variable(node.file[reference], budget).read() for reference in values.ravel()]
        if kind == "text":
            return np.array(values, dtype=bytes)
        if matlab_class == "char":
            return np.array(["".join(map(chr, letters)) for letters in values.T])
        return values.T if matlab_class else values

    return Variable(shape, kind, read)


def _hdf_values(dataset: Any, budget: Budget) -> Any:
    if dataset.external or dataset.is_virtual:
        raise Refusal(f"{dataset.name[1:]} is stored in another file; save the values in the file itself")
    stored = dataset.id.get_create_plist()
    if not all(h5py.h5z.filter_avail(stored.get_filter(i)[0]) for i in range(stored.get_nfilters())):
        raise Refusal(f"{dataset.name[1:]} is compressed by an HDF5 plug-in; save it with gzip instead")
    budget.spend(dataset.nbytes)
    return dataset[()]


def files_under(folder: Path) -> list[Path]:
    """Return the files at any depth, but for hidden ones."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(one for one in found if not any(p.startswith(".") for p in one.relative_to(folder).parts))


@contextmanager
def open_source(source: Path | bytes, budget: Budget) -> Iterator[dict[str, Variable]]:
    """Yield the variables by name. Where several share a name, each gets its place too: "train/image"."""
    files: dict[str, Path | bytes] = {"it": source}
    if isinstance(source, Path) and source.is_dir():
        paths = [path for path in files_under(source) if path.suffix.lower() in SUFFIXES + PICKLE_SUFFIXES]
        files = {path.relative_to(source).as_posix(): path for path in paths}
    if len(files) > _MOST_FILES:
        raise ValueError(f"it has {len(files):,} feature files, over {_MOST_FILES}; save one matrix a view")
    with ExitStack() as stack:
        found = []
        for title, content in files.items():
            if title.lower().endswith(PICKLE_SUFFIXES):
                listed = {"": _refused("pickle", f"{title} is a pickle, which is never loaded; use np.savez")}
            else:
                file = io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")
                listed = _parsed(title, partial(_file_variables, stack.enter_context(file), title, budget))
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
            reason = f"{name} may be {' or '.join(places)}; name the ones to use, as in ROLE=TRAIN+TEST"
            variables |= {name: _refused("repeated", hinted(reason, "--variable")), **places}
    return variables


def _parsed(title: str, parse: Callable[[], Any]) -> Any:
    print(READING + title, file=sys.stderr, flush=True)
    try:
        return parse()
    except (Refusal, MemoryError):
        raise
    except NotImplementedError as error:  # from zipfile
        raise ValueError(f"{title} is packed in an unknown way ({error}); save it again") from error
    except Exception as error:  # Three parsers report damage by a dozen kinds of exception.
        raise ValueError(f"{title} is damaged or cut short ({error}); fetch it again") from error
