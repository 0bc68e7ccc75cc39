"""The hand-over to the interior-point method, for a kernel whose features can be written out.

SMO slows down with the condition of the problem: on unscaled data, and at large C. The
interior-point method does not, and it keeps the digits that forming kernel values would lose.
"""

import math

import numpy as np
from scipy.linalg import qr
from scipy.sparse import issparse

from nearplane._backend.contract.svm import LINEAR
from nearplane._types import Doubles, Indices
from nearplane._validation import as_dense
from nearplane.svm._interior_point import LowRankSolution, row_blocks, solve_low_rank_dual
from nearplane.svm._kernels import TrainingRows, count_features, expand_features
from nearplane.svm._problems import Problems, move_scores, scale_bounds
from nearplane.svm._smo import INSEPARABLE_MESSAGE, Settings, Solution

# More features would take longer to factorise than Ctrl-C may wait.
MAX_RANK = 1536
# Features may take this much memory however small the cache, so that it does not alter the model.
FEATURE_BYTES = 200 << 20


def explicit_rank(data: TrainingRows) -> int:
    """The number of the kernel's features if they are few enough to write out, otherwise zero."""
    n_rows, n_features = data.X.shape
    count = count_features(data.kernel, n_features)
    written = data.kernel[0] == LINEAR and not issparse(data.X)
    fits = count <= MAX_RANK and (written or 8 * n_rows * count <= FEATURE_BYTES)
    return int(count) if fits else 0


def equal_steps(data: TrainingRows, sizes: Indices, rank: int) -> Indices:
    """The SMO steps that take about as long as the interior-point method."""
    n, width = sizes * 1.0, data.X.size / data.X.shape[0]
    columns = np.minimum(rank, n)
    nanoseconds = 20 * (150_000 + 60 * n + columns * columns * (n + rank) / 50)
    # A step passes over the variables in cache, and early on it also needs two kernel rows.
    late_step = 100 + 0.1 * np.minimum(n, 2048)
    early_step = late_step + n * (width + 16) / 150
    early = np.minimum(nanoseconds / early_step, n / 2)
    steps: Indices = (early + (nanoseconds - early * early_step) / late_step).astype(np.int64)
    # With fewer steps than this, SMO would not even reach all the support vectors.
    return steps * (steps > sizes // 16)


def solve_on_features(
    data: TrainingRows, problem: Problems, C: float, so_far: Solution, settings: Settings
) -> Solution:
    """Solve one problem afresh, adding the steps to those of `so_far`."""
    held_out = problem.lower == problem.upper
    order, n_trained = held_out.argsort(kind="stable"), np.count_nonzero(~held_out)
    features = _write_out(data, problem.rows[order])
    coef, fitted = np.zeros((2, len(order)))
    trained = order[:n_trained]
    factor, basis = _narrowed(features[:n_trained])
    coef[trained], result = _interior_point(factor, problem.only(trained), C, settings.threads)
    normal = result.coef if basis is None else basis @ result.coef
    fitted[order] = features @ normal
    lower, upper = scale_bounds(problem.lower, C), scale_bounds(problem.upper, C)
    up, down = move_scores(coef, problem.target - fitted, lower, upper, problem.epsilon)
    intercept, gap = np.array([[result.intercept], [max(up.max() - down.min(), 0.0)]])
    n_iter = np.minimum(so_far.n_iter + result.n_iter, settings.max_iter)
    return Solution(coef, fitted, intercept, gap, n_iter, {0: normal})


def _write_out(data: TrainingRows, rows: Indices) -> Doubles:
    features = np.empty((len(rows), explicit_rank(data)))
    for block in row_blocks(features):
        part = expand_features(data.X[rows[block]], data.kernel)
        features[block] = as_dense(part)
    return features


def _narrowed(features: Doubles) -> tuple[Doubles, Doubles | None]:
    """Few rows of many features, as coordinates in an orthonormal basis of their span."""
    if 2 * len(features) > features.shape[1]:
        return features, None
    # With the largest features first, the small ones keep their digits.
    by_size = np.argsort(-np.abs(features).max(axis=0), kind="stable")
    basis, upper, order = qr(
        features.T[by_size], mode="economic", pivoting=True, check_finite=False
    )
    return np.ascontiguousarray(upper.T[order.argsort()]), basis[by_size.argsort()]


def _interior_point(
    features: Doubles, problem: Problems, C: float, threads: int
) -> tuple[Doubles, LowRankSolution]:
    """Split each signed coefficient into its non-negative parts, solve, and join them again."""
    lower, upper, target = problem.lower, problem.upper, problem.target
    if ((lower < 0) & (upper > 0)).any():
        signs, bounds = np.repeat([1.0, -1.0], len(target)), np.concatenate([upper, -lower])
    else:
        signs, bounds = np.where(upper > 0, 1.0, -1.0), upper - lower
    linear = problem.epsilon - signs * np.resize(target, len(signs))
    result = solve_low_rank_dual(features, signs, linear, C * bounds, n_threads=threads)
    if math.inf == C and not result.converged:
        raise ValueError(INSEPARABLE_MESSAGE)
    return (signs * result.alpha).reshape(-1, len(target)).sum(axis=0), result
