"""States with fewer rows than features, solved in the space that the rows span."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from nearplane._backend import get_backend
from nearplane._types import Doubles
from nearplane.linear_model._least_squares.basis import basis_from_state, minimum_norm
from nearplane.linear_model._least_squares.factors import (
    LARGEST_NORM,
    SMALLEST_NORM,
    amplification,
    cholesky,
    column_noise,
    column_norms,
    pivoted_cholesky,
    scaled_products,
    solve_triangular,
)
from nearplane.linear_model._least_squares.state import LeastSquaresState

# Below this, one correction brings the dual solution to the accuracy of QR.
_MAX_AMPLIFICATION = 1e8


def dual_coefficients(
    state: LeastSquaresState, alpha: float, threads: int
) -> tuple[Doubles, int] | None:
    """F' (F F' + alpha I)^-1 y and the rank; None if the rows F are nearly dependent."""
    rows, targets = np.hsplit(state.factor, [state.n_features])
    sums, _ = get_backend().linear.gram(rows.T, None, None, None, np.zeros(len(rows)), threads)
    scale = np.sqrt(sums.diagonal()[:-1] + alpha)
    if not SMALLEST_NORM < scale.min() <= scale.max() < LARGEST_NORM:
        return None
    R, magnified = cholesky(scaled_products(sums[:-1, :-1], scale, alpha))
    if magnified <= _MAX_AMPLIFICATION:
        return _solve_dual(rows, R, scale, targets, alpha), len(rows)
    if alpha:
        return None

    # Repeated rows, as in a bootstrap sample: solve for the rest, with targets that speak for all.
    R, kept, dropped = pivoted_cholesky(scaled_products(sums[:-1, :-1], scale, 0))
    if amplification(R) > _MAX_AMPLIFICATION:
        return None
    noise = column_noise(column_norms(rows), state.mean[: state.n_features], state.total_weight)
    rows, repeats, scale = rows[kept], rows[dropped], scale[kept]
    recipes = _solve(R, scale, sums[kept][:, dropped]).T
    recipes += _solve(R, scale, rows @ (repeats - recipes @ rows).T).T
    if (column_norms(repeats - recipes @ rows) > noise).any():
        return None
    misfit = targets[dropped] - recipes @ targets[kept]
    shares = linalg.solve(np.eye(len(dropped)) + recipes @ recipes.T, misfit, assume_a="pos")
    return _solve_dual(rows, R, scale, targets[kept] + recipes.T @ shares, 0), len(kept)


def _solve_dual(
    rows: Doubles, R: Doubles, scale: Doubles, targets: Doubles, alpha: float
) -> Doubles:
    dual = _solve(R, scale, targets)
    coef = dual.T @ rows
    return coef + _solve(R, scale, targets - rows @ coef.T - alpha * dual).T @ rows


def _solve(R: Doubles, scale: Doubles, right: Doubles) -> Doubles:
    half = solve_triangular(R, right / scale[:, None], transposed=True)
    return solve_triangular(R, half) / scale[:, None]


def ridge_in_row_space(state: LeastSquaresState, alpha: float) -> Doubles:
    """Rotate the features onto the rows' span, which leaves the penalty as it is.

    Sorting and pivoting make the rotation accurate for features of any size (Cox and Higham,
    "Stability of Householder QR factorization for weighted least squares problems", 1998).
    """
    rows, targets = np.hsplit(state.factor, [state.n_features])
    by_size = np.argsort(-column_norms(rows), kind="stable")
    Q, R, order = linalg.qr(rows[:, by_size].T, True, mode="economic", pivoting=True)
    factor = np.hstack([R.T, targets[order]])
    zeros = np.zeros(factor.shape[1])
    rotated = replace(state, factor=factor, shift=zeros, offset=zeros)
    coef = np.empty((targets.shape[1], state.n_features))
    coef[:, by_size] = minimum_norm(basis_from_state(rotated, alpha), "qr").coef @ Q.T
    return coef
