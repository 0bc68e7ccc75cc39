"""Iterative refinement by the corrected semi-normal equations, in extended precision.

Each step solves R' R step = X' r with the factor at hand. The coefficients, the residuals r and
the products X' r all carry twice the digits of a float64, so the error shrinks to rounding level
however large the residuals are.
"""

import numpy as np

from nearplane._backend import get_backend
from nearplane._types import Doubles
from nearplane.linear_model._least_squares.basis import Basis
from nearplane.linear_model._least_squares.factors import solve_triangular
from nearplane.linear_model._least_squares.problem import Problem

# Relative to the largest terms of the fit, so that one a million times smaller has 12 digits.
_TOLERANCE = 1e-18
# Past this error of a step, the terms cancel so far that much smaller ones matter too.
_ILL_CONDITIONED, _EXTRA_DIGITS = 1e-4, 1e-4
_MAX_STEPS = 12


def refine(problem: Problem, basis: Basis, alpha: float, n_outputs: int) -> None:
    """Correct the first `n_outputs` regressions of `basis`, in place."""
    width, kept, k = problem.X.shape[1], basis.kept, basis.n_targets
    scale = basis.norms[kept]
    high = np.zeros((n_outputs, width + 1))
    low = np.zeros(high.shape)
    high[:, kept], high[:, width] = basis.coef[:n_outputs], basis.intercept[:n_outputs]
    if n_outputs > k:
        high[np.arange(k, n_outputs), basis.dropped] = -1
    size = np.abs(basis.coef[:n_outputs]) @ scale
    tolerance = _TOLERANCE * (size + _TOLERANCE**0.5 * basis.norms[basis.outputs[:n_outputs]])
    if basis.error > _ILL_CONDITIONED:
        tolerance *= _EXTRA_DIGITS

    previous: Doubles | float = np.inf
    for _ in range(_MAX_STEPS):
        step, gain, squares = _correction(problem, basis, alpha, high, low)
        # Rounding, or a condition number near 1 / eps, can stop the steps from shrinking.
        shrinking = gain < previous
        basis.residual_norms[:n_outputs] = np.sqrt(np.abs(squares - gain))
        step = low + np.where(shrinking[:, None], step, 0)
        total = high + step
        high, low, step = total, step - (total - high), step - low
        error = basis.error * (np.abs(step.take(kept, axis=1)) @ scale)
        if (error <= tolerance).all():
            break
        previous = gain * shrinking
    basis.coef[:n_outputs], basis.intercept[:n_outputs] = high.take(kept, axis=1), high[:, width]


def _correction(
    problem: Problem, basis: Basis, alpha: float, high: Doubles, low: Doubles
) -> tuple[Doubles, Doubles, Doubles]:
    """The step, the squared error that it should remove, and the squared error before it."""
    width, kept = problem.X.shape[1], basis.kept
    products = get_backend().linear.residual_products(
        problem.rows, problem.Y, problem.weights, high, low, basis.shift[:width], problem.threads
    )
    total = products[:, width] * problem.centred
    gradient = products[:, :width] - total[:, None] * basis.offset[:width]
    if alpha:
        gradient = (gradient - alpha * high[:, :width]) - alpha * low[:, :width]
    scale, level = basis.norms[kept], total / basis.total_weight
    half = solve_triangular(basis.R, (gradient.take(kept, axis=1) / scale).T, transposed=True)
    step = np.zeros(high.shape)
    step[:, kept] = solve_triangular(basis.R, half).T / scale
    step[:, width] = level - step[:, :width] @ (basis.shift + basis.offset)[:width]
    return step, (half * half).sum(axis=0) + total * level, products[:, width + 1]
