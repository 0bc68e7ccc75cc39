"""Passes for linear models. Large matrix products go to BLAS, one block of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearplane._backend.contract.arrays import Csr, Rows
from nearplane._backend.contract.linear import CglsProblem
from nearplane._backend.fallback.runtime import (
    jit,
    jit_reordered,
    parallel_blocks,
    parallel_for,
    read_only,
)
from nearplane._threads import single_threaded_blas
from nearplane._types import Array, Doubles, Floats, Indices

_BLOCK_VALUES = 1 << 16
# A task must be short enough for Ctrl-C to wait for.
_TASK_VALUES = 1 << 19
_OUTPUTS_PER_PASS = 16
# Extended sums for each column: enough to vectorise, and few enough to stay in the cache.
_LANES = 256
# With more outputs, or rows that are not contiguous, BLAS scores faster than a plain loop.
_FEW_OUTPUTS = 3
# Testing conjugate gradients for convergence costs half an iteration.
_TEST_INTERVAL = 4
# A descent that shrinks by this much is tested at once: it may be all rounding.
_COLLAPSE = 1e-4
_TINY = np.finfo(np.float64).tiny


def _as_matrix(X: Rows) -> Any:
    if isinstance(X, Csr):
        return sparse.csr_array(X[:3], shape=(len(X.offsets) - 1, X.n_cols))
    return X


def _sum_blocks(X: Any, count: int, term: Callable[[slice], Any], threads: int) -> Any:
    """The sum of `term` over consecutive blocks of `count` rows, in a fixed order."""
    values = max(_BLOCK_VALUES, X.shape[1] ** 2 // 8)  # Each term is a square matrix.
    block = max(values * X.shape[0] // max(X.size, X.shape[0], 1), 256)
    per_task = max(_TASK_VALUES // values, 1)
    blocks = [slice(i, min(i + block, count)) for i in range(0, max(count, 1), block)]
    tasks = [blocks[i : i + per_task] for i in range(0, len(blocks), per_task)]
    sums: dict[int, Any] = {}

    @np.errstate(all="ignore")
    def run(index: int) -> None:
        sums[index] = sum(map(term, tasks[first + index]))

    total = 0
    for first in range(0, len(tasks), threads):
        parallel_for(min(threads, len(tasks) - first), run, threads)
        with np.errstate(all="ignore"):
            total = sum((sums.pop(index) for index in sorted(sums)), total)
    return total


@jit_reordered
def _score_dense(X: Floats, coef: Doubles, intercept: Doubles, scores: Doubles) -> None:
    for i in range(len(X)):
        for c in range(len(coef)):
            total = 0.0
            for j in range(X.shape[1]):
                total += X[i, j] * coef[c, j]
            scores[i, c] = total + intercept[c]


@jit
def _score_sparse(X: Csr, first: int, coef: Doubles, intercept: Doubles, scores: Doubles) -> None:
    for i in range(len(scores)):
        begin, end = X.offsets[first + i], X.offsets[first + i + 1]
        values, columns = X.values[begin:end], X.columns[begin:end]
        for c in range(len(coef)):
            total = 0.0
            for p in range(len(values)):  # An unsigned index needs no test for wrapping round.
                total += values[p] * coef[c, np.uint32(columns[p])]
            scores[i, c] = total + intercept[c]


def _score_blocks(
    X: Rows, coef: Doubles, intercept: Doubles, use: Callable[[slice, Doubles], None], threads: int
) -> bool:
    width, size = (X.n_cols, len(X.values)) if isinstance(X, Csr) else (X.shape[1], X.size)
    if coef.size == 0 or intercept.shape != (len(coef),) or coef.shape[1:] != (width,):
        raise ValueError("coef_ or intercept_ has the wrong shape.")
    n_rows, model = _count_rows(X), (read_only(coef), read_only(intercept))
    finite = []

    def score(begin: int, end: int) -> None:
        block = np.empty((end - begin, len(coef)))
        if isinstance(X, Csr):
            _score_sparse(X, begin, *model, block)
        elif X.flags.c_contiguous and len(coef) <= _FEW_OUTPUTS:
            _score_dense(read_only(X[begin:end]), *model, block)
        else:
            with single_threaded_blas(), np.errstate(all="ignore"):
                np.add(X[begin:end] @ coef.T, intercept, out=block)
        finite.append(np.isfinite(block).all())
        use(slice(begin, end), block)

    products = size * (len(coef) if isinstance(X, Csr) else 1) + n_rows * len(coef) + 1
    parallel_blocks(n_rows, 1 + _TASK_VALUES * n_rows // products, score, threads)
    return all(finite)


def _count_rows(X: Rows) -> int:
    return len(X.offsets) - 1 if isinstance(X, Csr) else len(X)


def scores(X: Rows, coef: Doubles, intercept: Doubles, threads: int) -> tuple[Doubles, bool]:
    result = np.empty((_count_rows(X), len(coef)))
    return result, _score_blocks(X, coef, intercept, result.__setitem__, threads)


def best_classes(X: Rows, coef: Doubles, intercept: Doubles, threads: int) -> tuple[Indices, bool]:
    result = np.empty(_count_rows(X), np.int64)

    def choose(rows: slice, block: Doubles) -> None:
        result[rows] = block[:, 0] > 0 if len(coef) == 1 else block.argmax(axis=1)

    return result, _score_blocks(X, coef, intercept, choose, threads)


def gram(
    X: Rows,
    targets: Doubles | None,
    weights: Doubles | None,
    subset: Indices | None,
    shift: Doubles,
    threads: int,
) -> tuple[Doubles, Doubles]:
    matrix = _as_matrix(X)
    n_rows, width = matrix.shape
    values = np.empty((n_rows, 0)) if targets is None else targets

    def products(positions: slice) -> Doubles:
        """The first d + 1 columns of Z' W Z for a block, and its diagonal as one more."""
        rows = positions if subset is None else subset[positions]
        rest = values[rows] - shift[width:]
        rest = np.column_stack([np.ones(len(rest)), rest])
        block = matrix[rows] if isinstance(X, Csr) else matrix[rows] - shift[:width]
        if weights is not None:
            scales = np.sqrt(weights[rows])[:, None]
            block, rest = block * scales, rest * scales
        block = block.astype(np.float64, copy=False)
        square, border = block.T @ block, rest.T @ block
        result = np.zeros((width + len(border), width + 2))
        result[:width, :width] = square.toarray() if isinstance(X, Csr) else square
        result[:width, width], result[width:, :width] = border[0], border
        result[width:, width], result[width:, -1] = rest[:, 0] @ rest, (rest * rest).sum(axis=0)
        return result

    with single_threaded_blas():
        total = _sum_blocks(matrix, n_rows if subset is None else len(subset), products, threads)
    return np.ascontiguousarray(total[:, :-1]), total[width + 1 :, -1].copy()


def cgls(
    X: Csr, problem: CglsProblem, coef: Doubles, tol: float, max_iter: int, threads: int
) -> tuple[Indices, Array]:
    targets, weights, mean, norms, scaling, alpha = problem
    matrix = _as_matrix(X)
    transposed, inverse_norms = matrix.T, (norms > 0) / np.where(norms > 0, norms, 1)

    def objective(residuals: Doubles, coef: Doubles) -> float:
        return float(residuals @ (weights * residuals) + (alpha and alpha * (coef @ coef)))

    def solve(target: Doubles, coef: Doubles) -> tuple[int, bool]:
        residuals, target_norm = (
            target - (matrix @ coef - mean @ coef),
            (weights @ target**2) ** 0.5,
        )
        direction, previous = np.zeros(len(coef)), 1.0
        for n_iter in range(max_iter + 1):
            weighted = weights * residuals
            descent = transposed @ weighted - weighted.sum() * mean - alpha * coef
            scaled = descent * scaling
            size = descent @ scaled
            if n_iter % _TEST_INTERVAL == 0 or n_iter == max_iter or size < _COLLAPSE * previous:
                misfit, cosines = objective(residuals, coef) ** 0.5, descent * inverse_norms
                # A penalty keeps the residuals large, so only a bound on all columns is tight.
                slope = np.linalg.norm(cosines, 2 if alpha else np.inf)
                exact = not alpha and misfit <= tol * (target_norm + np.abs(coef) @ norms)
                if (converged := exact or not slope > tol * misfit) or n_iter == max_iter:
                    break
            direction = scaled + size / previous * direction
            change = matrix @ direction - mean @ direction
            # An exact line search keeps the objective from rising once rounding has taken over.
            length = descent @ direction / max(objective(change, direction), _TINY)
            coef += length * direction
            residuals -= length * change
            previous = max(size, _TINY)
        return n_iter, converged

    with single_threaded_blas(), np.errstate(all="ignore"):
        n_iter, converged = zip(*map(solve, targets, coef, strict=True), strict=True)
    return np.array(n_iter), np.array(converged)


# An extended number is a pair of floats, high and low, that stands for their sum.


@jit
def _add(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """Knuth's two-sum."""
    total = a + b
    taken = total - a
    return total, a_low + (((a - (total - taken)) + (b - taken)) + b_low)


@jit
def _multiply(x: float, b: float, b_low: float) -> tuple[float, float]:
    """Dekker's exact product, which splits each factor into halves."""
    x_scaled, b_scaled, product = x * 134217729.0, b * 134217729.0, x * b
    x1, b1 = x_scaled - (x_scaled - x), b_scaled - (b_scaled - b)
    x2, b2 = x - x1, b - b1
    return product, (x1 * b1 - product) + x1 * b2 + x2 * b1 + x2 * b2 + x * b_low


@jit
def _add_residual_products(
    columns: Doubles,
    targets: Doubles,
    weights: Doubles,
    high: Doubles,
    low: Doubles,
    sums: Doubles,
) -> None:
    """Add to the extended `sums`, of which each column has one for each lane."""
    width, count = columns.shape
    r, r_low = targets.copy(), np.zeros(count)
    for j in range(width):
        b, b_low = -high[j], -low[j]
        for i in range(count):
            term, term_low = _multiply(columns[j, i], b, b_low)
            r[i], r_low[i] = _add(r[i], r_low[i], term, term_low)
    for i in range(count):
        residual, residual_low = _add(r[i], 0.0, r_low[i], 0.0)
        r[i], r_low[i] = _multiply(weights[i], residual, residual_low)
        sums[0, width, i % _LANES] += r[i] * residual
    for j in range(width):
        total, total_low = sums[0, j], sums[1, j]
        for begin in range(0, count, _LANES):
            x, factor, factor_low = columns[j, begin:], r[begin:], r_low[begin:]
            for i in range(min(_LANES, count - begin)):
                term, term_low = _multiply(x[i], factor[i], factor_low[i])
                total[i], total_low[i] = _add(total[i], total_low[i], term, term_low)


@jit
def _round_shifted(sums: Doubles, shift: Doubles) -> Doubles:
    width = len(shift)
    totals = np.zeros((width + 2, 2))
    for j in range(width + 2):
        high = low = 0.0
        for i in range(sums.shape[2]):
            high, low = _add(high, low, sums[0, j, i], sums[1, j, i])
        totals[j, 0], totals[j, 1] = _add(high, 0.0, low, 0.0)
    for j in range(width):
        term, term_low = _multiply(-shift[j], totals[width, 0], totals[width, 1])
        totals[j, 0], totals[j, 1] = _add(totals[j, 0], totals[j, 1], term, term_low)
    return totals[:, 0] + totals[:, 1]


def residual_products(
    X: Rows,
    targets: Doubles | None,
    weights: Doubles | None,
    high: Doubles,
    low: Doubles,
    shift: Doubles,
    threads: int,
) -> Doubles:
    matrix = _as_matrix(X)
    n_rows, width = matrix.shape
    block = min(max(_BLOCK_VALUES // (width + 1), 64), n_rows)
    result = np.empty((len(high), width + 2))
    for first in range(0, len(high), _OUTPUTS_PER_PASS):
        outputs = range(first, min(first + _OUTPUTS_PER_PASS, len(high)))
        sums = np.zeros((len(outputs), 2, width + 2, min(block, _LANES)))
        for begin in range(0, n_rows, block):
            rows, count = slice(begin, begin + block), min(block, n_rows - begin)
            columns = np.ones((width + 1, count))
            columns[:-1] = (matrix[rows].toarray() if isinstance(X, Csr) else matrix[rows]).T
            scales = np.ones(count) if weights is None else weights[rows].copy()
            for c in outputs:
                y = np.zeros(count)
                if targets is not None and c < targets.shape[1]:
                    y[:] = targets[rows, c]
                _add_residual_products(columns, y, scales, high[c], low[c], sums[c - first])
        result[outputs] = [_round_shifted(output, read_only(shift)) for output in sums]
    return result
