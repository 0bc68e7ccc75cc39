"""Sequential minimal optimisation, with the choice of pairs of Fan, Chen and Lin (JMLR 6, 2005)."""

import itertools
import threading
from collections.abc import Callable

import numpy as np

from nearplane._backend.contract.arrays import Rows
from nearplane._backend.contract.svm import (
    OVERFLOW_MESSAGE,
    PRECOMPUTED,
    PROGRESS_STEPS,
    RBF,
    Duals,
    Kernel,
    SolverOptions,
)
from nearplane._backend.fallback.runtime import jit, parallel_for
from nearplane._backend.fallback.svm.kernels import Columns, as_matrix, outer_function
from nearplane._types import Doubles, Features, Indices

EPSILON = float(np.finfo(np.float64).eps)
# What `_take_steps` returns in place of a row that it needs.
PAUSED, FINISHED = -1, -2


class _CancelledError(Exception):
    """Another problem has failed, or Ctrl-C was pressed."""


class _Problem:
    """One dual problem, with a cache of kernel rows in which the oldest makes way."""

    def __init__(
        self, X: Features, kernel: Kernel, rows: Indices, cache_bytes: int, stop: threading.Event
    ) -> None:
        self.X, self.rows, self.stop = X, rows, stop
        self.columns = None if kernel[0] == PRECOMPUTED else Columns(X[rows], kernel)
        size = len(rows)
        self.cache = np.empty((min(size, max(cache_bytes // (8 * size + 1), 2)), size))
        self.slot_of = np.full(size, -1)
        self.owner_of = np.full(len(self.cache), -1)
        self.slots = itertools.cycle(range(len(self.cache)))

    def row(self, i: int) -> Doubles:
        if self.stop.is_set():
            raise _CancelledError
        if self.slot_of[i] < 0:
            slot, row = next(self.slots), self.rows[i]
            if self.owner_of[slot] >= 0:
                self.slot_of[self.owner_of[slot]] = -1
            self.owner_of[slot], self.slot_of[i] = i, slot
            self.cache[slot] = (
                self.X[row, self.rows]
                if self.columns is None
                else self.columns.values(self.X, row, row + 1)
            )
        values: Doubles = self.cache[self.slot_of[i]]
        return values

    def descend(self, state: Doubles, epsilon: float, tol: float, max_iter: int) -> int:
        """Step on `state` (see `_take_steps`) and return the number of steps."""
        n_iter, needed = 0, PAUSED
        _set_offsets(state, 0, len(self.rows), epsilon)
        noise = np.abs(state[0] * state[4]).max(keepdims=True)
        while n_iter < max_iter and needed != FINISHED:
            if self.stop.is_set():
                raise _CancelledError
            if needed >= 0:
                self.row(needed)
            limit = min(max_iter - n_iter, 1 + 2**22 // (len(self.rows) + 16))
            steps, needed = _take_steps(state, noise, epsilon, tol, limit, self.cache, self.slot_of)
            n_iter += steps
        return n_iter


def solve(
    X: Rows,
    kernel: Kernel,
    duals: Duals,
    scales: Doubles,
    options: SolverOptions,
    threads: int,
    progress: Callable[[int], object] | None,
) -> tuple[Doubles, Doubles, Doubles, Doubles, Indices]:
    matrix, count = as_matrix(X), len(duals.offsets) - 1
    diagonal = _diagonal(matrix, kernel)
    coefs, fitted = np.empty((2, len(scales), len(duals.rows)))
    intercepts, gaps = np.empty((2, len(scales), count))
    n_iters = np.empty((len(scales), count), dtype=np.int64)
    stop, solved = threading.Event(), itertools.count(1)

    def solve_one(p: int) -> None:
        entries = slice(duals.offsets[p], duals.offsets[p + 1])
        rows, target = duals.rows[entries], duals.target[entries]
        problem = _Problem(matrix, kernel, rows, options.cache_bytes // min(threads, count), stop)
        state = np.zeros((7, len(rows)))
        coef, residual, lower, upper = state[:4]
        residual[:], state[4] = target, diagonal[rows]
        if duals.start is not None:
            coef[:] = duals.start[entries]
            for i in np.flatnonzero(coef).tolist():
                residual -= coef[i] * problem.row(i)
        for s, scale in enumerate(scales):
            lower[:], upper[:] = scale * duals.lower[entries], scale * duals.upper[entries]
            n_iters[s, p] = problem.descend(state, duals.epsilon, options.tol, duals.max_iter[p])
            coefs[s, entries], fitted[s, entries] = coef, target - residual
            intercepts[s, p], gaps[s, p] = _intercept_and_gap(state, duals.epsilon)
            if progress:
                progress(PROGRESS_STEPS * next(solved))

    def solve_or_stop_all(p: int) -> None:
        try:
            solve_one(p)
        except _CancelledError:
            pass
        except BaseException:
            stop.set()
            raise

    try:
        parallel_for(count, solve_or_stop_all, threads if len(duals.rows) > 100 * count else 1)
    finally:
        stop.set()
    return coefs, fitted, intercepts, gaps, n_iters


def _diagonal(X: Features, kernel: Kernel) -> Doubles:
    if kernel[0] == PRECOMPUTED:
        return np.array(X.diagonal())
    with np.errstate(over="ignore"):
        inner = np.zeros(X.shape[0]) if kernel[0] == RBF else (X * X).sum(axis=1)
    diagonal = outer_function(kernel, inner)
    if not np.isfinite(diagonal).all():
        raise ValueError(OVERFLOW_MESSAGE)
    return diagonal


def _intercept_and_gap(state: Doubles, epsilon: float) -> tuple[float, float]:
    """The free variables' scores equal the intercept. Without any, an interval is optimal."""
    coef, residual, lower, upper = state[:4]
    _, top, bottom = _extremes(state)
    free = (coef != 0) & (lower < coef) & (coef < upper)
    scores = (residual - epsilon * np.sign(coef))[free]
    ends = scores if len(scores) else [end for end in (top, bottom) if np.isfinite(end)]
    return float(np.mean(ends)) if len(ends) else 0.0, max(top - bottom, 0.0)


@jit
def _set_offsets(state: Doubles, begin: int, end: int, epsilon: float) -> None:
    """Added to a residual, these give the rates at which a rise gains and a fall loses."""
    for i in range(begin, end):
        coef, lower, upper = state[0, i], state[2, i], state[3, i]
        state[5, i] = (epsilon if coef < 0 else -epsilon) if coef < upper else -np.inf
        state[6, i] = (-epsilon if coef > 0 else epsilon) if coef > lower else np.inf


@jit
def _extremes(state: Doubles) -> tuple[int, float, float]:
    """The best variable to raise, its score, and the lowest score of one to lower."""
    residual, up, down = state[1], state[5], state[6]
    best, top, bottom = -1, -np.inf, np.inf
    for i in range(len(residual)):
        # One test that is nearly always false is faster than a running maximum and minimum.
        if residual[i] + up[i] > top or residual[i] + down[i] < bottom:
            if residual[i] + up[i] > top:
                best, top = i, residual[i] + up[i]
            bottom = min(bottom, residual[i] + down[i])
    return best, top, bottom


@jit
def _take_steps(
    state: Doubles,
    noise: Doubles,
    epsilon: float,
    tol: float,
    limit: int,
    cache: Doubles,
    slot_of: Indices,
) -> tuple[int, int]:
    """Step until done or a row is missing; return the steps, and that row, PAUSED or FINISHED.

    The rows of `state` are coef, target - K coef, the two bounds, the diagonal of K and the two
    offsets. `noise` holds the largest product of a coefficient and its diagonal element.
    """
    coef, residual, lower, upper, diagonal = state[0], state[1], state[2], state[3], state[4]
    down = state[6]
    for steps in range(limit):
        i, top, bottom = _extremes(state)
        rounding = 4 * EPSILON * (noise[0] + abs(top))
        if not max(tol, rounding) < top - bottom < np.inf:
            return steps, FINISHED
        if slot_of[i] < 0:
            return steps, i
        row_i = cache[slot_of[i]]
        # Duplicate rows have no curvature between them; a floor keeps their step finite.
        floor = 1e-12 * min(abs(diagonal[i]), 1.0) if diagonal[i] else 1e-12
        j, best_gain, size = -1, 0.0, 0.0
        for k in range(len(coef)):
            slope = top - (residual[k] + down[k])
            curvature = max(diagonal[i] + diagonal[k] - 2 * row_i[k], floor)
            if slope * abs(slope) > best_gain * curvature:
                j, best_gain, size = k, slope * slope / curvature, slope / curvature
        if j < 0:
            return steps, FINISHED
        if slot_of[j] < 0:
            return steps, j
        row_j = cache[slot_of[j]]

        # A move stops at a bound, or at zero, where the slope of |coef| changes.
        high, low = 0.0 if coef[i] < 0 else upper[i], 0.0 if coef[j] > 0 else lower[j]
        size = min(size, high - coef[i], coef[j] - low)
        reach = size + 8 * EPSILON * (size + abs(coef[i]) + abs(coef[j]))
        coef[i] = high if high - coef[i] <= reach else coef[i] + size
        coef[j] = low if coef[j] - low <= reach else coef[j] - size
        for k in (i, j):
            _set_offsets(state, k, k + 1, epsilon)
            noise[0] = max(noise[0], abs(coef[k] * diagonal[k]))
        for k in range(len(coef)):
            residual[k] -= size * (row_i[k] - row_j[k])
    return limit, PAUSED
