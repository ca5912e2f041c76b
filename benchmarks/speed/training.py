"""Training beside its peers: one Gram product, the paper's updates, and cvxopt."""

import argparse
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import best_seconds, report
from crossbits import PLMH, SCMFH, UCMFH
from crossbits.hashing.cmfh.gram_updates import denominator
from crossbits.hashing.cmfh.reference import update_U, update_V
from crossbits.hashing.cmfh.scmfh_solvers import Classifiers, solve_rows

BITS = 64
NUS_WIDE = (186_577, 500, 1_000)  # the CMFH paper's largest set


def fill(rows: np.ndarray) -> np.ndarray:
    """Fill a matrix with 100 shared factors of falling strength, and noise."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((100, rows.shape[1])) / np.arange(1, 101)[:, None] ** 0.5
    for block in np.array_split(rows, len(rows) // 10_000 + 1):
        block[:] = rng.standard_normal((len(block), 100)) @ mixing + 2 * rng.random(block.shape)
    return rows


def plain_fit(views: list[np.ndarray], model: UCMFH) -> None:
    """Run Algorithm 1 for as many rounds as the model took, with X'X formed only once."""
    rng = np.random.default_rng(0)
    views = [rows - rows.mean(axis=0) for rows in views]
    grams = [rows.T @ rows for rows in views]
    bases = [rng.standard_normal((BITS, rows.shape[1])) for rows in views]
    embeddings = [rng.standard_normal((rows.shape[1], BITS)) for rows in views]
    for _ in range(model.n_iter_):
        latent = update_V(views, bases, embeddings, (1, 1), model.mu, model.gamma)
        bases = update_U(views, latent, model.gamma)
        embeddings = [  # Eq. 15, which in the reference forms X'X each time
            np.linalg.solve(gram + model.gamma / model.mu * np.eye(len(gram)), rows.T @ latent)
            for rows, gram in zip(views, grams, strict=True)
        ]


def one_pass() -> None:
    n_items, first, second = NUS_WIDE
    table = []
    for dtype in (np.float64, np.float32):
        stacked, model = fill(np.empty((n_items, first + second), dtype)), UCMFH(BITS, random_state=0)
        views = [np.ascontiguousarray(part) for part in np.hsplit(stacked, [first])]
        product = best_seconds(partial(np.matmul, stacked.T, stacked))
        fit = best_seconds(partial(model.fit, views))
        row = [dtype.__name__, model.n_iter_, f"{fit:.1f}", f"{product:.1f}", f"{fit / product:.2f}x", "", ""]
        if dtype is np.float64:  # on float32, the plain updates would spend their time converting
            started = time.perf_counter()
            plain_fit(views, model)
            plain = time.perf_counter() - started
            row[-2:] = f"{plain:.0f}", f"{plain / fit:.0f}x"
        table.append(row)
    header = ["Features", "Rounds", "fit, s", "X'X, s", "fit / X'X", "Plain updates, s", "Plain / fit"]
    report(f"UCMFH on {n_items:,} items, {first} + {second:,} features, {BITS} bits", header, table)


def classes_and_views(n_items: int, n_classes: int) -> tuple[np.ndarray, list[np.ndarray]]:
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=n_items)
    centres = [rng.standard_normal((n_classes, width)) for width in (128, 64)]
    return labels, [part[labels] + 3 * rng.standard_normal((n_items, part.shape[1])) for part in centres]


def row_problems() -> None:
    table = []
    for n_classes, n_bits in ((10, 64), (24, 16), (100, 64)):
        labels, views = classes_and_views(1_000, n_classes)
        model = SCMFH(n_bits, max_iter=3, hash_function="ridge", random_state=0).fit(views, labels)
        inverse = np.linalg.inv(sum(denominator(basis.T, model.gamma) for basis in model.bases_))
        numerator = sum(model.preprocess(views[t], t) @ model.bases_[t].T for t in range(2))
        signs = np.where(labels[:, None] == np.arange(n_classes), 1.0, -1.0)
        svms = Classifiers(signs, n_bits, model.C)
        svms.weights, svms.bias = model.svm_weights_, model.svm_bias_
        solve = partial(solve_rows, numerator @ inverse, inverse, svms, model.mu)
        ours, theirs = (best_seconds(partial(solve, solver)) for solver in ("batched", "cvxopt"))
        exact = solve("cvxopt")[0]
        gap = np.linalg.norm(solve("batched")[0] - exact) / np.linalg.norm(exact)
        times = (f"{1e3 * ours:.1f}", f"{1e3 * theirs:,.0f}")
        table.append([n_classes, n_bits, *times, f"{theirs / ours:,.0f}x", f"{gap:.0e}"])
    header = ["Classes", "Bits", "Batched, ms", "cvxopt, ms", "Speed-up", "Relative difference in V"]
    report("SCMFH's 1,000 row problems, from a cold start", header, table)


def traced(work: partial) -> float:
    """Return the most megabytes that the work held at once."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def past_memory() -> None:
    sizes, widths, table = (100_000, 300_000, 1_000_000), (128, 256), []
    with tempfile.TemporaryDirectory() as folder:
        rows = fill(np.memmap(Path(folder) / "rows", np.float32, "w+", shape=(sizes[-1], sum(widths))))
        for n_items in sizes:
            fit = partial(UCMFH(BITS, random_state=0).fit, np.hsplit(rows[:n_items], widths[:1]))
            seconds = best_seconds(fit)
            table.append(
                [f"{n_items:,}", f"{seconds:.1f}", f"{1e6 * seconds / n_items:.1f}", f"{traced(fit):.0f}"]
            )
    header = ["Items", "fit, s", "µs an item", "Peak MB, codes included"]
    report(f"UCMFH from a memory-mapped file, {widths[0]} + {widths[1]} features, {BITS} bits", header, table)


def large_plmh() -> None:
    labels, views = classes_and_views(20_000, 10)
    fit = partial(PLMH(16, random_state=0).fit, views, labels)
    row = [f"{best_seconds(fit):.1f}", f"{traced(fit):.0f}", f"{8 * len(labels) ** 2 / 1e6:,.0f}"]
    report("PLMH on 20,000 items, 16 bits", ["fit, s", "Peak MB", "One n-by-n matrix, MB"], [row])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (one_pass, row_problems, past_memory, large_plmh)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    for name in [only] if (only := parser.parse_args().only) else parts:
        parts[name]()
