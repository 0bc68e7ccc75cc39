"""The hand-over to the interior-point method, which needs the kernel matrix as factor @ factor.T.

SMO slows down with the condition of the problem: on unscaled data, and at large C. The
interior-point method does not, and is cheap when the factor is narrow (Fine and Scheinberg,
JMLR 2, 2001). The factor is the kernel's own features where those are few, and a pivoted
Cholesky factor otherwise.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse

from nearplane._backend import get_backend
from nearplane._backend.contract.arrays import as_rows
from nearplane._backend.contract.svm import LINEAR, PRECOMPUTED, SIGMOID, Kernel
from nearplane._threads import single_threaded_blas
from nearplane._types import Doubles, Features, Indices
from nearplane.svm._interior_point import solve_low_rank_dual
from nearplane.svm._kernels import TrainingRows, count_features, expand_features, kernel_diagonal
from nearplane.svm._problems import Problems, scale_bounds
from nearplane.svm._smo import (
    INSEPARABLE_MESSAGE,
    UNLIMITED,
    Settings,
    Solution,
    require_meaningful,
    run_smo,
)

# A wider factor would take longer to factorise than Ctrl-C may wait.
MAX_RANK = 1536
# The rank assumed for a Cholesky factor until it is known.
TYPICAL_RANK = 300
# Factors may take this much memory however small the cache, so that it does not alter the model.
FACTOR_BYTES = 200 << 20


def step_budget(data: TrainingRows, sizes: Indices, settings: Settings) -> Indices:
    """The SMO steps that take about as long as the interior-point method."""
    if data.kernel[0] == SIGMOID:
        return np.full(len(sizes), UNLIMITED)
    rank = _count_explicit(data)
    return _equal_steps(data, sizes, np.minimum(sizes, TYPICAL_RANK) if rank is None else rank)


def _count_explicit(data: TrainingRows) -> int | None:
    """The number of the kernel's features, if they are few enough to write out."""
    n_rows, n_features = data.X.shape
    count = count_features(data.kernel, n_features)
    written = data.kernel[0] == LINEAR and not issparse(data.X)
    fits = count <= MAX_RANK and (written or 8 * n_rows * count <= FACTOR_BYTES)
    return int(count) if fits else None


def _equal_steps(data: TrainingRows, sizes: Any, rank: Any) -> Any:
    """Both times are rough, in nanoseconds; only their ratio matters."""
    n, width = sizes * 1.0, data.X.size / data.X.shape[0]
    interior_point = 20 * (150_000 + 60 * n + rank * rank * (n + rank) / 50)
    # A step passes over the variables in cache, and early on it also needs two kernel rows.
    late_step = 100 + 0.1 * np.minimum(n, 2048)
    early_step = late_step + n * (0 if data.kernel[0] == PRECOMPUTED else width + 16) / 150
    early = np.minimum(interior_point / early_step, n / 2)
    steps = early + (interior_point - early * early_step) / late_step
    # A Cholesky factor of high rank is of no use, so SMO first gets what it normally needs.
    return (steps if _count_explicit(data) else np.maximum(steps, 20 * n)).astype(np.int64)


def finish_low_rank(
    data: TrainingRows, problems: Problems, p: int, C: float, solution: Solution, settings: Settings
) -> None:
    """Take problem `p` from where SMO left it to the optimum, and write that into `solution`."""
    entries = np.arange(problems.offsets[p], problems.offsets[p + 1])
    problem = problems.only(entries)
    n_iter = solution.n_iter[p : p + 1]
    # Without a hard margin to find, the coefficients overflow; the caller reports that.
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        if _count_explicit(data):
            result = _solve_on_features(data, problem, C, settings)
            solution.normals[p] = result.normals[0]
        else:
            so_far = Solution(solution.coef[entries], solution.fitted[entries], *np.zeros((3, 1)))
            remaining = settings._replace(max_iter=settings.max_iter - int(n_iter[0]))
            result = _solve_through_cholesky(data, problem, C, so_far, remaining)
    solution.coef[entries], solution.fitted[entries] = result.coef, result.fitted
    solution.intercept[p], solution.gap[p] = result.intercept[0], result.gap[0]
    n_iter[:] = np.minimum(n_iter + result.n_iter, settings.max_iter)


def _solve_on_features(
    data: TrainingRows, problem: Problems, C: float, settings: Settings
) -> Solution:
    features = expand_features(data.X[problem.rows], data.kernel)
    features = features.toarray() if issparse(features) else features
    coef, result = _interior_point(features, problem, C, settings.threads)
    fitted = features @ result.coef
    residual = problem.target - fitted
    up = (residual - np.where(coef < 0, -1, 1) * problem.epsilon)[
        coef < scale_bounds(problem.upper, C)
    ]
    down = (residual - np.where(coef > 0, 1, -1) * problem.epsilon)[
        coef > scale_bounds(problem.lower, C)
    ]
    gap = max(up.max(initial=-np.inf) - down.min(initial=np.inf), 0.0)
    intercept, n_iter = np.array([result.intercept]), np.array([result.n_iter])
    return Solution(coef, fitted, intercept, np.array([gap]), n_iter, {0: result.coef})


def _solve_through_cholesky(
    data: TrainingRows, problem: Problems, C: float, so_far: Solution, settings: Settings
) -> Solution:
    """The factor is only approximate, so its solution is a start from which SMO finishes."""

    def resume(coef: Doubles, steps: int) -> Solution:
        limit = np.array([min(steps, settings.max_iter)])
        return run_smo(data, problem, [C], coef, limit, settings)[0]

    factor, complete = _pivoted_cholesky(data, problem.rows, C, settings)
    if factor.shape[1] > 2 * TYPICAL_RANK and math.inf > C:
        so_far = resume(so_far.coef, int(_equal_steps(data, problem.sizes, factor.shape[1])[0]))
        if so_far.gap[0] <= settings.tol or so_far.n_iter[0] == settings.max_iter:
            return so_far
    start, spent = so_far.coef, int(so_far.n_iter[0])
    if math.inf == C and not complete:
        # Data that is inseparable in part of the feature space may be separable in the whole.
        _require_separable_core(data, problem, start, settings)
    elif factor.size:
        coef = problem.feasible(_interior_point(factor, problem, C, settings.threads)[0], C)
        if resume(coef, 0).objective(problem) < so_far.objective(problem):
            start = coef
    # After an exact factor, only rounding can keep SMO from finishing soon.
    steps = _finishing_steps(problem) if complete else UNLIMITED
    result = resume(start, min(steps, settings.max_iter - spent))
    result.n_iter += spent
    return result


def _finishing_steps(problem: Problems) -> int:
    return 100_000 + 20 * len(problem.rows)


def _require_separable_core(
    data: TrainingRows, problem: Problems, coef: Doubles, settings: Settings
) -> None:
    """Refuse the hard margin if even the most contested rows, few enough to factor, have none."""
    core = problem.only(np.sort(np.argsort(-np.abs(coef), kind="stable")[:MAX_RANK]))
    factor, complete = _pivoted_cholesky(data, core.rows, math.inf, settings)
    if complete and factor.size:
        found = _interior_point(factor, core, math.inf, settings.threads)[0]
        start, limit = core.feasible(found, math.inf), np.array([_finishing_steps(core)])
        (solution,) = run_smo(data, core, [math.inf], start, limit, settings)
        require_meaningful(core, math.inf, solution, settings)


def _interior_point(
    factor: Doubles, problem: Problems, C: float, threads: int
) -> tuple[Doubles, Any]:
    """Split each signed coefficient into its non-negative parts, solve, and join them again."""
    trained = problem.lower < problem.upper
    lower, upper, target = problem.lower[trained], problem.upper[trained], problem.target[trained]
    if (lower * upper < 0).any():
        signs, bounds = np.repeat([1.0, -1.0], len(target)), np.concatenate([upper, -lower])
    else:
        signs, bounds = np.where(upper > 0, 1.0, -1.0), upper - lower
    linear = problem.epsilon - signs * np.resize(target, len(signs))
    factor = np.ascontiguousarray(factor if trained.all() else factor[trained])
    result = solve_low_rank_dual(factor, signs, linear, C * bounds, n_threads=threads)
    if math.inf == C and not result.converged:
        raise ValueError(INSEPARABLE_MESSAGE)
    coef = np.zeros(len(trained))
    coef[trained] = (signs * result.alpha).reshape(-1, len(target)).sum(axis=0)
    return coef, result


def _pivoted_cholesky(
    data: TrainingRows, rows: Indices, C: float, settings: Settings
) -> tuple[Doubles, bool]:
    """A factor of the kernel matrix of `rows`, and whether it is exact to rounding."""
    X, kernel = data.X, data.kernel
    remainder = kernel_diagonal(X, kernel)[rows]
    rounding = 1e-13 * remainder
    # What is left out moves a decision value by about C times as much.
    negligible = np.maximum(rounding, settings.tol / (10 * C))
    points = X if kernel[0] == PRECOMPUTED else X[rows]
    columns = np.empty((min(len(rows), MAX_RANK, FACTOR_BYTES // (8 * len(rows))), len(rows)))
    for rank in range(len(columns) + 1):
        pivot = int(np.where(remainder > negligible, remainder, 0).argmax())
        if rank == len(columns) or not remainder[pivot] > max(negligible[pivot], 0):
            break
        if kernel[0] == PRECOMPUTED:
            column = X[rows[pivot], rows]
            _require_symmetric(column, X[rows, rows[pivot]])
        else:
            column = _kernel_column(points, pivot, kernel, settings.threads)
        columns[rank] = (column - columns[:rank, pivot] @ columns[:rank]) / remainder[pivot] ** 0.5
        remainder -= columns[rank] ** 2
        remainder[pivot] = 0
    return columns[:rank].T, bool((np.abs(remainder) <= 100 * rounding).all())


def _kernel_column(points: Features, index: int, kernel: Kernel, threads: int) -> Doubles:
    vector, one = as_rows(points[index : index + 1]), np.ones((1, 1))
    sizes, intercept = np.ones(1, dtype=np.int32), np.zeros(1)
    decide = get_backend().svm.decide
    return decide(vector, kernel, one, sizes, intercept, as_rows(points), False, threads).ravel()


def _require_symmetric(row: Doubles, column: Doubles) -> None:
    if np.abs(row - column).max() > 1e-4 * np.abs(row).max():
        raise ValueError("The kernel matrix is not symmetric, so there is no optimum to find.")
