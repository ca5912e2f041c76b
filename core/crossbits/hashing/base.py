"""What every hashing method has in common: real projections, signed and packed into codes."""

import inspect
from abc import ABC
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crossbits.hashing.common.blocks import Blocks, open_view
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.threads import one_blas_thread
from crossbits.utils.validation import (
    check_choice,
    check_count,
    check_memory,
    check_paired,
    check_view,
    check_views,
    random_generator,
)

_SAMPLED_ROWS, _FIRST_ROWS = 256, 24
# In units of a feature's usual spread. CMSSH, the most sensitive method, starts to suffer about here.
_FAR = 50
Callback: TypeAlias = Callable[[int, int, float], None]
"""Called after each training step with (steps done, steps at most, objective)."""
Record: TypeAlias = Callable[[float], None]
"""Called by a method after each training step, with the objective."""

# Fewer multiplications than this in X'X, and BLAS's threads cost more than they save.
_THREADED_FROM = 2e9


class CollapseError(ValueError):
    """A fit that gave useless codes. `template` has places for the view and the row that caused it."""

    def __init__(self, template: str, view: int | str, row: int | None = None) -> None:
        super().__init__(template, view, row)
        self.template, self.view, self.row = template, view, row

    def __str__(self) -> str:
        return self.template.format(view=self.view, row=self.row)

    def renamed(self, view_names: Sequence[str], rows: NDArray[np.intp]) -> "CollapseError":
        """Return the error in the terms of a caller who trained on `rows` of its own data."""
        row = None if self.row is None else int(rows[self.row])
        return CollapseError(self.template, f"{self.view} ({view_names[int(self.view)]})", row)


def constant_view(view: int) -> CollapseError:
    """Return the error for a view that never varies."""
    return CollapseError(
        "Every item is the same in view {view}: its rows are identical, and a constant view gives one code "
        "for all. Training needs at least 2 items that differ in each view.",
        view,
    )


def check_collapse(views: Sequence[Any], encode: Callable[[Matrix, int], Codes]) -> None:
    """Refuse a fit on a constant view or on a row far from all others, and any that gave one code.

    Each view is read once, a block at a time, and a sample of it is encoded.
    """
    collapsed = []
    for view, features in enumerate(views):
        blocks = open_view(features, view)
        sample = _distinct_sample(blocks)
        row, far_share = _farthest_row(blocks, sample)
        if len(sample) == 1 and not far_share:
            raise constant_view(view)
        same_share = _same_share(encode(sample[:_FIRST_ROWS], view))
        if same_share > 0.9:  # only then is the whole sample worth encoding
            same_share = _same_share(encode(sample, view))
        # Such a row moves the mean past all the others. It spoils codes well before it makes them equal.
        if far_share > 0.5 or (far_share and same_share > 0.95):
            raise CollapseError(
                "In view {view}, row {row} (from 0) lies far from all the others, as a stand-in for missing "
                "values such as -9999 does. It spoils the codes; remove or fill that row and any like it.",
                view,
                row,
            )
        if same_share == 1:
            collapsed.append(view)
    if collapsed:  # last, since one view's fault can collapse another's codes
        raise CollapseError(
            "Training collapsed: every item gets the same code in view {view}. Use more bits, or "
            "parameters nearer their defaults.",
            collapsed[0],
        )


def _same_share(codes: Codes) -> float:
    return max(Counter(map(bytes, codes)).values()) / len(codes)


def _distinct_sample(blocks: Blocks) -> Matrix:
    rng = np.random.default_rng(0)
    (rows,) = blocks.take(
        np.sort(rng.choice(blocks.n_items, min(blocks.n_items, _SAMPLED_ROWS), replace=False))
    )
    return np.array(list({row.tobytes(): row for row in rows + 0.0}.values()), dtype=np.float64)


def _farthest_row(blocks: Blocks, sample: Matrix) -> tuple[int, float]:
    """Return the first of the rows with most features far outside the sample's, and the share that are."""
    centre = np.sort(sample, axis=0)[len(sample) // 2]  # sorting is quicker than numpy's quantiles
    deviations = np.abs(sample - centre)
    spread = np.sort(deviations, axis=0)[9 * (len(sample) - 1) // 10]
    if deviations.any() and not spread.all():  # a feature that is mostly 0 borrows the others' spread
        spread[spread == 0] = np.quantile(deviations[deviations > 0], 0.5, method="lower")
    # Among more items, a row must lie further out to outweigh them.
    reach = spread * max(_FAR, 2 * np.sqrt(blocks.n_items))
    counts, rows, sizes = blocks.stack(partial(_farthest_in_block, centre - reach, centre + reach)).T
    block = counts.argmax()
    return int(sizes[:block].sum() + rows[block]), counts[block] / len(centre)


def _farthest_in_block(low: Matrix, high: Matrix, block: list[Matrix]) -> NDArray[np.intp]:
    counts = np.count_nonzero((block[0] < low) | (block[0] > high), axis=1)
    return np.array([[counts.max(), counts.argmax(), len(counts)]])


class Hasher(BaseEstimator, ABC):
    """A model that maps several views of an item into one Hamming space.

    A built-in method lists its parameters as dataclass fields and writes `_fit`, which sets `hash_functions_`
    (one a view); `fit` does what is the same for all. A user's subclass may write `__init__`, `fit` and
    `project` instead, and gets the same checks. After a fit, `objective_` has one value a training step, and
    a method with `unified` set has `codes_`, the training items' shared codes.
    """

    # All that the commands, the collections and the app know of a method.
    title: ClassVar[str]  # the class's name, unless it gives another
    summary: ClassVar[str]  # one line
    search_caveat: ClassVar[str] = ""  # why it is a poor one to find single items with
    reconstructed: ClassVar[bool] = False  # its formulas were not checked against its authors'
    # Roughly, for 1,000 items and 128 bits on one core. It decides whether the app warns of a wait.
    training_seconds: ClassVar[float] = 1.0
    needs_labels: ClassVar[bool] = False
    unified: ClassVar[bool] = False
    bit_by_bit: ClassVar[bool] = False  # a training step is one more bit, not one more iteration
    reads_blocks: ClassVar[bool] = False  # a view may be on disk, or a Dask array
    # Named arguments for `preset`. "ours" is the defaults, and "paper" the nearest to the method as printed.
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    _paired: ClassVar[bool] = True  # row i is the same item in every view
    _only_two_views: ClassVar[bool] = False
    _most_bits: ClassVar[int] = 32_000  # the longest code that HammingIndex takes
    # The fitted attributes that encoding needs, and the names in the stored format of those that differ.
    _stored: ClassVar[tuple[str, ...]] = ("hash_functions_",)
    _stored_as: ClassVar[dict[str, str]] = {}

    n_bits: int
    n_features_: list[int]
    objective_: list[float]
    codes_: Codes
    hash_functions_: Sequence[Callable[[Matrix], Matrix]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.title = vars(cls).get("title", cls.__name__)
        if cls.fit is not Hasher.fit:
            cls.fit = _checked_fit(cls.fit)  # type: ignore[method-assign]
        if "project" in vars(cls):
            cls.project = _checked_project(cls.project)  # type: ignore[method-assign]

    @classmethod
    def preset(cls, name: str, **parameters: Any) -> Self:
        """Return an unfitted model with the arguments of the preset "paper" or "ours", and `parameters`."""
        if not cls.presets:
            raise ValueError(f"{cls.title} has no presets; CMFH, UCMFH, SCMFH and PLMH have.")
        check_choice("The preset", name, list(cls.presets))
        return cls(**{**cls.presets[name], **parameters})

    def fit(self, views: Sequence[Any], labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from one (n, n_features) matrix a view, and labels where the method uses them."""
        with self._fitting(views, is_whole=type(self).fit is Hasher.fit) as checked:
            rng = random_generator(getattr(self, "random_state", None))
            self._fit(checked, labels, rng, partial(self._record, callback))
        return self

    def _fit(self, views: list[Matrix], labels: Any, rng: np.random.Generator, record: Record) -> None:
        """Check the method's own parameters, train, and set the fitted attributes."""
        if type(self).fit is Hasher.fit:
            raise ValueError(f"{self.title} needs a method fit(views, labels).")

    def _record(self, callback: Callback | None, objective: float) -> None:
        self.objective_.append(float(objective))
        if callback is not None:
            most = getattr(self, "n_bits" if self.bit_by_bit else "max_iter")
            callback(len(self.objective_), most, self.objective_[-1])

    @contextmanager
    def _fitting(self, views: Sequence[Any], *, is_whole: bool) -> Iterator[list[Any]]:
        """Check the views before a fit and the codes after it. A fit that fails leaves the model as it was.

        A fit is not whole when a subclass's has called it, and has more to do before the model can encode.
        """
        check_bits(self)
        views, before = self._training_views(views), dict(vars(self))
        n_items = views[0].shape[0]
        try:
            self.n_features_, self.objective_ = [rows.shape[1] for rows in views], []
            with one_blas_thread(when=n_items * sum(self.n_features_) ** 2 < _THREADED_FROM):
                yield views
                if is_whole:
                    check_collapse(views, self.encode)
        except BaseException as error:
            self.__dict__ = before
            if isinstance(error, MemoryError):  # the checks beforehand count only the largest arrays
                raise ValueError(
                    f"{self.title} ran out of memory on {n_items:,} items at {self.n_bits:,} bits; "
                    "train on fewer items, or use fewer bits or features."
                ) from error
            raise

    def _training_views(self, views: Sequence[Any]) -> list[Any]:
        """Return the views as training is handed them, each with a shape."""
        matrices = check_views(views, paired=self._paired)
        if self._only_two_views and len(matrices) != 2:
            raise ValueError(
                f"{self.title} takes exactly 2 views, got {len(matrices)}; choose two, or another method."
            )
        return matrices

    def _check_memory(self, n_items: int, floats_an_item: float, sizes: str, remedy: str) -> None:
        """Refuse a fit that holds more double-precision numbers at once than there is memory for."""
        what = f"Training {self.title} on {n_items:,} items with {sizes}"
        check_memory(what, 8.0 * n_items * floats_an_item, f"{remedy}, or train on fewer items")

    def _project(self, features: Matrix, view: int) -> Matrix:
        """Project rows that have passed `_checked`."""
        if not hasattr(self, "hash_functions_"):
            raise ValueError(f"{self.title} needs a method project(features, view).")
        return self.hash_functions_[view](features)

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        return np.sum([self.project(features, view) for view, features in given.items()], axis=0)

    def project(self, features: Any, view: int) -> Matrix:
        """Return the real values, (n, n_bits), whose signs are the code of one view's features."""
        return self._project(self._checked(features, view), view)

    def project_joint(self, views: Sequence[Any]) -> Matrix:
        """Return one projection, (n, n_bits), from all the views given; None marks a missing view."""
        check_is_fitted(self)
        if len(views) != len(self.n_features_):
            raise ValueError(
                f"The model has {len(self.n_features_)} views but got {len(views)}; "
                "pass None for a missing view."
            )
        given = {view: self._checked(rows, view) for view, rows in enumerate(views) if rows is not None}
        if not given:
            raise ValueError("Every view is None; give at least one.")
        check_paired([len(rows) for rows in given.values()])
        if len(given) == 1:
            ((view, rows),) = given.items()
            return self.project(rows, view)
        return self._project_joint(given)

    def encode(self, features: Any, view: int) -> Codes:
        """Return packed codes, (n, ceil(n_bits / 8)), from one view's features."""
        return pack_signs(self.project(features, view))

    def encode_joint(self, views: Sequence[Any]) -> Codes:
        """Return one packed code an item from all the views given; None marks a missing view."""
        return pack_signs(self.project_joint(views))

    def _checked(self, features: Any, view: int) -> Matrix:
        check_is_fitted(self)
        if view not in range(len(self.n_features_)):
            raise ValueError(f"view must be from 0 to {len(self.n_features_) - 1}, got {view!r}.")
        rows = check_view(features, view)
        if rows.shape[1] != self.n_features_[view]:
            raise ValueError(
                f"View {view} was fitted with {self.n_features_[view]} features but got {rows.shape[1]}."
            )
        return rows


def _checked_fit(fit: Callable[..., Any]) -> Any:
    """Return a subclass's own `fit`, with the checks of `Hasher.fit` around it."""
    takes_callback = "callback" in inspect.signature(fit).parameters

    @wraps(fit)
    def checked(self: Hasher, views: Sequence[Any], labels: Any = None, **options: Any) -> Hasher:
        if not takes_callback:
            options.pop("callback", None)
        if type(self).fit is checked:
            with self._fitting(views, is_whole=True) as matrices:
                fit(self, matrices, labels, **options)
        else:  # a subclass's fit has called it, and does the checking
            fit(self, views, labels, **options)
        return self

    return checked


def _checked_project(project: Callable[..., Any]) -> Any:
    """Return a subclass's own `project`, with what it is given and what it returns checked."""

    @wraps(project)
    def checked(self: Hasher, features: Any, view: int) -> Matrix:
        rows = self._checked(features, view)
        values, shape = np.asarray(project(self, rows, view)), (len(rows), self.n_bits)
        if values.shape != shape or values.dtype.kind not in "fi":
            raise ValueError(
                f"{self.title}.project must return real numbers of shape (items, n_bits), here {shape}; "
                f"got {values.dtype} of shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError(f"{self.title}.project returned NaN or infinity for view {view}.")
        return values

    return checked


def check_bits(model: Hasher) -> None:
    """Refuse a code length that the method cannot train."""
    if not hasattr(model, "n_bits"):
        raise ValueError(f"{model.title}.__init__ must take n_bits, and store it as self.n_bits.")
    check_count("n_bits", model.n_bits, most=model._most_bits)


def check_can_train(model: Hasher, *, labelled: bool) -> None:
    """Refuse a method that needs labels for data that has none, before any work is done."""
    if model.needs_labels and not labelled:
        raise ValueError(
            f"{model.title} needs labels, and this data has fewer than two. Choose another method, "
            "such as ucmfh, plmh or cca."
        )
