"""What every hashing method has in common: real projections, signed and packed into codes.

A method subclasses `Hasher` and writes `fit`. `_checked_fit` then wraps that `fit`, so that the views are
checked before it and the codes after it.
"""

import inspect
from abc import ABC
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial, wraps
from typing import Annotated, Any, ClassVar, Self, TypeAlias, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crossbits.hashing.common.blocks import Blocks, as_blocks
from crossbits.utils import validation
from crossbits.utils.arrays import Codes, Matrix, pack_signs
from crossbits.utils.threads import one_blas_thread

Views: TypeAlias = Sequence[Any]
"""One (n, n_features) matrix per view."""
Callback: TypeAlias = Callable[[int, int, float], None]
"""Called after each training step with (steps done, steps at most, objective)."""

# The types of the built-in methods' parameters. Each carries the check that its value must pass.
Count: TypeAlias = Annotated[int, validation.check_count]
NonNegative: TypeAlias = Annotated[float, validation.check_real]
Positive: TypeAlias = Annotated[float, partial(validation.check_real, positive=True)]
Flag: TypeAlias = Annotated[bool, partial(validation.check_choice, choices=(True, False))]

_THREADED_FROM = 2e9  # multiplications in X'X; with fewer, BLAS's threads cost more than they save
_SAMPLED_ROWS, _FIRST_ROWS = 256, 24
_OUTLIER_SPREADS = 50  # CMSSH, the most sensitive method, starts to suffer from a row this far out


class Hasher(BaseEstimator, ABC):
    """A model that maps several views of an item into one Hamming space.

    A subclass writes `fit`, and either writes `project` or has `fit` set `hash_functions_`, one per view.
    After a fit, `objective_` has one value per training step, and a method with `unified` set has `codes_`,
    the training items' shared codes.
    """

    # All that the commands, the collections and the app know of a method.
    title: ClassVar[str]  # the class's name, unless it gives another
    summary: ClassVar[str]  # one line
    search_caveat: ClassVar[str] = ""  # why it is a poor one to find single items with
    reconstructed: ClassVar[bool] = False  # its formulas were not checked against its authors'
    training_seconds: ClassVar[float] = 1.0  # for 1,000 items and 128 bits; the app warns of a long wait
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
        cls.fit = _checked_fit(cls.fit)  # type: ignore[method-assign]
        if "project" in vars(cls):
            cls.project = _checked_project(cls.project)  # type: ignore[method-assign]

    @classmethod
    def preset(cls, name: str, **parameters: Any) -> Self:
        """Return an unfitted model with the arguments of the preset "paper" or "ours", and `parameters`."""
        if not cls.presets:
            raise ValueError(f"{cls.title} has no presets; CMFH, UCMFH, SCMFH and PLMH have.")
        validation.check_choice("The preset", name, list(cls.presets))
        return cls(**{**cls.presets[name], **parameters})

    def fit(self, views: Views, labels: Any = None, *, callback: Callback | None = None) -> Self:
        """Learn from one (n, n_features) matrix per view, and labels where the method uses them."""
        if inspect.unwrap(type(self).fit) is Hasher.fit:
            raise ValueError(f"{self.title} needs a method fit(views, labels).")
        return self

    def project(self, features: Any, view: int) -> Matrix:
        """Return the real values, (n, n_bits), whose signs are the code of one view's features."""
        return self._project(self._checked_features(features, view), view)

    def project_joint(self, views: Views) -> Matrix:
        """Return one projection, (n, n_bits), from all the views given; None marks a missing view."""
        check_is_fitted(self)
        n_views = len(self.n_features_)
        if len(views) != n_views:
            raise ValueError(
                f"The model has {n_views} views but got {len(views)}; pass None for a missing view."
            )
        given = {t: self._checked_features(rows, t) for t, rows in enumerate(views) if rows is not None}
        if not given:
            raise ValueError("Every view is None; give at least one.")
        validation.check_paired([len(rows) for rows in given.values()])
        if len(given) == 1:
            ((view, rows),) = given.items()
            return self.project(rows, view)
        return self._project_joint(given)

    def encode(self, features: Any, view: int) -> Codes:
        """Return packed codes, (n, ceil(n_bits / 8)), from one view's features."""
        return pack_signs(self.project(features, view))

    def encode_joint(self, views: Views) -> Codes:
        """Return one packed code per item from all the views given; None marks a missing view."""
        return pack_signs(self.project_joint(views))

    def _project(self, features: Matrix, view: int) -> Matrix:
        if not hasattr(self, "hash_functions_"):
            raise ValueError(f"{self.title} needs a method project(features, view).")
        return self.hash_functions_[view](features)

    def _project_joint(self, given: dict[int, Matrix]) -> Matrix:
        return np.sum([self.project(features, view) for view, features in given.items()], axis=0)

    def _checked_views(self, views: Views) -> list[Any]:
        matrices = validation.check_views(views, paired=self._paired)
        if self._only_two_views and len(matrices) != 2:
            raise ValueError(
                f"{self.title} takes exactly 2 views, got {len(matrices)}; choose two, or another method."
            )
        return matrices

    def _check_parameters(self) -> None:
        """Refuse a bad parameter, once `n_features_` is known."""

    def _checked_features(self, features: Any, view: int) -> Matrix:
        check_is_fitted(self)
        if view not in range(len(self.n_features_)):
            raise ValueError(f"view must be from 0 to {len(self.n_features_) - 1}, got {view!r}.")
        rows, width = validation.check_view(features, view), self.n_features_[view]
        if rows.shape[1] != width:
            raise ValueError(f"View {view} was fitted with {width} features but got {rows.shape[1]}.")
        return rows


def _checked_fit(fit: Callable[..., Any]) -> Any:
    """Return a subclass's `fit` with the checks around it. A fit that fails leaves the model as it was."""
    takes_callback = "callback" in inspect.signature(fit).parameters

    @wraps(fit)
    def checked(self: Hasher, views: Views, labels: Any = None, **options: Any) -> Hasher:
        if not takes_callback:
            options.pop("callback", None)
        check_bits(self)
        views = self._checked_views(views)
        n_items = views[0].shape[0]
        before = dict(vars(self))
        try:
            self.n_features_ = [rows.shape[1] for rows in views]
            self.objective_ = []
            self._check_parameters()
            with one_blas_thread(when=n_items * sum(self.n_features_) ** 2 < _THREADED_FROM):
                fit(self, views, labels, **options)
                if type(self).fit is checked:  # otherwise this is super().fit, and training is not over
                    _check_collapse(self, views)
        except BaseException as error:
            self.__dict__ = before
            if isinstance(error, MemoryError):  # the checks beforehand count only the largest arrays
                raise ValueError(
                    f"{self.title} ran out of memory on {n_items:,} items at {self.n_bits:,} bits; "
                    "train on fewer items, or use fewer bits or features."
                ) from error
            raise
        return self

    return checked


def _checked_project(project: Callable[..., Any]) -> Any:
    """Return a subclass's `project`, with its input and its result checked."""

    @wraps(project)
    def checked(self: Hasher, features: Any, view: int) -> Matrix:
        rows = self._checked_features(features, view)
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


@dataclass(eq=False, repr=False)
class BuiltInHasher(Hasher):
    """A method whose parameters are dataclass fields. One of a type such as `Count` is checked by `fit`."""

    n_bits: int = 32
    _: KW_ONLY
    random_state: int | None = None

    def _check_parameters(self) -> None:
        validation.random_generator(self.random_state)  # refuses a bad seed
        for field in fields(self):
            value = getattr(self, field.name)
            types = get_args(field.type) if get_origin(field.type) is Union else (field.type,)
            if value is not None or type(None) not in types:
                for check in getattr(types[0], "__metadata__", ()):
                    check(field.name, value)

    def _check_memory(self, n_items: int, floats_per_item: float, sizes: str, remedy: str) -> None:
        """Refuse a fit that holds more double-precision numbers at once than there is memory for."""
        what = f"Training {self.title} on {n_items:,} items with {sizes}"
        validation.check_memory(what, 8.0 * n_items * floats_per_item, f"{remedy}, or train on fewer items")

    def _report_step(self, objective: float, callback: Callback | None) -> None:
        """Add a training step's objective to `objective_`, and pass it to `fit`'s callback."""
        self.objective_.append(float(objective))
        if callback is not None:
            most = getattr(self, "n_bits" if self.bit_by_bit else "max_iter")
            callback(len(self.objective_), most, self.objective_[-1])


def check_bits(model: Hasher) -> None:
    """Refuse a code length that the method cannot train."""
    if not hasattr(model, "n_bits"):
        raise ValueError(f"{model.title}.__init__ must take n_bits, and store it as self.n_bits.")
    validation.check_count("n_bits", model.n_bits, most=model._most_bits)


def check_can_train(model: Hasher, *, labelled: bool) -> None:
    """Refuse a method that needs labels for data that has none, before any work is done."""
    if model.needs_labels and not labelled:
        raise ValueError(
            f"{model.title} needs labels, and this data has fewer than two. Choose another method, "
            "such as ucmfh, plmh or cca."
        )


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


CONSTANT_VIEW = (
    "Every item is the same in view {view}: its rows are identical, and a constant view gives one code "
    "for all. Training needs at least 2 items that differ in each view."
)
_OUTLIER_ROW = (
    "In view {view}, row {row} (from 0) is far from all the others, as a placeholder for missing "
    "values such as -9999 would be. It spoils the codes; remove or fill that row and any like it."
)
_ONE_CODE = (
    "Training collapsed: every item gets the same code in view {view}. Use more bits, or "
    "parameters nearer their defaults."
)


def _check_collapse(model: Hasher, views: Views) -> None:
    """Refuse a fit on a constant view or on a row far from all others, and any that gave one code.

    Each view is read once, a block at a time, and a sample of it is encoded.
    """
    collapsed = []
    for view, features in enumerate(views):
        blocks = as_blocks([features])
        sample = _distinct_sample(blocks)
        row, outlying_share = _worst_outlier(blocks, sample)
        if len(sample) == 1 and not outlying_share:
            raise CollapseError(CONSTANT_VIEW, view)
        same_share = _share_of_commonest(model.encode(sample[:_FIRST_ROWS], view))
        if same_share > 0.9:  # only then is the whole sample worth encoding
            same_share = _share_of_commonest(model.encode(sample, view))
        # An outlier moves the mean past all other rows. It spoils codes well before it makes them equal.
        if outlying_share > 0.5 or (outlying_share and same_share > 0.95):
            raise CollapseError(_OUTLIER_ROW, view, row)
        if same_share == 1:
            collapsed.append(view)
    if collapsed:  # last, since one view's fault can collapse another's codes
        raise CollapseError(_ONE_CODE, collapsed[0])


def _share_of_commonest(codes: Codes) -> float:
    return max(Counter(map(bytes, codes)).values()) / len(codes)


def _distinct_sample(blocks: Blocks) -> Matrix:
    rng = np.random.default_rng(0)
    chosen = rng.choice(blocks.n_items, min(blocks.n_items, _SAMPLED_ROWS), replace=False)
    (rows,) = blocks.take(np.sort(chosen))
    return np.array(list({row.tobytes(): row for row in rows + 0.0}.values()), dtype=np.float64)


def _worst_outlier(blocks: Blocks, sample: Matrix) -> tuple[int, float]:
    """Return the first of the rows with most features far outside the sample's, and the share that are."""
    centre = np.sort(sample, axis=0)[len(sample) // 2]  # sorting is quicker than numpy's quantiles
    deviations = np.abs(sample - centre)
    spread = np.sort(deviations, axis=0)[9 * (len(sample) - 1) // 10]
    if deviations.any() and not spread.all():  # a feature that is mostly 0 borrows the others' spread
        spread[spread == 0] = np.quantile(deviations[deviations > 0], 0.5, method="lower")
    # Among more items, a row must be further out to outweigh them.
    reach = spread * max(_OUTLIER_SPREADS, 2 * np.sqrt(blocks.n_items))

    def worst_in(block: list[Matrix]) -> NDArray[np.intp]:
        counts = np.count_nonzero((block[0] < centre - reach) | (block[0] > centre + reach), axis=1)
        return np.array([[counts.max(), counts.argmax(), len(counts)]])

    counts, rows, sizes = blocks.stack(worst_in).T
    block = counts.argmax()
    return int(sizes[:block].sum() + rows[block]), counts[block] / len(centre)
