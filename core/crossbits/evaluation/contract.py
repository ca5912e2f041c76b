"""What every hashing method must do, as checks that can be run on any `Hasher`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from crossbits.evaluation.splits import seeded
from crossbits.hashing.base import Hasher
from crossbits.index.codes import hamming_distances
from crossbits.utils.arrays import Matrix

_N_ITEMS, _N_TRAINING, _N_CLASSES = 200, 160, 4
_WIDTHS = (80, 72)  # enough for methods that give at most one bit a feature, at up to 64 bits


class _Failures(dict[str, Exception]):
    @contextmanager
    def check(self, claim: str) -> Iterator[None]:
        """Record any error in the block as a failure of the claim, and go on."""
        try:
            yield
        except Exception as error:
            self[claim] = error


def check_hasher(model: Hasher, *, learns: bool = True) -> None:
    """Run the suite that every built-in method passes, on copies of `model` and two synthetic views.

    An AssertionError lists each check that fails. `learns=False` leaves out the one on retrieval's quality.
    """
    if not isinstance(model, Hasher):
        raise ValueError(f"check_hasher takes an instance of a subclass of crossbits.Hasher, got {model!r}.")
    failures = _Failures()
    with failures.check("It can be cloned and fitted."):
        fitted = seeded(clone(model), 0).fit(*_data())
        _check_encoding(fitted, failures)
        _check_training(fitted, failures)
        if learns:
            _check_retrieval(fitted, failures)
    if failures:
        lines = "".join(f"\n- {claim} ({type(one).__name__}: {one})" for claim, one in failures.items())
        raise AssertionError(f"These do not hold of {model.title}:{lines}") from next(iter(failures.values()))


def _check_encoding(fitted: Hasher, failures: _Failures) -> None:
    with failures.check("Codes are the packed signs of the projections."):
        for view, rows in enumerate(_data()[0]):
            projections = fitted.project(rows, view)
            _require(projections.shape == (_N_ITEMS, fitted.n_bits), f"their shape is {projections.shape}")
            signs = np.packbits(projections > 0, axis=1)
            _require(np.array_equal(fitted.encode(rows, view), signs), "two calls give different signs")
        _require(np.isfinite(fitted.objective_).all(), "objective_ is not finite")
        if fitted.unified:
            _require(fitted.codes_.shape == signs.shape, f"codes_ has shape {fitted.codes_.shape}")

    with failures.check("A row has one code, alone or in a batch, and no rows give no codes."):
        for view, rows in enumerate(_data()[0]):
            alone = np.vstack([fitted.encode(row[None], view) for row in rows[:8]])
            same = np.array_equal(alone, fitted.encode(rows, view)[:8])
            _require(same, "centre and cut by what fit learned, not by the rows being encoded")
            _require(fitted.encode(rows[:0], view).shape == (0, alone.shape[1]), "no rows give some codes")

    with failures.check("The joint code of one view is that view's code."):
        texts = _data()[0][1]
        _require(np.array_equal(fitted.encode_joint([None, texts]), fitted.encode(texts, 1)), "they differ")


def _check_training(fitted: Hasher, failures: _Failures) -> None:
    with failures.check("A clone is unfitted, and with the same seed learns the same codes."):
        views, labels = _data()
        twin = clone(fitted)
        with suppress(NotFittedError):
            twin.encode(views[0], 0)
            raise AssertionError("it encodes before fit")
        before = repr(twin.get_params())
        _require(repr(twin.fit(views, labels).get_params()) == before, "fit changes a parameter")
        _require(_same_codes(twin, fitted, views), "draw all random numbers from a parameter random_state")

    with failures.check("A second fit, with other features and fewer bits, forgets the first."):
        views, labels = _data(seed=1, widths=(70, 90))
        shorter = {"n_bits": max(1, fitted.n_bits - 3)}
        again = clone(fitted).fit(*_data()).set_params(**shorter).fit(views, labels)
        fresh = clone(fitted).set_params(**shorter).fit(views, labels)
        _require(_same_codes(again, fresh, views), "the codes differ from a new model's")

    with failures.check("Neither fit nor project changes the features or the labels."):
        (views, labels), (kept_views, kept_labels) = _data(), _data()
        clone(fitted).fit(views, labels).encode_joint(views)
        _require(all(map(np.array_equal, [*views, labels], [*kept_views, kept_labels])), "work on a copy")

    with failures.check("Lists and sparse matrices give the codes that arrays give."):
        views, labels = _data()
        twin = clone(fitted).fit([scipy.sparse.coo_array(views[0]), views[1].tolist()], labels)
        _require(_same_codes(twin, fitted, views), "the codes differ")

    with failures.check("It trains with labels of None, unless the class sets needs_labels = True."):
        if not fitted.needs_labels:
            clone(fitted).fit(_data()[0], None)


def _check_retrieval(fitted: Hasher, failures: _Failures) -> None:
    (views, labels), seen, unseen = _data(), slice(_N_TRAINING), slice(_N_TRAINING, None)
    classes = labels.argmax(axis=1)
    with failures.check("Unseen queries find their class among the training items, well above chance."):
        model = clone(fitted).fit([rows[seen] for rows in views], labels[seen])
        for source, target in ((0, 1), (1, 0)):
            codes = model.encode(views[source][unseen], source), model.encode(views[target][seen], target)
            nearest = np.argsort(hamming_distances(*codes), axis=1, kind="stable")[:, :10]
            precision = np.mean(classes[nearest] == classes[unseen, None])
            _require(precision > 0.5, f"precision@10 is {precision:.2f}, and chance {1 / _N_CLASSES}")


def _data(seed: int = 0, widths: tuple[int, ...] = _WIDTHS) -> tuple[list[Matrix], Any]:
    """Return noisy linear views of one hidden vector an item, and labels as `evaluate` passes them."""
    rng = np.random.default_rng(seed)
    classes = np.arange(_N_ITEMS) % _N_CLASSES
    hidden = 2 * rng.standard_normal((_N_CLASSES, 6))[classes] + rng.standard_normal((_N_ITEMS, 6)) / 2
    views = [hidden @ rng.standard_normal((6, width)) for width in widths]
    noisy: list[Matrix] = [view + rng.standard_normal(view.shape) / 2 for view in views]
    return noisy, np.eye(_N_CLASSES, dtype=bool)[classes]


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _same_codes(first: Hasher, second: Hasher, views: list[Matrix]) -> bool:
    return all(np.array_equal(first.encode(rows, i), second.encode(rows, i)) for i, rows in enumerate(views))
