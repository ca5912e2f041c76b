"""The variables of an .npz or .mat file, sized before they are read and never unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import h5py
import numpy as np
import scipy.sparse

from crossbits.evaluation.reading.mat5 import HEADER_BYTES, list_variables, object_error, read_variable
from crossbits.sources.vector_files import read_header

_SPARSE = ("data", "ir", "jc")  # the values, their rows, and where each column starts


@dataclass(frozen=True)
class Variable:
    """`read` gives an array, a sparse matrix, or a list of those for a MATLAB cell."""

    shape: tuple[int, ...]
    kind: str
    read: Callable[[], Any]


@dataclass
class Budget:
    """Counts memory before it is spent."""

    limit: int
    spent: int = 0

    def spend(self, n_bytes: int) -> None:
        self.spent += n_bytes
        if self.spent > self.limit:
            raise ValueError(
                f"the limit is {self.limit / 1e6:,.6g} MB unpacked, and this needs at least "
                f"{self.spent / 1e6:,.6g} MB; use fewer items, or raise max_bytes in read_features"
            )


@contextmanager
def open_variables(file: BinaryIO, title: str, budget: Budget) -> Iterator[dict[str, Variable]]:
    """Yield the file's variables by name; its first bytes decide its format."""
    header = file.read(HEADER_BYTES)
    file.seek(0)
    if header.startswith(b"PK"):
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            yield {entry.filename[:-4]: _npz_variable(archive, entry, budget) for entry in entries}
    elif header.endswith(b"\x00\x02IM") or header.startswith((b"MATLAB 7.3", b"\x89HDF")):
        with h5py.File(file, "r") as root:
            names = [name for name in root if not name.startswith("#")]
            yield {name: _hdf_variable(_member(root, name), budget) for name in names}
    elif header[-2:] in (b"IM", b"MI"):
        yield {
            name: Variable(shape, kind, partial(read_variable, file, offset, name, budget.spend))
            for name, shape, kind, offset in list_variables(file)
        }
    else:
        raise ValueError(f"{title} is neither an .npz nor a MATLAB v5 or v7.3 file; save it as one of those")


def _npz_variable(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, budget: Budget) -> Variable:
    with archive.open(entry) as member:
        shape, _, dtype = read_header(member)

    def read() -> Any:
        if dtype.hasobject:
            raise ValueError(
                f"{entry.filename[:-4]} holds pickled objects, which are never loaded; save plain arrays"
            )
        budget.spend(abs(math.prod(shape)) * dtype.itemsize)
        with archive.open(entry) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    return Variable(shape, dtype.name, read)


def _member(group: Any, name: str) -> Any:
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing or only a link; save the values in the file itself")
    return group[name]


def _hdf_variable(node: Any, budget: Budget) -> Variable:
    shape: tuple[int, ...]
    matlab_class = str(np.asarray(node.attrs.get("MATLAB_class", "")).astype(str))
    if "MATLAB_sparse" in node.attrs:
        shape, kind = (int(node.attrs["MATLAB_sparse"]), len(_member(node, "jc")) - 1), "sparse"
    elif "MATLAB_object_decode" in node.attrs:
        shape, kind = (), matlab_class
    elif "MATLAB_empty" in node.attrs or getattr(node, "shape", ()) is None:
        shape, kind = (0,), "empty"
    elif isinstance(node, h5py.Dataset):
        shape = node.shape[::-1] if matlab_class else node.shape
        kind = "text" if h5py.check_string_dtype(node.dtype) else node.dtype.name
        kind = "cell" if h5py.check_ref_dtype(node.dtype) else kind
    else:
        shape, kind = (), "struct"

    def read() -> Any:
        if "MATLAB_object_decode" in node.attrs:
            raise object_error(node.name[1:], kind)
        if kind == "empty":
            return np.empty(shape)
        if kind == "struct":
            raise ValueError(f"{node.name[1:]} is a struct; save its fields as variables of their own")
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
        raise ValueError(f"{dataset.name[1:]} is stored in another file; save the values in the file itself")
    stored = dataset.id.get_create_plist()
    if not all(h5py.h5z.filter_avail(stored.get_filter(i)[0]) for i in range(stored.get_nfilters())):
        raise ValueError(f"{dataset.name[1:]} is compressed by an HDF5 plug-in; save it with gzip instead")
    budget.spend(dataset.nbytes)
    return dataset[()]
